"""Array operations on bands. ``band[i, d]`` is the cis pixel ``(i, i + d)``."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike


class Entries(NamedTuple):
    """The non-zero pixels of a band."""

    rows: np.ndarray
    distances: np.ndarray
    values: np.ndarray


def entries(band: np.ndarray) -> Entries:
    """Return a band's non-zero pixels, in the order of a cooler's table."""
    occupied = band != 0
    rows, distances = np.nonzero(occupied)
    return Entries(rows, distances, band[occupied])


def window(values: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return a copy of ``values[start:stop]``, with zeros for positions past either end."""
    result = np.zeros((stop - start, *values.shape[1:]), values.dtype)
    first, last = max(start, 0), min(stop, len(values))
    if first < last:
        result[first - start : last - start] = values[first:last]
    return result


def at_second_bin(values: np.ndarray, n_rows: int, width: int) -> np.ndarray:
    """Lay one value per bin out as a read-only band of ``values[i + d]``, zero past the end."""
    return sliding_window_view(window(values, 0, n_rows + width), width)[:n_rows]


def outer(values: np.ndarray, n_rows: int, width: int) -> np.ndarray:
    """Return the band of ``values[i] * values[i + d]``."""
    return window(values, 0, n_rows)[:, None] * at_second_bin(values, n_rows, width)


def second_bins(n_rows: int, width: int) -> np.ndarray:
    """Return the band of ``i + d``."""
    return at_second_bin(np.arange(n_rows + width), n_rows, width)


def crop(band: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the band of bins ``start`` to ``stop`` as if they were a whole chromosome."""
    rows = band[start:stop]
    return np.where(second_bins(*rows.shape) < len(rows), rows, 0)


def flip(band: np.ndarray) -> np.ndarray:
    """Return a whole chromosome's band with its bins in reverse order."""
    n_bins, width = band.shape
    source = n_bins - 1 - second_bins(n_bins, width)
    return np.where(source >= 0, band[np.maximum(source, 0), np.arange(width)], 0)


def coarsen(band: np.ndarray, factor: int, width: int) -> np.ndarray:
    """Merge each run of ``factor`` bins, and keep ``width`` diagonals of the result."""
    rows, distances, values = entries(band)
    new_rows = rows // factor
    new_distances = (rows + distances) // factor - new_rows
    keep = new_distances < width
    result = np.zeros((-(-len(band) // factor), width), band.dtype)
    np.add.at(result, (new_rows[keep], new_distances[keep]), values[keep])
    return result


def to_square(band: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix of the band's bins, zero beyond its width."""
    n_bins = len(band)
    rows, distances = np.nonzero(second_bins(*band.shape) < n_bins)
    matrix = np.zeros((n_bins, n_bins), band.dtype)
    matrix[rows, rows + distances] = matrix[rows + distances, rows] = band[rows, distances]
    return matrix


class Neighbourhood:
    """A band with a margin of zeros, which shows each pixel's neighbours as shifted views."""

    def __init__(self, band: np.ndarray, reach: int, dtype: DTypeLike = None) -> None:
        """Allow shifts of up to ``reach`` rows and columns of the matrix."""
        self._shape, self._reach = band.shape, reach
        n_rows, width = band.shape
        self.padded = np.zeros((n_rows + 2 * reach, width + 4 * reach), dtype or band.dtype)
        self.at(0, 0)[:] = band

    def at(self, down: int, right: int) -> np.ndarray:
        """Return the band of the pixels ``(i + down, j + right)``."""
        row, distance = self._reach + down, 2 * self._reach + right - down
        return self.padded[row : row + self._shape[0], distance : distance + self._shape[1]]
