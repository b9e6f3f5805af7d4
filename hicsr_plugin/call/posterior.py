"""The mixture's part in a search for loops: counts against their local background."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import betainc

from hicsr_plugin.call.design import PixelBlock
from hicsr_plugin.call.evidence import WEIGHTS
from hicsr_plugin.call.search import Job, Search, fit_to_sample
from hicsr_plugin.core.background import (
    BACKGROUND_REACH,
    Dispersion,
    LocalBackground,
    fit_dispersion,
)
from hicsr_plugin.core.band import patches
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.genome import Stretch, spread
from hicsr_plugin.core.limits import SHORTEST_LOOP
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.mixture.model import NOISE, Parameters, label_probabilities
from hicsr_plugin.mixture.settings import Settings

SAMPLE_PIXELS = 24_000
# Dispersion is measured on stretches of this many bins, with about this many pixels in all.
DISPERSION_BINS, DISPERSION_PIXELS = 128, 400_000
# Labels are sampled a little past the distances tested, so that a focus at the edge is whole.
LATTICE_MARGIN = 2
# The diagonals that are read beyond the last one tested.
EXTRA_DIAGONALS = 2 * BACKGROUND_REACH + LATTICE_MARGIN
# Rows that are read at each end of a stretch: enough for the background, and as many again so
# that labels do not depend on where the stretch was cut.
HALO = 2 * BACKGROUND_REACH + 2
LABEL_BURN_IN, LABEL_SWEEPS = 30, 50

# The rest were chosen on simulated maps and on the real training maps.
# The Potts interaction is fixed, as loops are too few and too faint to estimate it from.
GAMMA = 1.2
# Prior log odds that a pixel with no signal neighbours is signal. If they are higher, the Potts
# prior flips whole domains between labels.
LONE_LOG_ODDS = -4.95
# Bounds on the signal's mean over the noise's. Without them the signal would fit a few bright
# artefacts, and leave every loop as noise.
CONTRAST = (1.7, 2.1)
# The prior standard deviation of slopes. If it is larger, the signal of a shallow map can sink
# below the noise at some distances.
SLOPE_SPREAD = 0.07
# The relative error that a local background has, however many reads it rests on.
BACKGROUND_ERROR = 0.08


def fit_mixture_to_foci(job: Job, search: Search) -> tuple[Dispersion, Fit | None, list[Fit]]:
    """Measure how the counts vary, and fit the mixture to a sample of them."""
    width = search.distances.stop + EXTRA_DIAGONALS

    def read(stretch: Stretch) -> LocalBackground:
        return read_with_halo(search.chromosomes[stretch.chromosome], stretch, width)

    stretches = spread(search.stretches(DISPERSION_BINS), DISPERSION_PIXELS // width)
    sample = job.runner.local.map("Sampling", read, stretches)
    dispersion = fit_dispersion((local, _tested(local)) for _, local in sample)
    blocks = partial(_read_block, search, dispersion)
    return dispersion, *fit_to_sample(search, blocks, SAMPLE_PIXELS, _settings(job), job.runner)


@dataclass(frozen=True)
class Labelled:
    """A stretch with `HALO` rows at each end, and each pixel's probability of each component."""

    local: LocalBackground
    dispersion: Dispersion
    probabilities: np.ndarray

    @classmethod
    def of(
        cls, search: Search, stretch: Stretch, dispersion: Dispersion, parameters: Parameters
    ) -> "Labelled":
        """Sample the labels at these parameters of the mixture."""
        width = min(search.distances.stop, stretch.chromosome.n_bins) + EXTRA_DIAGONALS
        local = read_with_halo(search.chromosomes[stretch.chromosome], stretch, width)
        lattice = _against_background(local, dispersion, stretch.offset).lattice(search.design)
        key = search.random_key(f"labels of {stretch.chromosome.name}")
        planes = label_probabilities(
            lattice, parameters, LABEL_BURN_IN, LABEL_SWEEPS, key, stretch.start
        )
        return cls(local, dispersion, np.array([lattice.to_band(plane) for plane in planes]))

    def signal(self, components: np.ndarray) -> np.ndarray:
        """Return the probability of these components, in the stretch's own rows."""
        total = np.minimum(self.probabilities[components].sum(axis=0), 1)
        return (total * _tested(self.local)[:, : total.shape[1]])[HALO:-HALO]

    def describe(self, rows: np.ndarray, distances: np.ndarray) -> dict[str, np.ndarray]:
        """Return the figures of the 3 x 3 block around each of these pixels of the own rows."""
        local, place = self.local, (rows + HALO, distances)
        raised = self.probabilities[NOISE + 1 :].sum(axis=0)
        counts, means, chances = (
            patches(band, *place, 1).astype(float)
            for band in (local.counts, local.expected, raised)
        )
        weights = WEIGHTS * (means > 0)
        means *= (local.background[place] / local.expected[place])[:, None, None]
        ratio = self.dispersion.at(local.background[place])
        error = ratio / local.support[place] + BACKGROUND_ERROR**2
        return {
            "pvalue": _tail_probability(counts, means, ratio, error),
            "observed": counts.sum(axis=(1, 2)),
            "expected": means.sum(axis=(1, 2)),
            "posterior": (chances * weights).sum(axis=(1, 2)) / weights.sum(axis=(1, 2)),
        }


