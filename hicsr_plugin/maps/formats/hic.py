"""Juicer's .hic files, through hictkpy."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cooler
import hictkpy
import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from hicsr_plugin.maps.formats.store import Store

ROWS_PER_READ, CELLS_PER_READ = 4096, 50_000_000


def resolutions(path: Path) -> list[int]:
    """Return the bin sizes that a file holds."""
    return np.asarray(hictkpy.MultiResFile(path).resolutions()).tolist()


class HicStore(Store):
    """Reads one resolution's raw counts, a pair of chromosomes at a time."""

    def __init__(self, path: Path, bin_size: int) -> None:
        """Read the header."""
        self._path, self._bin_size, self._lock = path.absolute(), bin_size, threading.Lock()
        self._file = hictkpy.File(path, bin_size)
        self._lengths = list(self._file.chromosomes().items())
        self.assembly = self._file.attributes()["assembly"]
        self.bins = cooler.binnify(pd.Series(dict(self._lengths)), bin_size)
        self._edges = np.cumsum([0, *(-(-length // bin_size) for _, length in self._lengths)])
        self.columns = {"count": np.dtype("f4")}

    def __reduce__(self) -> tuple[Any, ...]:
        """Open the file again in another process."""
        return HicStore, (self._path, self._bin_size)

    def runs(self, start: int, stop: int, reach: int) -> Iterator[tuple[int, int, int]]:
        """Cut rows into runs within one chromosome. They reach no further than is asked."""
        while start < stop:
            n_rows = np.clip(CELLS_PER_READ // max(reach - start, 1), 64, ROWS_PER_READ)
            after = self._edges[np.searchsorted(self._edges, start, "right")]
            end = int(min(stop, after, start + n_rows))
            yield start, end, reach
            start = end

    def read(self, column: str, start: int, stop: int, reach: int) -> csr_array:
        """Read the upper triangle's rows, as far as ``reach``."""
        own, last = np.searchsorted(self._edges, [start, reach - 1], "right") - 1
        parts = [self._read(own, other, start, stop, reach) for other in range(own, last + 1)]
        rows, columns, counts = map(np.concatenate, zip(*parts, strict=True))
        return coo_array((counts, (rows, columns)), (stop - start, len(self.bins))).tocsr()

    def _read(self, own: int, other: int, start: int, stop: int, reach: int) -> list[np.ndarray]:
        first = max(start, self._edges[other])
        ranges = self._range(own, start, stop), self._range(other, first, reach)
        with self._lock:
            part = self._file.fetch(*ranges, count_type="float64", query_type="BED").to_coo()
        return [part.row, part.col + first, part.data]

    def _range(self, number: int, start: int, stop: int) -> str:
        (name, length), offset = self._lengths[number], self._edges[number]
        first, last = (start - offset) * self._bin_size, (stop - offset) * self._bin_size
        return f"{name}\t{first}\t{min(last, length)}"
