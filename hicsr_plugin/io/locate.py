"""Find the map that a path or URI means, in a file that may hold several."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hicsr_plugin.core.errors import InputError, some
from hicsr_plugin.io.formats import FORMATS, Contents, Store

log = logging.getLogger(__name__)

USUAL_BIN_SIZE = 10_000


@dataclass(frozen=True)
class Location:
    """A file, its format, the group meant in it, and each bin size's group if it has several."""

    path: Path
    format: type[Store]
    group: str
    levels: dict[int, str]
    linked: frozenset[Path]
    """The files that hold its maps, which differ from ``path`` where groups are links."""

    @property
    def uri(self) -> str:
        """The text that names this map."""
        return str(self.path) if self.group == "/" else f"{self.path}::{self.group}"


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn the errors that the formats' libraries raise for a broken file into `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, AssertionError) as error:
        cause = " ".join(str(error).split()[:30])
        raise InputError(
            f"{name} cannot be read, and may be damaged or incomplete: {cause}"
        ) from error


def locate(uri: str, bin_size: int | None = None, near: int = USUAL_BIN_SIZE) -> Location:
    """Find the map named after ``::``, the one of ``bin_size``, or the one nearest to ``near``."""
    name, _, group = uri.partition("::")
    path = Path(name)
    if not path.is_file():
        raise InputError(f"{name} is a folder" if path.is_dir() else f"{name} does not exist")
    with reading(name):
        kind, (sizes, linked) = _recognise(path)
    levels = {size: one for one, size in sizes.items() if size}
    chosen = _choose(name, list(sizes), levels, group, bin_size, near)
    return Location(path, kind, chosen, levels, linked)


def _choose(
    name: str,
    groups: list[str],
    levels: dict[int, str],
    group: str,
    bin_size: int | None,
    near: int,
) -> str:
    if group:
        wanted = "/" + group.strip("/")
        if not (found := {wanted, "/resolutions" + wanted, "/cells" + wanted}.intersection(groups)):
            raise _which(name, f"has no map at {wanted}", groups)
        return min(found, key=len)
    if bin_size is not None and levels:
        if bin_size not in levels:
            sizes = some([str(size) for size in sorted(levels)])
            raise InputError(f"{name} has no resolution {bin_size}; it has {sizes}")
        return levels[bin_size]
    if len(groups) == 1 or groups[0] == "/":
        return groups[0]
    if not levels:
        raise _which(name, "holds several maps", groups)
    nearest = min(sorted(levels), key=lambda size: round(abs(math.log(size / near)), 9))
    log.info("%s: using the resolution of %d bp, the nearest to %d", name, nearest, near)
    return levels[nearest]


def _recognise(path: Path) -> tuple[type[Store], Contents]:
    for kind in FORMATS:
        if contents := kind.contents(path):
            return kind, contents
    raise InputError(
        f"{path} is not a .cool, .mcool, .scool, .hic or .h5 map; convert it with hicConvertFormat"
    )


def _which(name: str, problem: str, groups: list[str]) -> InputError:
    return InputError(
        f"{name} {problem}; name one, as in {name}::{groups[0]} (it has {some(groups)})"
    )
