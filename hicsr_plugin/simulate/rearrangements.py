"""Rearranged chromosomes, as they look when their reads are mapped to the reference."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hicsr_plugin.simulate.recipe import Recipe
from hicsr_plugin.simulate.tracks import count_events, ends, log_uniform, wrapped

KINDS = ("deletions", "inversions", "duplications", "misjoins")
SHORTEST_EVENT = 4
# The longest event as a share of the band's width, so that its junctions lie within the band.
LONGEST_EVENT = 0.7
# A loop's anchor or a boundary this many bins from a breakpoint cannot be told from it.
BREAKPOINT_REACH = 2


@dataclass(frozen=True)
class Rearranged:
    """A rearranged chromosome. ``order`` lists the reference's bins as they follow on it."""

    recipe: Recipe
    order: np.ndarray

    def junctions(self) -> np.ndarray:
        """Return the pairs of bins that are neighbours here but not in the reference."""
        pairs = np.column_stack([self.order[:-1], self.order[1:]])
        return np.unique(np.sort(pairs[np.abs(np.diff(self.order)) != 1], axis=1), axis=0)

    def intact(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Say which runs of bins are still in the sample, with no breakpoint in or beside them.

        A run across the origin of a circular chromosome has a ``last`` beyond the last bin.
        """
        n_bins = self.recipe.n_bins
        broken = np.unique(self.junctions())
        if self.recipe.circular:
            broken = np.concatenate([broken - n_bins, broken, broken + n_bins])
        before = np.searchsorted(broken, first - BREAKPOINT_REACH)
        whole = before == np.searchsorted(broken, last + BREAKPOINT_REACH, "right")
        return whole & (np.isin(first % n_bins, self.order) | (self.recipe.rearranged_share < 1))

    def fold_change(self, decay: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the band of each pixel's rate in the sample over its rate in the reference.

        That is ``1 - share + share * sum(decay(new distance)) / decay(old distance)``. The sum is
        over every copy of the first bin with every copy of the second.
        """
        recipe, length = self.recipe, len(self.order)
        # A missing copy is put so far away that the table's last entry, 0, is its rate.
        separation = np.arange(length)
        if recipe.circular:
            separation = np.minimum(separation, length - separation)
        table = np.append(decay(separation), np.float32(0))
        places = self._places()
        total = np.zeros((recipe.n_bins, recipe.width), np.float32)
        for column, others in enumerate(places):
            second = ends(recipe, np.where(others < 0, -2 * length, others))[1]
            for row, own in enumerate(places):
                rows = np.flatnonzero(own[: recipe.n_bins] >= 0)
                rates = table.take(np.abs(second[rows] - own[rows, None]), mode="clip")
                # On the diagonal, copy 1 with copy 2 is the same pair as copy 2 with copy 1.
                rates[:, 0] *= row <= column
                total[rows] += rates
        share = recipe.rearranged_share
        return 1 - share + total * (share / decay(np.arange(recipe.width)))

    def _places(self) -> list[np.ndarray]:
        """Return a track of each bin's place, and one for second copies; -1 stands for none."""
        tracks, left = [], np.arange(len(self.order))
        while len(left):
            bins, firsts = np.unique(self.order[left], return_index=True)
            track = np.full(self.recipe.n_bins + self.recipe.width, -1, np.int32)
            track[bins] = left[firsts]
            tracks.append(wrapped(self.recipe, track))
            left = np.delete(left, firsts)
        return tracks


def draw_rearranged(recipe: Recipe, rng: np.random.Generator) -> Rearranged:
    """Draw the recipe's events. Each has its own stretch of the chromosome, so none overlap."""
    kinds = [kind for kind in KINDS for _ in range(count_events(recipe, vars(recipe)[kind], rng))]
    # An event leaves a bin untouched on each side. Those for which there is no room are dropped.
    chosen = rng.permutation(kinds)[: recipe.n_bins // (SHORTEST_EVENT + 2)]
    edges = np.linspace(0, recipe.n_bins, len(chosen) + 1).astype(int)
    reach = min(recipe.width, recipe.n_bins // 2)
    pieces, done = [], 0
    for kind, (low, high) in zip(chosen, pairwise(edges), strict=True):
        longest = max(min(int(LONGEST_EVENT * reach), high - low - 2), SHORTEST_EVENT)
        length = round(log_uniform(rng, max(longest / 12, SHORTEST_EVENT), longest))
        start = int(rng.integers(low + 1, high - length))
        pieces += [np.arange(done, start), _rearrange(kind, np.arange(start, start + length), rng)]
        done = start + length
    return Rearranged(recipe, np.concatenate([*pieces, np.arange(done, recipe.n_bins)]))


def _rearrange(kind: str, bins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return what the sample has in place of a run of the reference's bins."""
    if kind == "deletions":
        return bins[:0]
    if kind == "inversions":
        return bins[::-1]
    if kind == "duplications":
        return np.tile(bins, 2)
    # In a misjoin, the assembly has put two neighbouring pieces in the wrong order.
    return np.roll(bins, rng.integers(2, len(bins) - 1))
