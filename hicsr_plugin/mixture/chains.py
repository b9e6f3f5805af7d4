"""Metropolis within Gibbs, for several chains in step."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add, methodcaller
from typing import Any

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin.mixture.model import NOISE, Lattice, Parameters
from hicsr_plugin.mixture.potts import PottsSampler, gamma_bounds, with_noise
from hicsr_plugin.mixture.regression import Posterior, RegressionSums

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

MOST_SWEEPS, SWEEPS_PER_TURN = 20, 5
LONGEST_STEP = 0.5
TAU_RANGE = (1e-9, 1 - 1e-6)
TAU_ACCEPTANCE = 0.4


@dataclass(frozen=True)
class Draws:
    """Parameters and each component's share of the pixels, iteration by iteration."""

    parameters: Parameters
    shares: np.ndarray
    chains: int

    @classmethod
    def joined(cls, runs: Sequence["Draws"]) -> "Draws":
        """Put runs of the same chains end to end."""
        columns = zip(*(vars(run.parameters).values() for run in runs), strict=True)
        shares = np.concatenate([run.shares for run in runs])
        return cls(Parameters(*map(np.concatenate, columns)), shares, runs[0].chains)

    def __len__(self) -> int:
        """Count the iterations."""
        return len(self.shares) // self.chains

    def after(self, iterations: int) -> "Draws":
        """Leave out the first iterations."""
        return self._rows(slice(iterations * self.chains, None))

    def of_chain(self, chain: int) -> "Draws":
        """Keep one chain."""
        return replace(self._rows(slice(chain, None, self.chains)), chains=1)

    def _rows(self, rows: slice) -> "Draws":
        return Draws(self.parameters.map(lambda v: v[rows]), self.shares[rows], self.chains)


class Block:
    """A lattice with each chain's labels. Blocks do not touch, so threads can share them out."""

    def __init__(self, lattice: Lattice, chains: int, rng: np.random.Generator) -> None:
        """Start from all noise."""
        self._likelihood, self._labels = lattice.likelihood(), lattice.all_noise(chains)
        self._flat_labels = self._labels.reshape(chains, -1)
        self._label_key, self._zero_key = rng.integers(2**63, size=2).tolist()
        self._sweeps = 0

    def draw_labels(self, parameters: Parameters, sweeps: int, reweigh: bool) -> np.ndarray:
        """Redraw the labels and return their census. Reweigh unless only the field has changed."""
        if reweigh:
            self._tau = parameters.tau
            self._weights = self._likelihood.weigh(parameters.beta, self._tau, parameters.phi)
        weights = self._weights.reshape(*self._weights.shape[:2], *self._labels.shape[1:])
        field = parameters.gamma, parameters.log_alpha
        _potts.sweep(weights, self._labels, *field, self._label_key, self._sweeps, sweeps)
        self._sweeps += sweeps
        return _potts.census(self._labels, weights.shape[1])

    def compare_tau(self, other: np.ndarray) -> np.ndarray:
        """Return the log likelihood ratio of another tau, with the structural zeros summed out."""
        shrink = (1 - other) / (1 - self._tau)
        return self._likelihood.compare_tau(self._weights, self._flat_labels, shrink)

    def draw_zeros(self, parameters: Parameters) -> tuple[np.ndarray, RegressionSums]:
        """Draw which zeros of the noise are structural; return their number, and `expand`."""
        taus = self._tau, parameters.tau
        self._members, structural = self._likelihood.draw_zeros(
            self._weights, self._flat_labels, *taus, self._zero_key, self._sweeps
        )
        return structural, self.expand(parameters)

    def expand(self, parameters: Parameters) -> RegressionSums:
        """Evaluate the regression of each pixel on its own component, without structural zeros."""
        return RegressionSums(
            *self._likelihood.expand(self._members, parameters.beta, parameters.phi)
        )


