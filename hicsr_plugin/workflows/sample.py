"""A bounded sample of the map to enhance, which shows how its reads clump and tests a model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hicsr_plugin.call.background import Landscape, survey
from hicsr_plugin.call.dispersion import fit_clumping
from hicsr_plugin.enhance.check import Errors, Window, measure
from hicsr_plugin.enhance.corpus import FEWEST_BINS, WINDOW_WIDTH
from hicsr_plugin.enhance.model import Model
from hicsr_plugin.enhance.subject import Subject
from hicsr_plugin.maps.band import crop
from hicsr_plugin.maps.expected import fit_band
from hicsr_plugin.maps.source import Chromosome
from hicsr_plugin.maps.stretch import Stretch, spread
from hicsr_plugin.workflows.runner import Runner

WINDOW_BINS = 640
SAMPLE_BINS, ADAPTING_SAMPLE_BINS = 2600, 16_000


class Sample:
    """Windows spread over the subjects. ``subjects`` are those, told how their reads clump."""

    def __init__(
        self, subjects: Mapping[Chromosome, Subject], adapting: bool, runner: Runner
    ) -> None:
        """Read the windows: more of them if the model is to be adapted."""

        def read(stretch: Stretch) -> tuple[np.ndarray, Landscape]:
            rows = subjects[stretch.chromosome].read(stretch.start, stretch.stop, WINDOW_WIDTH)
            counts = crop(rows, 0, stretch.n_bins)
            return counts, survey(counts, fit_band(counts).band(stretch.n_bins))

        stretches = spread(_candidates(subjects), ADAPTING_SAMPLE_BINS if adapting else SAMPLE_BINS)
        windows = dict(runner.map("Sampling", read, stretches))
        self.runner = runner
        self._counts = {stretch: counts for stretch, (counts, _) in windows.items()}
        self.n_bins = sum(stretch.n_bins for stretch in stretches)
        self.clumping = fit_clumping(land for _, land in windows.values())
        self.subjects = {
            chromosome: replace(subject, reads_per_contact=self.clumping.overall)
            for chromosome, subject in subjects.items()
        }

    def trial(self, model: Model, in_clumps: bool, seed: int) -> tuple[list[Window], Errors]:
        """Deal the reads into folds, singly or in clumps, and measure the model on them."""

        def work(stretch: Stretch) -> tuple[Window, Errors]:
            counts = self._counts[stretch]
            rng = np.random.default_rng([seed, stretch.start, *stretch.chromosome.name.encode()])
            subject, sizes = self.subjects[stretch.chromosome], None
            if in_clumps:
                mean = model.estimate(subject.thinned(counts, 1), 0, len(counts))
                sizes = np.where(mean > 0, mean, 1) / (self.clumping.in_pixels - 1)
            window = Window.deal(subject, counts, rng, sizes)
            return window, measure(model, window)

        results = [result for _, result in self.runner.map("Checking", work, list(self._counts))]
        return [window for window, _ in results], Errors.total(errors for _, errors in results)


def _candidates(subjects: Mapping[Chromosome, Subject]) -> list[Stretch]:
    """Cut the part of each chromosome that holds reads into windows of equal length."""
    windows = []
    for chromosome, subject in subjects.items():
        covered = np.flatnonzero(subject.expected.coverage)
        if len(covered) < FEWEST_BINS:
            continue
        span = covered[-1] + 1 - covered[0]
        edges = np.linspace(covered[0], covered[-1] + 1, -(-span // WINDOW_BINS) + 1).astype(int)
        filled = np.diff(np.searchsorted(covered, edges)) >= FEWEST_BINS
        pairs = zip(edges[:-1][filled].tolist(), edges[1:][filled].tolist(), strict=True)
        windows += [Stretch(chromosome, start, stop) for start, stop in pairs]
    return windows
