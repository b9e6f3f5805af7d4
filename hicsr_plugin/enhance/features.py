"""Band operations on Keras tensors, whose first axis is the batch."""

from itertools import pairwise
from typing import Any

import numpy as np
from keras import ops

Tensor = Any

# Each bin's reads are summed over these ranges of distance, to its right and to its left.
STRATA = (0, 1, 2, 3, 5, 9, 17, 33, 65, 129, 208)
_MEMBERS = np.array([np.isin(np.arange(STRATA[-1]), range(*s)) for s in pairwise(STRATA)], "f4").T


def compare(reads: Tensor, mean: Tensor) -> list[Tensor]:
    """Describe reads against their mean at any depth: as a log ratio, a z score, and the depth."""
    return [
        ops.log((reads + 1) / (mean + 1)),
        0.5 * _arcsinh((reads - mean) * ops.rsqrt(mean + 0.25)),
        0.25 * ops.log(mean + 0.02),
    ]


def _arcsinh(x: Tensor) -> Tensor:
    """TensorFlow's own is not vectorised, and took a twelfth of the generator's time."""
    sign = ops.where(x < 0, -1.0, 1.0)
    return sign * ops.log(sign * x + ops.sqrt(x * x + 1))


def at_second_bin(values: Tensor, n_rows: Tensor, width: Tensor) -> Tensor:
    """Lay values per bin out as the band of ``values[i + d]``."""
    return ops.take(values, ops.arange(n_rows)[:, None] + ops.arange(width)[None, :], axis=1)


def expected_band(coverage: Tensor, decay: Tensor) -> Tensor:
    """Return the expected counts. ``coverage`` runs one band's width past the last row."""
    width = ops.shape(decay)[1]
    n_rows = ops.shape(coverage)[1] - width
    return coverage[:, :n_rows, None] * at_second_bin(coverage, n_rows, width) * decay[:, None, :]


def spread(per_bin: Tensor, width: Tensor) -> Tensor:
    """Give each pixel half of the channels of its first bin plus the other half of its second."""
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
    members = ops.convert_to_tensor(_MEMBERS)
    sums = [ops.matmul(near, members), ops.einsum("bwh,ws->bhs", columns, members)]
    return ops.concatenate(sums, axis=-1)


def off_diagonal_total(sums: Tensor) -> Tensor:
    """Add up the result of `bin_sums`, without the first two diagonals."""
    n_strata = len(STRATA) - 1
    return ops.sum(sums[..., 2:n_strata] + sums[..., n_strata + 2 :], axis=-1, keepdims=True)
