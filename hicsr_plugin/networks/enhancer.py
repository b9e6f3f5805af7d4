"""Estimate the rates of a chromosome's rows with a trained generator: the U-Net, or hicGAN's."""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from hicsr_plugin.core.band import gaussian, outer, window
from hicsr_plugin.core.expected import Expected
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.limits import usable_cores
from hicsr_plugin.core.tiles import TILE, normalise, restore, tile_corners, tiles_at
from hicsr_plugin.networks.batches import Batcher
from hicsr_plugin.networks.device import chosen_device, compiled, start_backend
from hicsr_plugin.networks.noise import N_FIELDS

# The diagonals of a training window, and so the fewest that the U-Net can be run on.
WINDOW_WIDTH = 208
# The U-Net halves a tile four times, so a tile's sides and its first row are multiples of this.
ALIGNMENT = 16
# The U-Net and the networks along the bins together see this many rows each way.
CONTEXT = 128
# The memory allowed for each pixel of a stretch while it is estimated.
BYTES_PER_PIXEL = 190
PIXELS_PER_STRETCH, SHORTEST_STRETCH = 1_000_000, 2048
# The U-Net's tiles span a whole stretch. If memory runs out they are shortened, down to this.
FEWEST_ROWS = 256
# With the first number of reads in a bin, the estimate is the expected count, and from the second
# on it is the generator's alone. Chosen on simulated maps.
SPARSEST_READS = (0.1, 0.35)
# For hicGAN's generator: the size of a batch, and the floor that keeps a covered pixel above zero.
TILES_PER_CALL, LEAST_RATE = 64, 1e-6

# A chromosome, and the start and stop of the rows to estimate.
Request = tuple[FittedChromosome, int, int]
# The shapes of a batch of `Inputs`.
INPUT_SHAPES = [(None, None, None)] * 2 + [(None, None)] * 2
_building = threading.Lock()


