"""The expected count of a pixel from coverage and distance alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import minimum_filter1d

from hicsr_plugin import _pixels
from hicsr_plugin.core.band import at_second_bin, window

# Self-ligation fills the first diagonals, and does not follow a bin's coverage.
IGNORED_DIAGONALS = 2
# The prior on each bin's coverage weighs as much as this many reads.
PRIOR_READS = 3.0
# Each round updates the coverage a few times, and then the decay.
ROUNDS, STEPS_PER_ROUND = 4, 3

# The decay is a spline. Each knot lies this many times as far out as the one before.
KNOT_RATIO = 1.3
# The penalties on its changes of slope, and on its departure from 1 / distance.
STIFFNESS, RIDGE = 2.0, 1e-3
NEWTON_STEPS = 50
# Empty outer diagonals mean a cut-off file once the curve predicts this many reads in them.
CUT_OFF_READS = 20.0
# A diagonal with less than this share of its predicted reads is taken to have been filtered out.
STRAY_SHARE = 0.02


@dataclass
class Tally:
    """The sums of one chromosome's band that the expected model needs, gathered by stretch."""

    bin_reads: np.ndarray
    covered: np.ndarray
    diagonal_reads: np.ndarray

    @classmethod
    def empty(cls, n_bins: int, width: int) -> "Tally":
        """Start a tally of a chromosome."""
        return cls(np.zeros(n_bins), np.zeros(n_bins, bool), np.zeros(width))

    @classmethod
    def of(cls, band: np.ndarray) -> "Tally":
        """Tally some rows of a band. The bins run a band's width past the last row."""
        dtype = band.dtype if band.dtype in (np.int32, np.int64) else np.float32
        near, far, diagonals = _pixels.tally(np.ascontiguousarray(band, dtype), IGNORED_DIAGONALS)
        return cls(far, near + far > 0, diagonals)

    def add(self, part: "Tally", start: int, sign: int = 1) -> None:
        """Add, or take away, the tally of the rows from ``start`` on."""
        bins = slice(start, start + len(part.covered))
        n_bins = len(self.covered[bins])
        self.bin_reads[bins] += sign * part.bin_reads[:n_bins]
        self.covered[bins] |= part.covered[:n_bins]
        self.diagonal_reads += sign * window(part.diagonal_reads, 0, len(self.diagonal_reads))


@dataclass(frozen=True)
class Expected:
    """``E[i, j] = coverage[i] * coverage[j] * decay[j - i]``. Empty bins have coverage zero."""

    coverage: np.ndarray
    decay: np.ndarray

    def rows(self, start: int, stop: int) -> "Expected":
        """Return the model of rows ``start`` to ``stop``, which may lie past either end."""
        return Expected(window(self.coverage, start, stop + len(self.decay)), self.decay)

    def band(self, n_rows: int, distances: range | None = None) -> np.ndarray:
        """Return the expected counts of the first ``n_rows`` rows, by default at all distances."""
        first, stop = (distances.start, distances.stop) if distances else (0, len(self.decay))
        second = at_second_bin(self.coverage[first:], n_rows, stop - first)
        return window(self.coverage, 0, n_rows)[:, None] * second * window(self.decay, first, stop)


def fit_band(counts: np.ndarray) -> Expected:
    """Fit the expected model to the band of one whole chromosome."""
    tally = Tally.empty(*counts.shape)
    tally.add(Tally.of(counts), 0)
    return fit_expected([tally])[0]


def fit_expected(tallies: Sequence[Tally]) -> list[Expected]:
    """Fit chromosomes that share one decay, by Poisson likelihood.

    Coverage has a gamma prior of mean 1 that weighs as much as ``a = PRIOR_READS`` reads:
    ``b[i] = (reads[i] + a) / (sum over j of b[j] * f(|j - i|) + a)``.
    """
    width = len(tallies[0].diagonal_reads)
    if not any(tally.covered.any() for tally in tallies):
        return [Expected(np.zeros(len(t.covered), "f4"), np.zeros(width, "f4")) for t in tallies]
    # Laid end to end with a band's width between them, chromosomes cannot reach each other.
    spans = [len(tally.covered) + width for tally in tallies]
    pairs = list(zip(tallies, spans, strict=True))
    reads = np.concatenate([window(tally.bin_reads, 0, span) for tally, span in pairs])
    covered = np.concatenate([window(tally.covered, 0, span) for tally, span in pairs])
    diagonal_reads = np.sum([tally.diagonal_reads for tally in tallies], axis=0)

    coverage = covered.astype(float)
    decay = fit_decay(diagonal_reads, _exposure(coverage, width))
    for _ in range(ROUNDS):
        for _ in range(STEPS_PER_ROUND):
            target = (reads + PRIOR_READS) / (_partner_reads(coverage, decay) + PRIOR_READS)
            # All bins move at once, so a full step would overshoot and oscillate.
            coverage = np.cbrt(coverage * target**2)
        coverage /= np.median(coverage[covered])
        decay = fit_decay(diagonal_reads, _exposure(coverage, width))

    pieces = np.split(coverage.astype(np.float32), np.cumsum(spans)[:-1])
    shared_decay = decay.astype(np.float32)
    return [Expected(piece[:-width], shared_decay) for piece in pieces]


