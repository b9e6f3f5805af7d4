"""The network that finds loops: a small U-Net on the band, whose pixels also see their anchors.

It works on blocks of 2 x 2 pixels, which costs a quarter of what single pixels would.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from hicsr_plugin.networks.unet import Residual, Tensor, compare, to_band

# For each pixel, the network gives the log odds that a loop is centred on it, that one is centred
# within a bin of it, and that the junction of a rearrangement lies within two bins.
N_OUTPUTS = 3
# Nearly all pixels hold none of these, so training starts from these log odds.
FIRST_LOG_ODDS = -6.0
# A bin's row and column are summed up between these distances, in blocks. What is known of a
# pixel's anchors fades out over the last range, so no pixel depends on rows beyond it.
STRATA = (0, 2, 4, 8, 16, 32, 56, 88)
# The network is told a pixel's distance up to this many blocks. Farther pixels are treated alike.
FARTHEST = 100


class LoopNetwork(keras.Model):
    """Turns a batch of `call.loop_model.Inputs` into `N_OUTPUTS` bands of log odds."""

    def __init__(
        self, channels: Sequence[int] = (24, 40, 56), bin_channels: int = 48, shared: int = 8
    ) -> None:
        """``channels`` are those of the U-Net's levels; ``shared`` pass from pixels to anchors."""
        super().__init__(dtype="float32")
        self.shape: dict[str, Any] = {
            "channels": list(channels),
            "bin_channels": bin_channels,
            "shared": shared,
        }
        first = channels[0]
        self.down = [layers.Conv2D(size, 2, 2) for size in channels]
        self.pooled = [layers.Conv2D(size, 1, use_bias=False) for size in channels[1:]]
        self.encoder = [_plain(first), *(_residual(size) for size in channels[1:])]
        self.bottom = _residual(channels[-1])
        self.up = [layers.Conv2DTranspose(size, 2, 2) for size in channels[:-1]]
        self.decoder = [_plain(first), *(_residual(size) for size in channels[1:-1])]
        self.bins_before, self.bins_after = (_along_bins(bin_channels, first) for _ in range(2))
        self.to_anchors = layers.Conv2D(shared, 1, activation="sigmoid", bias_initializer=_at(-3))
        self.last = _plain(first)
        self.head = layers.Conv2D(
            4 * N_OUTPUTS, 1, bias_initializer=_at(FIRST_LOG_ODDS), dtype="float32"
        )
        rows, width = 8, 2 * STRATA[-1]
        shapes = [(1, rows, width), (1, rows, width), (1, rows), (1,)]
        self.compute_output_spec(tuple(keras.KerasTensor(shape) for shape in shapes))
        self.built = True

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        """Take bands whose sides are multiples of 8. The outputs lie along a last axis."""
        counts, expected, coverage, bin_size = (ops.cast(part, "float32") for part in inputs)
        counts, expected = _aligned(counts[..., None]), _aligned(expected[..., None])
        batch, n_rows, width = (ops.shape(counts)[axis] for axis in range(3))
        n_rows, width = n_rows // 2, width // 2
        distance = ops.arange(width, dtype="float32")[:, None]
        fade = ops.clip((STRATA[-1] - distance) / (STRATA[-1] - STRATA[-2]), 0, 1)

        sums = 4 * ops.average_pool(ops.concatenate([counts, expected], -1), 2, 2)
        near_bins = _by_stratum(*_rows_and_columns(sums))
        coverage = ops.reshape(coverage, (batch, n_rows, 2))
        about_bins = [
            *compare(near_bins[..., 0], near_bins[..., 1]),
            ops.log(coverage + 0.05),
            ops.cast(coverage > 0, "float32"),
            ops.zeros_like(coverage[..., :1]) + ops.log(bin_size / 15_000)[:, None, None],
        ]
        pixels = [*compare(counts, expected), ops.cast(expected > 0, "float32")]
        hidden = self.down[0](ops.concatenate(pixels, -1))
        hidden = _plus_anchors(hidden, self.bins_before(ops.concatenate(about_bins, -1)), fade)
        hidden = self._u_net(ops.relu(hidden), sums, distance, about_bins[-1][:, :1, None])

        # Loops share anchors, so each bin tells its pixels what else its row and column hold.
        rows, columns = _rows_and_columns(fade * ops.cast(self.to_anchors(hidden), "float32"))
        totals = ops.reshape(_by_stratum(rows, columns), (batch, n_rows, -1))
        about_bins += [ops.log1p(totals), 2 * ops.max(rows, 2), 2 * ops.max(columns, 2)]
        hidden = _plus_anchors(hidden, self.bins_after(ops.concatenate(about_bins, -1)), fade)
        return _to_pixels(self.head(hidden + self.last(ops.relu(hidden))))

    def _u_net(self, hidden: Tensor, sums: Tensor, distance: Tensor, size: Tensor) -> Tensor:
        skips = [self.encoder[0](hidden)]
        for level in range(1, len(self.down)):
            sums, distance = 4 * ops.average_pool(sums, 2, 2), distance[::2]
            plane = ops.zeros_like(sums[..., :1])
            position = 0.6 * ops.log1p(ops.minimum(distance, FARTHEST)) - 1.5
            features = [*compare(sums[..., :1], sums[..., 1:]), plane + position, plane + size]
            hidden = self.down[level](skips[-1])
            hidden += self.pooled[level - 1](ops.concatenate(features, -1))
            skips.append(self.encoder[level](hidden))
        hidden = self.bottom(skips.pop())
        for level in reversed(range(len(self.up))):
            hidden = self.decoder[level](self.up[level](hidden) + skips[level])
        return hidden


