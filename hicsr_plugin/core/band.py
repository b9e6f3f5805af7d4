"""Array operations on bands. ``band[i, d]`` is the cis pixel ``(i, i + d)``."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike
from scipy.ndimage import correlate1d

Pixels = dict[str, np.ndarray]


class Entries(NamedTuple):
    """The non-zero pixels of a band."""

    rows: np.ndarray
    distances: np.ndarray
    values: np.ndarray

    @classmethod
    def joined(cls, parts: "list[Entries]") -> "Entries":
        """Put runs of pixels end to end."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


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
    result = np.zeros((-(-len(band) // factor), width), band.dtype)
    for down, right in np.ndindex(factor, factor):
        # Coarse pixel (I, D) gains the fine one (I * factor + down, D * factor + right - down).
        skipped = int(right < down)
        part = band[down::factor, skipped * factor + right - down :: factor][:, : width - skipped]
        result[: len(part), skipped : skipped + part.shape[1]] += part
    return result


def patches(band: np.ndarray, rows: np.ndarray, distances: np.ndarray, reach: int) -> np.ndarray:
    """Return the square of the upper triangle within ``reach`` of each pixel, zero off the band."""
    padded = Neighbourhood(band, reach).padded
    down, right = np.mgrid[: 2 * reach + 1, : 2 * reach + 1]
    corner = rows * padded.shape[1] + distances + 2 * reach
    return padded.ravel()[corner[:, None, None] + down * padded.shape[1] + right - down]


def smooth(band: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Filter the symmetric matrix along its rows and columns with a symmetric kernel."""
    reach = len(kernel) // 2
    around = Neighbourhood(band, reach + 1, np.float32)
    padded, origin = around.padded, 2 * (reach + 1)
    for distance in range(1, min(2 * reach + 1, band.shape[1])):
        padded[distance:, origin - distance] = padded[:-distance, origin + distance]
    correlate1d(padded, kernel, 1, padded, "constant")
    # Read with rows one element shorter, the band has the matrix's columns as its own.
    stride = padded.shape[1] - 1
    columns = padded.ravel()[: padded.size // stride * stride].reshape(-1, stride)
    correlate1d(columns, kernel, 0, columns, "constant")
    return around.at(0, 0)


def gaussian(band: np.ndarray, sigma: float) -> np.ndarray:
    """Filter the symmetric matrix with a Gaussian, cut off at three standard deviations."""
    reach = round(3 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return smooth(band, kernel / kernel.sum())


class Neighbourhood:
    """A band with a margin of zeros, which shows each pixel's neighbours as shifted views."""

    def __init__(self, band: np.ndarray, reach: int, dtype: DTypeLike | None = None) -> None:
        """Allow shifts of up to ``reach`` rows and columns of the matrix."""
        self._shape, self._reach = band.shape, reach
        n_rows, width = band.shape
        self.padded = np.zeros((n_rows + 2 * reach, width + 4 * reach), dtype or band.dtype)
        self.at(0, 0)[:] = band

    def at(self, down: int, right: int) -> np.ndarray:
        """Return the band of the pixels ``(i + down, j + right)``."""
        row, distance = self._reach + down, 2 * self._reach + right - down
        return self.padded[row : row + self._shape[0], distance : distance + self._shape[1]]


def band_pixels(band: np.ndarray, first: int) -> Pixels:
    """Return the non-zero pixels of a band whose first row is the genome's bin ``first``."""
    rows, distances, values = entries(band)
    return {"bin1_id": rows + first, "bin2_id": rows + first + distances, "count": values}
