"""Read columns of text files as people and programs save them, in bounded memory."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice, takewhile
from pathlib import Path
from typing import IO

import pandas as pd

from hicsr_plugin.core.errors import InputError

CHARACTERS_PER_CHUNK = 2**24
HEAD_ROWS, MOST_HEADER_ROWS = 50, 2
_SKIPPED = re.compile(r"\n[ \t]*(#.*|(track|browser)[ \t].*|(?<=[ \t])(?=\n))")
# Whole numbers, also as R and pandas write them: 1e+06 and 1000000.0.
_POSITION = r" *(?:[0-9]{1,10}(?:\.0)?|[0-9](?:\.[0-9]+)?[eE]\+0[0-9]) *"


@contextmanager
def opened(path: Path) -> Iterator[IO[str]]:
    """Open a text file, which may be gzipped. Any failure to read it is an `InputError`."""
    opener = gzip.open if path.suffix.lower() in (".gz", ".bgz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as stream:
            yield stream
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {cause}") from error


def head(path: Path) -> list[list[str]]:
    """Return the cells of the first rows. The last of them is past any header."""
    with opened(path) as stream:
        lines = (_cleaned(line).strip(" \n") for line in iter(lambda: stream.readline(2**16), ""))
        rows = takewhile(lambda line: not line.startswith(">"), filter(None, lines))
        return [_cells(line) for line in islice(rows, HEAD_ROWS)]


def read_chunks(path: Path, columns: Mapping[str, int]) -> Iterator[pd.DataFrame]:
    """Yield the named columns, without comments, ``track`` lines and a header.

    Columns named ``start*`` and ``end*`` are positions, ``value`` is a number, and others are text.
    """
    places = [index for name, index in columns.items() if _is_position(name)]
    rows = head(path)
    headers = 0
    while headers < min(len(rows), MOST_HEADER_ROWS) and _is_header(rows[headers], places):
        headers += 1
    with opened(path) as stream:
        number = 1
        while headers:
            headers -= bool(_cleaned(stream.readline()).strip())
            number += 1
        while text := stream.read(CHARACTERS_PER_CHUNK) + stream.readline():
            text, sequences, _ = text.partition("##FASTA")
            text = _cleaned(text)
            try:
                yield _parse(text, columns)
            except ValueError:
                lines = text.split("\n")
                bad = _first_bad(lines, columns)
                raise InputError(
                    f"{path}, line {number + bad}: expected {' '.join(columns)} between tabs, in "
                    f"plain UTF-8 text with whole positions, but found {lines[bad].strip()[:60]!r}"
                ) from None
            if sequences:  # A GFF3 may end with them.
                return
            number += text.count("\n")


def _cleaned(text: str) -> str:
    """Drop quotes, and empty the lines that hold no data."""
    return _SKIPPED.sub("\n", "\n" + text.replace('"', "") + "\n")[1:-1]


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("\t" if "\t" in line else None)]


def _is_position(name: str) -> bool:
    return name.startswith(("start", "end"))


def _is_header(cells: list[str], places: list[int]) -> bool:
    return all(index < len(cells) and re.match("[#a-zA-Z]", cells[index]) for index in places)


def _parse(text: str, columns: Mapping[str, int]) -> pd.DataFrame:
    """Parse cleaned lines, or raise `ValueError`."""
    positions = [name for name in columns if _is_position(name)]
    types = {name: float if name == "value" else "category" for name in columns}
    first_line = text[: 2**16].lstrip().partition("\n")[0].strip()
    if not text or text.isspace():
        return pd.DataFrame(columns=list(columns)).astype(types | dict.fromkeys(positions, int))

    def read(dtypes: Mapping[str, object]) -> pd.DataFrame:
        table = pd.read_csv(
            io.StringIO(text),
            sep="\t" if "\t" in first_line else r"\s+",
            header=None,
            usecols=list(columns.values()),
            dtype={columns[name]: dtype for name, dtype in dtypes.items()},
            keep_default_na=False,
            na_values={columns.get("value", -1): ["NA", "NaN", "nan", ".", ""]},
            low_memory=False,
        )
        return table[list(columns.values())].set_axis(list(columns), axis=1)

    table = read({name: dtype for name, dtype in types.items() if name not in positions})
    if any(dtype.kind != "i" for dtype in table[positions].dtypes):
        written = read(dict.fromkeys(columns, str))
        if not all(written[name].str.fullmatch(_POSITION).all() for name in positions):
            raise ValueError("a position is not whole")
        table[positions] = written[positions].astype(float).astype(int)
    values = table[positions].to_numpy()
    if (values < 0).any() or (values >= 10**10).any() or (values[:, ::2] > values[:, 1::2]).any():
        raise ValueError("an interval is impossible")
    for name in table.select_dtypes("category"):
        table[name] = table[name].map(str.strip, na_action="ignore")
    return table


def _first_bad(lines: list[str], columns: Mapping[str, int]) -> int:
    """Find by halving the first line at which parsing fails."""
    good, bad = 0, len(lines)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            _parse("\n".join(lines[:middle]), columns)
            good = middle
        except ValueError:
            bad = middle
    return good
