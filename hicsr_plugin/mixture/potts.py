"""Draw the Potts prior's parameters given the labels, by approximate Bayesian computation.

The prior's normalising constant is unknown, so its likelihood cannot be evaluated. Fields are
simulated instead, once, at many values of ``theta = (gamma, log alpha[1:])``. Each is summarised
by the ``theta`` that maximises its pseudo-likelihood. To draw for some labels, one of the fields
that are most like them is picked, and its error is taken off the labels' own summary.
Errors are kept in units of the pseudo-likelihood's curvature, so one table serves any lattice.
"""

from functools import cache

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin.mixture.model import Lattice
from hicsr_plugin.mixture.regression import Proposal

# Normal priors, as mean and standard deviation. Gamma's only keeps the curvature above zero.
GAMMA_PRIOR, ALPHA_PRIOR = (0.5, 2.0), (0.0, 2.0)
TABLE_FIELDS, TABLE_SIDE, TABLE_SWEEPS = 6000, 32, 30
TOLERANCE, DRAWS_PER_SEARCH = 0.03, 10
NEWTON_STEPS = 30
SETTLED = 1e-3


def gamma_bounds(components: int) -> np.ndarray:
    """Return the ends of gamma's flat prior: zero, and the critical value ``log(1 + sqrt(K))``.

    Beyond it the Potts prior is nearly all one label, which would then spread over every empty
    part of a map, and chains would stop mixing.
    """
    return np.array([0, np.log1p(components**0.5)])


class PottsSampler:
    """Draws ``theta`` for several chains. A ``gamma`` that is given stays fixed."""

    def __init__(self, components: int, gamma: float | None) -> None:
        """Simulate the table, unless this process already has it."""
        self._traits, self._errors = _table(components)
        self._free, self._bounds = slice(0 if gamma is None else 1, None), gamma_bounds(components)
        self._draws = 0

    def draw(self, census: np.ndarray, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the next ``theta`` of each chain, given the `_potts.census` of its labels."""
        summary, root = summarise(census, theta, self._free)
        if self._draws % DRAWS_PER_SEARCH == 0:
            gaps = (self._traits - _traits(census, summary).mean(axis=0)) / self._traits.std(axis=0)
            nearest = np.argsort((gaps**2).sum(axis=1))
            self._near = self._errors[nearest[: int(TOLERANCE * len(nearest))]]
        self._draws += 1
        near, scale = self._near[:, self._free], np.linalg.inv(root)
        # Either sign is as likely. Otherwise the table's own mean error would push every draw.
        signs = 2 * rng.integers(2, size=(len(theta), 1, 1)) - 1
        draws = summary.copy()
        draws[:, self._free] -= (
            signs * near[rng.integers(len(near), size=(len(theta), 1))] @ scale
        )[:, 0]
        outside = draws[:, 0] != draws[:, 0].clip(*self._bounds)
        if self._free.start == 0 and outside.any():
            # Rejection could take for ever. Gamma is drawn again within bounds, and alpha follows.
            spread = np.sqrt(((near @ scale[..., :1]) ** 2).mean(axis=1, keepdims=True))
            within = Proposal(summary[:, :1], spread, self._bounds[None])
            change = (within.draw(rng)[0] - draws[:, :1]) * outside[:, None]
            follows = (scale[..., :1] * scale).sum(axis=1)
            draws += change * follows / follows[:, :1]
        return draws


def summarise(
    census: np.ndarray, start: np.ndarray, free: slice = slice(0, None)
) -> tuple[np.ndarray, np.ndarray]:
    """Maximise ``prior * product over pixels of P(label | its neighbours)`` by Newton's method.

    Returns ``theta`` and the Cholesky factor of the curvature in its ``free`` part. If gamma ends
    at one of its bounds, both describe the normal that fits best at that bound.
    """
    features, centre, precision = _terms(census.shape[2])
    theta, summary, pixels = start.copy(), start.copy(), census.sum(axis=2, keepdims=True)
    for _ in range(NEWTON_STEPS):
        mass = np.exp(theta @ features.reshape(-1, len(centre)).T).reshape(census.shape)
        chance = mass / mass.sum(axis=2, keepdims=True)
        centred = features - chance[:, :, None] @ features
        centred = centred.reshape(len(theta), -1, len(centre))
        gradient = (census.reshape(len(theta), 1, -1) @ centred)[:, 0]
        gradient -= (theta - centre) @ precision
        curvature = (centred * (pixels * chance).reshape(len(theta), -1, 1)).swapaxes(1, 2)
        curvature = (curvature @ centred + precision)[:, free, free]
        inverse = np.linalg.inv(curvature)
        step = (inverse @ gradient[:, free, None])[..., 0]
        summary[:, free] = theta[:, free] + step
        if free.start == 0:
            excess = summary[:, :1] - summary[:, :1].clip(*gamma_bounds(len(centre)))
            step -= excess * inverse[:, 0] / inverse[:, 0, :1]
        size = np.abs(step).max(axis=1, keepdims=True)
        theta[:, free] += step / np.maximum(size, 1)
        # What a step leaves undone is about its square.
        if size.max() ** 2 < SETTLED:
            break
    return summary, np.linalg.cholesky(curvature)


def with_noise(theta: np.ndarray) -> np.ndarray:
    """Return every component's ``log alpha``; the noise's is zero."""
    return theta * (np.arange(theta.shape[-1]) > 0)


def simulate_labels(lattice: Lattice, theta: np.ndarray, sweeps: int, key: int) -> np.ndarray:
    """Draw a field from the Potts prior for each ``theta``, starting from independent labels."""
    labels = lattice.all_noise(len(theta))
    weights = np.ones((*theta.shape, *labels.shape[1:]), np.float32)
    _potts.sweep(weights, labels, np.zeros(len(theta)), with_noise(theta), key, 0, 1)
    _potts.sweep(weights, labels, theta[:, 0], with_noise(theta), key, 1, sweeps)
    return labels


def _traits(census: np.ndarray, summary: np.ndarray) -> np.ndarray:
    """Return what makes fields alike: the estimate of gamma, and the labels' shares."""
    pixels = census.sum(axis=1)
    return np.c_[summary[:, 0], pixels[:, 1:] / pixels.sum(axis=1, keepdims=True)]


@cache
def _terms(components: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return what ``theta`` multiplies for each kind of surroundings and label, and its prior."""
    neighbours = _potts.surroundings(components)
    features = np.tile(np.eye(components), (len(neighbours), 1, 1))
    features[..., 0] = neighbours
    centre, spread = np.array([GAMMA_PRIOR, *[ALPHA_PRIOR] * (components - 1)]).T
    return features, centre, np.diag(spread**-2)


@cache
def _table(components: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `_traits` of simulated fields, and their standardised errors."""
    rng = np.random.default_rng(components)
    gamma = rng.uniform(0, gamma_bounds(components)[1], (TABLE_FIELDS, 1))
    # The stronger the pull between neighbours, the less alpha it takes to empty a class.
    log_alpha = rng.normal(size=(TABLE_FIELDS, components - 1)) * 1.5 * np.exp(-1.5 * gamma)
    theta, square = np.c_[gamma, log_alpha], np.ones((TABLE_SIDE, TABLE_SIDE))
    labels = simulate_labels(Lattice.from_bands(square, square), theta, TABLE_SWEEPS, components)
    census = _potts.census(labels, components)
    summaries, root = summarise(census, theta)
    return _traits(census, summaries), ((summaries - theta)[:, None] @ root)[:, 0]
