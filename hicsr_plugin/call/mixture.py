"""ZipHiC's mixture over a background: its parameters' posterior, and each pixel's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincc, gammainccinv

from hicsr_plugin import _potts

NOISE, SIGNAL = 0, 1
# Gamma priors on the rates, as shape and rate. Their means are 1 and 2.
RATE_PRIOR = np.array([[10.0, 10.0], [10.0, 5.0]])
TAU_PRIOR = (1.0, 9.0)
# Signal is at least this many times both the noise and the background, so the two cannot swap.
LEAST_CONTRAST = 1.6


@dataclass(frozen=True)
class Parameters:
    """The mixture's parameters.

    Component ``k`` has mean ``rates[k] * background`` and prior weight ``alpha[k]``. A share
    ``tau`` of noise pixels are zero whatever their mean. ``gamma`` draws neighbours to one label.
    """

    rates: tuple[float, ...] = (1.0, 2.0)
    alpha: tuple[float, ...] = (1.0, 1.0)
    tau: float = 0.01
    gamma: float = 1.2


@dataclass(frozen=True)
class Lattice:
    """Bands of counts and their backgrounds, as float32. Pixels with no background are noise."""

    counts: np.ndarray
    background: np.ndarray

    def evidence(self, parameters: Parameters) -> np.ndarray:
        """Return each pixel's prior weight times likelihood, for each component."""
        rates, alpha = np.array(parameters.rates, float), np.array(parameters.alpha, float)
        return _potts.evidence(self.counts, self.background, rates, alpha, parameters.tau)

    def all_noise(self) -> np.ndarray:
        """Return the labels that a chain starts from."""
        return np.zeros(np.add(self.counts.shape, 2), np.uint8)


def label_probabilities(
    lattice: Lattice,
    parameters: Parameters,
    burn_in: int,
    sweeps: int,
    key: int,
    first_row: int = 0,
) -> np.ndarray:
    """Estimate ``P(z = k | counts, parameters)`` for each pixel and component by Gibbs sampling."""
    weights, labels = lattice.evidence(parameters), lattice.all_noise()
    totals = np.zeros_like(weights)
    _potts.sweep(weights, labels, parameters.gamma, key, 0, burn_in, first_row)
    _potts.sweep(weights, labels, parameters.gamma, key, burn_in, sweeps, first_row, totals)
    return totals / sweeps


def draw_parameters(
    lattice: Lattice, start: Parameters, key: int, strongest: float = np.inf
) -> Iterator[Parameters]:
    """Yield successive Gibbs draws of ``rates`` and ``tau``; ``alpha`` and ``gamma`` stay fixed.

    Given the labels and which zeros are structural, ``tau`` is beta and each rate is gamma.
    The signal's rate stays below ``strongest``.
    """
    rng, labels = np.random.default_rng(key), lattice.all_noise()
    current, index = start, 0
    while True:
        _potts.sweep(lattice.evidence(current), labels, current.gamma, key, index, 1)
        structural, (pixels, reads, exposure) = _potts.tally(
            lattice.counts,
            lattice.background,
            labels,
            np.array(current.rates),
            current.tau,
            key,
            index,
        )
        tau = rng.beta(TAU_PRIOR[0] + structural, TAU_PRIOR[1] + pixels[NOISE])
        shape, rate = RATE_PRIOR.T + np.array([reads, exposure])
        ceiling = current.rates[SIGNAL] / LEAST_CONTRAST
        noise = _truncated_gamma(shape[NOISE], rate[NOISE], 0, ceiling, rng)
        floor = max(noise, 1) * LEAST_CONTRAST
        signal = _truncated_gamma(shape[SIGNAL], rate[SIGNAL], floor, max(strongest, floor), rng)
        current, index = replace(current, rates=(noise, signal), tau=tau), index + 1
        yield current


def _truncated_gamma(
    shape: float, rate: float, low: float, high: float, rng: np.random.Generator
) -> float:
    above_high, above_low = gammaincc(shape, rate * np.array([high, low]))
    if above_high == above_low:
        # The interval lies so far out in a tail that all its mass is at the nearer end.
        return float(np.clip(shape / rate, low, high))
    draw = gammainccinv(shape, rng.uniform(above_high, above_low)) / rate
    return float(np.clip(draw, low, high))
