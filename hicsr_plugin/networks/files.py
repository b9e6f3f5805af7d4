"""Read and write models and checkpoints: .npz files from which no code is ever run."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.io.outputs import atomic_outputs
from hicsr_plugin.networks.enhancer import Enhancer, HicGanEnhancer, UNetEnhancer

DEFAULT_MODEL = Path(__file__).with_name("default_model.npz")
# The enhancer for each value of a model file's "preset".
MODELS: dict[str, Callable[[dict[str, Any]], Enhancer]] = {
    "default": UNetEnhancer,
    "hicgan": HicGanEnhancer,
}
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelFile:
    """The contents of a model file, which can be read without Keras."""

    path: Path
    header: dict[str, Any]
    weights: list[np.ndarray]
    sha256: str

    @classmethod
    def read(cls, path: Path = DEFAULT_MODEL) -> "ModelFile":
        """Read a model, or raise `InputError`."""
        header, arrays = load_archive(path, "model")
        weights = arrays.get("generator", [])
        is_sound = all(w.dtype.kind == "f" and np.isfinite(w).all() for w in weights)
        if str(header.get("preset")) not in MODELS or not is_sound:
            raise InputError(f"{path} is damaged, or from a newer hicsr_plugin")
        return cls(path, header, weights, hashlib.sha256(path.read_bytes()).hexdigest())

    def load(self) -> Enhancer:
        """Build the generator."""
        try:
            model = MODELS[self.header["preset"]](self.header)
            model.generator.set_weights(self.weights)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is damaged: its weights do not fit its shape") from error
        return model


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
    except PermissionError:
        raise
    except Exception as error:  # Each kind of compression has errors of its own.
        raise InputError(
            f"{path} is not a {kind} of hicsr_plugin, or is damaged; if it has been compressed, "
            "unpack it"
        ) from error
    if found != kind:
        raise InputError(f"{path} is a {found}, not a {kind}")
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; upgrade hicsr_plugin to read it")
    return header, groups
