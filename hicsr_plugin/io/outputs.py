"""Name a job's output files, and write them whole or not at all."""

import errno
import os
import re
import secrets
import shutil
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from hicsr_plugin import __version__
from hicsr_plugin.core.errors import DiskFullError, InputError, StrPath
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.formats import SUFFIXES

# If a write fails with fewer bytes free than this, the cause is taken to be a full disk.
NEARLY_FULL = 2**20
NO_ROOM = {errno.EFBIG: "raise the limit that `ulimit -f` shows", errno.EDQUOT: "free some space"}


@contextmanager
def atomic_outputs(targets: Sequence[Path], inputs: Sequence[Path] = ()) -> Iterator[list[Path]]:
    """Yield a temporary path for each target, and rename them all if the block succeeds.

    Each lies alone in a hidden folder beside its target, which may hold scratch files too. A target
    that cannot be written, or that is one of ``inputs``, is refused before the block.
    """
    check_outputs(targets, inputs)
    final = [Path(os.path.realpath(target)) for target in targets]
    with ExitStack() as cleanup:
        temporary = []
        for target, resolved in zip(targets, final, strict=True):
            prefix = f".{resolved.name[:40]}.{socket.gethostname()}."
            _remove_abandoned(resolved.parent, prefix)
            folder = resolved.with_name(f"{prefix}{os.getpid()}.{secrets.token_hex(4)}.tmp")
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            try:
                folder.mkdir()
            except OSError as error:
                raise InputError(f"cannot write {target}: {error.strerror}") from error
            temporary.append(folder / "partial")
        try:
            yield temporary
            for path in temporary:
                # A network disk may report that it is full only now.
                with path.open("r+b") as file:
                    os.fsync(file)
        except (OSError, RuntimeError) as error:
            # Each library has its own words for these failures, and most do not name the cause.
            for code, way_out in NO_ROOM.items():
                if (cause := os.strerror(code)) in str(error):
                    raise DiskFullError(f"cannot write {targets[0]}: {cause}; {way_out}") from error
            for target, path in zip(targets, temporary, strict=True):
                if shutil.disk_usage(path.parent).free < NEARLY_FULL:
                    raise DiskFullError(f"cannot write {target}: the disk is full") from error
            raise
        for path, resolved in zip(temporary, final, strict=True):
            if resolved.exists():
                _copy_permissions(resolved, path)
            path.replace(resolved)


def check_outputs(targets: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse targets that cannot be written or are inputs, before any work is spent on them."""
    resolved = [os.path.realpath(target) for target in targets]
    for target, real in zip(targets, resolved, strict=True):
        if resolved.count(real) > 1:
            raise InputError(f"{target} is named for two outputs; choose another name for one")
        _check_target(target, inputs)


def _check_target(target: Path, inputs: Sequence[Path]) -> None:
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {target.parent}")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {target}: its folder is read-only; name another output")
    if not target.exists():
        return
    if not target.is_file():
        raise InputError(f"cannot write {target}: it is a folder or a device; name a file")
    if any(path.exists() and target.samefile(path) for path in inputs):
        raise InputError(f"writing {target} would overwrite the input; choose another name")
    if not os.access(target, os.W_OK):
        raise InputError(f"cannot write {target}: it is read-only")


def _copy_permissions(old: Path, new: Path) -> None:
    """Give a file the group, mode and access list of the one that it replaces, where allowed."""
    with suppress(OSError):
        os.chown(new, -1, old.stat().st_gid)
    with suppress(OSError):
        shutil.copystat(old, new)
        new.touch()


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Remove what a killed run on this machine left of the same output."""
    for path in folder.glob(".*.tmp"):
        if match := re.fullmatch(re.escape(prefix) + r"(\d{1,9})\.[0-9a-f]{8}\.tmp", path.name):
            try:
                os.kill(int(match[1]), 0)
            except ProcessLookupError:
                shutil.rmtree(path, ignore_errors=True)
            except PermissionError:
                continue


def output_path(source: ContactMap, chosen: StrPath | None, suffix: str) -> Path:
    """Return the chosen path, or one beside the input that ends in ``suffix``.

    A map inside a file lends its own name too, so that two resolutions never share an output.
    """
    if chosen is None:
        parts = [
            p for p in source.location.group.split("/") if p not in ("", "resolutions", "cells")
        ]
        return beside(source, "".join(f".{part}" for part in parts) + suffix)
    return plain_path(chosen)


def beside(source: ContactMap, suffix: str) -> Path:
    """Return the input's path with another ending."""
    is_known = source.path.suffix in SUFFIXES
    return source.path.with_name((source.path.stem if is_known else source.path.name) + suffix)


def plain_path(chosen: StrPath, allowed: str = "") -> Path:
    """Return the path of an output file, refusing names that promise another format."""
    path = Path(chosen)
    if chosen == "":
        raise InputError("the name of the output is empty")
    if str(chosen).endswith(os.sep):
        raise InputError(f"cannot write {chosen}: it is a folder; name a file")
    promises = path.suffix.lower() in (".mcool", ".scool", ".hic", ".h5", ".gz")
    names_a_group = "::" in path.name or ("::" in str(path) and not path.parent.is_dir())
    if names_a_group or (promises and path.suffix != allowed):
        raise InputError(
            f"cannot write {path}: maps are written as whole .cool files, or .mcool by "
            "hicEnhanceGAN, and lists as plain BEDPE"
        )
    return path


def format_record(kind: str) -> dict[str, Any]:
    """Return the kind and version of a stored result, and the version of its writer."""
    return {"format": kind, "format_version": 1, "version": __version__}


def run_record(
    kind: str, source: ContactMap, chromosomes: Sequence[str] | None, distance: int
) -> dict[str, Any]:
    """Return what every stored result says about its making. See docs/formats.md."""
    return {
        **format_record(kind),
        "input": source.uri,
        "bin_size": source.bin_size,
        "chromosomes": None
        if chromosomes is None
        else [c.name for c in source.genome.select(chromosomes)],
        "max_distance": int(distance * source.bin_size),
        **({"cropped": source.genome.cropped} if source.genome.cropped else {}),
    }
