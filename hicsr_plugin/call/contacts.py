"""Search a map for every pixel that is enriched over its distance and biases, as ZipHiC does."""

import logging
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import betainc, gammainc

from hicsr_plugin.call.design import Design, PixelBlock
from hicsr_plugin.call.options import CallOptions, read_spans
from hicsr_plugin.call.search import LEAST_STORED, Findings, Job, Search, fit_to_sample, searchable
from hicsr_plugin.call.table import LEAST_LISTED, q_values
from hicsr_plugin.core.band import Pixels, band_pixels
from hicsr_plugin.core.decay import wrapped
from hicsr_plugin.core.errors import InputError, StrPath
from hicsr_plugin.core.expected import IGNORED_DIAGONALS, Expected, Tally
from hicsr_plugin.core.fitted import SHORT_BINS, FittedChromosome, fit_groups, tally_map
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.core.limits import bins_within, readable_size
from hicsr_plugin.core.outliers import add_outliers
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.core.sample import measure_duplication
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.pool import open_maps, pooled
from hicsr_plugin.io.write import compressible
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.mixture.model import Lattice, label_probabilities
from hicsr_plugin.mixture.settings import FEWEST_DRAWS, Settings

log = logging.getLogger(__name__)

SAMPLE_PIXELS = 80_000
MOST_DISTANCE_BINS, MOST_PIXELS = 150_000, 2e10
# Pixels are labelled in square tiles. These overlap by a halo, so that the cuts do not show.
TILE_SIDE, HALO = 256, 16
LABEL_BURN_IN, LABEL_SWEEPS = 100, 200
PILOT_BURN_IN, PILOT_SWEEPS = 15, 15
# Pilot fits end once the reads left on the diagonals change by less than this share.
MOST_PILOTS, SETTLED = 6, 0.01
# The length of the run that compares two components with three.
TRIAL_ITERATIONS = 800
# A short chromosome with fewer reads than this shares its distance decay with others like it.
OWN_DECAY_READS = 2000
# Pixels without reads are most of a map, so they are stored only from this probability.
LEAST_STORED_EMPTY = 0.9
# Probabilities are counted in this many steps, so that q-values need no list in memory.
STEPS = 10_000
CALLS_PER_PART = 200_000
FOUND = ["bin1", "bin2", "pvalue", "observed", "expected", "probability"]

Tallies = dict[Chromosome, Tally]


def find_contacts(jobs: Sequence[Job], store: Callable[[Pixels], None]) -> Findings:
    """Find the contacts, and hand each pixel's probability of being signal to ``store``."""
    (job,) = jobs
    runner, width = job.runner, job.distances.stop
    widths = {one: min(width, max(one.n_bins, SHORT_BINS)) for one in job.spans}
    tallies, outliers = tally_map(job.source, widths, runner)
    expected = _expected(tallies, tallies, job.circular)
    chromosomes = {
        one: FittedChromosome(partial(job.source.reads, one), expected[one], outliers[one])
        for one in job.spans
    }
    weights = [one.expected.weights for one in chromosomes.values()]
    if count := sum(int((bins < 1).sum()) for bins in weights if bins is not None):
        log.info(
            "Bins not searched, as they hold over ten times their neighbours' reads: %d", count
        )
    search = Search.of(job, chromosomes)

    duplication = measure_duplication(chromosomes, runner)
    uncorrected = _Baseline(search, duplication.in_pixels, job.options.offset)
    baseline, fit, tried = _corrected_fit(uncorrected, tallies, job.settings, job)
    if fit and _needs_third_component(baseline, fit, job):
        settings = replace(job.settings, components=3)
        baseline, fit, tried = _corrected_fit(uncorrected, tallies, settings, job)

    candidates = _Candidates(job.scratch)
    if fit:
        stretches = baseline.search.stretches(TILE_SIDE)
        for _, (pixels, found) in runner.map("Labelling", partial(_scan, baseline, fit), stretches):
            store(pixels)
            candidates.add(found)
    record = {
        "offset": job.options.offset,
        "reads_per_contact": duplication.overall,
        "counts_divided_by": duplication.in_pixels * job.source.count_factor,
    }
    return Findings(
        baseline.search, fit, tried, partial(candidates.within, job.options.fdr), record
    )


