"""Find domain boundaries in the pool of all maps, and count the reads that cross them.

A boundary's strength is the observed over expected of the diamonds around it, divided by that of
its own. So a region that is more compact as a whole does not pass for weaker boundaries.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import convolve1d, maximum_filter1d, median_filter
from scipy.signal import find_peaks

from hicsr_plugin.core.genome import Chromosome
from hicsr_plugin.core.insulation import LEAST_USABLE
from hicsr_plugin.diff.counts import HALF_READ, Counts

# The surroundings are the diamonds within this many windows. Chosen on the real training maps.
WINDOWS_AROUND = 3
# A dip of the pool's log insulation must be this deep, and this many standard errors. A boundary of
# one side alone is half as deep in the pool. Dips lie at least the last number of bins apart.
LEAST_DIP, LEAST_Z, LEAST_APART = 0.07, 3, 3
# The two sides' coverage must step by this log fold, and by this many times its median step, for a
# change of copy number to be suspected.
LEAST_COPY_STEP, UNUSUAL_STEP = 0.25, 5


def copy_steps(ratio: np.ndarray, window: int) -> np.ndarray:
    """Return the largest clear step within a window of each bin, in a log ratio of coverage.

    Where extra copies end, so do their contacts, which looks like a boundary as strong as the step.
    """
    steps, covered = np.zeros(len(ratio)), np.flatnonzero(np.isfinite(ratio))
    if len(covered) > 2 * window:
        levels = np.pad(median_filter(ratio[covered], window + 1, mode="mirror"), window, "edge")
        sizes = np.abs(levels[window:] - levels[:-window])[window // 2 :][: len(covered)]
        steps[covered] = sizes * (sizes > max(LEAST_COPY_STEP, UNUSUAL_STEP * np.median(sizes)))
    return maximum_filter1d(steps, window + 1)


def find_boundaries(
    diamonds: np.ndarray, usable: np.ndarray, copies: np.ndarray, chromosomes: Sequence[Chromosome]
) -> np.ndarray:
    """Return the bins at which the pool's insulation dips.

    Args:
        diamonds: Each bin's sums, indexed by map, counts or expected counts, and bin.
        usable: The share of each diamond's pixels that are in those sums.
        copies: Each map's reads for one contact.
        chromosomes: Those to search.
    """
    found = [np.zeros(0, int)]
    for chromosome in chromosomes:
        own = np.arange(chromosome.offset, chromosome.offset + chromosome.n_bins)
        if len(bins := own[usable[own] >= LEAST_USABLE]) == 0:
            continue
        reads, expected = diamonds[:, :, bins].swapaxes(0, 1) / copies[:, None]
        # A thinned map keeps the expected counts of its full depth, so they are scaled here.
        expected *= (reads.sum(axis=1) / expected.sum(axis=1))[:, None]
        reads, expected = reads.sum(axis=0) + HALF_READ, expected.sum(axis=0) + HALF_READ
        least = np.maximum(LEAST_DIP, LEAST_Z / np.sqrt(expected))
        dips, _ = find_peaks(np.log(expected / reads), distance=LEAST_APART, prominence=least)
        found.append(bins[dips])
    return np.concatenate(found)


def count_boundaries(
    diamonds: np.ndarray,
    bins: np.ndarray,
    copies: np.ndarray,
    chromosomes: Sequence[Chromosome],
    window: int,
    steps: np.ndarray,
) -> Counts:
    """Return the counts of the boundaries at these bins, given each bin's `copy_steps`."""
    # A pixel lies in up to `window` diamonds, so with this kernel no read counts more than once.
    kernel, around = np.full(2 * WINDOWS_AROUND * window + 1, 1 / window), np.zeros_like(diamonds)
    for chromosome in chromosomes:
        own = np.s_[..., chromosome.offset : chromosome.offset + chromosome.n_bins]
        around[own] = convolve1d(diamonds[own], kernel, mode="constant")
    centre, around, none = diamonds[..., bins], around[..., bins], np.zeros(len(bins))
    share, copies = centre[:, 1] / around[:, 1], np.outer(copies, none + 1)
    return Counts(
        centre[:, 0], around[:, 0], share, copies, none, steps[bins] ** 2, np.zeros((0, len(bins)))
    )
