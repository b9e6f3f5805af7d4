"""The formats that maps are read from.

To add a format, write a subclass of `Store` and list it in `FORMATS`, at the end of this file.
"""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import cooler
import h5py
import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.imports import import_quietly

OBSERVED_COLUMN = "observed"
METADATA_KEY = "hicsr_plugin"
PIXELS_PER_READ = 2**17
HIC_MAGIC = b"HIC\0"

# The arguments of one call to `Store.read`: the first row, the row after the last, and a width.
Run = tuple[int, int, int | None]

TABLES = ("chroms", "bins", "pixels", "indexes")
# Links can make a file's groups endless, so they are searched only this deep.
DEEPEST_GROUP = 8
MISMATCH = "its pixels do not match its index"

# In a .hic, a query far from the diagonal decodes much of its chromosome, however few its rows.
# So near the diagonal runs are short, and otherwise as long as memory allows.
NEAR_ROWS, NEAR_WIDTH = 2048, 512
FAR_PIXELS, PROBED_ROWS = 8_000_000, 256


class Contents(NamedTuple):
    """The maps that one file holds."""

    groups: dict[str, int | None]
    """Each map's group, with its bin size if it is one of several resolutions."""
    linked: frozenset[Path] = frozenset()
    """The files that hold them, which are other files where groups are links."""


class Store(ABC):
    """One map as its file holds it. It can be shared by threads, or sent to another process."""

    suffixes: ClassVar[tuple[str, ...]]
    """The usual endings of such files. A format is told by its content, not by these."""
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
    def __init__(self, path: Path, group: str) -> None:
        """Read the header of the map in one of the groups that `contents` gave."""

    @staticmethod
    @abstractmethod
    def contents(path: Path) -> Contents | None:
        """List the maps in a file, or return None if it is not of this format."""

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


class CoolStore(Store):
    """A cooler of any schema, read with h5py through its index. No file is kept open."""

    suffixes = (".cool", ".mcool", ".scool")
    row_offsets: np.ndarray

    def __init__(self, path: Path, group: str) -> None:
        """Read the header."""
        self._path, self._group = path.absolute(), group
        self._in_order: set[int] = set()
        clr = cooler.Cooler(f"{path}::{group}")
        self.assembly = str(clr.info.get("genome-assembly", "unknown"))
        self.metadata, self.is_square = clr.info.get("metadata"), clr.storage_mode == "square"
        with h5py.File(path, "r") as file:
            root = file[group]
            sizes = np.diff(root["indexes/chrom_offset"][:].astype(int))
            names = pd.Categorical.from_codes(
                np.repeat(np.arange(len(sizes)), sizes), clr.chromnames
            )
            edges = {name: root["bins"][name][:] for name in ("start", "end")}
            self.row_offsets = root["indexes/bin1_offset"][:].astype(np.int64)
            if self.row_offsets.max(initial=0) > len(root["pixels/bin2_id"]):
                raise OSError(MISMATCH)
            wanted = ["count", *{OBSERVED_COLUMN}.intersection(root["pixels"])]
            self.columns = {name: root["pixels"][name].dtype for name in wanted}
        self.bins = pd.DataFrame({"chrom": names, **edges})
        if len(self.row_offsets) != len(self.bins) + 1 or (np.diff(self.row_offsets) < 0).any():
            raise self._unsorted()

    @staticmethod
    def contents(path: Path) -> Contents | None:
        """Find the coolers at the root of a file and in its groups."""
        if not h5py.is_hdf5(path):
            return None
        with h5py.File(path, "r") as file:
            groups = _coolers_under(file)
            linked = frozenset(Path(group.file.filename) for group in groups.values())
            sizes = {name: _resolution(name, group) for name, group in groups.items()}
        return Contents(sizes, linked) if groups else None

    def bin_columns(self) -> pd.DataFrame:
        """Read the further columns of the table of bins."""
        return cooler.Cooler(f"{self._path}::{self._group}").bins()[:].drop(columns=list(self.bins))

    def read(self, column: str, start: int, stop: int, width: int | None) -> csr_array:
        """Read whole rows. Their order is checked only once, as that takes half of the time."""
        offsets, shape = self.row_offsets[start : stop + 1], (stop - start, len(self.bins))
        if offsets[0] == offsets[-1]:
            return csr_array(shape, dtype=np.int32)
        names = ["bin2_id", column] + ["bin1_id"] * (start not in self._in_order)
        with h5py.File(self._path, "r") as file:
            table = file[self._group]["pixels"]
            columns, values, *rows = (table[name][offsets[0] : offsets[-1]] for name in names)
        if (
            len(values) != offsets[-1] - offsets[0]
            or not 0 <= columns.min() <= columns.max() < shape[1]
        ):
            raise OSError(MISMATCH)
        pointers = (offsets - offsets[0]).astype(np.int32)
        block = csr_array((values, columns.astype(np.int32), pointers), shape=shape)
        if rows and (rows[0] != row_indices(block, start)).any():
            raise self._unsorted()
        self._in_order.add(start)
        return block

    def _unsorted(self) -> InputError:
        return InputError(
            f"the pixels of {self._path} are not in the order that its index says; write it "
            "again from pixels sorted by bin1_id"
        )


