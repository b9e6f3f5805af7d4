"""Normal priors on the coefficients, and the biases that the baseline already holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.mixture.regression import Normal
from hicsr_plugin.mixture.sample import Sample

# Standard deviations of the log mean: at the covariates' centre, and for one of their own.
LEVEL_SPREAD, LEAST_SLOPE_SPREAD = 1.0, 0.25
WIDE = 3.0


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
    return Normal.independent(np.tile(sample.pooled, (components, 1)), np.array(WIDE))


def empirical_prior(beta: np.ndarray, slope_spread: float | None) -> Normal:
    """Learn a prior from the warm-up's estimates: each slope is drawn from one normal for all."""
    mean, spread = np.tile(beta.mean(axis=0), (len(beta), 1)), beta.std(axis=0)
    spread = np.hypot(spread, LEAST_SLOPE_SPREAD)
    if slope_spread is not None:
        mean[:], spread[:] = 0, slope_spread
    mean[:, 0], spread[0] = beta[:, 0], LEVEL_SPREAD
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


class Reporting:
    """Joins the sampler's coefficients to the reported ones, on which a user's priors are set."""

    def __init__(
        self,
        sample: Sample,
        absorbed: BaselineBiases,
        components: Sequence[str],
        priors: Mapping[tuple[str, str], tuple[float, float]],
    ) -> None:
        """Take each listed coefficient's prior mean and standard deviation."""
        places = [(component, name) for component in components for name in sample.names]
        fixed = Normal.independent(*np.array([priors.get(p, (0, np.inf)) for p in places]).T)
        # reported = raw(beta) + absorbed.mean + root @ e, where e is standard normal.
        sizes, axes = np.linalg.eigh(absorbed.covariance)
        self._matrix = np.hstack(
            [
                np.kron(np.eye(len(components)), sample.to_raw.T),
                np.tile(axes * np.sqrt(sizes.clip(0)), (len(components), 1)),
            ]
        )
        self._shift, n = np.tile(absorbed.mean, len(components)), len(places)
        joint = fixed.of(self._matrix, self._shift)
        self._covariance = np.linalg.inv(joint.precision[n:, n:] + np.eye(len(sizes)))
        self._pull, self._cross = joint.pull[n:], joint.precision[:n, n:]
        gain = self._cross @ self._covariance
        self.prior = Normal(
            joint.precision[:n, :n] - gain @ self._cross.T, joint.pull[:n] - gain @ self._pull
        )

    def draw(self, beta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the reported coefficients for draws of the sampler's own."""
        flat = beta.reshape(len(beta), -1)
        error = (self._pull - flat @ self._cross) @ self._covariance
        error += rng.standard_normal(error.shape) @ np.linalg.cholesky(self._covariance).T
        return (np.hstack([flat, error]) @ self._matrix.T + self._shift).reshape(beta.shape)
