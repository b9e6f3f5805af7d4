"""A smooth curve of reads against distance from the diagonal."""

from functools import lru_cache

import numpy as np
from scipy.ndimage import minimum_filter1d

# The decay is a spline. Each knot lies this many times as far out as the one before.
KNOT_RATIO = 1.3
# The penalties on its changes of slope, and on its departure from 1 / distance.
STIFFNESS, RIDGE = 2.0, 1e-3
NEWTON_STEPS = 50
# Empty outer diagonals mean a cut-off file once the curve predicts this many reads in them.
CUT_OFF_READS = 20.0
# A diagonal with less than this share of its predicted reads is taken to have been filtered out.
STRAY_SHARE = 0.02


def wrapped(distances: np.ndarray, period: int) -> np.ndarray:
    """Return the distances the shorter way round a circle of ``period`` bins; 0 means a line."""
    return np.minimum(distances, period - distances).clip(0) if period else distances


def fit_decay(reads: np.ndarray, exposure: np.ndarray, period: int = 0) -> np.ndarray:
    """Fit ``reads[d] ~ Poisson(exposure[d] * f[d])`` and return ``f``.

    ``log f`` is piecewise linear in ``log d``, with a penalty on changes of slope, so it tends to
    a power law where reads are few. Some files lack diagonals near the main one, or all
    beyond a distance; ``f`` is zero on those.
    """
    if period:
        apart = wrapped(np.arange(len(reads)), period)
        decay = fit_decay(np.bincount(apart, reads), np.bincount(apart, exposure))
        return decay[apart] * (np.arange(len(reads)) < period)
    absent = _left_out(reads, exposure)
    reads, exposure = np.where(absent, 0, reads), np.where(absent, 0, exposure)
    occupied = np.flatnonzero(reads)
    if len(occupied) == 0:
        return np.zeros(len(reads))
    distance = np.arange(len(reads))
    edges = (distance < occupied[0], distance > occupied[-1])
    decay = _fit_curve(reads, np.where(edges[0] | edges[1], 0, exposure))
    for edge in edges:
        if decay[edge] @ exposure[edge] > CUT_OFF_READS:
            absent |= edge
    if exposure[(edges[0] | edges[1]) & ~absent].any():
        decay = _fit_curve(reads, np.where(absent, 0, exposure))
    return np.where(absent, 0, decay)


def _left_out(reads: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Mask diagonals that a filter has emptied, though a stray read may remain on them.

    Contacts fall with distance, and no faster than ``1 / d^2``. Only runs of three diagonals
    that all hold many reads are trusted to show the level.
    """
    level = np.where(reads >= CUT_OFF_READS, reads, 0) / np.maximum(exposure, 1e-30)
    trusted = minimum_filter1d(level, 3, mode="constant")
    farther = np.maximum.accumulate(trusted[::-1])[::-1] * exposure
    absent = (farther > CUT_OFF_READS) & (reads < STRAY_SHARE * farther)

    distance = np.arange(len(reads))
    reach = np.cumsum((exposure / np.maximum(distance, 1) ** 2)[::-1])[::-1]
    predicted, beyond = (trusted * distance**2)[:-2] * reach[2:], np.cumsum(reads[::-1])[::-1][2:]
    cliffs = np.flatnonzero((predicted > CUT_OFF_READS) & (beyond < STRAY_SHARE * predicted))
    return absent | (distance >= min(cliffs + 2, default=len(reads)))


def _fit_curve(reads: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Maximise the penalised likelihood by Newton's method."""
    basis, penalty = _spline(len(reads))
    # The curve is fitted as a departure from 1/d, which it follows where there is nothing to fit.
    power_law = 1 / np.maximum(np.arange(len(reads)), 0.5)
    power_law *= reads.sum() / (power_law @ exposure)
    baseline = power_law * exposure
    coefficients = np.log((reads @ basis + 1) / (baseline @ basis + 1))
    for _ in range(NEWTON_STEPS):
        mean = baseline * np.exp(basis @ coefficients)
        gradient = (reads - mean) @ basis - penalty @ coefficients
        step = np.linalg.solve((basis.T * mean) @ basis + penalty, gradient)
        largest = np.abs(step).max()
        coefficients += step / max(largest, 1)
        if largest < 1e-3:
            break
    return power_law * np.exp(basis @ coefficients)


@lru_cache
def _spline(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return hat functions over log distance, and the penalty on their coefficients."""
    powers = np.arange(np.ceil(np.log(max(width, 8)) / np.log(KNOT_RATIO)) + 1)
    knots = np.log1p(np.unique(np.r_[0, np.round(KNOT_RATIO**powers)]))
    identity = np.eye(len(knots))
    position = np.log1p(np.arange(width))
    basis = np.stack([np.interp(position, knots, hat) for hat in identity], axis=1)
    bends = np.diff(np.diff(identity, axis=0) / np.diff(knots)[:, None], axis=0)
    # The first two diagonals hold ligation artefacts, and need not continue the curve.
    bends[:2] *= 0.1
    return basis, STIFFNESS * bends.T @ bends + RIDGE * identity