def _coolers_under(group: h5py.Group, name: str = "") -> dict[str, h5py.Group]:
    """Return the groups that hold a cooler, by the names that reach them, which may be links."""
    found = {name or "/": group} if _is_cooler(group) else {}
    for key in sorted(set(group).difference(TABLES), key=lambda key: (len(key), key)):
        if isinstance(child := group.get(key), h5py.Group) and name.count("/") < DEEPEST_GROUP:
            found |= _coolers_under(child, f"{name}/{key}")
    return found


def _is_cooler(node: h5py.HLObject) -> bool:
    """Look for the tables, as some writers garble the attribute that names the format."""
    return isinstance(node, h5py.Group) and all(table in node for table in TABLES)


def _resolution(name: str, group: h5py.Group) -> int | None:
    """Return a group's bin size if it is a level of an .mcool. Old files number them from 0."""
    size = str(group.attrs.get("bin-size"))
    return int(size) if re.fullmatch(r"(/resolutions)?/\d+", name) and size.isdigit() else None


class HicStore(Store):
    """Juicer's .hic. It reads one resolution's raw counts, a pair of chromosomes at a time."""

    suffixes = (".hic",)

    def __init__(self, path: Path, group: str) -> None:
        """Read the header."""
        import hictkpy  # Other formats need not wait for this import.

        bin_size = int(group.rpartition("/")[2])
        self._path, self._bin_size, self._lock = path.absolute(), bin_size, threading.Lock()
        self._file = hictkpy.File(path, bin_size)
        self._lengths = list(self._file.chromosomes().items())
        self.assembly = self._file.attributes()["assembly"]
        self.bins = cooler.binnify(pd.Series(dict(self._lengths)), bin_size)
        self._edges = np.cumsum([0, *(-(-length // bin_size) for _, length in self._lengths)])
        self.columns = {"count": np.dtype("f4")}

    @staticmethod
    def contents(path: Path) -> Contents | None:
        """Name each resolution as an .mcool would."""
        with path.open("rb") as stream:
            if stream.read(len(HIC_MAGIC)) != HIC_MAGIC:
                return None
        import hictkpy

        sizes = np.asarray(hictkpy.MultiResFile(path).resolutions()).tolist()
        return Contents({f"/resolutions/{size}": size for size in sizes})

    def __reduce__(self) -> tuple[Any, ...]:
        """Open the file again in another process."""
        return HicStore, (self._path, f"/resolutions/{self._bin_size}")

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
        """How many whole rows hold `FAR_PIXELS`, sampled a quarter along the longest chromosome."""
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


class H5Store(Store):
    """HiCExplorer's .h5. The whole matrix is held in memory, as HiCExplorer holds it."""

    suffixes = (".h5",)
    row_offsets: np.ndarray

    def __init__(self, path: Path, group: str) -> None:
        """Load the file."""
        self._path = path.absolute()
        handler = import_quietly("hicmatrix.lib").MatrixFileHandler("h5", str(path))
        matrix, intervals, *_ = handler.load()
        self._matrix = csr_array(matrix)
        self.row_offsets, self.columns = self._matrix.indptr.astype(int), {"count": matrix.dtype}
        self.bins = pd.DataFrame([row[:3] for row in intervals], columns=["chrom", "start", "end"])
        codes, names = pd.factorize(self.bins["chrom"].map(str))
        if (codes[1:] < codes[:-1]).any():
            raise InputError(f"{path} does not keep each chromosome's bins together")
        self.bins["chrom"] = pd.Categorical.from_codes(codes, names)

    @staticmethod
    def contents(path: Path) -> Contents | None:
        """Such a file holds one map."""
        if not h5py.is_hdf5(path):
            return None
        with h5py.File(path, "r") as file:
            return Contents({"/": None}) if "matrix" in file and "intervals" in file else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Load the file again in another process."""
        return H5Store, (self._path, "/")

    def read(self, column: str, start: int, stop: int, width: int | None) -> csr_array:
        """Copy whole rows."""
        return self._matrix[start:stop]


# A file is read by the first of these that recognises it.
FORMATS: tuple[type[Store], ...] = (HicStore, H5Store, CoolStore)
SUFFIXES = tuple(suffix for kind in FORMATS for suffix in kind.suffixes)
