"""What each pixel would hold if there were no loop at it, judged from the pixels around it."""

from dataclasses import dataclass

import numpy as np

from hicsr_plugin.maps.band import Neighbourhood
from hicsr_plugin.maps.expected import IGNORED_DIAGONALS

CORE = 2
REACH = 12
PRIOR_READS = 2.0


@dataclass(frozen=True)
class Landscape:
    """Bands of one stretch: its counts, and what is expected of them."""

    counts: np.ndarray
    expected: np.ndarray
    """From coverage and distance alone."""
    background: np.ndarray
    """``expected``, scaled to the reads all around the pixel."""
    support: np.ndarray
    """The reads that ``background`` rests on."""


def survey(counts: np.ndarray, expected: np.ndarray) -> Landscape:
    """Estimate local backgrounds. Pixels within `REACH` rows or columns of a cut are unreliable."""
    usable = (expected > 0) & (np.arange(counts.shape[1]) >= IGNORED_DIAGONALS)
    counts, expected = (np.where(usable, band, 0).astype(np.float32) for band in (counts, expected))
    support, around = (_surroundings(band) + PRIOR_READS for band in (counts, expected))
    return Landscape(counts, expected, expected * (support / around), support)


def _surroundings(band: np.ndarray) -> np.ndarray:
    """Sum the square within `REACH` of every pixel, less the square within `CORE`."""
    # A summed-area table: each entry sums the triangle between its pixel and the diagonal.
    table = Neighbourhood(band, REACH + 1, float)
    sums = np.cumsum(table.padded, axis=1, out=table.padded)
    for row in range(len(sums) - 2, -1, -1):
        sums[row, 1:] += sums[row + 1, :-1]

    def square(reach: int) -> np.ndarray:
        total = table.at(-reach, reach) - table.at(reach + 1, reach)
        total -= table.at(-reach, -reach - 1)
        total += table.at(reach + 1, -reach - 1)
        return total

    return np.maximum(square(REACH) - square(CORE), 0, dtype=np.float32)
