"""The genome's coordinates: chromosomes, stretches of them, regions and their bins."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, listed, some

# Chromosomes lie this far apart on the one axis, so that nothing is near across two of them.
CHROMOSOME_SPACING = 2**36
_NUMBER = r" *(\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?) *([kKmM]?)(?:[bB][pP]?)? *"
_REGION = re.compile(rf"(.+):{_NUMBER}-{_NUMBER}")
_UNITS = {"": 1, "k": 10**3, "m": 10**6}


@dataclass(frozen=True)
class Chromosome:
    """A chromosome's name, the genome-wide index of its first bin, and its number of bins."""

    name: str
    offset: int
    n_bins: int


@dataclass(frozen=True)
class Stretch:
    """Rows ``start`` to ``stop`` of a chromosome, counted from its first bin."""

    chromosome: Chromosome
    start: int
    stop: int

    @property
    def n_bins(self) -> int:
        """The number of rows."""
        return self.stop - self.start

    @property
    def offset(self) -> int:
        """The genome-wide index of the first row."""
        return self.chromosome.offset + self.start

    @classmethod
    def whole(cls, chromosome: Chromosome) -> "Stretch":
        """Span a chromosome."""
        return cls(chromosome, 0, chromosome.n_bins)

    def split(self, length: int) -> list["Stretch"]:
        """Cut into stretches of at most ``length`` bins."""
        starts = range(self.start, self.stop, length)
        return [Stretch(self.chromosome, start, min(start + length, self.stop)) for start in starts]


def split(chromosomes: Iterable[Chromosome], length: int) -> list[Stretch]:
    """Cut chromosomes into stretches of at most ``length`` bins, in order."""
    return [part for chromosome in chromosomes for part in Stretch.whole(chromosome).split(length)]


