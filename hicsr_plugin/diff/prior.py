"""Learn from all places together how large changes are, and where: empirical Bayes.

The prior of a log fold is a mixture of normal components. Component ``k``, centred on ``c[k]``, has
the log weight ``a[k] + t[k] * (signed . b) + |t[k]| * (unsigned . g)``, with ``t = tanh(c / 0.3)``.
Signed clues can favour a gain or a loss, and unsigned ones a change of either kind. All of ``a``,
``b`` and ``g`` are fitted to the maps at hand, so a clue counts only where it has proved to.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from hicsr_plugin.diff.likelihood import GRID, STEPS

_SIZES = np.array([0.1, 0.2, 0.32, 0.48, 0.7, 1.0, 1.5, 2.3])
CENTRES = np.r_[-_SIZES[::-1], 0, _SIZES]
_WIDTHS = 0.02 + 0.2 * np.abs(CENTRES)
COMPONENTS = softmax(-(((GRID - CENTRES[:, None]) / _WIDTHS[:, None]) ** 2) / 2 + np.log(STEPS), 1)
TILTS = np.tanh(CENTRES / 0.3)

# The fit starts as if it had seen this many unchanged places, and this many of each other kind.
# Where noise hides whether many changed a little or few by much, it thus assumes the fewest.
UNCHANGED_PLACES, OTHER_PLACES = 10.0, 0.1
# The prior standard deviation of a clue's effect on the log odds, for one standard deviation of it.
CLUE_SPREAD = 0.7
# However strong its clues, a place keeps this prior chance of being unchanged. So none is called
# without evidence in its own reads. Chosen on the real training maps, and on random parts of them.
DOUBT = 0.2


def fit_prior(likelihood: np.ndarray, signed: np.ndarray, unsigned: np.ndarray) -> np.ndarray:
    """Return each place's prior chance of each step of `GRID`. Clues have a column for a place."""
    fits = likelihood @ COMPONENTS.T + 1e-300
    signed, unsigned = (_standardised(clues) for clues in (signed, unsigned))
    imagined = np.where(CENTRES == 0, UNCHANGED_PLACES, OTHER_PLACES)
    cuts = np.cumsum([len(CENTRES), len(signed)])

    def weights(parameters: np.ndarray) -> np.ndarray:
        base, direction, size = np.split(parameters, cuts)
        tilts = np.outer(direction @ signed, TILTS) + np.outer(size @ unsigned, np.abs(TILTS))
        return softmax(base + tilts, axis=1)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        prior, base, effects = weights(parameters), *np.split(parameters, cuts[:1])
        evidence = (prior * fits).sum(axis=1)
        pull, plain = prior * fits / evidence[:, None] - prior, softmax(base)
        value = np.log(evidence).sum() + imagined @ np.log(plain + 1e-300)
        slopes = np.r_[signed @ pull @ TILTS, unsigned @ pull @ np.abs(TILTS)]
        gradient = np.r_[
            pull.sum(axis=0) + imagined - imagined.sum() * plain, slopes - effects / CLUE_SPREAD**2
        ]
        return effects @ effects / (2 * CLUE_SPREAD**2) - value, -gradient

    start = np.r_[np.log(imagined) / 2, np.zeros(len(signed) + len(unsigned))]
    fitted = weights(minimize(loss, start, jac=True, method="L-BFGS-B").x)
    return ((1 - DOUBT) * fitted + DOUBT * (CENTRES == 0)) @ COMPONENTS


def _standardised(clues: np.ndarray) -> np.ndarray:
    """Centre and scale each row, and cap it so that one odd place cannot decide its own prior."""
    centred = clues - clues.mean(axis=1, keepdims=True)
    return np.clip(centred / (centred.std(axis=1, keepdims=True) + 1e-6), -3, 3)
