"""Open a map of raw reads in any format, and read it a run of rows at a time."""

import copy
import logging
import os
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin import _pixels
from hicsr_plugin.core.band import Entries, Neighbourhood, entries
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.genome import Chromosome, Genome
from hicsr_plugin.core.tiles import Scale
from hicsr_plugin.io.formats import H5Store
from hicsr_plugin.io.held import BandReader, HeldBands
from hicsr_plugin.io.locate import USUAL_BIN_SIZE, locate, reading
from hicsr_plugin.io.merged import MergedStore, Term
from hicsr_plugin.io.rows import REBIN, RowReader, Rows
from hicsr_plugin.io.store import METADATA_KEY, OBSERVED_COLUMN, PaddedStore, Store

log = logging.getLogger(__name__)

# Rounded estimates are stored in this unusual type. Other tools drop our metadata when they coarsen
# a map, but keep the type, so it still shows that the values are not reads.
ESTIMATE_DTYPE = np.dtype("u4")
# A map whose `roughness` is below this is refused if it has that type, and else gets a warning.
LEAST_ROUGHNESS = 0.6
# Roughness is measured on a band of this shape, in the first of these chromosomes that allows it.
SAMPLE_SHAPE, SAMPLED_CHROMOSOMES = (600, 64), 30
# It needs this many 2 x 2 squares, each with this many reads.
FEWEST_SQUARES, FEWEST_READS = 200, 4
FEWEST_FOR_FACTOR = 50
# A map that holds its band reads each row only once, so it needs only this small cache of them.
SMALL_CACHE_BYTES = 24 * 2**20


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
            self.store: Store = self.location.format(self.path, self.location.group)
        self.bin_size = self._even_bin_size()
        if bin_size not in (None, self.bin_size):
            raise InputError(f"{self.uri} has no resolution {bin_size}; it has {self.bin_size}")
        self.assembly = self.store.assembly
        self.metadata: Any = self.store.metadata or {}
        record = self.metadata.get(METADATA_KEY) if isinstance(self.metadata, dict) else None
        record = record if isinstance(record, dict) else {}
        self._kind = record.get("format")

        cropped = _cropped(self.store) | record.get("cropped", {})
        starts = self.store.bins["start"].to_numpy()
        if not (starts % self.bin_size).any() and starts[_first_bins(self.store.bins)].any():
            self.store = PaddedStore(self.store, self.bin_size)
        self.genome = Genome(self.store.bins, self.bin_size, self.uri, cropped)
        self.bins, self.chromosomes = self.genome.bins, self.genome.chromosomes

        self.is_enhanced = self._kind == "enhanced map" and OBSERVED_COLUMN in self.store.columns
        column = OBSERVED_COLUMN if self.is_enhanced and as_reads else "count"
        fits_int32 = np.can_cast(self.store.columns[column], np.int32)
        self.count_dtype = np.dtype(("i4" if fits_int32 else "i8") if as_reads else "f4")
        self._reader = RowReader(self.store, self.uri, column, self.count_dtype, self.bin_size)
        self._read_band: BandReader = partial(_band_of_rows, self._reader, self.count_dtype)
        self._require_counts()
        if as_reads and not self.is_enhanced:
            self._require_reads()

    def coarsened(self, factor: int) -> "ContactMap":
        """Return a view of the cis contacts in which every ``factor`` bins are merged into one."""
        if factor < 1:
            raise InputError(f"bins can be merged by a factor of 1 or more, not {factor}")
        if factor == 1:
            return self
        firsts = np.concatenate(
            [c.offset + np.arange(0, c.n_bins, factor) for c in self.chromosomes]
        )
        bins = self.bins.iloc[firsts].reset_index(drop=True)
        bins["end"] = np.maximum.reduceat(self.bins["end"].to_numpy(), firsts)
        is_whole = self.count_dtype.kind == "i"
        store = MergedStore(bins, [Term(self.rows, self.chromosomes, factor)], is_whole)
        return self.view_of(store, self.bin_size * factor, self.count_factor if is_whole else 1)

    def view_of(
        self,
        store: MergedStore,
        bin_size: int,
        count_factor: int,
        read_band: BandReader | None = None,
    ) -> "ContactMap":
        """Return a map that has this one's name and files, and reads its pixels from ``store``.

        ``read_band`` is a quicker way to the store's bands than through its rows, if there is one.
        """
        view = copy.copy(self)
        view.store, view.bin_size, view.count_factor = store, bin_size, count_factor
        view.genome = Genome(store.bins, bin_size, self.uri, self.genome.cropped)
        view.bins, view.chromosomes = view.genome.bins, view.genome.chromosomes
        # Only one column is summed, so a view of an enhanced map is a plain map of its reads.
        view.is_enhanced, view.metadata = False, {}
        view.count_dtype = np.dtype("i8") if self.count_dtype.kind == "i" else self.count_dtype
        view._reader = RowReader(store, self.uri, "count", view.count_dtype, bin_size)
        view._read_band = read_band or partial(_band_of_rows, view._reader, view.count_dtype)
        return view

    def holding(self, width: int) -> "ContactMap":
        """Return this map of reads with a memory of its band, for a job that reads it often."""
        view = copy.copy(self)
        view._reader = self._reader.with_cache(SMALL_CACHE_BYTES)
        read = partial(_band_of_rows, view._reader, self.count_dtype)
        view._read_band = HeldBands(read, width, self.count_dtype)
        return view

    def rows(self, start: int, stop: int, width: int | None = None) -> Iterator[Rows]:
        """Yield rows in bounded blocks. Off a band of ``width``, they may be empty."""
        return self._reader.rows(start, stop, width)

    def band(self, chromosome: Chromosome, start: int, stop: int, width: int) -> np.ndarray:
        """Read rows ``start`` to ``stop`` of a chromosome's band; rows past its ends are zero."""
        return self._read_band(chromosome, start, stop, width)

    def reads(self, chromosome: Chromosome, start: int, stop: int, width: int) -> np.ndarray:
        """Read a `band`, divided by the `count_factor`."""
        band = self.band(chromosome, start, stop, width)
        return band if self.count_factor == 1 else band // self.count_factor

    @cached_property
    def count_factor(self) -> int:
        """The whole number that every count has been multiplied by, which is usually 1."""
        factor, n_pixels, seen = 0, 0, set[int]()
        for chromosome in self.chromosomes:
            end = chromosome.offset + chromosome.n_bins
            for rows in self.rows(chromosome.offset, end, SAMPLE_SHAPE[1]):
                if (factor := int(np.gcd.reduce(rows.values, initial=factor))) == 1:
                    return 1
                n_pixels, seen = n_pixels + len(rows.values), seen.union(np.unique(rows.values)[:2])
        # A few pixels, or counts that are all alike, can share a factor by chance.
        return factor if n_pixels >= FEWEST_FOR_FACTOR and len(seen) > 1 else 1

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

    def scales(self) -> dict[Chromosome, Scale]:
        """Return what hicGAN normalises each chromosome by, from all of its cis reads."""
        totals = {chromosome: self.cis_totals(chromosome) for chromosome in self.chromosomes}
        most = max(reads for reads, _ in totals.values())
        return {c: Scale(max(most, 1) / max(reads, 1), top) for c, (reads, top) in totals.items()}

    def require_same_bins(self, other: "ContactMap") -> None:
        """Refuse a map whose pixels cannot be compared with this one's."""
        if other.chromosomes != self.chromosomes or other.bin_size != self.bin_size:
            raise InputError(
                f"{other.uri} and {self.uri} differ in bin size, or in their chromosomes' "
                "names, order or lengths"
            )

    def _even_bin_size(self) -> int:
        """Only a chromosome's last bin may differ from the others, and none may be missing."""
        bins = self.store.bins
        if bins.empty:
            raise InputError(f"{self.uri} has no bins")
        starts, ends = (bins[name].to_numpy() for name in ("start", "end"))
        if (starts < 0).any() or (ends <= starts).any():
            raise InputError(
                f"{self.uri} has bins at impossible positions, as when cooler stores a chromosome "
                "of over 2.1 Gb in 32 bits; cut such chromosomes into arms, and bin the reads again"
            )
        inner = ~np.roll(_first_bins(bins), -1)
        sizes = (ends - starts)[inner]
        if len(sizes) == 0:
            return int((ends - starts).max())
        if (sizes != sizes[0]).any() or (starts[1:] != ends[:-1])[inner[:-1]].any():
            way_out = f"rebin its raw counts with {REBIN.format(USUAL_BIN_SIZE)}"
            if self.location.format is H5Store:
                way_out = f"convert it to in.cool with hicConvertFormat, and {way_out}"
            elif self.store.is_square:  # That command would count each pair twice.
                way_out = "rebuild it from its pairs with `cooler cload pairs`"
            raise InputError(
                f"{self.uri} has bins of unequal size, such as restriction fragments; {way_out}"
            )
        return int(sizes[0])

    def _require_counts(self) -> None:
        """Refuse a map that stores pixels, all of them zero. A map with no pixels is just empty."""
        offsets = self.store.row_offsets
        has_pixels = offsets is not None and offsets[-1] > 0
        if has_pixels and not any(len(rows.values) for rows in self.rows(0, len(self.bins))):
            raise InputError(
                f"every count of {self.uri} is 0, as when normalised values are stored as whole "
                "numbers; give the raw map"
            )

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


