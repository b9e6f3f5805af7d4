"""Control the share of false loops among those listed."""

import numpy as np

# Loops grow rare with distance, so near pixels get more of the error budget.
TYPICAL_SPAN, FALL_OFF = 30.0, 2.0


def q_values(pvalues: np.ndarray, distances: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Return weighted Benjamini-Hochberg q-values. ``tested[d]`` counts diagonal d's pixels.

    Every tested pixel is a hypothesis, but each loop is only one discovery:
    ``q = min over later ranks of p * (total weight / the pixel's weight) / rank``.
    """
    weight = (1 + np.arange(len(tested)) / TYPICAL_SPAN) ** -FALL_OFF
    false_calls = pvalues * (tested @ weight) / weight[distances]
    order = np.argsort(false_calls, kind="stable")
    rates = false_calls[order] / np.arange(1, len(order) + 1)
    result = np.empty(len(order))
    result[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return np.minimum(result, 1)