def open_level(matrices: Sequence[StrPath], options: CallOptions) -> list[ContactMap]:
    """Return the sum of the maps at the one bin size that is searched for contacts."""
    return [pooled(open_maps(matrices, options.resolution))]


def distances(levels: Sequence[ContactMap], options: CallOptions) -> list[range]:
    """Return the diagonals to search, by default all but the first two, or refuse so many."""
    genome, bin_size, max_distance = levels[0].genome, levels[0].bin_size, options.max_distance
    spans = map(genome.without_padding, read_spans(genome, options).values())
    sizes = np.array([span.n_bins for span in spans], float)
    distance = max(int(sizes.max(initial=0)) - 1, IGNORED_DIAGONALS)
    if max_distance is not None:
        distance = min(distance, bins_within(bin_size, max_distance, IGNORED_DIAGONALS + 1))
    widths = np.minimum(sizes, distance)
    pixels = (sizes - widths / 2) @ widths
    if distance > MOST_DISTANCE_BINS or pixels > MOST_PIXELS:
        raise InputError(
            f"that would search {pixels:.2g} pixels ({readable_size(4 * pixels)} as a band) "
            f"up to {distance:,} bins apart, and the limits are {MOST_PIXELS:.0g} and "
            f"{MOST_DISTANCE_BINS:,}; give --maxDistance, fewer --chromosomes or larger bins"
        )
    return [range(IGNORED_DIAGONALS, distance + 1)]


def memory(distance: int) -> float:
    """Return the bytes that each thread needs, for the bands of one stretch."""
    return 30 * (TILE_SIDE + 2 * HALO) * distance


@dataclass(frozen=True)
class _Baseline:
    """Reads pixels against their expected counts, or against 1 if there is no ``offset``."""

    search: Search
    dispersion: float
    """The variance of counts over Poisson's, which they are divided by."""
    offset: bool

    def with_expected(self, expected: dict[Chromosome, Expected]) -> "_Baseline":
        """Return the baseline with other expected models."""
        models = {
            c: replace(old, expected=expected[c]) for c, old in self.search.chromosomes.items()
        }
        fitted = searchable(models, self.search.blacklisted)
        return replace(self, search=replace(self.search, chromosomes=fitted))

    def read_block(self, stretch: Stretch, width: int) -> PixelBlock:
        """Read a stretch with at most ``width`` diagonals."""
        counts = self._read(stretch, width)
        return self._block(stretch, counts, range(counts.shape[1]))

    def by_tile(
        self, step: Callable[..., list[np.ndarray]], n_bands: int, fit: Fit, stretch: Stretch
    ) -> list[np.ndarray]:
        """Return a stretch's counts, and the bands that ``step`` makes of its overlapping tiles."""
        wide = Stretch(stretch.chromosome, stretch.start - HALO, stretch.stop + HALO)
        counts = self._read(wide, self.search.distances.stop)
        width = counts.shape[1]
        bands = np.zeros((n_bands, stretch.n_bins, width), np.float32)
        for first in range(0, width, TILE_SIDE):
            diagonals = range(max(first - HALO, 0), min(first + TILE_SIDE + HALO, width))
            tile = self._block(wide, counts, diagonals)
            if tile.counts.any():
                key = self.search.random_key(f"labels of {stretch.chromosome.name} from {first}")
                made = np.array(step(tile, self.search.design, fit, key, wide.start))
                own = made[:, HALO:-HALO, min(first, HALO) :][..., :TILE_SIDE]
                bands[..., first : first + TILE_SIDE] = own
        return [counts[HALO:-HALO], *bands]

    def _read(self, stretch: Stretch, width: int) -> np.ndarray:
        """Read no further from the diagonal than the last searched bin that holds reads."""
        fitted = self.search.chromosomes[stretch.chromosome]
        span = self.search.spans[stretch.chromosome]
        last = span.start + np.flatnonzero(fitted.expected.coverage[span.start : span.stop])[-1]
        width = min(width, self.search.distances.stop, last + 1 - stretch.start)
        return fitted.read(stretch.start, stretch.stop, width)

    def _block(self, stretch: Stretch, counts: np.ndarray, diagonals: range) -> PixelBlock:
        expected = self.search.chromosomes[stretch.chromosome].expected
        baseline = expected.rows(stretch.start, stretch.stop).band(stretch.n_bins, diagonals)
        apart = wrapped(np.array(diagonals), expected.period)
        # A circle's last bin may be short, so bins across the origin can be one nearer than that.
        baseline[:, apart - (apart != diagonals) < IGNORED_DIAGONALS] = 0
        baseline *= self.search.inside(stretch, len(diagonals), diagonals.start)
        if not self.offset:
            baseline = np.sign(baseline)
        dispersion = np.broadcast_to(np.float32(self.dispersion), baseline.shape)
        counts = counts[:, diagonals.start : diagonals.stop]
        return PixelBlock(
            counts, baseline, dispersion, stretch.offset, diagonals.start, expected.period
        )


