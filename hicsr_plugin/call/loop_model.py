"""The shipped loop model: its network, and the numbers that turn its odds into probabilities.

tools/fit_loop_model.py fits it, and must be run again if the network's inputs change.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from hicsr_plugin.call.evidence import Inputs
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.genome import Stretch
from hicsr_plugin.core.machine import usable_cores
from hicsr_plugin.networks.batches import Batcher
from hicsr_plugin.networks.device import compiled, start_backend
from hicsr_plugin.networks.enhancer import round_up
from hicsr_plugin.networks.files import load_archive, save_archive

LOOP_MODEL = Path(__file__).with_name("loop_model.npz")
KIND = "loop model"
# The network halves a tile three times, so its sides are multiples of this.
ALIGNMENT = 8
# The network is given this many rows on each side of those that it judges. Rows beyond them
# reach a pixel only through two of its anchors in turn, which changes next to nothing.
CONTEXT = 256
# It is also given this many diagonals beyond the last that it judges.
EXTRA_DIAGONALS = 15
# The network assumes at least one loop in this many bins, so sparser maps get lower odds.
# Chosen on simulated maps and on the real training maps.
BINS_PER_LOOP = 200
ABUNDANCE_ITERATIONS = 200
# This is added to the mixture's posterior, which its few sweeps cannot tell from zero.
LEAST_POSTERIOR = 0.02

_building = threading.Lock()


class Verdict(NamedTuple):
    """The network's log odds for some rows, and which of their pixels could hold reads."""

    log_odds: np.ndarray
    present: np.ndarray
    first_row: int


@dataclass(frozen=True)
class LoopModel:
    """A model file's header, and where to find its weights. It can go to a cluster."""

    path: Path
    header: dict[str, Any]
    device: str = "auto"

    @classmethod
    def read(cls, path: Path = LOOP_MODEL, device: str = "auto") -> "LoopModel":
        """Read the shipped model, or another."""
        return cls(path, load_archive(path, KIND)[0], device)

    def build(self) -> tuple[Callable[..., Any], Batcher]:
        """Start Keras and compile the network, once in a process."""
        with _building:
            start_backend(1, usable_cores(), self.device)
            return _compiled(self.path, self.path.stat().st_mtime_ns)

    def verdicts(
        self, tiles: Sequence[tuple[FittedChromosome, Stretch]], distance: int, bin_size: int
    ) -> Iterator[tuple[int, Verdict]]:
        """Judge each stretch up to ``distance``, and yield its index with the result.

        A verdict includes the stretch's context. Tiles of one shape are run together.
        """
        network, batcher = self.build()
        by_shape = defaultdict(list)
        for index, (fitted, stretch) in enumerate(tiles):
            first, last, width = _with_context(fitted, stretch, distance)
            counts, model = fitted.read(first, last, width), fitted.expected.rows(first, last)
            inputs = Inputs.of(counts, model, fitted.reads_per_contact, bin_size)
            by_shape[counts.shape].append((index, first, inputs))
        for batch in by_shape.values():
            arrays = [np.stack(part) for part in zip(*(one for *_, one in batch), strict=True)]
            outputs = batcher.map(lambda part: np.asarray(network(*part)), arrays)
            for (index, first, inputs), odds in zip(batch, chain(*outputs), strict=True):
                yield index, Verdict(odds, inputs.expected > 0, first)

    def log_odds(self, foci: np.ndarray) -> np.ndarray:
        """Weigh the network's odds and the mixture's posterior into calibrated log odds."""
        return calibration_terms(foci) @ self.header["calibration"]


def write_model(path: Path, header: dict[str, Any], weights: Sequence[np.ndarray]) -> None:
    """Store a network's weights, with its ``shape`` and all else that was fitted."""
    save_archive(path, KIND, header, {"network": weights})


def calibration_terms(foci: np.ndarray) -> np.ndarray:
    """Return what the probability of each focus is a logistic function of."""
    return np.c_[np.ones(len(foci)), foci["log_odds"], np.log(foci["posterior"] + LEAST_POSTERIOR)]


def loop_probabilities(log_odds: np.ndarray, n_bins: int) -> np.ndarray:
    """Return each focus's probability of being a loop.

    Prior odds are multiplied by an abundance ``s`` of at most 1, fitted by maximum likelihood:
    ``s = sum of probabilities / (n_bins / BINS_PER_LOOP)``. In a map without loops it falls to
    zero, and takes every chance focus with it.
    """
    abundance, probabilities = 1.0, expit(log_odds)
    for _ in range(ABUNDANCE_ITERATIONS):
        previous = abundance
        abundance = min(probabilities.sum() * BINS_PER_LOOP / max(n_bins, 1), 1)
        probabilities = expit(log_odds + np.log(max(abundance, 1e-300)))
        if abundance > 0.9999 * previous:
            break
    return probabilities


def _with_context(
    fitted: FittedChromosome, stretch: Stretch, distance: int
) -> tuple[int, int, int]:
    """Return the first row, the row after the last, and the width of a stretch's tile.

    Rows are counted from the chromosome's first reads, so empty bins before them change nothing.
    """
    origin, end = np.flatnonzero(fitted.expected.coverage)[[0, -1]].tolist()
    first = origin + max(stretch.start - CONTEXT - origin, 0) // ALIGNMENT * ALIGNMENT
    n_rows = min(stretch.stop + CONTEXT, end + 1) - first
    width = min(distance, end - origin) + 1 + EXTRA_DIAGONALS
    return first, first + round_up(n_rows, ALIGNMENT), round_up(width, ALIGNMENT)


@cache
def _compiled(path: Path, _modified: int) -> tuple[Callable[..., Any], Batcher]:
    from hicsr_plugin.networks.loops import LoopNetwork

    header, arrays = load_archive(path, KIND)
    network = LoopNetwork(**header["shape"])
    network.set_weights(arrays["network"])
    return compiled(network, [(None, None, None)] * 2 + [(None, None), (None,)]), Batcher()
