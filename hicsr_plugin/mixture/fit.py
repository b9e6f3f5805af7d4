"""Fit the mixture: warm up, run until the chains agree, and choose the number of components."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hicsr_plugin.mixture.chains import Block, Chains, Draws, Mapper
from hicsr_plugin.mixture.diagnostics import (
    best_chain,
    deviance,
    diagnose,
    effective_parameters,
    is_converged,
)
from hicsr_plugin.mixture.model import NOISE, Parameters
from hicsr_plugin.mixture.potts import PottsSampler
from hicsr_plugin.mixture.priors import BaselineBiases, Reporting, empirical_prior, wide_prior
from hicsr_plugin.mixture.regression import Layout, Normal, Posterior
from hicsr_plugin.mixture.sample import Sample
from hicsr_plugin.mixture.settings import Settings, component_names

WARM_UP, SETTLING = 80, 20
FIRST_ROUND, GROWTH, MOST_ITERATIONS = 150, 0.3, 10_000
DISCARDED_SHARE = 0.25
# A smaller fall in DIC is what chance gives a component that is not there.
LEAST_DIC_GAIN = 5.0
LEAST_RAISED = 1.15
FAIR_TRIAL, ALWAYS_TRIED = 140, 4

FEWEST_STARTS = 4
# In standard deviations: phi must clear zero by this, and slopes that agree differ by less.
CLEAR = 3.0
# A chain whose deviance exceeds the best one's by this much is in a lesser mode.
LESSER_MODE, LESSER_MODE_PER_PIXEL = 30.0, 0.005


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


@dataclass(frozen=True)
class Problem:
    """A sample and the settings, for one number of components."""

    sample: Sample
    settings: Settings
    components: int
    rng: np.random.Generator
    mapper: Mapper
    tick: Callable[[], object]

    def chains(self, layout: Layout, prior: Normal, start: Parameters) -> Chains:
        """Start chains at these parameters, with labels of their own."""
        lattices, settings = self.sample.blocks, self.settings
        streams = self.rng.spawn(len(lattices))
        blocks = [Block(b, len(start.tau), rng) for b, rng in zip(lattices, streams, strict=True)]
        fixed = settings.gamma is not None and settings.lone_log_odds is not None
        field = (
            None if fixed or self.components == 1 else PottsSampler(self.components, settings.gamma)
        )
        target = Posterior(layout, prior, self.sample.counts)
        return Chains(blocks, target, field, start, self.rng, self.mapper, self.tick)


def fit_mixture(
    sample: Sample,
    settings: Settings,
    key: int,
    absorbed: BaselineBiases | None = None,
    mapper: Mapper = map,
    tick: Callable[[], object] = lambda: None,
) -> tuple[Fit, list[Fit]]:
    """Return the chosen fit, and all that were made.

    To choose, `ALWAYS_TRIED` components and fewer are fitted, and more for as long as DIC falls.
    """
    absorbed = absorbed or BaselineBiases.nothing(len(sample.names))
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


def _fit(problem: Problem, absorbed: BaselineBiases, to_beat: float) -> Fit:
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
        deviance(sample.blocks, draws),
        effective_parameters(sample.blocks, draws),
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
    best, deviances = best_chain(sample.blocks, draws)
    return deviances.min() + 2 * effective_parameters(sample.blocks, best) > to_beat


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


def warm_up(problem: Problem, iterations: int) -> tuple[Layout, Normal, Parameters]:
    """Run from scattered starts with all slopes free; return the model and where to go on from."""
    settings, start = problem.settings, _scattered(problem)
    terms, overdispersed = start.beta.shape[2], settings.family != "poisson"
    layout = Layout(problem.components, terms, settings.contrast, None, overdispersed)
    chains = problem.chains(
        layout, empirical_prior(start.beta.mean(axis=0), settings.slope_spread), start
    )
    chains.run(iterations // 2, climb=True)
    draws = chains.run(iterations - iterations // 2, climb=True)

    best, deviances = best_chain(problem.sample.blocks, draws)
    margin = LESSER_MODE + LESSER_MODE_PER_PIXEL * len(problem.sample.counts)
    kept = np.where(
        deviances > deviances.min() + margin, deviances.argmin(), np.arange(draws.chains)
    )
    phi = best.parameters.phi
    layout = replace(
        layout,
        false_signal=_false_signal(best),
        overdispersed=settings.family == "nb" or bool(phi.mean() > CLEAR * phi.std()),
    )
    if layout.overdispersed and settings.may_be_noise and not problem.sample.is_patchy:
        # Without patches, a slightly raised component cannot be told from the noise's own tail.
        least = max(np.exp(CLEAR * phi.mean() ** 0.5), settings.contrast[0])
        layout = replace(layout, contrast=(least, np.inf))
    prior = empirical_prior(best.parameters.beta.mean(axis=0), settings.slope_spread)
    return layout, prior, chains.current.map(lambda values: values[kept[: settings.chains]])


def _scattered(problem: Problem) -> Parameters:
    """Spread the components around the pooled regression, differently for each chain."""
    settings, sample, rng = problem.settings, problem.sample, problem.rng
    starts = max(settings.chains, FEWEST_STARTS)
    shape = (starts, problem.components)
    steps = rng.uniform(1.5, 3, shape) * sample.spread / problem.components
    levels = steps.clip(*np.log(settings.contrast)).cumsum(axis=1)
    levels -= levels[:, :1]
    # The bulk of the pixels is noise in the first start, and the top component in the last,
    # unless the signal is known to be rare.
    highest = 1 if settings.lone_log_odds is None else 0.1
    beta = np.tile(sample.pooled, (*shape, 1))
    beta[..., 0] += levels - levels[:, -1:] * np.linspace(0.1, highest, starts)[:, None]
    gamma, log_alpha = rng.uniform(0.2, 0.8, starts), np.zeros(shape)
    if problem.components == 1:
        gamma[:] = 0
    elif settings.gamma is not None:
        gamma[:] = settings.gamma
        if settings.lone_log_odds is not None:
            log_alpha[:, 1:] = settings.lone_log_odds + 4 * settings.gamma
    tau, phi = rng.uniform(0.01, 0.3, starts), rng.uniform(0.01, 0.1, starts)
    return Parameters(beta, tau, phi, gamma, log_alpha)


def _false_signal(draws: Draws) -> int | None:
    """Choose the lowest raised component whose slopes agree with the noise's, or the lowest."""
    beta = draws.parameters.beta
    if beta.shape[1] < 3:
        return None
    gaps = beta[:, 1:, 1:] - beta[:, [NOISE], 1:]
    squares = (gaps.mean(axis=0) ** 2 / (gaps.var(axis=0) + 1e-30)).sum(axis=1)
    return 1 + int((squares <= CLEAR**2 * gaps.shape[2]).argmax())
