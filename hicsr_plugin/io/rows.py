"""Read a map's rows in blocks, check them, and cache the latest blocks."""

import threading
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from scipy.sparse import csr_array

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.io.locate import reading
from hicsr_plugin.io.store import Store, row_indices

# This holds the stretches under way, which overlap and are read by several steps.
CACHE_BYTES = 128 * 2**20
# The command that messages suggest for binning a map's counts anew.
REBIN = (
    "`cooler dump -t chroms in.cool > sizes; cooler dump --join in.cool | cooler cload pairs -0 "
    "-c1 1 -p1 2 -c2 4 -p2 5 --field count=7 sizes:{} - out.cool`"
)


class Rows(NamedTuple):
    """Rows of the upper triangle. Row ``first + r`` is from ``pointers[r]`` to the next pointer.

    Its columns are genome-wide bins, in order, and none of its values is zero.
    """

    pointers: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    first: int

    @property
    def stop(self) -> int:
        """The row after the last."""
        return self.first + len(self.pointers) - 1

    def within(self, start: int, stop: int) -> "Rows":
        """Return a view of those rows that lie from ``start`` to ``stop``."""
        start = max(start, self.first)
        pointers = self.pointers[start - self.first : stop + 1 - self.first]
        own = slice(pointers[0], pointers[-1])
        return Rows(pointers - pointers[0], self.columns[own], self.values[own], start)


class RowReader:
    """One column of a store, as reads if ``dtype`` is whole. Threads can share it."""

    def __init__(
        self,
        store: Store,
        uri: str,
        column: str,
        dtype: np.dtype,
        bin_size: int,
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        """``uri`` and ``bin_size`` are for messages."""
        self._arguments = store, uri, column, dtype, bin_size, cache_bytes
        self._store, self._uri, self._column, self._dtype, self._bin_size, _ = self._arguments
        self._cache: LRUCache[Any, Rows] = LRUCache(cache_bytes, partial(_size, cache_bytes))
        self._condition = threading.Condition()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the cache."""
        return RowReader, self._arguments

    def with_cache(self, cache_bytes: int) -> "RowReader":
        """Return a reader of the same rows, with an empty cache of this size."""
        return RowReader(*self._arguments[:-1], cache_bytes)

    def rows(self, start: int, stop: int, width: int | None) -> Iterator[Rows]:
        """Yield blocks of bounded size. Given a width, pixels off that band may be left out."""
        # Kept on the instance, this would hold the cache in a cycle after the map's last use.
        block = cached(self._cache, condition=self._condition)(self._block)
        with reading(self._uri):
            runs = list(self._store.runs(start, stop, width))
        for run in runs:
            yield block(*run).within(start, stop)

    def _block(self, start: int, stop: int, width: int | None) -> Rows:
        """Sum repeated pixels, and drop zeros and a lower triangle."""
        block = self._read(start, stop, width)
        block.sum_duplicates()
        occupied = np.flatnonzero(np.diff(block.indptr))
        if (block.indices[block.indptr[occupied]] < start + occupied).any():
            self._require_symmetric()
            block.data[block.indices < row_indices(block, start)] = 0
        if not block.data.all():
            block.eliminate_zeros()
        columns = block.indices.astype(np.int32, copy=False)
        return Rows(block.indptr.astype(np.int64), columns, block.data, start)

    def _read(self, start: int, stop: int, width: int | None) -> csr_array:
        with reading(self._uri):
            block = self._store.read(self._column, start, stop, width)
        block.data = self._checked(block.data)
        return block

    def _checked(self, counts: np.ndarray) -> np.ndarray:
        if self._dtype.kind == "f":
            if not (np.isfinite(counts) & (counts >= 0)).all():
                raise InputError(
                    f"{self._uri} holds negative or missing values, so it is no map of counts"
                )
            return counts.astype(self._dtype, copy=False)
        with np.errstate(invalid="ignore"):
            reads = counts.astype(self._dtype, copy=False)
        wrong = (reads != counts) | (reads < 0)
        if wrong.any():
            raise InputError(
                f"{self._uri} holds values that are not read counts, such as {counts[wrong][0]:g}; "
                "give the raw map, before any correction, normalisation or enhancement"
            )
        return reads

    def _require_symmetric(self) -> None:
        if not self._is_symmetric:
            raise InputError(
                f"{self._uri} stores pixels below the diagonal that differ from those above it; "
                f"add the two halves with {REBIN.format(self._bin_size)}"
            )

    @cached_property
    def _is_symmetric(self) -> bool:
        """Compare the matrix and its transpose by their products with two random vectors."""
        n_bins, difference = len(self._store.bins), np.zeros(1, "u8")
        left, right = np.random.default_rng(0).integers(2**63, size=(2, n_bins), dtype="u8")
        for run in self._store.runs(0, n_bins, None):
            block = self._read(*run)
            rows, columns = row_indices(block, run[0]), block.indices
            weights = left[rows] * right[columns] - left[columns] * right[rows]
            difference += weights @ block.data.view(f"i{block.data.itemsize}").astype("u8")
        return not difference.any()


def _size(cache_bytes: int, rows: Rows) -> int:
    """Let two blocks always fit: the largest are those that cost the most to read again."""
    return min(rows.pointers.nbytes + rows.columns.nbytes + rows.values.nbytes, cache_bytes // 3)
