"""How much a loop or a boundary varies between replicates, beyond the noise of counting.

Each place has one of `SPREADS` as the standard deviation of its log enrichment. How common each of
them is, is learned from all places of a like strength, and a place's own replicates then say which
is its own. So a few replicates suffice, and one place that varies wildly is still distrusted.
"""

import numpy as np
from scipy.special import softmax

from hicsr_plugin.diff.counts import HALF_READ, Counts
from hicsr_plugin.diff.samples import Design

SPREADS = np.array([0.01, 0.02, 0.04, 0.07, 0.11, 0.17, 0.26, 0.4, 0.7])
# With one map a side, the chance of a spread falls with this power of it. Fitted to the loops and
# boundaries of two libraries of GM12878 chr20 by `python -m benchmarks.changes spread`.
USUAL_FALL = 2.0
# With replicates, that guess weighs as much as this many places.
PRIOR_PLACES = 3
# Places are grouped by strength, in up to this many groups of at least this many.
MOST_GROUPS, GROUP_SIZE = 4, 150
ROUNDS = 200
# The standard deviation of the mean log enrichment of all places, from library to library. The two
# of chr20 differ by less, but are only one pair. Beside replicates it has one degree of freedom.
LIBRARY_SPREAD = 0.02


def usual_chances(fall: float = USUAL_FALL) -> np.ndarray:
    """Return the chance of each of `SPREADS` between libraries of the same cells."""
    return softmax(-fall * np.log(SPREADS))


def spread_chances(counts: Counts, design: Design) -> np.ndarray:
    """Return the chance of each of `SPREADS`, with a row for each place."""
    chances = np.tile(usual_chances(), (len(counts), 1))
    if not design.has_replicates:
        return chances
    likelihood = softmax(replicate_likelihood(counts, design), axis=1)
    order = np.argsort(counts.centre.sum(axis=0) / counts.background.sum(axis=0), kind="stable")
    for group in np.array_split(order, np.clip(len(order) // GROUP_SIZE, 1, MOST_GROUPS)):
        shares = np.ones(len(SPREADS))
        for _ in range(ROUNDS):
            joint = likelihood[group] * shares
            chances[group] = joint / joint.sum(axis=1, keepdims=True)
            shares = chances[group].sum(axis=0) + PRIOR_PLACES * usual_chances()
    return chances


def replicate_likelihood(counts: Counts, design: Design) -> np.ndarray:
    """Return each place's restricted log likelihood of each of `SPREADS`.

    For errors ``e`` of variance ``v`` around their weighted mean ``m``, it is
    ``-(sum (e - m)^2 / v + sum log v + log sum 1 / v) / 2``.
    """
    total = np.zeros((len(counts), len(SPREADS)))
    for errors, noise, n_maps in _replicate_errors(counts, design):
        errors, weights = errors[..., None], 1 / (noise[..., None] + n_maps * SPREADS**2)
        mean = np.average(errors * np.ones_like(weights), axis=0, weights=weights)
        terms = weights * (errors - mean) ** 2 - np.log(weights)
        total -= (terms.sum(axis=0) + np.log(weights.sum(axis=0))) / 2
    return total


def library_error(counts: Counts, design: Design) -> tuple[float, int | None]:
    """Return the standard error that whole libraries give every log fold alike.

    Its degrees of freedom come with it, or None if it is assumed and not measured.
    """
    squares, freedom = LIBRARY_SPREAD**2, 1
    for errors, noise, n_maps in _replicate_errors(counts, design) if len(counts) else ():
        weights = 1 / (noise.max(axis=0) + SPREADS.mean() ** 2)
        means = errors @ weights / weights.sum()
        # The noise of counting is in each place's own error already.
        chance = (noise @ weights**2).mean() / weights.sum() ** 2
        squares += max(len(means) * means.var() - (len(means) - 1) * chance, 0) / n_maps
        freedom += len(means) - 1
    error = np.sqrt(squares / freedom * (1 / design.n_target + 1 / design.n_control))
    return float(error), freedom if design.has_replicates else None


def _replicate_errors(counts: Counts, design: Design) -> list[tuple[np.ndarray, np.ndarray, int]]:
    """Return groups of errors that share a mean, their noise, and the maps that each error spans.

    The groups are the two sides, or the differences within pairs. Errors are taken between square
    roots, which are like logarithms for large counts, and stay near normal for small ones.
    """
    fitted = design.by_map(counts.enrichment(design)) * counts.background
    target, control = design.sides
    batch = np.ones_like(fitted)
    if design.paired:
        seen, due = (one[target] + one[control] + HALF_READ for one in (counts.centre, fitted))
        batch = np.tile(seen / due, (2, 1))
    fitted = fitted * batch
    errors = 2 * (np.sqrt(counts.centre + 3 / 8) - np.sqrt(fitted + 1 / 8)) / np.sqrt(fitted)
    noise = counts.noise(design) / batch
    if design.paired:
        return [(errors[target] - errors[control], noise[target] + noise[control], 2)]
    return [(errors[side], noise[side], 1) for side in design.sides]
