"""Measure an enhancer on the user's own map, by holding back part of the reads."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hicsr_plugin.core.background import Duplication
from hicsr_plugin.core.band import crop, gaussian, outer
from hicsr_plugin.core.expected import IGNORED_DIAGONALS
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.gain import WIDTH, gain, ratio, stratum_sums
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.networks.enhancer import Enhancer

log = logging.getLogger(__name__)

FOLDS = 4
# The share of the reads that the enhancer sees while one fold is held back.
SHOWN = 1 - 1 / FOLDS
# The widths, in bins, of the Gaussian filters that the enhancer is compared with.
SIGMAS = (0.7, 1.5, 3.0, 7.0)
# A diagonal that the file lacks may still hold stray reads. With fewer than this many in a window
# there is nothing to look at, and the diagonal is not counted.
FEWEST_READS = 20

GAIN_LINE = (
    "Held-back check: single pixels are on average as accurate as with {model:.3g} times "
    "this library's reads (smoother {smoother:.3g})"
)
IF_DUPLICATED = (
    "; {model:.3g} (smoother {smoother:.3g}) if its excess variance "
    "({dispersion:.2f} times Poisson's) is duplicates"
)
LIMITS_LINE = "Held-back check: that gain does not hold for loops, insulation or compartments"
LOOP_HEIGHT = "; a typical loop keeps {:.0%} of its height"


class Trial(NamedTuple):
    """One split of a sample's reads into folds, and an enhancer's errors on them."""

    windows: "list[Window]"
    errors: "Errors"


def run_trials(
    enhancer: Enhancer,
    chromosomes: Mapping[Chromosome, FittedChromosome],
    windows: Mapping[Stretch, np.ndarray],
    distance: int,
    duplication: Duplication,
    seed: int,
    runner: Runner,
) -> list[Trial]:
    """Measure the enhancer on reads that are split one by one, or return no trial if too few.

    ``distance`` is how many bins from the diagonal the map will be enhanced.
    If reads are duplicated, a second trial keeps the copies of a read in one fold.
    """

    def work(keeps_copies: bool, stretch: Stretch) -> tuple[Window, Errors]:
        fitted, counts, sizes = chromosomes[stretch.chromosome], windows[stretch], None
        rng = np.random.default_rng([seed, stretch.start, *stretch.chromosome.name.encode()])
        if keeps_copies:
            mean = enhancer.estimate(fitted.thinned(counts, 1), 0, len(counts))
            sizes = np.where(mean > 0, mean, 1) / (duplication.in_pixels - 1)
        raw, enhanced = _as_written(fitted, stretch, counts.shape[1], distance)
        window = Window.split(fitted, counts, rng, sizes, raw, enhanced)
        return window, measure(enhancer, window)

    if not windows:
        return []
    trials = []
    for keeps_copies in [False, True] if duplication.in_pixels > 1 else [False]:
        results = dict(runner.map("Checking", partial(work, keeps_copies), list(windows)))
        folded, errors = zip(*results.values(), strict=True)
        trials.append(Trial(list(folded), Errors.total(errors)))
    return [] if any(math.isnan(trial.errors.gains()["model"]) for trial in trials) else trials


def _as_written(
    fitted: FittedChromosome, stretch: Stretch, width: int, distance: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return all the reads of a window, and a mask of the pixels that will get an estimate."""
    raw = crop(fitted.read_raw(stretch.start, stretch.stop, width), 0, stretch.n_bins)
    covered = fitted.expected.coverage[stretch.start : stretch.stop] > 0
    present = fitted.expected.decay[:width] > 0
    enhanced = outer(covered, *raw.shape) & present & (np.arange(width) <= distance)
    return raw * (present | (raw.sum(axis=0) >= FEWEST_READS)), enhanced


