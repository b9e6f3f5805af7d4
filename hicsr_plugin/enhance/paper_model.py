"""Apply hicGAN's generator, and put its tiles back together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hicsr_plugin.enhance.backend import compiled
from hicsr_plugin.enhance.batches import Batcher
from hicsr_plugin.enhance.model import Model, Request, round_up
from hicsr_plugin.enhance.subject import Subject
from hicsr_plugin.maps.band import TILE, tile_corners, tiles_at
from hicsr_plugin.maps.scale import normalise, restore

TILES_PER_CALL = 64
LEAST_RATE = 1e-6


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
        first, last = start // TILE * TILE, round_up(stop, TILE)
        n_rows, n_out = (last - first) // TILE, round_up(width - 1, TILE) // TILE + 1
        corners = tile_corners(n_rows + n_out, n_out)[: n_rows * n_out]
        counts = tiles_at(subject.read(first, last, n_out * TILE), corners)
        made = self._batcher.map(
            lambda batch: np.asarray(self._call(*batch)),
            [normalise(counts, subject.scale)[..., None]],
        )
        tiles = np.concatenate(made).reshape(n_rows, n_out, TILE, TILE)
        tiles[:, 0] = (tiles[:, 0] + tiles[:, 0].swapaxes(1, 2)) / 2
        # Side by side, a row's tiles hold its band from that row's own place in the first tile.
        strips = tiles.swapaxes(1, 2).reshape(last - first, n_out * TILE)
        rows = np.arange(start - first, stop - first)[:, None]
        rates = restore(strips[rows, rows % TILE + np.arange(width)], subject.scale, self._ratio)
        covered = subject.expected.rows(start, stop).band(stop - start) > 0
        return np.maximum(rates, LEAST_RATE) * covered
