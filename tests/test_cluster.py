"""A real dask scheduler with two worker processes gives the results of one machine."""

import os
import signal
import socket
import sys
from contextlib import suppress

import dask
import distributed
import numpy as np
import pandas as pd
import pytest

from hicsr_plugin import InputError, call_contacts, call_loops, enhance_map
from hicsr_plugin.cli import call, enhance
from hicsr_plugin.core.cluster import connected
from tests.helpers import dense, names, write_matrix


class Killer(distributed.WorkerPlugin):
    """Kills the worker that starts on the second stretch of a pass, once for each pass."""

    name = "killer"

    def __init__(self, folder):
        self.folder = folder

    def transition(self, key, start, finish, **_):
        if finish == "executing" and key.startswith("stretch") and key.endswith("-1"):
            with suppress(FileExistsError):
                (self.folder / key).mkdir()
                os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0, "silence_logs": 50}
    with (
        # Else a worker that is down again 15 s after a kill is given up for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def killed(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    client.register_plugin(Killer(folder))
    yield folder
    client.wait_for_workers(2, timeout=60)
    client.unregister_worker_plugin(Killer.name)


def test_the_commands_give_the_local_results(
    client, genome, enhanced, calls, tmp_path, monkeypatch
):
    monkeypatch.chdir(genome.parent)  # The workers are elsewhere.
    common = ["-m", genome.name, "--scheduler", client.scheduler.address]
    with distributed.get_task_stream(client) as stream:
        enhance.main([*common, "-o", str(tmp_path / "a.cool")])
        call.main([*common, "-o", str(tmp_path / "a.bedpe")])
    tasks = [task for task in stream.data if task["key"].startswith("stretch")]
    assert len({task["key"].split("-")[1] for task in tasks}) >= 4
    assert len({task["worker"] for task in tasks}) == 2
    assert np.array_equal(dense(tmp_path / "a.cool"), dense(enhanced))
    assert np.array_equal(dense(tmp_path / "a.calls.cool"), dense(calls.cool))
    assert (tmp_path / "a.bedpe").read_text() == calls.bedpe.read_text()
    assert len(calls.loops) > 3


def test_killed_workers_change_no_map(client, killed, genome, enhanced, tmp_path):
    result = enhance_map(genome, tmp_path / "a.cool", scheduler=client.scheduler.address)
    assert len(names(killed)) == 2
    assert np.array_equal(dense(result.path), dense(enhanced))


@pytest.mark.parametrize("function", [call_loops, call_contacts])
def test_killed_workers_change_no_call(client, killed, genome, tmp_path, function):
    options = {"iterations": 40, "max_distance": 600_000}
    local = function(genome, tmp_path / "a", **options)
    remote = function(genome, tmp_path / "b", scheduler=client.scheduler.address, **options)
    assert len(names(killed)) >= 2 and len(local.read()) > 3
    pd.testing.assert_frame_equal(remote.read(), local.read(), check_exact=True)
    pd.testing.assert_frame_equal(remote.biases, local.biases, check_exact=True)
    assert np.array_equal(dense(remote.cool), dense(local.cool))


def test_a_workers_error_is_the_local_one(client, tmp_path):
    counts = np.ones((700, 700))
    counts[690, 695] = 0.5
    path = write_matrix(tmp_path / "a.cool", counts, {"a": 600, "b": 100}, "f8")
    with pytest.raises(InputError, match="not read counts"):
        call_contacts(path, scheduler=client.scheduler.address)
    assert names(tmp_path) == ["a.cool"]


def test_a_file_that_workers_cannot_see_is_named(client, tmp_path):
    with (
        pytest.raises(InputError, match=r"cannot see .*a\.cool"),
        connected(client.scheduler.address, [tmp_path / "a.cool"]) as cluster,
    ):
        next(cluster.submit(len, [[]])).result()


def test_a_scheduler_that_goes_away_is_named():
    local = distributed.LocalCluster(
        n_workers=0, processes=True, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        pytest.raises(InputError, match="was lost"),
        connected(local.scheduler_address, []) as cluster,
    ):
        future = next(cluster.submit(len, [[]]))
        local.close()
        future.result(timeout=30)


def test_a_missing_scheduler_or_library_is_named(genome, tmp_path, monkeypatch):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        for wrong in (address, "what://127.0.0.1", ""):
            with pytest.raises(InputError, match="scheduler"):
                call_contacts(genome, tmp_path / "a", scheduler=wrong)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(InputError, match=r"\.\[dask\]"):
            enhance_map(genome, tmp_path / "a", scheduler=address)
    assert names(tmp_path) == []
