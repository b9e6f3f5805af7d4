"""Search a map at one bin size: its foci, each with its probability of being a loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from hicsr_plugin.call import posterior
from hicsr_plugin.call.evidence import JUNCTION, NEAR, junction_peaks, loop_peaks
from hicsr_plugin.call.loop_model import (
    CONTEXT,
    EXTRA_DIAGONALS,
    LoopModel,
    Verdict,
    loop_probabilities,
)
from hicsr_plugin.call.posterior import Labelled, fit_mixture_to_foci
from hicsr_plugin.call.search import LEAST_STORED, Job, Search
from hicsr_plugin.core.background import Dispersion
from hicsr_plugin.core.band import Pixels, band_pixels
from hicsr_plugin.core.fitted import fit_map
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.core.limits import DEFAULT_DISTANCE_BINS
from hicsr_plugin.core.sample import measure_duplication
from hicsr_plugin.io.write import compressible
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.networks.device import start_backend
from hicsr_plugin.networks.enhancer import working_width

# The network is run on stretches of about this many pixels, and of at least this many rows.
PIXELS_PER_STRETCH, SHORTEST_STRETCH = 900_000, 1024
# The memory allowed for each pixel of such a stretch.
BYTES_PER_PIXEL = 150
# Labels are sampled in parts of this size, which fit in a processor's cache.
PIXELS_PER_PART = 250_000
# Beyond this many reads for each contact, favourable odds are discounted. In a library of a few
# cells, the copies of one read spread over neighbouring pixels and look like a loop. Chosen on
# simulated maps.
HEAVY_DUPLICATION = 3.0

PLACE = [("bin1", np.int64), ("bin2", np.int64), ("log_odds", float)]
FIGURES = [(name, float) for name in ("pvalue", "observed", "expected", "posterior")]


@dataclass(frozen=True)
class Level:
    """What the search at one bin size found. Places are genome-wide ``bin1`` and ``bin2``."""

    job: Job
    search: Search
    fit: Fit | None
    tried: list[Fit]
    dispersion: Dispersion
    reads_per_contact: float
    n_bins: int
    """The number of bins that were tested."""
    foci: pd.DataFrame
    junctions: pd.DataFrame


class _Scan(NamedTuple):
    """For some rows: their foci and junctions, their probabilities, and the bins tested."""

    foci: np.ndarray
    junctions: np.ndarray
    pixels: Pixels
    n_bins: int


def search_level(
    job: Job, model: LoopModel, store: Callable[[Pixels], None] | None = None
) -> Level:
    """Find the foci and the junctions, and hand each pixel's probability of signal to ``store``."""
    runner, distance = job.runner, job.distances[-1]
    start_keras = partial(start_backend, 1, runner.workers, model.device)
    width = working_width(distance + posterior.EXTRA_DIAGONALS)
    chromosomes = fit_map(job.source, list(job.spans), width, runner, start_keras, job.circular)
    # Bright bins would set the mixture and the table of biases alone, so the fit leaves them out.
    search = Search.of(job, chromosomes)
    unit = measure_duplication(chromosomes, runner).overall
    dispersion, fit, tried = fit_mixture_to_foci(job, search)
    search = search.with_bright_bins(chromosomes, unit)

    foci, junctions, n_bins = [np.zeros(0, PLACE + FIGURES)], [np.zeros(0, PLACE)], 0
    if fit:
        scanner = _Scanner(search, dispersion, fit, model)
        stretches = search.stretches(stretch_length(distance))
        for _, scans in runner.map_units("Searching", scanner.scan, stretches):
            for scan in scans:
                if store:
                    store(scan.pixels)
                foci.append(scan.foci)
                junctions.append(scan.junctions)
                n_bins += scan.n_bins
    loops, joins = (pd.DataFrame(np.concatenate(parts)) for parts in (foci, junctions))
    log_odds = model.log_odds(loops)
    log_odds = np.minimum(log_odds, log_odds * min(HEAVY_DUPLICATION / unit, 1) ** 3)
    loops["probability"] = loop_probabilities(log_odds, n_bins)
    joins["probability"] = expit(joins["log_odds"])
    return Level(job, search, fit, tried, dispersion, unit, n_bins, loops, joins)


