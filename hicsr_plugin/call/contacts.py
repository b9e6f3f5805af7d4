"""The steps of calling contacts on one tile: label its pixels, and pick out the enriched ones."""

import numpy as np
from scipy.special import betainc, gammainc

from hicsr_plugin.call.design import Design
from hicsr_plugin.call.view import View
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.mixture.model import NOISE, label_probabilities

# Tiles overlap by this much, over which a cut's effect on labels dies away.
SIDE, HALO = 256, 16
LABEL_BURN_IN, LABEL_SWEEPS = 100, 200


def label(
    pixels: View, design: Design, fit: Fit, key: int, start: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return bands of each pixel's probability of being enriched, and of its mean as noise.

    Regression lines can cross. A signal whose mean is under the noise's there is no enrichment.
    """
    lattice, parameters = pixels.lattice(design), fit.means
    planes = label_probabilities(lattice, parameters, LABEL_BURN_IN, LABEL_SWEEPS, key, start)
    log_folds = lattice.log_folds(parameters.beta)[0].reshape(planes.shape)
    enriched = (planes * (log_folds > log_folds[NOISE]))[fit.is_signal].sum(axis=0)
    noise = pixels.baseline * np.exp(lattice.to_band(log_folds[NOISE]))
    return np.minimum(lattice.to_band(enriched), 1), noise


def p_values(counts: np.ndarray, means: np.ndarray, phi: float) -> np.ndarray:
    """Return the chance of counts at least this large, which must be positive."""
    if phi == 0:
        return gammainc(counts, means)
    return betainc(counts, 1 / phi, phi * means / (1 + phi * means))