class Chains:
    """Draws labels, ``gamma`` and ``alpha``, structural zeros, ``tau``, ``beta`` and ``phi``."""

    def __init__(
        self,
        blocks: Sequence[Block],
        target: Posterior,
        field: PottsSampler | None,
        start: Parameters,
        rng: np.random.Generator,
        mapper: Mapper,
        tick: Callable[[], object],
    ) -> None:
        """Without a ``field``, ``gamma`` and ``alpha`` stay as they start.

        ``mapper`` shares out the blocks, and ``tick`` is called for each iteration.
        """
        self._blocks, self._target, self._field = blocks, target, field
        self._rng, self._mapper, self._tick = rng, mapper, tick
        self._vector = target.layout.pack(start.beta, start.phi)
        self.current = self._with(start, self._vector)
        self._tau_step, self._iterations = 0.05, 0

    def run(self, iterations: int, climb: bool = False) -> Draws:
        """Iterate. To ``climb`` is to accept every proposal, which nears a mode from far away."""
        # A sweep costs little beside the rest of an iteration, and a strong pull slows labels down.
        pull = self.current.gamma.mean() / gamma_bounds(self.current.log_alpha.shape[1])[1]
        self._sweeps = int(np.clip(MOST_SWEEPS * pull**5, 1, MOST_SWEEPS))
        return Draws.joined([self._iterate(climb) for _ in range(iterations)])

    def _iterate(self, climb: bool) -> Draws:
        self._iterations += 1
        self._tick()
        pixels = self._draw_labels().sum(axis=1)
        self._walk_tau()
        parts = zip(*self._each("draw_zeros", self.current), strict=True)
        structural, sums = (reduce(add, part) for part in parts)
        tau = self._rng.beta(1 + structural, 1 + pixels[:, NOISE] - structural)
        self.current = replace(self.current, tau=tau.clip(*TAU_RANGE))
        self._draw_regression(sums, climb)
        return Draws(self.current, pixels / pixels.sum(axis=1, keepdims=True), len(pixels))

    def _draw_labels(self) -> np.ndarray:
        """Redraw the labels and their prior, which move slowly together, a few times in turn."""
        turns = -(-self._sweeps // SWEEPS_PER_TURN) if self._field else 1
        for turn in range(turns):
            census = self._total("draw_labels", self.current, self._sweeps // turns, turn == 0)
            if self._field:
                theta = self._field.draw(census, self._theta(), self._rng)
                self.current = replace(self.current, gamma=theta[:, 0], log_alpha=with_noise(theta))
        return census

    def _walk_tau(self) -> None:
        """Move ``tau`` with the structural zeros summed out.

        Where means are low, augmentation alone moves ``tau`` very slowly. The walk is on the
        angle whose squared sine is ``tau``, and tunes its step ever less.
        """
        tau = self.current.tau
        angle = np.arcsin(np.sqrt(tau)) + self._tau_step * self._rng.standard_normal(len(tau))
        other = (np.sin(angle) ** 2).clip(*TAU_RANGE)
        ratio = self._total("compare_tau", other)
        accepted = self._accept(ratio + np.log(other * (1 - other) / (tau * (1 - tau))) / 2)
        change = np.exp(2 * (accepted.mean() - TAU_ACCEPTANCE) / self._iterations**0.6)
        self._tau_step = min(self._tau_step * change, 1)
        self.current = replace(self.current, tau=np.where(accepted, other, tau))

    def _draw_regression(self, sums: RegressionSums, climb: bool) -> None:
        order = np.arange(self._vector.shape[1])
        # Only the first bounded coordinate is proposed exactly, so each takes its turn there.
        self._rng.shuffle(order[: len(self._target.layout.bounds)])
        value, forward = self._target.step(self._vector, sums, order, LONGEST_STEP)
        point, density = forward.draw(self._rng)
        vector = point[:, np.argsort(order)]
        if not climb:
            sums = self._total("expand", self._with(self.current, vector))
            new_value, backward = self._target.step(vector, sums, order, LONGEST_STEP)
            ratio = new_value - value + backward.log_density(self._vector[:, order]) - density
            vector = np.where(self._accept(ratio)[:, None], vector, self._vector)
        self._vector, self.current = vector, self._with(self.current, vector)

    def _accept(self, log_ratio: np.ndarray) -> np.ndarray:
        return -self._rng.standard_exponential(len(log_ratio)) < log_ratio

    def _theta(self) -> np.ndarray:
        return np.column_stack([self.current.gamma, self.current.log_alpha[:, 1:]])

    def _with(self, parameters: Parameters, vector: np.ndarray) -> Parameters:
        beta, phi = self._target.layout.unpack(vector)
        return replace(parameters, beta=beta, phi=phi)

    def _each(self, method: str, *arguments: Any) -> Iterable[Any]:
        return self._mapper(methodcaller(method, *arguments), self._blocks)

    def _total(self, method: str, *arguments: Any) -> Any:
        return reduce(add, self._each(method, *arguments))
