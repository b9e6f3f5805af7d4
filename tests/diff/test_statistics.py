"""The test itself, on counts whose true folds are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from hicsr_plugin.diff.agreement import Agreement
from hicsr_plugin.diff.boundaries import copy_steps
from hicsr_plugin.diff.changes import LOOPS, classify, overall_change
from hicsr_plugin.diff.counts import Counts
from hicsr_plugin.diff.loops import anchor_clue, count_loops
from hicsr_plugin.diff.neighbours import free_of_others
from hicsr_plugin.diff.samples import Design
from hicsr_plugin.diff.square import CENTRE, REACH

SHARE = 0.1


def draw(folds, depths, design, spread=0.0, batches=0.0, seed=0):
    """Draw loops of strength 2, with these log folds in the target."""
    rng, n = np.random.default_rng(seed), len(folds)
    background = np.outer(depths, rng.lognormal(0, 0.4, n))
    logs = design.by_map(np.array([folds, 0 * folds])) + rng.normal(0, spread, background.shape)
    if batches:
        logs += np.tile(rng.normal(0, batches, (design.n_target, n)), (2, 1))
    centre, around = rng.poisson(2 * background * np.exp(logs)), rng.poisson(background / SHARE)
    ones, zeros = np.ones_like(background), np.zeros(n)
    return Counts(1.0 * centre, 1.0 * around, SHARE * ones, ones, zeros, zeros, np.zeros((0, n)))


def verdicts(counts, design):
    table, spread = classify(counts, design, LOOPS, 0.1, pd.DataFrame({"bin1": range(len(counts))}))
    return table.assign(sign=table["change"].map({"stronger": 1, "weaker": -1}).fillna(0)), spread


FOLDS = np.repeat([0, 0.7, -0.7], [450, 75, 75])


@pytest.mark.parametrize(("n_maps", "spread"), [(1, 0.02), (2, 0.12), (4, 0.2)])
@pytest.mark.parametrize("depths", [(40, 40), (160, 20)])
def test_errors_are_as_rare_as_stated(n_maps, spread, depths):
    design = Design(n_maps, n_maps)
    table, found = verdicts(draw(FOLDS, np.repeat(depths, n_maps), design, spread), design)
    right, truth = table["sign"] * FOLDS > 0, FOLDS / np.log(2)
    assert right[table["sign"] != 0].mean() > 0.88
    assert right[FOLDS != 0].mean() > 0.7
    assert (
        0.85 < ((table["log2_fold_low"] < truth) & (truth < table["log2_fold_high"])).mean() < 0.96
    )
    assert (table["change"] == "unchanged")[FOLDS != 0].mean() < 0.02
    assert n_maps == 1 or found == pytest.approx(spread, rel=0.3)


def test_replicates_that_vary_widely_make_no_changes():
    design = Design(2, 2)
    table, _ = verdicts(draw(np.zeros(600), [500] * 4, design, 0.3), design)
    assert np.count_nonzero(table["sign"]) <= 1


def test_pairing_removes_the_effect_of_batches():
    counts = draw(FOLDS, [200] * 6, Design(3, 3), 0.03, batches=0.7)
    apart, paired = (verdicts(counts, Design(3, 3, one))[0]["sign"] for one in (False, True))
    assert (paired * FOLDS > 0).sum() > 140 > 50 > np.count_nonzero(apart)
    assert np.count_nonzero(paired[FOLDS == 0]) < 10


def test_a_loss_of_every_loop_is_not_normalised_away():
    design = Design(1, 1)
    counts = draw(np.full(300, np.log(0.6)), [15, 60], design)
    overall = overall_change(counts, design, LOOPS)
    assert overall["low_95"] < 0.6 < overall["high_95"] < 0.7
    assert (verdicts(counts, design)[0]["change"] == "weaker").mean() > 0.7


def test_shallow_maps_leave_loops_undecided_and_deep_ones_show_them_unchanged():
    design = Design(1, 1)
    for depth, wanted in ((3, "undecided"), (1000, "unchanged")):
        table, _ = verdicts(draw(np.zeros(300), [depth] * 2, design), design)
        assert (table["change"] == wanted).mean() > 0.97


@settings(max_examples=12)
@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 40), st.floats(-0.5, 5), st.booleans())
def test_swapping_the_sides_mirrors_every_result(n_target, n_control, n, log_depth, paired):
    design = Design(n_target, n_target if paired else n_control, paired)
    depths = 10**log_depth * np.arange(1, len(design.labels) + 1)
    counts = draw(np.resize([0, 1, 0, -2], n), depths, design, 0.1)
    swapped = Counts(
        *(np.roll(one, -n_target, axis=0) for one in list(vars(counts).values())[:4]),
        *list(vars(counts).values())[4:],
    )
    one, other = (
        verdicts(counts, design)[0],
        verdicts(swapped, Design(design.n_control, n_target, paired))[0],
    )
    assert one["log2_fold_low"].to_numpy() == pytest.approx(-other["log2_fold_high"], abs=0.01)
    assert one["qvalue"].to_numpy() == pytest.approx(other["qvalue"], abs=0.01)
    assert one["log2_fold"].between(one["log2_fold_low"], one["log2_fold_high"], "neither").all()


def squares_with(factor, free=CENTRE | True, n=200):
    """Draw loops in two maps, with the first map's rates multiplied by a square of factors."""
    expected = np.full((2, n, *CENTRE.shape), 30.0)
    rates = expected * (1 + CENTRE)
    rates[0] *= factor
    squares = np.stack([np.random.default_rng(0).poisson(rates), expected], axis=1)
    return count_loops(squares, np.tile(free, (n, 1, 1)), np.ones(2), Design(1, 1))


