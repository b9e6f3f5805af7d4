"""Compare two lists of calls, from any tools, for overlap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, StrPath, listed, require_between, some
from hicsr_plugin.core.genome import CHROMOSOME_SPACING, plain_name
from hicsr_plugin.evaluate.loops import is_near
from hicsr_plugin.evaluate.scope import REASONS, Scope
from hicsr_plugin.io.outputs import atomic_outputs, plain_path
from hicsr_plugin.io.write import write_intervals
from hicsr_plugin.tracks.files import TrackFile
from hicsr_plugin.tracks.intervals import BED, BEDPE, read_intervals

TOLERANCE_ANCHORS = 2


@dataclass(frozen=True)
class Overlap:
    """How two lists overlap where both were searched, within ``tolerance`` bp."""

    summary: pd.DataFrame
    """A row for each list: its ``calls`` there, how many are ``shared``, and their ``share``."""
    calls: pd.DataFrame
    """Those distinct calls, each with its ``list`` (1 or 2) and whether it is ``shared``."""
    tolerance: float
    left_out: pd.DataFrame
    """The other calls, with their ``list`` and the ``reason``: chromosome, region or distance."""
    assumed: list[str]
    """The lists that are taken to cover just the chromosomes on which they have a call."""


def compare_calls(
    first: StrPath,
    second: StrPath,
    output: StrPath | None = None,
    *,
    tolerance: int | None = None,
    chromosomes: Sequence[str] | None = None,
    regions: StrPath | None = None,
    max_distance: int | None = None,
) -> Overlap:
    """Find which calls of each list have a call of the other nearby, where both were searched.

    The ``NAME.calls.json`` beside one of our lists says where it was searched. Another list is
    taken to cover the chromosomes that it has calls on, unless ``chromosomes`` or ``regions`` say.

    Args:
        first: A BEDPE file.
        second: Another, of the same assembly. ``chr1`` matches ``1``.
        output: A BEDPE to write `Overlap.calls` to.
        tolerance: How far apart in bp two anchors' midpoints may lie, at each end. By default it
            is twice the median anchor of the list whose anchors are wider.
        chromosomes: The chromosomes that both searched.
        regions: A BED of the regions that both searched.
        max_distance: The longest distance that both searched, in bp.

    Raises:
        InputError: If a list cannot be read, is of another assembly, or the two were searched in
            different places.
    """
    require_between("the tolerance", tolerance or 0, 0, 1e9)
    require_between("the longest distance", max_distance or 0, 0, 1e10)
    files = [TrackFile.named(one) for one in (first, second)]
    tables = [read_intervals(one, BEDPE) for one in (first, second)]
    names = [list(pd.unique(table[["chrom1", "chrom2"]].to_numpy().ravel())) for table in tables]
    recorded = [Scope.recorded(file, table) for file, table in zip(files, tables, strict=True)]
    for scope, file, table in zip(reversed(recorded), files, tables, strict=True):
        if scope:
            scope.require_same_assembly(file, table)

    is_stated = chromosomes is not None or regions is not None
    assumed = [n for n in (0, 1) if names[n] and not (recorded[n] or is_stated)]
    scopes = [*filter(None, recorded), *(Scope.whole(names[n]) for n in assumed)]
    scopes += _stated(chromosomes, regions, max_distance)
    reasons = [np.min([scope.reasons(table) for scope in scopes], axis=0) for table in tables]
    if all(names):
        _require_common_ground(files, names, recorded, reasons)

    widths = [(table["end1"] - table["start1"]).median() for table in tables if len(table)]
    limit = TOLERANCE_ANCHORS * max(widths, default=0) if tolerance is None else tolerance
    marked = _marked(tables, reasons, {*names[0], *names[1]}, limit)
    is_compared = marked["reason"] == ""
    calls = marked[is_compared].drop(columns="reason").reset_index(drop=True)
    shared = [calls["shared"][calls["list"] == number] for number in (1, 2)]
    summary = pd.DataFrame(
        [(len(marks), marks.sum(), marks.mean()) for marks in shared],
        pd.Index(map(str, files), name="list"),
        ["calls", "shared", "share"],
    )
    if output is not None:
        inputs = [TrackFile.named(one).path for one in (first, second, regions) if one]
        with atomic_outputs([plain_path(output)], inputs) as (temporary,):
            write_intervals(temporary, [calls])
    left_out = marked[~is_compared].drop(columns="shared").reset_index(drop=True)
    return Overlap(summary, calls, float(limit), left_out, [str(files[n]) for n in assumed])


def _stated(
    chromosomes: Sequence[str] | None, regions: StrPath | None, max_distance: int | None
) -> list[Scope]:
    """Return what the user says of both searches."""
    scopes = [Scope(None, (0, np.inf if max_distance is None else max_distance))]
    if chromosomes is not None:
        scopes.append(Scope.whole([str(name) for name in listed(chromosomes)]))
    if regions is not None:
        scopes.append(Scope(read_intervals(regions, BED)))
    return scopes


def _require_common_ground(
    files: list[TrackFile],
    names: list[list[str]],
    recorded: list[Scope | None],
    reasons: list[np.ndarray],
) -> None:
    """Refuse lists that leave nothing to compare."""
    searched = [
        list(scope.regions["chrom"]) if scope and scope.regions is not None else own
        for scope, own in zip(recorded, names, strict=True)
    ]
    sides = f"{files[0]} has {some(searched[0])}, and {files[1]} has {some(searched[1])}"
    if set(map(plain_name, searched[0])).isdisjoint(map(plain_name, searched[1])):
        raise InputError(f"the lists share no chromosome: {sides}")
    if all((REASONS[one] != "").all() for one in reasons):
        raise InputError(
            f"no call lies where both lists were searched: {sides}; check the chromosomes, regions "
            "and distances of the two searches, and any that you gave"
        )


def _marked(
    tables: list[pd.DataFrame], reasons: list[np.ndarray], names: set[str], limit: float
) -> pd.DataFrame:
    """Return the distinct calls. One that is left out can still be the match of one that is not."""
    order = {name: n for n, name in enumerate(sorted(set(map(plain_name, names))))}
    offsets = {name: order[plain_name(name)] * CHROMOSOME_SPACING for name in names}
    places = [_midpoints(table, offsets) for table in tables]
    marked = [
        table.assign(list=n + 1, shared=is_near(own, places[1 - n], limit), reason=REASONS[why])[
            ~pd.DataFrame(own).duplicated()
        ]
        for n, (table, own, why) in enumerate(zip(tables, places, reasons, strict=True))
    ]
    return pd.concat(marked, ignore_index=True)


def _midpoints(table: pd.DataFrame, offsets: dict[str, int]) -> np.ndarray:
    """Return both anchors on one axis, the lower first."""
    sides = [
        table[f"chrom{side}"].map(offsets) + (table[f"start{side}"] + table[f"end{side}"]) // 2
        for side in "12"
    ]
    return np.sort(np.column_stack(sides).astype(np.int64), axis=1)
