"""The expected count of a pixel, from its distance and the coverage of its two bins.

    E[i, j] = f(j - i) * (c[i] * c[j] - k * e[i] * e[j]),  where e = max(c - 1, 0)

``f`` is the distance decay, and ``c`` is coverage, whose median is 1. In plain Hi-C the additivity
``k`` is 0, and the two coverages multiply. HiChIP, PLAC-seq and capture keep a pair if either end
is bound or baited, so ``k`` is up to 1, and a pair of peaks has ``c[i] + c[j] - 1``.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import maximum_filter1d, median_filter

from hicsr_plugin import _pixels
from hicsr_plugin.core.band import at_second_bin, outer, window
from hicsr_plugin.core.decay import fit_decay

# Self-ligation fills the first diagonals, and does not follow a bin's coverage.
IGNORED_DIAGONALS = 2
# The prior on each bin's coverage weighs as much as this many reads.
PRIOR_READS = 3.0
# Each round updates the coverage a few times, and then the decay. Additivity needs more rounds.
ROUNDS, ADDITIVE_ROUNDS, STEPS_PER_ROUND = 4, 6, 3
# A run of empty bins is a gap if it should hold this many reads. If not, it may be empty by chance.
GAP_READS = 10

# A bin is bright if it has over 10 times the median of the 101 bins around it, plus 300 reads: a
# bait, an amplicon or a collapsed repeat. Its reads are weighted down to 4 times that median, so
# that its noise does not swamp its neighbours' sums. That needs 20 bins with reads.
BRIGHT_FOLD, BRIGHT_ALLOWANCE, WEIGHTED_FOLD = 10, 300, 4
NEIGHBOURS, FEWEST_NEIGHBOURS = 101, 20
# One bright bin can hide a lesser one, so a chromosome is tallied again up to this many times.
MOST_RETALLIES = 4

# A peak has this many times the median bin's reads, and 4 standard errors more. Additivity is
# measured on pairs of peaks at least 5 bins apart, if peaks make up this share of the bins.
PEAK_FOLD, PEAK_SEPARATION, LEAST_PEAK_SHARE = 2.5, 5, 0.003
# Coverage is taken to multiply unless that predicts this many times the reads of those pairs.
LEAST_EXCESS = 1.15
# Finding those reads takes a second pass. To keep it short, it covers only this many bins of a
# chromosome, unless bright bins call for a whole pass anyway.
PEAK_SAMPLE_BINS = 3000


class Weighting(NamedTuple):
    """How a chromosome's bins are tallied, once a first tally has shown that some stand out."""

    weights: np.ndarray
    """Below 1 for bright bins."""
    peaks: np.ndarray

    def rows(self, start: int, stop: int) -> "Weighting":
        """Keep these bins."""
        return Weighting(self.weights[start:stop], self.peaks[start:stop])

    @property
    def has_bright_bins(self) -> bool:
        """Whether any bin is weighted down, which changes all of a tally's sums."""
        return bool(self.weights.min() < 1)

    def rows_to_tally(self) -> tuple[int, int]:
        """Return the start and stop of the rows that must be read again."""
        if self.has_bright_bins:
            return 0, len(self.weights)
        first, last = np.flatnonzero(self.peaks)[[0, -1]].tolist()
        return first, last + 1


