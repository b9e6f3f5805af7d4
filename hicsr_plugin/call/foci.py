"""Reduce enriched pixels to one focus each, and test every focus against its background."""

from itertools import product

import numpy as np
from scipy.special import betainc

from hicsr_plugin.call.background import Landscape
from hicsr_plugin.call.dispersion import Dispersion
from hicsr_plugin.maps.band import Neighbourhood

PROFILE = np.array([0.7, 1.0, 0.7], np.float32)
SHIFTS = list(product((-1, 0, 1), repeat=2))
WEIGHTS = np.outer(PROFILE, PROFILE).ravel()
SEPARATION = 2
# The null hypothesis lets a focus be this many times its background, give or take a relative
# error that is larger near the diagonal, where domains are small beside the regions summed.
MARGIN = 1.03
BACKGROUND_ERROR, NEAR_BACKGROUND_ERROR = 0.08, 0.6
LEAST_ENRICHMENT = 1.3
# No pixel counts for more than a focus of this height would plausibly put in it.
TALLEST = 5.0
SUPPORT_P = 0.01

FOCUS = np.dtype(
    [
        ("bin", np.int64),
        ("distance", np.int64),
        ("pvalue", float),
        ("observed", float),
        ("expected", float),
        ("probability", float),
    ]
)


def find_foci(
    land: Landscape, probability: np.ndarray, tested: np.ndarray, dispersion: Dispersion
) -> np.ndarray:
    """Return a `FOCUS` for each peak that is probably signal and has a loop's shape."""
    rows, distances = _peaks(land, tested & (probability >= 0.5))
    counts = _around(land.counts, rows, distances, SHIFTS).astype(float)
    means = _around(land.expected, rows, distances, SHIFTS).astype(float)
    means *= (land.background[rows, distances] / land.expected[rows, distances])[:, None]
    ratio = dispersion.at(land.background[rows, distances])
    error = BACKGROUND_ERROR**2 + (NEAR_BACKGROUND_ERROR / distances) ** 2
    error += ratio / land.support[rows, distances]

    capped = np.minimum(counts, np.maximum(TALLEST * means + 2 * np.sqrt(TALLEST * means), 1))
    # A lone bright pixel is an artefact, so the rest of the focus must stand out without it.
    brightest = ((counts - means) * WEIGHTS).argmax(axis=1)
    rest = WEIGHTS * (np.arange(len(SHIFTS)) != brightest[:, None])
    keep = _tail(capped, means, rest, ratio, error) <= SUPPORT_P
    keep &= counts @ WEIGHTS >= LEAST_ENRICHMENT * (means @ WEIGHTS)

    foci = np.empty(len(rows), FOCUS)
    foci["bin"], foci["distance"] = rows, distances
    foci["pvalue"] = _tail(capped, MARGIN * means, WEIGHTS, ratio, error)
    foci["observed"], foci["expected"] = counts.sum(axis=1), means.sum(axis=1)
    foci["probability"] = probability[rows, distances]
    return foci[keep]


def _peaks(land: Landscape, eligible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eligible pixels that stand out most among those within `SEPARATION`."""
    rows, distances = np.nonzero(eligible)
    reads, mean = (
        _around(b, rows, distances, SHIFTS) @ WEIGHTS for b in (land.counts, land.surround)
    )
    heights = (reads - mean) / np.sqrt(mean + (BACKGROUND_ERROR * mean) ** 2 + 0.5)
    # Ranks break ties, so that a plateau gives one peak.
    ranks = np.zeros(eligible.shape, np.int32)
    ranks[rows, distances] = np.argsort(np.argsort(heights, kind="stable")) + 1
    nearby = list(product(range(-SEPARATION, SEPARATION + 1), repeat=2))
    highest = ranks[rows, distances] == _around(ranks, rows, distances, nearby).max(axis=1)
    return rows[highest], distances[highest]


def _around(
    band: np.ndarray, rows: np.ndarray, distances: np.ndarray, shifts: list[tuple[int, ...]]
) -> np.ndarray:
    """Return a row of neighbours' values for each pixel."""
    around = Neighbourhood(band, SEPARATION)
    return np.stack([around.at(*shift)[rows, distances] for shift in shifts], axis=1)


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
