"""The noise-fed generator, which says how the errors of neighbouring pixels go together.

A pixel's mean and variance are given by the generator and the error network. This network only
shares that variance out among the fields of `noise`. Its result does not depend on the noise, so it
runs once for any number of draws.
"""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers, ops

from hicsr_plugin.networks.noise import FIRST_BIN_FIELD, N_FIELDS, end_correlations
from hicsr_plugin.networks.unet import STRATA, Generator, Posterior, Tensor, to_band

CHANNELS = 16
# Before training, the fields share a pixel's variance in these proportions.
FIRST_SHARES = (0.5, 0.2, 0.08, 0.02, 0.02, *(0.08, 0.01, 0.005) * 2)


class DrawNetwork(keras.Model):
    """Gives each pixel an amplitude for each field, such that their weighted sum has variance 1."""

    def __init__(self, generator: Generator) -> None:
        """Build the layers to fit this generator's features."""
        super().__init__(dtype="float32")
        self.by_block = keras.Sequential(
            [
                layers.Dense(CHANNELS, "relu"),
                layers.Dense(CHANNELS, "relu"),
                layers.Dense(N_FIELDS, kernel_initializer="zeros"),
            ]
        )
        self.by_bin = keras.Sequential(
            [layers.Dense(CHANNELS, "relu"), layers.Dense(2 * N_FIELDS, kernel_initializer="zeros")]
        )
        self.by_block.build((None, None, None, generator.shape["channels"][0] + 4))
        self.by_bin.build((None, None, generator.bins_after.steps[0].kernel.shape[1]))
        self.built = True

    def amplitudes(self, features: Sequence[Tensor]) -> Tensor:
        """Return a band with the fields along its last axis, from the result of `draw_features`."""
        by_block, by_bin = features
        logs = ops.repeat(ops.repeat(self.by_block(by_block), 2, axis=2), 2, axis=1)
        width = ops.shape(logs)[2]
        logs += to_band(self.by_bin(by_bin), width)
        amplitudes = ops.exp(ops.clip(logs, -8, 8)) * np.sqrt(FIRST_SHARES, dtype="f4")
        # Near the diagonal a pixel's two ends share their noise, which adds to its variance.
        first, second = ops.split(amplitudes[..., FIRST_BIN_FIELD:], 2, axis=-1)
        distance = ops.minimum(ops.arange(width), STRATA[-1] - 1)
        shared = first * second * ops.take(end_correlations(STRATA[-1]), distance, axis=0)
        variance = ops.sum(ops.square(amplitudes), axis=-1) + 2 * ops.sum(shared, axis=-1)
        return amplitudes * ops.rsqrt(variance)[..., None]


def draw_features(posterior: Posterior, expected: Tensor, variance: Tensor) -> list[Tensor]:
    """Describe each block of 2 x 2 pixels, and each bin. ``variance`` is the relative one."""
    means = ops.stack([posterior.mean, expected, variance, posterior.relative_variance], -1)
    rate, usual, total, own = ops.split(ops.log(ops.average_pool(means, 2, 2) + 1e-4), 4, axis=-1)
    features = [0.25 * rate, rate - usual, 0.5 * total + 2, own - total]
    by_block = ops.concatenate([ops.cast(posterior.by_block, "float32"), *features], -1)
    return [by_block, ops.cast(posterior.by_bin, "float32")]
