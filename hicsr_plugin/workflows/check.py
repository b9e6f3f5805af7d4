"""Run the held-back check, and fine-tuning if it is asked for, on a bounded sample of a map."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hicsr_plugin.call.background import Landscape, survey
from hicsr_plugin.call.dispersion import fit_clumping
from hicsr_plugin.enhance import adapt
from hicsr_plugin.enhance.check import SHOWN, Errors, Window, measure
from hicsr_plugin.enhance.corpus import FEWEST_BINS, WINDOW_WIDTH
from hicsr_plugin.enhance.model import Model, Subject
from hicsr_plugin.maps.band import crop
from hicsr_plugin.maps.expected import fit_band
from hicsr_plugin.maps.source import Chromosome
from hicsr_plugin.maps.stretch import Stretch, spread
from hicsr_plugin.workflows.runner import Runner, progress_bar

log = logging.getLogger(__name__)

WINDOW_BINS = 640
SAMPLE_BINS, ADAPTING_SAMPLE_BINS = 2600, 16_000
LINE = (
    "Held-back check: as accurate as {model:.3g} times the reads "
    "(raw map 1, smoother {smoother:.3g})"
)
CLUMPS = "; {model:.3g} if its excess variance ({dispersion:.2f} times Poisson's) is duplicates"


def check_model(
    model: Model, subjects: Mapping[Chromosome, Subject], adapting: bool, seed: int, runner: Runner
) -> dict[str, Any]:
    """Log and return the gains on held-back reads. With ``adapting``, the model may change."""
    stretches = spread(_candidates(subjects), ADAPTING_SAMPLE_BINS if adapting else SAMPLE_BINS)
    sample = _Sample(subjects, stretches, seed, runner)
    # The last of these deals is the one whose folds share no noise, so it judges adapting.
    trials = [sample.trial(model, in_clumps) for in_clumps in sample.deals()]
    if not trials or math.isnan(trials[0][1].gains()["model"]):
        log.info("Held-back check: too few reads to measure%s", " or to adapt to" * adapting)
        return {"check": None, "adaptation": None}

    adaptation = None
    if adapting:
        windows = trials[-1][0]
        with progress_bar("Adapting", adapt.steps_for(windows), "steps", runner.progress) as bar:
            outcome = adapt.adapt(model, *trials[-1], seed, bar.update)
        before, after = (errors.gains()["model"] for errors in (trials[-1][1], outcome.errors))
        adaptation = {"kept": outcome.kept, "gain_before": before, "gain_after": after}
        verdict = "kept" if outcome.kept else "discarded"
        log.info("Adapting took the gain from %.3g to %.3g: %s", before, after, verdict)
        if outcome.kept:
            # The other deal's held-back reads have now been trained on.
            trials = [(windows, outcome.errors)]

    check: dict[str, Any] = {"raw": 1.0, **trials[0][1].gains()}
    check |= {"bins": sum(stretch.n_bins for stretch in stretches), "share_of_reads": SHOWN}
    if sample.clumping > 1:
        check["clumps"] = {"dispersion": sample.clumping, **trials[-1][1].gains()}
    log.info(
        "%s%s", LINE.format(**check), CLUMPS.format(**check["clumps"]) if "clumps" in check else ""
    )
    return {"check": check, "adaptation": adaptation}


class _Sample:
    """Windows of a map, and how far their reads come in clumps."""

    def __init__(
        self,
        subjects: Mapping[Chromosome, Subject],
        stretches: list[Stretch],
        seed: int,
        runner: Runner,
    ) -> None:
        self._subjects, self._seed, self._runner = subjects, seed, runner
        self._read = dict(runner.map("Sampling", self._survey, stretches))
        self.clumping = fit_clumping((land, land.surround > 0) for _, land in self._read.values())

    def deals(self) -> list[bool]:
        return [False] * bool(self._read) + [True] * (self.clumping > 1)

    def trial(self, model: Model, in_clumps: bool) -> tuple[list[Window], Errors]:
        def work(stretch: Stretch) -> tuple[Window, Errors]:
            counts, land = self._read[stretch]
            rng = np.random.default_rng(
                [self._seed, stretch.start, *stretch.chromosome.name.encode()]
            )
            mean = np.where(land.surround > 0, land.surround, counts + 1)
            sizes = mean / (self.clumping - 1) if in_clumps else None
            window = Window.deal(self._subjects[stretch.chromosome], counts, rng, sizes)
            return window, measure(model, window)

        results = [result for _, result in self._runner.map("Checking", work, list(self._read))]
        return [window for window, _ in results], Errors.total(errors for _, errors in results)

    def _survey(self, stretch: Stretch) -> tuple[np.ndarray, Landscape]:
        rows = self._subjects[stretch.chromosome].read(stretch.start, stretch.stop, WINDOW_WIDTH)
        counts = crop(rows, 0, stretch.n_bins)
        return counts, survey(counts, fit_band(counts).band(stretch.n_bins))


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
