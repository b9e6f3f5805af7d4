"""Coolers of any schema, at the root of a file or in a group."""

from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.formats.store import OBSERVED_COLUMN, Store, row_indices

TABLES = ("chroms", "bins", "pixels", "indexes")
DEEPEST_GROUP = 8
MISMATCH = "its pixels do not match its index"


def coolers_under(group: h5py.Group, name: str = "") -> dict[str, h5py.Group]:
    """Return the groups that hold a cooler, by the names that reach them, which may be links."""
    found = {name or "/": group} if is_cooler(group) else {}
    for key in sorted(set(group).difference(TABLES), key=lambda key: (len(key), key)):
        if isinstance(child := group.get(key), h5py.Group) and name.count("/") < DEEPEST_GROUP:
            found |= coolers_under(child, f"{name}/{key}")
    return found


def is_cooler(node: h5py.HLObject) -> bool:
    """Judge by the tables, as some writers garble the attribute that names the format."""
    return isinstance(node, h5py.Group) and all(table in node for table in TABLES)


class CoolStore(Store):
    """Reads pixels with h5py through the index, and keeps no file open."""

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
