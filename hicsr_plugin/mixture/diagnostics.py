"""Assess a run: whether its chains have converged, and how well its model fits.

R-hat and the effective sample size follow Vehtari et al. 2021. The deviance information criterion
(DIC) has the labels summed out, as in Li, Yu and Zeng 2020.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, ndtri, xlogy

from hicsr_plugin.mixture.chains import Draws
from hicsr_plugin.mixture.model import Lattice, Parameters
from hicsr_plugin.mixture.regression import count_term

# A run has converged when every parameter's R-hat and effective sample size meet these limits.
LARGEST_R_HAT, LEAST_ESS = 1.05, 200
# The number of draws from which `effective_parameters` is estimated.
DIC_DRAWS = 48


def diagnose(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the split R-hat and the effective sample size of ``[iteration, chain, quantity]``.

    Both are taken on normal scores of ranks. A quantity that never changes gets NaN.
    """
    half = len(draws) // 2
    moves = np.ptp(draws, axis=(0, 1)) > 0
    scores = _normal_scores(np.concatenate([draws[:half], draws[-half:]], axis=1)[..., moves])
    spectrum = np.fft.rfft(scores - scores.mean(axis=0), 2 * half, axis=0)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=0)[:half].mean(axis=1) / half
    within = np.maximum(covariance[0] * half / (half - 1), 1e-12)
    overall = covariance[0] + scores.mean(axis=0).var(axis=0, ddof=1)
    correlation = 1 - (within - covariance) / overall
    # Geyer's monotone sequence: sums of pairs of autocorrelations are kept positive and falling.
    pairs = correlation[: half - 1 : 2] + correlation[1:half:2]
    time = 2 * np.minimum.accumulate(pairs, axis=0).clip(0).sum(axis=0) - 1
    r_hat, size = np.full((2, len(moves)), np.nan)
    r_hat[moves], size[moves] = np.sqrt(overall / within), half * scores.shape[1] / time.clip(1)
    return r_hat, size


def is_converged(r_hat: np.ndarray, size: np.ndarray) -> bool:
    """Return whether every quantity meets both limits."""
    return not ((r_hat > LARGEST_R_HAT) | (size < LEAST_ESS)).any()


def _normal_scores(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(values.shape[0] * values.shape[1], -1)
    ranks = np.empty(flat.shape)
    for column, rank in zip(flat.T, ranks.T, strict=True):
        _, inverse, ties = np.unique(column, return_inverse=True, return_counts=True)
        rank[:] = (np.cumsum(ties) - ties / 2)[inverse]
    return ndtri(ranks / len(flat)).reshape(values.shape)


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
    rows = np.random.default_rng(0).permutation(len(draws.shares))[:DIC_DRAWS]
    some = draws.parameters.map(lambda values: values[rows]), draws.shares[rows]
    return sum(
        float(_log_likelihood(lattice, *some).var(axis=0, ddof=1).sum()) for lattice in lattices
    )


def _log_likelihood(lattice: Lattice, parameters: Parameters, shares: np.ndarray) -> np.ndarray:
    """Return the mixture's log likelihood as ``[draw, present pixel]``."""
    present, log_scale = lattice.present.ravel(), np.empty((len(shares), lattice.counts.size))
    kernels = lattice.likelihood()
    likelihoods = kernels.weigh(parameters.beta, parameters.tau, parameters.phi, log_scale)
    mixed = (shares[:, None].astype(np.float32) @ likelihoods)[:, 0]
    total = (log_scale + np.log(mixed))[:, present]
    counts, baseline = (
        v.ravel()[present].astype(float) for v in (lattice.counts, lattice.baseline)
    )
    if parameters.phi.any():
        values, inverse = np.unique(counts, return_inverse=True)
        total += count_term(values, parameters.phi[:, None])[:, inverse]
    return total + xlogy(counts, baseline) - gammaln(counts + 1)
