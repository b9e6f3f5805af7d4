"""The formats that hold intervals, each read as half-open ones counted from zero."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pandas as pd

from hicsr_plugin.tracks.text import head, read_chunks

BED = ["chrom", "start", "end"]
BEDPE = [f"{name}{side}" for side in "12" for name in BED]
STRANDS = ("+", "-", ".", "?")


_BED = {"chrom": 0, "start": 1, "end": 2}


@dataclass(frozen=True)
class Format:
    """Where a format keeps each column, and the number of its first base."""

    columns: dict[str, int]
    origin: int = 0

    def read(self, path: Path, *more: str) -> Iterator[pd.DataFrame]:
        """Yield chunks of the `BED` columns, with those of ``more`` that this format has."""
        wanted = {name: self.columns[name] for name in (*BED, *more) if name in self.columns}
        for chunk in read_chunks(path, wanted):
            yield chunk.assign(start=chunk["start"] - self.origin)


PLAIN_BED = Format(_BED)
STRANDED_BED = Format(_BED | {"strand": 5})
BEDGRAPH = Format(_BED | {"value": 3})
GTF = Format({"chrom": 0, "feature": 2, "start": 3, "end": 4, "strand": 6, "tags": 8}, 1)
REPEATMASKER = Format({"chrom": 4, "start": 5, "end": 6, "repeat": 10}, 1)
UCSC_REPEATS = Format({"chrom": 5, "start": 6, "end": 7, "repeat": 11})


def format_of(path: Path) -> Format:
    """Tell a format from the first rows. Four columns are a bedGraph if the last has numbers."""
    rows = head(path)
    cells = rows[-1] if rows else []

    def are_whole(*places: int) -> bool:
        return all(place < len(cells) and cells[place].isdigit() for place in places)

    if len(cells) >= 14 and are_whole(0, 5, 6) and cells[7].startswith("("):
        return REPEATMASKER
    if len(cells) >= 16 and are_whole(0, 6, 7) and cells[9] in STRANDS:
        return UCSC_REPEATS
    if len(cells) >= 8 and are_whole(3, 4) and not are_whole(2) and cells[6] in STRANDS:
        return GTF
    if len(cells) >= 6 and cells[5] in STRANDS:
        return STRANDED_BED
    is_named = any(suffix.lower() in (".bedgraph", ".bdg", ".bg") for suffix in path.suffixes)
    fourth = [row[3] for row in rows[1:] or rows if len(row) >= 4 and not any(row[4:])]
    # A decimal comma counts too, so that it is reported and not taken for a peak's name.
    numbers = pd.to_numeric(pd.Series(fourth, dtype=str).str.replace(",", "."), "coerce")
    has_values = numbers.notna().any() or {cell.lower() for cell in fourth} & {"na", "nan"}
    return BEDGRAPH if is_named or has_values else PLAIN_BED


def is_table_of_values(path: Path) -> bool:
    """Return whether a BED's rows look like values: they abut, or have fractions for names."""
    rows = [row for row in head(path) if len(row) > 4 and row[1].isdigit()]
    abut = len(rows) > 2 and all(one[2] == other[1] for one, other in pairwise(rows))
    return abut or any(re.fullmatch(r"-?\d+\.\d+([eE][-+]?\d+)?", row[3]) for row in rows)


def read_intervals(path: Path, columns: Sequence[str]) -> pd.DataFrame:
    """Read the first columns of a `BED` or `BEDPE` file."""
    chunks = list(read_chunks(path, {name: index for index, name in enumerate(columns)}))
    table = pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame(columns=columns)
    return table.astype({name: str if "chrom" in name else int for name in columns})
