"""What reading a map needs from its file, whatever the format."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hicsr_plugin.core.limits import BYTES_PER_BIN, require_memory

OBSERVED_COLUMN = "observed"
METADATA_KEY = "hicsr_plugin"
PIXELS_PER_READ = 2**17

# The arguments of one call to `Store.read`: the first row, the row after the last, and a width.
Run = tuple[int, int, int | None]


class Contents(NamedTuple):
    """The maps that one file holds."""

    groups: dict[str, int | None]
    """Each map's group, with its bin size if it is one of several resolutions."""
    linked: frozenset[Path] = frozenset()
    """The files that hold them, which are other files where groups are links."""


class Store(ABC):
    """One map as its file holds it. It can be shared by threads, or sent to another process."""

    bins: pd.DataFrame
    """``chrom`` (a category), ``start`` and ``end``."""
    columns: dict[str, np.dtype]
    """The types of ``count``, and of ``observed`` if there is one."""
    lengths: np.ndarray | None = None
    """Each chromosome's length, if the file states it apart from the bins."""
    assembly = "unknown"
    metadata: Any = None
    is_square = False
    """Whether the file says that it holds both halves of the matrix."""
    row_offsets: np.ndarray | None = None
    """The number of pixels before each row. A format without such an index overrides `runs`."""

    def runs(self, start: int, stop: int, width: int | None) -> Iterator[Run]:
        """Yield the arguments of the calls to `read` that cover these rows, and maybe more.

        Runs lie on one grid, so that a block once read serves every request for a part of it.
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


class FileStore(Store):
    """A store that reads one format of file."""

    suffixes: ClassVar[tuple[str, ...]]
    """The usual endings of such files. A format is told by its content, not by these."""

    @abstractmethod
    def __init__(self, path: Path, group: str) -> None:
        """Read the header of the map in one of the groups that `contents` gave."""

    @staticmethod
    @abstractmethod
    def contents(path: Path) -> Contents | None:
        """List the maps in a file, or return None if it is not of this format."""


class PaddedStore(Store):
    """A map whose chromosomes start late, with empty bins put in front of them.

    cooler and the tools built on it find a position's bin by dividing it by the bin size, so they
    read the wrong region from a map whose bins do not start at 0.
    """

    row_offsets: np.ndarray

    def __init__(self, store: Store, bin_size: int) -> None:
        """Take a store with an index of rows, whose bins lie at multiples of the bin size."""
        assert store.row_offsets is not None
        self._store, codes = store, store.bins["chrom"].cat.codes.to_numpy()
        self.columns, self.assembly, self.metadata = store.columns, store.assembly, store.metadata
        self.is_square, self.lengths = store.is_square, store.lengths
        place = store.bins["start"].to_numpy() // bin_size
        sizes = np.zeros(codes.max() + 1, int)
        np.maximum.at(sizes, codes, place + 1)
        require_memory(BYTES_PER_BIN * sizes.sum(), "use larger bins")
        offsets = np.cumsum(sizes) - sizes
        self._new_bins = offsets[codes] + place

        starts = (np.arange(sizes.sum()) - np.repeat(offsets, sizes)) * bin_size
        ends = starts + bin_size
        ends[self._new_bins] = store.bins["end"]
        names = np.repeat(np.arange(len(sizes)), sizes)
        chromosomes = pd.Categorical.from_codes(names, dtype=store.bins["chrom"].dtype)
        self.bins = pd.DataFrame({"chrom": chromosomes, "start": starts, "end": ends})
        self.row_offsets = store.row_offsets[self._new_bins.searchsorted(np.arange(len(ends) + 1))]

    def read(self, column: str, start: int, stop: int, width: int | None) -> csr_array:
        """Read the rows that the file has among these, and renumber their columns."""
        first, last = self._new_bins.searchsorted([start, stop]).tolist()
        block = self._store.read(column, first, last, width)
        pointers = self.row_offsets[start : stop + 1] - self.row_offsets[start]
        arrays = block.data, self._new_bins[block.indices], pointers
        return csr_array(arrays, shape=(stop - start, len(self.bins)))

    def bin_columns(self) -> pd.DataFrame:
        """Read the file's own columns, which have no value in the added bins."""
        table = self._store.bin_columns().select_dtypes(["number", "bool"]).astype(float)
        return table.set_axis(self._new_bins[: len(table)]).reindex(self.bins.index)


@contextmanager
def uri_safe(path: Path) -> Iterator[Path]:
    """Yield a name for a file that has no ``::``, which cooler and hictkpy take for a separator."""
    if "::" not in str(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        (link := Path(folder) / "map").symlink_to(path.absolute())
        yield link
