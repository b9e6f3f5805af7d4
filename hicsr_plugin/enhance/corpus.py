"""The real maps that a generator learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hicsr_plugin.maps.band import coarsen, crop
from hicsr_plugin.maps.scale import Scale

WINDOW_WIDTH = 208
COARSENING = (1, 2, 3, 4)
SOURCE_WIDTH = WINDOW_WIDTH * max(COARSENING)
FEWEST_BINS = 30
HELD_OUT_SHARE = 1 / 8


@dataclass(frozen=True)
class Piece:
    """All or part of a chromosome's band in a deep map, and in a shallow one if it is paired."""

    deep: np.ndarray
    low: np.ndarray | None = None
    deep_scale: Scale = Scale()
    low_scale: Scale = Scale()

    def apply(self, change: Callable[..., np.ndarray], *arguments: int) -> "Piece":
        """Return the piece with ``change(band, *arguments)`` for each of its bands."""
        low = None if self.low is None else change(self.low, *arguments)
        return replace(self, deep=change(self.deep, *arguments), low=low)

    def trimmed(self) -> "Piece":
        """Return the piece from its first row with reads to its last."""
        occupied = np.flatnonzero(self.deep.any(axis=1))
        return self.apply(crop, occupied[0], occupied[-1] + 1)


def hold_out(pieces: Sequence[Piece]) -> tuple[list[Piece], list[Piece]]:
    """Split one map into its first seven eighths, for training, and the rest, for validation."""
    pieces = [piece.trimmed() for piece in pieces if piece.deep.any()]
    left = round((1 - HELD_OUT_SHARE) * sum(len(piece.deep) for piece in pieces))
    training, validation = [], []
    for piece in pieces:
        n_bins = len(piece.deep)
        if left > 0:
            training.append(piece.apply(crop, 0, left))
        if left < n_bins:
            validation.append(piece.apply(crop, max(left, 0), n_bins))
        left -= n_bins
    return training, validation


@dataclass(frozen=True)
class Corpus:
    """Pieces at several bin sizes, and the chance of drawing each."""

    pieces: list[Piece]
    chances: np.ndarray

    @classmethod
    def from_maps(
        cls, maps: Sequence[Sequence[Piece]], factors: Sequence[int] = COARSENING
    ) -> "Corpus":
        """Pool maps, each also with its bins merged by these factors.

        A map is drawn by the square root of its size, so that large maps do not drown the rest.
        """
        pieces, chances = [], []
        for chromosomes in maps:
            trimmed = [piece.trimmed() for piece in chromosomes if piece.deep.any()]
            for factor in factors:
                level = [piece.apply(coarsen, factor, WINDOW_WIDTH) for piece in trimmed]
                level = [piece for piece in level if len(piece.deep) >= FEWEST_BINS]
                n_bins = sum(len(piece.deep) for piece in level)
                pieces += level
                chances += [len(piece.deep) / n_bins**0.5 / factor for piece in level]
        return cls(pieces, np.array(chances) / max(sum(chances), 1e-30))
