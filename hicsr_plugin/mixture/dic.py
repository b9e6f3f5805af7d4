"""The deviance information criterion, with the labels summed out (Li, Yu and Zeng 2020)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, xlogy

from hicsr_plugin.mixture.chains import Draws
from hicsr_plugin.mixture.lattice import Lattice
from hicsr_plugin.mixture.model import Parameters
from hicsr_plugin.mixture.regression import count_term

DRAWS = 48


def deviance(lattices: Sequence[Lattice], draws: Draws) -> float:
    """Return ``-2 * sum over pixels of log sum over k of share[k] * f_k(y)`` at the means."""
    means = draws.parameters.mean(), draws.shares.mean(axis=0, keepdims=True)
    return -2 * sum(float(_log_likelihood(lattice, *means).sum()) for lattice in lattices)


def best_chain(lattices: Sequence[Lattice], draws: Draws) -> tuple[Draws, np.ndarray]:
    """Return the chain of least `deviance`, and every chain's."""
    each = [draws.of_chain(chain) for chain in range(draws.chains)]
    deviances = np.array([deviance(lattices, chain) for chain in each])
    return each[deviances.argmin()], deviances


def effective_parameters(lattices: Sequence[Lattice], draws: Draws) -> float:
    """Return ``trace(information @ posterior covariance)``. DIC is `deviance` plus twice this.

    With the information taken as the pixels' summed outer products of scores, it is the sum of
    the posterior variances of their log likelihoods.
    """
    rows = np.random.default_rng(0).permutation(len(draws.shares))[:DRAWS]
    some = draws.parameters.map(lambda values: values[rows]), draws.shares[rows]
    return sum(
        float(_log_likelihood(lattice, *some).var(axis=0, ddof=1).sum()) for lattice in lattices
    )


def _log_likelihood(lattice: Lattice, parameters: Parameters, shares: np.ndarray) -> np.ndarray:
    """Return it as ``[draw, present pixel]``."""
    present, log_scale = lattice.present.ravel(), np.empty((len(shares), lattice.counts.size))
    weights = lattice.likelihood().weigh(parameters.beta, parameters.tau, parameters.phi, log_scale)
    mixed = (shares[:, None].astype(np.float32) @ weights)[:, 0]
    total = (log_scale + np.log(mixed))[:, present]
    counts, baseline = (
        v.ravel()[present].astype(float) for v in (lattice.counts, lattice.baseline)
    )
    if parameters.phi.any():
        values, inverse = np.unique(counts, return_inverse=True)
        total += count_term(values, parameters.phi[:, None])[:, inverse]
    return total + xlogy(counts, baseline) - gammaln(counts + 1)
