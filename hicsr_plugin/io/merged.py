"""A store whose pixels are sums of other maps' pixels, which are added up as they are read."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from hicsr_plugin.core.genome import Chromosome
from hicsr_plugin.io.rows import Rows
from hicsr_plugin.io.store import Run, Store

# A run has room for about this many pixels, and has at least this many rows.
PIXELS_PER_RUN, FEWEST_ROWS = 2**18, 32
# Widths are rounded up to a multiple of this, so that similar requests share their cached blocks.
WIDTH_STEP = 256


class Term(NamedTuple):
    """One of the maps that are summed."""

    rows: Callable[[int, int, int], Iterator[Rows]]
    """The map's `ContactMap.rows`."""
    chromosomes: Sequence[Chromosome]
    """The map's own chromosome for each chromosome of the sum."""
    factor: int = 1
    """How many of the map's bins make one bin of the sum."""
    divisor: int = 1
    """What the map's counts are divided by."""


class MergedStore(Store):
    """The sum of one or more maps, whose bins may be merged. It holds cis contacts only."""

    def __init__(self, bins: pd.DataFrame, terms: Sequence[Term], is_whole: bool = True) -> None:
        """Take the bins of the sum. ``is_whole`` says whether the counts are whole numbers."""
        self.bins, self._terms = bins, terms
        self.columns = {"count": np.dtype("i8" if is_whole else "f8")}
        changes = np.flatnonzero(np.diff(bins["chrom"].cat.codes)) + 1
        self._edges = np.r_[0, changes, len(bins)]

    def runs(self, start: int, stop: int, width: int | None) -> Iterator[Run]:
        """Cut each chromosome on a grid, which is finer for a wider band."""
        while start < stop:
            _, offset, end = self._chromosome_at(start)
            reach = min(-(-(width or end) // WIDTH_STEP) * WIDTH_STEP, end - offset)
            n_rows = max(PIXELS_PER_RUN // reach, FEWEST_ROWS)
            first = start - (start - offset) % n_rows
            start = min(first + n_rows, end)
            yield first, start, reach

    def read(self, column: str, start: int, stop: int, width: int | None) -> csr_array:
        """Add up rows of one chromosome, leaving out the pixels beyond ``width``."""
        number, offset, end = self._chromosome_at(start)
        shape, dtype = (stop - start, len(self.bins)), self.columns["count"]
        width, total = width or end - offset, csr_array(shape, dtype=dtype)
        for term in self._terms:
            own, factor = term.chromosomes[number], term.factor
            top = own.offset + (start - offset) * factor
            own_end = own.offset + min(own.n_bins, (end - offset) * factor)
            last = min(top + shape[0] * factor, own_end)
            for block in term.rows(top, last, width * factor):
                rows = (np.arange(block.first, block.stop) - top) // factor
                limits = np.minimum(top + (rows + width) * factor, own_end)
                lengths = np.diff(block.pointers)
                kept = np.flatnonzero(block.columns < limits.repeat(lengths))
                columns = (block.columns[kept] - own.offset) // factor + offset
                values = block.values[kept].astype(dtype)
                values = values if term.divisor == 1 else values // term.divisor
                total += coo_array((values, (rows.repeat(lengths)[kept], columns)), shape).tocsr()
        return total

    def _chromosome_at(self, row: int) -> tuple[int, int, int]:
        """Return the number of a row's chromosome, its first bin, and the bin after its last."""
        number = int(np.searchsorted(self._edges, row, "right")) - 1
        return number, int(self._edges[number]), int(self._edges[number + 1])
