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
from hicsr_plugin.mixture.priors import (
    BaselineBiases,
    ReportedCoefficients,
    empirical_prior,
    wide_prior,
)
from hicsr_plugin.mixture.regression import Layout, Normal, Posterior
from hicsr_plugin.mixture.sample import Sample
from hicsr_plugin.mixture.settings import Settings, component_names

# Iterations of the warm-up: first with all slopes free, then under the model that those chose.
WARM_UP, SETTLING = 80, 20
# A run is checked for convergence after FIRST_ROUND iterations, and whenever it has grown by the
# share GROWTH. The first DISCARDED_SHARE of it is burn-in.
FIRST_ROUND, GROWTH, MOST_ITERATIONS, DISCARDED_SHARE = 150, 0.3, 10_000, 0.25
# A further component must lower DIC by this much, as a needless one can gain a little by chance.
LEAST_DIC_GAIN = 5.0
# Up to this many components are fitted even if DIC has stopped falling.
ALWAYS_TRIED = 4
# A run is not abandoned for its DIC until it has kept this many iterations.
FEWEST_DRAWS_FOR_DIC = 140
# A component is raised if its mean is over this multiple of the average pixel's.
LEAST_RAISED_FOLD = 1.15
# The warm-up runs at least this many chains, so that one of them is likely to find the main mode.
FEWEST_STARTS = 4
# The z score beyond which phi counts as above zero, or two components' slopes as different.
SIGNIFICANT_Z = 3.0
# A chain is taken to be stuck in a local mode if its deviance is this far above the best one's.
LOCAL_MODE_GAP, LOCAL_MODE_GAP_PER_PIXEL = 30.0, 0.005


