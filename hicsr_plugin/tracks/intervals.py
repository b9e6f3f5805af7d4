"""The formats that hold intervals, each read as half-open ones counted from zero."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import pandas as pd

from hicsr_plugin.core.errors import StrPath
from hicsr_plugin.tracks.files import TrackFile, text_blocks
from hicsr_plugin.tracks.text import Text

BED = ["chrom", "start", "end"]
BEDPE = [f"{name}{side}" for side in "12" for name in BED]
MOST_HEADER_ROWS = 2


@dataclass(frozen=True)
class Format:
    """A format's columns in order, how its rows begin, and the number of its first base.

    In ``row``, a space parts the cells, ``N`` is a number and ``T`` is any text.
    """

    columns: str
    row: str
    origin: int = 0

    def fits(self, cells: list[str]) -> bool:
        """Return whether a row begins as this format's rows do."""
        pattern = self.row.translate({ord("N"): r"\d[\d.eE+]*", ord("T"): "[^\t]*", 32: "\t"})
        return bool(re.match(pattern + "(\t|$)", "\t".join(cells)))


REPEATMASKER = Format("_ _ _ _ chrom start end _ _ _ class", r"N N N N T N N \(N\)", 1)
UCSC_REPEATS = Format("_ _ _ _ _ chrom start end _ _ _ class", "N N N N N T N N -?N [-+]")
TOPDOM = Format("chrom _ start _ end name", "T N N N N (domain|gap|boundary)")
PLAIN_BED = Format("chrom start end name score strand", "T N N")
GTF = Format("chrom _ feature start end score strand _ tags", "T T T N N T [-+.?*]", 1)
FIMO = Format("_ name chrom start end strand score", "T T T N N [-+] -?N N", 1)
PAIRS = Format(" ".join(BEDPE), "T N N T N N")

# Without a telling extension, the first of these that fits is taken. They keep their positions in
# different columns, so a row of one cannot be read as a later one's.
FORMATS = (REPEATMASKER, UCSC_REPEATS, TOPDOM, PLAIN_BED, GTF, FIMO)
SIGNAL_EXTENSIONS = (".bedgraph", ".bdg", ".bg")
EXTENSIONS = {
    **dict.fromkeys((*SIGNAL_EXTENSIONS, ".narrowpeak", ".broadpeak", ".gappedpeak"), PLAIN_BED),
    **dict.fromkeys((".gtf", ".gff", ".gff2", ".gff3"), GTF),
    ".out": REPEATMASKER,
}
# These are the names that Bioconductor, UCSC, TopDom and FIMO give to our columns, in lower case.
SYNONYMS = {
    "chrom": "chr|chromosome|seqnames|genoname|sequence_name",
    "start": "chromstart|genostart|txstart|from.coord",
    "end": "stop|chromend|genoend|txend|to.coord",
    "name": "tag",
}