@pytest.mark.parametrize(("inset", "fold"), [(0, 2), (0, 0.4), (1, 6)])
def test_a_changed_domain_does_not_pass_for_a_changed_loop(inset, fold):
    factor, design = np.ones(CENTRE.shape), Design(1, 1)
    factor[REACH - inset :, : REACH + inset + 1] = fold
    counts = squares_with(factor)
    assert abs(np.subtract(*np.log(counts.enrichment(design))).mean()) > 0.12
    assert np.count_nonzero(verdicts(counts, design)[0]["sign"]) <= 2
    with_loop = squares_with(np.where(CENTRE, 4, 1) * factor)
    assert (verdicts(with_loop, design)[0]["change"] == "stronger").mean() > 0.9


def test_a_neighbour_that_gains_does_not_make_a_loop_lose():
    factor, design = np.ones(CENTRE.shape), Design(1, 1)
    factor[REACH - 1 : REACH + 2, REACH + 4 : REACH + 7] = 10
    pairs = np.array([[50, 90], [50, 95], [50, 91]])
    unknown, known = (
        squares_with(factor),
        squares_with(factor, free_of_others(pairs, KDTree(pairs))[0]),
    )
    assert (verdicts(unknown, design)[0]["change"] == "weaker").mean() > 0.5
    assert (verdicts(known, design)[0]["change"] == "unchanged").mean() > 0.9


def test_pixels_that_differ_at_random_lessen_the_weight_of_their_reads():
    noise = np.random.default_rng(1).lognormal(0, 0.5, (200, *CENTRE.shape))
    assert squares_with(1).copies.mean() < 1.05 < 2.5 < squares_with(noise).copies.mean()


def test_a_loop_learns_only_from_distant_loops_that_share_its_anchor():
    pairs = np.array([[10, 40], [11, 90], [10, 42], [40, 70], [60, 90]])
    clues = anchor_clue(pairs, np.array([0, 1, 5, 5, 0.0]), np.zeros(5))
    assert clues[[0, 3, 4]] == pytest.approx([0.5, 0, 0.5])


def test_only_a_step_of_coverage_casts_doubt_on_boundaries():
    ratio = np.random.default_rng(0).normal(0, 0.1, 400) + 0.7 * (np.arange(400) >= 250)
    ratio[100:120] = np.nan
    steps = copy_steps(ratio, 10)
    assert steps[250] == pytest.approx(0.7, abs=0.15)
    assert not steps[:230].any() and not steps[270:].any()


def test_many_places_at_unequal_depths_do_not_look_like_a_swap():
    counts = draw(np.zeros(50_000), [30, 30, 4, 4], design := Design(2, 2))
    overstated = replace(counts, copies=1.2 * counts.copies)
    assert not list(Agreement([overstated], design).warnings(list("abcd")))


def test_a_swapped_sample_is_named_and_a_shallow_one_is_not():
    design, labels = Design(3, 3), list("abcdef")
    counts = draw(FOLDS, [5, 300, 50, 300, 5, 50], design, 0.05)
    agreement = Agreement([counts], design)
    assert not list(agreement.warnings(labels))
    assert agreement.differences()[0, 1] < 0.25 < 0.4 < agreement.differences()[0, 3]
    (warning,) = Agreement([counts], Design(4, 2)).warnings(labels)
    assert warning.startswith("d is given as target")
