"""Find the foci of one stretch: peaks above their local background, which may be loops."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from hicsr_plugin.call.design import Design, PixelBlock
from hicsr_plugin.call.loop_model import shape_inputs
from hicsr_plugin.core.background import (
    BACKGROUND_REACH,
    Dispersion,
    LocalBackground,
    fit_dispersion,
)
from hicsr_plugin.core.band import patches
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.genome import Stretch
from hicsr_plugin.core.limits import SHORTEST_LOOP
from hicsr_plugin.mixture.model import NOISE, Parameters, label_probabilities

# Labels are sampled a little past the distances tested, so that a focus at the edge is whole.
LATTICE_MARGIN = 2
# The diagonals that are read beyond the last one tested.
EXTRA_DIAGONALS = 2 * BACKGROUND_REACH + LATTICE_MARGIN
# Of two peaks within this many bins, only the higher is a focus.
SEPARATION = 2
# Rows that are read at each end of a stretch: enough for the background, and as many again so
# that labels do not depend on where the stretch was cut.
HALO = 2 * BACKGROUND_REACH + SEPARATION
LABEL_BURN_IN, LABEL_SWEEPS = 30, 50

# The next five were chosen on simulated maps and on the real training maps.
# A pixel can be a focus if its probability of not being noise is at least this.
LEAST_PROBABILITY = 0.07
# The weight of each pixel in a focus's 3 x 3 block.
WEIGHTS = np.outer([0.7, 1.0, 0.7], [0.7, 1.0, 0.7]).ravel()
# The relative error that a local background has, however many reads it rests on.
BACKGROUND_ERROR = 0.08
# The largest p-value that a block may have without its brightest pixel.
SUPPORT_P = 0.2
# How far a block must stand above its background in the enhanced map.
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


class Candidates(NamedTuple):
    """What the search finds in one stretch before the loop model is asked."""

    foci: np.ndarray
    """A `FOCUS` for each, without its odds. ``bin`` counts from the stretch's first row."""
    shapes: np.ndarray
    """The `shape_inputs` of the foci."""
    probabilities: np.ndarray
    """For each component, the band of its probabilities in the stretch's own rows."""
    tested: np.ndarray
    """The mask of those pixels that could hold a loop."""


def find_candidates(
    fitted: FittedChromosome,
    stretch: Stretch,
    enhanced: np.ndarray,
    dispersion: Dispersion,
    design: Design,
    parameters: Parameters,
    key: int,
) -> Candidates:
    """Label a stretch's pixels with the mixture, find its foci, and describe their shapes.

    Both the search and the fitting of the loop model call this. ``enhanced`` is the enhancer's
    band of the stretch, with `HALO` rows at each end and `EXTRA_DIAGONALS`.
    """
    local = read_with_halo(fitted, stretch, enhanced.shape[1])
    lattice = against_background(local, dispersion, stretch.offset).lattice(design)
    planes = label_probabilities(
        lattice, parameters, LABEL_BURN_IN, LABEL_SWEEPS, key, stretch.start
    )
    probabilities = np.array([lattice.to_band(plane) for plane in planes])
    # The false-signal component can hold foci too. Their shape will say whether they are loops.
    foci = _own_foci(local, enhanced, probabilities[NOISE + 1 :].sum(axis=0), dispersion)
    shapes = shape_inputs(local, enhanced, foci, dispersion)
    foci["bin"] -= HALO
    own = np.s_[..., HALO:-HALO, : probabilities.shape[2]]
    return Candidates(foci, shapes, probabilities[own], _tested(local)[own])


def read_with_halo(fitted: FittedChromosome, stretch: Stretch, width: int) -> LocalBackground:
    """Read a stretch with `HALO` rows at each end, and with its local backgrounds."""
    return fitted.read_with_background(stretch.start - HALO, stretch.stop + HALO, width)


def sample_dispersion(sample: Sequence[LocalBackground]) -> Dispersion:
    """Measure the dispersion of the pixels that are searched for loops."""
    return fit_dispersion((local, _tested(local)) for local in sample)


