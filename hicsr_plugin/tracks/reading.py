"""Decide whether a table is a signal or a list of intervals, and refuse one that may be either."""

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, some
from hicsr_plugin.tracks.files import INTERVALS
from hicsr_plugin.tracks.intervals import BED, EXTENSIONS, PLAIN_BED, SIGNAL_EXTENSIONS, Table
from hicsr_plugin.tracks.text import MISSING

# This takes in 0,5 and 50% too, so that they are reported and not taken for the names of peaks.
NUMBER = r"[^a-zA-Z:_]*\d[^a-zA-Z:_]*(?:[eE][-+]?\d+)?"
# These titles say that a column is the signal, or that it is none, whatever its cells are.
SIGNALS = ("value", "signal")
NOT_SIGNALS = ("name", "id", "width", "length", "strand")
# Under these titles, the fourth column of a BED does not hold names.
NOT_NAMES = ("width", "length", "score", "strand")
# Peaks hardly ever start where another ends, and most rows of a signal do.
TOUCHING_SHARE = 0.25
FEWEST_NUMBERED = 10


def signal_column(table: Table, counts_by_default: bool) -> int | None:
    """Return the index of the signal's column, or None if the intervals are to be counted.

    The user decides first, then the extension, and then ``counts_by_default``. Without that, a
    column titled as one, or a fourth and last column of numbers, is a signal.
    """
    file, fourth = table.file, table.columns["end"] + 1
    if table.columns["end"] not in table.sample:  # Counting names the line that is too short.
        return None
    if file.column is not None:
        return None if file.column == INTERVALS else _chosen(table, file.column)
    if file.extension in SIGNAL_EXTENSIONS:
        if _title(table, fourth) in ("width", "length", "strand"):
            raise _unclear(table, list(_numbers(table)) or [fourth])
        return fourth
    if file.extension in EXTENSIONS or table.format is not PLAIN_BED:
        return None
    titled = [index for index in table.sample if _title(table, index) in SIGNALS]
    if len(titled) == 1 and not counts_by_default:
        return titled[0]
    numbers = _numbers(table)
    filled = [index for index in table.sample if (table.sample[index] != "").any()]
    is_last = fourth in numbers and max(filled) <= fourth
    if is_last and not counts_by_default:
        if _are_row_numbers(numbers[fourth]):
            raise _unclear(table, [fourth])
        return fourth
    values = {index: one for index, one in numbers.items() if not _are_row_numbers(one)}
    if values and _may_be_signal(table, values, counts_by_default):
        raise _unclear(table, sorted(values, key=lambda index: values[index].nunique() < 2))
    return None


def _may_be_signal(table: Table, values: dict[int, pd.Series], counts_by_default: bool) -> bool:
    """Return whether rows that would be counted could as well be carrying a signal."""
    starts, ends = (pd.to_numeric(table.sample[table.columns[n]], "coerce") for n in BED[1:])
    touching = (starts.isin(ends) | (starts - 1).isin(ends)) & (ends - starts > 1)
    touch = touching.sum() >= max(TOUCHING_SHARE * len(starts), 2)
    if counts_by_default:  # Nested elements touch too, but are not all of one length.
        return touch and (ends - starts).value_counts(normalize=True).max() > 0.9
    fourth = values.get(table.columns["end"] + 1, pd.Series())
    # A peak has a name or further figures, or else a whole score, as BED prescribes.
    names = table.sample.get(table.columns.get("name"), pd.Series())
    is_bare = names.nunique() < 2 or _title(table, names.name) == "width"
    has_fractions = any((one.dropna() % 1 != 0).any() for one in values.values())
    is_short = table.sample.shape[1] <= table.columns["chrom"] + 7
    return touch or fourth.notna().any() or (is_bare and is_short and has_fractions)


def _numbers(table: Table) -> dict[int, pd.Series]:
    """Return the columns after the positions that hold mostly numbers, or only missing values."""
    columns = {}
    for index in range(table.columns["end"] + 1, table.sample.shape[1]):
        cells = table.sample[index][~table.sample[index].isin(MISSING)]
        is_numeric = cells.str.fullmatch(NUMBER)
        if _title(table, index) not in NOT_SIGNALS and (cells.empty or is_numeric.mean() >= 0.5):
            columns[index] = pd.to_numeric(cells[is_numeric].str.replace(",", "."), "coerce")
    return columns


def _are_row_numbers(values: pd.Series) -> bool:
    steps = np.diff(np.sort(values))
    return len(values) >= FEWEST_NUMBERED and bool((steps == 1).all())


def _title(table: Table, index: int | None) -> str:
    return dict(enumerate(table.header)).get(-1 if index is None else index, "").lower()


def _chosen(table: Table, column: str) -> int:
    """Return the index of the column that the user gave by its title or its number."""
    width = table.sample.shape[1]
    titles = table.known("score") | {str(index + 1): index for index in range(width)}
    for spell in (str.lower, str):
        titles |= {spell(title): n for n, title in enumerate(table.header) if not title.isdigit()}
    index = titles.get(column, titles.get(column.lower(), width))
    if index >= width or index in table.known(*BED).values():
        raise InputError(
            f"{table.file} has no column of values named {column}; give a title "
            f"({some(table.header) or 'it has no header'}), a number up to {width} that is not one "
            f"of the positions, or ::{INTERVALS} to count the rows"
        )
    return index


def _unclear(table: Table, columns: list[int]) -> InputError:
    file = table.file
    return InputError(
        f"{file} may be a signal or a list of intervals; write {file}::{columns[0] + 1} to average "
        f"that column (or give another's number or title), or {file}::{INTERVALS} to count its rows"
    )
