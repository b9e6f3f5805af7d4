"""The mixture's regression on a block of pixels: its covariates, counts and baseline.

Every entry of `Design.tracks` becomes a coefficient. `CallOptions.tracks` names their files.
"""

import logging
from dataclasses import dataclass, field

import numpy as np

from hicsr_plugin.core.band import at_second_bin, window
from hicsr_plugin.core.decay import wrapped
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.mixture.model import Lattice

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Design:
    """The size of a bin, and named tracks with a value for each bin."""

    bin_size: int
    tracks: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The covariates, in the order of `bands`."""
        return ["distance", *self.tracks]

    def filled(self, searched: np.ndarray) -> "Design":
        """Give each bin without a value the median of these bins."""
        tracks = {}
        for name, values in self.tracks.items() if len(searched) else ():
            known = values[searched][~np.isnan(values[searched])]
            if len(known) == 0:
                raise InputError(f"{name} has no value in any bin that is searched and holds reads")
            if missing := len(searched) - len(known):
                log.info("%s: %d of %d bins have no value", name, missing, len(searched))
            tracks[name] = np.nan_to_num(values, nan=np.median(known)).astype(np.float32)
        return Design(self.bin_size, tracks)

    def bands(
        self, first_bin: int, n_rows: int, distances: range, period: int = 0
    ) -> list[np.ndarray]:
        """Return ``log(1 + x)`` of the distance in bp, and of each track's mean over the two bins.

        A negative mean gives ``-log(1 - x)``.
        """
        bands = [np.log1p(self.bin_size * wrapped(np.array(distances, np.float32), period))]
        for track in self.tracks.values():
            values = window(track, first_bin, first_bin + n_rows + distances.stop)
            second = at_second_bin(values[distances.start :], n_rows, len(distances))
            mean = (values[:n_rows, None] + second) / 2
            bands.append(np.copysign(np.log1p(np.abs(mean)), mean))
        return bands


@dataclass(frozen=True)
class PixelBlock:
    """Bands of counts, of their baseline, and of their variance over Poisson's."""

    counts: np.ndarray
    baseline: np.ndarray
    """Zero for a pixel that takes no part."""
    dispersion: np.ndarray
    first_bin: int
    """The genome-wide index of the first row."""
    first_distance: int = 0
    period: int = 0
    """The number of bins if the chromosome is circular, and else 0."""

    def part(self, rows: slice, columns: slice) -> "PixelBlock":
        """Cut out a rectangle. Both slices must have a start."""
        bands = (band[rows, columns] for band in (self.counts, self.baseline, self.dispersion))
        counts, baseline, dispersion = bands
        first = self.first_bin + rows.start, self.first_distance + columns.start
        return PixelBlock(counts, baseline, dispersion, first[0], first[1], self.period)

    def trimmed(self) -> "PixelBlock":
        """Cut off the margins that hold no pixel, from a block that holds one."""
        rows, columns = (np.flatnonzero(self.baseline.any(axis=axis)) for axis in (1, 0))
        return self.part(slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1))

    def covariates(self, design: Design) -> list[np.ndarray]:
        """Return the covariates, as arrays that broadcast to the bands."""
        n_rows, width = self.counts.shape
        distances = range(self.first_distance, self.first_distance + width)
        return design.bands(self.first_bin, n_rows, distances, self.period)

    def lattice(self, design: Design) -> Lattice:
        """Divide counts and baselines by the dispersion, which gives them Poisson's variance."""
        scaled = self.counts / self.dispersion, self.baseline / self.dispersion
        return Lattice.from_bands(*scaled, self.covariates(design))
