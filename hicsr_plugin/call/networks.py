"""The two small networks that weigh foci: by their shape, and then by their context."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.archive import load_archive, save_archive

LOOP_MODEL = Path(__file__).with_name("loop_model.npz")
KIND = "loop model"


@dataclass(frozen=True)
class Network:
    """Dense layers with ReLU between them: the weights of each, then the biases of each."""

    arrays: Sequence[np.ndarray]

    def log_odds(self, inputs: np.ndarray) -> np.ndarray:
        """Return the log odds that each focus is a loop, averaged over its two descriptions."""
        depth, hidden = len(self.arrays) // 2, inputs
        for index in range(depth):
            hidden = np.maximum(hidden, 0) if index else hidden
            hidden = hidden @ self.arrays[index] + self.arrays[depth + index]
        return hidden[..., 0].mean(axis=0, dtype=float)


@dataclass(frozen=True)
class Networks:
    """The networks for the inputs of `shapes` and of `context`."""

    shape: Network
    context: Network

    @classmethod
    def read(cls, path: Path = LOOP_MODEL) -> "Networks":
        """Read the shipped networks, or others."""
        _, arrays = load_archive(path, KIND)
        return cls(Network(arrays["shape"]), Network(arrays["context"]))

    def write(self, path: Path, header: dict[str, Any]) -> None:
        """Store the networks with a description of their training."""
        save_archive(
            path, KIND, header, {"shape": self.shape.arrays, "context": self.context.arrays}
        )
