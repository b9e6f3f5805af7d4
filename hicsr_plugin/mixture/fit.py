"""Fit the mixture: warm up, run until the chains agree, and choose the number of components."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hicsr_plugin.mixture import dic
from hicsr_plugin.mixture.chains import Chains, Draws, Mapper
from hicsr_plugin.mixture.diagnostics import diagnose, is_converged
from hicsr_plugin.mixture.model import Parameters
from hicsr_plugin.mixture.priors import Absorbed, Reporting, wide_prior
from hicsr_plugin.mixture.sample import Sample
from hicsr_plugin.mixture.settings import Settings, component_names
from hicsr_plugin.mixture.warm_up import Problem, warm_up

WARM_UP, SETTLING = 80, 20
FIRST_ROUND, GROWTH, MOST_ITERATIONS = 150, 0.3, 10_000
DISCARDED_SHARE = 0.25
# A smaller fall in DIC is what chance gives a component that is not there.
LEAST_DIC_GAIN = 5.0
LEAST_RAISED = 1.15
FAIR_TRIAL, ALWAYS_TRIED = 140, 4


@dataclass(frozen=True)
class Fit:
    """The posterior for one number of components."""

    components: list[str]
    coefficients: tuple[str, ...]
    draws: Draws
    """Its ``beta`` is on the raw covariates, beside the baseline."""
    reported: np.ndarray
    """Draws of ``beta`` that include what the baseline holds."""
    spreads: np.ndarray
    """The standard deviation of each term over the pixels; NaN for the intercept."""
    levels: np.ndarray
    """Each component's mean over the baseline, at the covariates' average."""
    r_hat: Parameters
    effective_size: Parameters
    converged: bool
    iterations: int
    pixels: int
    deviance: float
    effective_parameters: float

    @property
    def dic(self) -> float:
        """The deviance information criterion; lower is better."""
        return self.deviance + 2 * self.effective_parameters

    @cached_property
    def means(self) -> Parameters:
        """The posterior means."""
        return self.draws.parameters.mean()

    @cached_property
    def shares(self) -> np.ndarray:
        """Each component's share of the pixels."""
        return self.draws.shares.mean(axis=0)

    @cached_property
    def is_raised(self) -> np.ndarray:
        """Which components lie clearly above the average pixel.

        Where the lowest component has caught a few depleted pixels, the next is no enrichment.
        """
        return self.levels > LEAST_RAISED * (self.shares @ self.levels)

    @cached_property
    def is_signal(self) -> np.ndarray:
        """Which components are raised, and are not false signal."""
        return self.is_raised & [name.startswith("signal") for name in self.components]


def fit_mixture(
    sample: Sample,
    settings: Settings,
    key: int,
    absorbed: Absorbed | None = None,
    mapper: Mapper = map,
    tick: Callable[[], object] = lambda: None,
) -> tuple[Fit, list[Fit]]:
    """Return the chosen fit, and all that were made.

    To choose, `ALWAYS_TRIED` components and fewer are fitted, and more for as long as DIC falls.
    """
    absorbed = absorbed or Absorbed.nothing(len(sample.names))
    fits: list[Fit] = []
    to_beat = np.inf
    counts = (
        [settings.components] if settings.components else range(2, settings.most_components + 1)
    )
    # DIC is blind to patches, so noise alone competes only where there are none.
    for count in [1, *counts] if settings.may_be_noise and not sample.is_patchy else counts:
        rng = np.random.default_rng([key, count])
        fits.append(_fit(Problem(sample, settings, count, rng, mapper, tick), absorbed, to_beat))
        if len(fits) == 1 or fits[-1].dic < to_beat:
            chosen, to_beat = fits[-1], fits[-1].dic - LEAST_DIC_GAIN
        elif count >= ALWAYS_TRIED:
            break
    return chosen, fits


def _fit(problem: Problem, absorbed: Absorbed, to_beat: float) -> Fit:
    sample, settings = problem.sample, problem.settings
    layout, prior, start = warm_up(problem, WARM_UP)
    names = component_names(problem.components, layout.false_signal)
    reporting = Reporting(sample, absorbed, names, settings.priors or {})
    if settings.priors:
        prior = wide_prior(sample, problem.components) * reporting.prior
    chains = problem.chains(layout, prior, start)
    chains.run(SETTLING, climb=True)
    draws, iterations = _run(chains, sample, settings, to_beat)
    r_hat, size, converged = _diagnose(draws, sample)
    return Fit(
        names,
        sample.names,
        _raw(draws, sample),
        reporting.draw(draws.parameters.beta, problem.rng),
        np.r_[np.nan, 1 / sample.to_raw.diagonal()[1:]],
        np.exp(draws.parameters.beta[..., 0].mean(axis=0)),
        r_hat,
        size,
        converged,
        iterations,
        len(sample.counts),
        dic.deviance(sample.blocks, draws),
        dic.effective_parameters(sample.blocks, draws),
    )


def _run(chains: Chains, sample: Sample, settings: Settings, to_beat: float) -> tuple[Draws, int]:
    """Return the draws that are kept, and the number of iterations made.

    A component too many never settles, so a run ends once it clearly cannot reach ``to_beat``.
    """
    if settings.iterations is not None:
        draws = chains.run(settings.iterations)
        burn_in = settings.iterations // 2 if settings.burn_in is None else settings.burn_in
        return draws.after(burn_in), len(draws)
    draws = chains.run(FIRST_ROUND)
    while True:
        kept = draws.after(int(DISCARDED_SHARE * len(draws)))
        more = min(int(GROWTH * len(draws)), MOST_ITERATIONS - len(draws))
        if not more or _diagnose(kept, sample)[2] or _is_beaten(kept, sample, to_beat):
            return kept, len(draws)
        draws = Draws.joined([draws, chains.run(more)])


def _is_beaten(draws: Draws, sample: Sample, to_beat: float) -> bool:
    if len(draws) < FAIR_TRIAL or to_beat == np.inf:
        return False
    best, deviances = dic.best_chain(sample.blocks, draws)
    return deviances.min() + 2 * dic.effective_parameters(sample.blocks, best) > to_beat


def _raw(draws: Draws, sample: Sample) -> Draws:
    beta = draws.parameters.beta @ sample.to_raw
    return replace(draws, parameters=replace(draws.parameters, beta=beta))


def _diagnose(draws: Draws, sample: Sample) -> tuple[Parameters, Parameters, bool]:
    """Return each parameter's R-hat and effective sample size, and whether all are good enough."""
    results = [
        np.reshape(
            diagnose(values.reshape(len(draws), draws.chains, -1)), (2, 1, *values.shape[1:])
        )
        for values in vars(_raw(draws, sample).parameters).values()
    ]
    r_hat, size = (Parameters(*part) for part in zip(*results, strict=True))
    return r_hat, size, all(is_converged(*result) for result in results)
