"""Things in real maps that raise some pixels and are no loops, beyond those that `Recipe` has.

Each function returns a band of factors on the rates.
"""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hicsr_plugin.core.band import outer, second_bins
from hicsr_plugin.simulate.tracks import log_uniform

Shape = tuple[int, int]


def patches(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Let short runs of one kind of chromatin all touch each other, as small compartments do."""
    n_bins, width = shape
    length, gap = log_uniform(rng, 3, 9), log_uniform(rng, 6, 70)
    lengths = np.c_[3 + rng.gamma(2, gap / 2, n_bins), 2.5 + rng.gamma(3, length / 4, n_bins)]
    run = np.searchsorted(np.cumsum(lengths), np.arange(n_bins))
    track = run % 2 * rng.lognormal(0, rng.uniform(0, 0.35), run.max() + 1)[run]
    track = gaussian_filter1d(track, log_uniform(rng, 0.15, 1))
    fading = np.exp(-np.arange(width) / log_uniform(rng, 150, 3000))
    return 1 + log_uniform(rng, 0.4, 3) * outer(track, *shape) * fading


def rectangles(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Raise the contacts between a few pairs of regions, as errors of an assembly do."""
    factors, second = np.ones(shape), second_bins(*shape)
    for _ in range(rng.integers(2, 9)):
        row, distance = rng.integers(shape[0]), rng.integers(15, shape[1])
        height, length = (round(log_uniform(rng, 6, 50)) for _ in range(2))
        columns = second[row : row + height] - row - distance
        factors[row : row + height][(columns >= 0) & (columns < length)] = log_uniform(rng, 1.4, 6)
    return factors


def lines(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Draw lines along and across the diagonal, from the reads of repeats that map elsewhere."""
    factors = np.ones(shape)
    for _ in range(rng.integers(2, 9)):
        steps = np.arange(round(log_uniform(rng, 5, 40)))
        rows = rng.integers(shape[0]) + steps
        distances = rng.integers(10, shape[1]) - steps * rng.choice([0, 2])
        inside = (rows < shape[0]) & (distances >= 0)
        heights = log_uniform(rng, 2, 40) * rng.lognormal(0, 0.4, inside.sum())
        factors[rows[inside], distances[inside]] += heights
    return factors


def jets(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Draw plumes at right angles to the diagonal, as where cohesin or condensin is loaded."""
    factors, distance = np.ones(shape, np.float32), np.arange(shape[1], dtype=np.float32)
    middle = np.arange(shape[0], dtype=np.float32)[:, None] + distance / 2
    for _ in range(rng.integers(1, 5)):
        breadth = log_uniform(rng, 0.7, 3) + distance * rng.uniform(0, 0.1)
        height = log_uniform(rng, 0.7, 4) * distance / (distance + 8)
        height *= np.exp(-distance / log_uniform(rng, 25, 200))
        factors += height / (1 + ((middle - rng.uniform(0, shape[0])) / breadth) ** 2) ** 2
    return factors


def stripes(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Draw flat stripes that end abruptly, and that may cross each other."""
    factors = np.zeros(shape)
    for _ in range(rng.integers(4, 25)):
        anchor, height = rng.integers(shape[0]), log_uniform(rng, 0.5, 3)
        distances = np.arange(round(log_uniform(rng, 12, shape[1])))
        is_column = rng.random() < 0.5
        for offset in range(rng.integers(1, 4)):
            rows = anchor + offset - distances * is_column
            inside = (rows >= 0) & (rows < shape[0])
            factors[rows[inside], distances[inside]] += height
    return 1 + factors


def collapsed_repeats(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Give a few bins many reads, spread unevenly over their partners."""
    is_repeat = rng.random(shape[0]) < log_uniform(rng, 0.002, 0.015)
    factors, touched = np.ones(shape), outer(~is_repeat, *shape) == 0
    touched &= second_bins(*shape) < shape[0]
    factors[touched] = rng.lognormal(rng.uniform(0.5, 4), rng.uniform(0.1, 0.8), touched.sum())
    return factors * (1 + log_uniform(rng, 0.1, 20) * outer(is_repeat, *shape))


# Each with the share of simulated maps that have it.
LOOKALIKES: dict[Callable[[Shape, np.random.Generator], np.ndarray], float] = {
    patches: 0.16,
    rectangles: 0.05,
    lines: 0.05,
    jets: 0.05,
    stripes: 0.07,
    collapsed_repeats: 0.05,
}
