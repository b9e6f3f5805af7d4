"""The default generator: a U-Net on the band, between two networks along the bins.

Below the network are the band operations that it needs on tensors, whose first axis is the batch.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

Tensor = Any

# Log folds over the expected count are clipped to this, so that their exponential stays finite.
LARGEST_LOG_FOLD = 10.0

# Each bin's reads are summed over these ranges of distance, to its right and to its left.
STRATA = (0, 1, 2, 3, 5, 9, 17, 33, 65, 129, 208)
_ONE_HOT = np.array([np.isin(np.arange(STRATA[-1]), range(*s)) for s in pairwise(STRATA)], "f4").T


class Posterior(NamedTuple):
    """The generator's result, and the features from which its errors are predicted."""

    mean: Tensor
    relative_variance: Tensor
    """That of the gamma posterior, which takes the prior's mean as exact."""
    by_pixel: Tensor
    by_block: Tensor
    """For each block of 2 x 2 pixels."""
    by_bin: Tensor


class Generator(keras.Model):
    """Estimates the rate of each pixel from `Inputs`.

    The network predicts a gamma prior for the pixel's rate, with mean ``m = E * exp(a)`` and
    relative variance ``v``. The result is the posterior mean ``m * (1 + v * y) / (1 + v * m)``,
    so a pixel's count ``y`` weighs more the deeper the map is. ``E`` is its expected count.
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
        self.shape: dict[str, Any] = {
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
            head_channels, 2, 2, kernel_initializer=_normal(0.02), **dtype
        )
        self.bins_after = BinNetwork(bin_channels, head_channels, 1, precision)
        self.head = layers.Dense(2, kernel_initializer=_normal(0.02), dtype="float32")
        rows, width = 2 ** len(channels), STRATA[-1]
        shapes = [(1, rows, width)] * 2 + [(1, rows + width)] * 2
        self.compute_output_spec(tuple(keras.KerasTensor(shape) for shape in shapes))
        self.built = True

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return the rates of a band at least 208 wide, with sides divisible by 2 ** levels."""
        return self.posterior(inputs).mean

    def posterior(self, inputs: Sequence[Tensor]) -> Posterior:
        """Return the rates, with what the generator worked out on the way to them."""
        all_counts, all_expected, coverage, weights = inputs
        n_rows, width = ops.shape(all_counts)[1], ops.shape(all_counts)[2]
        # The prior is predicted with bright bins weighted down, as their noise would swamp it.
        weight = weights[:, :n_rows, None] * at_second_bin(weights, n_rows, width)
        counts, expected, coverage = all_counts * weight, all_expected * weight, coverage * weights
        row_coverage = coverage[:, :n_rows, None]
        bin_features = [ops.log(row_coverage + 0.02), ops.cast(row_coverage > 0, "float32")]
        reads, reads_expected = bin_sums(counts), bin_sums(expected)
        per_bin = self.bins_before(
            ops.concatenate(compare(reads, reads_expected) + bin_features, -1)
        )
        coarse = self._u_net(counts, expected, to_band(per_bin, width // 2))
        hidden = ops.cast(self.to_pixels(coarse), "float32")

        # Whatever the U-Net's structure does not explain in a bin's sums is that bin's bias.
        explained = bin_sums(_scaled(expected, hidden[..., 0]))
        residuals = [
            *compare(reads, explained),
            ops.log((explained + 1) / (reads_expected + 1)),
            *compare(off_diagonal_total(reads), off_diagonal_total(explained)),
        ]
        per_bin = ops.concatenate(residuals + bin_features, -1)
        hidden += to_band(self.bins_after(per_bin), width)
        prior = hidden[..., :2] + self.head(ops.relu(hidden))
        mean = _scaled(all_expected, prior[..., 0])
        variance = ops.exp(ops.clip(prior[..., 1] - 4, -12, 4))
        shape = 1 + variance * all_counts
        rates = mean * shape / (1 + variance * mean)
        return Posterior(rates, variance / shape, hidden, coarse, per_bin)

    def _u_net(self, counts: Tensor, expected: Tensor, from_bins: Tensor) -> Tensor:
        hidden = ops.stack([*compare(counts, expected), ops.cast(expected > 0, "float32")], -1)
        sums = ops.stack([counts, expected], -1)
        skips = []
        for level, down in enumerate(self.down):
            sums = 4 * ops.average_pool(sums, 2, 2)
            features = compare(sums[..., :1], sums[..., 1:])
            if level == 0:
                distance = 2 * ops.arange(ops.shape(sums)[2], dtype="float32")
                position = 0.4 * ops.log1p(ops.minimum(distance, STRATA[-1])) - 1
                features.append(ops.zeros_like(features[0]) + position[:, None])
            hidden = down(hidden) + self.pooled[level](ops.concatenate(features, -1))
            if level == 0:
                hidden = ops.relu(hidden + ops.cast(from_bins, hidden.dtype))
            hidden = self.encoder[level](hidden)
            skips.append(hidden)
        for level in reversed(range(len(self.up))):
            hidden = self.decoder[level](self.up[level](hidden) + skips[level])
        return hidden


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
    """A 1D network on `bin_sums`, since coverage, stripes and boundaries affect whole rows."""

    def __init__(self, channels: int, outputs: int, stride: int, dtype: str) -> None:
        """Give ``outputs`` channels for each end of a pixel, for every ``stride`` bins."""
        super().__init__(dtype=dtype)
        self.steps = [
            layers.Conv1D(channels, 1, activation="relu", dtype=dtype),
            Residual(layers.Conv1D, channels, 3, dtype),
            Residual(layers.Conv1D, channels, 5, dtype),
            layers.Conv1D(
                2 * outputs, stride, stride, kernel_initializer=_normal(0.01), dtype=dtype
            ),
        ]

    def call(self, hidden: Tensor) -> Tensor:
        """Apply the steps in turn."""
        for step in self.steps:
            hidden = step(hidden)
        return hidden


def _normal(spread: float) -> keras.Initializer:
    return keras.initializers.RandomNormal(0, spread)


def _scaled(expected: Tensor, log_fold: Tensor) -> Tensor:
    return expected * ops.exp(ops.clip(log_fold, -LARGEST_LOG_FOLD, LARGEST_LOG_FOLD))


def compare(reads: Tensor, mean: Tensor) -> list[Tensor]:
    """Describe reads against their mean at any depth: as a log ratio, a z score, and the depth."""
    return [
        ops.log((reads + 1) / (mean + 1)),
        0.5 * _arcsinh((reads - mean) * ops.rsqrt(mean + 0.25)),
        0.25 * ops.log(mean + 0.02),
    ]


def _arcsinh(x: Tensor) -> Tensor:
    """Return arcsinh. TensorFlow's is not vectorised, and costs a twelfth of the run time."""
    sign = ops.where(x < 0, -1.0, 1.0)
    return sign * ops.log(sign * x + ops.sqrt(x * x + 1))


def at_second_bin(values: Tensor, n_rows: Tensor, width: Tensor) -> Tensor:
    """Lay values per bin out as the band of ``values[i + d]``."""
    return ops.take(values, ops.arange(n_rows)[:, None] + ops.arange(width)[None, :], axis=1)


def to_band(per_bin: Tensor, width: Tensor) -> Tensor:
    """Return the band of ``first[i] + second[i + d]``, for the two halves of the channels."""
    first, second = ops.split(ops.cast(per_bin, "float32"), 2, axis=-1)
    second = ops.pad(second, ((0, 0), (0, width), (0, 0)))
    return first[:, :, None] + at_second_bin(second, ops.shape(first)[1], width)


def bin_sums(band: Tensor) -> Tensor:
    """Sum each bin's row, then its column, within each of the `STRATA`."""
    width = STRATA[-1]
    near = band[:, :, :width]
    batch, n_rows = ops.shape(near)[0], ops.shape(near)[1]
    # Rereading the diagonals with a stride one shorter moves diagonal d along by d bins.
    diagonals = ops.pad(ops.transpose(near, (0, 2, 1)), ((0, 0), (0, 0), (0, width + 1)))
    flat = ops.reshape(diagonals, (batch, -1))[:, : width * (n_rows + width)]
    columns = ops.reshape(flat, (batch, width, n_rows + width))[:, :, :n_rows]
    in_stratum = ops.convert_to_tensor(_ONE_HOT)
    sums = [ops.matmul(near, in_stratum), ops.einsum("bwh,ws->bhs", columns, in_stratum)]
    return ops.concatenate(sums, axis=-1)


def off_diagonal_total(sums: Tensor) -> Tensor:
    """Add up the result of `bin_sums`, without the first two diagonals."""
    n_strata = len(STRATA) - 1
    return ops.sum(sums[..., 2:n_strata] + sums[..., n_strata + 2 :], axis=-1, keepdims=True)
