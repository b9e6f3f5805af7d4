"""A piece of a band as the mixture sees it."""

from dataclasses import dataclass

import numpy as np

from hicsr_plugin.call.design import Design
from hicsr_plugin.mixture.lattice import Lattice


@dataclass(frozen=True)
class View:
    """Bands of counts, of their baseline, and of their variance over Poisson's."""

    counts: np.ndarray
    baseline: np.ndarray
    """Zero for a pixel that takes no part."""
    dispersion: np.ndarray
    first_bin: int
    """The genome-wide index of the first row."""
    first_distance: int = 0

    def part(self, rows: slice, columns: slice) -> "View":
        """Cut out a rectangle. Both slices must have a start."""
        bands = (band[rows, columns] for band in (self.counts, self.baseline, self.dispersion))
        counts, baseline, dispersion = bands
        first = self.first_bin + rows.start, self.first_distance + columns.start
        return View(counts, baseline, dispersion, *first)

    def trimmed(self) -> "View":
        """Cut off the margins that hold no pixel, from a view that holds one."""
        rows, columns = (np.flatnonzero(self.baseline.any(axis=axis)) for axis in (1, 0))
        return self.part(slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1))

    def covariates(self, design: Design) -> list[np.ndarray]:
        """Return the covariates, as arrays that broadcast to the bands."""
        n_rows, width = self.counts.shape
        distances = range(self.first_distance, self.first_distance + width)
        return design.bands(self.first_bin, n_rows, distances)

    def lattice(self, design: Design) -> Lattice:
        """Divide counts and baselines by the dispersion, which gives them Poisson's variance."""
        scaled = self.counts / self.dispersion, self.baseline / self.dispersion
        return Lattice.from_bands(*scaled, self.covariates(design))
