"""Say what each call connects: its domain, the genes at its anchors, and their CTCF motifs.

Calls are tables in bp, with ``chrom1``, ``start1``, ``end1``, ``start2`` and ``end2``. Their
anchors may be of any size, and need not lie on the map's bins.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, StrPath, some
from hicsr_plugin.core.genome import Genome, Stretch
from hicsr_plugin.tracks.domains import read_domains
from hicsr_plugin.tracks.files import TrackFile
from hicsr_plugin.tracks.genes import promoters, read_genes
from hicsr_plugin.tracks.intervals import Table
from hicsr_plugin.tracks.motifs import read_motifs
from hicsr_plugin.tracks.spans import SpanIndex, Spans

log = logging.getLogger(__name__)

# Every column that a list can gain, in order. All hold text. docs/annotation.md describes each.
COLUMNS = (
    *("domain", "anchor1", "anchor2", "genes1", "genes2", "promoters1", "promoters2"),
    *("ctcf1", "ctcf2", "orientation"),
)
NO_NAME = "."
PLACES = np.array(["outside", "inside"], object)
KINDS = np.array(["promoter", "gene", "other"], object)
# An anchor's index here is 1 for a motif on the + strand, plus 2 for one on the - strand.
STRANDS = np.array(["none", "forward", "reverse", "both"], object)
ORIENTATIONS = np.array(["convergent", "tandem", "divergent", "ambiguous", "none"], object)
# The index in `ORIENTATIONS`, by that in `STRANDS` of the left anchor and of the right one.
ORIENTATION_OF = np.array([[4, 4, 4, 4], [4, 1, 0, 3], [4, 2, 1, 3], [4, 3, 3, 3]])


class Annotation:
    """The domains, the genes and the motifs of a map, any of which may be absent.

    Attributes:
        domains: The domains as a BED table, or None.
    """

    def __init__(
        self,
        genome: Genome,
        tads: StrPath | None = None,
        genes: StrPath | None = None,
        parts: Iterable[Stretch] | None = None,
        motifs: StrPath | None = None,
    ) -> None:
        """Read the files, or raise `InputError`. Each must touch ``parts``, by default the map."""
        self._genome, self.domains = genome, None
        self._parts = list(map(Stretch.whole, genome.chromosomes) if parts is None else parts)
        self._genes: dict[str, _Named] = {}
        self._motifs: list[SpanIndex] = []
        if tads is not None:
            table = Table(TrackFile.named(tads))
            self.domains = self._on_map(table, read_domains(table, genome))
            self._domains = _Domains(Spans.of(genome, self.domains), genome.bin_size)
        if genes is not None:
            self._read_genes(Table.whole(genes))
        if motifs is not None:
            table = Table.whole(motifs)
            sites = self._on_map(table, read_motifs(table, genome))
            self._motifs = [SpanIndex(Spans.of(genome, sites[sites["strand"] == s])) for s in "+-"]

    @property
    def is_empty(self) -> bool:
        """Whether no file was given."""
        return self.domains is None and not self._genes and not self._motifs

    def mark(self, calls: pd.DataFrame) -> dict[str, np.ndarray]:
        """Return those of the `COLUMNS` that the files give, for these calls."""
        if self.is_empty:
            return {}
        anchors, columns = self._anchors(calls), {}
        if self.domains is not None:
            columns["domain"] = PLACES[self._domains.hold(*anchors).astype(int)]
        for side, spans in zip("12", anchors, strict=True):
            # Millions of contacts share a few thousand anchors.
            distinct, which = spans.distinct()
            if self._genes:
                columns[f"anchor{side}"] = KINDS[self._kinds(distinct)][which]
            for name, features in self._genes.items():
                columns[name + side] = features.names(distinct)[which]
            if self._motifs:
                columns[f"ctcf{side}"] = STRANDS[self._strands(distinct)][which]
        if self._motifs:
            columns["orientation"] = ORIENTATIONS[self._orientations(*anchors)]
        return {name: columns[name] for name in COLUMNS if name in columns}

    def summary(self, parts: Iterable[pd.DataFrame]) -> dict[str, Any]:
        """Return the number and the share of the calls in each class, from at least one part.

        The shares of ``orientation`` are of the calls whose anchors each have motifs on just one
        strand. ``motifs`` says how many those are.
        """
        groups: dict[str, Counter[str]] = defaultdict(Counter)
        for anchors in () if self.is_empty else map(self._anchors, parts):
            if self.domains is not None:
                inside = self._domains.hold(*anchors)
                groups["domain"].update(inside=int(inside.sum()), outside=int((~inside).sum()))
            if self._genes:
                low, high = np.sort([self._kinds(side) for side in anchors], axis=0)
                for a, b in combinations_with_replacement(range(len(KINDS)), 2):
                    count = int(((low == a) & (high == b)).sum())
                    groups["anchors"][f"{KINDS[a]}-{KINDS[b]}"] += count
            if self._motifs:
                counts = np.bincount(self._orientations(*anchors), minlength=len(ORIENTATIONS))
                *clear, ambiguous, none = counts.tolist()
                groups["motifs"].update(oriented=sum(clear), ambiguous=ambiguous, none=none)
                groups["orientation"].update(dict(zip(ORIENTATIONS, clear, strict=False)))
        return {
            group: {
                name: {"calls": count, "share": count / max(counts.total(), 1)}
                for name, count in counts.items()
            }
            for group, counts in groups.items()
        }

    def _anchors(self, calls: pd.DataFrame) -> list[Spans]:
        return [Spans.of(self._genome, calls, side) for side in "12"]

    def _kinds(self, anchors: Spans) -> np.ndarray:
        """Return each anchor's index in `KINDS`: the first kind that it overlaps."""
        hits = [self._genes[name].index.touches(anchors) for name in ("promoters", "genes")]
        return np.select(hits, [0, 1], 2)

    def _strands(self, anchors: Spans) -> np.ndarray:
        forward, reverse = (index.touches(anchors) for index in self._motifs)
        return forward + 2 * reverse

    def _orientations(self, first: Spans, second: Spans) -> np.ndarray:
        strands = self._strands(first), self._strands(second)
        is_ordered = first.starts <= second.starts
        return np.where(is_ordered, ORIENTATION_OF[strands], ORIENTATION_OF[strands[::-1]])

    def _read_genes(self, table: Table) -> None:
        genes = read_genes(table, self._genome)
        if (starts := promoters(genes)).empty:
            raise InputError(
                f"{table.file} gives no gene a strand, so its promoters are unknown; give GTF, "
                "GFF, or BED with strands"
            )
        if (self._on_map(table, genes)["name"] == "").all():
            log.warning("%s names no gene, so the list will have no names", table.file)
        # A promoter begins before its gene, and an anchor that touches either is at that gene.
        both = {"genes": pd.concat([genes, starts]), "promoters": starts}
        self._genes = {name: _Named(self._genome, rows) for name, rows in both.items()}

    def _on_map(self, table: Table, rows: pd.DataFrame) -> pd.DataFrame:
        """Pass on the rows, unless they lie elsewhere and so would mark every call alike."""
        genome, parts = self._genome, self._parts
        touched = SpanIndex(Spans.of(genome, rows)).touches(Spans.of(genome, genome.bins))
        bare = [part for part in parts if not touched[part.offset :][: part.n_bins].any()]
        if len(bare) == len(parts):
            spans = rows.groupby("chrom", observed=True).agg({"start": "min", "end": "max"})
            theirs = [f"{name}:{start}-{end}" for name, start, end in spans.itertuples()]
            raise InputError(
                f"nothing in {table.file} lies on the map: it spans {some(theirs)}, and the map is "
                f"searched in {some([genome.describe(part) for part in parts])}; give a list for "
                "that part of the map's assembly"
            )
        if bare:
            names = some([part.chromosome.name for part in bare])
            log.info("%s lists nothing on %s", table.file.path.name, names)
        return rows


