"""hicGAN's data: normalised counts in square tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hicsr_plugin.enhance.corpus import Piece
from hicsr_plugin.enhance.examples import Batch
from hicsr_plugin.maps.band import TILE, tile_corners, tiles_at
from hicsr_plugin.maps.scale import REACH, normalise

THINNING = 16


@dataclass(frozen=True)
class Tiles:
    """Matching normalised tiles of low and deep maps, and how many times deeper those are."""

    low: np.ndarray
    deep: np.ndarray
    ratio: float

    @classmethod
    def from_maps(cls, maps: Sequence[Sequence[Piece]], seed: int) -> "Tiles":
        """Cut whole tiles within `REACH` bins of the diagonal, thinning unpaired maps to 1/16."""
        rng, empty = np.random.default_rng(seed), np.zeros((0, TILE, TILE), np.float32)
        lows, deeps, reads = [empty], [empty], np.ones(2)
        for piece in (piece for pieces in maps for piece in pieces):
            deep = piece.deep[:, : REACH + TILE]
            if piece.low is None:
                low = rng.binomial(deep, 1 / THINNING)
                low_scale = replace(piece.deep_scale, largest=low.max(initial=0))
            else:
                low, low_scale = piece.low, piece.low_scale
            corners = tile_corners(len(deep) // TILE, REACH // TILE)
            low, deep = tiles_at(low, corners), tiles_at(deep, corners)
            used = deep.any(axis=(1, 2))
            lows.append(normalise(low[used], low_scale))
            deeps.append(normalise(deep[used], piece.deep_scale))
            reads += low.sum(), deep.sum()
        return cls(np.concatenate(lows), np.concatenate(deeps), float(reads[1] / reads[0]))

    def draw(self, batch_size: int, seed: int, index: int) -> Batch:
        """Return random tiles, half of them from below the diagonal."""
        chosen = np.random.default_rng([seed, index]).integers(len(self.low), size=batch_size)
        batch = (self.low[chosen], self.deep[chosen])
        for tiles in batch:
            tiles[1::2] = tiles[1::2].transpose(0, 2, 1).copy()
        return tuple(tiles[..., None] for tiles in batch)