def against_background(
    local: LocalBackground, dispersion: Dispersion, first_bin: int
) -> PixelBlock:
    """Set counts against their local background. ``first_bin`` is the first after the `HALO`."""
    columns = np.s_[:, : local.counts.shape[1] - EXTRA_DIAGONALS + LATTICE_MARGIN]
    background = (local.background * _at_loop_distances(local, LATTICE_MARGIN))[columns]
    return PixelBlock(
        local.counts[columns], background, dispersion.at(background), first_bin - HALO
    )


def _tested(local: LocalBackground) -> np.ndarray:
    """Mask the covered pixels of a stretch's own rows that lie at a loop's distances."""
    mask = _at_loop_distances(local, 0)
    mask[:HALO] = mask[-HALO:] = False
    return mask


def _at_loop_distances(local: LocalBackground, margin: int) -> np.ndarray:
    distance = np.arange(local.counts.shape[1])
    inside = (distance >= SHORTEST_LOOP - margin) & (
        distance < len(distance) - EXTRA_DIAGONALS + margin
    )
    return inside & (local.background > 0)


def _own_foci(
    local: LocalBackground, enhanced: np.ndarray, raised: np.ndarray, dispersion: Dispersion
) -> np.ndarray:
    """Return the foci of a stretch's own rows, given each pixel's chance of not being noise."""
    eligible = _at_loop_distances(local, 0)
    eligible[:, : raised.shape[1]] &= raised >= LEAST_PROBABILITY
    # Beside diagonals that the file lacks, a focus cannot be told from the rise toward them.
    eligible &= np.roll(local.expected.any(axis=0), SEPARATION + 1)
    foci = _measured_peaks(local, enhanced, eligible, dispersion)
    return foci[(foci["bin"] >= HALO) & (foci["bin"] < len(eligible) - HALO)]


def _measured_peaks(
    local: LocalBackground, enhanced: np.ndarray, eligible: np.ndarray, dispersion: Dispersion
) -> np.ndarray:
    """Return a `FOCUS`, without its odds, for each peak among the eligible pixels."""
    place = _peaks(local, eligible)
    counts, means, rates = _blocks([local.counts, local.expected, enhanced], place)
    means *= (local.background[place] / local.expected[place])[:, None]
    ratio = dispersion.at(local.background[place])
    error = ratio / local.support[place]

    foci = np.zeros(len(counts), FOCUS)
    foci["bin"], foci["distance"] = place
    foci["pvalue"] = _tail_probability(counts, means, WEIGHTS, ratio, error + BACKGROUND_ERROR**2)
    foci["observed"], foci["expected"] = counts.sum(axis=1), means.sum(axis=1)
    # What the background would be ten bins out, in independent reads, if it fell as 1 / distance.
    foci["depth"] = local.background[place] * place[1] / (10 * ratio)
    # A lone bright pixel is an artefact, so the rest of the focus must stand out without it.
    brightest = ((counts - means) * WEIGHTS).argmax(axis=1)
    rest = WEIGHTS * (np.arange(len(WEIGHTS)) != brightest[:, None])
    supported = _tail_probability(counts, means, rest, ratio, error) <= SUPPORT_P
    return foci[supported & (rates @ WEIGHTS >= LEAST_ENHANCED_FOLD * (means @ WEIGHTS))]


def _peaks(local: LocalBackground, eligible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eligible pixels that stand out most among those within `SEPARATION`."""
    rows, distances = np.nonzero(eligible)
    reads, mean = _blocks([local.counts, local.background], (rows, distances)) @ WEIGHTS
    heights = (reads - mean) / np.sqrt(mean + (BACKGROUND_ERROR * mean) ** 2 + 0.5)
    # Ranks break ties, so that a plateau gives one peak.
    ranks = np.zeros(eligible.shape, np.int32)
    ranks[rows, distances] = np.argsort(np.argsort(heights, kind="stable")) + 1
    highest = ranks[rows, distances] == patches(ranks, rows, distances, SEPARATION).max(axis=(1, 2))
    return rows[highest], distances[highest]


def _blocks(bands: Sequence[np.ndarray], place: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return, for each band and pixel, the nine values of the 3 x 3 block around it."""
    return np.array([patches(band, *place, 1).reshape(-1, len(WEIGHTS)) for band in bands], float)


def _tail_probability(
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
