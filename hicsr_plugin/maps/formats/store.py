"""What reading a map needs from its file, whatever the format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

OBSERVED_COLUMN = "observed"
METADATA_KEY = "hicsr_plugin"
PIXELS_PER_READ = 2_000_000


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

    @abstractmethod
    def blocks(
        self, column: str, start: int, stop: int, reach: int
    ) -> Iterator[tuple[int, csr_array]]:
        """Yield rows in blocks of bounded size, each with its first row.

        They are as wide as the genome, but columns from ``reach`` on may be left empty.
        """

    def bin_columns(self) -> pd.DataFrame:
        """Read whatever else the file says of each bin."""
        return pd.DataFrame()


def bounded_runs(row_offsets: np.ndarray, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Cut rows into runs of at most `PIXELS_PER_READ` pixels, or of one row."""
    while start < stop:
        end = int(np.searchsorted(row_offsets, row_offsets[start] + PIXELS_PER_READ, "right")) - 1
        end = min(max(end, start + 1), stop)
        yield start, end
        start = end


def row_indices(block: csr_array, first: int) -> np.ndarray:
    """Return the row of each stored pixel of a block that begins at row ``first``."""
    return np.repeat(np.arange(first, first + block.shape[0]), np.diff(block.indptr))
