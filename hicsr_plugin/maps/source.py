"""Open a map of raw reads in any format, and read it a run of rows at a time."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hicsr_plugin import _pixels
from hicsr_plugin.errors import InputError, some
from hicsr_plugin.maps.band import Entries, entries
from hicsr_plugin.maps.formats.store import METADATA_KEY, OBSERVED_COLUMN
from hicsr_plugin.maps.locate import USUAL_BIN_SIZE, locate, reading
from hicsr_plugin.maps.reads import roughness
from hicsr_plugin.maps.rows import REBIN, RowReader, Rows

log = logging.getLogger(__name__)

# Rounded estimates are stored in this type, which is all of their history that coarsening keeps.
ESTIMATE_DTYPE = np.dtype("u4")
# Below this, a map of that type is refused, and any other is doubted.
LEAST_ROUGHNESS = 0.6
SAMPLE_SHAPE, SAMPLED_CHROMOSOMES = (600, 64), 30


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
        column = OBSERVED_COLUMN if self.is_enhanced and as_reads else "count"
        fits_int32 = np.can_cast(self.store.columns[column], np.int32)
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
        self._reader = RowReader(self.store, self.uri, column, self.count_dtype, self.bin_size)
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

    def rows(self, start: int, stop: int, width: int | None = None) -> Iterator[Rows]:
        """Yield rows in bounded blocks. Off a band of ``width``, they may be empty."""
        return self._reader.rows(start, stop, width)

    def band(self, chromosome: Chromosome, start: int, stop: int, width: int) -> np.ndarray:
        """Read rows ``start`` to ``stop`` of a chromosome's band; rows past its ends are zero."""
        band = np.zeros((stop - start, width), self.count_dtype)
        top, end = chromosome.offset + start, chromosome.offset + chromosome.n_bins
        last = min(chromosome.offset + stop, end)
        for rows in self.rows(max(top, chromosome.offset), last, width):
            _pixels.fill_band(*rows, end, band[rows.first - top : rows.stop - top])
        return band

    def entries(self, chromosome: Chromosome, start: int, stop: int, width: int) -> Entries:
        """Read the non-zero pixels of a `band`, with rows counted from the chromosome's start."""
        rows, distances, values = entries(self.band(chromosome, start, stop, width))
        return Entries(rows + start, distances, values)

    def cis_totals(self, chromosome: Chromosome) -> tuple[float, float]:
        """Return a chromosome's reads at all distances, and its largest count."""
        total, largest, end = 0.0, 0.0, chromosome.offset + chromosome.n_bins
        for rows in self.rows(chromosome.offset, end, chromosome.n_bins):
            counts = rows.values[rows.columns < end]
            total, largest = total + counts.sum(dtype=float), max(largest, counts.max(initial=0))
        return float(total), float(largest)

    def require_same_bins(self, other: "ContactMap") -> None:
        """Refuse a map whose pixels cannot be compared with this one's."""
        if other.chromosomes != self.chromosomes or other.bin_size != self.bin_size:
            raise InputError(
                f"{other.uri} and {self.uri} differ in bin size, or in their chromosomes' "
                "names, order or lengths"
            )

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


def listed(items: Any) -> list[Any]:
    """Take one name or path as a list of one, and not as a list of its letters."""
    return [items] if isinstance(items, str | int | os.PathLike) else list(items)
