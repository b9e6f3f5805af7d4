"""Store lists of arrays with a JSON header in an .npz file, from which no code is ever run."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.atomic import atomic_outputs
from hicsr_plugin.errors import InputError

FORMAT_VERSION = 1


def save_archive(
    path: Path, kind: str, header: Mapping[str, Any], groups: Mapping[str, Sequence[np.ndarray]]
) -> None:
    """Write a model or a checkpoint, whole or not at all."""
    sizes = {name: len(group) for name, group in groups.items()}
    described = {"format": kind, "format_version": FORMAT_VERSION, **header, "arrays": sizes}
    arrays: dict[str, Any] = {
        f"{name}/{index}": array
        for name, group in groups.items()
        for index, array in enumerate(group)
    }
    with atomic_outputs([path]) as (temporary,), temporary.open("wb") as file:
        np.savez(file, header=json.dumps(described).encode(), **arrays)


def load_archive(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, list[np.ndarray]]]:
    """Return the header and the arrays of a file of this kind, or raise `InputError`."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            header = json.loads(file["header"].item())
            found, version = header["format"], header["format_version"]
            sizes = header.pop("arrays") if (found, version) == (kind, FORMAT_VERSION) else {}
            groups = {n: [file[f"{n}/{i}"] for i in range(size)] for n, size in sizes.items()}
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a {kind} of hicsr_plugin, or is damaged") from error
    if found != kind:
        raise InputError(f"{path} is a {found}, not a {kind}")
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; upgrade hicsr_plugin to read it")
    return header, groups
