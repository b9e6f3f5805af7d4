from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest

from hicsr_plugin import Recipe
from hicsr_plugin.simulate.chromosome import simulate
from hicsr_plugin.simulate.rearrangements import KINDS, Rearranged, draw_rearranged

ORDERS = {
    "deletion": ([0, 1, 2, 7, 8], [[2, 7]]),
    "inversion": ([0, 1, 2, 6, 5, 4, 3, 7, 8], [[2, 6], [3, 7]]),
    "duplication": ([0, 1, 2, 3, 4, 5, 6, 3, 4, 5, 6, 7, 8], [[3, 6]]),
    "misjoin": ([0, 1, 2, 5, 6, 3, 4, 7, 8], [[2, 5], [3, 6], [4, 7]]),
}


def decay(distance):
    return 1 / (1 + distance)


@pytest.mark.parametrize("circular", [False, True])
@pytest.mark.parametrize("share", [1, 0.5])
@pytest.mark.parametrize("kind", ORDERS)
def test_the_map_is_that_of_the_sample_mapped_to_the_reference(kind, share, circular):
    order, junctions = ORDERS[kind]
    mapped = np.zeros((9, 9))
    for here, there in combinations_with_replacement(range(len(order)), 2):
        apart = min(there - here, len(order) - there + here) if circular else there - here
        mapped[tuple(sorted((order[here], order[there])))] += decay(apart)
    sample = Rearranged(Recipe(9, 5, rearranged_share=share, circular=circular), np.array(order))
    for (row, distance), change in np.ndenumerate(sample.fold_change(decay)):
        if circular or row + distance < 9:
            rate = mapped[tuple(sorted((row, (row + distance) % 9)))]
            assert change == pytest.approx(1 - share + share * rate / decay(distance), rel=1e-5)
    assert sample.junctions().tolist() == junctions


@pytest.mark.parametrize(
    ("kind", "junctions", "copies"),
    list(zip(KINDS, (5, 10, 5, 15), ({0, 1}, {1}, {1, 2}, {1}), strict=True)),
)
def test_each_kind_has_its_junctions_and_copy_numbers(kind, junctions, copies):
    sample = draw_rearranged(Recipe(**{kind: 5}), np.random.default_rng(0))
    assert len(sample.junctions()) == junctions
    assert set(np.bincount(sample.order)) == copies


@pytest.mark.parametrize("share", [1, 0.5])
def test_listed_loops_are_in_the_map_and_no_others_are(share):
    recipe = Recipe(3000, 100, loops=5, rearranged_share=share, **dict.fromkeys(KINDS, 2))
    truth, flat, reference = (
        simulate(one, np.random.default_rng(1))
        for one in (recipe, replace(recipe, loops=1e-9), Recipe(3000, 100, loops=5))
    )
    first, second = reference.loops.T
    heights = truth.rates[first, second - first] / (flat.rates[first, second - first] + 1e-30)
    listed = np.array([pair in truth.loops.tolist() for pair in reference.loops.tolist()])
    assert 20 < listed.sum() == len(truth.loops) < len(listed)
    assert heights[listed].min() > 1.5 and heights[~listed].max() < 1.5
    assert set(truth.boundaries) < set(reference.boundaries)
    assert np.abs(truth.boundaries[:, None] - truth.junctions.ravel()).min() > 2


def test_a_deletion_empties_its_bins_and_brings_its_flanks_together():
    recipe = Recipe(deletions=1, gaps=0, coverage_spread=0, domains=0, compartments=0, stripes=0)
    truth = simulate(recipe, np.random.default_rng(2))
    ((left, right),) = truth.junctions
    assert np.flatnonzero(truth.rates[:, 0] == 0).tolist() == list(range(left + 1, right))
    assert truth.rates[left, right - left] == pytest.approx(np.median(truth.rates[:, 1]), rel=0.01)
