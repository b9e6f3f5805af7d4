"""The adversarial phase: train the noise-fed generator against held-back reads.

Reads are compared with reads. Poisson reads are taken from each draw at the depth of the held-back
ones, so that draws are not taught to imitate the noise of counting.
"""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import layers, ops

from hicsr_plugin.core.expected import IGNORED_DIAGONALS
from hicsr_plugin.networks.batches import Batcher
from hicsr_plugin.networks.device import compiled
from hicsr_plugin.networks.draws import DrawNetwork, draw_features
from hicsr_plugin.networks.enhancer import INPUT_SHAPES
from hicsr_plugin.networks.errors import LEAST_NOISE, ErrorNetwork
from hicsr_plugin.networks.examples import Batch, Examples
from hicsr_plugin.networks.noise import draw_key, log_fold, unit_fields
from hicsr_plugin.networks.objective import (
    AdversarialStep,
    Objective,
    Trainee,
    cross_entropy,
    learning_rate_share,
)
from hicsr_plugin.networks.unet import Generator, Tensor, bin_sums, off_diagonal_total, to_band

# The networks are small, and take these learning rates whatever the generator's was.
DRAW_RATE, DISCRIMINATOR_RATE = 3e-3, 2e-3
# The weight of the discriminator's verdict, beside that of the score of sums.
ADVERSARIAL_WEIGHT = 0.1
# The discriminator sees only this many diagonals, where most of the reads are.
JUDGED_WIDTH, CHANNELS = 64, 16
# Sums are scored over square blocks with sides of 2, 4, 8 and 16 bins.
N_BLOCK_SIZES = 4
# So are the squares of these sides that touch the diagonal, which show how well a bin insulates.
DIAMOND_SIDES = (5, 12)
# Those are scored after balancing. Two steps of this size remove eight ninths of a bin's error.
BALANCING_STEPS = (2 / 3, 2 / 3)


class Contest(NamedTuple):
    """Held-back reads beside those of two draws. All reads are on the scale of the input."""

    by_block: Tensor
    by_bin: Tensor
    mean: Tensor
    relative_variance: Tensor
    noise: Tensor
    """What one read adds to a pixel."""
    real: Tensor
    fields: Tensor
    other_fields: Tensor
    drawn: Tensor
    other_drawn: Tensor


