"""Estimate the rates of a chromosome's rows with a trained generator."""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from hicsr_plugin.core.band import gaussian, window
from hicsr_plugin.core.expected import Expected
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.limits import usable_cores
from hicsr_plugin.core.tiles import TILE, normalise, restore, tile_corners, tiles_at
from hicsr_plugin.networks.batches import Batcher
from hicsr_plugin.networks.device import compiled, start_backend

WINDOW_WIDTH = 208

ALIGNMENT = 16
# The U-Net and the networks along the bins together see this many rows each way.
CONTEXT = 128
BYTES_PER_PIXEL = 190
PIXELS_PER_STRETCH, SHORTEST_STRETCH = 1_000_000, 2048

Request = tuple[FittedChromosome, int, int]
_building = threading.Lock()

# Tiles are cut shorter than their stretch, down to this, only once memory has run out.
FEWEST_ROWS = 256

TILES_PER_CALL = 64
LEAST_RATE = 1e-6


def working_width(distance: int) -> int:
    """Return the diagonals to read in order to estimate pixels up to ``distance`` bins out."""
    return max(round_up(distance + 1), WINDOW_WIDTH)


def stretch_length(distance: int) -> int:
    """Return how many rows to estimate at once, so that their context costs little beside them."""
    return max(PIXELS_PER_STRETCH // working_width(distance), SHORTEST_STRETCH)


def stretch_memory(distance: int) -> float:
    """Return the bytes that estimating one stretch takes, with its context."""
    width = working_width(distance)
    return (
        BYTES_PER_PIXEL
        * width
        * (stretch_length(distance) + width + 3 * WINDOW_WIDTH + 2 * CONTEXT)
    )


def round_up(length: int, step: int = ALIGNMENT) -> int:
    """Round up to a multiple of ``step``."""
    return -(-length // step) * step


class Enhancer(ABC):
    """A generator, and how to get rates from it."""

    generator: Any
    header: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        """Build the model again in another process, with the weights that it has now."""
        return _rebuilt, (type(self), self.header, self.generator.get_weights())

    def estimate(self, fitted: FittedChromosome, start: int, stop: int) -> np.ndarray:
        """Return the rates of rows ``start`` to ``stop``, whatever other rows are asked for."""
        return self.estimate_all([(fitted, start, stop)])[0]

    def estimate_all(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """Return `estimate` for each request. Short ones cost far less together."""
        results, covered, targets = [], [], []
        for fitted, start, stop in requests:
            results.append(np.zeros((stop - start, len(fitted.expected.decay)), np.float32))
            if len(rows := np.flatnonzero(window(fitted.expected.coverage, start, stop))):
                covered.append((fitted, start + int(rows[0]), start + int(rows[-1]) + 1))
                targets.append(results[-1][rows[0] : rows[-1] + 1])
        for target, rates in zip(targets, self._rates(covered), strict=True):
            target[:] = rates
        return results

    @abstractmethod
    def _rates(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """Return the rates of rows whose first and last hold reads."""


def _require_backend() -> None:
    """Start Keras, unless the job has started it already with its own numbers of threads."""
    start_backend(1, usable_cores())


def _rebuilt(
    kind: Callable[[dict[str, Any]], Enhancer], header: dict[str, Any], weights: list[np.ndarray]
) -> Enhancer:
    with _building:
        model = kind(header)
    model.generator.set_weights(weights)
    return model


class UNetEnhancer(Enhancer):
    """The project's generator. Tiles sit on one grid and overlap by all that it sees."""

    def __init__(self, header: dict[str, Any]) -> None:
        """Build a generator of the header's shape."""
        _require_backend()
        from hicsr_plugin.networks.unet import Generator

        self.header, self.generator = header, Generator(**header["shape"])
        self._call = compiled(self.generator, [(None, None, None), (None, None), (None, None)])
        self._batcher = Batcher()

    def _rates(self, requests: Sequence[Request]) -> list[np.ndarray]:
        widths = [len(fitted.expected.decay) for fitted, _, _ in requests]
        rows = [round_up(stop - start) for _, start, stop in requests]
        pixels = int(np.dot(widths, rows))
        least = FEWEST_ROWS * max(widths, default=1)
        return self._batcher.fitting(partial(self._in_tiles, requests), pixels, least)

    def _in_tiles(self, requests: Sequence[Request], pixels: int) -> list[np.ndarray]:
        """Cut tiles of at most so many pixels, and run those of one shape together."""
        results, alike = [], defaultdict(list)
        for fitted, start, stop in requests:
            width = len(fitted.expected.decay)
            results.append(np.empty((stop - start, width), np.float32))
            for top in range(start, stop, n_rows := pixels // width):
                tile = _Tile(fitted, top, results[-1][top - start :][:n_rows])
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

    def __init__(self, fitted: FittedChromosome, start: int, target: np.ndarray) -> None:
        self._fitted, self._start, self._target = fitted, start, target
        # Bins' sums enter twice, and each time carry news a band's width along the chromosome.
        self.first = max(round_up(start - 2 * WINDOW_WIDTH - CONTEXT), 0)
        last = start + sum(target.shape) + WINDOW_WIDTH + CONTEXT
        self.last = round_up(min(last, len(fitted.expected.coverage)))

    def inputs(self) -> tuple[np.ndarray, ...]:
        fitted, rows = self._fitted, (self.first, self.last)
        local = fitted.expected.rows(*rows)
        counts, decay = _filled_in(fitted.read(*rows, len(local.decay)), local)
        # Divided by this, duplicated counts have the Poisson variance that the generator assumes.
        unit = np.float32(fitted.reads_per_contact)
        return counts.astype(np.float32) / unit, local.coverage, decay / unit

    def keep(self, rates: np.ndarray) -> None:
        scale = np.float32(self._fitted.reads_per_contact) * (self._fitted.expected.decay > 0)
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


class HicGanEnhancer(Enhancer):
    """hicGAN's generator, on the paper's grid of tiles that do not overlap."""

    def __init__(self, header: dict[str, Any]) -> None:
        """Build a generator of the header's shape."""
        _require_backend()
        from hicsr_plugin.networks import hicgan

        self.header, self.generator = header, hicgan.generator(**header["shape"])
        self._call = compiled(self.generator, [(None, TILE, TILE, 1)])
        self._ratio = float(header["depth_ratio"])
        self._batcher = Batcher(TILES_PER_CALL)

    def _rates(self, requests: Sequence[Request]) -> list[np.ndarray]:
        return [self._rows(*request) for request in requests]

    def _rows(self, fitted: FittedChromosome, start: int, stop: int) -> np.ndarray:
        width = len(fitted.expected.decay)
        first, last = start // TILE * TILE, round_up(stop, TILE)
        n_rows, n_out = (last - first) // TILE, round_up(width - 1, TILE) // TILE + 1
        corners = tile_corners(n_rows + n_out, n_out)[: n_rows * n_out]
        counts = tiles_at(fitted.read(first, last, n_out * TILE), corners)
        made = self._batcher.map(
            lambda batch: np.asarray(self._call(*batch)),
            [normalise(counts, fitted.scale)[..., None]],
        )
        tiles = np.concatenate(made).reshape(n_rows, n_out, TILE, TILE)
        tiles[:, 0] = (tiles[:, 0] + tiles[:, 0].swapaxes(1, 2)) / 2
        # Side by side, a row's tiles hold its band from that row's own place in the first tile.
        strips = tiles.swapaxes(1, 2).reshape(last - first, n_out * TILE)
        rows = np.arange(start - first, stop - first)[:, None]
        rates = restore(strips[rows, rows % TILE + np.arange(width)], fitted.scale, self._ratio)
        covered = fitted.expected.rows(start, stop).band(stop - start) > 0
        return np.maximum(rates, LEAST_RATE) * covered