def spread(stretches: Iterable[Stretch], n_bins: int) -> list[Stretch]:
    """Choose stretches evenly, about ``n_bins`` in all, whatever the order of chromosomes."""
    ordered = sorted(stretches, key=lambda stretch: (stretch.chromosome.name, stretch.start))
    total = sum(stretch.n_bins for stretch in ordered)
    count = min(max(len(ordered) * n_bins // max(total, 1), 1), len(ordered))
    return [ordered[(2 * k + 1) * len(ordered) // (2 * count)] for k in range(count)]


def plain_name(name: str) -> str:
    """Return what the usual spellings of a chromosome share, such as ``chr1`` and ``1``."""
    plain = name.lower().removeprefix("chr")
    return "m" if plain == "mt" else plain


class Genome:
    """Finds chromosomes by any usual spelling, and the bins that intervals overlap."""

    def __init__(
        self, bins: pd.DataFrame, bin_size: int, uri: str, cropped: Mapping[str, int]
    ) -> None:
        """Take a map's table of bins. ``uri`` names the map in messages.

        ``cropped`` names the chromosomes that the map was cut from, with the position of the cut.
        """
        self.bins, self.bin_size, self.cropped, self._uri = bins, bin_size, dict(cropped), uri
        names = bins["chrom"].cat
        edges = np.searchsorted(names.codes, np.arange(len(names.categories) + 1)).tolist()
        self.chromosomes = [
            Chromosome(str(name), start, stop - start)
            for name, start, stop in zip(names.categories, edges[:-1], edges[1:], strict=True)
            if start < stop
        ]
        numbers = {chromosome.name: number for number, chromosome in enumerate(self.chromosomes)}
        self._numbers = {plain_name(name): number for name, number in numbers.items()} | numbers

    def is_cropped(self, number: int) -> bool:
        """Return whether the map shows that it holds only a part of this chromosome."""
        return self.chromosomes[number].name in self.cropped

    def without_padding(self, span: Stretch) -> Stretch:
        """Leave out of a span the empty bins that were put in front of a cropped chromosome."""
        own = self._edges[span.offset : span.offset + span.n_bins, 1]
        skipped = int(own.searchsorted(self.cropped.get(span.chromosome.name, 0), "right"))
        return Stretch(span.chromosome, span.start + skipped, span.stop)

    def select(self, names: Sequence[str] | None) -> list[Chromosome]:
        """Return the chromosomes named in any usual spelling, in the map's order; all for None."""
        if names is None:
            return self.chromosomes
        numbers = {name: self.number(name) for name in map(str, listed(names))}
        if not numbers:
            raise InputError("the list of chromosomes is empty")
        if unknown := sorted(name for name, number in numbers.items() if number < 0):
            known = [chromosome.name for chromosome in self.chromosomes]
            raise InputError(f"{self._uri} has no chromosome {some(unknown)}; it has {some(known)}")
        return [self.chromosomes[number] for number in sorted(set(numbers.values()))]

    @cached_property
    def _edges(self) -> np.ndarray:
        return self.bins[["start", "end"]].to_numpy(np.int64)

    def number(self, name: str) -> int:
        """Return a chromosome's place in the map, or -1."""
        return self._numbers.get(name, self._numbers.get(plain_name(name), -1))

    def numbers(self, names: pd.Series) -> np.ndarray:
        """Return `number` for each name."""
        codes, distinct = pd.factorize(names)
        return np.array([self.number(name) for name in distinct], int)[codes]

    def bins_at(self, positions: np.ndarray) -> np.ndarray:
        """Return the last bin that starts at or before each position on the one axis, or -1."""
        lengths = [chromosome.n_bins for chromosome in self.chromosomes]
        offsets = CHROMOSOME_SPACING * np.repeat(np.arange(len(lengths)), lengths)
        return (offsets + self._edges[:, 0]).searchsorted(positions, "right") - 1

    def extent(self, number: int) -> tuple[slice, int, int]:
        """Return a chromosome's bins, and the positions at which they start and end."""
        chromosome = self.chromosomes[number]
        bins = slice(chromosome.offset, chromosome.offset + chromosome.n_bins)
        return bins, int(self._edges[bins][0, 0]), int(self._edges[bins][-1, 1])

    def positions(self, region: Stretch) -> tuple[int, int]:
        """Return the positions at which a region's bins start and end."""
        edges = self._edges[region.offset : region.offset + region.n_bins]
        return int(edges[0, 0]), int(edges[-1, 1])

    def describe(self, region: Stretch) -> str:
        """Write a region as its bins span it."""
        return "{}:{}-{}".format(region.chromosome.name, *self.positions(region))

    def region(self, text: str) -> Stretch:
        """Return the bins of ``chr1``, ``chr1:1,000,000-2,000,000`` or ``chr1:1Mb-2.5Mb``."""
        parts = _REGION.fullmatch(text) if self.number(text) < 0 else None
        number = self.number(parts[1] if parts else text)
        if number < 0 and not parts and ":" in text:
            raise InputError(f"cannot read the region {text!r}; write it as chr1:1,000,000-2Mb")
        if number < 0:
            self.select([parts[1] if parts else text])
        chromosome = self.chromosomes[number]
        if not parts:
            return Stretch.whole(chromosome)
        # In 160-180Mb the unit serves both numbers.
        shared = not parts[3] and Decimal(parts[2].replace(",", "")) < Decimal(
            parts[4].replace(",", "")
        )
        start, end = (
            int(Decimal(value.replace(",", "")) * _UNITS[unit.lower()])
            for value, unit in ((parts[2], parts[5] if shared else parts[3]), (parts[4], parts[5]))
        )
        bins, first, last = self.extent(number)
        inside = np.flatnonzero((self._edges[bins, 1] > start) & (self._edges[bins, 0] < end))
        if start >= end or len(inside) == 0:
            raise InputError(
                f"the region {text} holds no bin: {chromosome.name} spans {first:,} to {last:,}"
            )
        return Stretch(chromosome, int(inside[0]), int(inside[-1]) + 1)
