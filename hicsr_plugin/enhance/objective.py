"""One optimiser's step on one loss, in Keras's own API so that it runs on any backend."""

from collections.abc import Callable, Sequence

import keras
import numpy as np

from hicsr_plugin.enhance.batches import Batcher
from hicsr_plugin.enhance.examples import Batch
from hicsr_plugin.enhance.features import Tensor

Losses = Callable[[Sequence[Tensor], bool], Tensor]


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
        """All the rest, which JAX must be handed afresh at each step."""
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
