"""Juicer's .hic files, through hictkpy."""

import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import cooler
import hictkpy
import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from hicsr_plugin.maps.formats.store import Run, Store

# A query that reaches far from the diagonal decodes much of its chromosome, however few its rows.
# So near the diagonal runs are short, and otherwise as long as memory allows.
NEAR_ROWS, NEAR_WIDTH = 2048, 512
FAR_PIXELS, PROBED_ROWS = 8_000_000, 256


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

    def runs(self, start: int, stop: int, width: int | None) -> Iterator[Run]:
        """Cut each chromosome on a grid. A wide band is read to the chromosome's end."""
        is_near = width is not None and width <= NEAR_WIDTH
        while start < stop:
            number = np.searchsorted(self._edges, start, "right") - 1
            offset, end = self._edges[number : number + 2].tolist()
            n_rows = NEAR_ROWS if is_near or end - offset <= PROBED_ROWS else self._far_rows
            first = start - (start - offset) % n_rows
            start = min(first + n_rows, end)
            yield first, start, width and (NEAR_WIDTH if is_near else end - offset)

    def read(self, column: str, start: int, stop: int, width: int | None) -> csr_array:
        """Read rows of one chromosome's upper triangle."""
        own = int(np.searchsorted(self._edges, start, "right")) - 1
        others, reach = (
            ([own], stop + width) if width else (range(own, len(self._lengths)), len(self.bins))
        )
        parts = [self._read(own, other, start, stop, reach) for other in others]
        rows, columns, counts = map(np.concatenate, zip(*parts, strict=True))
        return coo_array((counts, (rows, columns)), (stop - start, len(self.bins))).tocsr()

    @cached_property
    def _far_rows(self) -> int:
        """How many whole rows hold `FAR_PIXELS`, judged a quarter along the longest chromosome."""
        longest = np.diff(self._edges).argmax()
        offset, end = self._edges[longest : longest + 2].tolist()
        start = offset + (end - offset - PROBED_ROWS) // 4
        pixels = self.read("count", start, start + PROBED_ROWS, None).nnz
        # Those rows may lie in a gap. The file's size bounds its density too, at 2 bytes a pixel.
        most = max(2 * FAR_PIXELS * len(self.bins) // self._path.stat().st_size, 2 * NEAR_ROWS)
        return int(np.clip(PROBED_ROWS * FAR_PIXELS // (pixels + 1), PROBED_ROWS, most))

    def _read(self, own: int, other: int, start: int, stop: int, reach: int) -> list[np.ndarray]:
        first = max(start, self._edges[other])
        ranges = self._range(own, start, stop), self._range(other, first, reach)
        with self._lock:
            part = self._file.fetch(*ranges, count_type="float64", query_type="BED").to_coo()
        return [part.row.astype(np.int32), (part.col + first).astype(np.int32), part.data]

    def _range(self, number: int, start: int, stop: int) -> str:
        (name, length), offset = self._lengths[number], self._edges[number]
        first, last = (start - offset) * self._bin_size, (stop - offset) * self._bin_size
        return f"{name}\t{first}\t{min(last, length)}"
