import shutil

import cooler
import numpy as np
import pytest
from scipy.linalg import block_diag

from hicsr_plugin import enhance_map
from tests.conftest import GENOME
from tests.helpers import dense, write_matrix

CIS = block_diag(*(np.ones((n, n), bool) for n in GENOME.values()))
DISTANCE = np.abs(np.subtract.outer(*[np.arange(len(CIS))] * 2))


def test_the_output_has_the_inputs_bins_reads_and_metadata(genome, enhanced):
    before, after = cooler.Cooler(str(genome)), cooler.Cooler(str(enhanced))
    assert enhanced.name == "genome.enhanced.cool"
    assert after.bins()[["chrom", "start", "end"]][:].equals(before.bins()[:])
    assert after.info["genome-assembly"] == "toy1"
    assert after.info["metadata"]["lab"] == "kept"
    assert after.info["metadata"]["hicsr_plugin"]["max_distance"] == 2_000_000
    assert np.array_equal(dense(enhanced, "observed"), dense(genome))
    pixels = after.pixels()[:]
    assert (np.diff(pixels.bin1_id * len(CIS) + pixels.bin2_id) > 0).all()


@pytest.mark.parametrize("reach", [200, 30, 260])
def test_the_band_is_estimated_and_all_else_passes_through(genome, tmp_path, reach):
    path = enhance_map(genome, tmp_path / "a.cool", max_distance=reach * 10_000, balance=False).path
    before, after = dense(genome), dense(path)
    band = CIS & (reach >= DISTANCE)
    covered = (before * CIS * (max(reach, 200) >= DISTANCE)).any(axis=1)
    assert np.array_equal(after[~band], before[~band])
    assert np.array_equal(after[band] > 0, np.outer(covered, covered)[band])
    edge = band & (reach == DISTANCE)
    assert after[edge].std() < 0.9 * before[edge].std()
    assert after[band].sum() == pytest.approx(before[band].sum(), rel=0.01)
    assert "weight" not in cooler.Cooler(str(path)).bins().columns


def test_weights_equalise_the_bins_and_have_mean_one(enhanced):
    clr = cooler.Cooler(str(enhanced))
    weights = clr.bins()["weight"][:].to_numpy()
    sums = np.nansum(clr.matrix()[:] * (DISTANCE >= 2), axis=1)[np.isfinite(weights)]
    assert np.nanmean(weights) == pytest.approx(1)
    assert len(sums) > 780
    assert sums == pytest.approx(sums.mean(), rel=0.01)


def test_other_chromosomes_are_copied_and_change_nothing(genome, enhanced, tmp_path):
    partial = dense(enhance_map(genome, tmp_path / "a.cool", chromosomes=["chr2"]).path)
    assert np.array_equal(partial[:538], dense(genome)[:538])
    assert np.array_equal(partial[538:839], dense(enhanced)[538:839])


def test_threads_and_stretches_do_not_change_the_file(genome, enhanced, tmp_path, monkeypatch):
    monkeypatch.setattr("hicsr_plugin.networks.enhancer.PIXELS_PER_STRETCH", 0)
    monkeypatch.setattr("hicsr_plugin.networks.enhancer.SHORTEST_STRETCH", 177)
    other = enhance_map(genome, tmp_path / "a.cool", threads=1).path
    np.testing.assert_allclose(dense(other), dense(enhanced), rtol=3e-4)


def test_enhancing_twice_is_enhancing_once(enhanced, tmp_path):
    assert np.array_equal(dense(enhance_map(enhanced, tmp_path / "a.cool").path), dense(enhanced))


def test_one_resolution_of_an_mcool_names_its_output(genome, enhanced, tmp_path):
    cooler.zoomify_cooler(str(genome), str(tmp_path / "a.mcool"), [10_000, 20_000], 10**6)
    path = enhance_map(f"{tmp_path}/a.mcool::/resolutions/10000").path
    assert path == tmp_path / "a.10000.enhanced.cool"
    assert np.array_equal(dense(path), dense(enhanced))


def test_weights_in_the_input_are_ignored(genome, enhanced, tmp_path):
    copy = shutil.copy(genome, tmp_path)
    cooler.balance_cooler(cooler.Cooler(copy), store=True)
    assert np.array_equal(dense(enhance_map(copy).path), dense(enhanced))


def test_an_empty_map_stays_empty(tmp_path):
    path = write_matrix(tmp_path / "a.cool", np.zeros((9, 9), int), {"a": 9})
    result = cooler.Cooler(str(enhance_map(path).path))
    assert len(result.pixels()[:]) == 0
    assert result.bins()["weight"][:].isna().all()


def test_counts_beyond_32_bits_survive(tmp_path):
    counts = np.triu(5_000_000_000 // (1 + DISTANCE[:40, :40]))
    path = enhance_map(write_matrix(tmp_path / "a.cool", counts, {"a": 40}, "i8")).path
    assert np.array_equal(np.triu(dense(path, "observed")), counts)
    np.testing.assert_allclose(np.triu(dense(path)), counts, rtol=1e-3)


def test_scale_multiplies_every_count_but_not_the_observed_reads(genome, enhanced, tmp_path):
    path = enhance_map(genome, tmp_path / "a.cool", scale=16).path
    assert np.array_equal(dense(path), 16 * dense(enhanced))
    assert np.array_equal(dense(path, "observed"), dense(genome))


@pytest.mark.parametrize("scale", [0.3, 16])
def test_whole_counts_keep_the_mean_and_every_observed_read(genome, enhanced, tmp_path, scale):
    path = enhance_map(genome, tmp_path / "a.cool", scale=scale, integer=True).path
    whole, rates = dense(path), scale * dense(enhanced)
    small = rates < 0.5
    assert whole.dtype == np.uint32
    assert np.abs(whole - rates).max() <= 1
    assert whole[small].sum() == pytest.approx(
        rates[small].sum(), abs=5 * float(rates[small].sum()) ** 0.5
    )
    assert np.array_equal(dense(path, "observed"), dense(genome))
