"""Whether chains agree, and how many independent draws they are worth (Vehtari et al. 2021)."""

import numpy as np
from scipy.special import ndtri

LARGEST_R_HAT, LEAST_ESS = 1.05, 200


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
    # Geyer's rule: sums of successive pairs of correlations are positive and fall.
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
