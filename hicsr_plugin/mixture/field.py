"""Draw the Potts prior's parameters given the labels, by approximate Bayesian computation.

The prior's normalising constant is unknown, so its likelihood cannot be evaluated. Fields are
simulated instead, once, at many values of ``theta = (gamma, log alpha[1:])``. Each is summarised
by the ``theta`` that maximises its pseudo-likelihood. To draw for some labels, one of the fields
with the nearest summaries is picked, and its error is taken off the labels' own summary.
Errors are kept in units of the pseudo-likelihood's curvature, so one table serves any lattice.
"""

from functools import cache

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin.mixture.lattice import Lattice
from hicsr_plugin.mixture.proposal import Proposal

# Gamma's prior is flat within these bounds. Beyond them the Potts prior is nearly all one label,
# which would then spread over every empty part of a map, and chains would stop mixing.
GAMMA_BOUNDS = np.array([0.0, 1.0])
# Normal priors, as mean and standard deviation. Gamma's only keeps the curvature above zero.
GAMMA_PRIOR, ALPHA_PRIOR = (0.5, 2.0), (0.0, 2.0)
TABLE_FIELDS, TABLE_SIDE, TABLE_SWEEPS = 6000, 32, 30
TOLERANCE = 0.03
NEWTON_STEPS = 30
SETTLED = 1e-3


class FieldSampler:
    """Draws ``theta`` for several chains. A ``gamma`` that is given stays fixed."""

    def __init__(self, components: int, gamma: float | None) -> None:
        """Simulate the table, unless this process already has it."""
        self._summaries, self._errors = _table(components)
        self._free = slice(0 if gamma is None else 1, None)
        self._near = self._errors

    def focus(self, theta: np.ndarray) -> None:
        """Keep the `TOLERANCE` share of the table whose summaries are nearest to this one."""
        gaps = (((self._summaries - theta) / self._summaries.std(axis=0)) ** 2).sum(axis=1)
        self._near = self._errors[np.argsort(gaps)[: int(TOLERANCE * len(gaps))]]

    def draw(self, census: np.ndarray, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the next ``theta`` of each chain, given the `_potts.census` of its labels."""
        summary, root = summarise(census, theta, self._free)
        near, scale = self._near[:, self._free], np.linalg.inv(root)
        # Either sign is as likely. Otherwise the table's own mean error would push every draw.
        signs = 2 * rng.integers(2, size=(len(theta), 1, 1)) - 1
        draws = summary.copy()
        draws[:, self._free] -= (
            signs * near[rng.integers(len(near), size=(len(theta), 1))] @ scale
        )[:, 0]
        outside = draws[:, 0] != draws[:, 0].clip(*GAMMA_BOUNDS)
        if self._free.start == 0 and outside.any():
            # Rejection could take for ever. Gamma is drawn again within bounds, and alpha follows.
            covariance = scale.swapaxes(1, 2) @ (near.T @ near / len(near)) @ scale
            within = Proposal(summary[:, :1], covariance[:, :1, :1] ** 0.5, GAMMA_BOUNDS[None])
            change = (within.draw(rng)[0] - draws[:, :1]) * outside[:, None]
            draws += change * covariance[:, 0] / covariance[:, 0, :1]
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
            excess = summary[:, :1] - summary[:, :1].clip(*GAMMA_BOUNDS)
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
    """Return the summaries of simulated fields, and their standardised errors."""
    rng = np.random.default_rng(components)
    gamma = rng.uniform(GAMMA_BOUNDS[0], GAMMA_BOUNDS[1], (TABLE_FIELDS, 1))
    # The stronger the pull between neighbours, the less alpha it takes to empty a class.
    log_alpha = rng.normal(size=(TABLE_FIELDS, components - 1)) * 1.5 * np.exp(-1.5 * gamma)
    theta, square = np.c_[gamma, log_alpha], np.ones((TABLE_SIDE, TABLE_SIDE))
    labels = simulate_labels(Lattice.from_bands(square, square), theta, TABLE_SWEEPS, components)
    summaries, root = summarise(_potts.census(labels, components), theta)
    return summaries, ((summaries - theta)[:, None] @ root)[:, 0]