def _expected(
    tallies: Tallies, original: Tallies, circular: frozenset[Chromosome]
) -> dict[Chromosome, Expected]:
    """Fit each chromosome. Only those with too few ``original`` reads share a decay."""
    poor = [
        chromosome
        for chromosome, tally in original.items()
        if chromosome.n_bins < SHORT_BINS and tally.bin_reads.sum() < 2 * OWN_DECAY_READS
    ]
    alone = [[chromosome] for chromosome in tallies.keys() - poor]
    return fit_groups(tallies, [*alone, poor] if poor else alone, circular)


def _corrected_fit(
    baseline: _Baseline, tallies: Tallies, settings: Settings, job: Job
) -> tuple[_Baseline, Fit | None, list[Fit]]:
    """Take the signal out of the baseline with short pilot fits, and then fit in full.

    Coverage and decay that are fitted to all reads rise wherever signal is common.
    """
    runner = job.runner
    pilot = replace(settings, iterations=2 * FEWEST_DRAWS, burn_in=None, chains=2, priors=None)
    pilot = replace(pilot, components=settings.components or 2)
    after = np.concatenate([tally.diagonal_reads for tally in tallies.values()])
    for _ in range(MOST_PILOTS if baseline.offset else 0):
        fit, _ = _fit(baseline, pilot, runner, with_biases=False)
        if fit is None or len(fit.components) == 1:
            break
        left, stretches = deepcopy(tallies), baseline.search.stretches(TILE_SIDE)
        for stretch, excess in runner.map("Correcting", partial(_excess, baseline, fit), stretches):
            left[stretch.chromosome].add(excess, stretch.start, -1)
        baseline = baseline.with_expected(_expected(left, tallies, job.circular))
        before, after = after, np.concatenate([tally.diagonal_reads for tally in left.values()])
        if np.abs(after - before).sum() < SETTLED * after.sum():
            break
    return baseline, *_fit(baseline, settings, runner)


def _fit(
    baseline: _Baseline, settings: Settings, runner: Runner, with_biases: bool = True
) -> tuple[Fit | None, list[Fit]]:
    search, read = baseline.search, baseline.read_block
    return fit_to_sample(search, read, SAMPLE_PIXELS, settings, runner, with_biases=with_biases)


def _needs_third_component(baseline: _Baseline, fit: Fit, job: Job) -> bool:
    """Return whether the default two components found no signal where three do find one.

    One of the two can fit depleted patches, which leaves the other for all the rest of the map.
    """
    is_default = job.options.components is None and not job.settings.priors
    if not is_default or len(fit.components) != 2 or fit.is_raised.any():
        return False
    short = replace(job.settings, iterations=TRIAL_ITERATIONS, burn_in=None, chains=4)
    trial, _ = _fit(baseline, replace(short, components=None, most_components=3), job.runner, False)
    # Chains do not converge if they have a component that the map lacks.
    return bool(trial and trial.converged and len(trial.components) == 3 and trial.is_signal.any())


def _excess(baseline: _Baseline, fit: Fit, stretch: Stretch) -> Tally:
    """Tally the reads that pixels hold beyond the background, less those that they lack."""
    counts, share = baseline.by_tile(background_share, 1, fit, stretch)
    return Tally.of(counts.astype(np.float32) * (1 - share))