def read_with_halo(fitted: FittedChromosome, stretch: Stretch, width: int) -> LocalBackground:
    """Read a stretch with `HALO` rows at each end, and with its local backgrounds."""
    return fitted.read_with_background(stretch.start - HALO, stretch.stop + HALO, width)


def _settings(job: Job) -> Settings:
    """Bound the signal, and fix the Potts prior unless the user has asked otherwise."""
    return replace(
        job.settings,
        # The counts have been divided by their dispersion, which gives them Poisson's variance.
        family="poisson" if job.settings.family == "auto" else job.settings.family,
        gamma=GAMMA if job.options.gamma is None else job.settings.gamma,
        contrast=CONTRAST,
        lone_log_odds=LONE_LOG_ODDS,
        slope_spread=SLOPE_SPREAD,
        # The loop model decides whether the map has loops, so a signal is always fitted.
        may_be_noise=False,
    )


def _read_block(search: Search, dispersion: Dispersion, stretch: Stretch, width: int) -> PixelBlock:
    """Read a stretch's own rows against their local background."""
    width = min(search.distances.stop, width) + EXTRA_DIAGONALS
    local = read_with_halo(search.chromosomes[stretch.chromosome], stretch, width)
    whole = _against_background(local, dispersion, stretch.offset)
    own = whole.part(slice(HALO, -HALO), slice(0, None))
    return replace(own, baseline=own.baseline * search.inside(stretch, own.baseline.shape[1]))


def _against_background(
    local: LocalBackground, dispersion: Dispersion, first_bin: int
) -> PixelBlock:
    """Set counts against their local background. ``first_bin`` is the first after the `HALO`."""
    columns = np.s_[:, : local.counts.shape[1] - EXTRA_DIAGONALS + LATTICE_MARGIN]
    background = (local.background * _at_loop_distances(local, LATTICE_MARGIN))[columns]
    return PixelBlock(
        local.counts[columns], background, dispersion.at(background), first_bin - HALO
    )


def _tested(local: LocalBackground) -> np.ndarray:
    """Mask the covered pixels of a stretch's own rows that lie at a loop's distances."""
    mask = _at_loop_distances(local, 0)
    mask[:HALO] = mask[-HALO:] = False
    return mask


def _at_loop_distances(local: LocalBackground, margin: int) -> np.ndarray:
    distance = np.arange(local.counts.shape[1])
    inside = (distance >= SHORTEST_LOOP - margin) & (
        distance < len(distance) - EXTRA_DIAGONALS + margin
    )
    return inside & (local.background > 0)


def _tail_probability(
    counts: np.ndarray, means: np.ndarray, ratio: np.ndarray, error: np.ndarray
) -> np.ndarray:
    """Return the chance of a weighted sum of counts at least as large as the one seen.

    Rescaled so that Poisson counts would give it equal mean and variance, the sum is taken as
    negative binomial with mean ``m`` and variance ``ratio * m + error * m^2``.
    """
    tiny = 1e-12
    mean = (means * WEIGHTS).sum(axis=(1, 2)) + tiny
    scale = mean / ((means * WEIGHTS**2).sum(axis=(1, 2)) + tiny)
    total, mean = (counts * WEIGHTS).sum(axis=(1, 2)) * scale + tiny, mean * scale
    size = 1 / ((ratio - 1) / mean + error)
    return betainc(total, size, mean / (mean + size))
