"""Train the default generator: by likelihood, and then against a discriminator.

A discriminator that saw smooth rates beside noisy counts would only teach the generator to
invent noise. This one sees reads on both sides: real ones that the generator was not shown, or
Poisson draws from its rates.
"""

from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np
from keras import layers, ops

from hicsr_plugin.networks.examples import FEWEST_BINS, UNSEEN_DEPTH, Batch, Examples, TrainingSet
from hicsr_plugin.networks.files import ModelFile
from hicsr_plugin.networks.objective import (
    AdversarialStep,
    Trainee,
    cross_entropy,
    deviance,
    learning_rate_share,
    likelihood_objective,
    optimizer,
)
from hicsr_plugin.networks.unet import Generator, Tensor, compare
from hicsr_plugin.train.data import Maps, require_data
from hicsr_plugin.train.settings import TrainingSettings
from hicsr_plugin.train.trainer import Phase, Plan

# Every validation scores the same windows, of which there are this many.
HELD_OUT_EXAMPLES = 192
# The weight of the adversarial loss, which is added to the generator's deviance.
ADVERSARIAL_WEIGHT = 0.5
# The adversarial phase's learning rates, as shares of the likelihood phase's. The generator's is
# low because it is already trained, while the discriminator starts from random weights.
GENERATOR_RATE, DISCRIMINATOR_RATE = 0.02, 0.5
# The channels of the discriminator's hidden layers, and of its input.
CHANNELS, N_FEATURES = 32, 6


