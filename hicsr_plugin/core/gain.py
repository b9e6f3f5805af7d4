"""Gain: how many times its reads a raw map would need to be as accurate as an estimate."""

import numpy as np

# The edges, in bins, of the ranges of distance over which the gain is averaged.
STRATA = (2, 4, 8, 16, 32, 64, 128, 160)
WIDTH = STRATA[-1]


def stratum_sums(by_diagonal: np.ndarray) -> np.ndarray:
    """Sum the last axis within each octave of distance, skipping NaN."""
    return np.add.reduceat(np.nan_to_num(by_diagonal[..., :WIDTH]), STRATA[:-1], axis=-1)


def stratum_means(by_diagonal: np.ndarray) -> np.ndarray:
    """Average the last axis within each octave of distance, skipping NaN."""
    return ratio(stratum_sums(by_diagonal), stratum_sums(np.isfinite(by_diagonal).astype(int)))


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide, giving NaN where the divisor is not positive."""
    return top / np.where(bottom > 0, bottom, np.nan)


def gain(raw_errors: np.ndarray, errors: np.ndarray) -> float:
    """Return the geometric mean over strata of the raw map's error over the estimate's."""
    gains = ratio(raw_errors, errors)
    known = gains > 0
    return float(np.exp(np.log(gains[known]).mean())) if known.any() else np.nan
