"""Reduce enriched pixels to one focus each, and measure every focus against its background."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betainc

from hicsr_plugin.call.background import Landscape
from hicsr_plugin.call.dispersion import Dispersion
from hicsr_plugin.maps.band import patches

PROFILE = np.array([0.7, 1.0, 0.7])
WEIGHTS = np.outer(PROFILE, PROFILE).ravel()
SEPARATION = 2
BACKGROUND_ERROR = 0.08
SUPPORT_P = 0.2
LEAST_ENHANCED_FOLD = 1.1

FOCUS = np.dtype(
    [
        ("bin", np.int64),
        ("distance", np.int64),
        ("pvalue", float),
        ("observed", float),
        ("expected", float),
        ("depth", float),
        ("log_odds", float),
    ]
)


def find_foci(
    land: Landscape, enhanced: np.ndarray, eligible: np.ndarray, dispersion: Dispersion
) -> np.ndarray:
    """Return a `FOCUS`, without its odds, for each peak among the eligible pixels."""
    place = _peaks(land, eligible)
    counts, means, rates = _blocks([land.counts, land.expected, enhanced], place)
    means *= (land.background[place] / land.expected[place])[:, None]
    ratio = dispersion.at(land.background[place])
    error = ratio / land.support[place]

    foci = np.zeros(len(counts), FOCUS)
    foci["bin"], foci["distance"] = place
    foci["pvalue"] = _tail(counts, means, WEIGHTS, ratio, error + BACKGROUND_ERROR**2)
    foci["observed"], foci["expected"] = counts.sum(axis=1), means.sum(axis=1)
    # What the background would be ten bins out, in independent reads, if it fell as 1 / distance.
    foci["depth"] = land.background[place] * place[1] / (10 * ratio)
    # A lone bright pixel is an artefact, so the rest of the focus must stand out without it.
    brightest = ((counts - means) * WEIGHTS).argmax(axis=1)
    rest = WEIGHTS * (np.arange(len(WEIGHTS)) != brightest[:, None])
    supported = _tail(counts, means, rest, ratio, error) <= SUPPORT_P
    return foci[supported & (rates @ WEIGHTS >= LEAST_ENHANCED_FOLD * (means @ WEIGHTS))]


def _peaks(land: Landscape, eligible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eligible pixels that stand out most among those within `SEPARATION`."""
    rows, distances = np.nonzero(eligible)
    reads, mean = _blocks([land.counts, land.background], (rows, distances)) @ WEIGHTS
    heights = (reads - mean) / np.sqrt(mean + (BACKGROUND_ERROR * mean) ** 2 + 0.5)
    # Ranks break ties, so that a plateau gives one peak.
    ranks = np.zeros(eligible.shape, np.int32)
    ranks[rows, distances] = np.argsort(np.argsort(heights, kind="stable")) + 1
    highest = ranks[rows, distances] == patches(ranks, rows, distances, SEPARATION).max(axis=(1, 2))
    return rows[highest], distances[highest]


def _blocks(bands: Sequence[np.ndarray], place: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return, for each band and pixel, the nine values of the 3 x 3 block around it."""
    return np.array([patches(band, *place, 1).reshape(-1, len(WEIGHTS)) for band in bands], float)


def _tail(
    counts: np.ndarray, means: np.ndarray, weights: np.ndarray, ratio: np.ndarray, error: np.ndarray
) -> np.ndarray:
    """Return the chance of a weighted sum of counts at least as large as the one seen.

    Rescaled so that Poisson counts would give it equal mean and variance, the sum is taken as
    negative binomial with mean ``m`` and variance ``ratio * m + error * m^2``.
    """
    tiny = 1e-12
    mean = (means * weights).sum(axis=1) + tiny
    scale = mean / ((means * weights**2).sum(axis=1) + tiny)
    total, mean = (counts * weights).sum(axis=1) * scale + tiny, mean * scale
    size = 1 / ((ratio - 1) / mean + error)
    return betainc(total, size, mean / (mean + size))
