"""Open a cooler of raw reads, and read it a run of rows at a time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cooler
import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.band import Entries

OBSERVED_COLUMN = "observed"
METADATA_KEY = "hicsr_plugin"
PIXELS_PER_READ = 2_000_000
NAMES_IN_MESSAGE = 8


@dataclass(frozen=True)
class Chromosome:
    """A chromosome's name, the genome-wide index of its first bin, and its number of bins."""

    name: str
    offset: int
    n_bins: int


class ContactMap:
    """The observed reads of a cooler: ``count``, or ``observed`` if the map is an enhanced one.

    No file stays open, so an instance can be shared by threads or sent to another process.
    """

    def __init__(self, uri: str | os.PathLike[str], as_reads: bool = True) -> None:
        """Open ``file.cool`` or ``file.mcool::/resolutions/N``, or raise `InputError`.

        Without ``as_reads``, the values are ``count`` in any map, and may be fractions.
        """
        self._as_reads = as_reads
        self.path, self.group = _locate(os.fspath(uri))
        self.uri = str(self.path) if self.group == "/" else f"{self.path}::{self.group}"
        self.name = self.path.name + self.uri.removeprefix(str(self.path))
        try:
            self._read_header()
        except (OSError, KeyError) as error:
            raise InputError(f"{self.uri} is damaged or incomplete: {error}") from error

    def _read_header(self) -> None:
        clr = cooler.Cooler(self.uri)
        if clr.binsize is None:
            raise InputError(
                f"{self.uri} has bins of unequal size, such as restriction fragments; "
                "rebuild it with fixed bins (hicBuildMatrix --binSize, or cooler cload)"
            )
        if clr.storage_mode != "symmetric-upper":
            raise self._not_upper()
        info = clr.info
        self.bin_size = int(clr.binsize)
        self.assembly = str(info.get("genome-assembly", "unknown"))
        self.metadata: Any = info.get("metadata", {})
        self.bins: pd.DataFrame = clr.bins()[["chrom", "start", "end"]][:]
        with h5py.File(self.path, "r") as file:
            root = file[self.group]
            edges = root["indexes/chrom_offset"][:].tolist()
            self._row_offsets = root["indexes/bin1_offset"][:].astype(np.int64)
            self.is_enhanced = OBSERVED_COLUMN in root["pixels"]
            self._column = OBSERVED_COLUMN if self.is_enhanced and self._as_reads else "count"
            fits_int32 = np.can_cast(root["pixels"][self._column].dtype, np.int32)
        self.count_dtype = np.dtype(("i4" if fits_int32 else "i8") if self._as_reads else "f4")
        self.chromosomes = [
            Chromosome(str(name), start, stop - start)
            for name, start, stop in zip(clr.chromnames, edges[:-1], edges[1:], strict=True)
        ]

    def select(self, names: Sequence[str] | None) -> list[Chromosome]:
        """Return the named chromosomes in the file's order, or all for ``None``."""
        if names is None:
            return self.chromosomes
        wanted = set(map(str, listed(names)))
        if not wanted:
            raise InputError("the list of chromosomes is empty")
        known = [chromosome.name for chromosome in self.chromosomes]
        unknown = sorted(wanted.difference(known))
        if unknown:
            raise InputError(f"{self.uri} has no chromosome {some(unknown)}; it has {some(known)}")
        return [chromosome for chromosome in self.chromosomes if chromosome.name in wanted]

    def rows(self, start: int, stop: int) -> Iterator[tuple[int, csr_array]]:
        """Yield the upper triangle's rows in blocks of bounded size, each with its first row.

        Rows and columns are genome-wide bin indices. Repeated pixels are summed.
        """
        while start < stop:
            limit = self._row_offsets[start] + PIXELS_PER_READ
            end = int(np.searchsorted(self._row_offsets, limit, "right")) - 1
            end = min(max(end, start + 1), stop)
            yield start, self._read_block(start, end)
            start = end

    def entries(self, chromosome: Chromosome, start: int, stop: int, width: int) -> Entries:
        """Read the non-zero pixels of rows ``start`` to ``stop`` of a chromosome's band."""
        offset, end = chromosome.offset, chromosome.offset + chromosome.n_bins
        parts = [Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0, self.count_dtype))]
        for first, block in self.rows(offset + max(start, 0), min(offset + stop, end)):
            rows = row_indices(block, first)
            distances = block.indices - rows
            keep = (distances < width) & (block.indices < end)
            parts.append(Entries(rows[keep] - offset, distances[keep], block.data[keep]))
        return Entries.joined(parts)

    def band(self, chromosome: Chromosome, start: int, stop: int, width: int) -> np.ndarray:
        """Read rows ``start`` to ``stop`` of a chromosome's band; rows past its ends are zero."""
        band = np.zeros((stop - start, width), self.count_dtype)
        rows, distances, counts = self.entries(chromosome, start, stop, width)
        band[rows - start, distances] = counts
        return band

    def cis_totals(self, chromosome: Chromosome) -> tuple[float, float]:
        """Return a chromosome's reads at all distances, and its largest count."""
        total, largest, end = 0.0, 0.0, chromosome.offset + chromosome.n_bins
        for _, block in self.rows(chromosome.offset, end):
            counts = block.data[block.indices < end]
            total, largest = total + counts.sum(dtype=float), max(largest, counts.max(initial=0))
        return float(total), float(largest)

    def require_same_bins(self, other: "ContactMap") -> None:
        """Refuse a map whose pixels cannot be compared with this one's."""
        if other.chromosomes != self.chromosomes or other.bin_size != self.bin_size:
            raise InputError(
                f"{other.uri} and {self.uri} differ in bin size, or in their chromosomes' "
                "names, order or lengths"
            )

    def _read_block(self, start: int, stop: int) -> csr_array:
        offsets = self._row_offsets[start : stop + 1]
        if offsets[0] == offsets[-1]:
            return csr_array((stop - start, len(self.bins)), dtype=self.count_dtype)
        try:
            with h5py.File(self.path, "r") as file:
                pixels = file[self.group]["pixels"]
                columns = pixels["bin2_id"][offsets[0] : offsets[-1]]
                counts = pixels[self._column][offsets[0] : offsets[-1]]
        except (OSError, KeyError) as error:
            raise InputError(f"{self.uri} is damaged or incomplete: {error}") from error
        if len(counts) != offsets[-1] - offsets[0] or (columns >= len(self.bins)).any():
            raise InputError(f"{self.uri} is damaged: its pixels do not match its index")
        block = csr_array(
            (self._checked(counts), columns, offsets - offsets[0]),
            shape=(stop - start, len(self.bins)),
        )
        block.sum_duplicates()
        block.eliminate_zeros()
        occupied = np.flatnonzero(np.diff(block.indptr))
        if (block.indices[block.indptr[occupied]] < start + occupied).any():
            raise self._not_upper()
        return block

    def _checked(self, counts: np.ndarray) -> np.ndarray:
        if not self._as_reads:
            if not (np.isfinite(counts) & (counts >= 0)).all():
                raise InputError(
                    f"{self.uri} holds negative or missing values, so it is no map of counts"
                )
            return counts.astype(self.count_dtype, copy=False)
        with np.errstate(invalid="ignore"):
            reads = counts.astype(self.count_dtype, copy=False)
        wrong = (reads != counts) | (reads < 0)
        if wrong.any():
            raise InputError(
                f"{self.uri} holds values that are not read counts, such as {counts[wrong][0]:g}; "
                "give the raw map, before any correction or normalisation"
            )
        return reads

    def _not_upper(self) -> InputError:
        return InputError(
            f"{self.uri} stores pixels below the diagonal; rewrite it as an upper triangle "
            "(cooler dump, then cooler load --input-copy-status duplex)"
        )


