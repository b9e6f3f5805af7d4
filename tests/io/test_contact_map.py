"""Reading, writing and balancing coolers."""

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

from hicsr_plugin import InputError
from hicsr_plugin.core.band import band_pixels
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.write import write_cooler
from tests.helpers import dense, to_square, write_matrix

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
    monkeypatch.setattr("hicsr_plugin.io.store.PIXELS_PER_READ", 70)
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


@pytest.mark.parametrize(("room", "halo"), [(2**27, 100), (100, 0)])
def test_each_block_is_read_once_while_it_is_at_hand(genome, monkeypatch, room, halo):
    monkeypatch.setattr("hicsr_plugin.io.rows.CACHE_BYTES", room)
    monkeypatch.setattr("hicsr_plugin.io.store.PIXELS_PER_READ", 2000)
    source, reads = ContactMap(genome, as_reads=False), []
    read = source.store.read
    monkeypatch.setattr(source.store, "read", lambda *run: reads.append(run) or read(*run))
    for start in range(0, 531, 50):
        source.band(source.chromosomes[0], start - halo, start + 50 + halo, 30)
    assert len(reads) == len(set(reads)) > 10


def test_to_square_agrees_with_cooler(genome):
    band = np.array(first_band(genome, 531))
    assert np.array_equal(to_square(band), dense(genome)[:531, :531])
