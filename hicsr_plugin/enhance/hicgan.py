"""The networks and training step of hicGAN (Liu, Lv and Jiang, Bioinformatics 2019)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers

from hicsr_plugin.enhance.batches import Batcher
from hicsr_plugin.enhance.contest import Contest, Player, surprise
from hicsr_plugin.enhance.examples import Batch
from hicsr_plugin.enhance.features import Tensor
from hicsr_plugin.enhance.tiles import Tiles
from hicsr_plugin.maps.band import TILE

GENERATOR_WEIGHT = 0.1


def _kernel() -> keras.Initializer:
    return keras.initializers.RandomNormal(0, 0.02)


def _conv(hidden: Tensor, filters: int, dtype: str, size: int = 3, **options: Any) -> Tensor:
    return layers.Conv2D(
        filters, size, padding="same", kernel_initializer=_kernel(), dtype=dtype, **options
    )(hidden)


def _normalised(hidden: Tensor, dtype: str) -> Tensor:
    scales = keras.initializers.RandomNormal(1, 0.02)
    return layers.BatchNormalization(
        momentum=0.9, epsilon=1e-5, gamma_initializer=scales, dtype=dtype
    )(hidden)


def generator(residual_blocks: int, precision: str = "float32") -> keras.Model:
    """Return the generator, from normalised low tiles to normalised deep ones."""

    def plain(hidden: Tensor) -> Tensor:
        return _normalised(_conv(hidden, 64, precision, use_bias=False), precision)

    inputs = keras.Input((TILE, TILE, 1))
    hidden = first = _conv(inputs, 64, precision, activation="relu")
    for _ in range(residual_blocks):
        hidden = hidden + plain(layers.ReLU(dtype=precision)(plain(hidden)))
    hidden = _normalised(_conv(hidden, 64, precision), precision) + first
    hidden = _conv(_conv(hidden, 128, precision), 256, precision)
    return keras.Model(inputs, _conv(hidden, 1, "float32", size=1, activation="tanh"))


def discriminator(blocks: int, precision: str = "float32") -> keras.Model:
    """Return the discriminator. It gives logits: its sigmoid is part of the loss."""
    leaky: dict[str, Any] = {"activation": "leaky_relu"}  # Keras's slope is the paper's 0.2.
    inputs = keras.Input((TILE, TILE, 1))
    hidden = _conv(inputs, 64, precision, **leaky)
    for block in range(blocks):
        for filters, stride in ((64, 2), (128 if block == blocks - 1 else 64, 1)):
            hidden = _conv(hidden, filters, precision, strides=stride, use_bias=False, **leaky)
            hidden = _normalised(hidden, precision)
    hidden = layers.Flatten(dtype=precision)(hidden)
    hidden = layers.Dense(512, kernel_initializer=_kernel(), dtype=precision, **leaky)(hidden)
    return keras.Model(
        inputs, layers.Dense(1, kernel_initializer=_kernel(), dtype="float32")(hidden)
    )


class PaperPhase:
    """Adversarial loss alone, validated by the mean squared error of normalised tiles."""

    name = "adversarial"

    def __init__(
        self,
        networks: tuple[keras.Model, keras.Model],
        tiles: Tiles,
        held_out: Tiles,
        steps: int,
        rate: float,
        batch_size: int,
        seed: int,
    ) -> None:
        """Train a generator and a discriminator for ``steps`` at a constant rate."""
        self.steps, self.draw = steps, partial(tiles.draw, batch_size, seed)
        self._generator, self._judge = networks
        self._held_out, self._rate, self._batcher = held_out, rate, Batcher(batch_size)
        self._contest = Contest(
            Player(self._generator, self._generator_losses, keras.optimizers.Adam(beta_1=0.9)),
            Player(self._judge, self._discriminator_losses, keras.optimizers.Adam(beta_1=0.9)),
        )

    def step(self, batch: Batch, index: int) -> dict[str, float]:
        """Train both networks on one batch."""
        return self._contest.step(batch, self._rate, self._rate)

    def validate(self) -> float:
        """Return the mean squared error on the held-out tiles."""
        low = [self._held_out.low[..., None]]
        made = self._batcher.map(lambda batch: self._generator.predict_on_batch(*batch), low)
        return float(np.mean((np.concatenate(made)[..., 0] - self._held_out.deep) ** 2))

    def variables(self) -> list[keras.Variable]:
        """Return the discriminator's weights and both optimisers' state."""
        return self._contest.variables()

    def _judge_made(self, low: Tensor, training: bool) -> Tensor:
        return self._judge(self._generator(low, training=training), training=training)

    def _discriminator_losses(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        real = surprise(self._judge(batch[1], training=training), True)
        return (real + surprise(self._judge_made(batch[0], training), False))[:, 0]

    def _generator_losses(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        return GENERATOR_WEIGHT * surprise(self._judge_made(batch[0], training), True)[:, 0]