def report_check(
    trials: Sequence[Trial], duplication: Duplication, loop_height_kept: float | None
) -> dict[str, Any]:
    """Log the gains of the trials and the loops' share, and return them for the record."""
    check: dict[str, Any] = {"raw": 1.0, **trials[0].errors.gains()}
    check |= {"bins": sum(len(one.counts) for one in trials[0].windows), "share_of_reads": SHOWN}
    check["loop_height_kept"] = loop_height_kept
    line = GAIN_LINE.format(**check)
    if (dispersion := duplication.in_pixels) > 1:
        check["clumps"] = {"dispersion": dispersion, **trials[-1].errors.gains()}
        line += IF_DUPLICATED.format(**check["clumps"])
    log.info("%s", line)
    loops = "" if loop_height_kept is None else LOOP_HEIGHT.format(loop_height_kept)
    log.info("%s%s", LIMITS_LINE, loops)
    return check


@dataclass(frozen=True)
class Window:
    """The band of a part of a chromosome, with its reads split at random into `FOLDS` folds."""

    chromosome: FittedChromosome
    counts: np.ndarray
    """The reads that the enhancer works from, which are all but the outliers."""
    folds: list[np.ndarray]
    variance: np.ndarray
    """An estimate of each diagonal's summed variance of counts, over the `enhanced` pixels."""
    raw: np.ndarray
    """All the reads that the user will see."""
    enhanced: np.ndarray
    """A mask of the pixels that get an estimate. The others are written as they were read."""

    @classmethod
    def split(
        cls,
        chromosome: FittedChromosome,
        counts: np.ndarray,
        rng: np.random.Generator,
        sizes: np.ndarray | None = None,
        raw: np.ndarray | None = None,
        enhanced: np.ndarray | None = None,
    ) -> "Window":
        """Split the reads of ``counts`` one by one, or with their copies if given ``sizes``.

        Duplicated reads would put the same noise in every fold. If a pixel is negative binomial
        of size ``sizes``, a beta-binomial split makes its folds independent again. By default
        there are no outliers, and every pixel is enhanced.
        """
        raw = counts if raw is None else raw
        enhanced = np.ones(counts.shape, bool) if enhanced is None else enhanced
        folds, left = [], counts
        for remaining in range(FOLDS, 1, -1):
            share: float | np.ndarray = 1 / remaining
            if sizes is not None:
                share = rng.beta(sizes / FOLDS, sizes / FOLDS * (remaining - 1))
            folds.append(rng.binomial(left, share).astype(counts.dtype))
            left = left - folds[-1]
        folds.append(left)
        variance = counts if sizes is None else FOLDS * np.var(folds, axis=0, ddof=1)
        variance = (variance * enhanced)[:, :WIDTH].sum(axis=0, dtype=float)
        return cls(chromosome, counts, folds, variance, raw, enhanced)

    def without(self, fold: int) -> FittedChromosome:
        """Return the window as a model sees it while one fold is held back."""
        return self.chromosome.thinned(self.counts - self.folds[fold], SHOWN)

    def loss(self, rates: np.ndarray, fold: int) -> np.ndarray:
        """Return each diagonal's squared error, less the square of the true rates.

        Held-back reads ``y`` are independent of the rates ``r``, so ``r^2 - 2 r y (FOLDS - 1)``
        estimates that without bias. As in the written map, a pixel with no rate shows its count.
        """
        held_back = self.folds[fold][:, :WIDTH].astype(float)
        rates = np.where(rates[:, :WIDTH] > 0, rates[:, :WIDTH], self.counts[:, :WIDTH] - held_back)
        losses = rates * (rates - 2 * (FOLDS - 1) * held_back)
        return losses.sum(axis=0, where=self.enhanced[:, :WIDTH])


