"""The likelihood of each place's log fold, on a grid.

Given the reads ``n`` of a centre on both sides, the target's are binomial with the log odds
``log(target's background / control's background) + log fold``. As that takes ``n`` as given, it
holds for places that were chosen because their pooled count is high. Each map's count and
background are first multiplied by ``1 / (mean * variance of its log enrichment)``, which is 1 for
Poisson noise alone, and less where the background is uncertain or replicates vary.
"""

import numpy as np
from scipy.special import softmax

from hicsr_plugin.diff.counts import Counts
from hicsr_plugin.diff.samples import Design
from hicsr_plugin.diff.spread import SPREADS

# Log folds up to 55-fold either way. The steps are 0.01 near zero, and grow with the fold.
GRID = 0.25 * np.sinh(np.linspace(-1, 1, 175) * np.arcsinh(4 / 0.25))
STEPS = np.gradient(GRID)
# A spread with less than this chance at every place is skipped.
NEGLIGIBLE = 1e-5


def fold_likelihood(counts: Counts, design: Design, chances: np.ndarray) -> np.ndarray:
    """Return a density over `GRID` for each place, given the ``chances`` of each of `SPREADS`."""
    fitted = design.by_map(counts.enrichment(design)) * counts.background
    noise, total = counts.noise(design), np.zeros((len(counts), len(GRID)), np.float32)
    for spread, chance in zip(SPREADS, chances.T, strict=True):
        if (used := chance > NEGLIGIBLE).any():
            weights = 1 / (fitted * (noise + spread**2))[:, used]
            logs = _log_likelihood(counts[used], design, weights, fitted[:, used])
            total[used] += chance[used, None] * softmax(logs + np.log(STEPS), axis=1) / STEPS
    return total


def moments(density: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of each density over `GRID`."""
    total, first, second = (density @ (STEPS * GRID**power) for power in range(3))
    return first / total, np.maximum(second / total - (first / total) ** 2, STEPS.min() ** 2 / 12)


def _log_likelihood(
    counts: Counts, design: Design, weights: np.ndarray, fitted: np.ndarray
) -> np.ndarray:
    """Sum the binomial log likelihoods of the pairs, or of the two sides as one pair."""
    n_pairs = design.n_target if design.paired else 1
    reads, background, means = (
        (one if design.paired else design.by_side(one)).reshape(2, n_pairs, -1)
        for one in (weights * counts.centre, weights * counts.background, weights * fitted)
    )
    # Doubt about the surroundings is common to all maps, so replicates do not lessen it.
    kept = 1 / (1 + counts.shift_variance * (1 / (1 / means).sum(axis=0)).sum(axis=0))
    odds = np.log(background[0] / background[1]) + counts.shift
    logs = np.zeros((len(counts), len(GRID)), np.float32)
    for (own, other), offset in zip((reads * kept).swapaxes(0, 1), odds, strict=True):
        logits = offset[:, None] + GRID
        logs = logs + own[:, None] * logits - (own + other)[:, None] * np.log1p(np.exp(logits))
    return logs
