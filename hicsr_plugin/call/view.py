"""A piece of a band as the mixture sees it, and the biases that its baseline already holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin.call.design import Design
from hicsr_plugin.mixture.lattice import Lattice
from hicsr_plugin.mixture.priors import Absorbed
from hicsr_plugin.mixture.sample import poisson_regression, standardiser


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


def absorbed_biases(views: Sequence[View], design: Design, offsets: np.ndarray) -> Absorbed:
    """Regress the baseline on the covariates, by Poisson likelihood.

    A bias belongs to bins, and neighbouring bins are alike. So the covariance is the sandwich
    ``H^-1 (sum of s s') H^-1``, where ``s`` sums the scores of the pixels that touch a run of bins.
    Runs begin at the chromosomes' ``offsets``.
    """
    first, second, baseline, *covariates = np.hstack([_pixels(view, design) for view in views])
    terms = np.array([np.ones(len(baseline)), *covariates])
    to_raw = standardiser(terms, design.names)
    terms = to_raw @ terms
    beta = poisson_regression(baseline, np.ones(len(baseline)), terms)
    mean = np.exp(beta @ terms)

    run = np.ceil(np.sqrt(len(np.unique(first))) / 2)
    start = offsets[np.searchsorted(offsets, first, "right") - 1]
    ends = [bins - (bins - start) % run for bins in (first, second)]
    _, runs = np.unique(np.concatenate(ends), return_inverse=True)
    residuals = np.r_[baseline - mean, (baseline - mean) * (ends[0] != ends[1])]
    scores = np.array([np.bincount(runs, residuals * np.tile(term, 2)) for term in terms])
    errors = to_raw.T @ np.linalg.solve((terms * mean) @ terms.T, scores)
    return Absorbed(beta @ to_raw, errors @ errors.T)


def _pixels(view: View, design: Design) -> np.ndarray:
    """Return the two bins, the baseline and the covariates of each pixel that takes part."""
    place = np.nonzero(view.baseline)
    first = view.first_bin + place[0]
    bands = np.broadcast_arrays(view.baseline, *view.covariates(design))
    return np.array([first, first + view.first_distance + place[1], *(b[place] for b in bands)])
