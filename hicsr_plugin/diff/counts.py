"""The counts that a loop or a boundary is tested on."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from hicsr_plugin.diff.samples import Design

# Half a read is added to a count before its logarithm is taken, or it is divided by.
HALF_READ = 0.5
# Each side needs this many reads around a place, or it has no background to compare with.
FEWEST_AROUND = 3


@dataclass(frozen=True)
class Counts:
    """Some places, along the last axis. Two-dimensional counts have a row for each map.

    The centre of a loop is its 3 x 3 pixels, and that of a boundary is its diamond.
    """

    centre: np.ndarray
    around: np.ndarray
    """The reads of the surroundings."""
    share: np.ndarray
    """The centre's expected count over that of the surroundings, from coverage and distance."""
    copies: np.ndarray
    """Variance over mean of the counts, which is 1 if they are Poisson."""
    shift: np.ndarray
    """The log fold that a change of the surroundings alone would give the centre."""
    shift_variance: np.ndarray
    clues: np.ndarray
    """A row for each sign of a change nearby, as a log fold. Their noise is not the centre's."""

    @classmethod
    def joined(cls, parts: list["Counts"]) -> "Counts":
        """Put lists of places end to end."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(one, name) for one in parts], -1) for name in names))

    def __getitem__(self, places: Any) -> "Counts":
        """Keep these places."""
        return Counts(*(values[..., places] for values in vars(self).values()))

    def __len__(self) -> int:
        """The number of places."""
        return self.centre.shape[1]

    @property
    def background(self) -> np.ndarray:
        """The reads that the centre would hold if it were like its surroundings."""
        return (self.around + HALF_READ) * self.share

    def testable(self, design: Design) -> np.ndarray:
        """Mask the places that have a centre, and a background on both sides."""
        has_background = (design.by_side(self.around) >= FEWEST_AROUND).all(axis=0)
        return np.logical_and(has_background, (self.share > 0).all(axis=0))

    def enrichment(self, design: Design) -> np.ndarray:
        """Return the centre's reads over its background, on each side."""
        reads = design.by_side(self.centre) + HALF_READ
        return reads / design.by_side(self.background)

    def noise(self, design: Design) -> np.ndarray:
        """Return the variance that counting alone gives each map's log enrichment."""
        enrichment = design.by_map(self.enrichment(design))
        return self.copies * (1 + enrichment * self.share) / (enrichment * self.background)
