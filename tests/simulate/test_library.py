from dataclasses import replace

import numpy as np
import pytest

from hicsr_plugin import Recipe
from hicsr_plugin.core.band import outer
from hicsr_plugin.simulate import library
from hicsr_plugin.simulate.chromosome import simulate

PLAIN = Recipe(1000, 60, gaps=0)


def truth(**settings):
    return simulate(replace(PLAIN, **settings), np.random.default_rng(3))


def fold(**settings):
    """Return the rates over those of the plain recipe, without the rows that run off the end."""
    return truth(**settings).rates[:-60] / truth().rates[:-60]


@pytest.mark.parametrize(("additivity", "both"), [(1, 14), (0, 50), (0.5, (14 * 50) ** 0.5)])
def test_the_enrichments_of_two_peaks_add_or_multiply(additivity, both):
    recipe = Recipe(4, 3, peak_additivity=additivity)
    band = library.pair_enrichment(recipe, np.array([10.0, 1, 5, 1]))
    assert [band[0, 1], band[1, 1], band[1, 2], band[0, 2]] == pytest.approx([10, 5, 1, both])


def test_baits_have_the_share_and_height_asked_for_and_favour_loop_anchors():
    change = fold(peaks=0.05, peak_height=30, peak_width=0)[:, 0]
    enrichment = (change / np.median(change) + 1) / 2
    baits = np.flatnonzero(enrichment > 1.01)
    assert 44 <= len(baits) <= 50
    assert np.median(enrichment[baits]) == pytest.approx(30, rel=0.25)
    assert 0.3 < np.isin(baits, truth().loops).mean() < 0.7


def test_a_peak_has_the_width_asked_for():
    recipe = Recipe(100, peaks=0.01, peak_width=2, circular=True)
    excess = library.draw_peaks(recipe, np.zeros((0, 2), int), np.random.default_rng(0)) - 1
    assert np.roll(excess, -excess.argmax())[[2, -2]] / excess.max() == pytest.approx(np.exp(-0.5))


def test_a_captured_region_has_the_depth_and_the_listed_loops():
    captured = truth(captured=0.3)
    change = captured.rates[:, 0] / truth().rates[:, 0]
    inside = np.flatnonzero(change > change.max() / 2)
    assert len(inside) == np.ptp(inside) + 1 == 300
    assert change.min() / change.max() == pytest.approx(1e-4, rel=1e-3)
    assert captured.rates[inside[:-10], 10].mean() == pytest.approx(8, rel=1e-4)
    assert captured.loops.tolist() == [p for p in truth().loops.tolist() if set(p) <= set(inside)]


def test_amplicons_multiply_coverage_and_leave_the_rest_at_its_depth():
    change = fold(amplicons=10, amplification=8)
    coverage = np.sqrt(change[:, 0])
    assert np.median(coverage) == 1
    assert np.median(coverage[coverage > 1]) == pytest.approx(8, rel=0.3)
    assert np.allclose(change[:-60], outer(coverage, 880, 60), rtol=1e-4)


def test_empty_bins_hold_no_pixel_and_no_listed_loop():
    sparse = truth(empty_bins=0.6)
    filled = sparse.rates[:, 0] > 0
    assert filled.mean() == pytest.approx(0.4, abs=0.05)
    assert np.array_equal(sparse.rates > 0, outer(filled, 1000, 60))
    assert len(sparse.loops) and (np.convolve(filled, [1, 1, 1], "same") > 0)[sparse.loops].all()
    assert not filled[sparse.loops].all()
    assert sparse.rates[sparse.rates[:, 10] > 0, 10].mean() == pytest.approx(8, rel=1e-4)


def test_fine_compartments_have_squares_a_few_bins_wide():
    signs = np.log(fold(fine_compartments=0.5)[:, 20:]) > -0.1
    assert 3 < 1 / (signs[:, 1:] != signs[:, :-1]).mean() < 8
