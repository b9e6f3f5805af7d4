"""Parse the columns of a text table with pandas, and name the line at which that fails."""

import io
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from hicsr_plugin.core.errors import InputError

SAMPLE_LINES = 5000
MISSING = ["", ".", "NA", "NaN", "nan", "N/A", "n/a", "#N/A"]
STRANDS = ["+", "-", ".", "?", "*", "NA", ""]
_SKIPPED = re.compile(r"\n[ \t]*(#.*|(track|browser)[ \t].*|(?<=[ \t])(?=\n))")
# Whole numbers, also as R and pandas write them: 3.44e+07 and 1000000.0, but not 1.000.
_POSITION = r" *[0-9]+(?:\.00?|(?:\.[0-9]+)?[eE]\+?[0-9]{1,2})? *"


class Text:
    """A table's text. Its first lines can be looked at, and are still parsed with the rest."""

    def __init__(self, path: Path, blocks: Iterator[str]) -> None:
        """Take the `text_blocks` of ``path``."""
        self._path, self._blocks, self._start = path, blocks, ""
        while self._start.count("\n") < SAMPLE_LINES and (block := next(blocks, "")):
            self._start += block
        if "\0" in self._start[:100]:
            raise InputError(
                f"{path} holds NUL bytes; save it as plain UTF-8 text, or give a bigWig or a 2bit "
                "as a file that ends in .bw or .2bit"
            )
        lines = "".join(islice(io.StringIO(self._start), SAMPLE_LINES)).partition("##FASTA")[0]
        # These are the cells of the first rows, by the number of their line.
        self.rows = {n: _cells(row) for n, row in enumerate(_cleaned(lines).split("\n"), 1) if row}
        above = lines.split("\n")[: min(self.rows, default=1) - 1]
        self.comments = [_cells(line.lstrip("# ")) for line in above if line.startswith("#")]
        self._has_tabs = "\t" in _cleaned(lines).strip()

    def chunks(self, columns: Mapping[str, int], line: int, hint: str) -> Iterator[pd.DataFrame]:
        """Yield the named columns from ``line`` on. ``hint`` ends the message for a bad line.

        Columns named ``start*`` and ``end*`` are positions, ``value`` is a number, and others are
        text.
        """
        for block in chain(self._start.split("\n", line - 1)[line - 1 :], self._blocks):
            text, sequences, _ = block.partition("##FASTA")
            text = _cleaned(text)
            try:
                table = self._parse(text, columns)
            except ValueError:
                lines = text.split("\n")
                bad = self._first_bad(lines, columns)
                names = " ".join(name for name in columns if not name.startswith("label"))
                raise InputError(
                    f"{self._path}, line {line + bad}: expected {names} between tabs, with whole "
                    f"positions and plain numbers, but found {lines[bad].strip()[:60]!r}{hint}"
                ) from None
            yield table
            if sequences:  # A GFF3 may end with them.
                return
            line += text.count("\n")

    def _parse(self, text: str, columns: Mapping[str, int]) -> pd.DataFrame:
        """Parse cleaned lines, or raise `ValueError`."""
        positions = [name for name in columns if name.startswith(("start", "end"))]
        # With a header of our own, a row may be shorter or longer than the others.
        names = {index: name for name, index in columns.items()}
        header = "\t".join(names.get(index, f"_{index}") for index in range(max(names) + 1))

        def read(dtypes: Mapping[str, object]) -> pd.DataFrame:
            return pd.read_csv(
                io.BytesIO(f"{header}\n{text}".encode()),
                sep="\t" if self._has_tabs else r"\s+",
                usecols=list(dtypes),
                dtype={name: dtype for name, dtype in dtypes.items() if dtype},
                index_col=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values={"value": MISSING},
                low_memory=False,
            )

        kinds = {name: float if name == "value" else "category" for name in columns}
        table = read(kinds | dict.fromkeys(positions))[list(columns)]
        for name in positions:
            if table[name].dtype.kind != "i":
                written = read({name: str})[name]
                numbers = written.astype(float)
                if not written.str.fullmatch(_POSITION).all() or (numbers % 1).any():
                    raise ValueError("a position is not whole")
                table[name] = numbers.clip(upper=10**10).astype(int)
        ends = table[positions].to_numpy()
        if (ends < 0).any() or (ends >= 10**10).any() or (ends[:, ::2] > ends[:, 1::2]).any():
            raise ValueError("an interval is impossible")
        for name in table.select_dtypes("category"):
            table[name] = table[name].map(str.strip, na_action="ignore")
            if name.startswith("chrom") and (table[name] == "").any():
                raise ValueError("a chromosome has no name")
        if "strand" in table and not table["strand"].isin(STRANDS).all():
            raise ValueError("a strand is unknown")
        return table

    def _first_bad(self, lines: list[str], columns: Mapping[str, int]) -> int:
        """Find by halving the first line at which parsing fails."""
        good, bad = 0, len(lines)
        while bad - good > 1:
            middle = (good + bad) // 2
            try:
                self._parse("\n".join(lines[good:middle]), columns)
                good = middle
            except ValueError:
                bad = middle
        return good


def _cleaned(text: str) -> str:
    """Drop quotes, and empty the lines that hold no data."""
    return _SKIPPED.sub("\n", "\n" + text.replace('"', "") + "\n")[1:-1]


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("\t" if "\t" in line else None)]
