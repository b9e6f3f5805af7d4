import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.simulate.chromosome import simulate
from hicsr_plugin.simulate.recipe import Recipe


def estimate(model, counts, start=0, stop=None):
    return model.estimate(FittedChromosome.from_band(counts), start, stop or len(counts))


def draw(seed=0, **recipe):
    rng = np.random.default_rng(seed)
    truth = simulate(Recipe(**{"n_bins": 1500, "width": 208, **recipe}), rng)
    return rng.poisson(truth.rates), truth


@settings(max_examples=8)
@given(st.integers(0, 1990), st.integers(1, 300))
def test_any_tile_has_no_seams(model, start, length):
    counts, _ = draw(n_bins=2001)
    stop = min(start + length, len(counts))
    whole = estimate(model, counts)[start:stop]
    np.testing.assert_allclose(estimate(model, counts, start, stop), whole, rtol=1e-4)


@pytest.mark.parametrize(("depth", "least_gain"), [(0.5, 40), (8, 10), (5000, 0.99)])
def test_the_estimate_is_closer_to_the_truth_than_the_reads(model, depth, least_gain):
    counts, truth = draw(depth=depth, pixel_noise=0.08, roughness=0.05)
    rates = estimate(model, counts)
    errors = [((guess - truth.rates)[:, 5:200] ** 2).sum() for guess in (counts, rates)]
    assert errors[0] / errors[1] > least_gain


@pytest.mark.parametrize(("depth", "spread"), [(0.5, 0), (8, 0.25), (100, 0.25)])
def test_a_featureless_map_stays_featureless(model, depth, spread):
    plain = {"domains": 0, "loops": 0, "stripes": 0, "compartments": 0}
    counts, truth = draw(n_bins=4000, depth=depth, coverage_spread=spread, **plain)
    raised = estimate(model, counts) > 1.5 * truth.rates
    assert raised.sum() <= 3e-4 * (truth.rates > 0).sum()
    # Those lie at the band's edge, or along one poorly covered bin. Dots would lie anywhere.
    rows, distances = np.nonzero(raised[:, :180])
    assert len(rows) - np.bincount(np.r_[rows, rows + distances, 0]).max() <= 40


def test_a_difference_between_replicates_survives(model):
    counts, truth = draw(depth=10)
    planted = np.zeros(counts.shape, bool)
    for first in range(100, 1400, 100):
        for row in range(3):
            planted[first + row, 30 - row : 33 - row] = True
    other = np.random.default_rng(1).poisson(np.where(planted, 3, 1) * truth.rates)
    difference = estimate(model, other) - estimate(model, counts)
    assert difference[planted].sum() > 0.5 * 2 * truth.rates[planted].sum()
    assert abs(difference[~planted].sum()) < 0.01 * truth.rates.sum()
