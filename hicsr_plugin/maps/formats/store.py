"""What reading a map needs from its file, whatever the format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

OBSERVED_COLUMN = "observed"
METADATA_KEY = "hicsr_plugin"
PIXELS_PER_READ = 2**17

Run = tuple[int, int, int | None]


class Store(ABC):
    """One map as its file holds it. It can be shared by threads, or sent to another process."""

    bins: pd.DataFrame
    """``chrom`` (a category), ``start`` and ``end``."""
    columns: dict[str, np.dtype]
    """The types of ``count``, and of ``observed`` if there is one."""
    assembly = "unknown"
    metadata: Any = None
    is_square = False
    """Whether the file says that it holds both halves of the matrix."""
    row_offsets: np.ndarray | None = None
    """The number of pixels before each row, if the format has such an index."""

    def runs(self, start: int, stop: int, width: int | None) -> Iterator[Run]:
        """Yield the arguments of the calls to `read` that cover these rows, and maybe more.

        Runs lie on one grid, so that a block once read serves all who ask for a part of it.
        """
        first, last = np.searchsorted(self._grid, [start, stop - 1], "right")
        for edges in pairwise(self._grid[first - 1 : last + 1].tolist() if start < stop else ()):
            yield *edges, None

    @abstractmethod
    def read(self, column: str, start: int, stop: int, width: int | None) -> csr_array:
        """Read rows as wide as the genome. Given a width, pixels off that band may be left out."""

    def bin_columns(self) -> pd.DataFrame:
        """Read whatever else the file says of each bin."""
        return pd.DataFrame()

    @cached_property
    def _grid(self) -> np.ndarray:
        """The rows at which runs of about `PIXELS_PER_READ` pixels begin and end."""
        assert self.row_offsets is not None
        steps = np.arange(0, self.row_offsets[-1], PIXELS_PER_READ)
        return np.unique(np.r_[0, np.searchsorted(self.row_offsets, steps), len(self.bins)])


def row_indices(block: csr_array, first: int) -> np.ndarray:
    """Return the row of each stored pixel of a block that begins at row ``first``."""
    return np.repeat(np.arange(first, first + block.shape[0]), np.diff(block.indptr))
