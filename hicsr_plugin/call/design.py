"""Turn distance and values for each bin into the regression's covariates."""

import logging
from dataclasses import dataclass, field

import numpy as np

from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.band import at_second_bin, window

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
        for name, values in self.tracks.items():
            known = values[searched][~np.isnan(values[searched])]
            if len(known) == 0:
                raise InputError(f"{name} has no value in any bin that is searched and holds reads")
            if missing := len(searched) - len(known):
                log.info("%s: %d of %d bins have no value", name, missing, len(searched))
            tracks[name] = np.nan_to_num(values, nan=np.median(known)).astype(np.float32)
        return Design(self.bin_size, tracks)

    def bands(self, first_bin: int, n_rows: int, distances: range) -> list[np.ndarray]:
        """Return ``log(1 + x)`` of the distance in bp, and of each track's mean over the two bins.

        A negative mean gives ``-log(1 - x)``.
        """
        bands = [np.log1p(self.bin_size * np.array(distances, np.float32))]
        for track in self.tracks.values():
            values = window(track, first_bin, first_bin + n_rows + distances.stop)
            second = at_second_bin(values[distances.start :], n_rows, len(distances))
            mean = (values[:n_rows, None] + second) / 2
            bands.append(np.copysign(np.log1p(np.abs(mean)), mean))
        return bands
