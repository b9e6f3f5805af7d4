"""Enhance a circular chromosome as a line that repeats, so that its origin is like any bin."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hicsr_plugin.core.band import second_bins, window
from hicsr_plugin.core.fitted import FittedChromosome, fit_map
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.networks.enhancer import CONTEXT, Request, round_up


@dataclass
class _Repeated:
    """A circle's band, in which ``[i, d]`` is the pixel ``(i, (i + d) % n)``, as a longer line."""

    band: np.ndarray
    margin: int
    chromosomes: list[Chromosome]

    def reads(self, chromosome: Chromosome, start: int, stop: int, width: int) -> np.ndarray:
        rows = self.band.take(np.arange(start, stop) - self.margin, 0, mode="wrap")
        rows = window(rows.T, 0, width).T
        first = np.arange(start, stop)[:, None]
        return rows * ((first >= 0) & (first + np.arange(width) < chromosome.n_bins))


@dataclass(frozen=True)
class Circle:
    """A circular chromosome, fitted as a line that has ``margin`` more bins at each end."""

    line: FittedChromosome
    margin: int
    n_bins: int

    @classmethod
    def of(cls, fitted: FittedChromosome, runner: Runner) -> "Circle":
        """Take the chromosome as it was fitted without its origin."""
        n_bins, width = len(fitted.expected.coverage), len(fitted.expected.decay)
        reach = min(width, n_bins // 2 + 1)
        band = fitted.read_raw(0, n_bins, reach)
        (rows, distances), mirrored = _across_origin(n_bins, reach)
        band[rows, distances] = fitted.read_raw(0, reach, n_bins)[mirrored]
        margin = round_up(2 * width + CONTEXT)
        line = Chromosome("", 0, n_bins + 2 * margin)
        (whole,) = fit_map(_Repeated(band, margin, [line]), [line], width, runner.local).values()
        return cls(
            replace(whole, scale=fitted.scale, reads_per_contact=fitted.reads_per_contact),
            margin,
            n_bins,
        )

    def bands(
        self, estimate: Callable[[Request], np.ndarray], stretch: Stretch, width: int
    ) -> np.ndarray:
        """Return a stretch's stack of bands, with every pixel whose bins are under ``width`` apart.

        ``estimate`` gives the stack for rows of the line. The chromosome's first rows hold the
        pixels across the origin, so their bands are as wide as the chromosome.
        """
        reach, n_bins = min(width, self.n_bins // 2 + 1), self.n_bins
        own = estimate((self.line, self.margin + stretch.start, self.margin + stretch.stop))
        own = own[..., :reach] * (second_bins(stretch.n_bins, reach) < n_bins - stretch.start)
        if stretch.start >= reach:
            return own
        bands = np.pad(own, ((0, 0), (0, 0), (0, n_bins - reach)))
        last = estimate((self.line, self.margin + n_bins - reach, self.margin + n_bins))
        (rows, distances), (first, far) = _across_origin(n_bins, reach)
        kept = (first >= stretch.start) & (first < stretch.stop)
        bands[:, first[kept] - stretch.start, far[kept]] = last[
            :, rows[kept] - (n_bins - reach), distances[kept]
        ]
        return bands


def _across_origin(n_bins: int, width: int) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    """Return where the pixels across the origin lie: in the circle's band, and in the map's."""
    rows, distances = np.nonzero(second_bins(width, width) >= width)
    rows += n_bins - width
    return (rows, distances), (rows + distances - n_bins, n_bins - distances)