@dataclass(frozen=True)
class Errors:
    """Sums per diagonal, from which the gains follow."""

    pixels: np.ndarray
    reads: np.ndarray
    variance: np.ndarray
    squared_rates: np.ndarray
    losses: np.ndarray
    """A row for the model, and one for the smoother at each of `SIGMAS`."""
    unenhanced: np.ndarray
    """The reads that are written as they were read. They are among `reads`, and in no other sum."""

    @classmethod
    def total(cls, parts: Iterable["Errors"]) -> "Errors":
        """Add up the sums of several windows."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.sum(field, axis=0) for field in fields))

    def with_change(self, change: np.ndarray) -> "Errors":
        """Return the errors of a model whose loss differs from this one's by ``change``."""
        return replace(self, losses=np.vstack([self.losses[0] + change, self.losses[1:]]))

    def gains(self) -> dict[str, float]:
        """Return the gains of the model and of the smoother at its best width for each distance.

        An error smaller than its own standard error counts as that, so that in a sample too
        sparse to tell, the gain errs low. Unenhanced reads keep their noise, so their variance is
        added to every map's error. Measuring it on the folds instead would leave the figure to
        the chance of how one outlier's reads were split.
        """
        weight = ratio(self.pixels, self.reads**2)
        enhanced_reads = (self.reads - self.unenhanced).sum()
        dispersion = self.variance.sum() / enhanced_reads if enhanced_reads > 0 else 1
        unenhanced = stratum_sums(weight * dispersion * self.unenhanced)
        raw = stratum_sums(weight * self.variance) + unenhanced
        noise = SHOWN * np.sqrt(np.maximum(stratum_sums(2 * weight**2 * self.squared_rates), 0))
        noise *= dispersion
        errors = stratum_sums(weight * (self.losses + self.squared_rates))
        # Distances at which no error can be measured are left out, unless they come out raw.
        unmeasured = np.where(unenhanced > 0, raw, np.nan)
        errors = np.where(noise > 0, np.maximum(errors, noise) + unenhanced, unmeasured)
        return {"model": gain(raw, errors[0]), "smoother": gain(raw, errors[1:].min(axis=0))}


def measure(enhancer: Enhancer, window: Window) -> Errors:
    """Hold back each fold in turn, and score the model and the smoother on it.

    Over all folds, the noise of the held-back reads cancels against that of ``n^2 - variance``,
    which estimates the square of a pixel's true rate from all its reads ``n``.
    """
    losses = np.zeros((1 + len(SIGMAS), WIDTH))
    for fold in range(FOLDS):
        shown = window.without(fold)
        estimates = [enhancer.estimate(shown, 0, len(window.counts)), *_smoothed(shown)]
        losses += np.array([window.loss(rates, fold) for rates in estimates]) / FOLDS
    counts = (window.counts * window.enhanced)[:, :WIDTH].astype(float)
    squares = SHOWN**2 * ((counts**2).sum(axis=0) - window.variance)
    # Pixels are counted between all bins with reads. Counting only those that a fold's expected
    # model covers would excuse the estimate for whatever that model misses.
    pixels = outer(_has_reads(window.raw), *counts.shape).sum(axis=0)
    reads = SHOWN * window.raw[:, :WIDTH].sum(axis=0, dtype=float)
    unenhanced = reads - SHOWN * counts.sum(axis=0)
    return Errors(pixels, reads, SHOWN * window.variance, squares, losses, unenhanced)


def _has_reads(band: np.ndarray) -> np.ndarray:
    """Mask the bins of a window that hold a read, at either end."""
    rows, distances = np.nonzero(band)
    return np.isin(np.arange(len(band)), np.r_[rows, rows + distances])


def _smoothed(fitted: FittedChromosome) -> list[np.ndarray]:
    """Filter observed over expected with Gaussians, weighing pixels by their bins' coverage."""
    n_bins, width = len(fitted.expected.coverage), WIDTH + round(3 * max(SIGMAS))
    expected, decay = fitted.expected.band(n_bins)[:, :width], fitted.expected.decay[:width]
    used = np.nan_to_num(ratio(np.arange(width) >= IGNORED_DIAGONALS, decay)).astype(np.float32)
    reads, coverage = fitted.read(0, n_bins, width) * used, expected * used
    return [expected * gaussian(reads, s) / (gaussian(coverage, s) + 1e-12) for s in SIGMAS]
