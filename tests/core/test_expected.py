import numpy as np
import pytest

from hicsr_plugin.core.band import outer
from hicsr_plugin.core.expected import Tally, fit_band, fit_expected

DECAY = np.r_[3.0, 1 / np.arange(1, 100) ** 1.2]


def draw(coverage, depth, seed=0):
    rates = depth * outer(coverage, len(coverage), len(DECAY)) * DECAY
    return np.random.default_rng(seed).poisson(rates), rates


def test_recovers_coverage_and_decay():
    coverage = np.random.default_rng(0).lognormal(0, 0.5, 600)
    coverage[200:230] = 0
    counts, rates = draw(coverage, 5000)
    fitted = fit_band(counts).band(600)
    assert np.array_equal(fitted > 0, rates > 0)
    assert np.abs(np.log(fitted[rates > 0] / rates[rates > 0])).mean() < 0.02


def test_coverage_is_shrunk_where_reads_are_few():
    counts, _ = draw(np.ones(3000), 0.5)
    fitted = fit_band(counts)
    # Each bin has about two informative reads, so its raw coverage would vary by 70%.
    assert fitted.coverage[fitted.coverage > 0].std() < 0.35
    assert fitted.band(3000).sum() == pytest.approx(counts.sum(), rel=0.01)


@pytest.mark.parametrize("missing", [slice(0, 2), slice(60, None)])
def test_diagonals_that_a_file_lacks_are_not_filled_in(missing):
    counts, rates = draw(np.ones(500), 1000)
    counts[:, missing] = rates[:, missing] = 0
    assert fit_band(counts).band(500) == pytest.approx(rates, rel=0.15)


def test_far_diagonals_empty_by_chance_keep_a_rate():
    counts, _ = draw(np.ones(60), 1)
    assert not counts[:, 50:].any()
    assert (fit_band(counts).decay[:60] > 0).all()


@pytest.mark.parametrize("pixel", [(0, 0), (3, 1), (0, 9)])
def test_a_single_read_gives_a_finite_model(pixel):
    counts = np.zeros((10, 208), int)
    counts[pixel] = 1
    fitted = fit_band(counts).band(10)
    assert np.isfinite(fitted).all()
    assert fitted[pixel] > 0.05 and fitted.sum() == pytest.approx(1, rel=0.3)


def test_pooled_chromosomes_keep_their_own_depth():
    tallies = [Tally.empty(40, len(DECAY)) for _ in range(2)]
    for tally, level in zip(tallies, (1, 3), strict=True):
        tally.add(Tally.of(draw(np.full(40, level), 1000)[0]), 0)
    low, high = fit_expected(tallies)
    assert high.coverage.mean() / low.coverage.mean() == pytest.approx(3, rel=0.02)


@pytest.mark.parametrize("additivity", [0, 1])
def test_pairs_of_peaks_get_their_rate_whether_their_ends_add_or_multiply(additivity):
    rng = np.random.default_rng(0)
    excess = (rng.random(1500) < 0.05) * rng.uniform(5, 15, 1500)
    pairs = outer(excess, 1500, len(DECAY))
    rates = 200 * (outer(1 + excess, 1500, len(DECAY)) - additivity * pairs) * DECAY
    fitted, between = fit_band(rng.poisson(rates)), pairs > 0
    between[:, :5] = False
    assert fitted.additivity == pytest.approx(additivity, abs=0.05)
    assert fitted.band(1500)[between].sum() == pytest.approx(rates[between].sum(), rel=0.08)


@pytest.mark.parametrize(("n_bright", "fold"), [(1, 1000), (12, 30)])
def test_bright_bins_are_modelled_and_leave_their_neighbours_alone(n_bright, fold):
    coverage = np.ones(900)
    coverage[400 : 400 + n_bright] = fold
    fitted = fit_band(draw(coverage, 500)[0])
    assert fitted.coverage == pytest.approx(coverage, rel=0.2)
    assert np.array_equal(fitted.weights < 1, coverage > 1)


def test_a_bin_that_is_empty_by_chance_is_no_gap_but_a_long_run_is():
    coverage = np.ones(3000)
    coverage[1000:1400] = 0
    counts, rates = draw(coverage, 0.05)
    fitted = fit_band(counts)
    assert not fitted.coverage[1000:1400].any()
    assert (fitted.coverage[coverage > 0] > 0).mean() > 0.97
    assert fitted.band(3000).sum() == pytest.approx(rates.sum(), rel=0.1)
