"""The Metropolis-Hastings step of ``beta`` and ``phi``: constraints, prior and proposal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import digamma, gammaln, log_ndtr, ndtri_exp

from hicsr_plugin.mixture.model import NOISE

# A normal prior on log phi, as mean and standard deviation.
LOG_PHI_PRIOR = (np.log(0.05), 2.0)


@dataclass(frozen=True)
class Layout:
    """How one vector gives every component's coefficients, on covariates of mean zero.

    It holds the steps from each component's intercept to the next, the noise's intercept, the
    slopes, and last ``log phi`` if there is one. Steps are bounded, so components cannot swap.
    """

    components: int
    terms: int
    contrast: tuple[float, float]
    """The least and the greatest factor from one component to the next."""
    false_signal: int | None
    """The component that has the noise's slopes."""
    overdispersed: bool

    @cached_property
    def matrix(self) -> np.ndarray:
        """The linear map from the vector to the flattened ``beta``."""
        owners = [k for k in range(self.components) if k != self.false_signal]
        slopes = self.terms - 1
        size = self.components + len(owners) * slopes + self.overdispersed
        matrix = np.zeros((self.components, self.terms, size))
        for k in range(self.components):
            matrix[k, 0, :k] = matrix[k, 0, self.components - 1] = 1
            first = self.components + slopes * owners.index(k if k in owners else NOISE)
            matrix[k, 1:, first : first + slopes] = np.eye(slopes)
        return matrix.reshape(-1, size)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The limits of each step between intercepts."""
        return np.tile(np.log(self.contrast), (self.components - 1, 1))

    def unpack(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each chain's ``beta`` and ``phi``."""
        beta = (vector @ self.matrix.T).reshape(len(vector), self.components, self.terms)
        return beta, np.exp(vector[:, -1]) if self.overdispersed else np.zeros(len(vector))

    def pack(self, beta: np.ndarray, phi: np.ndarray) -> np.ndarray:
        """Return the allowed vectors that come nearest to these parameters."""
        vector = beta.reshape(len(beta), -1) @ np.linalg.pinv(self.matrix).T
        vector[:, : len(self.bounds)] = vector[:, : len(self.bounds)].clip(*self.bounds.T)
        if self.overdispersed:
            vector[:, -1] = np.log(phi)
        return vector


@dataclass(frozen=True)
class Normal:
    """The density ``exp(x @ linear - x @ precision @ x / 2)``, which may be flat on some axes."""

    precision: np.ndarray
    linear: np.ndarray

    @classmethod
    def independent(cls, mean: np.ndarray, spread: np.ndarray) -> "Normal":
        """Make one from means and standard deviations; an infinite one gives a flat density."""
        precision = np.broadcast_to(spread, mean.shape).ravel() ** -2.0
        return cls(np.diag(precision), precision * mean.ravel())

    def substitute(self, matrix: np.ndarray, shift: np.ndarray | float = 0.0) -> "Normal":
        """Return the density of ``u``, where ``x = matrix @ u + shift``."""
        linear = self.linear - (self.precision * shift).sum(axis=1)
        return Normal(matrix.T @ self.precision @ matrix, linear @ matrix)

    def __mul__(self, other: "Normal") -> "Normal":
        """Multiply two densities."""
        return Normal(self.precision + other.precision, self.linear + other.linear)


@dataclass(frozen=True)
class RegressionSums:
    """A regression's log likelihood, with its gradient and Fisher information, for each chain.

    Terms that involve the counts and ``phi`` alone are left to the caller.
    """

    value: np.ndarray
    gradient: np.ndarray
    information: np.ndarray
    """For each component, the upper triangle of its matrix."""
    log_phi: np.ndarray
    """The gradient and the information for ``log phi``."""

    def __add__(self, other: "RegressionSums") -> "RegressionSums":
        """Join the sums of two blocks."""
        return RegressionSums(*map(np.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Proposal:
    """A normal for each chain, whose first coordinates are drawn in turn within ``bounds``.

    Where the posterior's mode is at a bound, nearly all draws of a plain normal would be rejected.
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
        """Standardise a coordinate's bounds, mirrored into the lower tail for precision.

        Returns the sign (-1 if mirrored), the log mass under the top, and its share within bounds.
        """
        centre = self.mean[:, index] + (self.root[:, index, :index] * normal[:, :index]).sum(axis=1)
        low, high = (self.bounds[index, :, None] - centre) / self.root[:, index, index]
        log_top = log_ndtr(np.minimum(high, -low))
        share = -np.expm1(log_ndtr(np.minimum(low, -high)) - log_top)
        return np.where(high <= -low, 1, -1), log_top, share


class Posterior:
    """The posterior of the vector, given the labels and the structural zeros."""

    def __init__(self, layout: Layout, prior: Normal, counts: np.ndarray) -> None:
        """Take the prior of the flattened ``beta``, and the counts of all pixels."""
        self.layout, self._prior = layout, prior.substitute(layout.matrix)
        if layout.overdispersed:
            last = np.eye(layout.matrix.shape[1])[-1:]
            self._prior *= Normal.independent(*np.array(LOG_PHI_PRIOR)[:, None]).substitute(last)
            self._counts, self._pixels = np.unique(counts.astype(float), return_counts=True)
        rows = layout.matrix.reshape(layout.components, layout.terms, -1)
        first, second = np.triu_indices(layout.terms)
        halves = np.einsum("kpa,kpb->kpab", rows[:, first], rows[:, second])
        halves[:, first == second] /= 2
        self._to_matrix = (halves + halves.swapaxes(2, 3)).reshape(-1, rows.shape[2] ** 2)

    def step(
        self, vector: np.ndarray, sums: RegressionSums, order: np.ndarray, longest: float = np.inf
    ) -> tuple[np.ndarray, Proposal]:
        """Return the log posterior, and a normal around one step of Fisher scoring from here.

        The proposal's coordinates are taken in this ``order``.
        """
        chains, size = vector.shape
        penalty = vector @ self._prior.precision
        value = sums.value + ((self._prior.linear - penalty / 2) * vector).sum(axis=1)
        gradient = sums.gradient.reshape(chains, -1) @ self.layout.matrix
        gradient += self._prior.linear - penalty
        curvature = (sums.information.reshape(chains, -1) @ self._to_matrix).reshape(-1, size, size)
        # Sums in float32 can leave a matrix that is just short of positive definite.
        curvature = curvature * (1 + 1e-5 * np.eye(size)) + self._prior.precision
        if self.layout.overdispersed:
            counts, shape = self._counts, np.exp(-vector[:, -1:])
            value += count_term(counts, 1 / shape) @ self._pixels
            slope = shape * (digamma(counts + shape) - digamma(shape)) @ self._pixels
            gradient[:, -1] += sums.log_phi[:, 0] - slope
            curvature[:, -1, -1] += sums.log_phi[:, 1]
        covariance = np.linalg.inv(curvature[:, order][:, :, order])
        move = (covariance @ gradient[:, order, None])[..., 0]
        move /= np.maximum(np.abs(move).max(axis=1, keepdims=True) / longest, 1)
        root = np.linalg.cholesky(covariance)
        return value, Proposal(vector[:, order] + move, root, self.layout.bounds)


def count_term(counts: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Return the terms of a negative binomial's log density that have ``phi`` but not the mean."""
    return gammaln(counts + 1 / phi) - gammaln(1 / phi) + counts * np.log(phi)
