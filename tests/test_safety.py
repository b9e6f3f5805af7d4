"""Nothing is lost: to a kill, to a full disk, or to a request that cannot fit."""

import resource
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cooler
import pandas as pd
import pytest

from hicsr_plugin import (
    InputError,
    call_contacts,
    call_loops,
    enhance_map,
    evaluate_maps,
    train_model,
)
from hicsr_plugin.io.outputs import atomic_outputs
from tests.helpers import names

BIN = Path(sys.executable).parent


@pytest.mark.parametrize(
    "command",
    ["hicEnhanceGAN -o out", "hicZipCall -o out --mode contacts --iterations 40 --region chr2"],
)
@pytest.mark.parametrize("limit", [1000, 40_000])
def test_a_full_disk_gets_one_line_and_keeps_the_earlier_output(genome, tmp_path, command, limit):
    (tmp_path / "out").write_text("earlier")
    name, *words = command.split()
    result = subprocess.run(
        [BIN / name, "-m", genome, *words],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith(f"{name}: error: ")
    assert "File too large" in result.stderr.splitlines()[-1]
    assert names(tmp_path) == ["out"] and (tmp_path / "out").read_text() == "earlier"


def test_a_full_disk_is_named_whatever_the_library_says(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(OSError, match="a: the disk is full"), atomic_outputs([tmp_path / "a"]):
        raise RuntimeError("Can't decrement id ref count")


def test_a_kill_keeps_the_earlier_output_and_the_next_run_clears_up(genome, tmp_path):
    output = tmp_path / "out.cool"
    output.write_text("earlier")
    with subprocess.Popen([BIN / "hicEnhanceGAN", "-m", genome, "-o", output]) as process:
        while not list(tmp_path.glob(".*/partial")) and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert process.returncode < 0 and output.read_text() == "earlier"
    assert [name.startswith(".") for name in names(tmp_path)] == [True, False]
    enhance_map(genome, output)
    assert names(tmp_path) == ["out.cool"]


def test_too_many_pixels_are_refused_with_their_size_and_the_way_out(tmp_path):
    bins = cooler.binnify(pd.Series({"a": 100_000_000}), 100)
    cooler.create_cooler(
        str(tmp_path / "a.cool"), bins, {"bin1_id": [0], "bin2_id": [1], "count": [1]}
    )
    for function in (enhance_map, partial(call_loops, resolution=100), call_contacts):
        with pytest.raises(InputError, match=r"2,000 GB.*--maxDistance"):
            function(tmp_path / "a.cool", max_distance=10**8)
    assert names(tmp_path) == ["a.cool"]


def test_work_that_does_not_fit_in_memory_is_refused(genome, tmp_path, monkeypatch):
    monkeypatch.setattr("hicsr_plugin.core.limits.total_memory", lambda: 2_000_000)
    for job in (
        lambda: enhance_map(genome, tmp_path / "a", threads=2),
        lambda: call_loops(genome, tmp_path / "a", threads=2),
        lambda: call_contacts(genome, tmp_path / "a", threads=2),
        lambda: evaluate_maps(genome, genome, [genome], tmp_path / "a"),
        lambda: train_model([genome], tmp_path / "a.npz"),
    ):
        with pytest.raises(InputError, match=r"about \d+ MB of memory, and there is 2 MB.* --"):
            job()
    assert names(tmp_path) == []


def test_an_output_that_does_not_fit_on_disk_is_refused(genome, enhanced, tmp_path, monkeypatch):
    free = 2 * enhanced.stat().st_size
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with pytest.raises(InputError, match=r"MB of disk.*--noBalance"):
        enhance_map(genome, tmp_path / "a.cool")
    assert names(tmp_path) == []
    assert enhance_map(genome, tmp_path / "a.cool", balance=False).path.exists()
