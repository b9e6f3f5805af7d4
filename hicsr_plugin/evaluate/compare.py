"""Compare two lists of calls, from any tools, for overlap."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, StrPath, require_between, some
from hicsr_plugin.core.genome import CHROMOSOME_SPACING, plain_name
from hicsr_plugin.evaluate.loops import is_near
from hicsr_plugin.io.outputs import atomic_outputs, plain_path
from hicsr_plugin.io.write import write_intervals
from hicsr_plugin.tracks.intervals import BEDPE, read_intervals

TOLERANCE_ANCHORS = 2


@dataclass(frozen=True)
class Overlap:
    """How two lists overlap, within ``tolerance`` bp."""

    summary: pd.DataFrame
    """A row for each list: its ``calls``, how many are ``shared``, and their ``share``."""
    calls: pd.DataFrame
    """The distinct calls of both, each with its ``list`` (1 or 2) and whether it is ``shared``."""
    tolerance: float


def compare_calls(
    first: StrPath, second: StrPath, output: StrPath | None = None, *, tolerance: int | None = None
) -> Overlap:
    """Find which calls of each list have a call of the other nearby.

    Args:
        first: A BEDPE file.
        second: Another, of the same assembly. ``chr1`` matches ``1``.
        output: A BEDPE to write `Overlap.calls` to.
        tolerance: How far apart in bp two anchors' midpoints may lie, at each end. By default it
            is twice the median anchor of the list whose anchors are wider.

    Raises:
        InputError: If a list cannot be read, or the two have no chromosome in common.
    """
    if tolerance is not None:
        require_between("the tolerance", tolerance, 0, 1e9)
    paths = [Path(first), Path(second)]
    tables = [read_intervals(path, BEDPE) for path in paths]
    names = [pd.unique(table[["chrom1", "chrom2"]].to_numpy().ravel()) for table in tables]
    plain = [set(map(plain_name, some_names)) for some_names in names]
    if all(plain) and plain[0].isdisjoint(plain[1]):
        raise InputError(
            f"the lists share no chromosome: {first} has {some(names[0])}, and {second} has "
            f"{some(names[1])}"
        )
    order = sorted(plain[0] | plain[1])
    offsets = {name: number * CHROMOSOME_SPACING for number, name in enumerate(order)}
    offsets = {name: offsets[plain_name(name)] for name in (*names[0], *names[1])}
    widths = [(table["end1"] - table["start1"]).median() for table in tables if len(table)]
    limit = TOLERANCE_ANCHORS * max(widths, default=0) if tolerance is None else tolerance

    places = [_midpoints(table, offsets) for table in tables]
    marked = [
        table.assign(list=number + 1, shared=is_near(own, places[1 - number], limit))[
            ~pd.DataFrame(own).duplicated()
        ]
        for number, (table, own) in enumerate(zip(tables, places, strict=True))
    ]
    summary = pd.DataFrame(
        [(len(table), table["shared"].sum(), table["shared"].mean()) for table in marked],
        pd.Index(map(str, paths), name="list"),
        ["calls", "shared", "share"],
    )
    calls = pd.concat(marked, ignore_index=True)
    if output is not None:
        with atomic_outputs([plain_path(output)], paths) as (temporary,):
            write_intervals(temporary, [calls])
    return Overlap(summary, calls, float(limit))


def _midpoints(table: pd.DataFrame, offsets: dict[str, int]) -> np.ndarray:
    """Return both anchors on one axis, the lower first."""
    sides = [
        table[f"chrom{side}"].map(offsets) + (table[f"start{side}"] + table[f"end{side}"]) // 2
        for side in "12"
    ]
    return np.sort(np.column_stack(sides).astype(np.int64), axis=1)
