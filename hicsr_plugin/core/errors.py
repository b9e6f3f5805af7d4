"""The errors that a user can put right, and checks of simple arguments."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

StrPath = str | os.PathLike[str]

NAMES_IN_MESSAGE = 8


class InputError(ValueError):
    """A file or setting cannot be used. The message is one line: the cause and the way out."""


class DiskFullError(OSError):
    """There was no room to finish an output."""


class DeviceFullError(MemoryError):
    """A network has no room for even its smallest batch."""


def require_between(words: str, value: float, least: float, most: float) -> None:
    """Refuse a setting outside its limits, or NaN. ``words`` name it in the message."""
    if not least <= value <= most:
        raise InputError(f"{words} must lie between {least:g} and {most:,.10g}, not {value}")


def some(names: Sequence[str]) -> str:
    """List the first few names, for a message."""
    more = len(names) - NAMES_IN_MESSAGE
    return ", ".join(names[:NAMES_IN_MESSAGE]) + (f" and {more} more" if more > 0 else "")


def check_seed(seed: int) -> None:
    """Refuse a seed that numpy cannot use."""
    if seed < 0:
        raise InputError(f"a seed cannot be negative, as {seed} is")


def listed(items: Any) -> list[Any]:
    """Take one name or path as a list of one, and not as a list of its letters."""
    return [items] if isinstance(items, str | int | os.PathLike) else list(items)


def optional_path(what: str, name: StrPath | None) -> Path | None:
    """Return a path, or None for None. An empty name, as from an unset variable, is refused."""
    if name == "":
        raise InputError(f"the name of the {what} is empty")
    return None if name is None else Path(name)
