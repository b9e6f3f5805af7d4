"""The project's own generator: a U-Net on the band, between two networks along the bins."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from hicsr_plugin.enhance import features
from hicsr_plugin.enhance.features import STRATA, Tensor, compare

LARGEST_LOG_FOLD = 10.0


def _small(spread: float) -> keras.Initializer:
    return keras.initializers.RandomNormal(0, spread)


class Residual(layers.Layer):
    """Two convolutions added to their input. It starts as the identity."""

    def __init__(self, conv: type[layers.Layer], channels: int, size: int, dtype: str) -> None:
        """Build from ``Conv1D`` or ``Conv2D``."""
        super().__init__(dtype=dtype)
        self.first = conv(channels, size, padding="same", activation="relu", dtype=dtype)
        self.second = conv(channels, size, padding="same", kernel_initializer="zeros", dtype=dtype)

    def call(self, hidden: Tensor) -> Tensor:
        """Apply the block."""
        return hidden + self.second(self.first(hidden))


class BinNetwork(layers.Layer):
    """Reads each bin's sums. Coverage, stripes and boundaries show along whole rows."""

    def __init__(self, channels: int, outputs: int, stride: int, dtype: str) -> None:
        """Give ``outputs`` channels for each end of a pixel, for every ``stride`` bins."""
        super().__init__(dtype=dtype)
        self.steps = [
            layers.Conv1D(channels, 1, activation="relu", dtype=dtype),
            Residual(layers.Conv1D, channels, 3, dtype),
            Residual(layers.Conv1D, channels, 5, dtype),
            layers.Conv1D(
                2 * outputs, stride, stride, kernel_initializer=_small(0.01), dtype=dtype
            ),
        ]

    def call(self, hidden: Tensor) -> Tensor:
        """Apply the steps in turn."""
        for step in self.steps:
            hidden = step(hidden)
        return hidden


class Generator(keras.Model):
    """Estimates the rate of each pixel from ``(counts, coverage, decay)``.

    The network predicts a gamma prior for the pixel's rate, with mean ``m = E * exp(a)`` and
    relative variance ``v``. The result is the posterior mean ``m * (1 + v * y) / (1 + v * m)``,
    so the deeper a pixel is, the more its own count ``y`` prevails.
    """

    def __init__(
        self,
        channels: Sequence[int] = (24, 40, 64, 80),
        bin_channels: int = 48,
        head_channels: int = 8,
        precision: str = "float32",
    ) -> None:
        """``channels`` are those of the U-Net's levels; ``precision`` is its dtype policy."""
        super().__init__(dtype="float32")
        self.shape = {
            "channels": list(channels),
            "bin_channels": bin_channels,
            "head_channels": head_channels,
        }
        dtype: dict[str, Any] = {"dtype": precision}

        def block(level: int) -> layers.Layer:
            if level > 0:
                return Residual(layers.Conv2D, channels[level], 3, precision)
            return layers.Conv2D(channels[0], 3, padding="same", activation="relu", **dtype)

        levels = range(len(channels))
        self.bins_before = BinNetwork(bin_channels, channels[0], 2, precision)
        self.down = [
            layers.Conv2D(channels[k], 2 if k else 4, 2, padding="same", **dtype) for k in levels
        ]
        self.pooled = [layers.Conv2D(size, 1, **dtype) for size in channels]
        self.encoder = [block(level) for level in levels]
        self.up = [layers.Conv2DTranspose(size, 2, 2, **dtype) for size in channels[:-1]]
        self.decoder = [block(level) for level in levels[:-1]]
        self.to_pixels = layers.Conv2DTranspose(
            head_channels, 2, 2, kernel_initializer=_small(0.02), **dtype
        )
        self.bins_after = BinNetwork(bin_channels, head_channels, 1, precision)
        self.head = layers.Dense(2, kernel_initializer=_small(0.02), dtype="float32")
        rows, width = 2 ** len(channels), STRATA[-1]
        shapes = ((1, rows, width), (1, rows + width), (1, width))
        self.compute_output_spec(tuple(keras.KerasTensor(shape) for shape in shapes))
        self.built = True

    def call(self, inputs: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        """Return the rates of a band at least 208 wide, whose sides the pooling divides."""
        counts, coverage, decay = inputs
        n_rows, width = ops.shape(counts)[1], ops.shape(counts)[2]
        expected = features.expected_band(coverage, decay)
        own = coverage[:, :n_rows, None]
        about_bins = [ops.log(own + 0.02), ops.cast(own > 0, "float32")]
        reads, reads_expected = features.bin_sums(counts), features.bin_sums(expected)
        per_bin = self.bins_before(ops.concatenate(compare(reads, reads_expected) + about_bins, -1))
        hidden = self._u_net(counts, expected, features.spread(per_bin, width // 2))

        # With the structure explained, what is left over in a bin's sums is its own bias.
        explained = features.bin_sums(_scaled(expected, hidden[..., 0]))
        left_over = [
            *compare(reads, explained),
            ops.log((explained + 1) / (reads_expected + 1)),
            *compare(features.off_diagonal_total(reads), features.off_diagonal_total(explained)),
        ]
        hidden += features.spread(
            self.bins_after(ops.concatenate(left_over + about_bins, -1)), width
        )
        prior = hidden[..., :2] + self.head(ops.relu(hidden))
        mean, variance = (
            _scaled(expected, prior[..., 0]),
            ops.exp(ops.clip(prior[..., 1] - 4, -12, 4)),
        )
        return mean * (1 + variance * counts) / (1 + variance * mean)

    def _u_net(self, counts: Tensor, expected: Tensor, from_bins: Tensor) -> Tensor:
        hidden = ops.stack([*compare(counts, expected), ops.cast(expected > 0, "float32")], -1)
        sums = ops.stack([counts, expected], -1)
        skips = []
        for level, down in enumerate(self.down):
            sums = 4 * ops.average_pool(sums, 2, 2)
            seen = compare(sums[..., :1], sums[..., 1:])
            if level == 0:
                distance = 2 * ops.arange(ops.shape(sums)[2], dtype="float32")
                position = 0.4 * ops.log1p(ops.minimum(distance, STRATA[-1])) - 1
                seen.append(ops.zeros_like(seen[0]) + position[:, None])
            hidden = down(hidden) + self.pooled[level](ops.concatenate(seen, -1))
            if level == 0:
                hidden = ops.relu(hidden + ops.cast(from_bins, hidden.dtype))
            hidden = self.encoder[level](hidden)
            skips.append(hidden)
        for level in reversed(range(len(self.up))):
            hidden = self.decoder[level](self.up[level](hidden) + skips[level])
        return ops.cast(self.to_pixels(hidden), "float32")


def _scaled(expected: Tensor, log_fold: Tensor) -> Tensor:
    return expected * ops.exp(ops.clip(log_fold, -LARGEST_LOG_FOLD, LARGEST_LOG_FOLD))
