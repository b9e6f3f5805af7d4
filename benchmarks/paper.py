"""ZipHiC's simulation study: python -m benchmarks.paper [REPLICATES]."""

import sys
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from hicsr_plugin.core.band import at_second_bin
from hicsr_plugin.core.limits import usable_cores
from hicsr_plugin.core.runner import prefetched
from hicsr_plugin.mixture.fit import Fit, fit_mixture
from hicsr_plugin.mixture.model import Lattice
from hicsr_plugin.mixture.potts import simulate_labels
from hicsr_plugin.mixture.sample import Sample
from hicsr_plugin.mixture.settings import Settings

SIDE, BIN_SIZE = 50, 2000
COVARIATES = ("distance", "gc", "te", "accessibility")
# The true parameters. Each row of BETA has the intercept, then a slope for each covariate.
TAU, GAMMA = 0.3, 0.5
BETA = {
    "noise": (5.0, -0.45, 1.0, -0.2, 0.15),
    "false_signal": (6.1, -0.45, 1.0, -0.2, 0.15),
    "signal": (5.2, -0.3, 2.0, 0.1, 0.05),
}
PRIOR_SD = 1.0


@dataclass(frozen=True)
class Case:
    """The components' shares of the pixels, and the kind of prior."""

    shares: tuple[float, ...]
    fixed_priors: bool

    @property
    def names(self) -> list[str]:
        """The components, lowest first."""
        return list(BETA) if len(self.shares) == 3 else ["noise", "signal"]


CASES = [
    Case(shares, fixed)
    for shares in ((0.7, 0.3), (0.5, 0.5), (0.3, 0.7), (0.5, 0.2, 0.3))
    for fixed in (False, True)
]


def simulate_case(case: Case, rng: np.random.Generator) -> Lattice:
    """Draw covariates for each bin, labels from the Potts prior, and counts for 2,500 pixels."""
    tracks = rng.beta(20, 28, 2 * SIDE), rng.poisson(3, 2 * SIDE), rng.lognormal(5, 0.8, 2 * SIDE)
    pairs = [(t[:SIDE, None] + at_second_bin(t[1:], SIDE, SIDE)) / 2 for t in tracks]
    covariates = [np.log1p(x) for x in (BIN_SIZE * np.arange(1, SIDE + 1), *pairs)]
    blank = Lattice.from_bands(np.zeros((SIDE, SIDE)), np.ones((SIDE, SIDE)), covariates)
    labels = simulate_labels(blank, _potts_parameters(case.shares), 300, int(rng.integers(2**63)))
    means = blank.folds(np.array([BETA[name] for name in case.names]))
    own = blank.to_band(np.choose(labels[0], means, mode="clip"))
    structural = (blank.to_band(labels) == 0) & (rng.random(own.shape) < TAU)
    return Lattice.from_bands(rng.poisson(own) * ~structural, np.ones(own.shape), covariates)


@cache
def _potts_parameters(shares: tuple[float, ...]) -> np.ndarray:
    """Return ``(GAMMA, log alpha[1:])``, with the alpha that gives the labels these shares."""
    square = np.ones((SIDE, SIDE))
    blank, theta = Lattice.from_bands(square, square), np.r_[GAMMA, np.zeros(len(shares) - 1)]
    for key in range(40):
        labels = simulate_labels(blank, np.tile(theta, (20, 1)), 40, key)
        errors = np.log(shares / np.bincount(labels.ravel())[: len(shares)])
        theta[1:] += 0.15 * (errors[1:] - errors[0])
    return theta[None]


def replicate(case: Case, seed: int) -> dict[str, float]:
    """Fit one simulated lattice at default settings, and compare the result with the truth."""
    rng = np.random.default_rng([seed, CASES.index(case)])
    sample = Sample.of([simulate_case(case, rng)], COVARIATES)
    truth = np.array([BETA[name] for name in case.names])
    if not case.fixed_priors:
        chosen, fits = fit_mixture(sample, Settings(components=None), seed)
        fit = next(one for one in fits if len(one.components) == len(truth))
        return _compare(fit, truth) | {"true K": len(chosen.components) == len(truth)}
    # The priors' means miss the truth by their own standard deviation, so they are calibrated.
    guesses = rng.normal(truth, PRIOR_SD)
    priors = {
        (component, name): (guess, PRIOR_SD)
        for component, row in zip(case.names, guesses, strict=True)
        for name, guess in zip(sample.names, row, strict=True)
    }
    return _compare(fit_mixture(sample, Settings(len(truth), priors=priors), seed)[0], truth)


def _compare(fit: Fit, truth: np.ndarray) -> dict[str, float]:
    figures = {"converged": float(fit.converged), "iterations": fit.iterations}
    parameters = fit.draws.parameters
    for name, draws, value in (
        ("beta", fit.reported, truth),
        ("tau", parameters.tau, TAU),
        ("gamma", parameters.gamma, GAMMA),
    ):
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        figures[f"{name} covered"] = np.mean((low <= value) & (value <= high))
        figures[f"{name} error"] = np.abs(draws.mean(axis=0) - value).mean()
    return figures


def main(replicates: int = 200) -> None:
    """Print a row for each case."""
    for case in CASES:
        rows = prefetched(partial(replicate, case), range(replicates), usable_cores())
        figures = (f"{name} {value:.3f}" for name, value in pd.DataFrame(rows).mean().items())
        print(case, ", ".join(figures), flush=True)


if __name__ == "__main__":
    from benchmarks import paper  # Workers must be able to import what they run.

    paper.main(*map(int, sys.argv[1:]))
