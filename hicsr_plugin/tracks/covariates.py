"""One value for each bin, from a track of any format or from a column of the map's bins."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, StrPath, some
from hicsr_plugin.core.genome import CHROMOSOME_SPACING, Chromosome, Genome
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.merged import MergedStore
from hicsr_plugin.tracks.assembly import Windows, require_lengths
from hicsr_plugin.tracks.bigwig import EXTENSIONS as BIGWIG_EXTENSIONS
from hicsr_plugin.tracks.bigwig import bigwig_means
from hicsr_plugin.tracks.files import INTERVALS, TrackFile, text_blocks
from hicsr_plugin.tracks.intervals import SIGNAL_EXTENSIONS, Table
from hicsr_plugin.tracks.placement import checked, overlaps
from hicsr_plugin.tracks.reading import signal_column
from hicsr_plugin.tracks.repeats import elements
from hicsr_plugin.tracks.sequence import fasta_pieces, gc_content, two_bit_pieces

log = logging.getLogger(__name__)


def read_covariate(
    name: str, track: StrPath | None, source: ContactMap, searched: Iterable[Chromosome] = ()
) -> np.ndarray:
    """Return a signal's mean in each bin, or the number of intervals that overlap it.

    A signal is zero where its track has a gap, except for ``gc``, which is then unknown. Unknown
    values, and chromosomes that the file lacks, are NaN. A genome must have those ``searched``.
    """
    if track is None:
        values, how = _bin_column(name, source), "a column of the map's bins"
    else:
        file = TrackFile.named(track)
        values, how = _from_file(name, file, source.genome, searched)
        how = f"{how} of {file.path.name}"
    log.info("%s: %s", name, how)
    values[~np.isfinite(values)] = np.nan
    if name == "gc" and ((values < 0) | (values > 100)).any():
        raise InputError(f"{track} holds no GC content: it has values outside 0 to 100")
    return values / 100 if name == "gc" and (values > 1).any() else values


def _bin_column(name: str, source: ContactMap) -> np.ndarray:
    """Read a column of the file's bins. Where bins are merged, each takes the mean of its parts."""
    stored = ContactMap(source.location.uri) if isinstance(source.store, MergedStore) else source
    bins = stored.store.bin_columns()
    numeric = list(bins.select_dtypes(["number", "bool"]))
    if name not in numeric:
        raise InputError(
            f"the bins of {source.uri} have no column of numbers named {name} (they have "
            f"{some(numeric) or 'none'}); a track is given as NAME=FILE"
        )
    genome, own = source.genome, stored.bins
    numbers, middles = genome.numbers(own["chrom"]), (own["start"] + own["end"]).to_numpy() // 2
    owners = genome.bins_at(CHROMOSOME_SPACING * numbers + middles)
    return (
        bins[name]
        .astype(float)
        .groupby(owners)
        .mean()
        .reindex(source.bins.index)
        .to_numpy(copy=True)
    )


def _from_file(
    name: str, file: TrackFile, genome: Genome, searched: Iterable[Chromosome]
) -> tuple[np.ndarray, str]:
    """Return the values, and words for how they were read."""
    if file.extension in BIGWIG_EXTENSIONS:
        file.require_no_column()
        return bigwig_means(file, genome, name == "gc"), "the mean signal"
    if file.extension == ".2bit":
        pieces = two_bit_pieces(file)
    else:
        rest = text_blocks(file.path)
        blocks = chain([first := next(rest, "")], rest)
        if not first.lstrip().startswith(">"):
            return _from_table(name, Table(file, blocks), genome)
        pieces = fasta_pieces(blocks)
    file.require_no_column()
    if name != "gc":
        raise InputError(f"{file} is a genome's sequence, which gives GC content but not {name}")
    return gc_content(file, pieces, genome, searched), "the GC content"


def _from_table(name: str, table: Table, genome: Genome) -> tuple[np.ndarray, str]:
    file, column = table.file, signal_column(table, counts_by_default=name == "te")
    if column is None:
        counts = np.zeros(len(genome.bins))
        for hits in overlaps(genome, checked(file, genome, elements(table, name == "te"))):
            counts += np.bincount(hits["bin"], minlength=len(counts))
    else:
        means, counts = signal_means(table, column, genome, name == "gc", genome)
        if means is not None:
            return _where_listed(means, counts, genome), f"the mean of column {column + 1}"
        # A fourth column that stays empty to the end only stood in for the names of peaks.
        if file.column is not None or file.extension in SIGNAL_EXTENSIONS:
            raise InputError(f"{file} has no value in column {column + 1}; name one as {file}::N")
    if name == "gc":
        raise InputError(
            f"{file} holds no GC content; give FASTA, 2bit, bigWig or bedGraph, or name a column "
            f"as {file}::N"
        )
    return _where_listed(counts, counts, genome), "the number of intervals"


def signal_means(
    table: Table, column: int, genome: Genome, skip_gaps: bool, onto: Genome
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return each bin's mean, or None if the file has no value at all, and its number of rows.

    The bins are those of ``onto``, and the file must be of the assembly of ``genome``.
    """
    file, bins, windows, has_values = table.file, onto.bins, Windows(), False

    def rows() -> Iterator[pd.DataFrame]:
        nonlocal has_values
        hint = f"; {file}::N reads another column, and {file}::{INTERVALS} counts the rows"
        for chunk in checked(file, genome, table.chunks(hint, value=column)):
            windows.add(chunk)
            has_values |= chunk["value"].notna().any()
            yield chunk

    totals, known, listed, counts = np.zeros((4, len(bins)))
    for hits in overlaps(onto, rows()):
        place, bases, value = (hits[name].to_numpy() for name in ("bin", "bases", "value"))
        totals += np.bincount(place, bases * np.where(np.isfinite(value), value, 0), len(bins))
        known += np.bincount(place, bases * np.isfinite(value), len(bins))
        listed += np.bincount(place, bases, len(bins))
        counts += np.bincount(place, minlength=len(bins))
    if not file.map_is_cropped:
        require_lengths(file, genome, windows.lengths())
    if not skip_gaps:
        known += np.maximum((bins["end"] - bins["start"]).to_numpy() - listed, 0)
    return totals / np.where(known > 0, known, np.nan) if has_values else None, counts


def _where_listed(values: np.ndarray, listed: np.ndarray, genome: Genome) -> np.ndarray:
    """Set to NaN the chromosomes on which nothing is listed."""
    totals = pd.Series(listed).groupby(genome.bins["chrom"], observed=True).transform("sum")
    return np.where(totals > 0, values, np.nan)
