import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hicsr_plugin import InputError, Recipe
from hicsr_plugin.simulate.chromosome import simulate
from hicsr_plugin.simulate.reads import draw_reads
from hicsr_plugin.simulate.rearrangements import KINDS
from hicsr_plugin.simulate.recipe import LIMITS

RANGES = ("peaks", "peak_height", "peak_width", "peak_additivity", "captured", "amplicons", *KINDS)
RANGES += ("amplification", "rearranged_share", "fine_compartments", "empty_bins", "duplicates")
SETTINGS = st.fixed_dictionaries(
    {"n_bins": st.integers(3, 120), "width": st.integers(2, 80), "circular": st.booleans()},
    optional={
        **{name: st.floats(*LIMITS[name]) for name in (*RANGES, "blocks")},
        "depth": st.sampled_from([1e-6, 100]),
        "cells": st.integers(0, 20),
        "count_factor": st.integers(1, 5),
    },
)


@given(SETTINGS, st.integers(0, 10_000))
def test_any_recipe_gives_a_map_that_agrees_with_its_truth(settings, seed):
    recipe, rng = Recipe(**settings), np.random.default_rng(seed)
    truth = simulate(recipe, rng)
    reads = draw_reads(truth.rates, recipe, rng)
    assert np.isfinite(truth.rates).all() and truth.rates.min() >= 0
    assert reads.min() >= 0 and not reads[truth.rates == 0].any()
    rows, distances = np.nonzero(truth.rates)
    assert recipe.circular or (rows + distances < recipe.n_bins).all()
    pairs = np.sort([rows, (rows + distances) % recipe.n_bins], axis=0).T.tolist()
    held = set(map(tuple, pairs))
    assert len(held) == len(pairs) and set(map(tuple, truth.loops.tolist())) <= held
    for bins in (truth.boundaries, truth.junctions):
        assert ((bins >= 0) & (bins < recipe.n_bins)).all()


def test_a_seed_keeps_its_map():
    """Models are trained and compared on seeded maps, so options that are off must draw nothing."""
    rng = np.random.default_rng(7)
    truth = simulate(Recipe(300, 50, blocks=1, fragment_noise=0.1, stray_loops=0.2), rng)
    assert truth.rates.sum() == pytest.approx(105165.8, rel=1e-5)
    assert rng.integers(10**9) == 441746578


def test_the_origin_of_a_circle_is_like_any_other_place():
    recipe = Recipe(120, 40, circular=True, gaps=0, coverage_spread=0, blocks=1, roughness=0.1)
    truths = [simulate(recipe, np.random.default_rng(seed)) for seed in range(150)]
    logs = np.log([truth.rates for truth in truths])
    assert logs[:, -5, 10].mean() == pytest.approx(logs[:, :, 10].mean(), abs=0.12)
    steps = np.abs(logs - np.roll(logs, 1, axis=1))
    assert steps[:, 0].mean() == pytest.approx(steps.mean(), rel=0.25)
    assert any((np.diff(truth.loops) > 60).any() for truth in truths)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"empty_bins": 0.95}, "empty bins must lie between 0 and 0.9"),
        ({"deletions": -1}, "deletions must lie between"),
        ({"count_factor": 0}, "count factor must lie between"),
        ({"count_factor": 1.5}, "count factor must be a whole number"),
        ({"cells": 0.5}, "cells must be a whole number"),
    ],
)
def test_a_setting_outside_its_limits_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Recipe(**settings)
