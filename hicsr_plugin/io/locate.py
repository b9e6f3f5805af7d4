"""Find the map that a path or URI means, in a file that may hold several."""

import errno
import logging
import math
import re
import shlex
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hicsr_plugin.core.errors import InputError, some
from hicsr_plugin.io.formats import FORMATS
from hicsr_plugin.io.store import Contents, FileStore

log = logging.getLogger(__name__)

USUAL_BIN_SIZE = 10_000
BIN_PAIRS = "bin it with `cooler cload pairs -c1 2 -p1 3 {} CHROM.SIZES:10000 {{}} out.cool`"
# What to do with a file that is not yet a map, by the end of its name.
WAYS_TO_A_MAP = {
    r"validpairs(\.txt)?(\.gz)?$": BIN_PAIRS.format("-c2 5 -p2 6"),
    r"\.pairs(am)?(\.\w+)*$": BIN_PAIRS.format("-c2 4 -p2 5"),
    r"\.(bam|sam|fastq|fq)(\.gz)?$": "make pairs with pairtools, then run `cooler cload pairs`",
    r"\.(m?cool|scool|hic|h5)\.gz$": "unpack it with `gunzip {}`",
}


@dataclass(frozen=True)
class Location:
    """A file, its format, the group meant in it, and each bin size's group if it has several."""

    path: Path
    format: type[FileStore]
    group: str
    is_named: bool
    """Whether the user named the group, and not just the file."""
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
    except BlockingIOError as error:
        raise InputError(
            f"{name} is locked by another program that has it open for writing; wait for that "
            "program, or close the file there"
        ) from error
    except PermissionError as error:
        raise InputError(f"{name} cannot be read: you have no permission to") from error
    except (OSError, LookupError, RuntimeError, ValueError, AssertionError, struct.error) as error:
        cause = " ".join(str(error).split()[:30])
        if getattr(error, "errno", None) in (errno.ENOLCK, errno.ENOSYS):
            raise InputError(
                f"{name} lies on a disk that cannot lock files; set HDF5_USE_FILE_LOCKING=FALSE"
            ) from error
        raise InputError(
            f"{name} cannot be read, and may be damaged or incomplete: {cause}"
        ) from error


def locate(
    uri: str, bin_size: int | None = None, near: int = USUAL_BIN_SIZE, quiet: bool = False
) -> Location:
    """Find the map named after ``::``, the one of ``bin_size``, or the one nearest to ``near``.

    With ``quiet``, the choice of the nearest is not logged.
    """
    # The name of a folder may hold "::" too.
    name, _, group = (
        (uri, "", "") if "::" not in uri or Path(uri).exists() else uri.rpartition("::")
    )
    path = Path(name)
    if re.match(r"\w+://", name):
        download = f"download it with `curl -LO {shlex.quote(name)}`"
        steps = [download, *_ways_to_a_map(path.name)]
        raise InputError(f"{name} is a URL, and maps are read from files; {', and '.join(steps)}")
    if not path.exists():
        raise InputError(f"{uri if Path(uri).parent.exists() else name} does not exist")
    if not path.is_file():
        what = "a folder" if path.is_dir() else "a pipe or a device; save the map as a file"
        raise InputError(f"{name} is {what}")
    with reading(name):
        kind, (sizes, linked) = _recognise(path)
    levels = {size: one for one, size in sizes.items() if size}
    chosen = _choose(name, list(sizes), levels, group, bin_size, near, quiet)
    return Location(path, kind, chosen, bool(group), levels, linked)


def _ways_to_a_map(name: str) -> list[str]:
    ways = (way for ending, way in WAYS_TO_A_MAP.items() if re.search(ending, name.lower()))
    return [way.format(shlex.quote(name)) for way in ways][:1]


def _choose(
    name: str,
    groups: list[str],
    levels: dict[int, str],
    group: str,
    bin_size: int | None,
    near: int,
    quiet: bool,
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
    if not quiet:
        log.info("%s: using the resolution of %d bp, the nearest to %d", name, nearest, near)
    return levels[nearest]


def _recognise(path: Path) -> tuple[type[FileStore], Contents]:
    for kind in FORMATS:
        if contents := kind.contents(path):
            return kind, contents
    way, *_ = _ways_to_a_map(str(path)) or ["convert it with hicConvertFormat"]
    raise InputError(f"{path} is not a .cool, .mcool, .scool, .hic or .h5 map; {way}")


def _which(name: str, problem: str, groups: list[str]) -> InputError:
    return InputError(
        f"{name} {problem}; name one, as in {name}::{groups[0]} (it has {some(groups)})"
    )
