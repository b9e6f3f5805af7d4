"""Apply the project's generator, in tiles that leave no seams."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hicsr_plugin.enhance.backend import compiled
from hicsr_plugin.enhance.batches import Batcher
from hicsr_plugin.enhance.corpus import WINDOW_WIDTH
from hicsr_plugin.enhance.model import CONTEXT, Model, Request, round_up
from hicsr_plugin.enhance.subject import Subject
from hicsr_plugin.maps.band import gaussian
from hicsr_plugin.maps.expected import Expected

# Tiles are cut shorter than their stretch, down to this, only once memory has run out.
FEWEST_ROWS = 256


class OwnModel(Model):
    """The project's generator. Tiles sit on one grid and overlap by all that it sees."""

    def __init__(self, header: dict[str, Any]) -> None:
        """Build a generator of the header's shape."""
        from hicsr_plugin.enhance.generator import Generator

        self.header, self.generator = header, Generator(**header["shape"])
        self._call = compiled(self.generator, [(None, None, None), (None, None), (None, None)])
        self._batcher = Batcher()

    def _rates(self, requests: Sequence[Request]) -> list[np.ndarray]:
        widths = [len(subject.expected.decay) for subject, _, _ in requests]
        rows = [round_up(stop - start) for _, start, stop in requests]
        pixels = int(np.dot(widths, rows))
        least = FEWEST_ROWS * max(widths, default=1)
        return self._batcher.fitting(partial(self._in_tiles, requests), pixels, least)

    def _in_tiles(self, requests: Sequence[Request], pixels: int) -> list[np.ndarray]:
        """Cut tiles of at most so many pixels, and run those of one shape together."""
        results, alike = [], defaultdict(list)
        for subject, start, stop in requests:
            width = len(subject.expected.decay)
            results.append(np.empty((stop - start, width), np.float32))
            for top in range(start, stop, n_rows := pixels // width):
                tile = _Tile(subject, top, results[-1][top - start :][:n_rows])
                alike[tile.last - tile.first, width].append(tile)
        for (n_rows, width), tiles in alike.items():
            for first in range(0, len(tiles), count := max(pixels // (n_rows * width), 1)):
                batch = tiles[first : first + count]
                inputs = zip(*(tile.inputs() for tile in batch), strict=True)
                made = np.asarray(self._call(*(np.array(part, np.float32) for part in inputs)))
                for tile, rates in zip(batch, made, strict=True):
                    tile.keep(rates)
        return results


class _Tile:
    """Rows from ``start`` on, whose rates go to ``target``, within all that the generator sees."""

    def __init__(self, subject: Subject, start: int, target: np.ndarray) -> None:
        self._subject, self._start, self._target = subject, start, target
        # Bins' sums enter twice, and each time carry news a band's width along the chromosome.
        self.first = max(round_up(start - 2 * WINDOW_WIDTH - CONTEXT), 0)
        last = start + sum(target.shape) + WINDOW_WIDTH + CONTEXT
        self.last = round_up(min(last, len(subject.expected.coverage)))

    def inputs(self) -> tuple[np.ndarray, ...]:
        subject, rows = self._subject, (self.first, self.last)
        local = subject.expected.rows(*rows)
        counts, decay = _filled_in(subject.read(*rows, len(local.decay)), local)
        # Divided by this, duplicated counts have the Poisson variance that the generator assumes.
        unit = np.float32(subject.reads_per_contact)
        return counts.astype(np.float32) / unit, local.coverage, decay / unit

    def keep(self, rates: np.ndarray) -> None:
        scale = np.float32(self._subject.reads_per_contact) * (self._subject.expected.decay > 0)
        np.multiply(rates[self._start - self.first :][: len(self._target)], scale, self._target)


def _filled_in(counts: np.ndarray, expected: Expected) -> tuple[np.ndarray, np.ndarray]:
    """Return counts and decay with stand-ins for inner diagonals that the file lacks.

    The generator has only ever seen maps that have them.
    """
    decay = expected.decay
    present = np.flatnonzero(decay)
    missing = np.flatnonzero(decay[: present[-1]] == 0)
    if len(missing) == 0:
        return counts, decay
    nearest = present[np.searchsorted(present, missing)]
    filled = decay.copy()
    filled[missing] = decay[nearest] * nearest / np.maximum(missing, 0.7)
    mean = Expected(expected.coverage, filled).band(len(counts))
    level = (gaussian(counts * (decay > 0), 2) + 1) / (gaussian(mean * (decay > 0), 2) + 1)
    return np.where(decay > 0, counts, mean * level), filled