class _Named:
    """Features whose names are listed for each anchor that overlaps them."""

    def __init__(self, genome: Genome, rows: pd.DataFrame) -> None:
        rows = rows.sort_values("name")  # The order of the file's rows then changes no result.
        self.index, self._names = SpanIndex(Spans.of(genome, rows)), rows["name"].to_numpy(object)

    def names(self, anchors: Spans) -> np.ndarray:
        """Return for each anchor its names from left to right, between commas."""
        owners, rows = self.index.pairs(anchors)
        found: dict[int, dict[str, None]] = defaultdict(dict)
        for owner, name in zip(owners.tolist(), self._names[rows], strict=True):
            if name:
                found[owner][name] = None
        texts = np.full(len(anchors.starts), NO_NAME, object)
        texts[list(found)] = [",".join(names) for names in found.values()]
        return texts


class _Domains:
    """Domains, which may be nested or overlap."""

    def __init__(self, spans: Spans, bin_size: int) -> None:
        self._ends, self._bin_size = spans.ends, bin_size
        self._whole = SpanIndex(spans)
        self._first_bases = SpanIndex(Spans(spans.starts, spans.starts + 1))

    def hold(self, first: Spans, second: Spans) -> np.ndarray:
        """Mask the calls whose two anchors overlap one domain, or lie at its corner.

        A loop's anchors sit on its domain's edges, which callers place to within a bin. So an
        anchor may miss the edge by its own length, or by one of the map's bins if that is more.
        """
        is_ordered = first.starts <= second.starts
        left = Spans(*np.where(is_ordered, first, second))
        right = Spans(*np.where(is_ordered, second, first))
        inside = self._whole.reach(left.ends) > right.starts
        others = np.flatnonzero(~inside)
        left, right = (self._widened(side.take(others)) for side in (left, right))
        calls, domains = self._first_bases.pairs(left)
        ends = self._ends[domains]
        inside[others[calls[(right.starts[calls] < ends) & (ends <= right.ends[calls])]]] = True
        return inside

    def _widened(self, anchors: Spans) -> Spans:
        slack = np.maximum(anchors.ends - anchors.starts, self._bin_size)
        return Spans(anchors.starts - slack, anchors.ends + slack)
