"""Normal proposals that keep some coordinates within bounds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri_exp


@dataclass(frozen=True)
class Proposal:
    """A normal for each chain, whose first coordinates are drawn in turn within ``bounds``.

    A posterior that presses against a bound would reject nearly all of a plain normal's draws.
    """

    mean: np.ndarray
    root: np.ndarray
    """The lower Cholesky factor of the covariance."""
    bounds: np.ndarray
    """The least and the greatest value of each of the first coordinates."""

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a point for each chain, and its `log_density`."""
        normal, log_mass = rng.standard_normal(self.mean.shape), np.zeros(len(self.mean))
        for index in range(len(self.bounds)):
            sign, log_top, share = self._interval(normal, index)
            normal[:, index] = sign * ndtri_exp(log_top + np.log1p(-share * rng.random(len(sign))))
            log_mass += log_top + np.log(share)
        point = self.mean + (self.root @ normal[..., None])[..., 0]
        bounded = point[:, : len(self.bounds)]
        np.clip(bounded, *self.bounds.T, out=bounded)
        return point, self._unbounded(normal) - log_mass

    def log_density(self, point: np.ndarray) -> np.ndarray:
        """Return the log density of a point within the bounds, up to a constant."""
        normal = np.linalg.solve(self.root, (point - self.mean)[..., None])[..., 0]
        density = self._unbounded(normal)
        for index in range(len(self.bounds)):
            _, log_top, share = self._interval(normal, index)
            density -= log_top + np.log(share)
        return density

    def _unbounded(self, normal: np.ndarray) -> np.ndarray:
        return -(normal**2 / 2 + np.log(self.root.diagonal(0, 1, 2))).sum(axis=1)

    def _interval(self, normal: np.ndarray, index: int) -> tuple[np.ndarray, ...]:
        """Standardise one coordinate's bounds, mirrored into the lower tail, which is precise.

        Returns the mirror's sign, the log mass below the interval's top, and its share of that.
        """
        centre = self.mean[:, index] + (self.root[:, index, :index] * normal[:, :index]).sum(axis=1)
        low, high = (self.bounds[index, :, None] - centre) / self.root[:, index, index]
        log_top = log_ndtr(np.minimum(high, -low))
        share = -np.expm1(log_ndtr(np.minimum(low, -high)) - log_top)
        return np.where(high <= -low, 1, -1), log_top, share
