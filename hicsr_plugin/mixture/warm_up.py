"""The pilot run that settles the family, the false signal and the empirical prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hicsr_plugin.mixture.block import Block
from hicsr_plugin.mixture.chains import Chains, Draws, Mapper
from hicsr_plugin.mixture.dic import best_chain
from hicsr_plugin.mixture.field import FieldSampler
from hicsr_plugin.mixture.model import NOISE, Parameters
from hicsr_plugin.mixture.priors import empirical_prior
from hicsr_plugin.mixture.regression import Layout, Normal, Target
from hicsr_plugin.mixture.sample import Sample
from hicsr_plugin.mixture.settings import Settings

FEWEST_STARTS = 4
# In standard deviations: phi must clear zero by this, and slopes that agree differ by less.
CLEAR = 3.0
# A chain whose deviance exceeds the best one's by this much is in a lesser mode.
LESSER_MODE, LESSER_MODE_PER_PIXEL = 30.0, 0.005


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
            None if fixed or self.components == 1 else FieldSampler(self.components, settings.gamma)
        )
        target = Target(layout, prior, self.sample.counts)
        return Chains(blocks, target, field, start, self.rng, self.mapper, self.tick)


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
