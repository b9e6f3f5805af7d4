"""A map as hicGAN's paper sees it: normalised counts, in square tiles."""

from dataclasses import dataclass, replace

import numpy as np

# The paper's tiles are 40 bins a side, and lie within 200 bins of the diagonal.
TILE, TILE_REACH = 40, 200


@dataclass(frozen=True)
class Scale:
    """What hicGAN normalises a chromosome by."""

    boost: float = 1.0
    """The reads of the map's largest chromosome over this one's."""
    largest: float = 1.0
    """This chromosome's largest count."""


def normalise(counts: np.ndarray, scale: Scale) -> np.ndarray:
    """Map ``log2(1 + count * N / n)`` to [-1, 1] by the chromosome's maximum."""
    return (2 * np.log2(1 + scale.boost * counts) / _top(scale) - 1).astype(np.float32)


def restore(values: np.ndarray, low: Scale, ratio: float) -> np.ndarray:
    """Undo `normalise` for an estimate of a map ``ratio`` times as deep, on the low map's scale.

    The deep map's maximum is unknown, and is taken as ``ratio`` times the low map's.
    """
    top = _top(replace(low, largest=ratio * low.largest))
    return (2 ** ((values + 1) / 2 * top) - 1) / (low.boost * ratio)


def _top(scale: Scale) -> float:
    return float(np.log2(1 + scale.boost * max(scale.largest, 1)))


def tile_corners(n_rows: int, n_out: int) -> np.ndarray:
    """Return the first row and column of the square tiles in the first ``n_out`` diagonals."""
    pairs = [(i, i + k) for i in range(n_rows) for k in range(min(n_out, n_rows - i))]
    return TILE * np.array(pairs, int).reshape(-1, 2)


def tiles_at(band: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Cut square tiles out of the symmetric matrix, which the band must hold in full."""
    rows = corners[:, 0, None, None] + np.arange(TILE)[:, None]
    columns = corners[:, 1, None, None] + np.arange(TILE)
    return band[np.minimum(rows, columns), np.abs(columns - rows)]