def _scan(baseline: _Baseline, fit: Fit, stretch: Stretch) -> tuple[Pixels, np.ndarray]:
    """Return the probabilities to store, and the `FOUND` rows of the pixels that may be listed."""
    counts, probability, noise = baseline.by_tile(label, 2, fit, stretch)
    add_outliers(counts, stretch.start, baseline.search.chromosomes[stretch.chromosome].outliers)
    place = np.nonzero((probability >= LEAST_LISTED) & (counts > noise))
    reads, means = counts[place], noise[place].astype(float)
    scaled = reads / baseline.dispersion, means / baseline.dispersion
    bins = stretch.offset + place[0], stretch.offset + place[0] + place[1]
    figures = p_values(*scaled, fit.means.phi[0]), reads, means, probability[place]
    kept = (probability >= LEAST_STORED_EMPTY) | ((probability >= LEAST_STORED) & (counts > 0))
    stored = band_pixels(compressible(probability * kept), stretch.offset)
    return stored, np.array([*bins, *figures], float)


def label(pixels: PixelBlock, design: Design, fit: Fit, key: int, start: int) -> list[np.ndarray]:
    """Return bands of each pixel's probability of being enriched, and of its mean if it is not.

    Regression lines can cross. A signal whose mean is under the background's is no enrichment.
    """
    lattice = pixels.lattice(design)
    planes = label_probabilities(lattice, fit.means, LABEL_BURN_IN, LABEL_SWEEPS, key, start)
    folds, background = _folds(lattice, fit)
    enriched = (planes * (folds > background))[fit.is_signal].sum(axis=0)
    return [np.minimum(lattice.to_band(enriched), 1), pixels.baseline * lattice.to_band(background)]


def background_share(
    pixels: PixelBlock, design: Design, fit: Fit, key: int, start: int
) -> list[np.ndarray]:
    """Return a band of the share of its reads that each pixel would hold as plain background.

    It is above 1 for a depleted pixel, which would otherwise lower its bins' coverage.
    """
    lattice = pixels.lattice(design)
    planes = label_probabilities(lattice, fit.means, PILOT_BURN_IN, PILOT_SWEEPS, key, start)
    folds, background = _folds(lattice, fit)
    excess = 1 - background / folds
    excess[fit.is_raised] = excess[fit.is_raised].clip(0)
    return [lattice.to_band(1 - (planes * excess).sum(axis=0))]


def p_values(counts: np.ndarray, means: np.ndarray, phi: float) -> np.ndarray:
    """Return the chance of counts at least this large, which must be positive."""
    if phi == 0:
        return gammainc(counts, means)
    return betainc(counts, 1 / phi, phi * means / (1 + phi * means))


def _folds(lattice: Lattice, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's mean over the baseline, and the average of those not raised."""
    folds, weights = lattice.folds(fit.means.beta[0]), (fit.shares + 1e-9) * ~fit.is_raised
    return folds, np.tensordot((weights / weights.sum()).astype(folds.dtype), folds, 1)


class _Candidates:
    """The pixels that may be listed. They can number many millions, so most wait on disk."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._by_step = folder, np.zeros(STEPS + 1, int)
        self._files: list[Path] = []
        self._held, self._n_held = [np.zeros((len(FOUND), 0))], 0

    def add(self, found: np.ndarray) -> None:
        np.add.at(self._by_step, _steps(found), 1)
        self._held.append(found)
        self._n_held += found.shape[1]
        if self._n_held >= CALLS_PER_PART:
            self._files.append(self._folder / f"{len(self._files)}.npy")
            np.save(self._files[-1], np.hstack(self._held))
            self._held, self._n_held = self._held[:1], 0

    def within(self, fdr: float) -> Iterator[pd.DataFrame]:
        """Yield the contacts that are listed at this false discovery rate."""
        q_by_step = q_values(np.linspace(0, 1, STEPS + 1), self._by_step)
        for found in chain(map(np.load, self._files), [np.hstack(self._held)]):
            table = pd.DataFrame(found.T, columns=FOUND).astype({"bin1": int, "bin2": int})
            table["qvalue"] = q_by_step[_steps(found)]
            yield table[table["qvalue"] <= fdr]


def _steps(found: np.ndarray) -> np.ndarray:
    return np.rint(found[FOUND.index("probability")] * STEPS).astype(int)
