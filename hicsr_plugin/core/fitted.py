"""Fit the expected model to a map's chromosomes, with their outliers set aside."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from hicsr_plugin.core.background import LocalBackground, local_background
from hicsr_plugin.core.band import Entries, outer, window
from hicsr_plugin.core.expected import (
    MOST_RETALLIES,
    Expected,
    Tally,
    Weighting,
    fit_band,
    fit_expected,
)
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.core.outliers import NO_OUTLIERS, RING, add_outliers, split_outliers
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.core.tiles import Scale

log = logging.getLogger(__name__)

# A chromosome with fewer bins than this is too short to show a distance decay of its own.
SHORT_BINS = 500
PIXELS_PER_STRETCH = 2_000_000


class BandSource(Protocol):
    """What the fit needs of a map. `ContactMap` is one."""

    chromosomes: list[Chromosome]

    def reads(self, chromosome: Chromosome, start: int, stop: int, width: int) -> np.ndarray:
        """Read rows ``start`` to ``stop`` of a chromosome's band."""


@dataclass(frozen=True)
class FittedChromosome:
    """A chromosome's reads with their expected model: what enhancing and calling start from."""

    read_raw: Callable[[int, int, int], np.ndarray]
    """Takes ``start``, ``stop`` and ``width``, and returns those rows of the band."""
    expected: Expected
    outliers: Entries = NO_OUTLIERS
    """The reads that were set aside to fit the model."""
    scale: Scale = Scale()
    """Only hicGAN's generator uses this."""
    reads_per_contact: float = 1.0
    """Above 1 where reads are duplicated, and so are less evidence than their number suggests."""

    @classmethod
    def from_band(cls, counts: np.ndarray, scale: Scale = Scale()) -> "FittedChromosome":
        """Treat a band in memory as a whole chromosome."""

        def read(start: int, stop: int, width: int) -> np.ndarray:
            return window(window(counts, start, stop).T, 0, width).T

        return cls(read, fit_band(counts), scale=scale)

    def thinned(self, counts: np.ndarray, share: float) -> "FittedChromosome":
        """Fit ``counts``, which hold this share of the reads of some part of the chromosome."""
        part = self.from_band(counts, replace(self.scale, largest=share * self.scale.largest))
        return replace(part, reads_per_contact=self.reads_per_contact)

    def without_bright_bins(self) -> "FittedChromosome":
        """Turn bright bins into gaps. A search cannot tell a bait from a collapsed repeat."""
        if self.expected.weights is None:
            return self
        without = self.without_bins(self.expected.weights < 1)
        return replace(without, expected=replace(without.expected, weights=None))

    def without_bins(self, dropped: np.ndarray) -> "FittedChromosome":
        """Turn the masked bins into gaps, which hold no reads and expect none."""
        if not dropped.any():
            return self
        kept, (rows, distances, _) = ~dropped, self.outliers
        outliers = Entries(*(part[kept[rows] & kept[rows + distances]] for part in self.outliers))
        expected = replace(self.expected, coverage=self.expected.coverage * kept)
        read = partial(_read_kept, self.read_raw, kept)
        return replace(self, read_raw=read, expected=expected, outliers=outliers)

    def is_covered(self, stretch: Stretch) -> bool:
        """Return whether any bin of a stretch of this chromosome holds reads."""
        return bool(self.expected.coverage[stretch.start : stretch.stop].any())

    def read(self, start: int, stop: int, width: int) -> np.ndarray:
        """Read rows of the band, without the outliers."""
        return add_outliers(self.read_raw(start, stop, width), start, self.outliers, -1)

    def read_with_background(self, start: int, stop: int, width: int) -> LocalBackground:
        """Read rows of the band, and estimate the local background of their pixels."""
        expected = self.expected.rows(start, stop).band(stop - start, range(width))
        return local_background(self.read(start, stop, width), expected)


def _read_kept(
    read: Callable[[int, int, int], np.ndarray], kept: np.ndarray, start: int, stop: int, width: int
) -> np.ndarray:
    return read(start, stop, width) * outer(window(kept, start, stop + width), stop - start, width)


