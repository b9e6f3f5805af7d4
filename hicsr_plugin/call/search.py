"""What the searches for loops and for contacts share: their scope, and the fit to a sample."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin.call.biases import baseline_biases, with_sandwich_errors
from hicsr_plugin.call.design import Design, PixelBlock
from hicsr_plugin.call.options import CallOptions, read_settings, read_spans
from hicsr_plugin.call.table import anchors_of
from hicsr_plugin.core.expected import Expected
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.core.limits import FEWEST_MODELLED
from hicsr_plugin.core.runner import Runner, progress_bar
from hicsr_plugin.io.circular import circular_chromosomes
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.mixture.fit import Fit, fit_mixture
from hicsr_plugin.mixture.sample import Sample
from hicsr_plugin.mixture.settings import Settings
from hicsr_plugin.tracks.blacklist import Blacklist

log = logging.getLogger(__name__)

# One regression costs little, so the biases that the baseline holds rest on a larger sample.
BASELINE_PIXELS = 600_000
# A sample with fewer pixels or fewer reads than these is not fitted.
FEWEST_PIXELS, FEWEST_READS = 50, 20
# The side of the sample's tiles. Chosen so that the chains converge on GM12878's contacts.
SAMPLE_TILE_SIDE = 32
# A tile costs as much time as this many pixels, however few it holds.
TILE_OVERHEAD = 130
BISECTIONS = 60
# Lower probabilities are left out of the stored map.
LEAST_STORED = 0.1

# Reads a stretch against its baseline, with at least the given number of diagonals.
BlockReader = Callable[[Stretch, int], PixelBlock]


@dataclass(frozen=True)
class Job:
    """The checked inputs of one search, and where it runs."""

    source: ContactMap
    spans: dict[Chromosome, Stretch]
    """The bins to search. Both of a call's bins lie in one span."""
    distances: range
    """The diagonals to search."""
    circular: frozenset[Chromosome]
    design: Design
    settings: Settings
    options: CallOptions
    runner: Runner
    blacklist: Blacklist
    scratch: Path = Path()
    """A folder for the temporary files of contacts."""

    @classmethod
    def plain(
        cls,
        source: ContactMap,
        distances: range,
        options: CallOptions,
        runner: Runner,
        blacklist: Blacklist,
    ) -> "Job":
        """Search where the options say, with the default mixture and no covariates."""
        spans = read_spans(source.genome, options)
        circular = circular_chromosomes(source, options.circular)
        design, settings = Design(source.bin_size), read_settings(CallOptions())
        options = replace(options, gamma=None)
        return cls(source, spans, distances, circular, design, settings, options, runner, blacklist)


