"""Trained generators, applied to a chromosome one stretch at a time."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.archive import load_archive
from hicsr_plugin.enhance.backend import compiled
from hicsr_plugin.enhance.corpus import WINDOW_WIDTH, Scale
from hicsr_plugin.enhance.tiles import normalise, restore
from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.band import TILE, gaussian, tile_corners, tiles_at, window
from hicsr_plugin.maps.expected import Expected, fit_band

DEFAULT_MODEL = Path(__file__).with_name("default_model.npz")
ALIGNMENT = 16
# The U-Net and the networks along the bins together see this many rows each way.
CONTEXT = 128
TILES_PER_CALL = 64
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

    def estimate(self, subject: Subject, start: int, stop: int) -> np.ndarray:
        """Return the rates of rows ``start`` to ``stop``, whatever other rows are asked for."""
        rates = np.zeros((stop - start, len(subject.expected.decay)), np.float32)
        covered = start + np.flatnonzero(window(subject.expected.coverage, start, stop))
        if len(covered):
            low, high = int(covered[0]), int(covered[-1]) + 1
            rates[low - start : high - start] = self._rows(subject, low, high)
        return rates

    def _rows(self, subject: Subject, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError


class OwnModel(Model):
    """The project's generator. Tiles sit on one grid and overlap by all that it sees."""

    def __init__(self, header: dict[str, Any]) -> None:
        """Build a generator of the header's shape."""
        from hicsr_plugin.enhance.generator import Generator

        self.generator = Generator(**header["shape"])
        self._call = compiled(self.generator, [(1, None, None), (1, None), (1, None)])

    def _rows(self, subject: Subject, start: int, stop: int) -> np.ndarray:
        expected, width = subject.expected, len(subject.expected.decay)
        # Bins' sums enter twice, and each time carry news a band's width along the chromosome.
        first = max(_round_up(start - 2 * WINDOW_WIDTH - CONTEXT), 0)
        last = _round_up(min(stop + width + WINDOW_WIDTH + CONTEXT, len(expected.coverage)))
        # Divided by this, duplicated counts have the Poisson variance that the generator assumes.
        unit = subject.reads_per_contact
        local = expected.rows(first, last)
        counts, decay = _filled_in(subject.read(first, last, width), local)
        inputs = (counts / unit, local.coverage, decay / unit)
        tile = np.asarray(self._call(*(part[None].astype(np.float32) for part in inputs)))
        return tile[0, start - first : stop - first] * np.float32(unit) * (expected.decay > 0)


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

        self.generator = hicgan.generator(**header["shape"])
        self._call = compiled(self.generator, [(None, TILE, TILE, 1)])
        self._ratio = float(header["depth_ratio"])

    def _rows(self, subject: Subject, start: int, stop: int) -> np.ndarray:
        width = len(subject.expected.decay)
        first, last = start // TILE * TILE, _round_up(stop, TILE)
        n_rows, n_out = (last - first) // TILE, _round_up(width - 1, TILE) // TILE + 1
        corners = tile_corners(n_rows + n_out, n_out)[: n_rows * n_out]
        counts = tiles_at(subject.read(first, last, n_out * TILE), corners)
        batches = np.split(counts, range(TILES_PER_CALL, len(counts), TILES_PER_CALL))
        made = [self._call(normalise(batch, subject.scale)[..., None]) for batch in batches]
        tiles = np.concatenate(made).reshape(n_rows, n_out, TILE, TILE)
        tiles[:, 0] = (tiles[:, 0] + tiles[:, 0].swapaxes(1, 2)) / 2
        # Side by side, a row's tiles hold its band from that row's own place in the first tile.
        strips = tiles.swapaxes(1, 2).reshape(last - first, n_out * TILE)
        rows = np.arange(start - first, stop - first)[:, None]
        rates = restore(strips[rows, rows % TILE + np.arange(width)], subject.scale, self._ratio)
        covered = subject.expected.rows(start, stop).band(stop - start) > 0
        return np.maximum(rates, LEAST_RATE) * covered


MODELS: dict[str, Callable[[dict[str, Any]], Model]] = {"default": OwnModel, "hicgan": PaperModel}
