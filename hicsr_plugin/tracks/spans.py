"""Intervals in bp on one axis that runs through all of a map's chromosomes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hicsr_plugin.core.genome import CHROMOSOME_SPACING, Genome


class Spans(NamedTuple):
    """Half-open intervals. Those on a chromosome that the map lacks lie below zero."""

    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, genome: Genome, table: pd.DataFrame, side: str = "") -> "Spans":
        """Place a BED table, or the anchors on one ``side`` (``"1"`` or ``"2"``) of a BEDPE.

        An empty interval counts as one base. Without ``chrom2``, both sides lie on ``chrom1``.
        """
        names = table[f"chrom{side}" if f"chrom{side}" in table else "chrom1"]
        shifts = genome.numbers(names) * CHROMOSOME_SPACING
        starts, ends = (table[name + side].to_numpy(np.int64) + shifts for name in ("start", "end"))
        return cls(starts, np.maximum(ends, starts + 1))

    def take(self, rows: np.ndarray) -> "Spans":
        """Keep these rows, given by their indices or by a mask."""
        return Spans(self.starts[rows], self.ends[rows])

    def distinct(self) -> tuple["Spans", np.ndarray]:
        """Return the different intervals, and the index among them of each of these."""
        starts, (lengths, kinds) = (
            pd.factorize(self.starts)[0],
            pd.factorize(self.ends - self.starts),
        )
        codes, keys = pd.factorize(starts * len(kinds) + lengths)
        examples = np.zeros(len(keys), int)
        examples[codes] = np.arange(len(codes))
        return self.take(examples), codes


class SpanIndex:
    """Finds which of its intervals overlap others, by binary search."""

    def __init__(self, spans: Spans) -> None:
        """Sort the intervals, which may overlap each other. Keep those on the map."""
        on_map = np.flatnonzero(spans.ends > -CHROMOSOME_SPACING // 2)
        self._rows = on_map[np.argsort(spans.starts[on_map], kind="stable")]
        self._sorted = spans.take(self._rows)
        self._reach = np.maximum.accumulate(np.r_[np.iinfo(np.int64).min, self._sorted.ends])

    def reach(self, positions: np.ndarray) -> np.ndarray:
        """Return the furthest end of the intervals that start before each position."""
        return self._reach[np.searchsorted(self._sorted.starts, positions)]

    def touches(self, queries: Spans) -> np.ndarray:
        """Mask the queries that overlap any interval."""
        return self.reach(queries.ends) > queries.starts

    def pairs(self, queries: Spans) -> tuple[np.ndarray, np.ndarray]:
        """Return the query and the interval of each overlap, by query and then by position."""
        first = np.searchsorted(self._reach[1:], queries.starts, "right")
        owners, places = runs(first, np.searchsorted(self._sorted.starts, queries.ends))
        overlap = self._sorted.ends[places] > queries.starts[owners]
        return owners[overlap], self._rows[places[overlap]]


def runs(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay ranges end to end. Return the index of the range of each number, and the numbers."""
    counts = np.maximum(stops - starts, 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(counts) + counts)[owners]