@dataclass(frozen=True)
class Search:
    """The part of a map that is searched, with its expected models. It can go to a cluster."""

    spans: dict[Chromosome, Stretch]
    distances: range
    chromosomes: dict[Chromosome, FittedChromosome]
    design: Design
    seed: int
    too_short: list[str]
    """The chromosomes that hold reads, but in too few bins to be searched."""
    blacklisted: np.ndarray
    """Masks the genome's bins that the user has left out."""

    @classmethod
    def of(cls, job: Job, chromosomes: dict[Chromosome, FittedChromosome]) -> "Search":
        """Leave out the bins and chromosomes that are not searched, and fill covariates' gaps."""
        blacklisted = job.blacklist.mask(job.source.genome)
        if count := sum(int(blacklisted[s.offset :][: s.n_bins].sum()) for s in job.spans.values()):
            log.info("Bins not searched, as they touch the blacklist: %d", count)
        chromosomes = searchable(chromosomes, blacklisted)
        sizes = {c: np.count_nonzero(chromosomes[c].expected.coverage) for c in job.spans}
        too_short = [c.name for c, size in sizes.items() if 0 < size < FEWEST_MODELLED]
        spans = {c: span for c, span in job.spans.items() if sizes[c] >= FEWEST_MODELLED}
        covered = [
            span.offset + np.flatnonzero(chromosomes[c].expected.coverage[span.start : span.stop])
            for c, span in spans.items()
        ]
        design = job.design.filled(np.concatenate([np.zeros(0, int), *covered]))
        return cls(
            spans, job.distances, chromosomes, design, job.options.seed, too_short, blacklisted
        )

    def with_bright_bins(
        self, chromosomes: Mapping[Chromosome, FittedChromosome], reads_per_contact: float
    ) -> "Search":
        """Take the chromosomes that this was made of again, with only the blacklist as gaps."""
        kept = {
            c: replace(fitted, reads_per_contact=reads_per_contact).without_bins(
                self.blacklisted[c.offset :][: c.n_bins]
            )
            for c, fitted in chromosomes.items()
        }
        return replace(self, chromosomes=kept)

    def random_key(self, name: str) -> int:
        """Derive the key of the sampler's random numbers for one named use of the seed."""
        return int.from_bytes(
            hashlib.blake2b(f"{self.seed}:{name}".encode(), digest_size=8).digest()
        )

    def inside(self, stretch: Stretch, width: int, first_distance: int = 0) -> np.ndarray:
        """Mask the pixels of a stretch's band whose two bins are both searched."""
        span = self.spans[stretch.chromosome]
        first = np.arange(stretch.start, stretch.stop)[:, None]
        return (first >= span.start) & (np.arange(width) < span.stop - first_distance - first)

    def stretches(self, length: int) -> list[Stretch]:
        """Return the stretches, of at most ``length`` bins, that hold a pixel to test."""
        return [
            stretch
            for chromosome, span in self.spans.items()
            for stretch in span.split(length)
            if span.stop - stretch.start > self.distances.start
            and self.chromosomes[chromosome].is_covered(stretch)
        ]


def searchable(
    chromosomes: Mapping[Chromosome, FittedChromosome], blacklisted: np.ndarray
) -> dict[Chromosome, FittedChromosome]:
    """Turn the bright bins and the blacklisted ones into gaps."""
    return {
        c: fitted.without_bright_bins().without_bins(blacklisted[c.offset :][: c.n_bins])
        for c, fitted in chromosomes.items()
    }


@dataclass(frozen=True)
class Findings:
    """What a search found."""

    search: Search
    fit: Fit | None
    """None if the map has too few reads."""
    tried: list[Fit]
    """The fit for each number of components that was compared by DIC."""
    calls: Callable[[], Iterable[pd.DataFrame]]
    """Gives the calls in at least one part, since contacts can be too many to hold in memory.

    Each has the genome-wide ``bin1`` and ``bin2``, and the figures that `call.table` writes.
    """
    record: dict[str, Any]
    """This mode's own entries for the JSON file."""

    def pairs(self) -> Iterator[np.ndarray]:
        """Yield the first bins and the second bins of each part of the calls."""
        return (calls[["bin1", "bin2"]].to_numpy(int).T for calls in self.calls())

    def anchors(self, source: ContactMap) -> Iterator[pd.DataFrame]:
        """Yield BEDPE's six columns for each part of the calls."""
        return (anchors_of(calls, source) for calls in self.calls())


def fit_to_sample(
    search: Search,
    read: BlockReader,
    pixels: int,
    settings: Settings,
    runner: Runner,
    *,
    with_biases: bool = True,
) -> tuple[Fit | None, list[Fit]]:
    """Run `fit_mixture` on about this many pixels, unless they hold next to no reads.

    ``with_biases`` adds what only the table of biases needs, and a pilot fit can do without.
    """
    if not search.spans:
        return None, []
    blocks, design = _sample(search, read, pixels, runner), search.design
    counts = np.concatenate([[], *(block.counts[block.baseline > 0] for block in blocks)])
    if len(counts) < FEWEST_PIXELS or counts.sum() < FEWEST_READS:
        return None, []
    sample = Sample.of([block.lattice(design) for block in blocks], design.names)
    biases, offsets = None, np.array([chromosome.offset for chromosome in search.spans])
    if with_biases:
        biases = baseline_biases(_sample(search, read, BASELINE_PIXELS, runner), design, offsets)
    with progress_bar("Fitting", None, "iterations", runner.progress) as bar:
        key = search.random_key("fit")
        fit, tried = fit_mixture(sample, settings, key, biases, runner.share, bar.update)
    if with_biases:
        fit = with_sandwich_errors(fit, blocks, design, offsets, search.random_key("errors"))
    return fit, tried


