"""The steps of calling contacts on one tile: label its pixels, and weigh what they hold."""

import numpy as np
from scipy.special import betainc, gammainc

from hicsr_plugin.call.design import Design
from hicsr_plugin.call.view import View
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.mixture.lattice import Lattice
from hicsr_plugin.mixture.model import label_probabilities

# Tiles overlap by this much, over which a cut's effect on labels dies away.
SIDE, HALO = 256, 16
LABEL_BURN_IN, LABEL_SWEEPS = 100, 200
PILOT_BURN_IN, PILOT_SWEEPS = 15, 15


def label(pixels: View, design: Design, fit: Fit, key: int, start: int) -> list[np.ndarray]:
    """Return bands of each pixel's probability of being enriched, and of its mean if it is not.

    Regression lines can cross. A signal whose mean is under the background's is no enrichment.
    """
    lattice = pixels.lattice(design)
    planes = label_probabilities(lattice, fit.means, LABEL_BURN_IN, LABEL_SWEEPS, key, start)
    folds, background = _folds(lattice, fit)
    enriched = (planes * (folds > background))[fit.is_signal].sum(axis=0)
    return [np.minimum(lattice.to_band(enriched), 1), pixels.baseline * lattice.to_band(background)]


def background_share(
    pixels: View, design: Design, fit: Fit, key: int, start: int
) -> list[np.ndarray]:
    """Return a band of the share of its reads that each pixel would hold as plain background.

    It is above 1 for a depleted pixel, which would otherwise lower its bins' coverage.
    """
    lattice = pixels.lattice(design)
    planes = label_probabilities(lattice, fit.means, PILOT_BURN_IN, PILOT_SWEEPS, key, start)
    folds, background = _folds(lattice, fit)
    excess = 1 - background / folds
    excess[fit.is_raised] = excess[fit.is_raised].clip(0)
    return [lattice.to_band(1 - (planes * excess).sum(axis=0))]


def p_values(counts: np.ndarray, means: np.ndarray, phi: float) -> np.ndarray:
    """Return the chance of counts at least this large, which must be positive."""
    if phi == 0:
        return gammainc(counts, means)
    return betainc(counts, 1 / phi, phi * means / (1 + phi * means))


def _folds(lattice: Lattice, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's mean over the baseline, and the average of those not raised."""
    folds, weights = lattice.folds(fit.means.beta[0]), (fit.shares + 1e-9) * ~fit.is_raised
    return folds, np.tensordot((weights / weights.sum()).astype(folds.dtype), folds, 1)
