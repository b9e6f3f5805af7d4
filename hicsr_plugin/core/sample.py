"""A bounded sample of a map's windows, and how duplicated their reads are."""

from collections.abc import Mapping

import numpy as np

from hicsr_plugin.core.background import (
    Duplication,
    LocalBackground,
    fit_duplication,
    local_background,
)
from hicsr_plugin.core.band import crop
from hicsr_plugin.core.expected import fit_band
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.genome import Chromosome, Stretch, spread
from hicsr_plugin.core.limits import FEWEST_MODELLED
from hicsr_plugin.core.runner import Runner

WINDOW_BINS, WINDOW_WIDTH = 640, 208
# A window needs this many bins with reads.
FEWEST_BINS = 30
SAMPLE_BINS = 2600


def read_windows(
    chromosomes: Mapping[Chromosome, FittedChromosome],
    n_bins: int = SAMPLE_BINS,
    fewest_bins: int = FEWEST_BINS,
) -> dict[Stretch, np.ndarray]:
    """Read windows from all over these chromosomes, about ``n_bins`` in all, each as a band."""
    windows = {}
    for one in spread(_candidates(chromosomes, fewest_bins), n_bins):
        rows = chromosomes[one.chromosome].read(one.start, one.stop, WINDOW_WIDTH)
        windows[one] = crop(rows, 0, one.n_bins)
    return windows


def measure_duplication(
    chromosomes: Mapping[Chromosome, FittedChromosome], runner: Runner
) -> Duplication:
    """Measure the reads that one contact leaves. Every command uses this one estimate."""
    # Short contigs are used only in a map that has nothing longer.
    windows = read_windows(chromosomes) or read_windows(chromosomes, fewest_bins=FEWEST_MODELLED)

    def background(stretch: Stretch) -> LocalBackground:
        counts = windows[stretch]
        return local_background(counts, fit_band(counts).band(len(counts)))

    results = runner.local.map("Sampling", background, list(windows))
    return fit_duplication(local for _, local in results)


def _candidates(
    chromosomes: Mapping[Chromosome, FittedChromosome], fewest_bins: int
) -> list[Stretch]:
    """Cut the part of each chromosome that holds reads into windows of equal length."""
    windows = []
    for chromosome, fitted in chromosomes.items():
        covered = np.flatnonzero(fitted.expected.coverage)
        if len(covered) < fewest_bins:
            continue
        span = covered[-1] + 1 - covered[0]
        edges = np.linspace(covered[0], covered[-1] + 1, -(-span // WINDOW_BINS) + 1).astype(int)
        filled = np.diff(np.searchsorted(covered, edges)) >= fewest_bins
        pairs = zip(edges[:-1][filled].tolist(), edges[1:][filled].tolist(), strict=True)
        windows += [Stretch(chromosome, start, stop) for start, stop in pairs]
    return windows
