"""Each pixel's local background, and how much the counts vary around it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np

from hicsr_plugin.core.band import Neighbourhood
from hicsr_plugin.core.expected import IGNORED_DIAGONALS

# A pixel's background comes from the square within 12 bins of it, without the core that a loop
# would fill. Chosen on simulated maps and on the real training maps.
BACKGROUND_REACH, BACKGROUND_CORE = 12, 2
# These reads are added to both sides of observed over expected, which keeps it near 1 if sparse.
BACKGROUND_PRIOR_READS = 2.0

# Pixels are grouped by the octave of their mean count.
LOWEST_OCTAVE, OCTAVES = -10, 40
# An octave is used only if it has this many pixels, and this much summed variance.
FEWEST_PIXELS, SMALLEST_VARIANCE = 100, 50.0
# Squared z scores are capped, so that one artefact cannot set the dispersion of a whole map.
LARGEST_SQUARED_Z = 100.0
# Below this mean count, real structure adds little variance, so any excess is put down to
# duplicates. That estimate is used if at least this share of the pixels is so sparse.
SPARSE_MEAN, SPARSE_SHARE = 0.25, 0.2
# A smaller excess over Poisson's variance is ignored.
LEAST_DUPLICATION = 1.03


@dataclass(frozen=True)
class LocalBackground:
    """Bands of one stretch: its counts, and what is expected of them."""

    counts: np.ndarray
    expected: np.ndarray
    """From coverage and distance alone."""
    background: np.ndarray
    """``expected``, scaled to the reads all around the pixel."""
    support: np.ndarray
    """The reads that ``background`` rests on."""


def local_background(counts: np.ndarray, expected: np.ndarray) -> LocalBackground:
    """Estimate local backgrounds. They are unreliable within `BACKGROUND_REACH` of an edge."""
    usable = (expected > 0) & (np.arange(counts.shape[1]) >= IGNORED_DIAGONALS)
    counts, expected = (np.where(usable, band, 0).astype(np.float32) for band in (counts, expected))
    support, around = (_surroundings(band) + BACKGROUND_PRIOR_READS for band in (counts, expected))
    return LocalBackground(counts, expected, expected * (support / around), support)


def _surroundings(band: np.ndarray) -> np.ndarray:
    """Sum the square within `BACKGROUND_REACH` of every pixel, without its core."""
    # A summed-area table: each entry sums the triangle between its pixel and the diagonal.
    table = Neighbourhood(band, BACKGROUND_REACH + 1, float)
    sums = np.cumsum(table.padded, axis=1, out=table.padded)
    for row in range(len(sums) - 2, -1, -1):
        sums[row, 1:] += sums[row + 1, :-1]

    def square(reach: int) -> np.ndarray:
        total = table.at(-reach, reach) - table.at(reach + 1, reach)
        total -= table.at(-reach, -reach - 1)
        total += table.at(reach + 1, -reach - 1)
        return total

    return np.maximum(square(BACKGROUND_REACH) - square(BACKGROUND_CORE), 0, dtype=np.float32)


@dataclass(frozen=True)
class Dispersion:
    """Variance over mean, as a curve through these points: 1 for Poisson counts, and never less."""

    mean: tuple[float, ...] = (1.0,)
    ratio: tuple[float, ...] = (1.0,)

    def at(self, mean: np.ndarray) -> np.ndarray:
        """Return variance over mean for pixels of these means.

        Past the last point the excess grows with the mean, as a negative binomial's does.
        """
        beyond = (self.ratio[-1] - 1) * np.maximum(mean / max(self.mean[-1], 1) - 1, 0)
        return (np.interp(mean, self.mean, self.ratio) + beyond).astype(np.float32)


def fit_dispersion(samples: Iterable[tuple[LocalBackground, np.ndarray]]) -> Dispersion:
    """Measure dispersion on some stretches, each with a mask of the pixels to use.

    Given the ``n`` reads of its 3 x 3 block, a Poisson pixel is binomial with ``p`` its share of
    the block's expected count. The ratio is ``sum (y - n p)^2 / sum n p (1 - p)``. The reads of
    a few cells also come in groups that span pixels, which that misses. So in a sparse map the
    ratio is at least that of whole blocks against their surroundings.
    """
    sums = _total(samples)
    known = (sums[0] >= FEWEST_PIXELS) & (sums[3] >= SMALLEST_VARIANCE)
    points = sums[:4, known] if known.any() else sums[:4].sum(axis=1, keepdims=True)
    pixels, means, squares, variances = points
    if not variances.any():
        return Dispersion()
    ratio = np.maximum(squares / variances, _block_ratio(sums))
    return Dispersion(tuple((means / pixels).tolist()), tuple(ratio.tolist()))


@dataclass(frozen=True)
class Duplication:
    """How many reads one contact leaves, measured as variance over mean at the lowest counts."""

    in_pixels: float = 1.0
    """Counting the copies that fall in the same pixel."""
    overall: float = 1.0
    """Counting those in neighbouring pixels too."""


def fit_duplication(sample: Iterable[LocalBackground]) -> Duplication:
    """Extrapolate the dispersion to a mean of zero, and report it only if it is clearly above 1.

    Differences between pixels' rates fade at low counts. Duplicated reads do not.
    """
    sums = _total((local, local.background > 0) for local in sample)
    pixels, means, squares, variances = sums[:4, sums[3] >= SMALLEST_VARIANCE]
    if len(pixels) < 3:
        return Duplication()
    mean, ratio = means / pixels, squares / variances
    # Chance, and a little structure at every depth, limit how well each ratio is known.
    error = np.maximum(ratio, 1) * np.sqrt(2 / pixels + 1 / variances + (0.01 * mean) ** 2)
    (_, intercept), covariance = np.polyfit(mean, ratio, 1, w=1 / error, cov="unscaled")
    if intercept <= max(1 + 3 * covariance[1, 1] ** 0.5, LEAST_DUPLICATION):
        return Duplication()
    return Duplication(float(intercept), max(float(intercept), _block_ratio(sums)))


def _total(samples: Iterable[tuple[LocalBackground, np.ndarray]]) -> np.ndarray:
    return sum((_octave_sums(*sample) for sample in samples), np.zeros((6, OCTAVES)))


def _block_ratio(sums: np.ndarray) -> float:
    """Return the dispersion of sparse blocks against their surroundings, or 1 if few are sparse."""
    sparse = sums[:, : int(np.log2(SPARSE_MEAN)) - LOWEST_OCTAVE].sum(axis=1)
    return max(float(sparse[4] / sparse[5]), 1) if sparse[0] > SPARSE_SHARE * sums[0].sum() else 1


def _octave_sums(local: LocalBackground, mask: np.ndarray) -> np.ndarray:
    """Sum pixels, means, and the squared errors and variances of pixels and then of blocks."""
    reads, block_mean = _block_sums(local.counts), _block_sums(local.background)
    mask = mask & (2 * local.background < block_mean) & (reads < 10 * block_mean + 20)
    reads, block_mean, mean = reads[mask], block_mean[mask], local.background[mask]
    share = mean / block_mean
    variance = reads * share * (1 - share)
    block_variance = block_mean * (1 + block_mean / local.support[mask])
    terms = (
        None,
        mean,
        np.minimum((local.counts[mask] - reads * share) ** 2, LARGEST_SQUARED_Z * variance),
        variance,
        np.minimum((reads - block_mean) ** 2, LARGEST_SQUARED_Z * (block_variance + 1)),
        block_variance,
    )
    octave = np.clip(np.floor(np.log2(mean)) - LOWEST_OCTAVE, 0, OCTAVES - 1).astype(int)
    return np.array([np.bincount(octave, term, OCTAVES) for term in terms])


def _block_sums(band: np.ndarray) -> np.ndarray:
    around = Neighbourhood(band, 1)
    return sum((around.at(*shift) for shift in product((-1, 0, 1), repeat=2)), np.zeros_like(band))
