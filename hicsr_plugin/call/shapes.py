"""Tell loops from other enriched spots by the shape of the reads around them.

Corners of domains, crossing stripes, compartments and the edges of gaps all raise a pixel above
a local average. A small network, fitted to simulated maps, weighs the whole neighbourhood.
"""

from functools import cache
from pathlib import Path

import numpy as np

from hicsr_plugin.archive import load_archive
from hicsr_plugin.call.background import REACH, Landscape
from hicsr_plugin.call.dispersion import Dispersion
from hicsr_plugin.maps.band import patches

SHAPE_MODEL = Path(__file__).with_name("shape_model.npz")
# The neighbourhood is summed into cells that begin at these offsets: single bins near the focus.
CELLS = REACH + np.array([-REACH, -6, -2, -1, 0, 1, 2, 3, 7])


def describe(land: Landscape, foci: np.ndarray, dispersion: Dispersion) -> np.ndarray:
    """Return the network's inputs for each focus, as it is and with its chromosome reversed."""
    place = foci["bin"], foci["distance"]
    level, ratio = (
        land.surround[place] / land.expected[place],
        dispersion.at(land.background[place]),
    )
    reads, expected = (
        np.add.reduceat(np.add.reduceat(patches(band, *place, REACH), CELLS, 1), CELLS, 2)
        / ratio[:, None, None]
        for band in (land.counts, land.expected)
    )
    mean = expected * level[:, None, None]
    cells = np.stack([2 * np.log((reads + 1) / (mean + 1)), 0.3 * np.log(mean + 0.1)], axis=1)
    whole = np.log(np.c_[foci["distance"] / 20, ratio, level])
    views = (cells, cells[:, :, ::-1, ::-1].swapaxes(2, 3))
    return np.array([np.c_[view.reshape(-1, 2 * len(CELLS) ** 2), whole] for view in views], "f4")


def log_odds(inputs: np.ndarray) -> np.ndarray:
    """Return the log odds that each focus is a loop, were loops as common as in the simulations."""
    layers = _layers()
    hidden = inputs.astype(float)
    for weights, bias in layers[:-1]:
        hidden = np.maximum(hidden @ weights + bias, 0)
    weights, bias = layers[-1]
    return (hidden @ weights + bias)[..., 0].mean(axis=0)


@cache
def _layers() -> list[tuple[np.ndarray, np.ndarray]]:
    _, arrays = load_archive(SHAPE_MODEL, "shape model")
    return list(zip(arrays["weights"], arrays["biases"], strict=True))
