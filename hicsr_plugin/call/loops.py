"""The steps of loop calling on one stretch: label its pixels, and find its foci."""

from collections.abc import Sequence

import numpy as np

from hicsr_plugin.call.background import REACH, Landscape
from hicsr_plugin.call.design import Design
from hicsr_plugin.call.dispersion import Dispersion, fit_dispersion
from hicsr_plugin.call.foci import SEPARATION, find_foci
from hicsr_plugin.call.view import View
from hicsr_plugin.mixture.model import Parameters, label_probabilities

SHORTEST_LOOP = 5
# Labels are sampled a little past the distances tested, so that a focus there is whole.
LATTICE_MARGIN = 2
EXTRA_DIAGONALS = 2 * REACH + LATTICE_MARGIN
# Rows for the background, and as many again over which a cut's effect on labels dies away.
HALO = 2 * REACH + SEPARATION
LABEL_BURN_IN, LABEL_SWEEPS = 30, 50
LEAST_PROBABILITY = 0.07
# Loops are too few, and in a shallow map too faint, to settle the Potts prior or their own height.
# These odds leave alpha a little under 1; at 1, whole domains would turn to signal and back.
GAMMA, LONE_LOG_ODDS = 1.2, -4.95
# Unbounded, the signal would fit a few bright artefacts, and leave every loop as noise.
CONTRAST = (1.7, 2.1)
# With freer slopes, the signal of a shallow map can sink below the noise at some distances.
SLOPE_SPREAD = 0.07


def sample_dispersion(sample: Sequence[Landscape]) -> Dispersion:
    """Measure the dispersion of the pixels that are searched for loops."""
    return fit_dispersion((land, tested(land)) for land in sample)


def view(land: Landscape, dispersion: Dispersion, first_bin: int) -> View:
    """Set counts against their local background. ``first_bin`` is the first after the `HALO`."""
    columns = np.s_[:, : land.counts.shape[1] - EXTRA_DIAGONALS + LATTICE_MARGIN]
    background = (land.background * _between(land, LATTICE_MARGIN))[columns]
    return View(land.counts[columns], background, dispersion.at(background), first_bin - HALO)


def label(pixels: View, design: Design, parameters: Parameters, key: int, start: int) -> np.ndarray:
    """Return a band of probabilities for each component. ``start`` counts within the chromosome."""
    lattice = pixels.lattice(design)
    planes = label_probabilities(lattice, parameters, LABEL_BURN_IN, LABEL_SWEEPS, key, start)
    return np.array([lattice.to_band(plane) for plane in planes])


def propose(
    land: Landscape, enhanced: np.ndarray, raised: np.ndarray, dispersion: Dispersion
) -> np.ndarray:
    """Return the foci of a stretch's own rows, given each pixel's chance of not being noise."""
    eligible = _between(land, 0)
    eligible[:, : raised.shape[1]] &= raised >= LEAST_PROBABILITY
    # Beside diagonals that the file lacks, a focus cannot be told from the rise toward them.
    eligible &= np.roll(land.expected.any(axis=0), SEPARATION + 1)
    foci = find_foci(land, enhanced, eligible, dispersion)
    return foci[(foci["bin"] >= HALO) & (foci["bin"] < len(eligible) - HALO)]


def tested(land: Landscape) -> np.ndarray:
    """Mask the covered pixels of a stretch's own rows that lie at a loop's distances."""
    mask = _between(land, 0)
    mask[:HALO] = mask[-HALO:] = False
    return mask


def _between(land: Landscape, margin: int) -> np.ndarray:
    distance = np.arange(land.counts.shape[1])
    inside = (distance >= SHORTEST_LOOP - margin) & (
        distance < len(distance) - EXTRA_DIAGONALS + margin
    )
    return inside & (land.background > 0)
