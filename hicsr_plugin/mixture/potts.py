"""Draw the Potts prior's parameters given the labels, by approximate Bayesian computation.

The prior's normalising constant is unknown, so its likelihood cannot be evaluated. Fields are
simulated instead, once, at many values of ``theta = (gamma, log alpha[1:])``. For each field, the
``theta`` that maximises its pseudo-likelihood is found, and the error of that is put in a table.
A draw is the same estimate for the chain's labels, less the error of a field that resembles them.
Errors are kept in units of the pseudo-likelihood's curvature, so one table serves any lattice.
"""

from functools import cache

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin.mixture.model import Lattice
from hicsr_plugin.mixture.regression import Proposal

# Normal priors, as mean and standard deviation. Gamma's only keeps the curvature above zero.
GAMMA_PRIOR, ALPHA_PRIOR = (0.5, 2.0), (0.0, 2.0)
# The number of simulated fields, their side in pixels, and the Gibbs sweeps that each one gets.
TABLE_FIELDS, TABLE_SIDE, TABLE_SWEEPS = 6000, 32, 30
# Errors come from this share of the fields, the nearest. One search for them serves several draws.
NEAREST_SHARE, DRAWS_PER_SEARCH = 0.03, 10
NEWTON_STEPS, NEWTON_TOLERANCE = 30, 1e-3  # The limits of `fit_pseudo_likelihood`.


def gamma_bounds(components: int) -> np.ndarray:
    """Return the ends of gamma's flat prior: zero, and the critical value ``log(1 + sqrt(K))``.

    Beyond it the Potts prior is nearly all one label, which would then spread over every empty
    part of a map, and chains would stop mixing. The bound was chosen so that contacts converge on
    the GM12878 map, which they did not with a bound of 1 or 2.
    """
    return np.array([0, np.log1p(components**0.5)])


