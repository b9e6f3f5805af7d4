"""The passes over pixels that one iteration makes, for all chains at once."""

from dataclasses import dataclass

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin.mixture.lattice import Lattice
from hicsr_plugin.mixture.model import LARGEST_LOG_FOLD, NOISE, Parameters, evidence


@dataclass(frozen=True)
class Expansion:
    """A regression's log likelihood, with its gradient and Fisher information, for each chain.

    Terms that involve the counts and ``phi`` alone are left to the caller.
    """

    value: np.ndarray
    gradient: np.ndarray
    information: np.ndarray
    """For each component, the upper triangle of its matrix."""
    log_phi: np.ndarray
    """The gradient and the information."""

    def __add__(self, other: "Expansion") -> "Expansion":
        """Join the sums of two blocks."""
        return Expansion(*map(np.add, vars(self).values(), vars(other).values()))


class Block:
    """A lattice with each chain's labels. Blocks do not touch, so threads can share them out."""

    def __init__(self, lattice: Lattice, chains: int, rng: np.random.Generator) -> None:
        """Start from all noise."""
        self.lattice, self.labels, self._rng = lattice, lattice.all_noise(chains), rng
        self._key, self._sweeps = int(rng.integers(2**63)), 0
        design = lattice.design.reshape(len(lattice.design), -1)
        self._design = design
        self._products = np.prod(design[np.array(np.triu_indices(len(design)))], axis=0)
        self._counts = lattice.counts.ravel().astype(float)
        self._baseline = lattice.baseline.ravel().astype(float)
        self._zeros = np.flatnonzero((lattice.counts == 0) & lattice.present)

    def draw_labels(self, parameters: Parameters, sweeps: int, reweigh: bool) -> np.ndarray:
        """Redraw the labels and return their census. Reweigh unless only the field has changed."""
        if reweigh:
            self._weights, self._tau = evidence(self.lattice, parameters), parameters.tau[:, None]
        field = parameters.gamma, parameters.log_alpha
        _potts.sweep(self._weights, self.labels, *field, self._key, self._sweeps, sweeps)
        self._sweeps += sweeps
        return _potts.census(self.labels, self._weights.shape[1])

    def compare_tau(self, other: np.ndarray) -> np.ndarray:
        """Return the log likelihood ratio of another tau, with the structural zeros summed out.

        A noise zero has likelihood ``tau + (1 - tau) * f(0)``, and any other count ``1 - tau``.
        """
        is_noise = self.labels.reshape(len(other), -1) == NOISE
        self._is_noise = is_noise.take(self._zeros, 1)
        self._zero_weights = self._weights[:, NOISE].reshape(len(other), -1).take(self._zeros, 1)
        shrink = (1 - other[:, None]) / (1 - self._tau)
        change = (1 / shrink - 1).astype(np.float32) * self._is_noise / self._zero_weights
        ratio = np.log1p(np.maximum(change, -0.9999999, out=change)).sum(axis=1, dtype=float)
        return ratio + np.array([np.count_nonzero(row) for row in is_noise]) * np.log(shrink[:, 0])

    def draw_zeros(self, parameters: Parameters) -> tuple[np.ndarray, Expansion]:
        """Draw which zeros of the noise are structural; return their number, and `expand`.

        A zero is structural with probability ``tau / (tau + (1 - tau) * f(0))``.
        """
        chains, components = parameters.log_alpha.shape
        tau = parameters.tau[:, None]
        shrink = ((1 - tau) / (1 - self._tau)).astype(np.float32)
        weights = (self._zero_weights - self._tau.astype(np.float32)) * shrink
        weights += tau.astype(np.float32)
        weights *= self._rng.random(weights.shape, np.float32)
        structural = self._is_noise & (weights < tau.astype(np.float32))
        members = self.labels.reshape(chains, 1, -1) == np.arange(components, dtype="u1")[:, None]
        used = np.ones((chains, len(self._counts)), bool)
        used[:, self._zeros] = ~structural
        members[:, NOISE] &= used
        self._members = members.astype(self._design.dtype)
        self._own_baseline = self._baseline * used
        return np.count_nonzero(structural, axis=1), self.expand(parameters)

    def expand(self, parameters: Parameters) -> Expansion:
        """Evaluate the regression of each pixel on its own component, without structural zeros."""
        log_folds = self.lattice.log_folds(parameters.beta)
        log_fold = np.einsum("ckn,ckn->cn", log_folds, self._members).astype(float)
        np.clip(log_fold, -LARGEST_LOG_FOLD, LARGEST_LOG_FOLD, out=log_fold)
        value = log_fold @ self._counts
        mean = np.exp(log_fold, out=log_fold)
        mean *= self._own_baseline
        score = self._counts - mean
        log_phi = np.zeros((len(mean), 2))
        if parameters.phi.any():
            phi = parameters.phi
            excess = 1 + phi[:, None] * mean
            score /= excess
            mean /= excess
            log_excess = np.log(excess, out=excess)
            penalty = log_excess.sum(axis=1) / phi
            value -= penalty + log_excess @ self._counts
            log_phi[:, 0] = penalty + score.sum(axis=1)
            log_phi[:, 1] = phi**2 / (2 + phi) * np.einsum("cn,cn->c", mean, mean)
        else:
            value -= mean.sum(axis=1)
        sums = self._sums(score, self._design), self._sums(mean, self._products)
        return Expansion(value, *sums, log_phi)

    def _sums(self, values: np.ndarray, planes: np.ndarray) -> np.ndarray:
        """Sum ``values * plane`` over each component's pixels."""
        own = self._members * values.astype(planes.dtype)[:, None]
        return (own.reshape(-1, own.shape[2]) @ planes.T).reshape(*own.shape[:2], -1).astype(float)
