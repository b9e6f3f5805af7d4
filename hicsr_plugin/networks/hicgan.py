"""The networks of hicGAN (Liu, Lv and Jiang, Bioinformatics 2019)."""

from typing import Any

import keras
from keras import layers

from hicsr_plugin.core.tiles import TILE
from hicsr_plugin.networks.unet import Tensor


def generator(residual_blocks: int, precision: str = "float32") -> keras.Model:
    """Return the generator, from normalised low tiles to normalised deep ones."""

    def conv_with_norm(hidden: Tensor) -> Tensor:
        return _batch_norm(_conv(hidden, 64, precision, use_bias=False), precision)

    inputs = keras.Input((TILE, TILE, 1))
    hidden = first = _conv(inputs, 64, precision, activation="relu")
    for _ in range(residual_blocks):
        hidden = hidden + conv_with_norm(layers.ReLU(dtype=precision)(conv_with_norm(hidden)))
    hidden = _batch_norm(_conv(hidden, 64, precision), precision) + first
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
            hidden = _batch_norm(hidden, precision)
    hidden = layers.Flatten(dtype=precision)(hidden)
    hidden = layers.Dense(512, kernel_initializer=_normal(), dtype=precision, **leaky)(hidden)
    logits = layers.Dense(1, kernel_initializer=_normal(), dtype="float32")(hidden)
    return keras.Model(inputs, logits)


def _normal() -> keras.Initializer:
    return keras.initializers.RandomNormal(0, 0.02)


def _conv(hidden: Tensor, filters: int, dtype: str, size: int = 3, **options: Any) -> Tensor:
    return layers.Conv2D(
        filters, size, padding="same", kernel_initializer=_normal(), dtype=dtype, **options
    )(hidden)


def _batch_norm(hidden: Tensor, dtype: str) -> Tensor:
    scales = keras.initializers.RandomNormal(1, 0.02)
    return layers.BatchNormalization(
        momentum=0.9, epsilon=1e-5, gamma_initializer=scales, dtype=dtype
    )(hidden)
