"""The network that predicts how far the generator's rates are from the true ones.

The generator's own gamma posterior takes its prior's mean as exact, and its loss hardly depends on
its variance. So this network is trained afterwards, on the errors that held-back reads show.
"""

import keras
from keras import layers, ops

from hicsr_plugin.networks.unet import Generator, Posterior, Tensor, to_band

CHANNELS = 24
# The relative variances of a pixel's prior mean, and of a bin's coverage, start at exp of this.
LOG_START = -5.0
# A target with no noise, as a simulated one has, counts like one with 15 times the input's reads.
LEAST_NOISE = 1 / 15


class ErrorNetwork(keras.Model):
    """Gives each pixel's relative variance as ``v * exp(a) + exp(b) + exp(u[i]) + exp(w[j])``.

    ``v`` is that of the gamma posterior, ``b`` stands for the error of the structure around the
    pixel, and ``u`` and ``w`` for the errors of its two bins' coverage.
    """

    def __init__(self, generator: Generator) -> None:
        """Build the layers to fit this generator's features."""
        super().__init__(dtype="float32")
        # To save time, the layers work on blocks of 2 x 2 pixels.
        self.by_block = keras.Sequential(
            [
                layers.Dense(CHANNELS, "relu"),
                layers.Dense(CHANNELS // 2, "relu"),
                layers.Conv2DTranspose(2, 2, 2, kernel_initializer="zeros"),
            ]
        )
        self.by_bin = keras.Sequential(
            [layers.Dense(CHANNELS, "relu"), layers.Dense(2, kernel_initializer="zeros")]
        )
        self.by_block.build((None, None, None, generator.shape["channels"][0] + 3))
        self.by_bin.build((None, None, generator.bins_after.steps[0].kernel.shape[1]))
        self.built = True

    def relative_variance(self, posterior: Posterior, expected: Tensor) -> Tensor:
        """Return the band of the true rate's variance over the square of its estimate."""
        means = ops.stack([posterior.mean, expected, posterior.relative_variance], -1)
        logs = ops.log(ops.average_pool(means, 2, 2) + 1e-4)
        rate, fold, variance = logs[..., :1], logs[..., :1] - logs[..., 1:2], logs[..., 2:]
        features = [ops.cast(posterior.by_block, "float32"), 0.25 * rate, fold, 0.5 * variance + 2]
        terms = ops.exp(ops.clip(self.by_block(ops.concatenate(features, -1)), -8, 8))
        by_bin = ops.exp(ops.clip(self.by_bin(posterior.by_bin), -8, 8))
        others = terms[..., 1] + to_band(by_bin, ops.shape(expected)[2])[..., 0]
        return posterior.relative_variance * terms[..., 0] + ops.exp(LOG_START) * others


def error_loss(mean: Tensor, variance: Tensor, target: Tensor, noise: Tensor) -> Tensor:
    """Return ``s / V + log V`` for each pixel, which is least where ``variance`` is right.

    ``target`` is held-back reads times ``noise``, so ``(target - mean)^2 - noise * target`` is an
    unbiased estimate of the squared error. ``s`` and ``V`` add the target's own variance to that
    and to ``variance``, so that a pixel counts as far as its target can show the error.
    """
    own = ops.maximum(noise, LEAST_NOISE) * mean + 1e-12
    squared, total = (target - mean) ** 2 - noise * target + own, variance + own
    return ops.where(mean == 0, 0.0, squared / total + ops.log(total / own))
