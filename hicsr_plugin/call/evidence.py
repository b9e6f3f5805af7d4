"""What the loop network is shown of a map, and the peaks in what it answers."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hicsr_plugin.core.band import patches, window
from hicsr_plugin.core.expected import IGNORED_DIAGONALS, Expected

# The network's outputs, in order. `networks.loops` says what each means.
CENTRE, NEAR, JUNCTION = range(3)
# The network has learned from bins of these sizes. Finer and coarser ones are shown as the nearest.
KNOWN_BIN_SIZES = (5000, 50_000)
# Of two peaks within this many bins, only the higher is kept.
LOOP_SEPARATION, JUNCTION_SEPARATION = 2, 5
# Pixels with lower log odds than this are not looked at.
LEAST_LOG_ODDS = -4.0
# The weight of each pixel in the 3 x 3 block around a loop's centre.
WEIGHTS = np.outer([0.7, 1.0, 0.7], [0.7, 1.0, 0.7])


class Inputs(NamedTuple):
    """What the network sees of some rows: two bands, each row's coverage, and the bin size."""

    counts: np.ndarray
    expected: np.ndarray
    coverage: np.ndarray
    bin_size: np.ndarray

    @classmethod
    def of(
        cls, counts: np.ndarray, model: Expected, reads_per_contact: float, bin_size: int
    ) -> "Inputs":
        """Take a band, and the expected model of its rows. Training and use both come here."""
        n_rows, width = counts.shape
        # Divided by this, duplicated counts have Poisson's variance.
        unit = np.float32(reads_per_contact)
        expected = model.band(n_rows, range(width)) / unit
        expected[:, :IGNORED_DIAGONALS] = 0
        return cls(
            counts.astype(np.float32) * (expected > 0) / unit,
            expected,
            window(model.coverage, 0, n_rows),
            np.array(np.clip(bin_size, *KNOWN_BIN_SIZES), np.float32),
        )


def loop_peaks(log_odds: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and distances of the likeliest centres among the pixels that are present."""
    place = np.nonzero(present & (log_odds[..., NEAR] >= LEAST_LOG_ODDS))
    chances = expit(patches(log_odds[..., CENTRE], place[0], place[1], 1))
    return _highest(present.shape, place, (chances * WEIGHTS**2).sum(axis=(1, 2)), LOOP_SEPARATION)


def junction_peaks(log_odds: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the middle of each patch of pixels that are likelier near a junction than not."""
    place = np.nonzero(present & (log_odds[..., JUNCTION] > 0))
    heights = patches(log_odds[..., JUNCTION], place[0], place[1], 2).clip(-2, 5).sum(axis=(1, 2))
    return _highest(present.shape, place, heights, JUNCTION_SEPARATION)


def _highest(
    shape: tuple[int, ...], place: tuple[np.ndarray, ...], heights: np.ndarray, separation: int
) -> tuple[np.ndarray, np.ndarray]:
    """Keep those of some pixels that are the highest within ``separation`` bins."""
    rows, distances = place
    # Ranks break ties, so that a plateau gives one peak.
    ranks = np.zeros(shape, np.int32)
    ranks[place] = np.argsort(np.argsort(heights, kind="stable")) + 1
    kept = ranks[place] == patches(ranks, rows, distances, separation).max(axis=(1, 2))
    return rows[kept], distances[kept]