def _plus_anchors(hidden: Tensor, per_bin: Tensor, fade: Tensor) -> Tensor:
    return hidden + ops.cast(fade * to_band(per_bin, ops.shape(hidden)[2]), hidden.dtype)


def _plain(channels: int) -> layers.Layer:
    return layers.Conv2D(channels, 3, padding="same", activation="relu")


def _residual(channels: int) -> layers.Layer:
    return Residual(layers.Conv2D, channels, 3, _policy())


def _policy() -> str:
    """Return the precision that Keras has been set to, which training on a GPU lowers."""
    return keras.config.dtype_policy().name


def _at(value: float) -> keras.Initializer:
    return keras.initializers.Constant(value)


def _along_bins(channels: int, outputs: int) -> keras.Sequential:
    """Return a 1D network that gives ``outputs`` channels for each end of a pixel."""
    return keras.Sequential(
        [
            layers.Conv1D(channels, 1, activation="relu"),
            Residual(layers.Conv1D, channels, 3, _policy()),
            Residual(layers.Conv1D, channels, 5, _policy()),
            layers.Conv1D(2 * outputs, 1, kernel_initializer="zeros"),
        ]
    )


def _aligned(band: Tensor) -> Tensor:
    """Move every second row one step out, so that a 2 x 2 block is a square of the matrix."""
    even, odd = band[:, ::2], ops.pad(band[:, 1::2, :-1], ((0, 0), (0, 0), (1, 0), (0, 0)))
    return ops.reshape(ops.stack([even, odd], 2), ops.shape(band))


def _to_pixels(blocks: Tensor) -> Tensor:
    """Spread each block's channels over its four pixels, and undo `_aligned`."""
    batch, n_rows, width = (ops.shape(blocks)[axis] for axis in range(3))
    even, odd = (
        ops.reshape(half, (batch, n_rows, 2 * width, N_OUTPUTS))
        for half in ops.split(blocks, 2, -1)
    )
    odd = ops.concatenate([odd[:, :, 1:], odd[:, :, -1:]], 2)
    return ops.reshape(ops.stack([even, odd], 2), (batch, 2 * n_rows, 2 * width, N_OUTPUTS))


def _rows_and_columns(band: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pixels of each bin's row and of its column, by distance, to the last stratum."""
    reach, channels = STRATA[-1], band.shape[-1]
    near = band[:, :, :reach]
    batch, n_rows = ops.shape(near)[0], ops.shape(near)[1]
    padded = ops.pad(near, ((0, 0), (reach, 0), (0, reach - ops.shape(near)[2]), (0, 0)))
    padded = ops.reshape(padded, (batch, n_rows + reach, reach, channels))
    # The pixel of column j at distance d lies in row j - d.
    places = (ops.arange(n_rows)[:, None] + reach) * reach - ops.arange(reach) * (reach - 1)
    return padded[:, reach:], ops.take(ops.reshape(padded, (batch, -1, channels)), places, axis=1)


def _by_stratum(rows: Tensor, columns: Tensor) -> Tensor:
    """Sum `_rows_and_columns` within each of the `STRATA`."""
    stratum = np.searchsorted(STRATA, np.arange(STRATA[-1]), "right") - 1
    members = ops.convert_to_tensor(np.eye(len(STRATA) - 1, dtype="f4")[stratum])
    return ops.concatenate(
        [ops.einsum("bndc,ds->bnsc", one, members) for one in (rows, columns)], 2
    )