def _sample(search: Search, read: BlockReader, pixels: int, runner: Runner) -> list[PixelBlock]:
    expected = {span: search.chromosomes[c].expected for c, span in search.spans.items()}
    chosen, side = choose_tiles(expected, search.distances, pixels), SAMPLE_TILE_SIDE

    def cut(stretch: Stretch) -> list[PixelBlock]:
        rows = read(stretch, max(chosen[stretch]) + side)
        tiles = (rows.part(slice(0, None), slice(d, d + side)) for d in chosen[stretch])
        return [tile.trimmed() for tile in tiles if tile.baseline.any()]

    return [tile for _, tiles in runner.local.map("Sampling", cut, list(chosen)) for tile in tiles]


def choose_tiles(
    spans: Mapping[Stretch, Expected], distances: range, pixels: int
) -> dict[Stretch, list[int]]:
    """Return runs of rows, each with the first distances of its tiles: about ``pixels`` in all.

    Nearly empty pixels say nothing of the parameters, and most pixels of a map are such. So a tile
    whose mean expected count is ``m`` is taken with a chance proportional to ``m / (1 + m)``, at
    even steps through the map. Its own counts, and the order of chromosomes, play no part.
    """
    ordered = sorted(spans, key=lambda span: span.chromosome.name)
    tables = [_tiles(span, spans[span], distances) for span in ordered]
    owners = np.repeat(np.arange(len(ordered)), [table.shape[1] for table in tables])
    table = np.hstack(tables)
    order = np.argsort(table[1], kind="stable")
    starts, first_distances, sizes, means = table[:, order]
    low, high = -20.0, 100.0
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        chances = np.minimum(np.exp(middle) * means / (1 + means), 1)
        low, high = (low, middle) if chances @ (sizes + TILE_OVERHEAD) > pixels else (middle, high)
    chosen: dict[Stretch, list[int]] = {}
    for index in np.flatnonzero(np.diff(np.floor(np.r_[0, chances.cumsum()] + 0.5))):
        span, start = ordered[owners[order[index]]], int(starts[index])
        rows = Stretch(span.chromosome, start, min(start + SAMPLE_TILE_SIDE, span.stop))
        chosen.setdefault(rows, []).append(int(first_distances[index]))
    return chosen


def _tiles(span: Stretch, expected: Expected, distances: range) -> np.ndarray:
    """Return each tile's first row and distance, and roughly its pixels and their mean."""
    coverage = expected.coverage[: span.stop].astype(float)
    covered = np.flatnonzero(coverage[span.start :]) + span.start
    if len(covered) == 0:
        return np.zeros((4, 0))
    rows = np.arange(covered[0], covered[-1] + 1, SAMPLE_TILE_SIDE)[:, None]
    firsts = np.arange(
        distances.start, min(distances.stop, int(np.ptp(covered)) + 1), SAMPLE_TILE_SIDE
    )
    widths = np.minimum(distances.stop - firsts, SAMPLE_TILE_SIDE)
    heights = np.minimum(covered[-1] + 1 - rows, SAMPLE_TILE_SIDE)

    def total(values: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
        sums = np.r_[0, np.cumsum(values)]
        return sums.take(start + length, mode="clip") - sums.take(start, mode="clip")

    sizes, reads = (
        total(bins, rows, heights)
        * total(bins, rows + firsts, heights + widths)
        / (heights + widths)
        * total(diagonals, firsts, widths)
        for bins, diagonals in (
            (coverage > 0, expected.decay > 0),
            (coverage, expected.decay.astype(float)),
        )
    )
    keep = (sizes > 0) & (reads > 0)
    places = (part[keep] for part in np.broadcast_arrays(rows, firsts))
    return np.array([*places, sizes[keep], reads[keep] / sizes[keep]])