class AdversarialPhase:
    """Trains the draws to pass for held-back reads, before a discriminator and in their sums."""

    name, group = "adversarial", "draws"

    def __init__(
        self,
        networks: tuple[Generator, ErrorNetwork, DrawNetwork],
        discriminator: keras.Model,
        examples: Examples,
        held_out: Sequence[Batch],
        steps: int,
    ) -> None:
        """Train the last of ``networks`` for ``steps``. The other two stay as they are."""
        self._generator, self._errors, self.network = networks
        self.steps, self.draw = steps, examples.draw
        self._discriminator, self._held_out, self._seed = discriminator, held_out, examples.seed
        shapes = [*INPUT_SHAPES, (None,) * 4, (None,) * 4]
        self._forward, self._batcher = compiled(self._estimate_and_draw, shapes), Batcher()
        self._score = Objective(self.network, self._score_of_sums, keras.optimizers.SGD())
        self._adversarial = AdversarialStep(
            Trainee(self.network, self._draw_losses, keras.optimizers.Adam(global_clipnorm=1.0)),
            Trainee(discriminator, self._discriminator_losses, keras.optimizers.Adam(beta_1=0.5)),
        )

    def step(self, batch: Batch, index: int) -> dict[str, float]:
        """Train the discriminator, and then the draws, on one batch."""
        share = learning_rate_share(index, self.steps)
        contest = self._contest(batch, len(self._held_out) + index)
        return self._adversarial.step(contest, share * DRAW_RATE, share * DISCRIMINATOR_RATE)

    def validate(self) -> float:
        """Return the score of sums on the held-out batches, with the same noise each time."""
        contests = (self._contest(batch, index) for index, batch in enumerate(self._held_out))
        return float(np.mean([self._score.measure([contest]) for contest in contests]))

    def variables(self) -> list[keras.Variable]:
        """Return the discriminator's weights and both optimisers' state."""
        return self._adversarial.variables()

    def _contest(self, batch: Batch, index: int) -> Batch:
        """Make two draws of each example, and take reads from them. The result is a `Contest`."""
        target, noise = batch[5:7]
        # To save time, the examples of a batch share their fields.
        fields = [
            np.moveaxis(unit_fields(draw_key(self._seed, number), 0, *target.shape[1:]), 0, -1)
            for number in (2 * index, 2 * index + 1)
        ]
        fields = [np.tile(one, (len(target), 1, 1, 1)) for one in fields]
        parts = self._batcher.map(lambda part: self._forward(*part), [*batch[:4], *fields])
        *estimate, rates, other_rates = map(np.concatenate, zip(*parts, strict=True))
        # A simulated target is a true rate, so reads are taken from it too.
        is_rate, rng = noise == 0, np.random.default_rng([self._seed, index, 1])
        noise = np.where(is_rate, np.float32(LEAST_NOISE), noise)
        simulated, *drawn = (
            noise * rng.poisson(one / noise).astype(np.float32)
            for one in (target * is_rate, rates, other_rates)
        )
        real = np.where(is_rate, simulated, target) * (rates > 0)
        return *estimate, noise, real, *fields, *drawn

    def _estimate_and_draw(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        posterior = self._generator.posterior(inputs[:4])
        variance = self._errors.relative_variance(posterior, inputs[1])
        estimate = [*draw_features(posterior, inputs[1], variance), posterior.mean, variance]
        return estimate + self._rates(estimate, inputs[4:])

    def _rates(self, estimate: Sequence[Tensor], fields: Sequence[Tensor]) -> list[Tensor]:
        """Return a draw for each set of fields, from the first four parts of a `Contest`."""
        amplitudes, (mean, variance) = self.network.amplitudes(estimate[:2]), estimate[2:4]
        noises = (ops.sum(amplitudes * one, axis=-1) for one in fields)
        return [mean * ops.exp(log_fold(ops.log1p(variance), noise)) for noise in noises]

    def _drawn_reads(self, contest: Contest) -> list[Tensor]:
        """Return the reads of both draws, with a gradient, which Poisson counts do not have.

        Each is treated as ``y = m + e * sqrt(m)`` with ``e`` fixed, so ``dy/dm = (y + m) / 2m``.
        """
        both = self._rates(contest, [contest.fields, contest.other_fields])
        reads = []
        for rates, drawn in zip(both, [contest.drawn, contest.other_drawn], strict=True):
            fixed = ops.stop_gradient(rates)
            reads.append(drawn + (rates - fixed) * (drawn + fixed) / (2 * fixed + 1e-9))
        return reads

    def _score_of_sums(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        contest = Contest(*batch)
        return score_of_sums(contest, *self._drawn_reads(contest))

    def _draw_losses(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        contest = Contest(*batch)
        reads = self._drawn_reads(contest)
        verdict = self._verdict(contest, reads[0], True)
        return score_of_sums(contest, *reads) + ADVERSARIAL_WEIGHT * verdict

    def _discriminator_losses(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        contest = Contest(*batch)
        real = self._verdict(contest, contest.real, True)
        return real + self._verdict(contest, contest.drawn, False)

    def _verdict(self, contest: Contest, reads: Tensor, is_real: bool) -> Tensor:
        """Return the discriminator's mean loss over each example's patches that hold pixels."""
        bands = reads, contest.mean, contest.noise * contest.mean, _total_variance(contest)
        reads, mean, counting, total = (band[:, :, :JUDGED_WIDTH] for band in bands)
        residual = 3 * ops.tanh((reads - mean) * ops.rsqrt(total + 1e-9) / 3)
        covered = ops.cast(mean > 0, "float32")
        logits = self._discriminator(ops.stack([residual, counting / (total + 1e-9), covered], -1))
        patch = JUDGED_WIDTH // logits.shape[2]
        share = ops.average_pool(covered[..., None], patch, patch)
        return _weighted_mean(cross_entropy(logits, is_real)[..., 0], share[..., 0])


def build_discriminator(blocks: int) -> keras.Model:
    """Return a network that gives a logit for each patch of ``2 ** blocks`` pixels a side."""
    hidden = inputs = keras.Input((None, None, 3))
    for _ in range(blocks):
        hidden = layers.Conv2D(CHANNELS, 4, 2, "same", activation="leaky_relu")(hidden)
    return keras.Model(inputs, layers.Dense(1, kernel_initializer="zeros")(hidden))


def score_of_sums(contest: Contest, drawn: Tensor, other: Tensor) -> Tensor:
    """Return each example's continuous ranked probability score, for sums over blocks and rows.

    For sums ``x`` and ``x'`` of two draws' reads, and ``y`` of the real ones, the score is
    ``(|x - y| + |x' - y| - |x - x'|) / 2``. Its mean is least when ``x`` is distributed as ``y``
    is. Each sum is in units of the standard deviation that it would have with independent pixels.
    """
    errors, total = [drawn - contest.real, other - contest.real], _total_variance(contest)
    sums = [_sums(error, _balanced(error, contest.mean)) for error in errors]
    scores = []
    for first, second, variance in zip(*sums, _sums(total, total), strict=True):
        score = (ops.abs(first) + ops.abs(second) - ops.abs(first - second)) / 2
        # Sums near the diagonal are few, so they are given more weight.
        weight = ops.cast(variance > 0, "float32") / (np.arange(variance.shape[2], dtype="f4") + 3)
        scores.append(_weighted_mean(score * ops.rsqrt(variance + 1e-9), weight))
    return sum(scores) / len(scores)


def merge_pairs(band: Tensor) -> Tensor:
    """Merge each pair of bins, as `core.band.coarsen` does for arrays."""
    _, n_rows, width = band.shape
    pairs = ops.reshape(band, (-1, n_rows // 2, 2 * width))
    merged = pairs[..., :width] + ops.pad(pairs[..., width:-1], ((0, 0), (0, 0), (1, 0)))
    return ops.sum(ops.reshape(merged, (-1, n_rows // 2, width // 2, 2)), axis=-1)


def _balanced(error: Tensor, mean: Tensor) -> Tensor:
    """Take out of an error what balancing would, to first order: each bin's share of its total."""
    totals = off_diagonal_total(bin_sums(mean)) + 1e-6
    for step in BALANCING_STEPS:
        share = step * off_diagonal_total(bin_sums(error)) / totals
        error = error - mean * to_band(ops.tile(share, (1, 1, 2)), mean.shape[2])[..., 0]
    return error


def _sums(band: Tensor, balanced: Tensor) -> list[Tensor]:
    """Sum a band along each bin's row and column, in parts and whole, and over squares."""
    by_bin = bin_sums(band)
    rows_and_columns = ops.concatenate(ops.split(by_bin, 2, axis=-1), axis=1)
    sums = [rows_and_columns, off_diagonal_total(by_bin)]
    sums += [_diamonds(balanced, side) for side in DIAMOND_SIDES]
    for _ in range(N_BLOCK_SIZES):
        sums.append(band := merge_pairs(band))
    return sums


def _diamonds(band: Tensor, side: int) -> Tensor:
    """Sum the pixels between the ``side`` bins up to each bin and the ``side`` bins from it on."""
    up, distance = np.arange(side)[::-1, None], np.arange(2 * side)
    inside = (distance >= np.maximum(up, IGNORED_DIAGONALS)) & (distance < up + side)
    return ops.conv(band[:, :, : 2 * side], inside[..., None].astype("f4"))


def _total_variance(contest: Contest) -> Tensor:
    """Return the variance of the held-back reads: that of counting, plus that of the rate."""
    return contest.mean * (contest.noise + contest.mean * contest.relative_variance)


def _weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    return ops.sum(values * weight, axis=(1, 2)) / (ops.sum(weight, axis=(1, 2)) + 1e-9)
