"""The formats that maps are read from.

To add a format, write a subclass of `FileStore` and list it in `FORMATS`, at the end of this file.
"""

import re
from pathlib import Path
from typing import Any

import cooler
import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.imports import import_quietly
from hicsr_plugin.io.chunks import read_column
from hicsr_plugin.io.hic import HicStore
from hicsr_plugin.io.store import OBSERVED_COLUMN, PIXELS_PER_READ, Contents, FileStore, row_indices

TABLES = ("chroms", "bins", "pixels", "indexes")
# Links can make a file's groups endless, so they are searched only this deep.
DEEPEST_GROUP = 8
MISMATCH = "its pixels do not match its index"


class CoolStore(FileStore):
    """A cooler of any schema, read with h5py through its index. No file is kept open."""

    suffixes = (".cool", ".mcool", ".scool")
    row_offsets: np.ndarray

    def __init__(self, path: Path, group: str) -> None:
        """Read the header, and check that the indexes cover their tables."""
        self._path, self._group = path.absolute(), group
        self._in_order: set[int] = set()
        with h5py.File(path, "r") as file:
            root = file[group]
            clr = cooler.Cooler(root)
            self.assembly = str(clr.info.get("genome-assembly", "unknown"))
            self.metadata, self.is_square = clr.info.get("metadata"), clr.storage_mode == "square"
            self.lengths = clr.chromsizes.to_numpy(np.int64)
            sizes = np.diff(root["indexes/chrom_offset"][:].astype(int))
            codes, stored = np.repeat(np.arange(len(sizes)), sizes), root["bins/chrom"][:]
            if stored.dtype.kind in "iu" and not np.array_equal(codes, stored):
                raise OSError("its bins do not match its index of chromosomes")
            edges = {name: root["bins"][name][:].astype(np.int64) for name in ("start", "end")}
            self.bins = pd.DataFrame(
                {"chrom": pd.Categorical.from_codes(codes, clr.chromnames), **edges}
            )

            self.row_offsets = offsets = root["indexes/bin1_offset"][:].astype(np.int64)
            pixels, indexed = root["pixels"], offsets.max(initial=0)
            # Some writers leave spare rows at the end of the table, but those hold no counts.
            is_short = pixels["count"][indexed : indexed + PIXELS_PER_READ].any()
            if indexed > len(pixels["bin2_id"]) or offsets[:1].any() or is_short:
                raise OSError(MISMATCH)
            wanted = ["count", *{OBSERVED_COLUMN}.intersection(pixels)]
            self.columns = {name: pixels[name].dtype for name in wanted}
        if len(offsets) != len(self.bins) + 1 or (np.diff(offsets) < 0).any():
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
        with h5py.File(self._path, "r") as file:
            return cooler.Cooler(file[self._group]).bins()[:].drop(columns=list(self.bins))

    def read(self, column: str, start: int, stop: int, width: int | None) -> csr_array:
        """Read whole rows. Their order is checked only once, as that takes half of the time."""
        offsets, shape = self.row_offsets[start : stop + 1], (stop - start, len(self.bins))
        if offsets[0] == offsets[-1]:
            return csr_array(shape, dtype=np.int32)
        names = ["bin2_id", column] + ["bin1_id"] * (start not in self._in_order)
        with h5py.File(self._path, "r") as file:
            table = file[self._group]["pixels"]
            columns, values, *rows = (read_column(table[n], offsets[0], offsets[-1]) for n in names)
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
    if not (level := re.fullmatch(r"(/resolutions)?/(\d+)", name)):
        return None
    size = str(group.attrs.get("bin-size"))
    return int(size) if size.isdigit() else int(level[2]) if level[1] else None


class H5Store(FileStore):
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
        self.bins = self.bins.astype({"start": np.int64, "end": np.int64})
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
FORMATS: tuple[type[FileStore], ...] = (HicStore, H5Store, CoolStore)
SUFFIXES = tuple(suffix for kind in FORMATS for suffix in kind.suffixes)
