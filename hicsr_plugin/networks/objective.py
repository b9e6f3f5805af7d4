"""Losses, the learning rate's schedule, and the steps of training that minimise them.

The steps use only Keras's own API, so that they run on any backend.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from hicsr_plugin.networks.batches import Batcher
from hicsr_plugin.networks.examples import Batch
from hicsr_plugin.networks.unet import Generator, Tensor

Losses = Callable[[Sequence[Tensor], bool], Tensor]

# The learning rate rises over at most this many steps, and falls over this last share of them.
WARM_UP_STEPS, COOL_DOWN_SHARE = 200, 0.4


class Objective(keras.Model):
    """Trains ``network`` on ``losses(batch, training)``, which gives one loss for each example."""

    def __init__(
        self,
        network: keras.Model,
        losses: Losses,
        optimizer: keras.Optimizer,
        others: Sequence[keras.Model] = (),
    ) -> None:
        """Compile the step. ``others`` are networks that the loss uses and must not train."""
        super().__init__(dtype="float32")
        self.network, self.others, self.losses_of = network, list(others), losses
        self.batcher = Batcher()
        self.built = True
        optimizer.build(network.trainable_variables)
        self.compile(optimizer, loss=lambda _, values: values)

    @property
    def trainable_variables(self) -> list[keras.Variable]:
        """The variables that a step moves by their gradients."""
        return self.network.trainable_variables

    trainable_weights = trainable_variables

    @property
    def non_trainable_variables(self) -> list[keras.Variable]:
        """Every other variable that the loss reads. JAX would treat an unlisted one as constant."""
        others = [variable for other in self.others for variable in other.variables]
        return [*self.network.non_trainable_variables, *others]

    def call(self, batch: Sequence[Tensor], training: bool = False) -> Tensor:
        """Return each example's loss."""
        return self.losses_of(batch, training)

    def step(self, batch: Batch, rate: float) -> float:
        """Take a step at this learning rate, and return the loss before it.

        A batch that does not fit in memory is cut up, and each piece takes a step.
        """
        self.optimizer.learning_rate = rate
        return float(np.mean(self.batcher.map(self._step, batch)))

    def measure(self, batches: Sequence[Batch]) -> float:
        """Return the mean loss, without training."""
        parts = (self.batcher.map(self.predict_on_batch, batch) for batch in batches)
        return float(np.mean([np.concatenate(losses) for losses in parts]))

    def _step(self, batch: Batch) -> float:
        return float(self.train_on_batch(batch, np.zeros(len(batch[0]), np.float32)))


def deviance(rates: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    """Return each example's weighted Poisson deviance, ``r - t + t * log(t / r)``, in percent."""
    terms = rates - target + target * ops.log((target + 1e-9) / (rates + 1e-9))
    # Pixels without coverage are left out. A rate of NaN is not, so that divergence shows.
    return 100 * ops.sum(ops.where(rates == 0, 0.0, terms) * weight, axis=(1, 2))


def optimizer() -> keras.Optimizer:
    """Return AdamW with clipping, as one extreme window must not throw training off."""
    return keras.optimizers.AdamW(weight_decay=0.02, beta_2=0.99, global_clipnorm=1.0)


def likelihood_objective(generator: Generator) -> Objective:
    """Return the step that fits the generator's rates to the targets of a batch."""

    def losses(batch: Sequence[Tensor], training: bool) -> Tensor:
        return deviance(generator(tuple(batch[:4])), batch[4], batch[5])

    return Objective(generator, losses, optimizer())


def learning_rate_share(step: int, steps: int) -> float:
    """Return the share of the peak learning rate: it rises, stays level, then falls to zero."""
    rising = (step + 1) / min(WARM_UP_STEPS, max(steps / 10, 1))
    return min(rising, 1, (steps - step) / (COOL_DOWN_SHARE * steps))


def cross_entropy(logits: Tensor, is_real: bool) -> Tensor:
    """Return ``-log D`` where the answer should be "real", and ``-log(1 - D)`` where not."""
    return ops.softplus(-logits if is_real else logits)


@dataclass(frozen=True)
class Trainee:
    """A network, the loss that it minimises, and its optimiser."""

    network: keras.Model
    losses: Losses
    optimizer: keras.Optimizer


class AdversarialStep:
    """Takes one step of the discriminator, then one of the generator."""

    def __init__(self, generator: Trainee, discriminator: Trainee) -> None:
        """Compile both steps."""
        self._generator, self._discriminator = (
            Objective(trained.network, trained.losses, trained.optimizer, [frozen.network])
            for trained, frozen in ((generator, discriminator), (discriminator, generator))
        )

    def step(
        self, batch: Batch, generator_rate: float, discriminator_rate: float
    ) -> dict[str, float]:
        """Train both networks on one batch, and return their losses."""
        return {
            "discriminator": self._discriminator.step(batch, discriminator_rate),
            "generator": self._generator.step(batch, generator_rate),
        }

    def variables(self) -> list[keras.Variable]:
        """Return the discriminator's weights and both optimisers' state."""
        return [
            *self._discriminator.network.variables,
            *self._discriminator.optimizer.variables,
            *self._generator.optimizer.variables,
        ]
