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

# The prior chance that there is a step, and the prior standard deviation of a block's log fold.
# Chosen on simulated maps and on the real training maps.
STEP_CHANCE, BLOCK_SPREAD = 0.2, 0.3
# A cut that touches the centre is this many times as likely as another, as anchors bound domains.
AT_ANCHOR = 4


def step_shift(
    reads: np.ndarray, even: np.ndarray, centre: np.ndarray, ring: np.ndarray, outside: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of the log fold that steps give each centre over its ring.

    Args:
        reads: Indexed by side, loop, row and column.
        even: How the same reads would be shared between the sides if nothing had changed.
        centre: Masks the pixels of a loop's centre.
        ring: Masks those of its background.
        outside: Masks those in which steps are looked for.
    """
    seen, due = (_blocks(values * outside) + HALF_READ for values in (reads, even))
    folds = np.log(seen[:, 0] * due[:, 1] / (seen[:, 1] * due[:, 0]))
    noise = (1 / due).sum(axis=1)
    trust = BLOCK_SPREAD**2 / (BLOCK_SPREAD**2 + noise)
    evidence = (trust * folds**2 / noise + np.log1p(-trust)).sum(axis=0) / 2

    shares = [_blocks(reads.sum(axis=0) * mask) for mask in (centre, ring)]
    excess = np.subtract(*(one / np.maximum(one.sum(axis=0), 1e-9) for one in shares))
    means, variances = (excess * trust * folds).sum(axis=0), (excess**2 * trust * noise).sum(axis=0)

    places = np.arange(1, len(centre)) - len(centre) / 2
    chances = np.where(np.abs(places) < 2, AT_ANCHOR, 1)
    odds = np.outer(chances, chances).ravel() / chances.sum() ** 2 * STEP_CHANCE / (1 - STEP_CHANCE)
    # The first column, which is then dropped, stands for no step at all.
    weights = softmax(np.pad(evidence + np.log(odds), ((0, 0), (1, 0))), axis=1)[:, 1:]
    mean = (weights * means).sum(axis=1)
    return mean, np.maximum((weights * (means**2 + variances)).sum(axis=1) - mean**2, 0)


def _blocks(squares: np.ndarray) -> np.ndarray:
    """Sum the four blocks of every cut. The blocks are the first axis, and the cuts the last."""
    sums = squares.cumsum(axis=-1, dtype=float).cumsum(axis=-2)
    corner, top, left = sums[..., :-1, :-1], sums[..., :-1, -1:], sums[..., -1:, :-1]
    last = sums[..., -1:, -1:] - top - left + corner
    blocks = np.stack([corner, top - corner, left - corner, last]).clip(0)
    return blocks.reshape(*blocks.shape[:-2], blocks.shape[-1] ** 2)
