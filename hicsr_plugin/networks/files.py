"""Read and write models and checkpoints: .npz files from which no code is ever run."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.io.outputs import atomic_outputs
from hicsr_plugin.networks.enhancer import Enhancer, HicGanEnhancer, UNetEnhancer, build_enhancer

DEFAULT_MODEL = Path(__file__).with_name("default_model.npz")
# The enhancer for each value of a model file's "preset".
MODELS: dict[str, Callable[[dict[str, Any], Collection[str]], Enhancer]] = {
    "default": UNetEnhancer,
    "hicgan": HicGanEnhancer,
}
# The version that each kind of file is written in. Earlier ones are read too.
FORMAT_VERSIONS = {"model": 1, "checkpoint": 2, "loop model": 2}


@dataclass(frozen=True)
class ModelFile:
    """The contents of a model file, which can be read without Keras."""

    path: Path
    header: dict[str, Any]
    networks: dict[str, list[np.ndarray]]
    """The weights of the ``generator``, and of any networks that go with it."""
    sha256: str

    @property
    def weights(self) -> list[np.ndarray]:
        """The generator's weights."""
        return self.networks["generator"]

    @classmethod
    def read(cls, path: Path = DEFAULT_MODEL) -> "ModelFile":
        """Read a model, or raise `InputError`."""
        header, arrays = load_archive(path, "model")
        weights = [array for group in arrays.values() for array in group]
        is_sound = all(w.dtype.kind == "f" and np.isfinite(w).all() for w in weights)
        if str(header.get("preset")) not in MODELS or not is_sound:
            raise InputError(f"{path} is damaged, or from a newer hicsr_plugin")
        return cls(path, header, arrays, hashlib.sha256(path.read_bytes()).hexdigest())

    def load(self) -> Enhancer:
        """Build the networks."""
        try:
            return build_enhancer(MODELS[self.header["preset"]], self.header, self.networks)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is damaged: its weights do not fit its shape") from error


def save_archive(
    path: Path, kind: str, header: Mapping[str, Any], groups: Mapping[str, Sequence[np.ndarray]]
) -> None:
    """Write a model or a checkpoint, whole or not at all."""
    sizes = {name: len(group) for name, group in groups.items()}
    described = {"format": kind, **header, "format_version": FORMAT_VERSIONS[kind], "arrays": sizes}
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
            is_known = found == kind and version in range(1, FORMAT_VERSIONS[kind] + 1)
            sizes = header.pop("arrays") if is_known else {}
            groups = {n: [file[f"{n}/{i}"] for i in range(size)] for n, size in sizes.items()}
    except PermissionError:
        raise
    except Exception as error:  # Each kind of compression has errors of its own.
        raise InputError(
            f"{path} is not a {kind} of hicsr_plugin, or is damaged; if it has been compressed, "
            "unpack it"
        ) from error
    if found != kind:
        raise InputError(f"{path} is a {found}, not a {kind}")
    if not is_known:
        raise InputError(f"{path} has format version {version}; upgrade hicsr_plugin to read it")
    return header, groups
