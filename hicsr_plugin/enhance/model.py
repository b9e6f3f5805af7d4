"""Trained generators, applied to a chromosome one stretch at a time."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.archive import load_archive
from hicsr_plugin.enhance.backend import compiled, start_backend
from hicsr_plugin.enhance.batches import Batcher
from hicsr_plugin.enhance.corpus import WINDOW_WIDTH, Scale
from hicsr_plugin.enhance.tiles import normalise, restore
from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.band import TILE, gaussian, tile_corners, tiles_at, window
from hicsr_plugin.maps.expected import Expected, fit_band
from hicsr_plugin.parallel import usable_cores

DEFAULT_MODEL = Path(__file__).with_name("default_model.npz")
ALIGNMENT = 16
# The U-Net and the networks along the bins together see this many rows each way.
CONTEXT = 128
TILES_PER_CALL = 64
# Tiles are cut shorter than their stretch, down to this, only once memory has run out.
FEWEST_ROWS = 256
BYTES_PER_PIXEL = 190
LEAST_RATE = 1e-6
PIXELS_PER_STRETCH, SHORTEST_STRETCH = 1_000_000, 2048


def working_width(distance: int) -> int:
    """Return the diagonals to read in order to estimate pixels up to ``distance`` bins out."""
    return max(_round_up(distance + 1), WINDOW_WIDTH)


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


def _round_up(length: int, step: int = ALIGNMENT) -> int:
    return -(-length // step) * step


@dataclass(frozen=True)
class Subject:
    """A chromosome to enhance. ``read(start, stop, width)`` gives rows of its band."""

    read: Callable[[int, int, int], np.ndarray]
    expected: Expected
    scale: Scale = Scale()
    reads_per_contact: float = 1.0
    """Above 1 where reads are duplicated, and so are less evidence than their number suggests."""

    @classmethod
    def from_band(cls, counts: np.ndarray, scale: Scale = Scale()) -> "Subject":
        """Treat a band in memory as a whole chromosome."""

        def read(start: int, stop: int, width: int) -> np.ndarray:
            return window(window(counts, start, stop).T, 0, width).T

        return cls(read, fit_band(counts), scale)

    def thinned(self, counts: np.ndarray, share: float) -> "Subject":
        """Return the subject for a share of the reads of some part of this chromosome."""
        part = Subject.from_band(counts, replace(self.scale, largest=share * self.scale.largest))
        return replace(part, reads_per_contact=self.reads_per_contact)


Request = tuple[Subject, int, int]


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

    def load(self) -> "Model":
        """Build the generator. Start the backend first."""
        try:
            model = MODELS[self.header["preset"]](self.header)
            model.generator.set_weights(self.weights)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is damaged: its weights do not fit its shape") from error
        return model


class Model:
    """A generator, and how to get rates from it."""

    generator: Any
    header: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        """Build the model again in another process, with the weights that it has now."""
        return _rebuilt, (ModelFile(Path(), self.header, self.generator.get_weights(), ""),)

    def estimate(self, subject: Subject, start: int, stop: int) -> np.ndarray:
        """Return the rates of rows ``start`` to ``stop``, whatever other rows are asked for."""
        return self.estimate_all([(subject, start, stop)])[0]

    def estimate_all(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """Return `estimate` for each request. Short ones cost far less together."""
        results, covered, targets = [], [], []
        for subject, start, stop in requests:
            results.append(np.zeros((stop - start, len(subject.expected.decay)), np.float32))
            if len(rows := np.flatnonzero(window(subject.expected.coverage, start, stop))):
                covered.append((subject, start + int(rows[0]), start + int(rows[-1]) + 1))
                targets.append(results[-1][rows[0] : rows[-1] + 1])
        for target, rates in zip(targets, self._rates(covered), strict=True):
            target[:] = rates
        return results

    def _rates(self, requests: Sequence[Request]) -> list[np.ndarray]:
        raise NotImplementedError


def _rebuilt(stored: ModelFile) -> Model:
    start_backend(1, usable_cores())
    return stored.load()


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
        rows = [_round_up(stop - start) for _, start, stop in requests]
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
        self.first = max(_round_up(start - 2 * WINDOW_WIDTH - CONTEXT), 0)
        last = start + sum(target.shape) + WINDOW_WIDTH + CONTEXT
        self.last = _round_up(min(last, len(subject.expected.coverage)))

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


class PaperModel(Model):
    """hicGAN's generator, on the paper's grid of tiles that do not overlap."""

    def __init__(self, header: dict[str, Any]) -> None:
        """Build a generator of the header's shape."""
        from hicsr_plugin.enhance import hicgan

        self.header, self.generator = header, hicgan.generator(**header["shape"])
        self._call = compiled(self.generator, [(None, TILE, TILE, 1)])
        self._ratio = float(header["depth_ratio"])
        self._batcher = Batcher(TILES_PER_CALL)

    def _rates(self, requests: Sequence[Request]) -> list[np.ndarray]:
        return [self._rows(*request) for request in requests]

    def _rows(self, subject: Subject, start: int, stop: int) -> np.ndarray:
        width = len(subject.expected.decay)
        first, last = start // TILE * TILE, _round_up(stop, TILE)
        n_rows, n_out = (last - first) // TILE, _round_up(width - 1, TILE) // TILE + 1
        corners = tile_corners(n_rows + n_out, n_out)[: n_rows * n_out]
        counts = tiles_at(subject.read(first, last, n_out * TILE), corners)
        made = self._batcher.map(
            lambda batch: self._call(*batch), [normalise(counts, subject.scale)[..., None]]
        )
        tiles = np.concatenate(made).reshape(n_rows, n_out, TILE, TILE)
        tiles[:, 0] = (tiles[:, 0] + tiles[:, 0].swapaxes(1, 2)) / 2
        # Side by side, a row's tiles hold its band from that row's own place in the first tile.
        strips = tiles.swapaxes(1, 2).reshape(last - first, n_out * TILE)
        rows = np.arange(start - first, stop - first)[:, None]
        rates = restore(strips[rows, rows % TILE + np.arange(width)], subject.scale, self._ratio)
        covered = subject.expected.rows(start, stop).band(stop - start) > 0
        return np.maximum(rates, LEAST_RATE) * covered


MODELS: dict[str, Callable[[dict[str, Any]], Model]] = {"default": OwnModel, "hicgan": PaperModel}