def fit_map(
    source: BandSource,
    chromosomes: Sequence[Chromosome],
    width: int,
    runner: Runner,
    meanwhile: Callable[[], object] | None = None,
    circular: Collection[Chromosome] = (),
) -> dict[Chromosome, FittedChromosome]:
    """Fit each chromosome, and call ``meanwhile`` while the threads read it.

    A long chromosome has a decay of its own. Short ones share one, fitted to all the short ones
    in the file, so a chromosome's model does not depend on which others were asked for.
    """
    groups = [[chromosome] for chromosome in chromosomes if chromosome.n_bins >= SHORT_BINS]
    if len(groups) < len(chromosomes):
        groups.append([other for other in source.chromosomes if other.n_bins < SHORT_BINS])
    widths = {member: width for group in groups for member in group}
    tallies, outliers = tally_map(source, widths, runner, meanwhile)
    models = fit_groups(tallies, groups, circular)
    return {
        c: FittedChromosome(partial(source.reads, c), models[c], outliers[c]) for c in chromosomes
    }


def fit_groups(
    tallies: Mapping[Chromosome, Tally],
    groups: Sequence[Sequence[Chromosome]],
    circular: Collection[Chromosome],
) -> dict[Chromosome, Expected]:
    """Fit one decay to each group of chromosomes, and one of its own to each circular one."""
    models = {c: fit_expected([tallies[c]], c.n_bins)[0] for c in circular if c in tallies}
    for group in groups:
        # By name, so that the order of chromosomes in the file changes no rounding.
        if ordered := sorted(set(group).difference(circular), key=lambda member: member.name):
            models.update(zip(ordered, fit_expected([tallies[c] for c in ordered]), strict=True))
    return models


def tally_map(
    source: BandSource,
    widths: Mapping[Chromosome, int],
    runner: Runner,
    meanwhile: Callable[[], object] | None = None,
) -> tuple[dict[Chromosome, Tally], dict[Chromosome, Entries]]:
    """Tally each chromosome's band of this width, and also return the reads that were set aside."""
    whole = {Stretch.whole(chromosome): None for chromosome in widths}
    tallies, outliers = _tally_all(source, whole, widths, runner, meanwhile)
    latest = tallies
    for _ in range(MOST_RETALLIES):
        found = {
            c: weighting for c, tally in latest.items() if (weighting := tally.next_weighting())
        }
        rows = {Stretch(c, *weighting.rows_to_tally()): weighting for c, weighting in found.items()}
        latest, _ = _tally_all(source, rows, widths, runner)
        latest = {c: tallies[c].updated(tally) for c, tally in latest.items()}
        tallies = tallies | latest
    return tallies, outliers


def _tally_all(
    source: BandSource,
    rows: Mapping[Stretch, Weighting | None],
    widths: Mapping[Chromosome, int],
    runner: Runner,
    meanwhile: Callable[[], object] | None = None,
) -> tuple[dict[Chromosome, Tally], dict[Chromosome, Entries]]:
    """Tally these rows, of which each chromosome has one run, without their outlier pixels."""
    weightings = {run.chromosome: weighting for run, weighting in rows.items()}

    def part(stretch: Stretch) -> tuple[Tally, Entries]:
        chromosome, start = stretch.chromosome, stretch.start
        width = min(widths[chromosome], chromosome.n_bins - start)
        wide = source.reads(chromosome, start - RING, stretch.stop + RING, width + 2 * RING)
        band, aside = split_outliers(wide)
        if weighting := weightings[chromosome]:
            weighting = weighting.rows(start, stretch.stop + width)
        return Tally.of(band, weighting), aside._replace(rows=aside.rows + start)

    tallies = {one: Tally.empty(one.n_bins, widths[one], weightings[one]) for one in weightings}
    outliers = {chromosome: [NO_OUTLIERS] for chromosome in weightings}
    stretches = [s for run in rows for s in run.split(PIXELS_PER_STRETCH // widths[run.chromosome])]
    for stretch, (kept, aside) in runner.map("Reading", part, stretches, meanwhile):
        tallies[stretch.chromosome].add(kept, stretch.start)
        outliers[stretch.chromosome].append(aside)
    return tallies, {chromosome: Entries.joined(parts) for chromosome, parts in outliers.items()}
