"""How a user names a track or a list, and reading its text once, from start to end."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from isal import igzip, isal_zlib

from hicsr_plugin.core.errors import InputError, StrPath

CHARACTERS_PER_BLOCK = 2**23
GZIP_MAGIC = b"\x1f\x8b"
# The words that may follow a file's name after `::`, beside a column's number or name.
INTERVALS, CROPPED = "intervals", "cropped"


@dataclass(frozen=True)
class TrackFile:
    """A file, the column to read from it, and whether the user says that the map is cropped."""

    path: Path
    column: str | None = None
    map_is_cropped: bool = False

    @classmethod
    def named(cls, argument: StrPath) -> "TrackFile":
        """Read ``FILE``, ``FILE::COLUMN``, ``FILE::cropped`` or ``FILE::COLUMN::cropped``."""
        path, words = Path(argument), list[str]()
        while "::" in path.name and not os.path.lexists(path):
            name, _, word = path.name.rpartition("::")
            path, words = path.parent / name, [word, *words]
        columns = [word for word in words if word != CROPPED]
        return cls(path, "::".join(columns) if columns else None, CROPPED in words)

    def __str__(self) -> str:
        """Name the file in a message."""
        return str(self.path)

    @property
    def extension(self) -> str:
        """The extension in lower case, without that of gzip."""
        return Path(self.path.name.lower().removesuffix(".gz").removesuffix(".bgz")).suffix

    def require_no_column(self) -> None:
        """Refuse a column where none is read, since ignoring it would mislead."""
        if self.column is not None:
            raise InputError(f"no column of {self} can be chosen here; leave out ::{self.column}")


def text_blocks(path: Path) -> Iterator[str]:
    """Yield a file's text in blocks of whole lines. It may be gzipped, and may be a pipe."""
    try:
        with path.open("rb") as raw:
            data = igzip.open(raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
            with io.TextIOWrapper(data, "utf-8-sig", "replace") as stream:
                while block := stream.read(CHARACTERS_PER_BLOCK) + stream.readline():
                    yield block
    except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {cause}") from error
