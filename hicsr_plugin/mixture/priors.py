"""Normal priors on the coefficients, and the biases that the baseline already holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.mixture.regression import Normal
from hicsr_plugin.mixture.sample import Sample

# Standard deviations of the empirical prior, for coefficients on standardised covariates.
INTERCEPT_SD, LEAST_SLOPE_SD = 1.0, 0.25
# The standard deviation of `wide_prior`, which covers whatever a user's own priors leave out.
WIDE_SD = 3.0


@dataclass(frozen=True)
class BaselineBiases:
    """The regression of the baseline itself on the raw covariates, and its uncertainty.

    A reported coefficient is the sum of this and the component's own.
    """

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def nothing(cls, terms: int) -> "BaselineBiases":
        """Describe a baseline of ones."""
        return cls(np.zeros(terms), np.zeros((terms, terms)))


def wide_prior(sample: Sample, components: int) -> Normal:
    """Centre every component loosely on the pooled regression."""
    return Normal.independent(np.tile(sample.pooled, (components, 1)), np.array(WIDE_SD))


def empirical_prior(beta: np.ndarray, slope_spread: float | None) -> Normal:
    """Learn a prior from the warm-up's estimates: the components share one for each slope."""
    mean, spread = np.tile(beta.mean(axis=0), (len(beta), 1)), beta.std(axis=0)
    spread = np.hypot(spread, LEAST_SLOPE_SD)
    if slope_spread is not None:
        mean[:], spread[:] = 0, slope_spread
    mean[:, 0], spread[0] = beta[:, 0], INTERCEPT_SD
    return Normal.independent(mean, spread)


def check_names(
    priors: Iterable[tuple[str, str]], components: Sequence[str], coefficients: Sequence[str]
) -> None:
    """Refuse a prior on something that the model does not have."""
    for component, coefficient in priors:
        if component not in components or coefficient not in coefficients:
            raise InputError(
                f"there is a prior for {component} {coefficient}, but the components are "
                f"{', '.join(components)}, and the coefficients are {', '.join(coefficients)}"
            )


class ReportedCoefficients:
    """Maps the sampler's coefficients to the reported ones, and a user's priors the other way."""

    def __init__(
        self,
        sample: Sample,
        biases: BaselineBiases,
        components: Sequence[str],
        priors: Mapping[tuple[str, str], tuple[float, float]],
    ) -> None:
        """Take each listed coefficient's prior mean and standard deviation."""
        places = [(component, name) for component in components for name in sample.names]
        fixed = Normal.independent(*np.array([priors.get(p, (0, np.inf)) for p in places]).T)
        # reported = raw(beta) + biases.mean + root @ e, where e is standard normal.
        sizes, axes = np.linalg.eigh(biases.covariance)
        self._matrix = np.hstack(
            [
                np.kron(np.eye(len(components)), sample.to_raw.T),
                np.tile(axes * np.sqrt(sizes.clip(0)), (len(components), 1)),
            ]
        )
        self._shift, n = np.tile(biases.mean, len(components)), len(places)
        joint = fixed.substitute(self._matrix, self._shift)
        # The `prior` of beta alone is the joint density of beta and e, with e integrated out.
        self._covariance = np.linalg.inv(joint.precision[n:, n:] + np.eye(len(sizes)))
        self._linear, self._cross = joint.linear[n:], joint.precision[:n, n:]
        gain = self._cross @ self._covariance
        self.prior = Normal(
            joint.precision[:n, :n] - gain @ self._cross.T, joint.linear[:n] - gain @ self._linear
        )

    def draw(self, beta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the reported coefficients for draws of the sampler's own."""
        flat = beta.reshape(len(beta), -1)
        error = (self._linear - flat @ self._cross) @ self._covariance
        error += rng.standard_normal(error.shape) @ np.linalg.cholesky(self._covariance).T
        return (np.hstack([flat, error]) @ self._matrix.T + self._shift).reshape(beta.shape)
