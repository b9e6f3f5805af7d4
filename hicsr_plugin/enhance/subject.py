"""A chromosome as a model sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hicsr_plugin.maps.band import window
from hicsr_plugin.maps.expected import Expected, fit_band
from hicsr_plugin.maps.scale import Scale


@dataclass(frozen=True)
class Subject:
    """A chromosome to enhance. ``read(start, stop, width)`` gives rows of its band."""

    read: Callable[[int, int, int], np.ndarray]
    expected: Expected
    scale: Scale = Scale()
    reads_per_contact: float = 1.0
    """Above 1 where reads are duplicated, and so are less evidence than their number suggests."""

    @classmethod
    def from_band(cls, counts: np.ndarray, scale: Scale = Scale()) -> "Subject":
        """Treat a band in memory as a whole chromosome."""

        def read(start: int, stop: int, width: int) -> np.ndarray:
            return window(window(counts, start, stop).T, 0, width).T

        return cls(read, fit_band(counts), scale)

    def thinned(self, counts: np.ndarray, share: float) -> "Subject":
        """Return the subject for a share of the reads of some part of this chromosome."""
        part = Subject.from_band(counts, replace(self.scale, largest=share * self.scale.largest))
        return replace(part, reads_per_contact=self.reads_per_contact)
