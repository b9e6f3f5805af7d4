"""hicGAN's data: normalised counts in square tiles, and the way back to a band of counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hicsr_plugin.enhance.corpus import Piece, Scale
from hicsr_plugin.enhance.examples import Batch
from hicsr_plugin.maps.band import TILE, tile_corners, tiles_at

THINNING = 16
REACH = 200


def normalise(counts: np.ndarray, scale: Scale) -> np.ndarray:
    """Map ``log2(1 + count * N / n)`` to [-1, 1] by the chromosome's maximum."""
    return (2 * np.log2(1 + scale.boost * counts) / _top(scale) - 1).astype(np.float32)


def restore(values: np.ndarray, low: Scale, ratio: float) -> np.ndarray:
    """Undo `normalise` for an estimate of a map ``ratio`` times as deep, on the low map's scale.

    The deep map's maximum is unknown, and is taken as ``ratio`` times the low map's.
    """
    top = _top(replace(low, largest=ratio * low.largest))
    return (2 ** ((values + 1) / 2 * top) - 1) / (low.boost * ratio)


def _top(scale: Scale) -> float:
    return float(np.log2(1 + scale.boost * max(scale.largest, 1)))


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
