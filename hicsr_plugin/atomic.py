"""Write files under temporary names, so that a failure leaves no part of one."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hicsr_plugin.errors import InputError


@contextmanager
def atomic_outputs(targets: Sequence[Path], inputs: Sequence[Path] = ()) -> Iterator[list[Path]]:
    """Yield a temporary path beside each target, and rename them all if the block succeeds.

    A target that cannot be written, or that is one of ``inputs``, is refused before the block.
    """
    check_outputs(targets, inputs)
    final = [Path(os.path.realpath(target)) for target in targets]
    temporary: list[Path] = []
    try:
        for target, resolved in zip(targets, final, strict=True):
            path = resolved.with_name(f".{resolved.name[:40]}.{secrets.token_hex(4)}.tmp")
            try:
                path.touch(exist_ok=False)
            except OSError as error:
                raise InputError(f"cannot write {target}: {error.strerror}") from error
            temporary.append(path)
        yield temporary
        for path, resolved in zip(temporary, final, strict=True):
            path.replace(resolved)
    finally:
        for path in temporary:
            path.unlink(missing_ok=True)


def check_outputs(targets: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse targets that cannot be written or are inputs, before any work is spent on them."""
    for target in targets:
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
    if any(target.samefile(path) for path in inputs):
        raise InputError(f"writing {target} would overwrite the input; choose another name")
    if not os.access(target, os.W_OK):
        raise InputError(f"cannot write {target}: it is read-only")
