"""hicGAN's normalisation of counts, which its generator and its figures of merit both use."""

from dataclasses import dataclass, replace

import numpy as np

# Its tiles lie within this many bins of the diagonal.
REACH = 200


@dataclass(frozen=True)
class Scale:
    """What hicGAN normalises a chromosome by."""

    boost: float = 1.0
    """The reads of the map's largest chromosome over this one's."""
    largest: float = 1.0
    """This chromosome's largest count."""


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