@dataclass
class Tally:
    """The sums of one chromosome's band that the expected model needs, gathered by stretch."""

    bin_reads: np.ndarray
    covered: np.ndarray
    diagonal_reads: np.ndarray
    peak_reads: float = 0.0
    """The reads between pairs of peaks."""
    weighting: Weighting | None = None

    @classmethod
    def empty(cls, n_bins: int, width: int, weighting: Weighting | None = None) -> "Tally":
        """Start a tally of a chromosome."""
        return cls(np.zeros(n_bins), np.zeros(n_bins, bool), np.zeros(width), 0.0, weighting)

    @classmethod
    def of(cls, band: np.ndarray, weighting: Weighting | None = None) -> "Tally":
        """Tally some rows of a band. The bins run a band's width past the last row."""
        peak_reads = 0.0
        if weighting:
            band = band * outer(weighting.weights, *band.shape)
            between = (band * outer(weighting.peaks, *band.shape))[:, PEAK_SEPARATION:]
            peak_reads = float(between.sum(dtype=float))
        dtype = band.dtype if band.dtype in (np.int32, np.int64) else np.float32
        near, far, diagonals = _pixels.tally(np.ascontiguousarray(band, dtype), IGNORED_DIAGONALS)
        return cls(far, near + far > 0, diagonals, peak_reads)

    def add(self, part: "Tally", start: int, sign: int = 1) -> None:
        """Add, or take away, the tally of the rows from ``start`` on."""
        bins = slice(start, start + len(part.covered))
        n_bins = len(self.covered[bins])
        self.bin_reads[bins] += sign * part.bin_reads[:n_bins]
        self.covered[bins] |= part.covered[:n_bins]
        self.diagonal_reads += sign * window(part.diagonal_reads, 0, len(self.diagonal_reads))
        self.peak_reads += sign * part.peak_reads

    def next_weighting(self) -> Weighting | None:
        """Return how to tally the chromosome again, or None if this tally will do."""
        occupied = np.flatnonzero(self.bin_reads)
        if len(occupied) < FEWEST_NEIGHBOURS:
            return None
        reads = self.bin_reads[occupied]
        usual = median_filter(reads, min(NEIGHBOURS, len(reads)), mode="mirror")
        # A bright bin raises its neighbours' sums too, so only the brightest are weighted at once.
        is_bright = reads > BRIGHT_FOLD * usual + BRIGHT_ALLOWANCE
        is_bright &= 4 * reads >= maximum_filter1d(reads, NEIGHBOURS)
        weights, median = self.weights.copy(), np.median(reads)
        peaks = self.bin_reads / weights > PEAK_FOLD * median + 4 * median**0.5
        has_peaks = peaks.sum() > max(LEAST_PEAK_SHARE * len(occupied), 3)
        if not is_bright.any() and (self.weighting or not has_peaks):
            return None
        weights[occupied[is_bright]] *= (WEIGHTED_FOLD * usual / reads)[is_bright]
        if weights.min() == 1:
            last_middle = len(peaks) - PEAK_SAMPLE_BINS // 2
            middle = min(np.flatnonzero(peaks)[peaks.sum() // 2], last_middle)
            start = max(middle - PEAK_SAMPLE_BINS // 2, 0)
            peaks[:start] = peaks[start + PEAK_SAMPLE_BINS :] = False
        return Weighting(weights, peaks)

    def updated(self, again: "Tally") -> "Tally":
        """Return this tally with the results of a second one, of `Weighting.rows_to_tally`."""
        if again.weighting and again.weighting.has_bright_bins:
            return again
        return replace(self, peak_reads=again.peak_reads, weighting=again.weighting)

    @property
    def weights(self) -> np.ndarray:
        """The weight that each bin's reads were given."""
        return self.weighting.weights if self.weighting else np.ones(len(self.covered), np.float32)


@dataclass(frozen=True)
class Expected:
    """The model of one chromosome, as the top of this file defines it. Gaps have no coverage."""

    coverage: np.ndarray
    decay: np.ndarray
    additivity: float = 0.0
    weights: np.ndarray | None = None
    """The weights of a `Weighting`, if there are bright bins."""
    period: int = 0
    """The number of bins if the chromosome is circular, and else 0."""

    def rows(self, start: int, stop: int) -> "Expected":
        """Return the model of rows ``start`` to ``stop``, which may lie past either end."""
        bins = start, stop + len(self.decay)
        weights = None if self.weights is None else window(self.weights, *bins)
        return replace(self, coverage=window(self.coverage, *bins), weights=weights)

    def band(self, n_rows: int, distances: range | None = None) -> np.ndarray:
        """Return the expected counts of the first ``n_rows`` rows, by default at all distances."""
        first, stop = (distances.start, distances.stop) if distances else (0, len(self.decay))

        def product(values: np.ndarray) -> np.ndarray:
            second = at_second_bin(values[first:], n_rows, stop - first)
            return window(values, 0, n_rows)[:, None] * second

        both = product(self.coverage)
        if self.additivity:
            excess = _excess(self.coverage)
            both -= self.additivity * product(excess)
        return both * window(self.decay, first, stop)


def fit_band(counts: np.ndarray) -> Expected:
    """Fit the expected model to the band of one whole chromosome."""
    weighting = None
    for _ in range(1 + MOST_RETALLIES):
        tally = Tally.empty(len(counts), counts.shape[1], weighting)
        tally.add(Tally.of(counts, weighting), 0)
        if not (weighting := tally.next_weighting()):
            break
    return fit_expected([tally])[0]


def fit_expected(tallies: Sequence[Tally], period: int = 0) -> list[Expected]:
    """Fit chromosomes that share one decay and one additivity, by Poisson likelihood.

    Coverage has a gamma prior of mean 1 that weighs as much as ``a = PRIOR_READS`` reads:
    ``c[i] = (reads[i] + a) / (sum over j of E[i, j] / c[i] + a)``. ``period`` is the number of bins
    of a circular chromosome.
    """
    width = len(tallies[0].diagonal_reads)
    if not any(tally.covered.any() for tally in tallies):
        return [Expected(np.zeros(len(t.covered), "f4"), np.zeros(width, "f4")) for t in tallies]
    sums = _Sums.of(tallies)
    coverage, additivity = sums.covered.astype(float), 0.0
    # A bright bin's reads were weighted down, so its prior is too.
    prior = PRIOR_READS * np.where(sums.covered, sums.weights, 1)
    decay = fit_decay(sums.diagonal_reads, sums.exposure(coverage, additivity), period)
    for number in range(ROUNDS + ADDITIVE_ROUNDS):
        if number >= ROUNDS:
            product = sums.between_peaks(coverage, decay)
            is_clear = product > LEAST_EXCESS * sums.peak_reads + 4 * (product + 1) ** 0.5
            if number == ROUNDS and not is_clear:
                break
            spare = sums.between_peaks(_excess(coverage), decay) + 1e-9
            additivity = float(np.clip((product - sums.peak_reads) / spare, 0, 1))
        for _ in range(STEPS_PER_ROUND):
            partners = sums.partner_reads(coverage, decay, additivity)
            target = (sums.bin_reads + prior) / (partners + prior)
            # All bins move at once, so a full step would overshoot and oscillate.
            coverage = np.cbrt(coverage * target**2)
        coverage /= np.median(coverage[sums.covered])
        decay = fit_decay(sums.diagonal_reads, sums.exposure(coverage, additivity), period)

    ends = np.cumsum([len(tally.covered) + width for tally in tallies])
    pieces, shared_decay = np.split(coverage.astype("f4"), ends[:-1]), decay.astype("f4")
    return [
        Expected(
            piece[:-width],
            shared_decay,
            additivity,
            t.weights if t.weights.min() < 1 else None,
            period,
        )
        for piece, t in zip(pieces, tallies, strict=True)
    ]


@dataclass(frozen=True)
class _Sums:
    """Tallies laid end to end, a band's width apart so that chromosomes cannot reach each other.

    Each method sums the model over the band as `Tally.of` sums the reads, by convolution.
    """

    bin_reads: np.ndarray
    covered: np.ndarray
    weights: np.ndarray
    peaks: np.ndarray
    diagonal_reads: np.ndarray
    peak_reads: float

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> "_Sums":
        width = len(tallies[0].diagonal_reads)

        def joined(parts: Iterable[np.ndarray]) -> np.ndarray:
            return np.concatenate([window(part, 0, len(part) + width) for part in parts])

        return cls(
            joined(tally.bin_reads for tally in tallies),
            joined(_outside_gaps(tally) for tally in tallies),
            joined(tally.weights for tally in tallies),
            joined(t.weighting.peaks if t.weighting else np.zeros_like(t.covered) for t in tallies),
            np.sum([tally.diagonal_reads for tally in tallies], axis=0),
            sum(tally.peak_reads for tally in tallies),
        )

    def exposure(self, coverage: np.ndarray, additivity: float) -> np.ndarray:
        """Return each diagonal's sum of ``E / f``."""
        total = self._by_diagonal(coverage)
        if additivity:
            total = (total - additivity * self._by_diagonal(_excess(coverage))).clip(0)
        return total

    def between_peaks(self, values: np.ndarray, decay: np.ndarray) -> float:
        """Return the sum of ``f * values[i] * values[j]`` over the pairs of peaks."""
        if not self.peaks.any():
            return 0.0
        return float((self._by_diagonal(values * self.peaks) * decay)[PEAK_SEPARATION:].sum())

    def partner_reads(
        self, coverage: np.ndarray, decay: np.ndarray, additivity: float
    ) -> np.ndarray:
        """Return each bin's sum of ``E``, over its own coverage."""
        total = self._by_bin(coverage, decay)
        if additivity:
            excess = _excess(coverage)
            total -= additivity * excess / np.maximum(coverage, 1) * self._by_bin(excess, decay)
        return self.weights * total.clip(0)

    def _by_diagonal(self, values: np.ndarray) -> np.ndarray:
        values, width = values * self.weights, len(self.diagonal_reads)
        return _convolve(window(values, 0, len(values) + width - 1), values[::-1])

    def _by_bin(self, values: np.ndarray, decay: np.ndarray) -> np.ndarray:
        width = len(decay)
        used = np.where(np.arange(width) < IGNORED_DIAGONALS, 0, decay)
        padded = window(values * self.weights, 1 - width, len(values) + width - 1)
        return _convolve(padded, np.r_[used[:0:-1], used])


def _excess(coverage: np.ndarray) -> np.ndarray:
    return np.maximum(coverage - 1, 0)


def _outside_gaps(tally: Tally) -> np.ndarray:
    """Mask the bins that hold reads, and those that a sparse map leaves empty by chance."""
    filled, n_bins = np.flatnonzero(tally.covered), len(tally.covered)
    if len(filled) == 0:
        return tally.covered
    reads_per_bin = tally.bin_reads.sum() / (np.ptp(filled) + 1)
    lengths = np.diff(np.r_[-1, filled, n_bins]) - 1
    by_chance = (lengths * reads_per_bin < GAP_READS) & (lengths < len(tally.diagonal_reads))
    return tally.covered | by_chance[filled.searchsorted(np.arange(n_bins))]


def _convolve(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Convolve non-negative numbers wherever the kernel fits, by FFT, keeping zeros exact."""
    size = next_fast_len(len(values), real=True)
    whole = irfft(rfft(values, size) * rfft(kernel, size), size)
    valid = whole[len(kernel) - 1 : len(values)]
    return np.where(valid > 1e-12 * whole.max(), valid, 0)