class PottsSampler:
    """Draws ``theta`` for several chains. A ``gamma`` that is given stays fixed."""

    def __init__(self, components: int, gamma: float | None) -> None:
        """Simulate the table, unless this process already has it."""
        self._statistics, self._errors = _table(components)
        self._free, self._bounds = slice(0 if gamma is None else 1, None), gamma_bounds(components)
        self._draws, self._near = 0, self._errors

    def draw(self, counts: np.ndarray, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the next ``theta`` of each chain, given its labels' `_potts.neighbour_counts`."""
        estimate, root = fit_pseudo_likelihood(counts, theta, self._free)
        if self._draws % DRAWS_PER_SEARCH == 0:
            observed = _statistics(counts, estimate).mean(axis=0)
            gaps = (self._statistics - observed) / self._statistics.std(axis=0)
            nearest = np.argsort((gaps**2).sum(axis=1))
            self._near = self._errors[nearest[: int(NEAREST_SHARE * len(nearest))]]
        self._draws += 1
        near, scale = self._near[:, self._free], np.linalg.inv(root)
        # Each error gets a random sign, so that the table's mean error does not bias the draws.
        signs = 2 * rng.integers(2, size=(len(theta), 1, 1)) - 1
        draws = estimate.copy()
        draws[:, self._free] -= (
            signs * near[rng.integers(len(near), size=(len(theta), 1))] @ scale
        )[:, 0]
        outside = draws[:, 0] != draws[:, 0].clip(*self._bounds)
        if self._free.start == 0 and outside.any():
            # Nearly all draws may be out of bounds, so rejecting them would be too slow. Gamma is
            # redrawn from a truncated normal, and alpha moves by its regression on gamma.
            spread = np.sqrt(((near @ scale[..., :1]) ** 2).mean(axis=1, keepdims=True))
            within = Proposal(estimate[:, :1], spread, self._bounds[None])
            change = (within.draw(rng)[0] - draws[:, :1]) * outside[:, None]
            covariance = (scale[..., :1] * scale).sum(axis=1)
            draws += change * covariance / covariance[:, :1]
        return draws


def fit_pseudo_likelihood(
    counts: np.ndarray, start: np.ndarray, free: slice = slice(0, None)
) -> tuple[np.ndarray, np.ndarray]:
    """Maximise ``prior * product over pixels of P(label | its neighbours)`` by Newton's method.

    Returns ``theta`` and the Cholesky factor of the curvature in its ``free`` part. If gamma ends
    at one of its bounds, both describe the normal that fits best at that bound.
    """
    features, centre, precision = _terms(counts.shape[2])
    theta, estimate, pixels = start.copy(), start.copy(), counts.sum(axis=2, keepdims=True)
    for _ in range(NEWTON_STEPS):
        mass = np.exp(theta @ features.reshape(-1, len(centre)).T).reshape(counts.shape)
        probability = mass / mass.sum(axis=2, keepdims=True)
        centred = features - probability[:, :, None] @ features
        centred = centred.reshape(len(theta), -1, len(centre))
        gradient = (counts.reshape(len(theta), 1, -1) @ centred)[:, 0]
        gradient -= (theta - centre) @ precision
        curvature = (centred * (pixels * probability).reshape(len(theta), -1, 1)).swapaxes(1, 2)
        curvature = (curvature @ centred + precision)[:, free, free]
        inverse = np.linalg.inv(curvature)
        step = (inverse @ gradient[:, free, None])[..., 0]
        estimate[:, free] = theta[:, free] + step
        if free.start == 0:
            excess = estimate[:, :1] - estimate[:, :1].clip(*gamma_bounds(len(centre)))
            step -= excess * inverse[:, 0] / inverse[:, 0, :1]
        size = np.abs(step).max(axis=1, keepdims=True)
        theta[:, free] += step / np.maximum(size, 1)
        # The error that remains after a Newton step is about the square of that step.
        if size.max() ** 2 < NEWTON_TOLERANCE:
            break
    return estimate, np.linalg.cholesky(curvature)


def log_alpha_of(theta: np.ndarray) -> np.ndarray:
    """Return every component's ``log alpha``: ``theta``, with the noise's zero in gamma's place."""
    return theta * (np.arange(theta.shape[-1]) > 0)


def simulate_labels(lattice: Lattice, theta: np.ndarray, sweeps: int, key: int) -> np.ndarray:
    """Draw a field from the Potts prior for each ``theta``, starting from independent labels."""
    labels = lattice.all_noise(len(theta))
    likelihoods = np.ones((*theta.shape, *labels.shape[1:]), np.float32)
    _potts.sweep(likelihoods, labels, np.zeros(len(theta)), log_alpha_of(theta), key, 0, 1)
    _potts.sweep(likelihoods, labels, theta[:, 0], log_alpha_of(theta), key, 1, sweeps)
    return labels


def _statistics(counts: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """Return the statistics that fields are matched on: estimated gamma and the labels' shares."""
    pixels = counts.sum(axis=1)
    return np.c_[estimate[:, 0], pixels[:, 1:] / pixels.sum(axis=1, keepdims=True)]


@cache
def _terms(components: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return what ``theta`` multiplies for each neighbourhood and label, and its prior."""
    neighbours = _potts.neighbourhoods(components)
    features = np.tile(np.eye(components), (len(neighbours), 1, 1))
    features[..., 0] = neighbours
    centre, spread = np.array([GAMMA_PRIOR, *[ALPHA_PRIOR] * (components - 1)]).T
    return features, centre, np.diag(spread**-2)


@cache
def _table(components: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `_statistics` of simulated fields, and their standardised errors."""
    rng = np.random.default_rng(components)
    gamma = rng.uniform(0, gamma_bounds(components)[1], (TABLE_FIELDS, 1))
    # At a high gamma even a small log alpha makes one label vanish, so its range is narrowed there.
    log_alpha = rng.normal(size=(TABLE_FIELDS, components - 1)) * 1.5 * np.exp(-1.5 * gamma)
    theta, square = np.c_[gamma, log_alpha], np.ones((TABLE_SIDE, TABLE_SIDE))
    labels = simulate_labels(Lattice.from_bands(square, square), theta, TABLE_SWEEPS, components)
    counts = _potts.neighbour_counts(labels, components)
    estimates, root = fit_pseudo_likelihood(counts, theta)
    return _statistics(counts, estimates), ((estimates - theta)[:, None] @ root)[:, 0]