def _exposure(coverage: np.ndarray, width: int) -> np.ndarray:
    """Return ``sum over i of b[i] * b[i + d]`` for each diagonal."""
    return _convolve(window(coverage, 0, len(coverage) + width - 1), coverage[::-1])


def _partner_reads(coverage: np.ndarray, decay: np.ndarray) -> np.ndarray:
    """Return the reads that each bin would hold if its own coverage were 1."""
    width = len(decay)
    used = np.where(np.arange(width) < IGNORED_DIAGONALS, 0, decay)
    kernel = np.r_[used[:0:-1], used]
    return _convolve(window(coverage, 1 - width, len(coverage) + width - 1), kernel)


def _convolve(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Convolve non-negative numbers wherever the kernel fits, by FFT, keeping zeros exact."""
    size = next_fast_len(len(values), real=True)
    whole = irfft(rfft(values, size) * rfft(kernel, size), size)
    valid = whole[len(kernel) - 1 : len(values)]
    return np.where(valid > 1e-12 * whole.max(), valid, 0)


def fit_decay(reads: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Fit ``reads[d] ~ Poisson(exposure[d] * f[d])`` and return ``f``.

    ``log f`` is piecewise linear in ``log d``, with a penalty on changes of slope, so it tends to
    a power law where reads are few. Some files lack diagonals near the main one, or all
    beyond a distance; ``f`` is zero on those.
    """
    absent = _left_out(reads, exposure)
    reads, exposure = np.where(absent, 0, reads), np.where(absent, 0, exposure)
    occupied = np.flatnonzero(reads)
    if len(occupied) == 0:
        return np.zeros(len(reads))
    distance = np.arange(len(reads))
    edges = (distance < occupied[0], distance > occupied[-1])
    decay = _fit_curve(reads, np.where(edges[0] | edges[1], 0, exposure))
    for edge in edges:
        if decay[edge] @ exposure[edge] > CUT_OFF_READS:
            absent |= edge
    if exposure[(edges[0] | edges[1]) & ~absent].any():
        decay = _fit_curve(reads, np.where(absent, 0, exposure))
    return np.where(absent, 0, decay)


def _left_out(reads: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Mask diagonals that a filter has emptied, though a stray read may remain on them.

    Contacts fall with distance, and no faster than ``1 / d^2``. Only runs of three diagonals
    that all hold many reads are trusted to show the level.
    """
    level = np.where(reads >= CUT_OFF_READS, reads, 0) / np.maximum(exposure, 1e-30)
    trusted = minimum_filter1d(level, 3, mode="constant")
    farther = np.maximum.accumulate(trusted[::-1])[::-1] * exposure
    absent = (farther > CUT_OFF_READS) & (reads < STRAY_SHARE * farther)

    distance = np.arange(len(reads))
    reach = np.cumsum((exposure / np.maximum(distance, 1) ** 2)[::-1])[::-1]
    predicted, beyond = (trusted * distance**2)[:-2] * reach[2:], np.cumsum(reads[::-1])[::-1][2:]
    cliffs = np.flatnonzero((predicted > CUT_OFF_READS) & (beyond < STRAY_SHARE * predicted))
    return absent | (distance >= min(cliffs + 2, default=len(reads)))


def _fit_curve(reads: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Maximise the penalised likelihood by Newton's method."""
    basis, penalty = _spline(len(reads))
    # The curve is fitted as a departure from 1/d, which it follows where there is nothing to fit.
    power_law = 1 / np.maximum(np.arange(len(reads)), 0.5)
    power_law *= reads.sum() / (power_law @ exposure)
    baseline = power_law * exposure
    coefficients = np.log((reads @ basis + 1) / (baseline @ basis + 1))
    for _ in range(NEWTON_STEPS):
        mean = baseline * np.exp(basis @ coefficients)
        gradient = (reads - mean) @ basis - penalty @ coefficients
        step = np.linalg.solve((basis.T * mean) @ basis + penalty, gradient)
        largest = np.abs(step).max()
        coefficients += step / max(largest, 1)
        if largest < 1e-3:
            break
    return power_law * np.exp(basis @ coefficients)


@lru_cache
def _spline(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return hat functions over log distance, and the penalty on their coefficients."""
    powers = np.arange(np.ceil(np.log(max(width, 8)) / np.log(KNOT_RATIO)) + 1)
    knots = np.log1p(np.unique(np.r_[0, np.round(KNOT_RATIO**powers)]))
    identity = np.eye(len(knots))
    position = np.log1p(np.arange(width))
    basis = np.stack([np.interp(position, knots, hat) for hat in identity], axis=1)
    bends = np.diff(np.diff(identity, axis=0) / np.diff(knots)[:, None], axis=0)
    # The first two diagonals hold ligation artefacts, and need not continue the curve.
    bends[:2] *= 0.1
    return basis, STIFFNESS * bends.T @ bends + RIDGE * identity
