"""Train the default generator: by likelihood, and then against a discriminator."""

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
from hicsr_plugin.networks.unet import Generator, Tensor, compare, expected_band
from hicsr_plugin.train.data import Maps, require_data
from hicsr_plugin.train.settings import TrainingSettings
from hicsr_plugin.train.trainer import Phase, Plan

HELD_OUT_EXAMPLES = 192

ADVERSARIAL_WEIGHT = 0.5
# As shares of the likelihood phase's rate: the generator is only to be nudged.
GENERATOR_RATE, DISCRIMINATOR_RATE = 0.02, 0.5
CHANNELS = 32
N_FEATURES = 6


def plan_unet(settings: TrainingSettings, training: Maps, validation: Maps, precision: str) -> Plan:
    """Build the generator and its phases for these maps. ``precision`` is a dtype policy."""
    assert settings.steps is not None and settings.simulated_share is not None
    keras.utils.set_random_seed(settings.seed)
    size, share, seed = settings.batch_size, settings.simulated_share, settings.seed
    corpus, unseen = TrainingSet.from_maps(training), TrainingSet.from_maps(validation)
    require_data(len(corpus.pieces), len(unseen.pieces), FEWEST_BINS)
    held_out = [
        *map(Examples(unseen, size, share, seed + 1).draw, range(-(-HELD_OUT_EXAMPLES // size)))
    ]
    generator = Generator(precision=precision)
    if settings.preset == "finetune":
        generator.set_weights(ModelFile.read().weights)
    examples = Examples(corpus, size, share, seed)
    phases: list[Phase] = [
        LikelihoodPhase(generator, examples, held_out, settings.steps, settings.rate)
    ]
    if settings.adversarial_steps:
        discriminator = build_discriminator(settings.discriminator_blocks, precision)
        examples = Examples(corpus, size, share, seed + 2)
        phases.append(
            AdversarialPhase(
                generator,
                discriminator,
                examples,
                held_out,
                settings.adversarial_steps,
                settings.rate,
            )
        )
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
        self._objective, self._held_out, self._rate = (
            likelihood_objective(generator),
            held_out,
            rate,
        )

    def step(self, batch: Batch, index: int) -> dict[str, float]:
        """Train on one batch."""
        return {
            "deviance": self._objective.step(
                batch, self._rate * learning_rate_share(index, self.steps)
            )
        }

    def validate(self) -> float:
        """Return the deviance on the held-out batches."""
        return self._objective.measure(self._held_out)

    def variables(self) -> list[keras.Variable]:
        """Return the optimiser's state."""
        return self._objective.optimizer.variables


def build_discriminator(blocks: int, precision: str) -> keras.Model:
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
        self._contest = AdversarialStep(
            Trainee(generator, self._generator_losses, optimizer()),
            Trainee(discriminator, self._discriminator_losses, keras.optimizers.Adam(beta_1=0.5)),
        )

    def step(self, batch: Batch, index: int) -> dict[str, float]:
        """Draw reads from the generator's rates, and train both networks."""
        rates = np.concatenate(
            self._likelihood.batcher.map(self._generator.predict_on_batch, batch[:3])
        )
        drawn = np.random.default_rng([self._seed, index, 1]).poisson(UNSEEN_DEPTH * rates)
        rate = self._rate * learning_rate_share(index, self.steps)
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
        logits = self._discriminator(ops.stack([*seen, covered], -1))
        patch = counts.shape[1] // logits.shape[1]
        share = ops.average_pool(covered[..., None], patch, patch)
        total = ops.sum(cross_entropy(logits, is_real) * share, axis=(1, 2, 3))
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
