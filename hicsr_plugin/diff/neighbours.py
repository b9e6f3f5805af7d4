"""Keep one loop's change from passing for that of another, near it or at the same anchor."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from hicsr_plugin.diff.counts import Counts
from hicsr_plugin.diff.square import CENTRE, OUTSIDE, REACH, RING, RING_START

# A loop fills the pixels within this many bins of it.
CORE = RING_START - 1
# Loops are not taken to hold more than this share of a bin's reads.
MOST_IN_LOOPS = 0.5
# Coverage takes up this share of a bin's extra reads, and its partners' coverage takes the rest.
# Chosen so that the noise between random parts of the real training maps is as large as stated.
ABSORBED = 0.8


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


def leverage(expected: np.ndarray) -> np.ndarray:
    """Return how each loop's log `Counts.share` follows the log coverage of its square's bins.

    It is indexed by loop, by rows or columns, and by bin.
    """
    centre, ring = (
        expected * mask / np.maximum((expected * mask).sum(axis=(1, 2), keepdims=True), 1e-30)
        for mask in (CENTRE, RING)
    )
    return np.stack([(centre - ring).sum(axis=axis) for axis in (2, 1)], axis=1)


def with_plain_coverage(
    counts: Counts, pairs: np.ndarray, leverages: np.ndarray, bin_reads: np.ndarray
) -> Counts:
    """Take the loops' own reads out of their anchors' coverage. ``bin_reads`` has a row for a map.

    Coverage is fitted to all of a bin's reads. A loop that gains would thus raise it, which would
    hide a part of that gain and make the anchor's other loops seem to lose.
    """
    repeats = KDTree(pairs).query_ball_point(pairs, CORE, p=np.inf, return_length=True)
    excess = (counts.centre - counts.background) * (counts.share > 0) / repeats
    around = (pairs[..., None] + np.arange(-REACH, REACH + 1)).clip(0, bin_reads.shape[1] - 1)
    changes = []
    for own, reads in zip(excess, bin_reads, strict=True):
        # A loop's reads are spread over the three bins of each anchor in proportion to theirs.
        in_loops = np.bincount(pairs.ravel(), own.repeat(2), len(reads))
        shares = uniform_filter1d(in_loops / np.maximum(uniform_filter1d(reads, 3), 1), 3)
        logs = np.log1p(-shares.clip(-MOST_IN_LOOPS, MOST_IN_LOOPS))
        changes.append((leverages * logs[around]).sum(axis=(1, 2)))
    return replace(counts, share=counts.share * np.exp(ABSORBED * np.array(changes)))
