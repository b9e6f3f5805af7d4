"""The unit of work: a run of rows of one chromosome."""

from collections.abc import Iterable
from dataclasses import dataclass

from hicsr_plugin.maps.source import Chromosome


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
