"""Juicer's .hic files, through hictkpy."""

import mmap
import re
import struct
import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import cooler
import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from hicsr_plugin.io.store import Contents, FileStore, Run, uri_safe

MAGIC = b"HIC\0"
# A query far from the diagonal decodes much of its chromosome, however few its rows.
# So near the diagonal runs are short, and otherwise as long as memory allows.
NEAR_ROWS, NEAR_WIDTH = 2048, 512
FAR_PIXELS, PROBED_ROWS = 8_000_000, 256
# The parts of the index. The master index has an entry for each pair of chromosomes with reads.
# That leads to a header for each resolution, and under each header to the places of its blocks.
ENTRY = re.compile(rb"(\d+)_(\d+)\0(.{8}).{4}", re.DOTALL)
RESOLUTION = re.compile(rb"(?:BP|FRAG)\0(.{36})", re.DOTALL)
BLOCK = np.dtype([("number", "<i4"), ("position", "<i8"), ("size", "<i4")])
BLANK_INDEX = "part of its index is blank, as after a download that stopped early"


class HicStore(FileStore):
    """Juicer's .hic. It reads one resolution's raw counts, a pair of chromosomes at a time."""

    suffixes = (".hic",)

    def __init__(self, path: Path, group: str) -> None:
        """Read the header."""
        import hictkpy  # Other formats need not wait for this import.

        bin_size = int(group.rpartition("/")[2])
        self._path, self._bin_size, self._lock = path.absolute(), bin_size, threading.Lock()
        with uri_safe(path) as name:
            self._file = hictkpy.File(name, bin_size)
        self._index = _Index(path)
        self._lengths = list(self._file.chromosomes().items())
        # The file numbers its chromosomes from 1 if it begins with a map of the whole genome.
        self._first_number = len(self._file.chromosomes(include_ALL=True)) - len(self._lengths)
        self.assembly = self._file.attributes()["assembly"]
        self.bins = cooler.binnify(pd.Series(dict(self._lengths)), bin_size)
        self._edges = np.cumsum([0, *(-(-length // bin_size) for _, length in self._lengths)])
        self.columns = {"count": np.dtype("f4")}

    @staticmethod
    def contents(path: Path) -> Contents | None:
        """Name each resolution as an .mcool would."""
        with path.open("rb") as stream:
            if stream.read(len(MAGIC)) != MAGIC:
                return None
        import hictkpy

        with uri_safe(path) as name:
            sizes = np.asarray(hictkpy.MultiResFile(name).resolutions()).tolist()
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
        parts = [
            self._read(own, other, start, stop, reach)
            for other in others
            if self._index.has_reads(own + self._first_number, other + self._first_number)
        ]
        if not parts:
            return csr_array((stop - start, len(self.bins)))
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


class _Index:
    """Checks the file's index. hictkpy takes a part that is filled with zeros for no reads."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._data = data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        version, at = struct.unpack_from("<iq", data, len(MAGIC))
        header = struct.Struct("<qi" if version >= 9 else "<ii")
        (size, n_entries), at = header.unpack_from(data, at), at + header.size
        self._positions: dict[tuple[int, int], int] = {}
        while entry := ENTRY.match(data, at):
            self._positions[int(entry[1]), int(entry[2])] = int.from_bytes(entry[3], "little")
            at = entry.end()
        if size <= 0 or len(self._positions) != n_entries:
            raise OSError(BLANK_INDEX)

    def has_reads(self, first: int, second: int) -> bool:
        """Return whether a pair of chromosomes is stored, after checking its part of the index."""
        if (at := self._positions.get((first, second))) is None:
            return False
        *pair, n_resolutions = struct.unpack_from("<iii", self._data, at)
        if pair != [first, second] or n_resolutions < 1:
            raise OSError(BLANK_INDEX)
        at += 12
        for _ in range(n_resolutions):
            if not (header := RESOLUTION.match(self._data, at)):
                raise OSError(BLANK_INDEX)
            _, reads, *_, bin_size, _, _, n_blocks = struct.unpack("<ifiiiiiii", header[1])
            at = header.end() + n_blocks * BLOCK.itemsize
            blocks = np.frombuffer(self._data[header.end() : at], BLOCK)
            if bin_size <= 0 or (reads > 0 and n_blocks == 0) or (blocks["size"] <= 0).any():
                raise OSError(BLANK_INDEX)
        return True
