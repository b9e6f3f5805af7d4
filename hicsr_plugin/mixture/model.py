"""The mixture's parameters, and what they say of each pixel's label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin.mixture.lattice import Lattice

NOISE = 0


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
    weights = lattice.likelihood().weigh(parameters.beta, parameters.tau, parameters.phi)
    weights = weights.reshape(*weights.shape[:2], *lattice.counts.shape)
    labels, totals = lattice.all_noise(len(weights)), np.zeros_like(weights)
    field = parameters.gamma, parameters.log_alpha
    _potts.sweep(weights, labels, *field, key, 0, burn_in, first_row)
    _potts.sweep(weights, labels, *field, key, burn_in, sweeps, first_row, totals)
    return totals.sum(axis=0) * (lattice.present / np.float32(sweeps * len(weights)))
