"""What each pixel would hold if there were no loop at it, judged from the pixels around it."""

from dataclasses import dataclass

import numpy as np

from hicsr_plugin.maps.band import Neighbourhood
from hicsr_plugin.maps.expected import IGNORED_DIAGONALS

CORE = 2
REACH = 12
SURROUND_PRIOR_READS = 2.0
ARM_PRIOR_READS = 20.0


@dataclass(frozen=True)
class Landscape:
    """Bands of one stretch: its counts, and what is expected of them at three levels of detail."""

    counts: np.ndarray
    expected: np.ndarray
    """From coverage and distance alone."""
    surround: np.ndarray
    """``expected``, scaled to the reads all around the pixel."""
    background: np.ndarray
    """``surround``, raised where a domain's corner or a stripe explains more."""
    support: np.ndarray
    """The reads that ``surround`` rests on."""


def survey(counts: np.ndarray, expected: np.ndarray) -> Landscape:
    """Estimate local backgrounds. Pixels within `REACH` rows or columns of a cut are unreliable.

    Each region's level is its reads over its expected reads, and leaves out the `CORE` around
    the pixel. Between the pixel and the diagonal lie an arm along its row, an arm along its
    column, and the quadrant between them. With no loop, rows and columns act independently, so
    the pixel's level is ``row * column / quadrant``. That follows corners, edges and crossing
    stripes, all of which rise above a plain average of the surroundings.
    """
    usable = (expected > 0) & (np.arange(counts.shape[1]) >= IGNORED_DIAGONALS)
    counts, expected = (np.where(usable, band, 0).astype(np.float32) for band in (counts, expected))
    (around, *parts), (around_expected, *parts_expected) = map(_region_sums, (counts, expected))
    support = around + SURROUND_PRIOR_READS
    level = support / (around_expected + SURROUND_PRIOR_READS)
    row, column, quadrant = (
        (reads + ARM_PRIOR_READS) / (level * part_expected + ARM_PRIOR_READS)
        for reads, part_expected in zip(parts, parts_expected, strict=True)
    )
    surround = expected * level
    background = surround * np.maximum(row * column / quadrant, 1)
    return Landscape(counts, expected, surround, background, support)


def _region_sums(band: np.ndarray) -> list[np.ndarray]:
    """Sum the surroundings, the row arm, the column arm and the quadrant of every pixel."""
    # A summed-area table: each entry sums the triangle between its pixel and the diagonal.
    table = Neighbourhood(band, REACH + 1, float)
    sums = np.cumsum(table.padded, axis=1, out=table.padded)
    for row in range(len(sums) - 2, -1, -1):
        sums[row, 1:] += sums[row + 1, :-1]

    def box(top: int, bottom: int, left: int, right: int) -> np.ndarray:
        total = table.at(top, right) - table.at(bottom + 1, right)
        total -= table.at(top, left - 1)
        total += table.at(bottom + 1, left - 1)
        return total

    regions = (
        box(-REACH, REACH, -REACH, REACH) - box(-CORE, CORE, -CORE, CORE),
        box(-1, 1, -REACH, -CORE - 1),
        box(CORE + 1, REACH, -1, 1),
        box(2, REACH, -REACH, -2) - box(2, CORE, -CORE, -2),
    )
    return [np.maximum(region, 0, dtype=np.float32) for region in regions]
