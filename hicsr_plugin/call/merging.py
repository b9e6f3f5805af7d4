"""Merge what was found at several bin sizes into one list."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import expit, logit

from hicsr_plugin.call.bin_sizes import FINER_REACH_BINS
from hicsr_plugin.call.evidence import LOOP_SEPARATION
from hicsr_plugin.core.genome import CHROMOSOME_SPACING, Genome
from hicsr_plugin.core.limits import SHORTEST_LOOP
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.write import anchor_table

# Less likely foci take no part. A size that has no such focus counts as giving it the second.
LEAST_MERGED, UNSEEN = 0.05, 0.002
# A finer size places a focus unless a coarser one gives it this much more probability.
PLACING_LOSS = 0.1
# The weights of the surest size and of the next. Chosen on simulated maps.
SHARES = np.array([0.75, 0.25])


def merged(found: Sequence[tuple[ContactMap, pd.DataFrame]]) -> pd.DataFrame:
    """Return each focus once, in genome order, with its anchors and a ``probability``.

    ``found`` has a map and its foci for each size, from fine to coarse. A focus keeps the row of
    the finest size at which it is nearly as likely as at any. ``bin1`` and ``bin2`` become the
    bins of the finest map that hold its anchors' midpoints.

    All sizes see the same reads, so their evidence cannot be added up, and the highest probability
    would flatter a focus. It gets a mean of the log odds of the two surest sizes, unless
    only one size can show a loop of its length.
    """
    finest = found[0][0].genome
    tables = [_with_anchors(source, foci, finest) for source, foci in found]
    table = pd.concat(tables, ignore_index=True)
    points, chances = _midpoints(table, finest), table["probability"].to_numpy()
    # Each focus is known by the row that places it, where its two highest probabilities are kept.
    rows, highest = np.arange(len(tables[0])), np.c_[chances, np.full(len(chances), UNSEEN)]
    start = len(rows)
    for (source, _), own in zip(found[1:], tables[1:], strict=True):
        new, start = start + np.arange(len(own)), start + len(own)
        reach = LOOP_SEPARATION * source.bin_size
        neighbours = KDTree(points[rows]).query_ball_point(points[new], reach, np.inf)
        is_alone = np.array([not near for near in neighbours], bool)
        for row, near in zip(new[~is_alone], neighbours[~is_alone], strict=True):
            best = near[np.argmax(chances[rows[near]])]
            old = rows[best]
            highest[[old, row]] = np.sort(highest[[old, row]], axis=None)[:-3:-1]
            rows[best] = row if chances[row] > chances[old] + PLACING_LOSS else old
        rows = np.r_[rows, new[is_alone]]
    rows = rows[np.lexsort(points[rows].T[::-1])]
    bins = finest.bins_at(points[rows])
    sizes, lengths = np.array([source.bin_size for source, _ in found]), np.diff(points[rows])
    in_reach = (lengths <= FINER_REACH_BINS * sizes) | (sizes == sizes[-1])
    is_shared = ((lengths >= SHORTEST_LOOP * sizes) & in_reach).sum(axis=1) > 1
    probability = np.where(is_shared, expit(logit(highest[rows]) @ SHARES), chances[rows])
    chosen = table.iloc[rows].reset_index(drop=True)
    return chosen.assign(bin1=bins[:, 0], bin2=bins[:, 1], probability=probability)


def _with_anchors(source: ContactMap, foci: pd.DataFrame, finest: Genome) -> pd.DataFrame:
    foci = foci[foci["probability"] >= LEAST_MERGED].reset_index(drop=True)
    anchors = anchor_table(source.bins, foci["bin1"].to_numpy(), foci["bin2"].to_numpy())
    # The levels of one file can differ in their chromosomes.
    return pd.concat([anchors, foci], axis=1)[finest.numbers(anchors["chrom1"]) >= 0]


def _midpoints(table: pd.DataFrame, genome: Genome) -> np.ndarray:
    """Return the anchors' midpoints, on one axis for all chromosomes."""
    ends = table[["start1", "end1", "start2", "end2"]].to_numpy(np.int64).reshape(-1, 2, 2)
    return ends.sum(axis=2) // 2 + CHROMOSOME_SPACING * genome.numbers(table["chrom1"])[:, None]
