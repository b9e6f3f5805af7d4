"""Read domains from a list of them, from a list of boundaries, or from an insulation table."""

import logging
import re

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, some
from hicsr_plugin.core.genome import Genome
from hicsr_plugin.core.insulation import WINDOW_BINS
from hicsr_plugin.tracks.intervals import BED, TOPDOM, Table
from hicsr_plugin.tracks.placement import checked

log = logging.getLogger(__name__)

# The words that may follow the file's name after `::`, to say what its rows are.
DOMAINS, BOUNDARIES = "domains", "boundaries"
# TopDom lists what lies between its domains too.
NOT_DOMAINS = ["gap", "boundary"]
# Python, R and spreadsheets each spell truth in their own way.
TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
# No domain is as short as this many bins.
BOUNDARY_BINS = 2
# Boundaries from a coarser map are longer, but have one length. That shows from this many rows.
FEWEST_ALIKE, ALIKE_SHARE = 5, 0.8


def read_domains(table: Table, genome: Genome) -> pd.DataFrame:
    """Return the domains as BED. From boundaries, they run from one's middle to the next's."""
    file = table.file
    if any(re.match(r"is_boundary|log2_insulation_score", title.lower()) for title in table.header):
        return _between(table, _marked_boundaries(table, genome))
    if file.column not in (DOMAINS, BOUNDARIES):
        file.require_no_column()
    labels = table.known("name")
    rows = pd.concat(checked(file, genome, table.chunks("", **labels)), ignore_index=True)
    is_topdom = table.format is TOPDOM or (labels and (rows["name"] == "domain").any())
    if is_topdom:
        rows = rows[~rows["name"].isin(NOT_DOMAINS)]
    kind = file.column or (DOMAINS if is_topdom else _kind(table, rows, genome.bin_size))
    if kind == BOUNDARIES:
        log.info("%s: read as %d boundaries, with domains between them", file.path.name, len(rows))
        return _between(table, rows)
    if not (rows["end"] - rows["start"] > BOUNDARY_BINS * genome.bin_size).any():
        raise InputError(
            f"{file} holds no domain longer than two bins; give domains, boundaries or the table "
            f"of `cooltools insulation`. If it is a list of boundaries, write {file}::{BOUNDARIES}"
        )
    return rows[BED]


def _kind(table: Table, rows: pd.DataFrame, bin_size: int) -> str:
    """Tell boundaries by their short or equal lengths and the gaps between them, or refuse."""
    rows = rows[BED].drop_duplicates()
    lengths, by_name = rows["end"] - rows["start"], rows.groupby("chrom", observed=True)
    covered = lengths.sum() / max((by_name["end"].max() - by_name["start"].min()).sum(), 1)
    alike = lengths.value_counts(normalize=True).max() if len(rows) >= FEWEST_ALIKE else 0
    is_short = lengths <= BOUNDARY_BINS * bin_size
    if covered < 0.5 and (is_short.all() or alike >= ALIKE_SHARE):
        return BOUNDARIES
    if covered < 0.25 and (alike >= 0.5 or is_short.mean() > 0.5):
        raise InputError(
            f"{table.file} may hold domains or boundaries, as its intervals are short and far "
            f"apart but differ in length; write {table.file}::{DOMAINS} or ::{BOUNDARIES}"
        )
    if alike >= ALIKE_SHARE and rows["start"].isin(rows["end"]).mean() > 0.5 and _has_scores(table):
        raise InputError(
            f"{table.file} holds a score for equal windows, not domains; give domains, boundaries "
            f"or the table of `cooltools insulation`, or write {table.file}::{DOMAINS}"
        )
    return DOMAINS


def _has_scores(table: Table) -> bool:
    fourth = table.sample.get(table.columns["end"] + 1, pd.Series())
    return bool((pd.to_numeric(fourth, "coerce").dropna() % 1 != 0).any())


def _marked_boundaries(table: Table, genome: Genome) -> pd.DataFrame:
    """Return the bins that cooltools' table marks, at the chosen window or the one near ours."""
    file, titles = table.file, {title.lower(): index for index, title in enumerate(table.header)}
    windows = {t: int(t.split("_")[-1]) for t in titles if re.fullmatch(r"is_boundary_[1-9]\d*", t)}
    if not windows:
        raise InputError(
            f"{file} has insulation scores but no column is_boundary_WINDOW; run `cooltools "
            "insulation` of version 0.5 or later, or give the boundaries as BED"
        )
    usual = WINDOW_BINS * genome.bin_size
    title = min(windows, key=lambda one: abs(np.log(windows[one] / usual)))
    if file.column not in (None, BOUNDARIES):
        title = file.column if file.column in windows else f"is_boundary_{file.column}"
    if title not in windows:
        raise InputError(f"{file} has no window {file.column}; it has {some(list(windows))}")
    more = {"is_boundary": titles[title]} | (
        {"region": titles["region"]} if "region" in titles else {}
    )
    rows = pd.concat(checked(file, genome, table.chunks("", **more)), ignore_index=True)
    marks = rows["is_boundary"].astype(str).str.lower().map(TRUTH)
    if marks.isna().any():
        chrom, start, _, value, *_ = rows[marks.isna()].iloc[0]
        raise InputError(
            f"{file} has {value!r} for {title} at {chrom}:{start}, where True or False belongs; "
            "give the table as cooltools wrote it, with tabs between all its cells"
        )
    other = f"; {file.path.name}::WINDOW takes another window" * (len(windows) > 1)
    log.info("%s: read as the %d boundaries of %s%s", file.path.name, marks.sum(), title, other)
    return rows[marks.astype(bool)]


def _between(table: Table, boundaries: pd.DataFrame) -> pd.DataFrame:
    """Join each boundary to the next of its chromosome, and of its ``region`` if it has one."""
    places = boundaries.assign(start=(boundaries["start"] + boundaries["end"]) // 2)
    places = places.sort_values("start")
    groups = places.groupby([name for name in ("chrom", "region") if name in places], observed=True)
    places["end"] = groups["start"].shift(-1, fill_value=0)
    domains = places.loc[places["end"] > places["start"], BED]
    if domains.empty:
        raise InputError(
            f"{table.file} is a list of boundaries, but no chromosome has two with a domain between"
        )
    return domains
