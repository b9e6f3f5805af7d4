"""cooler finds each position's reads in what we write, wherever the input's bins lie."""

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hicsr_plugin.core.band import band_pixels
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.write import write_cooler
from tests.helpers import BIN_SIZE, write_cropped, write_matrix


def copied(source, path):
    runs = (band_pixels(source.band(c, 0, c.n_bins, 9), c.offset) for c in source.chromosomes)
    write_cooler(path, source.bins, runs, {"count": "i4"})
    return cooler.Cooler(str(path))


@given(st.lists(st.integers(0, 50), min_size=1, max_size=3), st.sampled_from([0, 0, 1, 4321]))
def test_a_region_of_a_cropped_map_holds_its_own_reads(tmp_path_factory, firsts, shift):
    folder, rng = tmp_path_factory.mktemp("cropped"), np.random.default_rng(firsts)
    starts = {f"chr{k}": first * BIN_SIZE + shift for k, first in enumerate(firsts)}
    counts = np.triu(rng.poisson(3, (9 * len(starts),) * 2))
    source = ContactMap(write_cropped(folder / "a.cool", counts, starts, 9))
    assert source.genome.cropped == {name: start for name, start in starts.items() if start}
    written = copied(source, folder / "b.cool")
    for number, (name, start) in enumerate(starts.items()):
        region, own = (
            (name, start + 2 * BIN_SIZE, start + 6 * BIN_SIZE),
            np.s_[9 * number + 2 : 9 * number + 6],
        )
        assert written.bins().fetch(region)["start"].iloc[0] == region[1]
        assert np.array_equal(
            np.triu(written.matrix(balance=False).fetch(region)), counts[own, own]
        )
    assert source.store.bin_columns()["x"].dropna().tolist() == list(range(len(counts)))
    assert sum(rows.values.sum() for rows in source.rows(0, len(source.bins))) == counts.sum()


def test_a_length_beyond_the_last_bin_shows_a_crop(tmp_path):
    path = write_matrix(tmp_path / "a.cool", np.ones((6, 6), int), {"a": 3, "b": 3})
    with h5py.File(path, "r+") as file:
        file["chroms/length"][1] = 10**6
    assert [ContactMap(path).genome.is_cropped(number) for number in (0, 1)] == [False, True]


def test_positions_beyond_32_bits_are_written_whole(tmp_path):
    bins = cooler.binnify(pd.Series({"lily": 5 * 10**9, "b": 10**9}), 10**8)
    pixels = {"bin1_id": np.array([45]), "bin2_id": np.array([47]), "count": np.array([7])}
    write_cooler(tmp_path / "a.cool", bins, [pixels], {"count": "i4"})
    written = copied(ContactMap(tmp_path / "a.cool"), tmp_path / "b.cool")
    assert written.chromsizes.tolist() == [5 * 10**9, 10**9] and written.binsize == 10**8
    row = written.pixels(join=True).fetch("lily:4,500,000,000-4,600,000,000").iloc[0]
    assert (row["start1"], row["end2"], row["count"]) == (45 * 10**8, 48 * 10**8, 7)


def test_positions_that_have_wrapped_around_are_refused(tmp_path):
    path = write_matrix(tmp_path / "a.cool", np.ones((4, 4), int), {"a": 4})
    with h5py.File(path, "r+") as file:
        edges = (10**9 * np.arange(5)).astype("i4")
        file["bins/start"][:], file["bins/end"][:] = edges[:-1], edges[1:]
    with pytest.raises(InputError, match=r"over 2\.1 Gb"):
        ContactMap(path)
