"""The sampler: Metropolis within Gibbs, with all chains advancing together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from hicsr_plugin import _potts
from hicsr_plugin.mixture.model import NOISE, Lattice, Parameters
from hicsr_plugin.mixture.potts import PottsSampler, gamma_bounds, log_alpha_of
from hicsr_plugin.mixture.regression import Posterior, RegressionSums

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# The most Gibbs sweeps of the labels in one iteration, and between two draws of gamma and alpha.
MOST_SWEEPS, SWEEPS_PER_POTTS_DRAW = 20, 5
# The most that Fisher scoring may move any coordinate. Far from the mode, it overshoots.
LONGEST_STEP = 0.5
# Tau is kept off 0 and 1, because its updates divide by both tau and 1 - tau.
TAU_RANGE = (1e-9, 1 - 1e-6)
# The acceptance rate towards which the step of tau's random walk is adapted.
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
    """A lattice with each chain's labels. No two blocks touch, so threads can update them apart."""

    def __init__(self, lattice: Lattice, chains: int, rng: np.random.Generator) -> None:
        """Start with every pixel labelled as noise."""
        self._kernels, self._labels = lattice.likelihood(), lattice.all_noise(chains)
        self._flat_labels = self._labels.reshape(chains, -1)
        self._label_key, self._zero_key = rng.integers(2**63, size=2).tolist()
        self._sweeps_done = 0

    def draw_labels(
        self, likelihoods: np.ndarray | None, parameters: Parameters, sweeps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Redraw the labels; return the likelihoods, computed if None, and the neighbour counts."""
        if likelihoods is None:
            likelihoods = self._kernels.weigh(parameters.beta, parameters.tau, parameters.phi)
        planes = likelihoods.reshape(*likelihoods.shape[:2], *self._labels.shape[1:])
        prior = parameters.gamma, parameters.log_alpha
        _potts.sweep(planes, self._labels, *prior, self._label_key, self._sweeps_done, sweeps)
        self._sweeps_done += sweeps
        return likelihoods, _potts.neighbour_counts(self._labels, planes.shape[1])

    def tau_log_ratio(
        self, likelihoods: np.ndarray, old: np.ndarray, new: np.ndarray
    ) -> np.ndarray:
        """Return the log likelihood ratio of a new tau to the old one, that of ``likelihoods``."""
        return self._kernels.tau_log_ratio(likelihoods, self._flat_labels, (1 - new) / (1 - old))

    def draw_zeros(
        self, likelihoods: np.ndarray, old_tau: np.ndarray, parameters: Parameters
    ) -> tuple[np.ndarray, np.ndarray, RegressionSums]:
        """Draw the structural zeros; return the labels without them, their number, and the sums."""
        position = self._zero_key, self._sweeps_done
        labels, structural = self._kernels.draw_zeros(
            likelihoods, self._flat_labels, old_tau, parameters.tau, *position
        )
        return labels, structural, self.regression_sums(labels, parameters)

    def regression_sums(self, labels: np.ndarray, parameters: Parameters) -> RegressionSums:
        """Evaluate each component's regression on the pixels that have its label."""
        sums = self._kernels.regression_sums(labels, parameters.beta, parameters.phi)
        return RegressionSums(*sums)


class Chains:
    """Draws labels, ``gamma`` and ``alpha``, structural zeros, ``tau``, ``beta`` and ``phi``."""

    def __init__(
        self,
        blocks: Sequence[Block],
        posterior: Posterior,
        potts: PottsSampler | None,
        start: Parameters,
        rng: np.random.Generator,
        mapper: Mapper,
        on_iteration: Callable[[], object],
    ) -> None:
        """Without a ``potts`` sampler, ``gamma`` and ``alpha`` stay as they start.

        ``mapper`` spreads the blocks over threads, and ``on_iteration`` is called to show progress.
        """
        self._blocks, self._posterior, self._potts = blocks, posterior, potts
        self._rng, self._mapper, self._on_iteration = rng, mapper, on_iteration
        self._vector = posterior.layout.pack(start.beta, start.phi)
        self.current = self._unpacked(start, self._vector)
        self._tau_step, self._iterations = 0.05, 0

    def run(self, iterations: int, accept_all: bool = False) -> Draws:
        """Iterate, and return the draws.

        ``accept_all`` skips the Metropolis test of ``beta`` and ``phi``. The chains then reach a
        mode quickly from far away, but their draws are not from the posterior.
        """
        # Labels mix slowly when gamma nears its critical value, so they then get more sweeps.
        strength = self.current.gamma.mean() / gamma_bounds(self.current.log_alpha.shape[1])[1]
        sweeps = int(np.clip(MOST_SWEEPS * strength**5, 1, MOST_SWEEPS))
        return Draws.joined([self._iterate(sweeps, accept_all) for _ in range(iterations)])

    def _iterate(self, sweeps: int, accept_all: bool) -> Draws:
        self._iterations += 1
        self._on_iteration()
        old_tau = self.current.tau
        likelihoods, pixels = self._draw_labels(sweeps)
        self._walk_tau(likelihoods)
        results = self._map(Block.draw_zeros, likelihoods, old_tau, self.current)
        labels, zeros, sums = zip(*results, strict=True)
        structural = reduce(add, zeros)
        tau = self._rng.beta(1 + structural, 1 + pixels[:, NOISE] - structural)
        self.current = replace(self.current, tau=tau.clip(*TAU_RANGE))
        self._draw_regression(labels, reduce(add, sums), accept_all)
        return Draws(self.current, pixels / pixels.sum(axis=1, keepdims=True), len(pixels))

    def _draw_labels(self, sweeps: int) -> tuple[Sequence[np.ndarray], np.ndarray]:
        """Redraw the labels and their prior in turns, because each holds the other in place.

        Returns each block's likelihoods, and each chain's number of pixels with each label.
        """
        turns = -(-sweeps // SWEEPS_PER_POTTS_DRAW) if self._potts else 1
        likelihoods: Sequence[Any] = [None] * len(self._blocks)
        for _ in range(turns):
            results = self._map(Block.draw_labels, likelihoods, self.current, sweeps // turns)
            likelihoods, by_block = zip(*results, strict=True)
            counts = reduce(add, by_block)
            if self._potts:
                theta = np.column_stack([self.current.gamma, self.current.log_alpha[:, 1:]])
                theta = self._potts.draw(counts, theta, self._rng)
                gamma, log_alpha = theta[:, 0], log_alpha_of(theta)
                self.current = replace(self.current, gamma=gamma, log_alpha=log_alpha)
        return likelihoods, counts.sum(axis=1)

    def _walk_tau(self, likelihoods: Sequence[np.ndarray]) -> None:
        """Take a Metropolis step in ``tau``, with the structural zeros summed out.

        Where means are low, data augmentation alone moves ``tau`` very slowly. The random walk
        is on ``arcsin(sqrt(tau))``. Its step is adapted, by less in each iteration.
        """
        tau = self.current.tau
        angle = np.arcsin(np.sqrt(tau)) + self._tau_step * self._rng.standard_normal(len(tau))
        new = (np.sin(angle) ** 2).clip(*TAU_RANGE)
        ratio = reduce(add, self._map(Block.tau_log_ratio, likelihoods, tau, new))
        accepted = self._accept(ratio + np.log(new * (1 - new) / (tau * (1 - tau))) / 2)
        change = np.exp(2 * (accepted.mean() - TAU_ACCEPTANCE) / self._iterations**0.6)
        self._tau_step = min(self._tau_step * change, 1)
        self.current = replace(self.current, tau=np.where(accepted, new, tau))

    def _draw_regression(
        self, labels: Sequence[np.ndarray], sums: RegressionSums, accept_all: bool
    ) -> None:
        order = np.arange(self._vector.shape[1])
        # The proposal matches the truncated normal best in its first coordinate, so the bounded
        # coordinates are shuffled to give each of them that place at times.
        self._rng.shuffle(order[: len(self._posterior.layout.bounds)])
        value, forward = self._posterior.step(self._vector, sums, order, LONGEST_STEP)
        point, density = forward.draw(self._rng)
        vector = point[:, np.argsort(order)]
        if not accept_all:
            proposed = self._unpacked(self.current, vector)
            sums = reduce(add, self._map(Block.regression_sums, labels, proposed))
            new_value, backward = self._posterior.step(vector, sums, order, LONGEST_STEP)
            ratio = new_value - value + backward.log_density(self._vector[:, order]) - density
            vector = np.where(self._accept(ratio)[:, None], vector, self._vector)
        self._vector, self.current = vector, self._unpacked(self.current, vector)

    def _accept(self, log_ratio: np.ndarray) -> np.ndarray:
        return -self._rng.standard_exponential(len(log_ratio)) < log_ratio

    def _unpacked(self, parameters: Parameters, vector: np.ndarray) -> Parameters:
        beta, phi = self._posterior.layout.unpack(vector)
        return replace(parameters, beta=beta, phi=phi)

    def _map(self, method: Callable[..., Any], own: Sequence[Any], *shared: Any) -> Iterable[Any]:
        """Call a method of every block, with the block's ``own`` value and the ``shared`` ones."""
        return self._mapper(lambda i: method(self._blocks[i], own[i], *shared), range(len(own)))
