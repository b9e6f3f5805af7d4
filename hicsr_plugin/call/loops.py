"""Search a map for loops: foci above their local background."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from hicsr_plugin.call.design import PixelBlock
from hicsr_plugin.call.foci import (
    EXTRA_DIAGONALS,
    FOCUS,
    HALO,
    against_background,
    find_candidates,
    read_with_halo,
    sample_dispersion,
)
from hicsr_plugin.call.loop_model import (
    LEAST_LOG_ODDS,
    LOOP_ENHANCER,
    LoopModel,
    context_inputs,
    loop_probabilities,
)
from hicsr_plugin.call.search import LEAST_STORED, Findings, Job, Search, fit_to_sample
from hicsr_plugin.call.table import LEAST_LISTED, q_values
from hicsr_plugin.core.background import Dispersion, Duplication, LocalBackground
from hicsr_plugin.core.band import Pixels, band_pixels
from hicsr_plugin.core.fitted import FittedChromosome, fit_map
from hicsr_plugin.core.genome import Stretch, spread
from hicsr_plugin.core.limits import SHORTEST_LOOP, distance_in_bins
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.core.sample import measure_duplication
from hicsr_plugin.io.write import compressible
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.mixture.settings import Settings
from hicsr_plugin.networks.device import start_backend
from hicsr_plugin.networks.enhancer import Enhancer, stretch_length, stretch_memory, working_width
from hicsr_plugin.networks.files import ModelFile

SAMPLE_PIXELS = 24_000
# Dispersion is measured on stretches of this many bins, with about this many pixels in all.
DISPERSION_BINS, DISPERSION_PIXELS = 128, 400_000
# A stretch is searched in parts of this size, which fit in a processor's cache.
PIXELS_PER_PART = 250_000
# This many bins are put between chromosomes, so that foci on two of them share no anchor.
CHROMOSOME_GAP = 100
# Where a file ends at some distance, a domain's corner just inside it lacks its far side and looks
# like a focus. So no focus is taken within this many diagonals of that distance.
CUT_OFF_MARGIN = 8
# Odds are discounted above this many reads for each contact. Chosen on pooled mouse zygotes.
HEAVY_DUPLICATION = 1.5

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


class _Scan(NamedTuple):
    """For some rows: their foci, the probabilities to store, and how many bins were tested."""

    foci: np.ndarray
    pixels: Pixels
    n_bins: int


def find_loops(job: Job, store: Callable[[Pixels], None]) -> Findings:
    """Find the loops, and hand each pixel's probability of being signal to ``store``."""
    runner, width = job.runner, job.distances.stop + EXTRA_DIAGONALS
    start_keras = partial(start_backend, 1, runner.workers, job.options.device)
    chromosomes = fit_map(
        job.source, list(job.spans), working_width(width - 1), runner, start_keras, job.circular
    )
    search = Search.of(job, chromosomes)

    duplication = measure_duplication(chromosomes, runner)
    dispersion = sample_dispersion(_background_sample(search, width, runner))
    read = partial(_read_block, search, dispersion)
    fit, tried = fit_to_sample(search, read, SAMPLE_PIXELS, _mixture_settings(job), runner)

    model, parts, n_bins = LoopModel.read(), [np.zeros(0, FOCUS)], 0
    if fit:
        scanner = _Scanner(
            search, dispersion, duplication, fit, ModelFile.read(LOOP_ENHANCER).load(), model
        )
        stretches = search.stretches(stretch_length(width - 1))
        for _, scans in runner.map_units("Searching", scanner.scan, stretches):
            for scan in scans:
                store(scan.pixels)
                parts.append(scan.foci)
                n_bins += scan.n_bins

    foci = _with_probabilities(np.concatenate(parts), n_bins, search, model, duplication)
    loops = foci[(foci["qvalue"] <= job.options.fdr) & (foci["probability"] >= LEAST_LISTED)]
    record = {
        "searched_bins": n_bins,
        "dispersion": vars(dispersion),
        "reads_per_contact": duplication.overall,
    }
    return Findings(search, fit, tried, lambda: [loops], record)


def distances(bin_size: int, spans: list[Stretch], max_distance: int | None) -> range:
    """Return the diagonals to search, or refuse a ``max_distance`` that is out of bounds."""
    chromosomes = [span.chromosome for span in spans]
    return range(
        SHORTEST_LOOP, distance_in_bins(bin_size, chromosomes, max_distance, SHORTEST_LOOP) + 1
    )


def memory(distance: int) -> float:
    """Return the bytes that each thread needs. The enhancer takes most of them."""
    return stretch_memory(distance + EXTRA_DIAGONALS)


