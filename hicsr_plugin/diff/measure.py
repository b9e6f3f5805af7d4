"""Read all the maps once, for the counts of the loops and the diamonds of every bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hicsr_plugin.core.band import patches
from hicsr_plugin.core.genome import Chromosome, Stretch, split
from hicsr_plugin.core.insulation import diamond_sums
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.diff.boundaries import copy_steps, count_boundaries, find_boundaries
from hicsr_plugin.diff.counts import Counts
from hicsr_plugin.diff.loops import count_loops
from hicsr_plugin.diff.neighbours import free_of_others, leverage, with_plain_coverage
from hicsr_plugin.diff.samples import Samples
from hicsr_plugin.diff.square import REACH

PIXELS_PER_STRETCH = 400_000
# Loops are counted this many at a time, which bounds the memory that a dense list takes.
LOOPS_AT_ONCE = 500


class _Part(NamedTuple):
    """What one stretch adds to the `Measurements`."""

    loops: list[Counts]
    leverages: np.ndarray
    squares: np.ndarray
    diamonds: np.ndarray
    usable: np.ndarray


@dataclass(frozen=True)
class Measurements:
    """What the maps hold at some loops, and at every bin."""

    loops: Counts
    squares: np.ndarray
    """If they were kept: by side, counts or expected counts, loop, row and column."""
    diamonds: np.ndarray
    """By map, counts or expected counts, and bin."""
    usable: np.ndarray
    """The share of each diamond's pixels that every map has."""
    copies: np.ndarray
    chromosomes: Sequence[Chromosome]
    window: int
    steps: np.ndarray

    def find_boundaries(self) -> np.ndarray:
        """Return the bins of the boundaries that the pool of these maps shows."""
        return find_boundaries(self.diamonds, self.usable, self.copies, self.chromosomes)

    def boundaries(self, bins: np.ndarray) -> Counts:
        """Return the counts of the boundaries at these bins."""
        return count_boundaries(
            self.diamonds, bins, self.copies, self.chromosomes, self.window, self.steps
        )


def band_width(distance: int, window: int) -> int:
    """Return the diagonals that hold the squares of loops up to ``distance``, and the diamonds."""
    return max(distance + 2 * REACH + 1, 2 * window)


def measure(
    samples: Samples, pairs: np.ndarray, window: int, runner: Runner, keep_squares: bool = False
) -> Measurements:
    """Measure the loops at these pairs of bins, which are in order of their first bin."""
    chromosomes, n_bins = (
        _long_enough(list(samples.maps[0].models), pairs, window),
        len(samples.excluded),
    )
    copies = np.array([one.reads_per_contact for one in samples.maps])
    diamonds, usable = np.zeros((len(copies), 2, n_bins)), np.zeros(n_bins)
    loops, leverages, squares = [], [], []
    work = partial(_measure_stretch, samples, copies, pairs, KDTree(pairs), window, keep_squares)
    stretches = split(chromosomes, PIXELS_PER_STRETCH // samples.width)
    for stretch, part in runner.map("Measuring", work, stretches):
        own = slice(stretch.offset, stretch.offset + stretch.n_bins)
        diamonds[..., own], usable[own] = part.diamonds, part.usable
        loops += part.loops
        leverages.append(part.leverages)
        squares.append(part.squares)
    steps, bin_reads = np.zeros(n_bins), np.zeros((len(copies), n_bins))
    for chromosome in chromosomes:
        own = slice(chromosome.offset, chromosome.offset + chromosome.n_bins)
        steps[own] = copy_steps(samples.coverage_ratio(chromosome), window)
        bin_reads[:, own] = [one.bin_reads(chromosome) for one in samples.maps]
    counts = with_plain_coverage(Counts.joined(loops), pairs, np.concatenate(leverages), bin_reads)
    kept = np.concatenate(squares, axis=2)
    return Measurements(counts, kept, diamonds, usable, copies, chromosomes, window, steps)


def _long_enough(chromosomes: list[Chromosome], pairs: np.ndarray, window: int) -> list[Chromosome]:
    """Skip the contigs that hold no loop and no diamond, as a draft assembly has thousands."""
    edges = [(one.offset, one.offset + one.n_bins) for one in chromosomes]
    has_loops = np.diff(pairs[:, 0].searchsorted(edges)).ravel()
    kept = [one for one, n in zip(chromosomes, has_loops, strict=True) if n or one.n_bins > window]
    return kept or chromosomes[:1]


def _measure_stretch(
    samples: Samples,
    copies: np.ndarray,
    pairs: np.ndarray,
    tree: KDTree,
    window: int,
    keep_squares: bool,
    stretch: Stretch,
) -> _Part:
    halo = max(REACH, window)
    rows = Stretch(stretch.chromosome, stretch.start - halo, stretch.stop + halo)
    start, stop = pairs[:, 0].searchsorted([stretch.offset, stretch.offset + stretch.n_bins])
    first, second = pairs[start:stop].T
    usable, all_squares, diamonds = samples.usable(rows), [], []
    for one in samples.maps:
        bands = samples.read(one, rows, usable)
        all_squares.append([patches(b, first - rows.offset, second - first, REACH) for b in bands])
        diamonds.append([diamond_sums(band, window)[halo:-halo] for band in bands])
    squares = np.array(all_squares)
    free = free_of_others(pairs[start:stop], tree)
    batches = np.array_split(np.arange(len(first)), len(first) // LOOPS_AT_ONCE + 1)
    whole = diamond_sums(np.ones((window, 2 * window)), window)[-1]
    return _Part(
        [count_loops(squares[:, :, own], free[own], copies, samples.design) for own in batches],
        leverage(squares[:, 1].sum(axis=0)),
        samples.design.by_side(squares[:, :, : None if keep_squares else 0]),
        np.array(diamonds),
        diamond_sums(usable, window)[halo:-halo] / whole,
    )