class Inputs(NamedTuple):
    """What the U-Net sees of some rows. The values of bins run a band's width past the last."""

    counts: np.ndarray
    expected: np.ndarray
    coverage: np.ndarray
    weights: np.ndarray
    """Below 1 for bright bins."""

    @classmethod
    def of(cls, counts: np.ndarray, model: Expected, reads_per_contact: float) -> "Inputs":
        """Take a band, and the expected model of its rows. Training and use both come here."""
        counts, decay = _fill_diagonals(counts, model)
        # Divided by this, duplicated counts have the Poisson variance that the generator assumes.
        unit = np.float32(reads_per_contact)
        expected = replace(model, decay=decay / unit).band(len(counts))
        weights = np.ones_like(model.coverage) if model.weights is None else model.weights
        return cls(counts.astype(np.float32) / unit, expected, model.coverage, weights)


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
    """Applies a generator to rows of a chromosome. ``header`` is that of its model file."""

    generator: Any
    header: dict[str, Any]
    networks: dict[str, Any]
    """The generator, and any networks that go with it, by their names in a model file."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the header and the current weights, from which a worker rebuilds the network."""
        weights = {name: network.get_weights() for name, network in self.networks.items()}
        return build_enhancer, (type(self), self.header, weights, chosen_device())

    def estimate(self, fitted: FittedChromosome, start: int, stop: int) -> np.ndarray:
        """Return the rates of rows ``start`` to ``stop``, whatever other rows are asked for."""
        return self.estimate_all([(fitted, start, stop)])[0]

    @property
    def has_sd(self) -> bool:
        """Whether the model has been trained to state its errors."""
        return "errors" in self.networks

    def estimate_all(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """Return `estimate` for each request. Short ones cost far less together."""
        return [bands[0] for bands in self.estimate_with_sd(requests)]

    def estimate_with_sd(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """Return a stack of bands for each request: the rates, and their sd if it `has_sd`."""
        results, covered, targets = _empty_bands(requests, 1 + self.has_sd)
        self._fill(covered, targets)
        return results

    @abstractmethod
    def _fill(self, requests: Sequence[Request], targets: Sequence[np.ndarray]) -> None:
        """Write each request's bands to its target. Its first and last bins hold reads."""


def _empty_bands(
    requests: Sequence[Request], n_bands: int
) -> tuple[list[np.ndarray], list[Request], list[np.ndarray]]:
    """Return zeros for each request, and then the rows with reads: as requests, and as views."""
    results, covered, targets = [], [], []
    for fitted, start, stop in requests:
        results.append(np.zeros((n_bands, stop - start, len(fitted.expected.decay)), np.float32))
        if len(rows := np.flatnonzero(window(fitted.expected.coverage, start, stop))):
            covered.append((fitted, start + int(rows[0]), start + int(rows[-1]) + 1))
            targets.append(results[-1][:, rows[0] : rows[-1] + 1])
    return results, covered, targets


def _require_backend() -> None:
    """Start Keras, unless the job has started it already with its own numbers of threads."""
    start_backend(1, usable_cores())


def build_enhancer(
    kind: Callable[[dict[str, Any], Collection[str]], Enhancer],
    header: dict[str, Any],
    weights: Mapping[str, list[np.ndarray]],
    device: str = "auto",
) -> Enhancer:
    """Build an enhancer with the networks that there are weights for."""
    with _building:
        start_backend(1, usable_cores(), device)
        enhancer = kind(header, weights.keys())
    for name, network in enhancer.networks.items():
        network.set_weights(weights[name])
    return enhancer


class UNetEnhancer(Enhancer):
    """The default generator. Its tiles overlap by its receptive field, so they leave no seams."""

    def __init__(self, header: dict[str, Any], names: Collection[str] = ()) -> None:
        """Build a generator of the header's shape, and the other networks that are named."""
        _require_backend()
        from hicsr_plugin.networks.draws import DrawNetwork
        from hicsr_plugin.networks.errors import ErrorNetwork
        from hicsr_plugin.networks.unet import Generator

        self.header, self.generator = header, Generator(**header["shape"])
        self.networks = {"generator": self.generator}
        if "errors" in names:
            self.networks["errors"] = ErrorNetwork(self.generator)
        if "draws" in names:
            self.networks["draws"] = DrawNetwork(self.generator)
        self._call = compiled(self._bands, INPUT_SHAPES)
        self._batcher = Batcher()

    def amplitudes(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """Return for each request a band of each noise field's amplitude; 0 if not estimated."""
        results, covered, targets = _empty_bands(requests, N_FIELDS)
        with _building:
            call = self._call_for_amplitudes
        self._run(call, covered, targets)
        # Tiles store their bands in reads, but an amplitude has no unit.
        for bands, (fitted, _, _) in zip(results, requests, strict=True):
            bands /= np.float32(fitted.reads_per_contact)
        return results

    @cached_property
    def _call_for_amplitudes(self) -> Callable[..., Any]:
        """Compiling takes time, so this waits until draws are asked for."""
        from keras import ops

        from hicsr_plugin.networks.draws import draw_features

        def bands(inputs: Sequence[Any]) -> list[Any]:
            posterior = self.generator.posterior(inputs)
            variance = self.networks["errors"].relative_variance(posterior, inputs[1])
            features = draw_features(posterior, inputs[1], variance)
            covered = ops.cast(inputs[1] > 0, "float32")[..., None]
            return ops.unstack(covered * self.networks["draws"].amplitudes(features), N_FIELDS, -1)

        return compiled(bands, INPUT_SHAPES)

    def _bands(self, inputs: Sequence[Any]) -> list[Any]:
        from keras import ops

        posterior = self.generator.posterior(inputs)
        if not self.has_sd:
            return [posterior.mean]
        variance = self.networks["errors"].relative_variance(posterior, inputs[1])
        return [posterior.mean, posterior.mean * ops.sqrt(variance)]

    def _fill(self, requests: Sequence[Request], targets: Sequence[np.ndarray]) -> None:
        self._run(self._call, requests, targets)
        for (fitted, start, stop), target in zip(requests, targets, strict=True):
            _fall_back_where_sparse(target[0], fitted.expected.rows(start, stop))

    def _run(
        self, call: Callable[..., Any], requests: Sequence[Request], targets: Sequence[np.ndarray]
    ) -> None:
        """Fill the targets with the bands that ``call`` gives, in tiles that fit in memory."""
        widths = [len(fitted.expected.decay) for fitted, _, _ in requests]
        rows = [round_up(stop - start) for _, start, stop in requests]
        pixels = int(np.dot(widths, rows))
        least = FEWEST_ROWS * max(widths, default=1)
        self._batcher.fitting(partial(self._in_tiles, call, requests, targets), pixels, least)

    def _in_tiles(
        self,
        call: Callable[..., Any],
        requests: Sequence[Request],
        targets: Sequence[np.ndarray],
        pixels: int,
    ) -> None:
        """Cut tiles of at most ``pixels`` pixels, and run those of one shape together."""
        by_shape = defaultdict(list)
        for (fitted, start, stop), target in zip(requests, targets, strict=True):
            width = len(fitted.expected.decay)
            for top in range(start, stop, n_rows := pixels // width):
                tile = _Tile(fitted, top, target[:, top - start :][:, :n_rows])
                by_shape[tile.last - tile.first, width].append(tile)
        for (n_rows, width), tiles in by_shape.items():
            for first in range(0, len(tiles), count := max(pixels // (n_rows * width), 1)):
                batch = tiles[first : first + count]
                inputs = zip(*(tile.inputs() for tile in batch), strict=True)
                outputs = call(*(np.array(part, np.float32) for part in inputs))
                for tile, *bands in zip(batch, *map(np.asarray, outputs), strict=True):
                    tile.store(bands)


class _Tile:
    """The rows from ``start`` whose bands fill ``target``, with their context on both sides."""

    def __init__(self, fitted: FittedChromosome, start: int, target: np.ndarray) -> None:
        self._fitted, self._start, self._target = fitted, start, target
        # The generator sums each bin's row and column twice, before and after the U-Net. Each sum
        # lets a count affect rows a band's width away, so the context must reach that far too.
        self.first = max(round_up(start - 2 * WINDOW_WIDTH - CONTEXT), 0)
        last = start + sum(target.shape[1:]) + WINDOW_WIDTH + CONTEXT
        self.last = round_up(min(last, len(fitted.expected.coverage)))

    def inputs(self) -> Inputs:
        """Read the rows and their context."""
        fitted, rows = self._fitted, (self.first, self.last)
        counts = fitted.read(*rows, len(fitted.expected.decay))
        return Inputs.of(counts, fitted.expected.rows(*rows), fitted.reads_per_contact)

    def store(self, bands: Sequence[np.ndarray]) -> None:
        """Write the generator's output to the target, in reads and without the context."""
        scale = np.float32(self._fitted.reads_per_contact) * (self._fitted.expected.decay > 0)
        for band, target in zip(bands, self._target, strict=True):
            np.multiply(band[self._start - self.first :][: len(target)], scale, target)


def _fall_back_where_sparse(rates: np.ndarray, expected: Expected) -> None:
    """Move the rates of almost empty bins towards their expected counts, in place.

    There the generator is no nearer to the truth than those are, and it overstates the reads.
    """
    reads = 2 * expected.coverage * expected.decay.sum()
    weight = np.interp(reads, SPARSEST_READS, (1, 0)).astype(np.float32) * (reads > 0)
    if weight.any():
        rates += np.sqrt(outer(weight, *rates.shape)) * (expected.band(len(rates)) - rates)


def _fill_diagonals(counts: np.ndarray, expected: Expected) -> tuple[np.ndarray, np.ndarray]:
    """Return counts and decay with stand-ins for inner diagonals that the file lacks.

    The generator was trained only on maps that have them. The decay is extended as 1 / distance.
    """
    decay = expected.decay
    present = np.flatnonzero(decay)
    missing = np.flatnonzero(decay[: present[-1]] == 0)
    if len(missing) == 0:
        return counts, decay
    nearest = present[np.searchsorted(present, missing)]
    filled = decay.copy()
    filled[missing] = decay[nearest] * nearest / np.maximum(missing, 0.7)
    mean = replace(expected, decay=filled).band(len(counts))
    level = (gaussian(counts * (decay > 0), 2) + 1) / (gaussian(mean * (decay > 0), 2) + 1)
    return np.where(decay > 0, counts, mean * level), filled


class HicGanEnhancer(Enhancer):
    """hicGAN's generator, on the published grid of tiles that do not overlap."""

    def __init__(self, header: dict[str, Any], names: Collection[str] = ()) -> None:
        """Build a generator of the header's shape."""
        _require_backend()
        from hicsr_plugin.networks import hicgan

        self.header, self.generator = header, hicgan.generator(**header["shape"])
        self.networks = {"generator": self.generator}
        self._call = compiled(self.generator, [(None, TILE, TILE, 1)])
        self._ratio = float(header["depth_ratio"])
        self._batcher = Batcher(TILES_PER_CALL)

    def _fill(self, requests: Sequence[Request], targets: Sequence[np.ndarray]) -> None:
        for request, target in zip(requests, targets, strict=True):
            target[0] = self._rows(*request)

    def _rows(self, fitted: FittedChromosome, start: int, stop: int) -> np.ndarray:
        width = len(fitted.expected.decay)
        first, last = start // TILE * TILE, round_up(stop, TILE)
        n_rows, n_out = (last - first) // TILE, round_up(width - 1, TILE) // TILE + 1
        corners = tile_corners(n_rows + n_out, n_out)[: n_rows * n_out]
        counts = tiles_at(fitted.read(first, last, n_out * TILE), corners)
        outputs = self._batcher.map(
            lambda batch: np.asarray(self._call(*batch)),
            [normalise(counts, fitted.scale)[..., None]],
        )
        tiles = np.concatenate(outputs).reshape(n_rows, n_out, TILE, TILE)
        tiles[:, 0] = (tiles[:, 0] + tiles[:, 0].swapaxes(1, 2)) / 2
        # Joined side by side, the tiles form a strip in which row i's band starts at i % TILE.
        strips = tiles.swapaxes(1, 2).reshape(last - first, n_out * TILE)
        rows = np.arange(start - first, stop - first)[:, None]
        rates = restore(strips[rows, rows % TILE + np.arange(width)], fitted.scale, self._ratio)
        covered = fitted.expected.rows(start, stop).band(stop - start) > 0
        return np.maximum(rates, LEAST_RATE) * covered
