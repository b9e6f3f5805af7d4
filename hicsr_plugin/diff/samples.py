"""The maps that are compared, each with its own expected model, read over the same pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hicsr_plugin.core.band import outer, window
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.expected import IGNORED_DIAGONALS
from hicsr_plugin.core.fitted import PIXELS_PER_STRETCH, FittedChromosome, fit_map
from hicsr_plugin.core.genome import Chromosome, Stretch, split
from hicsr_plugin.core.limits import SHORTEST_LOOP
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.core.sample import measure_duplication
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.pool import pooled
from hicsr_plugin.io.thinned import thinned

SIDES = ("target", "control")
# If one side has more than this many times the other's reads, their pool shows mostly its loops.
UNEVEN_DEPTHS = 1.5
# The search for loops reads up to this many more diagonals than the test does.
SPARE_DIAGONALS = 32


@dataclass(frozen=True)
class Sample:
    """One map, with the expected model of each chromosome that is compared."""

    source: ContactMap
    chromosomes: dict[Chromosome, Chromosome]
    """The map's own record of each chromosome of the pool."""
    models: dict[Chromosome, FittedChromosome]
    reads: float
    """Its reads at the distances of loops."""
    reads_per_contact: float
    kept: float = 1.0
    """The share of the reads that is left, if the map has been thinned."""

    @classmethod
    def fit(
        cls, source: ContactMap, chromosomes: Sequence[Chromosome], width: int, runner: Runner
    ) -> "Sample":
        """Fit coverage and distance decay to a band of ``width`` diagonals."""
        source = source.holding(width + SPARE_DIAGONALS)
        own = {one: source.genome.select([one.name])[0] for one in chromosomes}
        fitted = fit_map(source, list(own.values()), width, runner)
        reads = sum(
            fitted[part.chromosome]
            .expected.rows(part.start, part.stop)
            .band(part.n_bins, range(SHORTEST_LOOP, width))
            .sum(dtype=float)
            for part in split(fitted, PIXELS_PER_STRETCH // width)
        )
        if not reads:
            raise InputError(f"{source.uri} has no reads to compare in the chosen chromosomes")
        models = {one: fitted[own[one]] for one in chromosomes}
        return cls(source, own, models, float(reads), measure_duplication(fitted, runner).overall)

    def bin_reads(self, chromosome: Chromosome) -> np.ndarray:
        """Return about how many reads each bin's coverage was fitted to."""
        model = self.models[chromosome].expected
        per_bin = 2 * self.kept * model.decay[IGNORED_DIAGONALS:].sum(dtype=float)
        return per_bin * model.coverage[: chromosome.n_bins]

    def thinned(self, share: float, width: int, seed: int) -> "Sample":
        """Keep a random share of the reads. The models stay, as only their shape is used."""
        # The seed depends on the reads, so that the order of the maps changes nothing.
        source = thinned(
            self.source, share, width + SPARE_DIAGONALS, (seed << 48) + round(self.reads)
        )
        copies = 1 + share * (self.reads_per_contact - 1)
        return replace(self, source=source, reads_per_contact=copies, kept=share)


@dataclass(frozen=True)
class Design:
    """Which maps are the target's, and whether they are matched with the control's in order."""

    n_target: int
    n_control: int
    paired: bool = False

    def __post_init__(self) -> None:
        """Refuse a design that cannot be tested."""
        if not (self.n_target and self.n_control):
            raise InputError("the target and the control each need at least one map")
        if self.paired and self.n_target != self.n_control:
            raise InputError(
                f"paired maps are matched in order, but the target has {self.n_target} and the "
                f"control has {self.n_control}; give as many of each, or do not pair them"
            )

    @property
    def sides(self) -> tuple[slice, slice]:
        """The target's maps, which come first, and the control's."""
        return slice(0, self.n_target), slice(self.n_target, None)

    @property
    def has_replicates(self) -> bool:
        """Whether the maps can show how much replicates vary."""
        return self.n_target + self.n_control > 2

    @property
    def labels(self) -> list[str]:
        """A short name for each map, such as ``control2``."""
        counts = zip(SIDES, (self.n_target, self.n_control), strict=True)
        return [f"{side}{number + 1}" for side, count in counts for number in range(count)]

    def by_side(self, values: np.ndarray) -> np.ndarray:
        """Sum the maps of each side, which run along the first axis."""
        return np.stack([values[side].sum(axis=0) for side in self.sides])

    def by_map(self, values: np.ndarray) -> np.ndarray:
        """Repeat each side's values for each of its maps."""
        return np.repeat(values, [self.n_target, self.n_control], axis=0)


@dataclass(frozen=True)
class Samples:
    """All the maps. A pixel that cannot be trusted in one of them is left out of them all."""

    maps: list[Sample]
    design: Design
    width: int
    excluded: np.ndarray
    """Masks the bins of the pool that the user has left out."""

    def evened(self, seed: int) -> "Samples | None":
        """Thin the deeper side to the other's depth, or return None if they are near enough."""
        depths = self.design.by_side(np.array([one.reads for one in self.maps]))
        if depths.max() <= UNEVEN_DEPTHS * depths.min():
            return None
        shares = self.design.by_map(depths.min() / depths)
        maps = [
            one if share == 1 else one.thinned(share, self.width, seed)
            for one, share in zip(self.maps, shares.tolist(), strict=True)
        ]
        return replace(self, maps=maps)

    def pool(self) -> ContactMap:
        """Return the sum of all the maps' reads."""
        return pooled([one.source for one in self.maps], quiet=True)

    def coverage_ratio(self, chromosome: Chromosome) -> np.ndarray:
        """Return each bin's log coverage in the target over the control, or NaN in a gap."""
        models = [one.models[chromosome].expected for one in self.maps]
        coverage = np.array([model.coverage[: chromosome.n_bins] for model in models])
        target, control = self.design.by_side(np.where(coverage > 0, coverage, np.nan))
        return np.log(target / control)

    def usable(self, rows: Stretch) -> np.ndarray:
        """Mask the pixels of some rows that are no gap and no outlier in any map."""
        chromosome, n_rows = rows.chromosome, rows.n_bins
        bins = ~self.excluded[chromosome.offset : chromosome.offset + chromosome.n_bins]
        diagonals = np.arange(self.width) >= IGNORED_DIAGONALS
        models = [one.models[chromosome] for one in self.maps]
        for model in models:
            bins &= model.expected.coverage[: len(bins)] > 0
            diagonals &= window(model.expected.decay, 0, self.width) > 0
        usable = outer(window(bins, rows.start, rows.stop + self.width), n_rows, self.width)
        usable &= diagonals
        for places, distances, _ in (model.outliers for model in models):
            inside = (places >= rows.start) & (places < rows.stop)
            usable[places[inside] - rows.start, distances[inside]] = False
        return usable

    def read(self, one: Sample, rows: Stretch, usable: np.ndarray) -> np.ndarray:
        """Return a map's counts and expected counts in the `usable` pixels, as two bands."""
        bands = np.empty((2, *usable.shape), np.float32)
        own, model = one.chromosomes[rows.chromosome], one.models[rows.chromosome].expected
        bands[0] = one.source.reads(own, rows.start, rows.stop, self.width)
        bands[1] = model.rows(rows.start, rows.stop).band(rows.n_bins, range(self.width))
        bands *= usable
        return bands
