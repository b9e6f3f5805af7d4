"""Views that merge bins and pool maps."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cooler
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hicsr_plugin import InputError
from hicsr_plugin.io import held, merged
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.pool import open_maps, pooled
from hicsr_plugin.io.thinned import thinned
from tests.helpers import BIN_SIZE, as_h5, as_hic, write_cropped, write_matrix


def random_map(path, sizes, seed=0, times=1, **options):
    n_bins = sum(sizes.values())
    counts = np.random.default_rng(seed).poisson(1.5, (n_bins, n_bins))
    return write_matrix(path, counts * times, sizes, **options)


def band(source, name, width=40):
    (chromosome,) = source.genome.select([name])
    return source.reads(chromosome, -2, chromosome.n_bins + 2, width)


def coarsen(path, factor):
    coarse = path.with_suffix(f".{factor}.cool")
    cooler.coarsen_cooler(str(path), str(coarse), factor, 10**6)
    return coarse


@settings(max_examples=8)
@given(st.lists(st.integers(1, 150), max_size=2), st.integers(2, 7), st.integers(1, 50))
def test_merged_bins_are_those_of_cooler(tmp_path_factory, lengths, factor, width):
    sizes = {f"chr{k}": n for k, n in enumerate([101, *lengths])}
    path = random_map(tmp_path_factory.mktemp("fine") / "a.cool", sizes)
    view, wanted = ContactMap(path).coarsened(factor), ContactMap(coarsen(path, factor))
    assert (view.bin_size, view.chromosomes) == (wanted.bin_size, wanted.chromosomes)
    assert view.bins.equals(wanted.bins)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merged, "PIXELS_PER_RUN", 1)
        patch.setattr(merged, "FEWEST_ROWS", 5)
        patch.setattr(merged, "WIDTH_STEP", 2)
        for one in view.chromosomes:
            assert np.array_equal(band(view, one.name, width), band(wanted, one.name, width))
            assert view.cis_totals(one) == wanted.cis_totals(one)


def test_a_pool_matches_chromosomes_by_name_and_undoes_multiplied_counts(tmp_path, caplog):
    one = ContactMap(
        random_map(tmp_path / "a.cool", {"chr1": 50, "chrY": 5, "chr2": 30, "chrM": 2})
    )
    other = ContactMap(random_map(tmp_path / "b.cool", {"2": 30, "MT": 3, "1": 50}, 1, times=3))
    both = pickle.loads(pickle.dumps(pooled([one, other])))
    assert [c.name for c in both.chromosomes] == ["chr1", "chr2"]
    assert "leaving out chrY, chrM" in caplog.text
    assert (both.files, both.count_factor) == ([one.path, other.path], 1)
    assert other.count_factor == other.coarsened(2).count_factor == 3
    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(band, [both] * 4, ["1", "2"] * 2))
    for name, reads in zip(["1", "2"] * 2, found, strict=True):
        assert np.array_equal(reads, band(one, name) + band(other, name))
    for own in both.chromosomes:
        assert both.cis_totals(own)[0] == band(both, own.name, own.n_bins).sum()


def test_a_pool_of_cropped_maps_keeps_their_places(tmp_path):
    counts = np.random.default_rng(0).poisson(2, (20, 20))
    early, late = (
        ContactMap(write_cropped(tmp_path / f"{k}.cool", counts, {"chr1": k * BIN_SIZE}, 20))
        for k in (5, 9)
    )
    wanted = band(early, "1", 1)[:27] + band(late, "1", 1)[:27]
    assert np.array_equal(band(pooled([late, early]), "1", 1)[:27], wanted)


@given(st.integers(-9, 60), st.integers(0, 60), st.integers(1, 25))
def test_a_held_band_is_the_files(genome, start, n_rows, width):
    source = ContactMap(genome)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(held, "PIXELS_PER_TILE", 20 * 17)
        view = pickle.loads(pickle.dumps(source.holding(20)))
        for one in source.chromosomes * 2:
            request = one, start, start + n_rows, width
            assert np.array_equal(view.band(*request), source.band(*request))


def test_a_thinned_map_keeps_the_same_reads_however_it_is_read(tmp_path):
    source = ContactMap(random_map(tmp_path / "a.cool", {"chr1": 300}, times=2))
    one, again, other = (thinned(source, 0.3, 40, seed) for seed in (1, 1, 2))
    assert np.array_equal(band(again, "1", 7), band(one, "1")[:, :7])
    assert np.array_equal(band(again, "1", 290)[:, :40], band(one, "1"))
    assert (band(one, "1") <= band(source, "1")).all() and (
        band(one, "1") != band(other, "1")
    ).any()
    assert band(one, "1").sum() / band(source, "1").sum() == pytest.approx(0.3, abs=0.015)


def test_maps_that_cannot_be_pooled_are_refused(tmp_path):
    path = random_map(tmp_path / "a.cool", {"chr1": 30}, assembly="hg19")
    (tmp_path / "link.cool").symlink_to(path)
    refusals = {
        "given twice": tmp_path / "link.cool",
        r"a.cool \(hg19\) but .* one assembly": random_map(tmp_path / "b.cool", {"1": 31}),
        "no chromosome is in all": random_map(tmp_path / "c.cool", {"chr2": 30}),
        "one bin size": coarsen(path, 2),
    }
    for message, other in refusals.items():
        with pytest.raises(InputError, match=message):
            pooled([ContactMap(path), ContactMap(other)])


def test_maps_of_any_format_meet_at_one_bin_size(tmp_path):
    path = random_map(tmp_path / "a.cool", {"chr1": 61, "chr2": 20})
    levels = tmp_path / "a.mcool"
    cooler.zoomify_cooler(str(path), str(levels), [BIN_SIZE, 2 * BIN_SIZE], 10**6)
    fine = [as_hic(path, tmp_path), as_h5(path, tmp_path), levels]
    double, triple = coarsen(path, 2), coarsen(path, 3)
    for uris, asked, factor in (
        (fine, None, 1),
        ([*fine, double], None, 2),
        ([double, triple], None, 6),
        (fine, 4 * BIN_SIZE, 4),
    ):
        for source in open_maps(uris, asked):
            assert source.bin_size == factor * BIN_SIZE
            assert np.array_equal(band(source, "1"), band(ContactMap(path).coarsened(factor), "1"))
    with pytest.raises(InputError, match="it has 30000, and none that divides it"):
        open_maps([path, triple], 2 * BIN_SIZE)
    with pytest.raises(InputError, match="given twice"):
        pooled(open_maps([f"{levels}::{BIN_SIZE}", f"{levels}::{2 * BIN_SIZE}"]))
