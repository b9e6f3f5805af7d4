"""Keep one loop's change from passing for that of another, near it or at the same anchor."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from hicsr_plugin.diff.counts import Counts
from hicsr_plugin.diff.square import ANCHOR_ROWS, OUTSIDE, REACH, RING, RING_START

# A loop fills the pixels within this many bins of it.
CORE = RING_START - 1
# Loops are not taken to hold more than this share of a bin's reads.
MOST_IN_LOOPS = 0.5


def free_of_others(pairs: np.ndarray, tree: KDTree) -> np.ndarray:
    """Mask the pixels of each loop's square that no other loop of the ``tree`` fills.

    Where a list is so dense that this would leave less than half of a ring, all of it is kept.
    """
    near = KDTree(pairs).sparse_distance_matrix(tree, REACH + CORE, np.inf, "ndarray")
    near = near[near["v"] > CORE]
    offsets = tree.data[near["j"]] - pairs[near["i"]]
    rows, columns = (np.abs(np.arange(-REACH, REACH + 1) - offsets[..., None]) <= CORE).swapaxes(
        0, 1
    )
    filled = np.zeros((len(pairs), *RING.shape), bool)
    np.logical_or.at(filled, near["i"], rows[:, :, None] & columns[:, None, :] & OUTSIDE)
    return ~filled | (filled[:, RING].mean(axis=1) > 0.5)[:, None, None]


def with_plain_coverage(
    counts: Counts, pairs: np.ndarray, tree: KDTree, bin_reads: np.ndarray
) -> Counts:
    """Take the loops' own reads out of their anchors' coverage. ``bin_reads`` has a row for a map.

    Coverage is fitted to all of a bin's reads. A loop that gains would thus raise it, which would
    hide a part of that gain and make the anchor's other loops seem to lose.
    """
    repeats = tree.query_ball_point(pairs, CORE, p=np.inf, return_length=True)
    excess, in_loops = (counts.centre - counts.background) / repeats, np.zeros_like(bin_reads)
    for bins in pairs.T:
        np.add.at(in_loops.T, bins, (excess * (counts.share > 0)).T)
    # A loop's reads are spread over the three bins of each anchor, which are then taken together.
    shares = uniform_filter1d(uniform_filter1d(in_loops, 3), 3)[:, pairs]
    shares /= np.maximum(uniform_filter1d(bin_reads, 3)[:, pairs], 1)
    factors = (1 - shares.clip(0, MOST_IN_LOOPS)).prod(axis=-1)
    # Where the ring crosses an anchor's rows, its expected count falls too.
    return replace(counts, share=counts.share * factors ** (1 - ANCHOR_ROWS[RING].mean()))
