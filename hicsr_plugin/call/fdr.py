"""Control the share of false calls among those listed."""

import numpy as np
from scipy.special import expit

# A map with fewer loops than one in this many bins is rarer than the networks allow for.
BINS_PER_LOOP = 400
ITERATIONS = 200
# Sure calls must not pay for listing one that is more likely false than not.
LEAST_LISTED = 0.5


def loop_probabilities(log_odds: np.ndarray, n_bins: int) -> np.ndarray:
    """Return each focus's probability of being a loop.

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
    return probabilities


def q_values(probabilities: np.ndarray, repeats: np.ndarray | None = None) -> np.ndarray:
    """Return each call's mean ``1 - probability`` over all calls at least as probable."""
    errors, inverse = np.unique(1 - probabilities, return_inverse=True)
    calls = np.bincount(inverse, repeats)
    return (np.cumsum(errors * calls) / np.maximum(np.cumsum(calls), 1))[inverse]
