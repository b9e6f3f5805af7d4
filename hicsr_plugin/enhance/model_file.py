"""Read a model file, and build its generator."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.archive import load_archive
from hicsr_plugin.enhance.model import Model
from hicsr_plugin.enhance.own_model import OwnModel
from hicsr_plugin.enhance.paper_model import PaperModel
from hicsr_plugin.errors import InputError

DEFAULT_MODEL = Path(__file__).with_name("default_model.npz")
MODELS: dict[str, Callable[[dict[str, Any]], Model]] = {"default": OwnModel, "hicgan": PaperModel}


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
        if header.get("preset") not in MODELS or not all(np.isfinite(w).all() for w in weights):
            raise InputError(f"{path} is damaged, or from a newer hicsr_plugin")
        return cls(path, header, weights, hashlib.sha256(path.read_bytes()).hexdigest())

    def load(self) -> Model:
        """Build the generator. Start the backend first."""
        try:
            model = MODELS[self.header["preset"]](self.header)
            model.generator.set_weights(self.weights)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is damaged: its weights do not fit its shape") from error
        return model
