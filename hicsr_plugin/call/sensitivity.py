"""The share of typical loops that a map could show: as it is, with more reads, and in other bins.

Real mammalian maps were thinned, and searched at several bin sizes. A logistic curve was fitted to
whether each loop of the deep map was found again, given the reads expected at its pixel, its length
and the bin size. Here that curve is averaged over the expected counts of the map in hand, at the
lengths that those loops have.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from hicsr_plugin.call.evidence import KNOWN_BIN_SIZES
from hicsr_plugin.call.search import Search
from hicsr_plugin.core.expected import IGNORED_DIAGONALS
from hicsr_plugin.core.genome import spread
from hicsr_plugin.core.limits import SHORTEST_LOOP

# Expected counts are compared as those of a pixel of this side.
REFERENCE_SIZE = 10_000
# Each length of loop is tried between about this many pairs of bins.
SAMPLED_BINS = 2000
ADVISED_SIZES, MORE_READS = (5000, 10_000, 25_000, 50_000), (1, 2, 4)
# A finer size places loops better, so it is advised unless it finds this much less.
TOLERATED_LOSS = 0.03


def sensitivity_terms(reads: np.ndarray, lengths: np.ndarray, bin_size: int) -> np.ndarray:
    """Return the curve's terms, for loops with these ``reads`` in a pixel of `REFERENCE_SIZE`.

    Bins finer than the network knows count as its finest, with only the reads that they hold.
    """
    known = np.clip(bin_size, *KNOWN_BIN_SIZES)
    depth = np.log(np.maximum(reads * min(bin_size / known, 1) ** 2, 1e-12))
    size = np.log(known / REFERENCE_SIZE)
    terms = 1, depth, np.log(lengths / 300_000), size, size**2, size * depth
    return np.stack(np.broadcast_arrays(*terms), -1)


@dataclass(frozen=True)
class Sensitivity:
    """The curve, the lengths of typical loops, and the reads that the map expects at each."""

    coefficients: np.ndarray
    lengths: np.ndarray
    reads: np.ndarray
    """Independent reads in a pixel of `REFERENCE_SIZE`, as ``[sampled bin, length]``."""
    reach: int
    """The longest loop that was searched for, in bp."""

    @classmethod
    def of(cls, search: Search, curve: Mapping[str, Sequence[float]]) -> "Sensitivity":
        """Sample a search's expected model. ``curve`` is the loop model's."""
        size, lengths = search.design.bin_size, np.array(curve["lengths"])
        distances = (
            np.round(lengths / size).astype(int).clip(IGNORED_DIAGONALS, search.distances[-1])
        )
        parts = [np.zeros((0, len(lengths)))]
        for stretch in spread(search.stretches(SAMPLED_BINS // 40), SAMPLED_BINS):
            fitted = search.chromosomes[stretch.chromosome]
            model = fitted.expected.rows(stretch.start, stretch.stop)
            band = model.band(stretch.n_bins) / fitted.reads_per_contact
            inside = search.inside(stretch, band.shape[1])
            parts.append((band * inside)[:, distances] * (REFERENCE_SIZE / size) ** 2)
        reach = size * search.distances[-1]
        return cls(np.array(curve["coefficients"]), lengths, np.vstack(parts), reach)

    def shares(self, bin_size: int, more_reads: float = 1) -> np.ndarray:
        """Return the share found of the loops of each length, whose anchors are in no gap."""
        terms = sensitivity_terms(more_reads * self.reads, self.lengths, bin_size)
        present = self.reads > 0
        found = (expit(terms @ self.coefficients) * present).sum(axis=0)
        return found / np.maximum(present.sum(axis=0), 1) * self._can_show(bin_size)

    def share(self, bin_sizes: Sequence[int], more_reads: float = 1) -> float:
        """Return the share that these sizes find together, of the loops that any could show."""
        best = np.max([self.shares(size, more_reads) for size in bin_sizes], axis=0)
        return float(best.sum() / max(self._can_show(min(bin_sizes)).sum(), 1))

    def share_of_all(self, bin_size: int, more_reads: float = 1) -> float:
        """Return the share of all typical loops, with those too short for these bins as missed."""
        return float(self.shares(bin_size, more_reads).mean())

    def record(self, bin_sizes: Sequence[int]) -> dict[str, Any]:
        """Return the entry ``sensitivity`` of a search's JSON. See docs/formats.md."""
        by_size = {size: self.share_of_all(size) for size in ADVISED_SIZES}
        enough = max(by_size.values()) * (1 - TOLERATED_LOSS)
        return {
            "share_found": self.share(bin_sizes),
            "with_more_reads": {str(k): self.share(bin_sizes, k) for k in MORE_READS[1:]},
            "by_bin_size": {str(size): share for size, share in by_size.items()},
            "advised_bin_size": next(size for size, share in by_size.items() if share >= enough),
        }

    def _can_show(self, bin_size: int) -> np.ndarray:
        return (self.lengths >= SHORTEST_LOOP * bin_size) & (self.lengths <= self.reach)
