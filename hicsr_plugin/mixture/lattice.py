"""The pixels that the mixture sees, laid out by diagonal for the Potts kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin._mixture import LARGEST_LOG_FOLD, Likelihood


@dataclass(frozen=True)
class Lattice:
    """Counts, baselines and design, each as ``[diagonal, row]`` inside a border of absent pixels.

    A pixel's mean is ``baseline * exp(beta @ design)``. One with a baseline of zero is absent.
    """

    counts: np.ndarray
    baseline: np.ndarray
    design: np.ndarray
    """A plane of ones, then a plane for each covariate."""

    @classmethod
    def from_bands(
        cls, counts: np.ndarray, baseline: np.ndarray, covariates: Sequence[np.ndarray] = ()
    ) -> "Lattice":
        """Lay out bands of one shape, or arrays that broadcast to it."""
        n_rows, width = counts.shape
        planes = np.zeros((3 + len(covariates), width + 2, n_rows + 2), np.float32)
        for plane, band in zip(planes, (counts, baseline, 1, *covariates), strict=True):
            plane[1:-1, 1:-1].T[:] = band
        np.multiply(planes, planes[1] > 0, out=planes)
        return cls(planes[0], planes[1], planes[2:])

    @classmethod
    def joined(cls, parts: Sequence["Lattice"]) -> "Lattice":
        """Put lattices side by side. Their borders keep them from touching."""
        depth = max(len(part.counts) for part in parts)
        stacks = [np.concatenate([[part.counts, part.baseline], part.design]) for part in parts]
        planes = np.concatenate(
            [np.pad(stack, ((0, 0), (0, depth - stack.shape[1]), (0, 0))) for stack in stacks], 2
        )
        return cls(planes[0], planes[1], planes[2:])

    @property
    def present(self) -> np.ndarray:
        """The mask of pixels that take part."""
        return self.baseline > 0

    def likelihood(self) -> Likelihood:
        """Return the kernels that pass over these pixels."""
        return Likelihood(self.counts, self.baseline, self.design)

    def all_noise(self, chains: int) -> np.ndarray:
        """Return labels that put every present pixel in the first component."""
        return np.tile(np.where(self.present, 0, _potts.ABSENT).astype(np.uint8), (chains, 1, 1))

    def folds(self, beta: np.ndarray) -> np.ndarray:
        """Return ``exp(beta @ design)`` for one set of coefficients: a plane for each component."""
        logs = np.tensordot(beta.astype(self.design.dtype), self.design, 1)
        return np.exp(logs.clip(-LARGEST_LOG_FOLD, LARGEST_LOG_FOLD, logs), logs)

    def to_band(self, values: np.ndarray) -> np.ndarray:
        """Return one value for each pixel as a band, without the border."""
        return values.reshape(self.counts.shape)[1:-1, 1:-1].T
