"""Hold the band of a map in memory, compressed, for jobs that read it many times.

A file stores whole rows, and most of a row lies beyond the band. Reading the band from here is
about ten times as fast.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from isal import isal_zlib

from hicsr_plugin.core.genome import Chromosome

# Takes a chromosome, ``start``, ``stop`` and ``width``, and returns those rows of its band.
BandReader = Callable[[Chromosome, int, int, int], np.ndarray]

# The band of a human map at 10 kb takes from 15 to 70 MB. What does not fit is read again.
HELD_BYTES = 96 * 2**20
PIXELS_PER_TILE = 2**17


class HeldBands:
    """A `BandReader` of whole counts that keeps what it has read, up to ``width`` diagonals."""

    def __init__(self, read: BandReader, width: int, dtype: np.dtype) -> None:
        """``dtype`` is that of the bands."""
        self._read, self._width, self._dtype = read, width, dtype
        self._cache: LRUCache[Any, tuple[bytes, np.dtype]] = LRUCache(HELD_BYTES, _size)
        self._condition = threading.Condition()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the cache."""
        return HeldBands, (self._read, self._width, self._dtype)

    def __call__(self, chromosome: Chromosome, start: int, stop: int, width: int) -> np.ndarray:
        """Read rows of a band; those past the chromosome's ends are zero."""
        if width > self._width:
            return self._read(chromosome, start, stop, width)
        tile = cached(self._cache, condition=self._condition)(self._tile)
        band, step = np.zeros((stop - start, width), self._dtype), PIXELS_PER_TILE // self._width
        for top in range(max(start, 0) // step * step, min(stop, chromosome.n_bins), step):
            data, dtype = tile(chromosome, top, min(top + step, chromosome.n_bins))
            rows = np.frombuffer(isal_zlib.decompress(data), dtype).reshape(-1, self._width)
            rows = rows[max(start - top, 0) : stop - top, :width]
            band[max(top - start, 0) :][: len(rows)] = rows
        return band

    def _tile(self, chromosome: Chromosome, start: int, stop: int) -> tuple[bytes, np.dtype]:
        rows = self._read(chromosome, start, stop, self._width)
        rows = rows.astype(np.min_scalar_type(rows.max()))
        return isal_zlib.compress(rows.data, 1), rows.dtype


def _size(tile: tuple[bytes, np.dtype]) -> int:
    return len(tile[0])
