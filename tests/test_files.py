"""Reading, writing and balancing coolers."""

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
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from hicsr_plugin import InputError
from hicsr_plugin.atomic import atomic_outputs
from hicsr_plugin.maps.balance import Balancer
from hicsr_plugin.maps.band import crop
from hicsr_plugin.maps.column import CHUNK, Column
from hicsr_plugin.maps.pixels import band_pixels, overlay
from hicsr_plugin.maps.rows import Rows
from hicsr_plugin.maps.source import ContactMap
from hicsr_plugin.maps.write import compressible, write_cooler
from tests.helpers import dense, names, to_square, write_matrix

MATRIX = np.array([[4, 1, 0], [1, 5, 2], [0, 2, 6]])
BAND = [[4, 1], [5, 2], [6, 0]]


def first_band(uri, width=2):
    source = ContactMap(uri)
    return source.band(source.chromosomes[0], 0, source.chromosomes[0].n_bins, width).tolist()


@given(st.lists(st.integers(2, 12), min_size=1, max_size=4), st.integers(1, 15), st.integers(0, 99))
def test_file_to_band_to_file_keeps_the_cis_band(tmp_path_factory, sizes, width, seed):
    folder = tmp_path_factory.mktemp("trip")
    counts = np.random.default_rng(seed).poisson(0.7, (sum(sizes),) * 2)
    source = ContactMap(
        write_matrix(folder / "in.cool", counts, dict(zip("abcd", sizes, strict=False)))
    )
    runs = (band_pixels(source.band(c, 0, c.n_bins, width), c.offset) for c in source.chromosomes)
    write_cooler(folder / "out.cool", source.bins, runs, {"count": "i4"})
    kept = np.triu(np.tril(counts, width - 1)) * block_diag(*(np.ones((n, n)) for n in sizes))
    assert np.array_equal(np.triu(dense(folder / "out.cool")), kept)
    assert cooler.Cooler(str(folder / "out.cool")).info["sum"] == kept.sum()


def test_blocks_of_any_size_give_the_same_band(genome, monkeypatch):
    whole = first_band(genome, 50)
    monkeypatch.setattr("hicsr_plugin.maps.formats.store.PIXELS_PER_READ", 70)
    assert first_band(genome, 50) == whole


def test_rows_past_the_ends_are_zero_and_never_another_chromosome(tmp_path):
    source = ContactMap(
        write_matrix(tmp_path / "a.cool", np.ones((6, 6), int), dict.fromkeys("abc", 2))
    )
    assert source.band(source.chromosomes[1], -1, 3, 2).tolist() == [[0, 0], [1, 1], [1, 0], [0, 0]]


def test_whole_numbers_stored_as_floats_are_reads(tmp_path):
    assert first_band(write_matrix(tmp_path / "a.cool", MATRIX, {"a": 3}, "f8")) == BAND


def test_repeated_pixels_are_summed_and_explicit_zeros_dropped(tmp_path):
    pixels = {"bin1_id": [0, 0, 0, 1], "bin2_id": [1, 0, 1, 1], "count": [2, 7, 3, 0]}
    bins = cooler.binnify(pd.Series({"a": 30}), 10)
    uri = str(tmp_path / "a.cool")
    cooler.create_cooler(uri, bins, [pd.DataFrame(pixels)], ordered=True, dupcheck=False)
    source = ContactMap(uri)
    found = source.entries(source.chromosomes[0], 0, 3, 2)
    assert [part.tolist() for part in found] == [[0, 0], [0, 1], [7, 5]]


@pytest.mark.parametrize("value", [0.5, -1, np.nan, np.inf])
def test_values_that_are_not_reads_are_refused(tmp_path, value):
    path = write_matrix(tmp_path / "a.cool", np.where(MATRIX == 5, value, MATRIX), {"a": 3}, "f8")
    with pytest.raises(InputError, match="not read counts"):
        first_band(path)


def test_a_lower_half_that_differs_from_the_upper_is_refused(tmp_path):
    path = write_matrix(tmp_path / "a.cool", MATRIX, {"a": 3})
    with h5py.File(path, "r+") as file:
        file["pixels/bin2_id"][2] = 0
    with pytest.raises(InputError, match="below the diagonal"):
        first_band(path)


@pytest.mark.parametrize(
    ("name", "value"),
    [("pixels/bin2_id", 1 - 2**32), ("pixels/bin2_id", 3), ("indexes/bin1_offset", 2**60)],
)
def test_damaged_bins_and_indexes_are_refused(tmp_path, name, value):
    path = write_matrix(tmp_path / "a.cool", MATRIX, {"a": 3})
    with h5py.File(path, "r+") as file:
        file[name][-1] = value
    with pytest.raises(InputError, match="do not match its index"):
        first_band(path)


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
        patch.setattr("hicsr_plugin.maps.write.PIXELS_PER_WRITE", 3)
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


@given(st.integers(1, 12), st.integers(0, 14), st.integers(0, 99))
def test_an_overlay_has_the_rates_where_there_are_any_and_else_the_counts(n_bins, width, seed):
    rng = np.random.default_rng(seed)
    counts = np.triu(rng.poisson(0.7, (n_bins, n_bins))).astype("i4")
    rates = crop(rng.normal(0.5, 1, (n_bins, width)).clip(0), 0, n_bins).astype("f4")
    block, first = csr_array(counts), int(rng.integers(n_bins))
    rows = Rows(block.indptr.astype(int), block.indices, block.data, 0).within(first, n_bins)
    pixels, square = overlay(rows, rates[first:]), np.triu(to_square(rates))
    wanted = np.where(square > 0, square, counts) * (np.arange(n_bins) >= first)[:, None]
    place = np.nonzero(wanted)
    assert np.array_equal([pixels["bin1_id"], pixels["bin2_id"]], place)
    assert np.array_equal([pixels["count"], pixels["observed"]], [wanted[place], counts[place]])


@pytest.mark.parametrize(("room", "halo"), [(2**27, 100), (100, 0)])
def test_each_block_is_read_once_while_it_is_at_hand(genome, monkeypatch, room, halo):
    monkeypatch.setattr("hicsr_plugin.maps.rows.CACHE_BYTES", room)
    monkeypatch.setattr("hicsr_plugin.maps.formats.store.PIXELS_PER_READ", 2000)
    source, reads = ContactMap(genome, as_reads=False), []
    read = source.store.read
    monkeypatch.setattr(source.store, "read", lambda *run: reads.append(run) or read(*run))
    for start in range(0, 531, 50):
        source.band(source.chromosomes[0], start - halo, start + 50 + halo, 30)
    assert len(reads) == len(set(reads)) > 10


def test_a_failure_keeps_the_earlier_output_and_leaves_nothing_else(tmp_path):
    (tmp_path / "a").write_text("earlier")
    with (
        pytest.raises(KeyboardInterrupt),
        atomic_outputs([tmp_path / "a", tmp_path / "b"]) as paths,
    ):
        paths[0].write_text("half")
        raise KeyboardInterrupt
    assert names(tmp_path) == ["a"]
    assert (tmp_path / "a").read_text() == "earlier"


def test_to_square_agrees_with_cooler(genome):
    band = np.array(first_band(genome, 531))
    assert np.array_equal(to_square(band), dense(genome)[:531, :531])
