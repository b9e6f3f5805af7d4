"""The mixture's pixels (`Lattice`), its `Parameters`, and the label probabilities they give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin._mixture import LARGEST_LOG_FOLD, Likelihood

NOISE = 0  # The label of the component with the lowest mean.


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
        """Return the compiled likelihood of these pixels."""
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
        """Return all the values in one vector."""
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

    Chains start with every label at noise, so slow mixing tends to understate the signal.
    """
    likelihoods = lattice.likelihood().weigh(parameters.beta, parameters.tau, parameters.phi)
    likelihoods = likelihoods.reshape(*likelihoods.shape[:2], *lattice.counts.shape)
    labels, totals = lattice.all_noise(len(likelihoods)), np.zeros_like(likelihoods)
    prior = parameters.gamma, parameters.log_alpha
    _potts.sweep(likelihoods, labels, *prior, key, 0, burn_in, first_row)
    _potts.sweep(likelihoods, labels, *prior, key, burn_in, sweeps, first_row, totals)
    return totals.sum(axis=0) * (lattice.present / np.float32(sweeps * len(likelihoods)))