def _mixture_settings(job: Job) -> Settings:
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


def _background_sample(search: Search, width: int, runner: Runner) -> list[LocalBackground]:
    """Read short stretches from all over the map, on which to measure how counts vary."""

    def read(stretch: Stretch) -> LocalBackground:
        return read_with_halo(search.chromosomes[stretch.chromosome], stretch, width)

    stretches = spread(search.stretches(DISPERSION_BINS), DISPERSION_PIXELS // width)
    return [local for _, local in runner.local.map("Sampling", read, stretches)]


def _read_block(search: Search, dispersion: Dispersion, stretch: Stretch, width: int) -> PixelBlock:
    """Read a stretch's own rows against their local background."""
    width = min(search.distances.stop, width) + EXTRA_DIAGONALS
    local = read_with_halo(search.chromosomes[stretch.chromosome], stretch, width)
    whole = against_background(local, dispersion, stretch.offset)
    own = whole.part(slice(HALO, -HALO), slice(0, None))
    return replace(own, baseline=own.baseline * search.inside(stretch, own.baseline.shape[1]))


@dataclass(frozen=True)
class _Scanner:
    """All that a thread, or a worker of a cluster, needs in order to search stretches."""

    search: Search
    dispersion: Dispersion
    duplication: Duplication
    fit: Fit
    enhancer: Enhancer
    model: LoopModel

    def scan(self, stretches: list[Stretch]) -> list[list[_Scan]]:
        """Enhance the stretches together, and then search each one in parts."""
        requests = [(self._fitted(one), one.start - HALO, one.stop + HALO) for one in stretches]
        rows_per_part = PIXELS_PER_PART // (self.search.distances.stop + EXTRA_DIAGONALS)
        return [
            [
                self._scan_part(part, rates[part.start - stretch.start :][: part.n_bins + 2 * HALO])
                for part in stretch.split(rows_per_part)
                if self._fitted(part).is_covered(part)
            ]
            for stretch, rates in zip(stretches, self.enhancer.estimate_all(requests), strict=True)
        ]

    def _fitted(self, stretch: Stretch) -> FittedChromosome:
        fitted = self.search.chromosomes[stretch.chromosome]
        return replace(fitted, reads_per_contact=self.duplication.overall)

    def _scan_part(self, stretch: Stretch, rates: np.ndarray) -> _Scan:
        search, fitted = self.search, self._fitted(stretch)
        width = min(search.distances.stop, stretch.chromosome.n_bins) + EXTRA_DIAGONALS
        key = search.random_key(f"labels of {stretch.chromosome.name}")
        foci, shapes, probabilities, tested = find_candidates(
            fitted, stretch, rates[:, :width], self.dispersion, search.design, self.fit.means, key
        )
        foci["log_odds"] = self.model.shape.log_odds(shapes)

        tested = tested & search.inside(stretch, tested.shape[1])
        kept = tested[foci["bin"], foci["distance"]] & (foci["log_odds"] >= LEAST_LOG_ODDS)
        kept &= fitted.expected.decay[foci["distance"] + CUT_OFF_MARGIN] > 0
        foci["bin"] += stretch.offset
        signal = probabilities[self.fit.is_signal].sum(axis=0)
        stored = compressible(np.minimum(signal, 1) * (tested & (signal >= LEAST_STORED)))
        return _Scan(foci[kept], band_pixels(stored, stretch.offset), int(tested.any(axis=1).sum()))


def _with_probabilities(
    foci: np.ndarray, n_bins: int, search: Search, model: LoopModel, duplication: Duplication
) -> pd.DataFrame:
    """Weigh all the map's foci together, and give each its probability and its q-value."""
    apart, offsets = foci.copy(), [chromosome.offset for chromosome in search.spans]
    apart["bin"] += CHROMOSOME_GAP * np.searchsorted(offsets, foci["bin"], "right")
    log_odds = model.context.log_odds(context_inputs(apart, n_bins))
    if duplication.overall > HEAVY_DUPLICATION:
        # In single-cell libraries the copies of a read spread over neighbouring pixels and look
        # like a focus. Favourable odds are divided by the reads for each contact, and again by
        # how far the copies spread, which is overall / in_pixels.
        log_odds = np.minimum(log_odds, log_odds * duplication.in_pixels / duplication.overall**2)
    table = pd.DataFrame(foci).assign(bin1=foci["bin"], bin2=foci["bin"] + foci["distance"])
    table["probability"] = loop_probabilities(log_odds, n_bins)
    return table.assign(qvalue=q_values(table["probability"].to_numpy()))
