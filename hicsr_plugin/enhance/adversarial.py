"""The adversarial phase of the project's own generator.

A discriminator that saw smooth rates beside noisy counts would only teach the generator to
invent noise. This one sees reads on both sides: real ones that the generator was not shown, or
Poisson draws from its rates.
"""

from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np
from keras import layers, ops

from hicsr_plugin.enhance.contest import Contest, Player, surprise
from hicsr_plugin.enhance.examples import UNSEEN_DEPTH, Batch, Examples
from hicsr_plugin.enhance.features import Tensor, compare, expected_band
from hicsr_plugin.enhance.generator import Generator
from hicsr_plugin.enhance.likelihood import deviance, likelihood_objective, optimizer, rate_share

ADVERSARIAL_WEIGHT = 0.5
# As shares of the likelihood phase's rate: the generator is only to be nudged.
GENERATOR_RATE, DISCRIMINATOR_RATE = 0.02, 0.5
CHANNELS = 32
N_FEATURES = 6


def discriminator(blocks: int, precision: str) -> keras.Model:
    """Return a network that judges each patch of ``2 ** blocks`` pixels a side."""
    hidden = inputs = keras.Input((None, None, N_FEATURES))
    # Dispersion shows only in products of a pixel's features, before any pooling.
    for channels, size, stride in [(CHANNELS // 2, 1, 1), *[(CHANNELS, 4, 2)] * blocks]:
        hidden = layers.Conv2D(
            channels, size, stride, "same", activation="leaky_relu", dtype=precision
        )(hidden)
    return keras.Model(inputs, layers.Dense(1, dtype="float32")(hidden))


class AdversarialPhase:
    """Adds to the deviance a reward for draws that pass as real reads."""

    name = "adversarial"

    def __init__(
        self,
        generator: Generator,
        judge: keras.Model,
        examples: Examples,
        held_out: Sequence[Batch],
        steps: int,
        rate: float,
    ) -> None:
        """Train for ``steps``; ``rate`` is that of the likelihood phase."""
        self.steps, self.draw = steps, replace(examples, with_unseen=True).draw
        self._generator, self._judge, self._held_out = generator, judge, held_out
        self._rate, self._seed = rate, examples.seed
        self._likelihood = likelihood_objective(generator)
        self._contest = Contest(
            Player(generator, self._generator_losses, optimizer()),
            Player(judge, self._discriminator_losses, keras.optimizers.Adam(beta_1=0.5)),
        )

    def step(self, batch: Batch, index: int) -> dict[str, float]:
        """Draw reads from the generator's rates, and train both networks."""
        rates = np.concatenate(
            self._likelihood.batcher.map(self._generator.predict_on_batch, batch[:3])
        )
        drawn = np.random.default_rng([self._seed, index, 1]).poisson(UNSEEN_DEPTH * rates)
        rate = self._rate * rate_share(index, self.steps)
        batch = (*batch, drawn.astype(np.float32))
        return self._contest.step(batch, GENERATOR_RATE * rate, DISCRIMINATOR_RATE * rate)

    def validate(self) -> float:
        """Return the deviance on the held-out batches, as in the likelihood phase."""
        return self._likelihood.measure(self._held_out)

    def variables(self) -> list[keras.Variable]:
        """Return the discriminator's weights and both optimisers' state."""
        return self._contest.variables()

    def _surprise(self, batch: Sequence[Tensor], reads: Tensor, is_real: bool) -> Tensor:
        """Return the discriminator's mean loss over each example's patches that hold pixels."""
        counts, expected = batch[0], expected_band(batch[1], batch[2])
        covered = ops.cast(expected > 0, "float32")
        seen = [*compare(counts, expected), *compare(reads * covered, UNSEEN_DEPTH * expected)[:2]]
        logits = self._judge(ops.stack([*seen, covered], -1))
        patch = counts.shape[1] // logits.shape[1]
        share = ops.average_pool(covered[..., None], patch, patch)
        total = ops.sum(surprise(logits, is_real) * share, axis=(1, 2, 3))
        return total / ops.sum(share, axis=(1, 2, 3))

    def _discriminator_losses(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        unseen, drawn = batch[5:]
        return self._surprise(batch, unseen, True) + self._surprise(batch, drawn, False)

    def _generator_losses(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        """A draw ``y = m + e * sqrt(m)`` follows its mean by ``dy/dm = (y + m) / 2m``."""
        rates, drawn = self._generator(tuple(batch[:3])), batch[6]
        mean = UNSEEN_DEPTH * rates
        fixed = ops.stop_gradient(mean)
        reads = drawn + (mean - fixed) * (drawn + fixed) / (2 * fixed + 1e-9)
        fooled = self._surprise(batch, reads, True)
        return deviance(rates, batch[3], batch[4]) + ADVERSARIAL_WEIGHT * fooled
