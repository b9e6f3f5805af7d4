"""Describe each focus beside the map's other foci, for the second network.

Loops share anchors, a broad loop should be listed once, and the same shape means less in a map
that shows no clear loop anywhere.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

# Foci whose shape has lower log odds than this are dropped before they are compared.
LEAST_LOG_ODDS = -7.0
NEAR = 5
# A map is summed up by how many of its foci up to this distance pass each of these log odds.
COUNTED_DISTANCE, LEVELS = 200, (-2, 0, 2, 4, 6)
# The length of the simulated maps. A longer one is described by an average piece of this length.
PIECE_BINS = 1500


def describe(foci: np.ndarray, n_bins: int) -> np.ndarray:
    """Return the network's inputs for each focus, as it is and with its chromosome reversed."""
    odds, chance = foci["log_odds"], expit(foci["log_odds"])
    first, second = foci["bin"], foci["bin"] + foci["distance"]
    pairs = KDTree(np.c_[first, second]).query_pairs(NEAR, np.inf, output_type="ndarray")
    one, other = np.r_[pairs, pairs[:, ::-1]].T

    def near(chosen: np.ndarray | bool) -> np.ndarray:
        return np.bincount(one, chance[other] * chosen, len(foci))

    def around(anchors: np.ndarray, bins: np.ndarray, reach: int) -> np.ndarray:
        """Sum the chances of the foci that have one of these anchors within reach of each bin."""
        order = np.argsort(anchors)
        sums = np.r_[0, np.cumsum(chance[order])]
        low, high = np.searchsorted(anchors[order], [bins - reach, bins + reach + 1])
        return sums[high] - sums[low]

    shared = [around(a, a, 1) - chance - near(abs(a[one] - a[other]) <= 1) for a in (first, second)]
    chained = [around(second, first, 2), around(first, second, 2)]
    company = np.log1p(3 * np.array([*shared, *chained, near(True)]).clip(0).T)

    passing = expit(2 * (odds[:, None] - LEVELS)) * (foci["distance"] <= COUNTED_DISTANCE)[:, None]
    piece = np.clip(n_bins, 1, PIECE_BINS)
    others = (passing.sum(axis=0) - passing) * piece / max(n_bins, 1)
    own = np.c_[
        2 * np.arcsinh(odds / 3),
        np.log(np.minimum(foci["distance"], COUNTED_DISTANCE) / 20),
        np.log(foci["depth"].clip(0.05, 1000) / 8) / 2,
        np.log(100 * (others + 0.5) / (piece + 50)),
        np.full(len(foci), np.log((piece + 50) / PIECE_BINS)),
    ]
    return np.array([np.c_[company, own], np.c_[company[:, [1, 0, 3, 2, 4]], own]], np.float32)
