"""Regions that a search must leave out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import StrPath
from hicsr_plugin.core.genome import Genome
from hicsr_plugin.tracks.intervals import Table
from hicsr_plugin.tracks.placement import checked
from hicsr_plugin.tracks.spans import SpanIndex, Spans


@dataclass(frozen=True)
class Blacklist:
    """Regions in bp, so that one reading serves maps of any bin size. By default there are none."""

    regions: pd.DataFrame | None = None

    @classmethod
    def read(cls, argument: StrPath | None, genome: Genome) -> "Blacklist":
        """Read a BED file of the genome's assembly, or raise `InputError`."""
        if argument is None:
            return cls()
        table = Table.whole(argument)
        return cls(pd.concat(checked(table.file, genome, table.chunks()), ignore_index=True))

    def mask(self, genome: Genome) -> np.ndarray:
        """Mask each of the genome's bins that shares a base with a region."""
        return self.touches(genome, genome.bins)

    def touches(self, genome: Genome, table: pd.DataFrame, side: str = "") -> np.ndarray:
        """Mask the rows of a BED table, or of one ``side`` of a BEDPE, that overlap a region."""
        if self.regions is None:
            return np.zeros(len(table), bool)
        return SpanIndex(Spans.of(genome, self.regions)).touches(Spans.of(genome, table, side))
