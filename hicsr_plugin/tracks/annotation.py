"""Mark pairs of bins as inside or outside a domain, and as promoter, gene or other."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin.errors import InputError
from hicsr_plugin.tracks.genome import Genome
from hicsr_plugin.tracks.intervals import BED, format_of

UPSTREAM, DOWNSTREAM = 200, 50
KINDS = np.array(["promoter", "gene", "other"], object)
GENE_FEATURES = r"(?i).*(gene|transcript|RNA)"


class Annotation:
    """Adds columns to tables of calls, and counts what it has marked."""

    def __init__(self, genome: Genome, tads: Path | None, genes: Path | None) -> None:
        """Read the files, or raise `InputError`."""
        self._reach = None if tads is None else _domain_reach(tads, genome)
        self._kinds = None if genes is None else _bin_kinds(genes, genome)
        self._domains: Counter[str] = Counter()
        self._pairs = np.zeros((len(KINDS), len(KINDS)), int)

    def mark(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns for these pairs of genome-wide bins."""
        columns = {}
        if self._reach is not None:
            inside = self._reach[first] >= second
            self._domains.update(inside=int(inside.sum()), outside=int((~inside).sum()))
            columns["domain"] = np.where(inside, "inside", "outside")
        if self._kinds is not None:
            kinds = self._kinds[first], self._kinds[second]
            np.add.at(self._pairs, (np.minimum(*kinds), np.maximum(*kinds)), 1)
            columns |= {"anchor1": KINDS[kinds[0]], "anchor2": KINDS[kinds[1]]}
        return columns

    def domains(self, first: int, stop: int) -> np.ndarray:
        """Return the first and last bin of each outermost domain that reaches into these bins."""
        if self._reach is None:
            return np.zeros((0, 2), int)
        starts = np.flatnonzero(np.diff(self._reach[:stop], prepend=-1) > 0)
        return np.c_[starts, self._reach[starts]][self._reach[starts] >= first]

    def summary(self) -> dict[str, Any]:
        """Return the number and the share of the calls in each class."""
        groups = {}
        if self._reach is not None:
            groups["domain"] = {name: self._domains[name] for name in ("inside", "outside")}
        if self._kinds is not None:
            pairs = zip(*np.triu_indices(len(KINDS)), strict=True)
            groups["anchors"] = {f"{KINDS[a]}-{KINDS[b]}": int(self._pairs[a, b]) for a, b in pairs}
        return {
            group: {
                name: {"calls": count, "share": count / max(sum(counts.values()), 1)}
                for name, count in counts.items()
            }
            for group, counts in groups.items()
        }


def _domain_reach(path: Path, genome: Genome) -> np.ndarray:
    """Return for each bin the last bin that overlaps a domain with it, or -1."""
    reach = np.full(len(genome.source.bins), -1)
    for hits in genome.overlaps(path, format_of(path).read(path)):
        np.maximum.at(reach, hits["bin"], hits.groupby(level=0)["bin"].transform("max"))
    if (reach <= np.arange(len(reach)) + 1).all():
        raise InputError(
            f"{path} holds no domain longer than two bins; is it a list of boundaries? Give "
            "the intervals between them"
        )
    return reach


def _bin_kinds(path: Path, genome: Genome) -> np.ndarray:
    """Return each bin's index in `KINDS`: the first kind that it overlaps."""
    genes = _genes(path)
    forward, backward = (genes[genes["strand"] == strand] for strand in "+-")
    promoters = pd.concat(
        [
            forward.assign(start=forward["start"] - UPSTREAM, end=forward["start"] + DOWNSTREAM),
            backward.assign(start=backward["end"] - DOWNSTREAM, end=backward["end"] + UPSTREAM),
        ]
    )
    if promoters.empty:
        raise InputError(f"{path} gives no gene a strand, so its promoters are unknown")
    kinds = np.full(len(genome.source.bins), 2)
    for kind, table in ((1, genes), (0, promoters)):
        for hits in genome.overlaps(path, [table]):
            kinds[hits["bin"]] = kind
    return kinds


def _genes(path: Path) -> pd.DataFrame:
    """Return genes and transcripts. Exons that only name their transcript give its span."""
    kind = format_of(path)
    if "strand" not in kind.columns:
        raise InputError(f"{path} is not a list of genes: give GTF, GFF, or BED with strands")
    return _merged(pd.concat(map(_named, kind.read(path, "strand", "feature", "tags"))))


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep a chunk's genes and exons, each exon with the ``name`` of what it is part of."""
    if "feature" not in rows:
        return rows.assign(name=None)
    is_exon = (rows["feature"] == "exon").to_numpy()
    tags = rows["tags"][is_exon].astype(str)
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
