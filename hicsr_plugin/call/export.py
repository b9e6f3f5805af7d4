"""Copies of the list of calls, laid out as other tools expect.

A BEDPE begins with six columns for its two anchors. Our list goes on with its own figures, but some
readers give the next columns a meaning by their position alone:

- pyGenomeTracks takes column 7 for a score.
- bioframe takes columns 7 to 10 for a name, a score and two strands, and a header for a row.
- Juicebox takes column 8 for a score, column 11 for a colour, and any first line for a header.

The last two disagree about the header, so no single file can serve all three.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, listed
from hicsr_plugin.io.write import write_intervals

# Each export's file is NAME.calls with this ending. Juicebox chooses its parser by the ".bedpe".
EXPORTS = {"scored": ".scored.bedpe", "juicebox": ".juicebox.bedpe"}
ANCHORS = ["chrom1", "start1", "end1", "chrom2", "start2", "end2"]
# The surest calls can have a q-value of 0, whose score would be infinite without this limit.
HIGHEST_SCORE = 6
# Blue stands out on Juicebox's red map. It is written as red, green and blue from 0 to 255.
JUICEBOX_COLOUR = "0,0,255"


def export_paths(names: Sequence[str], beside: Path) -> dict[str, Path]:
    """Return the file of each export that is asked for. ``beside`` is ``NAME.calls.cool``."""
    if unknown := [name for name in listed(names) if name not in EXPORTS]:
        raise InputError(f"there is no export {unknown[0]!r}; choose from {', '.join(EXPORTS)}")
    return {name: beside.with_suffix(EXPORTS[name]) for name in listed(names)}


def write_export(name: str, path: Path, tables: Iterable[pd.DataFrame]) -> None:
    """Write one of `EXPORTS` from the parts of the list, holding one part at a time.

    There must be at least one part, which may have no rows. Each has the columns of the list.
    """
    writers = {"scored": _write_scored, "juicebox": _write_juicebox}
    writers[name](path, tables)


def _write_scored(path: Path, tables: Iterable[pd.DataFrame]) -> None:
    """Write standard BEDPE's ten columns without a header, for pyGenomeTracks and bioframe."""
    # The score stands in the name's column too, because that is where pyGenomeTracks looks for it.
    line = "%s\t" * len(ANCHORS) + "%.4g\t%.4g\t.\t.\n"
    with path.open("w", encoding="utf-8", newline="") as stream:
        for table in tables:
            anchors, scores = [table[name].tolist() for name in ANCHORS], _scores(table).tolist()
            stream.writelines(line % row for row in zip(*anchors, scores, scores, strict=True))


def _write_juicebox(path: Path, tables: Iterable[pd.DataFrame]) -> None:
    write_intervals(path, map(_for_juicebox, tables))


def _for_juicebox(table: pd.DataFrame) -> pd.DataFrame:
    """Fill columns 7 to 11 as Juicebox expects. It keeps ours, which follow, under their names."""
    standard = table[ANCHORS].assign(
        name=".", score=_scores(table), strand1=".", strand2=".", color=JUICEBOX_COLOUR
    )
    return pd.concat([standard, table.drop(columns=ANCHORS)], axis=1)


def _scores(table: pd.DataFrame) -> np.ndarray:
    """Return -log10 of each q-value, so that a surer call has a higher score."""
    return np.log10(1 / np.maximum(table["qvalue"].to_numpy(float), 10.0**-HIGHEST_SCORE))