def listed(items: Any) -> list[Any]:
    """Take one name or path as a list of one, and not as a list of its letters."""
    return [items] if isinstance(items, str | int | os.PathLike) else list(items)


def row_indices(block: csr_array, first: int) -> np.ndarray:
    """Return the row of each stored pixel of a block that begins at row ``first``."""
    return np.repeat(np.arange(first, first + block.shape[0]), np.diff(block.indptr))


def _locate(uri: str) -> tuple[Path, str]:
    """Split a URI into its file and the group that holds a cooler."""
    name, _, group = uri.partition("::")
    path = Path(name)
    if not path.is_file():
        raise InputError(f"{name} is a folder" if path.is_dir() else f"{name} does not exist")
    try:
        if not h5py.is_hdf5(path):
            raise InputError(
                f"{name} is not a .cool or .mcool file; convert it with hicConvertFormat"
            )
        with h5py.File(path, "r") as file:
            wanted = "/" + group.strip("/")
            if wanted in file and _is_cooler(file[wanted]):
                return path, wanted
            found = _coolers_under(file)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error}") from error
    if not found:
        raise InputError(f"{name} holds no cooler; convert it with hicConvertFormat")
    if len(found) == 1 and not group:
        return path, found[0]
    problem = f"has no map at {wanted}" if group else "holds several maps"
    raise InputError(f"{name} {problem}; name one, as in {name}::{found[0]} (it has {some(found)})")


def _is_cooler(node: h5py.HLObject) -> bool:
    # Judged by its tables, as some writers garble the attribute that names the format.
    return isinstance(node, h5py.Group) and all(t in node for t in ("bins", "pixels", "indexes"))


def _coolers_under(group: h5py.Group) -> list[str]:
    if _is_cooler(group):
        return [group.name]
    children = (child for child in group.values() if isinstance(child, h5py.Group))
    return sorted((n for c in children for n in _coolers_under(c)), key=lambda n: (len(n), n))


def some(names: Sequence[str]) -> str:
    """List the first few names, for a message."""
    more = len(names) - NAMES_IN_MESSAGE
    return ", ".join(names[:NAMES_IN_MESSAGE]) + (f" and {more} more" if more > 0 else "")
