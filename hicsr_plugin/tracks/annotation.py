"""Mark pairs of bins as inside or outside a domain, and as promoter, gene or other."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, StrPath, some
from hicsr_plugin.core.genome import Genome, Stretch
from hicsr_plugin.tracks.files import TrackFile
from hicsr_plugin.tracks.intervals import BED, Table
from hicsr_plugin.tracks.placement import checked, overlaps

UPSTREAM, DOWNSTREAM = 200, 50
KINDS = np.array(["promoter", "gene", "other"], object)
GENE_FEATURES = r"(?i).*(gene|transcript|RNA)"
# TopDom lists what lies between its domains too.
NOT_DOMAINS = ["gap", "boundary"]
# A loop's anchors sit on its domain's edges, which callers place to within this many bins.
CORNER_BINS = 1


class Annotation:
    """The domains and the genes on a map's bins, either of which may be absent."""

    def __init__(
        self,
        genome: Genome,
        tads: StrPath | None,
        genes: StrPath | None,
        parts: Iterable[Stretch] | None = None,
    ) -> None:
        """Read the files, or raise `InputError`. Each must touch ``parts``, by default the map."""
        parts = list(map(Stretch.whole, genome.chromosomes) if parts is None else parts)
        self._n_bins, self._reach, self._kinds = len(genome.bins), None, None
        if tads is not None:
            self._reach, self._corners = _domains(_opened(tads), genome, parts)
        if genes is not None:
            self._kinds = _bin_kinds(_opened(genes), genome, parts)

    def mark(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns for these pairs of genome-wide bins."""
        columns = {}
        if self._reach is not None:
            columns["domain"] = np.where(self._inside(first, second), "inside", "outside")
        if self._kinds is not None:
            columns |= {"anchor1": KINDS[self._kinds[first]], "anchor2": KINDS[self._kinds[second]]}
        return columns

    def domains(self, first: int, stop: int) -> np.ndarray:
        """Return the first and last bin of each outermost domain that reaches into these bins."""
        if self._reach is None:
            return np.zeros((0, 2), int)
        starts = np.flatnonzero(np.diff(self._reach[:stop], prepend=-1) > 0)
        return np.c_[starts, self._reach[starts]][self._reach[starts] >= first]

    def summary(self, pairs: Iterable[np.ndarray]) -> dict[str, Any]:
        """Return the number and the share of the calls in each class.

        The calls come in at least one part, each with the first bins and the second bins.
        """
        groups: dict[str, Counter[str]] = defaultdict(Counter)
        for first, second in () if self._reach is None and self._kinds is None else pairs:
            if self._reach is not None:
                inside = int(self._inside(first, second).sum())
                groups["domain"].update(inside=inside, outside=len(first) - inside)
            if self._kinds is not None:
                low, high = np.sort([self._kinds[first], self._kinds[second]], axis=0)
                for a, b in zip(*np.triu_indices(len(KINDS)), strict=True):
                    count = int(((low == a) & (high == b)).sum())
                    groups["anchors"][f"{KINDS[a]}-{KINDS[b]}"] += count
        return {
            group: {
                name: {"calls": count, "share": count / max(sum(counts.values()), 1)}
                for name, count in counts.items()
            }
            for group, counts in groups.items()
        }

    def _inside(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        assert self._reach is not None
        pixels = np.asarray(first, np.int64) * self._n_bins + second
        return (self._reach[first] >= second) | np.isin(pixels, self._corners)


def _opened(argument: StrPath) -> Table:
    file = TrackFile.named(argument)
    file.require_no_column()
    return Table(file)


def _require_any(
    file: TrackFile, rows: pd.DataFrame, hits: pd.DataFrame, genome: Genome, parts: list[Stretch]
) -> None:
    """Refuse a list that would mark every call alike, because it lies elsewhere."""
    touched = np.bincount(hits["bin"], minlength=len(genome.bins))
    if not any(touched[part.offset : part.offset + part.n_bins].any() for part in parts):
        spans = rows.groupby("chrom", observed=True).agg({"start": "min", "end": "max"})
        theirs = [f"{name}:{start}-{end}" for name, start, end in spans.itertuples()]
        raise InputError(
            f"nothing in {file} lies on the map: it spans {some(theirs)}, and the map is searched "
            f"in {some([genome.describe(part) for part in parts])}; give a list for that part of "
            "the map's assembly"
        )


def _domains(table: Table, genome: Genome, parts: list[Stretch]) -> tuple[np.ndarray, np.ndarray]:
    """Return for each bin the last bin in a domain with it, or -1, and the pixels at corners."""
    labels = table.known("name")
    rows = pd.concat(checked(table.file, genome, table.chunks("", **labels)))
    if labels:
        rows = rows[~rows["name"].isin(NOT_DOMAINS)]
    (hits,), n_bins = overlaps(genome, [rows]), len(genome.bins)
    if len(rows):
        _require_any(table.file, rows, hits, genome, parts)
    reach, bins = np.full(n_bins, -1), hits.groupby("row")["bin"]
    np.maximum.at(reach, hits["bin"], bins.transform("max"))
    if (reach <= np.arange(n_bins) + 1).all():
        raise InputError(
            f"{table.file} holds no domain longer than two bins; is it a list of boundaries? Give "
            "the intervals between them"
        )
    corners = [
        (bins.min() + up) * n_bins + np.minimum(bins.max() + right, n_bins - 1)
        for up, right in product(range(-CORNER_BINS, CORNER_BINS + 1), repeat=2)
    ]
    return reach, np.unique(corners)


def _bin_kinds(table: Table, genome: Genome, parts: list[Stretch]) -> np.ndarray:
    """Return each bin's index in `KINDS`: the first kind that it overlaps."""
    genes = _genes(table, genome)
    forward, backward = (genes[genes["strand"] == strand] for strand in "+-")
    promoters = pd.concat(
        [
            forward.assign(start=forward["start"] - UPSTREAM, end=forward["start"] + DOWNSTREAM),
            backward.assign(start=backward["end"] - DOWNSTREAM, end=backward["end"] + UPSTREAM),
        ]
    )
    if promoters.empty:
        raise InputError(
            f"{table.file} gives no gene a strand, so its promoters are unknown; give GTF, GFF, or "
            "BED with strands"
        )
    in_genes, in_promoters = overlaps(genome, [genes, promoters])
    _require_any(table.file, genes, in_genes, genome, parts)
    kinds = np.full(len(genome.bins), 2)
    kinds[in_genes["bin"]] = 1
    kinds[in_promoters["bin"]] = 0
    return kinds


def _genes(table: Table, genome: Genome) -> pd.DataFrame:
    """Return genes and transcripts. Exons that only name their transcript give its span."""
    if "strand" not in table.columns:
        raise InputError(f"{table.file} is not a list of genes: give GTF, GFF, or BED with strands")
    hint = "; give GTF, GFF, or BED with strands of +, - or . in its sixth column"
    chunks = table.chunks(hint, **table.known("strand", "feature", "tags"))
    return _merged(pd.concat(map(_named, checked(table.file, genome, chunks))))


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep a chunk's genes and exons, each exon with the ``name`` of what it is part of."""
    if "feature" not in rows:
        return rows.assign(name=None)
    is_exon = (rows["feature"] == "exon").to_numpy()
    tags = rows.get("tags", rows["feature"])[is_exon].astype(str)
    names = [tags.str.extract(rf"{key}[ =]([^;]+)")[0] for key in ("transcript_id", "gene_id")]
    exons = (
        rows[is_exon]
        .assign(name=np.where(names[0].isna(), names[1], names[0]))
        .dropna(subset="name")
    )
    genes = rows[rows["feature"].str.fullmatch(GENE_FEATURES)].assign(name=None)
    return pd.concat([genes, exons])[[*BED, "strand", "name"]]


def _merged(rows: pd.DataFrame) -> pd.DataFrame:
    parts = rows.groupby(["name", "chrom", "strand"], observed=True)
    spans = parts.agg({"start": "min", "end": "max"}).reset_index()
    return pd.concat([rows[rows["name"].isna()], spans])
