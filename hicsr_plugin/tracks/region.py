"""Read the part of a track that lies in one region, in order to draw it."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, StrPath
from hicsr_plugin.core.genome import Genome, Stretch
from hicsr_plugin.tracks.bigwig import EXTENSIONS as BIGWIG_EXTENSIONS
from hicsr_plugin.tracks.bigwig import bigwig_means
from hicsr_plugin.tracks.covariates import signal_means
from hicsr_plugin.tracks.files import TrackFile
from hicsr_plugin.tracks.genes import GENE_FEATURES, read_genes
from hicsr_plugin.tracks.intervals import BED, BEDPE, PLAIN_BED, Table, anchors
from hicsr_plugin.tracks.placement import checked
from hicsr_plugin.tracks.reading import signal_column
from hicsr_plugin.tracks.spans import SpanIndex, Spans

log = logging.getLogger(__name__)

Kind = Literal["signal", "genes", "intervals", "links"]
# After `::`, this word has any list with strands drawn as genes.
GENES = "genes"
# A signal is averaged in at most this many windows, which is as fine as a printed figure shows.
WINDOWS = 800
# Named intervals with strands are genes, unless most are shorter than this, as motifs are.
SHORTEST_GENE = 200


@dataclass(frozen=True)
class Track:
    """What a file holds in one region.

    ``rows`` has ``start`` and ``end`` in bp. A signal's rows are windows with a ``value``, genes
    have a ``name`` and a ``strand``, and intervals may have a ``strand``. A link runs from the
    middle of one anchor to that of the other.
    """

    label: str
    path: Path
    kind: Kind
    rows: pd.DataFrame


def labelled(argument: StrPath) -> tuple[str, TrackFile]:
    """Read ``LABEL=FILE``, or ``FILE``, whose label is its name without the extension."""
    file = TrackFile.named(argument)
    label, equals, rest = os.fspath(argument).partition("=")
    if equals and rest and not os.path.lexists(file.path):
        return label, TrackFile.named(rest)
    name = file.path.name
    return name[: name.lower().rindex(file.extension)] if file.extension else name, file


def read_track(argument: StrPath, genome: Genome, region: Stretch) -> Track:
    """Read a bigWig, a bedGraph, genes, other intervals or a BEDPE, or raise `InputError`."""
    (label, file), windows = labelled(argument), _windows(genome, region)
    kind, rows = _rows(file, genome, windows)
    if kind != "signal":
        rows = rows[SpanIndex(Spans.of(windows, windows.bins)).touches(Spans.of(windows, rows))]
    if rows.empty or (kind == "signal" and rows["value"].isna().all()):
        log.warning("%s holds nothing in %s, so its track is blank", file, genome.describe(region))
    return Track(label, file.path, kind, _whole_genes(rows) if kind == "genes" else rows)


def _rows(file: TrackFile, genome: Genome, windows: Genome) -> tuple[Kind, pd.DataFrame]:
    if file.extension in BIGWIG_EXTENSIONS:
        file.require_no_column()
        return "signal", windows.bins.assign(value=bigwig_means(file, genome, False, windows))
    if file.extension == ".bedpe":
        file.require_no_column()
        return "links", _links(Table(file, place=BEDPE), genome)
    table = Table(file)
    if file.column == GENES or (file.column is None and _holds_genes(table)):
        return "genes", read_genes(table, genome)
    if (column := signal_column(table, counts_by_default=False)) is not None:
        means, counts = signal_means(table, column, genome, False, windows)
        if means is not None:
            return "signal", windows.bins.assign(value=means if counts.any() else np.nan)
        raise InputError(
            f"{file} has no value in column {column + 1}; name one as {file}::N, or draw its rows "
            f"with {file}::intervals"
        )
    strands = table.known("strand") if _has_strands(table) else {}
    return "intervals", pd.concat(checked(file, genome, table.chunks("", **strands)))


def _windows(genome: Genome, region: Stretch) -> Genome:
    """Cut a region into equal windows, as the bins of a genome that has nothing else."""
    name, (start, end) = region.chromosome.name, genome.positions(region)
    size = -(-(end - start) // WINDOWS)
    starts = np.arange(start, end, size)
    bins = pd.DataFrame({"chrom": name, "start": starts, "end": np.minimum(starts + size, end)})
    return Genome(bins.astype({"chrom": "category"}), size, name, {name: start})


def _sampled(table: Table, name: str) -> pd.Series:
    return table.sample.get(table.columns.get(name), pd.Series(dtype=object))


def _has_strands(table: Table) -> bool:
    strands = _sampled(table, "strand")
    return bool(strands.isin(["+", "-"]).any() and strands.isin(["+", "-", ".", "*"]).all())


def _holds_genes(table: Table) -> bool:
    if "feature" in table.columns:
        return bool(_sampled(table, "feature").str.fullmatch(f"{GENE_FEATURES}|exon").any())
    starts, ends = (pd.to_numeric(_sampled(table, name), "coerce") for name in BED[1:])
    is_plain = table.format is PLAIN_BED and _has_strands(table)
    return is_plain and (ends - starts).median() >= SHORTEST_GENE


def _whole_genes(rows: pd.DataFrame) -> pd.DataFrame:
    """Merge the transcripts of each gene. Copies of a gene that lie apart stay apart."""
    rows = rows.sort_values(["name", "strand", "start"], ignore_index=True)
    reach = rows.groupby(["name", "strand"])["end"].transform(lambda ends: ends.cummax().shift())
    genes = rows.groupby((~(rows["start"] < reach)).cumsum())
    return genes.agg({"start": "min", "end": "max", "strand": "first", "name": "first"})


def _links(table: Table, genome: Genome) -> pd.DataFrame:
    """Return the pairs that lie within one chromosome."""
    pairs = pd.concat([*table.chunks()] or [pd.DataFrame(columns=BEDPE)])
    if (ends := anchors(pairs)).empty:  # A search that finds no loop writes such a file.
        return ends
    (ends,) = list(checked(table.file, genome, [ends]))
    numbers = genome.numbers(ends["chrom"]).reshape(2, -1)
    left, right = np.sort(((ends["start"] + ends["end"]) // 2).to_numpy().reshape(2, -1), axis=0)
    links = pd.DataFrame({"chrom": ends["chrom"][: len(left)], "start": left, "end": right})
    return links[numbers[0] == numbers[1]]
