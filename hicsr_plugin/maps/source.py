"""Open a map of raw reads in any format, and read it a run of rows at a time."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hicsr_plugin.errors import InputError, some
from hicsr_plugin.maps.band import Entries
from hicsr_plugin.maps.formats.store import METADATA_KEY, OBSERVED_COLUMN, row_indices
from hicsr_plugin.maps.locate import USUAL_BIN_SIZE, locate, reading
from hicsr_plugin.maps.reads import roughness

log = logging.getLogger(__name__)

# Rounded estimates are stored in this type, which is all of their history that coarsening keeps.
ESTIMATE_DTYPE = np.dtype("u4")
# Below this, a map of that type is refused, and any other is doubted.
LEAST_ROUGHNESS = 0.6
SAMPLE_SHAPE, SAMPLED_CHROMOSOMES = (600, 64), 30
REBIN = (
    "`cooler dump -t chroms in.cool > sizes; cooler dump --join in.cool | cooler cload pairs -0 "
    "-c1 1 -p1 2 -c2 4 -p2 5 --field count=7 sizes:{} - out.cool`"
)


@dataclass(frozen=True)
class Chromosome:
    """A chromosome's name, the genome-wide index of its first bin, and its number of bins."""

    name: str
    offset: int
    n_bins: int


class ContactMap:
    """The observed reads of a map: ``count``, or ``observed`` if the map is an enhanced one.

    An instance can be shared by threads or sent to another process.
    """

    def __init__(
        self,
        uri: str | os.PathLike[str],
        as_reads: bool = True,
        bin_size: int | None = None,
        near: int = USUAL_BIN_SIZE,
    ) -> None:
        """Open the map that `locate` finds, or raise `InputError`.

        Without ``as_reads``, the values are ``count`` in any map, and may be fractions.
        """
        self._as_reads = as_reads
        self.location = locate(os.fspath(uri), bin_size, near)
        self.path, self.uri = self.location.path, self.location.uri
        self.files = [self.path, *self.location.linked]
        self.name = self.path.name + self.uri.removeprefix(str(self.path))
        with reading(self.uri):
            self.store = self.location.open()
        self.bins, self.assembly = self.store.bins, self.store.assembly
        self.metadata: Any = self.store.metadata or {}
        record = self.metadata.get(METADATA_KEY) if isinstance(self.metadata, dict) else None
        self._kind = record.get("format") if isinstance(record, dict) else None
        self.is_enhanced = self._kind == "enhanced map" and OBSERVED_COLUMN in self.store.columns
        self._column = OBSERVED_COLUMN if self.is_enhanced and as_reads else "count"
        fits_int32 = np.can_cast(self.store.columns[self._column], np.int32)
        self.count_dtype = np.dtype(("i4" if fits_int32 else "i8") if as_reads else "f4")
        names = self.bins["chrom"].cat
        edges = np.searchsorted(names.codes, np.arange(len(names.categories) + 1)).tolist()
        self.chromosomes = [
            Chromosome(str(name), start, stop - start)
            for name, start, stop in zip(names.categories, edges[:-1], edges[1:], strict=True)
            if start < stop
        ]
        self.bin_size = self._even_bin_size()
        if bin_size not in (None, self.bin_size):
            raise InputError(f"{self.uri} has no resolution {bin_size}; it has {self.bin_size}")
        if as_reads and not self.is_enhanced:
            self._require_reads()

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

    def rows(
        self, start: int, stop: int, reach: int | None = None
    ) -> Iterator[tuple[int, csr_array]]:
        """Yield the upper triangle's rows in blocks of bounded size, each with its first row.

        Rows and columns are genome-wide bin indices, and repeated pixels are summed. Columns from
        ``reach`` on may be left empty.
        """
        for first, block in self._blocks(start, stop, reach or len(self.bins)):
            block.data = self._checked(block.data)
            block.sum_duplicates()
            block.eliminate_zeros()
            occupied = np.flatnonzero(np.diff(block.indptr))
            if (block.indices[block.indptr[occupied]] < first + occupied).any():
                self._require_symmetric()
                block.data[block.indices < row_indices(block, first)] = 0
                block.eliminate_zeros()
            yield first, block

    def entries(self, chromosome: Chromosome, start: int, stop: int, width: int) -> Entries:
        """Read the non-zero pixels of rows ``start`` to ``stop`` of a chromosome's band."""
        offset, end = chromosome.offset, chromosome.offset + chromosome.n_bins
        parts = [Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0, self.count_dtype))]
        last = min(offset + stop, end)
        for first, block in self.rows(offset + max(start, 0), last, min(last + width, end)):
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
        for _, block in self.rows(chromosome.offset, end, end):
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

    def _blocks(self, start: int, stop: int, reach: int) -> Iterator[tuple[int, csr_array]]:
        with reading(self.uri):
            yield from self.store.blocks(self._column, start, stop, reach)

    def _even_bin_size(self) -> int:
        """Only a chromosome's last bin may differ from the others, and none may be missing."""
        if not self.chromosomes:
            raise InputError(f"{self.uri} has no bins")
        starts, ends = (self.bins[name].to_numpy() for name in ("start", "end"))
        inner = np.ones(len(starts), bool)
        inner[[c.offset + c.n_bins - 1 for c in self.chromosomes]] = False
        sizes = (ends - starts)[inner]
        if len(sizes) == 0:
            return int((ends - starts).max())
        if (sizes != sizes[0]).any() or (starts[1:] != ends[:-1])[inner[:-1]].any():
            way_out = f"rebin its raw counts with {REBIN.format(USUAL_BIN_SIZE)}"
            if self.location.format == "h5":
                way_out = f"convert it to in.cool with hicConvertFormat, and {way_out}"
            elif self.store.is_square:  # That command would count each pair twice.
                way_out = "rebuild it from its pairs with `cooler cload pairs`"
            raise InputError(
                f"{self.uri} has bins of unequal size, such as restriction fragments; {way_out}"
            )
        return int(sizes[0])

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
                "give the raw map, before any correction, normalisation or enhancement"
            )
        return reads

    def _require_reads(self) -> None:
        """Refuse this package's own estimates where another tool has dropped their reads."""
        is_marked, rough = self.store.columns["count"] == ESTIMATE_DTYPE, self._roughness()
        if self._kind in ("enhanced map", "calls") or (is_marked and rough < LEAST_ROUGHNESS):
            raise InputError(
                f"{self.uri} holds estimates that are not read counts, as when an enhanced map is "
                "coarsened; give the raw map"
            )
        if rough < LEAST_ROUGHNESS:
            log.warning(
                "%s is smoother than reads can be; results hold only for raw counts", self.uri
            )
        elif is_marked:
            log.warning(
                "%s is stored as hicEnhanceGAN --integer stores its estimates; results hold only "
                "if it is raw counts",
                self.uri,
            )

    def _roughness(self) -> float:
        """Measure the rows around the file's middle pixel, or else a long chromosome's middle."""
        offsets, (n_rows, width) = self.store.row_offsets, SAMPLE_SHAPE
        if offsets is None:
            longest = sorted(self.chromosomes, key=lambda c: -c.n_bins)[:SAMPLED_CHROMOSOMES]
            middles = [chromosome.offset + chromosome.n_bins // 2 for chromosome in longest]
        else:
            middles = [int(np.searchsorted(offsets, offsets[-1] // 2, "right")) - 1]
        for middle in middles:
            chromosome = next(c for c in reversed(self.chromosomes) if c.offset <= middle)
            start = max(middle - chromosome.offset - n_rows // 2, 0)
            if not np.isnan(
                rough := roughness(self.band(chromosome, start, start + n_rows, width))
            ):
                return rough
        return np.nan

    def _require_symmetric(self) -> None:
        if not self._is_symmetric:
            raise InputError(
                f"{self.uri} stores pixels below the diagonal that differ from those above it; "
                f"add the two halves with {REBIN.format(self.bin_size)}"
            )

    @cached_property
    def _is_symmetric(self) -> bool:
        """Compare the matrix and its transpose by their products with two random vectors."""
        left, right = np.random.default_rng(0).integers(2**63, size=(2, len(self.bins)), dtype="u8")
        difference = np.zeros(1, "u8")
        for first, block in self._blocks(0, len(self.bins), len(self.bins)):
            rows, columns = row_indices(block, first), block.indices
            weights = left[rows] * right[columns] - left[columns] * right[rows]
            values = self._checked(block.data)
            difference += weights @ (values if self._as_reads else values.view("i4")).astype("u8")
        return not difference.any()


def listed(items: Any) -> list[Any]:
    """Take one name or path as a list of one, and not as a list of its letters."""
    return [items] if isinstance(items, str | int | os.PathLike) else list(items)