def _band_of_rows(
    reader: RowReader, dtype: np.dtype, chromosome: Chromosome, start: int, stop: int, width: int
) -> np.ndarray:
    band = np.zeros((stop - start, width), dtype)
    top, end = chromosome.offset + start, chromosome.offset + chromosome.n_bins
    last = min(chromosome.offset + stop, end)
    for rows in reader.rows(max(top, chromosome.offset), last, width):
        _pixels.fill_band(*rows, end, band[rows.first - top : rows.stop - top])
    return band


def roughness(band: np.ndarray) -> float:
    """Return how noisy a band is: 1 or more for reads, less for estimates, NaN if too sparse.

    It is the mean chi-square for independence of the rows and columns of 2 x 2 squares. Coverage
    and slow structure cancel in that, and Poisson noise does not.
    """
    around = Neighbourhood(band, 1, float)
    a, b, c, d = (around.at(*shift)[::2, 4:-1:2] for shift in ((0, 0), (0, 1), (1, 0), (1, 1)))
    reads, margins = a + b + c + d, (a + b) * (c + d) * (a + c) * (b + d)
    used = (reads >= FEWEST_READS) & (margins > 0)
    if used.sum() < FEWEST_SQUARES:
        return np.nan
    return float((((reads - 1) * (a * d - b * c) ** 2)[used] / margins[used]).mean())


def _first_bins(bins: pd.DataFrame) -> np.ndarray:
    """Mask each chromosome's first bin."""
    return np.diff(bins["chrom"].cat.codes.to_numpy(), prepend=-1) != 0


def _cropped(store: Store) -> dict[str, int]:
    """Return where the bins start, for each chromosome that they cover only in part."""
    is_first = _first_bins(store.bins)
    first, ends = store.bins[is_first], store.bins["end"].to_numpy()[np.roll(is_first, -1)]
    lengths = ends if store.lengths is None else store.lengths[first["chrom"].cat.codes]
    first = first[(first["start"] > 0) | (lengths > ends)]
    return dict(zip(map(str, first["chrom"]), first["start"].tolist(), strict=True))