def plan_unet(settings: TrainingSettings, training: Maps, validation: Maps, precision: str) -> Plan:
    """Build the generator and its phases for these maps. ``precision`` is a dtype policy."""
    assert settings.steps is not None and settings.simulated_share is not None
    keras.utils.set_random_seed(settings.seed)
    size, share, seed = settings.batch_size, settings.simulated_share, settings.seed
    training_set, validation_set = map(TrainingSet.from_maps, (training, validation))
    require_data(len(training_set.pieces), len(validation_set.pieces), FEWEST_BINS)
    draw_held_out = Examples(validation_set, size, share, seed + 1).draw
    held_out = [draw_held_out(index) for index in range(-(-HELD_OUT_EXAMPLES // size))]
    generator = Generator(precision=precision)
    if settings.preset == "finetune":
        generator.set_weights(ModelFile.read().weights)
    examples = Examples(training_set, size, share, seed)
    phases: list[Phase] = [
        LikelihoodPhase(generator, examples, held_out, settings.steps, settings.rate)
    ]
    if settings.adversarial_steps:
        discriminator = build_discriminator(settings.discriminator_blocks, precision)
        examples = Examples(training_set, size, share, seed + 2)
        steps, rate = settings.adversarial_steps, settings.rate
        phases.append(AdversarialPhase(generator, discriminator, examples, held_out, steps, rate))
    return Plan(generator, phases, {"preset": "default", "shape": generator.shape})


class LikelihoodPhase:
    """Fits the generator's rates to unseen reads."""

    name = "likelihood"

    def __init__(
        self,
        generator: Generator,
        examples: Examples,
        held_out: Sequence[Batch],
        steps: int,
        rate: float,
    ) -> None:
        """Train for ``steps`` at a peak learning rate of ``rate``."""
        self.steps, self.draw = steps, examples.draw
        self._objective = likelihood_objective(generator)
        self._held_out, self._rate = held_out, rate

    def step(self, batch: Batch, index: int) -> dict[str, float]:
        """Train on one batch."""
        rate = self._rate * learning_rate_share(index, self.steps)
        return {"deviance": self._objective.step(batch, rate)}

    def validate(self) -> float:
        """Return the deviance on the held-out batches."""
        return self._objective.measure(self._held_out)

    def variables(self) -> list[keras.Variable]:
        """Return the optimiser's state."""
        return self._objective.optimizer.variables


def build_discriminator(blocks: int, precision: str) -> keras.Model:
    """Return a network that gives a logit for each patch of ``2 ** blocks`` pixels a side."""
    hidden = inputs = keras.Input((None, None, N_FEATURES))
    # The first layer works on single pixels, because pooling would average their noise away.
    for channels, size, stride in [(CHANNELS // 2, 1, 1), *[(CHANNELS, 4, 2)] * blocks]:
        hidden = layers.Conv2D(
            channels, size, stride, "same", activation="leaky_relu", dtype=precision
        )(hidden)
    return keras.Model(inputs, layers.Dense(1, dtype="float32")(hidden))


class AdversarialPhase:
    """Trains the generator on its deviance, and on making draws that pass for real reads.

    The losses take the batch ``(*inputs, weight, target, unseen, drawn)``.
    """

    name = "adversarial"

    def __init__(
        self,
        generator: Generator,
        discriminator: keras.Model,
        examples: Examples,
        held_out: Sequence[Batch],
        steps: int,
        rate: float,
    ) -> None:
        """Train for ``steps``; ``rate`` is that of the likelihood phase."""
        self.steps, self.draw = steps, replace(examples, with_unseen=True).draw
        self._generator, self._discriminator, self._held_out = generator, discriminator, held_out
        self._rate, self._seed = rate, examples.seed
        self._likelihood = likelihood_objective(generator)
        self._adversarial = AdversarialStep(
            Trainee(generator, self._generator_losses, optimizer()),
            Trainee(discriminator, self._discriminator_losses, keras.optimizers.Adam(beta_1=0.5)),
        )

    def step(self, batch: Batch, index: int) -> dict[str, float]:
        """Draw reads from the generator's rates, and train both networks."""
        rates = np.concatenate(
            self._likelihood.batcher.map(self._generator.predict_on_batch, batch[:4])
        )
        drawn = np.random.default_rng([self._seed, index, 1]).poisson(UNSEEN_DEPTH * rates)
        rate = self._rate * learning_rate_share(index, self.steps)
        batch = (*batch, drawn.astype(np.float32))
        return self._adversarial.step(batch, GENERATOR_RATE * rate, DISCRIMINATOR_RATE * rate)

    def validate(self) -> float:
        """Return the deviance on the held-out batches, as in the likelihood phase."""
        return self._likelihood.measure(self._held_out)

    def variables(self) -> list[keras.Variable]:
        """Return the discriminator's weights and both optimisers' state."""
        return self._adversarial.variables()

    def _patch_loss(self, batch: Sequence[Tensor], reads: Tensor, is_real: bool) -> Tensor:
        """Return the discriminator's mean loss over each example's patches that hold pixels."""
        counts, expected = batch[:2]
        covered = ops.cast(expected > 0, "float32")
        of_reads = compare(reads * covered, UNSEEN_DEPTH * expected)[:2]
        features = [*compare(counts, expected), *of_reads, covered]
        logits = self._discriminator(ops.stack(features, -1))
        patch = counts.shape[1] // logits.shape[1]
        share = ops.average_pool(covered[..., None], patch, patch)
        total = ops.sum(cross_entropy(logits, is_real) * share, axis=(1, 2, 3))
        return total / ops.sum(share, axis=(1, 2, 3))

    def _discriminator_losses(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        unseen, drawn = batch[6:]
        return self._patch_loss(batch, unseen, True) + self._patch_loss(batch, drawn, False)

    def _generator_losses(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        """Return the deviance plus the weighted adversarial loss.

        A Poisson draw has no gradient. It is treated as ``y = m + e * sqrt(m)`` with the noise
        ``e`` held fixed, which gives ``dy/dm = (y + m) / 2m``.
        """
        rates, drawn = self._generator(tuple(batch[:4])), batch[7]
        mean = UNSEEN_DEPTH * rates
        fixed = ops.stop_gradient(mean)
        reads = drawn + (mean - fixed) * (drawn + fixed) / (2 * fixed + 1e-9)
        adversarial = self._patch_loss(batch, reads, True)
        return deviance(rates, batch[4], batch[5]) + ADVERSARIAL_WEIGHT * adversarial
