"""The mixture's parameters, and what they say of each pixel's label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin.mixture.lattice import Lattice

NOISE = 0
# These keep exponentials finite, and clear of subnormal numbers, which are slow.
LARGEST_LOG_FOLD, LEAST_LOG_WEIGHT = 30.0, -40.0


@dataclass(frozen=True)
class Parameters:
    """Sets of parameters: the first axis of each array counts chains, or draws.

    Component ``k`` has mean ``m = baseline * exp(beta[k] @ design)`` and variance
    ``m + phi * m^2``: Poisson if ``phi`` is zero, and negative binomial otherwise. A share ``tau``
    of noise pixels are zero whatever their mean. Labels have the prior
    ``exp(gamma * equal pairs of neighbours + sum over pixels of log_alpha[label])``.
    """

    beta: np.ndarray
    tau: np.ndarray
    phi: np.ndarray
    gamma: np.ndarray
    log_alpha: np.ndarray

    @classmethod
    def one(
        cls,
        beta: Sequence[Sequence[float]] | np.ndarray,
        log_alpha: Sequence[float] | np.ndarray,
        gamma: float,
        tau: float = 0.0,
        phi: float = 0.0,
    ) -> "Parameters":
        """Make a single set."""
        return cls(*(np.array([value], float) for value in (beta, tau, phi, gamma, log_alpha)))

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Parameters":
        """Apply a function to every array."""
        return Parameters(*map(function, vars(self).values()))

    def flat(self) -> np.ndarray:
        """Return every number of every set."""
        return np.concatenate([values.ravel() for values in vars(self).values()])

    def mean(self) -> "Parameters":
        """Return the mean of the sets, as a single set."""
        return self.map(lambda values: values.mean(axis=0, keepdims=True))


def log_densities(lattice: Lattice, parameters: Parameters) -> np.ndarray:
    """Return ``log f_k(y)`` as ``[chain, component, pixel]``, before zero inflation.

    A term that is the same for all components, and zero where ``y = 0``, is left out.
    """
    counts = lattice.counts.ravel()
    log_folds = lattice.log_folds(parameters.beta)
    np.clip(log_folds, -LARGEST_LOG_FOLD, LARGEST_LOG_FOLD, out=log_folds)
    penalty = np.exp(log_folds)
    penalty *= lattice.baseline.ravel()
    if parameters.phi.any():
        phi = parameters.phi.astype(counts.dtype)[:, None, None]
        penalty *= phi
        np.log1p(penalty, out=penalty)
        penalty *= counts + 1 / phi
    log_folds *= counts
    log_folds -= penalty
    return log_folds


def evidence(lattice: Lattice, parameters: Parameters) -> np.ndarray:
    """Return each component's likelihood, up to a factor for each pixel that holds reads.

    Noise alone is zero-inflated: ``tau * [y = 0] + (1 - tau) * f_0(y)``.
    """
    weights, empty = log_densities(lattice, parameters), lattice.counts.ravel() == 0
    top = weights.max(axis=1, keepdims=True)
    top *= ~empty
    weights -= top
    np.exp(np.maximum(weights, LEAST_LOG_WEIGHT, out=weights), out=weights)
    tau = parameters.tau.astype(weights.dtype)[:, None]
    weights[:, NOISE] *= 1 - tau
    weights[:, NOISE] += tau * empty
    return weights.astype(np.float32, copy=False).reshape(*weights.shape[:2], *lattice.counts.shape)


def label_probabilities(
    lattice: Lattice,
    parameters: Parameters,
    burn_in: int,
    sweeps: int,
    key: int,
    first_row: int = 0,
) -> np.ndarray:
    """Estimate ``P(z = k | counts, parameters)`` as ``[component, diagonal, row]``.

    Chains start from all noise, so where labels are slow to move the error favours noise.
    """
    weights = evidence(lattice, parameters)
    labels, totals = lattice.all_noise(len(weights)), np.zeros_like(weights)
    field = parameters.gamma, parameters.log_alpha
    _potts.sweep(weights, labels, *field, key, 0, burn_in, first_row)
    _potts.sweep(weights, labels, *field, key, burn_in, sweeps, first_row, totals)
    return totals.sum(axis=0) * (lattice.present / np.float32(sweeps * len(weights)))
