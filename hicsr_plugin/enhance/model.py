"""A trained generator, applied to a chromosome one stretch at a time."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from hicsr_plugin.archive import load_archive
from hicsr_plugin.enhance.backend import compiled
from hicsr_plugin.enhance.corpus import WINDOW_WIDTH
from hicsr_plugin.maps.expected import Expected

DEFAULT_MODEL = Path(__file__).with_name("default_model.npz")
ALIGNMENT = 16
# The U-Net and the networks along the bins together see this many rows each way.
CONTEXT = 128

ReadRows = Callable[[int, int], np.ndarray]


def working_width(distance: int) -> int:
    """Return the diagonals to read in order to estimate pixels up to ``distance`` bins out."""
    return max(round_up(distance + 1), WINDOW_WIDTH)


def round_up(length: int) -> int:
    """Round up to the grid that the generator pools on."""
    return -(-length // ALIGNMENT) * ALIGNMENT


class Model:
    """A generator with its record. Start the backend before making one."""

    def __init__(self, path: Path = DEFAULT_MODEL) -> None:
        """Load a model file."""
        from hicsr_plugin.enhance.generator import Generator

        self.header, arrays = load_archive(path, "model")
        self.generator = Generator(**self.header["shape"])
        self.generator.set_weights(arrays["generator"])
        self._call = compiled(self.generator, [(1, None, None), (1, None), (1, None)])

    def estimate(self, read: ReadRows, expected: Expected, start: int, stop: int) -> np.ndarray:
        """Return the rates of rows ``start`` to ``stop`` of the chromosome that ``read`` reads.

        Tiles sit on one grid and overlap by all that the generator sees, so the result does not
        depend on where the chromosome was cut.
        """
        width = len(expected.decay)
        rates = np.zeros((stop - start, width), np.float32)
        covered = start + np.flatnonzero(expected.coverage[start:stop])
        if len(covered) == 0:
            return rates
        low, high = int(covered[0]), int(covered[-1]) + 1
        # Bins' sums enter twice, and each time carry news a band's width along the chromosome.
        first = max(round_up(low - 2 * WINDOW_WIDTH - CONTEXT), 0)
        last = round_up(min(high + 2 * width + CONTEXT, len(expected.coverage)))
        inputs = (read(first, last), expected.rows(first, last).coverage, expected.decay)
        tile = np.asarray(self._call(*(part[None].astype(np.float32) for part in inputs)))[0]
        rates[low - start : high - start] = tile[low - first : high - first]
        return rates
