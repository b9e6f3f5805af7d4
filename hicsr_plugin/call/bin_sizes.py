"""Choose the bin sizes at which to search a map for loops, and how far to search at each."""

import logging
import math
from collections.abc import Collection, Sequence
from functools import cache
from itertools import takewhile

import numpy as np

from hicsr_plugin.call.options import CallOptions, read_spans
from hicsr_plugin.core.errors import StrPath
from hicsr_plugin.core.genome import Stretch
from hicsr_plugin.core.limits import (
    DEFAULT_DISTANCE_BINS,
    MOST_DISTANCE_BINS,
    SHORTEST_LOOP,
    distance_in_bins,
)
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.locate import USUAL_BIN_SIZE
from hicsr_plugin.io.pool import MapFiles, pooled

log = logging.getLogger(__name__)

# A map's depth is its mean count in these diagonals, around ten bins out.
DEPTH_DIAGONALS = range(8, 13)
# Depth is measured on stretches of this many bins, until they hold this many reads and number this.
DEPTH_BINS, ENOUGH_READS, FEWEST_STRETCHES = 128, 50_000, 12
# Bins need this depth to be searched. Those under `FINE_BINS` need more, the finer they are: most
# loops span several of them, so they add little but a more exact place, and take long to search.
LEAST_DEPTH, DEPTH_AT_1_KB, FINE_BINS = 0.9, 8.0, 4000
# Bins are not merged beyond this size, at which few loops can be told from their domains.
COARSEST = 50_000
# Nor are they merged until the longest chromosome or the region has fewer than this many.
FEWEST_BINS = 30
# Bins from this size on count as the usual 10 kb, or coarser.
ORDINARY_BINS = 8000
# Where there is a choice, a coarser size is at most this many times the one before, and round.
LONGEST_STEP, ROUND_SIZES = 2.5, (2000, 5000, 10_000, 25_000, 50_000)
# Loops are sought up to this distance. All but the coarsest size stop at this many bins.
LOOP_REACH, FINER_REACH_BINS = 2_000_000, 400


def open_levels(matrices: Sequence[StrPath], options: CallOptions) -> list[ContactMap]:
    """Return the sum of the maps at each bin size to search, from fine to coarse."""
    files = MapFiles(matrices)
    if options.resolution is not None:
        return [pooled(files.at(options.resolution))]

    @cache
    def level(size: int) -> ContactMap:
        return pooled(files.at(size, quiet=True), quiet=size != usual)

    @cache
    def is_supported(size: int) -> bool:
        least = DEPTH_AT_1_KB * 1000 / size if size < FINE_BINS else LEAST_DEPTH
        return measure_depth(level(size), read_spans(level(size).genome, options).values()) >= least

    sizes = ladder(files.offers)
    usual = next((size for size in sizes if size >= ORDINARY_BINS), sizes[-1])
    spans = read_spans(level(usual).genome, options).values()
    largest = usual * max(span.n_bins for span in spans) / FEWEST_BINS
    if options.max_distance is not None:
        largest = min(largest, options.max_distance / SHORTEST_LOOP)
    sizes = [size for size in sizes if size <= largest] or sizes[:1]
    # From the usual size, coarser ones are tried and then finer ones, until one has the reads.
    tried = sorted(sizes, key=lambda size: (size < usual, abs(size - usual)))
    start = next(filter(is_supported, tried), sizes[-1])
    finer = [size for size in sizes[::-1] if size < start]
    chosen = [*reversed(list(takewhile(is_supported, finer))), start]
    # One more size finds broad loops, unless the map comes in ordinary bins of a single size.
    has_choice = sizes[0] < ORDINARY_BINS or max(map(len, files.offers)) > 1
    if has_choice and chosen[0] >= FINE_BINS and start < 2 * USUAL_BIN_SIZE:
        chosen += sizes[sizes.index(start) + 1 :][:1]
    if chosen[0] > sizes[0]:
        text = "Bins of %d bp are too fine for these reads: searching from %d bp"
        log.info(text, sizes[sizes.index(chosen[0]) - 1], chosen[0])
    return [level(size) for size in chosen]


def ladder(offers: Sequence[Collection[int]]) -> list[int]:
    """Return sizes that all the files can reach, each at least twice the one before."""

    def is_reached(size: int) -> bool:
        return all(any(size % own == 0 for own in offer) for offer in offers)

    held = sorted(set().union(*offers))
    sizes = [next(filter(is_reached, held), math.lcm(*map(min, offers)))]
    while 2 * sizes[-1] <= COARSEST:
        low, high = 2 * sizes[-1], min(LONGEST_STEP * sizes[-1], COARSEST)
        preferred = (*sorted(set(held) & set(ROUND_SIZES)), *held, *ROUND_SIZES)
        sizes.append(next((s for s in preferred if low <= s <= high and is_reached(s)), low))
    return sizes


def measure_depth(source: ContactMap, spans: Collection[Stretch]) -> float:
    """Return the depth where most of the reads are, which in a capture is at the baits.

    A row with ``r`` reads counts ``r`` times, and ``r - 1`` is then its mean without bias.
    """
    stretches = [part for span in spans for part in span.split(DEPTH_BINS)]
    stretches.sort(key=lambda part: (part.chromosome.name, part.start))
    reads, depths = [0.0], [0.0]
    for index in np.random.default_rng(0).permutation(len(stretches)):
        part = stretches[index]
        band = source.reads(part.chromosome, part.start, part.stop, DEPTH_DIAGONALS.stop)
        if (rows := band[:, DEPTH_DIAGONALS].sum(axis=1, dtype=float)).any():
            reads.append(rows.sum())
            depths.append(rows @ (rows - 1) / rows.sum() / len(DEPTH_DIAGONALS))
        if len(reads) > FEWEST_STRETCHES and sum(reads) >= ENOUGH_READS:
            break
    # No stretch weighs more than the second fullest, so that one bright artefact cannot decide.
    order = np.argsort(depths)
    weights = np.minimum(reads, max(sorted(reads)[-2:][0], 1))[order].cumsum()
    return float(depths[order[weights.searchsorted(weights[-1] / 2)]])


def loop_distances(levels: Sequence[ContactMap], options: CallOptions) -> list[range]:
    """Return the diagonals to search at each size, or refuse a distance that is out of bounds."""
    reach = options.max_distance
    if reach is None:
        reach = max(LOOP_REACH, DEFAULT_DISTANCE_BINS * levels[0].bin_size)
        reach = min(reach, MOST_DISTANCE_BINS * levels[-1].bin_size)
    ranges = []
    for source in levels:
        own = reach if source is levels[-1] else min(reach, FINER_REACH_BINS * source.bin_size)
        chromosomes = list(read_spans(source.genome, options))
        last = distance_in_bins(source.bin_size, chromosomes, own, SHORTEST_LOOP)
        ranges.append(range(SHORTEST_LOOP, last + 1))
    return ranges
