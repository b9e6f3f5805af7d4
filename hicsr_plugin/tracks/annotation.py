"""Mark pairs of bins as inside or outside a domain, and as promoter, gene or other."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.genome import Genome
from hicsr_plugin.tracks.intervals import BED, format_of

UPSTREAM, DOWNSTREAM = 200, 50
KINDS = np.array(["promoter", "gene", "other"], object)
GENE_FEATURES = r"(?i).*(gene|transcript|RNA)"


class Annotation:
    """The domains and the genes on a map's bins, either of which may be absent."""

    def __init__(self, genome: Genome, tads: Path | None, genes: Path | None) -> None:
        """Read the files, or raise `InputError`."""
        self._reach = None if tads is None else _domain_reach(tads, genome)
        self._kinds = None if genes is None else _bin_kinds(genes, genome)

    def mark(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns for these pairs of genome-wide bins."""
        columns = {}
        if self._reach is not None:
            columns["domain"] = np.where(self._reach[first] >= second, "inside", "outside")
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
                inside = int((self._reach[first] >= second).sum())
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


def _domain_reach(path: Path, genome: Genome) -> np.ndarray:
    """Return for each bin the last bin that overlaps a domain with it, or -1."""
    reach = np.full(len(genome.bins), -1)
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
    kinds = np.full(len(genome.bins), 2)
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
