"""The passes over pixels that one iteration makes, for all chains at once."""

from dataclasses import dataclass

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin.mixture.lattice import Lattice
from hicsr_plugin.mixture.model import Parameters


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
        self._likelihood, self._labels = lattice.likelihood(), lattice.all_noise(chains)
        self._flat_labels = self._labels.reshape(chains, -1)
        self._label_key, self._zero_key = rng.integers(2**63, size=2).tolist()
        self._sweeps = 0

    def draw_labels(self, parameters: Parameters, sweeps: int, reweigh: bool) -> np.ndarray:
        """Redraw the labels and return their census. Reweigh unless only the field has changed."""
        if reweigh:
            self._tau = parameters.tau
            self._weights = self._likelihood.weigh(parameters.beta, self._tau, parameters.phi)
        weights = self._weights.reshape(*self._weights.shape[:2], *self._labels.shape[1:])
        field = parameters.gamma, parameters.log_alpha
        _potts.sweep(weights, self._labels, *field, self._label_key, self._sweeps, sweeps)
        self._sweeps += sweeps
        return _potts.census(self._labels, weights.shape[1])

    def compare_tau(self, other: np.ndarray) -> np.ndarray:
        """Return the log likelihood ratio of another tau, with the structural zeros summed out."""
        shrink = (1 - other) / (1 - self._tau)
        return self._likelihood.compare_tau(self._weights, self._flat_labels, shrink)

    def draw_zeros(self, parameters: Parameters) -> tuple[np.ndarray, Expansion]:
        """Draw which zeros of the noise are structural; return their number, and `expand`."""
        taus = self._tau, parameters.tau
        self._members, structural = self._likelihood.draw_zeros(
            self._weights, self._flat_labels, *taus, self._zero_key, self._sweeps
        )
        return structural, self.expand(parameters)

    def expand(self, parameters: Parameters) -> Expansion:
        """Evaluate the regression of each pixel on its own component, without structural zeros."""
        return Expansion(*self._likelihood.expand(self._members, parameters.beta, parameters.phi))