class Table:
    """An open table of intervals, which can be read once.

    Attributes:
        format: Where its rows keep their columns, unless the header says otherwise.
        columns: The index of each column that is known by name.
        header: The header's cells, if there is one.
        sample: The cells of the first rows, as text.
    """

    def __init__(
        self, file: TrackFile, blocks: Iterator[str] | None = None, place: Sequence[str] = BED
    ) -> None:
        """Find the columns of ``place``, which is `BED` or `BEDPE`, in a file or its blocks."""
        self.file, self._place = file, list(place)
        self._text = Text(file.path, blocks or text_blocks(file.path))
        lines, rows = list(self._text.rows), list(self._text.rows.values())
        headers = list(takewhile(_is_header, rows[:MOST_HEADER_ROWS]))
        self._first_line = lines[len(headers) - 1] + 1 if headers else 1
        rows = rows[len(headers) :] or [[]]
        titles = headers or [one for one in self._text.comments if len(one) == len(rows[0])]
        self.header = max(reversed(titles), key=len, default=[])
        self.sample = pd.DataFrame(rows, dtype=object).fillna("")

        formats = [EXTENSIONS[file.extension]] if file.extension in EXTENSIONS else FORMATS
        formats = [PAIRS] if self._place == BEDPE else formats
        shift = int(self._has_row_names(rows, formats))
        if shift and 0 < len(self.header) < len(rows[0]) and self.header[0]:
            self.header = ["", *self.header]
        usual = PLAIN_BED if len(formats) > 1 else formats[0]
        self.format = next((one for one in formats if one.fits(rows[0][shift:])), usual)
        self.columns = {name: n for n, name in enumerate(self.format.columns.split(), shift)}
        self._origin = self.format.origin
        if self.format in (PLAIN_BED, PAIRS):
            self._follow_header()

    @classmethod
    def whole(cls, argument: StrPath, place: Sequence[str] = BED) -> "Table":
        """Open a file whose rows are all that matter, so that no column may be named."""
        file = TrackFile.named(argument)
        file.require_no_column()
        return cls(file, place=place)

    def chunks(self, hint: str = "", **more: int) -> Iterator[pd.DataFrame]:
        """Yield the intervals, with ``more`` columns by their index. See `Text.chunks`."""
        columns = {name: self.columns[name] for name in self._place} | more
        for chunk in self._text.chunks(columns, self._first_line, hint):
            chunk[self._place[1::3]] -= self._origin
            yield chunk

    def known(self, *names: str) -> dict[str, int]:
        """Return the index of those of these columns that the format has."""
        return {name: self.columns[name] for name in names if name in self.columns}

    def _has_row_names(self, rows: list[list[str]], formats: Sequence[Format]) -> bool:
        """Return whether the first column only names the rows, as R and pandas write it."""
        plain, shifted = (any(one.fits(rows[0][n:]) for one in formats) for n in (0, 1))
        if not (shifted and self.sample[0].is_unique):
            return False
        # Where chromosomes are numbers, both readings fit, but only chromosomes repeat.
        is_untitled = 0 < len(list(filter(None, self.header))) == len(rows[0]) - 1
        repeats = 2 * self.sample[1].nunique() < len(rows) and rows[0][1] != "0"
        return not plain or is_untitled or repeats

    def _follow_header(self) -> None:
        """Take the columns from a header that names all the positions."""
        named = _named(self.header)
        if not set(self._place) <= set(named):
            return
        # The other columns keep their usual places only where the header gives them no new use.
        taken = {named[name] for name in (*self._place, "strand") if name in named}
        self.columns = {name: n for name, n in self.columns.items() if n not in taken}
        self.columns |= {n: named[n] for n in (*self._place, "name", "strand") if n in named}
        if {"type", "phase"} <= set(named):  # This is a GTF that has passed through rtracklayer.
            self.columns["feature"] = named["type"]
        # Bioconductor counts from 1, but the round starts of bins were copied into it from a BED.
        starts = pd.to_numeric(self.sample.get(named[self._place[1]], pd.Series()), "coerce")
        if {"width", "width1"} & set(named) and (starts % 100 != 0).any():
            self._origin = int(self.header[named[self._place[0]]].startswith("seqnames"))


def _is_header(cells: list[str]) -> bool:
    """Return whether a row has words where any format has positions."""
    words = [not re.match(r"\W?\d", cell) for cell in cells[1:5]]
    return words[:2] == [True, True] and (all(words) or set(BED) <= set(_named(cells)))


def _named(header: list[str]) -> dict[str, int]:
    """Return the index of each of a header's columns, under our name for it if we have one."""
    named: dict[str, int] = {}
    for index, title in enumerate(header):
        title = title.lower().lstrip("#")
        for name, others in SYNONYMS.items():
            title = re.sub(f"^({others})(?=[12]?$)", name, title)
        named.setdefault(title, index)
    return named


def read_intervals(argument: StrPath, columns: Sequence[str]) -> pd.DataFrame:
    """Read the positions of a `BED` or `BEDPE` file."""
    chunks = list(Table.whole(argument, columns).chunks())
    table = pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame(columns=columns)
    return table.astype({name: str if "chrom" in name else int for name in columns})


def anchors(table: pd.DataFrame) -> pd.DataFrame:
    """Return what `read_intervals` read as `BED`, with all second anchors after the first."""
    sides = [table.iloc[:, n : n + 3].set_axis(BED, axis=1) for n in range(0, table.shape[1], 3)]
    return pd.concat(sides, ignore_index=True)