def stretch_length(distance: int) -> int:
    """Return how many rows to judge at once, so that their context costs little beside them."""
    return max(PIXELS_PER_STRETCH // max(distance, DEFAULT_DISTANCE_BINS), SHORTEST_STRETCH)


def memory(distance: int) -> float:
    """Return the bytes that each thread needs. The network takes most of them."""
    return BYTES_PER_PIXEL * (stretch_length(distance) + 2 * CONTEXT) * (distance + EXTRA_DIAGONALS)


@dataclass(frozen=True)
class _Scanner:
    """All that a thread, or a worker of a cluster, needs in order to search stretches."""

    search: Search
    dispersion: Dispersion
    fit: Fit
    model: LoopModel

    def scan(self, stretches: list[Stretch]) -> list[list[_Scan]]:
        """Run the network on the stretches together, and then the mixture on each in parts."""
        search, scans = self.search, {}
        tiles = [(search.chromosomes[one.chromosome], one) for one in stretches]
        rows_per_part = PIXELS_PER_PART // search.distances.stop
        for index, verdict in self.model.verdicts(
            tiles, search.distances[-1], search.design.bin_size
        ):
            fitted, stretch = tiles[index]
            loops = _places(verdict, loop_peaks, NEAR, stretch.chromosome)
            junctions = _places(verdict, junction_peaks, JUNCTION, stretch.chromosome)
            scans[index] = [
                self._scan_part(part, self._within(part, loops), self._within(part, junctions))
                for part in stretch.split(rows_per_part)
                if fitted.is_covered(part)
            ]
        return [scans[index] for index in range(len(stretches))]

    def _within(self, part: Stretch, places: np.ndarray) -> np.ndarray:
        """Keep the places in these rows that are searched."""
        span, distances = self.search.spans[part.chromosome], self.search.distances
        first, second = places["bin1"], places["bin2"]
        kept = (first >= part.offset) & (first < part.offset + part.n_bins)
        kept &= (second - first >= distances.start) & (second - first < distances.stop)
        return places[kept & (second < span.offset + span.n_bins)]

    def _scan_part(self, part: Stretch, peaks: np.ndarray, junctions: np.ndarray) -> _Scan:
        labelled = Labelled.of(self.search, part, self.dispersion, self.fit.means)
        figures = labelled.describe(peaks["bin1"] - part.offset, peaks["bin2"] - peaks["bin1"])
        foci = np.zeros(len(peaks), PLACE + FIGURES)
        for name, _ in PLACE + FIGURES:
            foci[name] = figures[name] if name in figures else peaks[name]
        signal = labelled.signal(self.fit.is_signal)
        signal *= self.search.inside(part, signal.shape[1]) & (signal >= LEAST_STORED)
        coverage = self.search.chromosomes[part.chromosome].expected.coverage
        n_bins = np.count_nonzero(coverage[part.start : part.stop])
        # The network can expect a loop from its anchors alone, but the reads must show one.
        foci = foci[foci["observed"] > foci["expected"]]
        return _Scan(foci, junctions, band_pixels(compressible(signal), part.offset), int(n_bins))


def _places(
    verdict: Verdict,
    find: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    output: int,
    chromosome: Chromosome,
) -> np.ndarray:
    """Return a `PLACE` for each peak that ``find`` sees, with the log odds of this output."""
    rows, distances = find(verdict.log_odds, verdict.present)
    places = np.zeros(len(rows), PLACE)
    places["bin1"] = chromosome.offset + verdict.first_row + rows
    places["bin2"] = places["bin1"] + distances
    places["log_odds"] = verdict.log_odds[rows, distances, output]
    return places
