"""Find pixels and bins piled with reads, as collapsed repeats make them."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from hicsr_plugin.maps.band import Entries, patches

RING = 3
# A pixel is believed up to this many times the fullest pixel of the ring around it, plus a few.
FOLD, ALLOWANCE = 10, 30
NEIGHBOURS, FEWEST_NEIGHBOURS = 101, 20

NO_SPIKES = Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0, int))


def excess_reads(
    pixels: Entries, width: int, read: Callable[[int, int, int], np.ndarray]
) -> np.ndarray:
    """Return each pixel's reads beyond belief. ``read(start, stop, width)`` gives a band."""
    rows, distances, counts = pixels
    excess = np.zeros(len(counts), counts.dtype)
    # Only pixels well above their diagonal's typical count are worth a look at their ring.
    logs = np.bincount(distances, np.log(counts), width) / np.maximum(
        np.bincount(distances, None, width), 1
    )
    suspects = np.flatnonzero(counts > ALLOWANCE + FOLD * np.exp(logs)[distances])
    if len(suspects):
        start, stop = rows[suspects[0]] - RING, rows[suspects[-1]] + RING + 1
        band = read(start, stop, width + 2 * RING)
        around = patches(band, rows[suspects] - start, distances[suspects], RING)
        around[:, 1:-1, 1:-1] = 0
        believed = ALLOWANCE + FOLD * around.max(axis=(1, 2)).astype(np.int64)
        excess[suspects] = np.maximum(counts[suspects] - believed, 0)
    return excess


def piled_bins(bin_reads: np.ndarray) -> np.ndarray:
    """Mask the worst of the bins that hold `FOLD` times the median of the bins around them.

    A piled bin swells its neighbours' sums too, so the rest must be judged again without it.
    """
    piled, occupied = np.zeros(len(bin_reads), bool), np.flatnonzero(bin_reads)
    reads = bin_reads[occupied]
    if len(reads) >= FEWEST_NEIGHBOURS:
        usual = median_filter(reads, min(NEIGHBOURS, len(reads)), mode="mirror")
        worst = 4 * reads >= maximum_filter1d(reads, NEIGHBOURS)
        piled[occupied] = worst & (reads > FOLD * (usual + ALLOWANCE))
    return piled


def add_spikes(band: np.ndarray, start: int, spikes: Entries, sign: int = 1) -> np.ndarray:
    """Add spikes to, or take them from, a band whose first row is ``start``, in place."""
    rows, distances, excess = spikes
    inside = (rows >= start) & (rows < start + len(band)) & (distances < band.shape[1])
    band[rows[inside] - start, distances[inside]] += sign * excess[inside]
    return band
