"""The two small networks that say how likely each focus is to be a loop.

Corners of domains, crossing stripes, compartments and the edges of gaps all raise a pixel above a
local average. The first network tells them from loops by the reads around a focus, and by the
enhancer's estimate there. The second sets each focus beside the others: loops share anchors, a
broad loop should be listed once, and a shape means less in a map with no clear loop anywhere.
tools/fit_loop_model.py fits both, and must be run again if their inputs change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from hicsr_plugin.core.background import BACKGROUND_REACH, Dispersion, LocalBackground
from hicsr_plugin.core.band import patches
from hicsr_plugin.networks.files import load_archive, save_archive

LOOP_MODEL = Path(__file__).with_name("loop_model.npz")
# The generator whose estimates the networks were fitted to. They are only valid together.
LOOP_ENHANCER = LOOP_MODEL.with_name("loop_enhancer.npz")
KIND = "loop model"
# The surroundings are summed into cells that begin at these offsets: single bins near the focus.
READ_CELLS = BACKGROUND_REACH + np.array([-BACKGROUND_REACH, -6, -2, -1, 0, 1, 2, 3, 7])
ENHANCED_CELLS = BACKGROUND_REACH + np.array([-BACKGROUND_REACH, -7, -4, -2, -1, 0, 1, 2, 3, 5, 8])
# Foci to which the first network gives lower log odds than this are dropped.
LEAST_LOG_ODDS = -7.0
# Foci within this many bins of each other may be parts of one loop.
NEAR = 5
# A map is summed up by how many of its foci up to this distance pass each of these log odds.
COUNTED_DISTANCE, LEVELS = 200, (-2, 0, 2, 4, 6)
# The length of the simulated maps. A longer map is described by an average piece of this length.
PIECE_BINS = 1500
# The networks assume at least one loop in this many bins, so sparser maps get lower odds.
# Chosen on simulated maps and on the real training maps.
BINS_PER_LOOP = 400
ABUNDANCE_ITERATIONS = 200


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
class LoopModel:
    """The networks for the inputs from `shape_inputs` and from `context_inputs`."""

    shape: Network
    context: Network

    @classmethod
    def read(cls, path: Path = LOOP_MODEL) -> "LoopModel":
        """Read the shipped networks, or others."""
        _, arrays = load_archive(path, KIND)
        return cls(Network(arrays["shape"]), Network(arrays["context"]))

    def write(self, path: Path, header: dict[str, Any]) -> None:
        """Store the networks with a description of their training."""
        save_archive(
            path, KIND, header, {"shape": self.shape.arrays, "context": self.context.arrays}
        )


def shape_inputs(
    local: LocalBackground, enhanced: np.ndarray, foci: np.ndarray, dispersion: Dispersion
) -> np.ndarray:
    """Return the first network's inputs for each focus, as it is and mirrored."""
    place = foci["bin"], foci["distance"]
    level = local.background[place] / local.expected[place]
    ratio = dispersion.at(local.background[place])
    counts, means, rates = (
        patches(band, *place, BACKGROUND_REACH) / ratio[:, None, None]
        for band in (local.counts, local.expected, enhanced)
    )
    rates *= means > 0
    means *= level[:, None, None]
    mean = _cells(means, READ_CELLS)
    squares = (
        2 * np.log((_cells(counts, READ_CELLS) + 1) / (mean + 1)),
        0.3 * np.log(mean + 0.1),
        2 * np.log((_cells(rates, ENHANCED_CELLS) + 0.01) / (_cells(means, ENHANCED_CELLS) + 0.01)),
    )
    whole = np.log(np.c_[foci["distance"] / 20, ratio, level])
    views = (squares, [square[:, ::-1, ::-1].swapaxes(1, 2) for square in squares])
    flat = [[square.reshape(-1, square.shape[1] ** 2) for square in view] for view in views]
    return np.array([np.hstack([*view, whole]) for view in flat], np.float32)


def _cells(squares: np.ndarray, starts: np.ndarray) -> np.ndarray:
    members = np.add.reduceat(np.eye(squares.shape[1], dtype=squares.dtype), starts)
    return members @ squares @ members.T


def context_inputs(foci: np.ndarray, n_bins: int) -> np.ndarray:
    """Return the second network's inputs for each focus, as it is and mirrored."""
    odds, chance = foci["log_odds"], expit(foci["log_odds"])
    first, second = foci["bin"], foci["bin"] + foci["distance"]
    pairs = KDTree(np.c_[first, second]).query_pairs(NEAR, np.inf, output_type="ndarray")
    one, other = np.r_[pairs, pairs[:, ::-1]].T

    def near(chosen: np.ndarray | bool) -> np.ndarray:
        return np.bincount(one, chance[other] * chosen, len(foci))

    def around(anchors: np.ndarray, bins: np.ndarray, reach: int) -> np.ndarray:
        """Sum the chances of the foci that have one of these anchors within reach of each bin."""
        order = np.argsort(anchors)
        sums = np.r_[0, np.cumsum(chance[order])]
        low, high = np.searchsorted(anchors[order], [bins - reach, bins + reach + 1])
        return sums[high] - sums[low]

    shared = [around(a, a, 1) - chance - near(abs(a[one] - a[other]) <= 1) for a in (first, second)]
    chained = [around(second, first, 2), around(first, second, 2)]
    neighbours = np.log1p(3 * np.array([*shared, *chained, near(True)]).clip(0).T)

    passing = expit(2 * (odds[:, None] - LEVELS)) * (foci["distance"] <= COUNTED_DISTANCE)[:, None]
    piece = np.clip(n_bins, 1, PIECE_BINS)
    others = (passing.sum(axis=0) - passing) * piece / max(n_bins, 1)
    own = np.c_[
        2 * np.arcsinh(odds / 3),
        np.log(np.minimum(foci["distance"], COUNTED_DISTANCE) / 20),
        np.log(foci["depth"].clip(0.05, 1000) / 8) / 2,
        np.log(100 * (others + 0.5) / (piece + 50)),
        np.full(len(foci), np.log((piece + 50) / PIECE_BINS)),
    ]
    return np.array(
        [np.c_[neighbours, own], np.c_[neighbours[:, [1, 0, 3, 2, 4]], own]], np.float32
    )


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
