"""Describe the shape of the map around each focus, for the first network.

Corners of domains, crossing stripes, compartments and the edges of gaps all raise a pixel above
a local average. The reads around it, and the enhancer's estimate there, tell them from loops.
"""

import numpy as np

from hicsr_plugin.call.background import REACH, Landscape
from hicsr_plugin.call.dispersion import Dispersion
from hicsr_plugin.maps.band import patches

# The neighbourhood is summed into cells that begin at these offsets: single bins near the focus.
READ_CELLS = REACH + np.array([-REACH, -6, -2, -1, 0, 1, 2, 3, 7])
ENHANCED_CELLS = REACH + np.array([-REACH, -7, -4, -2, -1, 0, 1, 2, 3, 5, 8])


def describe(
    land: Landscape, enhanced: np.ndarray, foci: np.ndarray, dispersion: Dispersion
) -> np.ndarray:
    """Return the network's inputs for each focus, as it is and with its chromosome reversed."""
    place = foci["bin"], foci["distance"]
    level = land.background[place] / land.expected[place]
    ratio = dispersion.at(land.background[place])
    counts, means, rates = (
        patches(band, *place, REACH) / ratio[:, None, None]
        for band in (land.counts, land.expected, enhanced)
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
