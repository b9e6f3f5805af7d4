"""The insulation score of a band and its domain boundaries, as `cooltools insulation` has them.

A bin's diamond is the square of pixels that join the ``window`` bins up to it with the ``window``
bins from it on. Few contacts cross a boundary, so the diamond's mean is low there.
"""

import numpy as np
import pandas as pd

from hicsr_plugin.core.band import outer
from hicsr_plugin.core.expected import IGNORED_DIAGONALS
from hicsr_plugin.core.imports import import_quietly

WINDOW_BINS = 10
# The insulation score needs twice its window in diagonals. The rest make balancing more stable.
KEPT_DIAGONALS = 6 * WINDOW_BINS
# A boundary needs this share of its diamond's pixels to be usable, as in cooltools.
LEAST_USABLE = 0.66


def diamond_sums(band: np.ndarray, window: int = WINDOW_BINS) -> np.ndarray:
    """Return the sum of each bin's diamond, without the first two diagonals."""
    sums = np.zeros(len(band))
    for up in range(min(window, len(band))):
        pixels = band[: len(band) - up, max(up, IGNORED_DIAGONALS) : up + window]
        sums[up:] += pixels.sum(axis=1, dtype=float)
    return sums


def insulation_score(
    band: np.ndarray, weights: np.ndarray, window: int = WINDOW_BINS
) -> pd.DataFrame:
    """Return each bin's ``score`` and the number of usable ``pixels`` in its diamond.

    The score is log2 of the diamond's balanced mean over the median of those means, and is NaN
    where the diamond has no reads. ``weights`` multiply the counts, and are NaN for masked bins.
    """
    band = band[:, : 2 * window - 1]
    factors = outer(np.nan_to_num(weights), *band.shape)
    pixels = diamond_sums(factors > 0, window)
    means = pd.Series(diamond_sums(band * factors, window) / np.where(pixels > 0, pixels, np.nan))
    typical = means.median() if pixels.any() else 0
    score = np.log2(means.where(means > 0) / (typical or np.nan))
    return pd.DataFrame({"score": score, "pixels": pixels})


def boundary_strengths(score: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the prominence of each dip of an `insulation_score`, and NaN for all other bins."""
    strengths = np.full(len(score), np.nan)
    usable = np.flatnonzero(pixels >= LEAST_USABLE * pixels.max(initial=0))
    if np.isfinite(score[usable]).any():
        peaks = import_quietly("cooltools.lib.peaks")
        places, prominences = peaks.find_peak_prominence(-score[usable])
        strengths[usable[places]] = prominences
    return strengths


def are_boundaries(strengths: np.ndarray) -> np.ndarray:
    """Mask the strong dips, which Li's threshold parts from the weak ones."""
    from skimage.filters import threshold_li  # It is slow to import.

    dips = strengths[np.isfinite(strengths)]
    return strengths >= (threshold_li(dips) if len(dips) else np.inf)


def insulation(band: np.ndarray, weights: np.ndarray, window: int = WINDOW_BINS) -> pd.DataFrame:
    """Return a chromosome's `insulation_score` with each bin's ``strength`` and ``is_boundary``."""
    table = insulation_score(band, weights, window)
    strengths = boundary_strengths(table["score"].to_numpy(), table["pixels"].to_numpy())
    return table.assign(strength=strengths, is_boundary=are_boundaries(strengths))
