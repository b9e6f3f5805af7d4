"""Read BED and BEDPE files as people and programs save them."""

import gzip
import re
import zlib
from pathlib import Path

import pandas as pd

from hicsr_plugin.errors import InputError

BED = ["chrom", "start", "end"]
BEDPE = [f"{name}{side}" for side in "12" for name in BED]
_SKIPPED = re.compile(r"\s*(#|(track|browser)\s|$)")
# Whole numbers, also as R and pandas write them: 1e+06 and 1000000.0.
_POSITION = re.compile(r"\d{1,10}(\.0)?|\d(\.\d+)?[eE]\+0\d", re.ASCII)


def read_intervals(path: Path, columns: list[str]) -> pd.DataFrame:
    """Read the first columns of a `BED` or `BEDPE` file, which may be gzipped or have a header."""
    rows: list[list[str | int]] = []
    for place, (number, line) in enumerate(_data_lines(path)):
        cells = line.split("\t" if "\t" in line.strip() else None)
        fields = [cell.strip().strip('"') for cell in cells[: len(columns)]]
        numeric = [bool(_POSITION.fullmatch(f)) for index, f in enumerate(fields) if index % 3]
        is_whole = len(fields) == len(columns)
        if is_whole and all(numeric):
            rows.append([int(float(f)) if index % 3 else f for index, f in enumerate(fields)])
        elif not (
            place == 0 and is_whole and re.search("[a-zA-Z]", fields[1]) and not any(numeric)
        ):
            raise InputError(
                f"{path}, line {number}: expected {' '.join(columns)} between tabs, in plain "
                f"UTF-8 text with whole numbers, but found {line.strip()[:60]!r}"
            )
    return pd.DataFrame(rows, columns=columns).astype({c: int for c in columns if "chrom" not in c})


def _data_lines(path: Path) -> list[tuple[int, str]]:
    opener = gzip.open if path.suffix in (".gz", ".bgz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as lines:
            return [(n, line) for n, line in enumerate(lines, 1) if not _SKIPPED.match(line)]
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {cause}") from error
