"""A generator against a discriminator: the steps that both presets share."""

from dataclasses import dataclass

import keras
from keras import ops

from hicsr_plugin.enhance.examples import Batch
from hicsr_plugin.enhance.features import Tensor
from hicsr_plugin.enhance.objective import Losses, Objective


def surprise(logits: Tensor, is_real: bool) -> Tensor:
    """Return ``-log D`` where the answer should be "real", and ``-log(1 - D)`` where not."""
    return ops.softplus(-logits if is_real else logits)


@dataclass(frozen=True)
class Player:
    """A network, the loss that it minimises, and its optimiser."""

    network: keras.Model
    losses: Losses
    optimizer: keras.Optimizer


class Contest:
    """Takes one step of the discriminator, then one of the generator."""

    def __init__(self, generator: Player, discriminator: Player) -> None:
        """Compile both steps."""
        self._generator, self._discriminator = (
            Objective(player.network, player.losses, player.optimizer, [rival.network])
            for player, rival in ((generator, discriminator), (discriminator, generator))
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
