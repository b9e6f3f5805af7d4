"""Tell a change of a loop from a change of the domain around it.

Loops sit at the corners of domains. If a domain gains contacts, a loop's centre may lie in it while
most of its ring does not, and the loop would seem to gain. The edge of a changed domain, or of a
change in copy number, shows as a step in the ratio of the two sides. So the pixels around a loop
are cut into four blocks at every row and column, each cut is weighed by how well it explains that
ratio, and the cuts together say what the ratio would be at the centre had the loop not changed.
"""

import numpy as np
from scipy.special import softmax

from hicsr_plugin.diff.counts import HALF_READ
from hicsr_plugin.diff.square import CENTRE, OUTSIDE, RING, STRIPES

# The prior chance that there is a step, and the prior standard deviation of a block's log fold.
# Chosen on simulated maps and on the real training maps.
STEP_CHANCE, BLOCK_SPREAD = 0.2, 0.3
# A cut that touches the centre is this many times as likely as another, as anchors bound domains.
AT_ANCHOR = 4
# A loop's own stripes change with it and look like a small step, so they are left out. But only
# they can show that the centre lies wholly within a block, as at a rearrangement. They are heeded
# where they give a larger shift than this, which then has this relative error. Chosen as above.
LARGE_SHIFT, LARGE_ERROR = 0.4, 0.4


def step_shift(reads: np.ndarray, even: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of the log fold that steps give each centre over its ring.

    ``reads`` is indexed by side, loop, row and column. ``even`` is how the same reads would be
    shared between the sides if nothing had changed.
    """
    parts = [_blocks(even * mask) + 1e-9 for mask in (CENTRE, RING)]
    (small, variance), (large, _) = (
        _over_cuts(_blocks(reads * mask) + HALF_READ, _blocks(even * mask) + HALF_READ, parts)
        for mask in (OUTSIDE & ~STRIPES, OUTSIDE)
    )
    weight = large**4 / (large**4 + LARGE_SHIFT**4)
    return small + weight * (large - small), variance + weight * (LARGE_ERROR * large) ** 2


def _over_cuts(
    seen: np.ndarray, due: np.ndarray, parts: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Average the shift over all cuts, from the blocks of the surroundings and of the two parts."""
    folds = np.log(seen[:, 0] * due[:, 1] / (seen[:, 1] * due[:, 0]))
    noise = (1 / due).sum(axis=1)
    trust = BLOCK_SPREAD**2 / (BLOCK_SPREAD**2 + noise)
    evidence = (trust * folds**2 / noise + np.log1p(-trust)).sum(axis=0) / 2
    factors = np.exp(trust * folds)
    means = np.subtract(*(_fold_of_sum(part, factors) for part in parts))
    excess = np.subtract(*(part.sum(axis=1) / part.sum(axis=(0, 1)) for part in parts))
    variances = (excess**2 * trust * noise).sum(axis=0)

    places = np.arange(1, len(CENTRE)) - len(CENTRE) / 2
    chances = np.where(np.abs(places) < 2, AT_ANCHOR, 1)
    odds = np.outer(chances, chances).ravel() / chances.sum() ** 2 * STEP_CHANCE / (1 - STEP_CHANCE)
    # The first column, which is then dropped, stands for no step at all.
    weights = softmax(np.pad(evidence + np.log(odds), ((0, 0), (1, 0))), axis=1)[:, 1:]
    mean = (weights * means).sum(axis=1)
    return mean, np.maximum((weights * (means**2 + variances)).sum(axis=1) - mean**2, 0)


def _fold_of_sum(blocks: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return the log fold of the sum of blocks, if each one's odds are multiplied by its factor."""
    target, control = blocks.swapaxes(0, 1)
    kept = (target + control) / (factors * target + control)
    moved = (kept * factors * target).sum(axis=0) / (kept * control).sum(axis=0)
    return np.log(moved * control.sum(axis=0) / target.sum(axis=0))


def _blocks(squares: np.ndarray) -> np.ndarray:
    """Sum the four blocks of every cut. The blocks are the first axis, and the cuts the last."""
    sums = squares.cumsum(axis=-1, dtype=float).cumsum(axis=-2)
    corner, top, left = sums[..., :-1, :-1], sums[..., :-1, -1:], sums[..., -1:, :-1]
    last = sums[..., -1:, -1:] - top - left + corner
    blocks = np.stack([corner, top - corner, left - corner, last]).clip(0)
    return blocks.reshape(*blocks.shape[:-2], blocks.shape[-1] ** 2)
