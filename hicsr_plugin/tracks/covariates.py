"""One value for each bin, from a track of any format or from a column of the map's bins."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import py2bit
import pybigtools
import pyfastx

from hicsr_plugin.core.errors import InputError, some
from hicsr_plugin.core.genome import Genome
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.tracks.intervals import (
    BED,
    BEDGRAPH,
    PLAIN_BED,
    Format,
    format_of,
    is_table_of_values,
)
from hicsr_plugin.tracks.text import opened

log = logging.getLogger(__name__)

# RepeatMasker's classes that are not transposable elements.
NOT_TRANSPOSONS = r"Simple_repeat|Low_complexity|Satellite|(r|t|sc|sn|srp)?RNA|ARTEFACT"
# In a GFF, the parts of an element name it as their parent, and RepeatMasker names each motif.
PARTS_AND_SIMPLE_REPEATS = r"(?:^|;)Parent=|Motif:(?:\([ACGT]+\)n|[ACGT]+[-_]rich)"

BASES_PER_PART = 2**18


def read_covariate(name: str, path: Path | None, source: ContactMap) -> np.ndarray:
    """Return a signal's mean in each bin, or the number of intervals that overlap it.

    A signal is zero where its track has a gap, except for ``gc``, which is then unknown. Unknown
    values, and chromosomes that the file lacks, are NaN.
    """
    is_gc, genome = name == "gc", source.genome
    if path is None:
        values, how = _bin_column(name, source), "a column of the map's bins"
    elif is_sequence(path):
        if not is_gc:
            raise InputError(
                f"{path} is a genome's sequence, which gives GC content but not {name}"
            )
        values, how = gc_content(path, genome), f"the GC content of {path.name}"
    elif path.suffix.lower() in (".bw", ".bigwig"):
        values, how = _bigwig_means(path, genome, is_gc), f"the mean signal of {path.name}"
    elif (kind := format_of(path)) is BEDGRAPH:
        values, how = _bedgraph_means(path, genome, is_gc), f"the mean signal of {path.name}"
    elif kind is PLAIN_BED and is_table_of_values(path):
        raise InputError(
            f"{path} has more than four columns, so its value is unclear; keep chrom, start, end "
            "and the value (`cut -f 1-3,N`)"
        )
    elif is_gc:
        raise InputError(f"{path} holds no GC content; give FASTA, 2bit, bigWig or bedGraph")
    else:
        values, how = _counts(path, kind, genome), f"the number of intervals of {path.name}"
    log.info("%s: %s", name, how)
    values[~np.isfinite(values)] = np.nan
    if is_gc and ((values < 0) | (values > 100)).any():
        raise InputError(f"{path} holds no GC content: it has values outside 0 to 100")
    return values / 100 if is_gc and (values > 1).any() else values


def _bin_column(name: str, source: ContactMap) -> np.ndarray:
    bins = source.store.bin_columns()
    numeric = list(bins.select_dtypes(["number", "bool"]))
    if name not in numeric:
        raise InputError(
            f"the bins of {source.uri} have no column of numbers named {name} (they have "
            f"{some(numeric) or 'none'}); a track is given as NAME=FILE"
        )
    return bins[name].to_numpy(float, copy=True)


def _bigwig_means(path: Path, genome: Genome, skip_gaps: bool) -> np.ndarray:
    means, size = np.full(len(genome.bins), np.nan), genome.bin_size
    try:
        with path.open("rb") as stream, pybigtools.open(stream) as file:
            genome.require_match(path, list(file.chroms()))
            for name in file.chroms():
                if (number := genome.number(name)) >= 0:
                    bins, start, end = genome.extent(number)
                    cut = start + (bins.stop - bins.start - 1) * size
                    parts = [(start, cut, (cut - start) // size), (cut, end, 1)]
                    gaps = None if skip_gaps else 0.0
                    means[bins] = np.concatenate(
                        [
                            file.values(
                                name, first, last, n, exact=True, uncovered=gaps, fillna=None
                            )
                            for first, last, n in parts
                            if n
                        ]
                    )
    except (pybigtools.BBIReadError, OSError) as error:
        raise InputError(f"{path} cannot be read as a bigWig: {error}") from error
    return means


def _bedgraph_means(path: Path, genome: Genome, skip_gaps: bool) -> np.ndarray:
    bins = genome.bins
    totals, known, listed = np.zeros((3, len(bins)))
    for hits in genome.overlaps(path, BEDGRAPH.read(path, "value")):
        place, bases, value = (hits[name].to_numpy() for name in ("bin", "bases", "value"))
        totals += np.bincount(place, bases * np.where(np.isfinite(value), value, 0), len(bins))
        known += np.bincount(place, bases * np.isfinite(value), len(bins))
        listed += np.bincount(place, bases, len(bins))
    if not skip_gaps:
        known += np.maximum((bins["end"] - bins["start"]).to_numpy() - listed, 0)
    return _where_listed(totals / np.where(known > 0, known, np.nan), listed, genome)


def _counts(path: Path, kind: Format, genome: Genome) -> np.ndarray:
    def elements() -> Iterator[pd.DataFrame]:
        for chunk in kind.read(path, "repeat", "tags"):
            if "repeat" in chunk:
                chunk = chunk[~chunk["repeat"].str.match(NOT_TRANSPOSONS)]
            if "tags" in chunk:
                chunk = chunk[~chunk["tags"].str.contains(PARTS_AND_SIMPLE_REPEATS)]
            yield chunk.drop_duplicates(BED)

    counts = np.zeros(len(genome.bins))
    for hits in genome.overlaps(path, elements()):
        counts += np.bincount(hits["bin"], minlength=len(counts))
    return _where_listed(counts, counts, genome)


def _where_listed(values: np.ndarray, listed: np.ndarray, genome: Genome) -> np.ndarray:
    """Set to NaN the chromosomes on which nothing is listed."""
    totals = pd.Series(listed).groupby(genome.bins["chrom"], observed=True).transform("sum")
    return np.where(totals > 0, values, np.nan)


def is_sequence(path: Path) -> bool:
    """Return whether a file is 2bit or FASTA."""
    with opened(path) as stream:
        return path.suffix.lower() == ".2bit" or stream.read(1000).lstrip().startswith(">")


def gc_content(path: Path, genome: Genome) -> np.ndarray:
    """Return the share of G and C among each bin's known bases, or NaN where none is known."""
    content, names = np.full(len(genome.bins), np.nan), []
    for name, sequence in _sequences(path):
        names.append(name)
        if (number := genome.number(name)) < 0:
            continue
        (bins, start, end), size = genome.extent(number), genome.bin_size
        if abs(len(sequence) - end) >= size:
            raise InputError(
                f"{name} has {len(sequence):,} bp in {path} and {end:,} in the map; give the "
                "assembly that the map was built on, or a track of GC content"
            )
        step = max(BASES_PER_PART // size, 1)
        for first in range(bins.start, bins.stop, step):
            n_bins, position = min(step, bins.stop - first), start + (first - bins.start) * size
            part = sequence[position : position + n_bins * size]
            content[first : first + n_bins] = _shares(part.ljust(n_bins * size), n_bins)
    genome.require_match(path, names)
    return content


def _shares(sequence: str, n_bins: int) -> np.ndarray:
    bases = np.frombuffer(sequence.encode("ascii", "replace"), np.uint8).reshape(n_bins, -1) | 0x20
    gc, at = (
        ((bases == ord(one)) | (bases == ord(other))).sum(axis=1, dtype=np.int32)
        for one, other in ("gc", "at")
    )
    return gc / np.where(gc + at, gc + at, np.nan)


def _sequences(path: Path) -> Iterator[tuple[str, str]]:
    """Stream the sequences. Nothing is indexed, so the file's folder may be read-only."""
    try:
        if path.suffix.lower() == ".2bit":
            with py2bit.open(str(path)) as file:
                yield from ((name, file.sequence(name)) for name in file.chroms())
        else:
            yield from pyfastx.Fastx(str(path), format="fasta")
    except (RuntimeError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as a genome: {error}") from error
