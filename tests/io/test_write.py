import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hicsr_plugin import InputError
from hicsr_plugin.io.balance import Balancer
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.write import CHUNK, Column, compressible, write_cooler


def test_a_count_too_large_for_its_column_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file, pytest.raises(InputError, match="too large"):
        Column(file, "a", "i4").extend(np.array([1, 2**31]))


def test_rounding_for_compression_is_tiny():
    values = np.r_[0, np.random.default_rng(0).lognormal(0, 8, 10_000)].astype("f4")
    assert compressible(values) == pytest.approx(values, rel=1.3e-4, abs=0)


def test_weights_are_coolers_own_at_mean_one(genome, tmp_path):
    source = ContactMap(genome)
    table = cooler.Cooler(str(genome)).pixels()[:]
    with tempfile.TemporaryFile() as scratch:
        balancer = Balancer(source.bins["chrom"].cat.codes.to_numpy(), scratch)
        for start in range(0, len(table), 20_001):
            balancer.add({name: table[name].to_numpy()[start:][:20_001] for name in table})
        weights, attributes = balancer.weights()
    masked = np.flatnonzero(np.isnan(weights))
    copy = cooler.Cooler(str(shutil.copy(genome, tmp_path)))
    theirs, _ = cooler.balance_cooler(copy, mad_max=0, blacklist=masked, tol=1e-9, max_iters=3000)
    assert attributes["converged"]
    assert {100, 531} <= set(masked) and len(masked) < 60
    assert weights == pytest.approx(theirs / np.nanmean(theirs), rel=0.01, nan_ok=True)


@given(st.integers(0, 40), st.sampled_from(["i4", "i8", "u4", "f4", "u2"]), st.integers(0, 99))
def test_a_column_reads_back_whatever_its_runs(tmp_path_factory, n_runs, dtype, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(2**62, size=rng.choice([0, 1, CHUNK, 3 * CHUNK + 5])).astype(dtype)
    with h5py.File(tmp_path_factory.mktemp("column") / "a.h5", "w") as file:
        column = Column(file, "a", dtype)
        for run in np.split(values, np.sort(rng.integers(len(values) + 1, size=n_runs))):
            column.extend(run)
        column.flush()
        assert np.array_equal(file["a"][:], values)


@given(st.integers(0, 99))
def test_the_index_and_totals_are_right_where_runs_end_within_a_row(tmp_path_factory, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("runs") / "a.cool"
    rows, columns = np.nonzero(np.triu(rng.random((12, 12)) < rng.random((12, 1))))
    runs = [
        {"bin1_id": rows[part], "bin2_id": columns[part], "count": part + 1}
        for part in np.array_split(np.arange(len(rows)), 7)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hicsr_plugin.io.write.PIXELS_PER_WRITE", 3)
        write_cooler(path, cooler.binnify(pd.Series({"a": 12}), 1), runs, {"count": "i4"})
    with h5py.File(path) as file:
        assert np.array_equal(file["indexes/bin1_offset"], np.searchsorted(rows, np.arange(13)))
        assert (file.attrs["nnz"], file.attrs["sum"]) == (len(rows), sum(range(len(rows) + 1)))


def test_a_column_can_be_written_while_threads_read(genome, tmp_path):
    def read(_):
        with h5py.File(genome) as file:
            return file["pixels/count"][:].sum()

    values = np.arange(1500 * CHUNK, dtype="i4")
    with ThreadPoolExecutor(2) as pool, h5py.File(tmp_path / "a.h5", "w") as file:
        sums = pool.map(read, range(300))
        Column(file, "a", "i4").extend(values)
        assert set(sums) == {read(0)} and np.array_equal(file["a"][:], values)