@dataclass(frozen=True)
class Fit:
    """The posterior for one number of components."""

    components: list[str]
    coefficients: tuple[str, ...]
    draws: Draws
    """Its ``beta`` is on the raw covariates, and leaves out the biases in the baseline."""
    reported: np.ndarray
    """Draws of ``beta`` with the baseline's own biases added."""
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

        Being above the lowest component is not enough, as that may hold only a few depleted pixels.
        """
        return self.levels > LEAST_RAISED_FOLD * (self.shares @ self.levels)

    @cached_property
    def is_signal(self) -> np.ndarray:
        """Which components are raised, and are not false signal."""
        return self.is_raised & [name.startswith("signal") for name in self.components]


@dataclass(frozen=True)
class FitSetup:
    """All that is needed to start chains for one number of components."""

    sample: Sample
    settings: Settings
    components: int
    rng: np.random.Generator
    mapper: Mapper
    on_iteration: Callable[[], object]

    def chains(self, layout: Layout, prior: Normal, start: Parameters) -> Chains:
        """Start chains at these parameters, with labels of their own."""
        lattices, settings = self.sample.blocks, self.settings
        streams = self.rng.spawn(len(lattices))
        blocks = [Block(b, len(start.tau), rng) for b, rng in zip(lattices, streams, strict=True)]
        fixed = settings.gamma is not None and settings.lone_log_odds is not None
        is_drawn = self.components > 1 and not fixed
        potts = PottsSampler(self.components, settings.gamma) if is_drawn else None
        posterior = Posterior(layout, prior, self.sample.counts)
        return Chains(blocks, posterior, potts, start, self.rng, self.mapper, self.on_iteration)


def fit_mixture(
    sample: Sample,
    settings: Settings,
    key: int,
    biases: BaselineBiases | None = None,
    mapper: Mapper = map,
    on_iteration: Callable[[], object] = lambda: None,
) -> tuple[Fit, list[Fit]]:
    """Return the chosen fit, and all that were made.

    To choose, `ALWAYS_TRIED` components and fewer are fitted, and more for as long as DIC falls.
    """
    biases = biases or BaselineBiases.nothing(len(sample.names))
    fits: list[Fit] = []
    dic_to_beat = np.inf
    counts = (
        [settings.components] if settings.components else range(2, settings.most_components + 1)
    )
    # DIC ignores the labels' spatial order, so noise alone is tried only in maps without patches.
    for count in [1, *counts] if settings.may_be_noise and not sample.is_patchy else counts:
        rng = np.random.default_rng([key, count])
        setup = FitSetup(sample, settings, count, rng, mapper, on_iteration)
        fits.append(_fit(setup, biases, dic_to_beat))
        if len(fits) == 1 or fits[-1].dic < dic_to_beat:
            chosen, dic_to_beat = fits[-1], fits[-1].dic - LEAST_DIC_GAIN
        elif count >= ALWAYS_TRIED:
            break
    return chosen, fits


def _fit(setup: FitSetup, biases: BaselineBiases, dic_to_beat: float) -> Fit:
    sample, settings = setup.sample, setup.settings
    layout, prior, start = warm_up(setup, WARM_UP)
    names = component_names(setup.components, layout.false_signal)
    reported = ReportedCoefficients(sample, biases, names, settings.priors or {})
    if settings.priors:
        prior = wide_prior(sample, setup.components) * reported.prior
    chains = setup.chains(layout, prior, start)
    chains.run(SETTLING, accept_all=True)
    draws, iterations = _run(chains, sample, settings, dic_to_beat)
    r_hat, size, converged = _diagnose(draws, sample)
    return Fit(
        names,
        sample.names,
        _on_raw_covariates(draws, sample),
        reported.draw(draws.parameters.beta, setup.rng),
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


def warm_up(setup: FitSetup, iterations: int) -> tuple[Layout, Normal, Parameters]:
    """Run from scattered starts with all slopes free; return the run's layout, prior and starts."""
    settings, start = setup.settings, _scattered_starts(setup)
    terms, overdispersed = start.beta.shape[2], settings.family != "poisson"
    layout = Layout(setup.components, terms, settings.contrast, None, overdispersed)
    chains = setup.chains(
        layout, empirical_prior(start.beta.mean(axis=0), settings.slope_spread), start
    )
    chains.run(iterations // 2, accept_all=True)
    draws = chains.run(iterations - iterations // 2, accept_all=True)

    best, deviances = best_chain(setup.sample.blocks, draws)
    margin = LOCAL_MODE_GAP + LOCAL_MODE_GAP_PER_PIXEL * len(setup.sample.counts)
    kept = np.where(
        deviances > deviances.min() + margin, deviances.argmin(), np.arange(draws.chains)
    )
    phi = best.parameters.phi
    layout = replace(
        layout,
        false_signal=_false_signal(best),
        overdispersed=settings.family == "nb" or bool(phi.mean() > SIGNIFICANT_Z * phi.std()),
    )
    if layout.overdispersed and settings.may_be_noise and not setup.sample.is_patchy:
        # Without patches, a slightly raised component cannot be told from the noise's own tail.
        least = max(np.exp(SIGNIFICANT_Z * phi.mean() ** 0.5), settings.contrast[0])
        layout = replace(layout, contrast=(least, np.inf))
    prior = empirical_prior(best.parameters.beta.mean(axis=0), settings.slope_spread)
    return layout, prior, chains.current.map(lambda values: values[kept[: settings.chains]])


def _scattered_starts(setup: FitSetup) -> Parameters:
    """Place the components around the pooled regression, differently for each chain."""
    settings, sample, rng = setup.settings, setup.sample, setup.rng
    starts = max(settings.chains, FEWEST_STARTS)
    shape = (starts, setup.components)
    steps = rng.uniform(1.5, 3, shape) * sample.residual_sd / setup.components
    levels = steps.clip(*np.log(settings.contrast)).cumsum(axis=1)
    levels -= levels[:, :1]
    # The bulk of the pixels is noise in the first start, and the top component in the last,
    # unless the signal is known to be rare.
    highest = 1 if settings.lone_log_odds is None else 0.1
    beta = np.tile(sample.pooled, (*shape, 1))
    beta[..., 0] += levels - levels[:, -1:] * np.linspace(0.1, highest, starts)[:, None]
    gamma, log_alpha = rng.uniform(0.2, 0.8, starts), np.zeros(shape)
    if setup.components == 1:
        gamma[:] = 0
    elif settings.gamma is not None:
        gamma[:] = settings.gamma
        if settings.lone_log_odds is not None:
            log_alpha[:, 1:] = settings.lone_log_odds + 4 * settings.gamma
    tau, phi = rng.uniform(0.01, 0.3, starts), rng.uniform(0.01, 0.1, starts)
    return Parameters(beta, tau, phi, gamma, log_alpha)


def _false_signal(draws: Draws) -> int | None:
    """Choose the first component above the noise whose slopes agree with it, or else the first."""
    beta = draws.parameters.beta
    if beta.shape[1] < 3:
        return None
    gaps = beta[:, 1:, 1:] - beta[:, [NOISE], 1:]
    squares = (gaps.mean(axis=0) ** 2 / (gaps.var(axis=0) + 1e-30)).sum(axis=1)
    return 1 + int((squares <= SIGNIFICANT_Z**2 * gaps.shape[2]).argmax())


def _run(
    chains: Chains, sample: Sample, settings: Settings, dic_to_beat: float
) -> tuple[Draws, int]:
    """Return the draws that are kept, and the number of iterations made.

    With a component too many, chains may never converge, so a run also ends if its DIC is too high.
    """
    if settings.iterations is not None:
        draws = chains.run(settings.iterations)
        burn_in = settings.iterations // 2 if settings.burn_in is None else settings.burn_in
        return draws.after(burn_in), len(draws)
    draws = chains.run(FIRST_ROUND)
    while True:
        kept = draws.after(int(DISCARDED_SHARE * len(draws)))
        more = min(int(GROWTH * len(draws)), MOST_ITERATIONS - len(draws))
        if not more or _diagnose(kept, sample)[2] or _cannot_win(kept, sample, dic_to_beat):
            return kept, len(draws)
        draws = Draws.joined([draws, chains.run(more)])


def _cannot_win(draws: Draws, sample: Sample, dic_to_beat: float) -> bool:
    if len(draws) < FEWEST_DRAWS_FOR_DIC or dic_to_beat == np.inf:
        return False
    best, deviances = best_chain(sample.blocks, draws)
    return deviances.min() + 2 * effective_parameters(sample.blocks, best) > dic_to_beat


def _on_raw_covariates(draws: Draws, sample: Sample) -> Draws:
    beta = draws.parameters.beta @ sample.to_raw
    return replace(draws, parameters=replace(draws.parameters, beta=beta))


def _diagnose(draws: Draws, sample: Sample) -> tuple[Parameters, Parameters, bool]:
    """Return each parameter's R-hat and effective sample size, and whether all are good enough."""
    results = [
        np.reshape(
            diagnose(values.reshape(len(draws), draws.chains, -1)), (2, 1, *values.shape[1:])
        )
        for values in vars(_on_raw_covariates(draws, sample).parameters).values()
    ]
    r_hat, size = (Parameters(*part) for part in zip(*results, strict=True))
    return r_hat, size, all(is_converged(*result) for result in results)
