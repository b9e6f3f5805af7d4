"""Control the share of false loops among those listed."""

import numpy as np
from scipy.special import expit

# The simulations that the odds refer to hold about one detectable loop in this many bins.
BINS_PER_LOOP = 50
ITERATIONS = 200


def loop_probabilities(log_odds: np.ndarray, n_bins: int) -> tuple[np.ndarray, float]:
    """Return each focus's probability of being a loop, and how common loops are in this map.

    Prior odds are multiplied by an abundance ``s`` of at most 1, fitted by maximum likelihood:
    ``s = sum of probabilities / (n_bins / BINS_PER_LOOP)``. In a map without loops it falls to
    zero, and takes every chance focus with it.
    """
    abundance, probabilities = 1.0, expit(log_odds)
    for _ in range(ITERATIONS):
        previous = abundance
        abundance = min(probabilities.sum() * BINS_PER_LOOP / max(n_bins, 1), 1)
        probabilities = expit(log_odds + np.log(max(abundance, 1e-300)))
        if abundance > 0.9999 * previous:
            break
    return probabilities, float(abundance)


def q_values(probabilities: np.ndarray) -> np.ndarray:
    """Return each focus's mean ``1 - probability`` over all foci at least as probable."""
    errors = np.sort(1 - probabilities)
    means = np.cumsum(errors) / np.arange(1, len(errors) + 1)
    return means[np.searchsorted(errors, 1 - probabilities, "right") - 1]
