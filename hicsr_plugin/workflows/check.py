"""Run the held-back check, and fine-tuning if it is asked for, on a bounded sample of a map."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hicsr_plugin.enhance import adapt
from hicsr_plugin.enhance.check import SHOWN, Errors, Window, measure
from hicsr_plugin.enhance.corpus import FEWEST_BINS, WINDOW_WIDTH
from hicsr_plugin.enhance.model import Model, Subject
from hicsr_plugin.maps.band import crop
from hicsr_plugin.maps.source import Chromosome
from hicsr_plugin.maps.stretch import Stretch, spread
from hicsr_plugin.workflows.runner import Runner, progress_bar

log = logging.getLogger(__name__)

WINDOW_BINS = 640
SAMPLE_BINS, ADAPTING_SAMPLE_BINS = 2600, 16_000


def check_model(
    model: Model, subjects: Mapping[Chromosome, Subject], adapting: bool, seed: int, runner: Runner
) -> dict[str, Any]:
    """Log and return the gains on held-back reads. With ``adapting``, the model may change."""

    def work(stretch: Stretch) -> tuple[Window, Errors]:
        subject = subjects[stretch.chromosome]
        counts = crop(subject.read(stretch.start, stretch.stop, WINDOW_WIDTH), 0, stretch.n_bins)
        rng = np.random.default_rng([seed, stretch.start, *stretch.chromosome.name.encode()])
        window = Window.deal(subject, counts, rng)
        return window, measure(model, window)

    sample = spread(_candidates(subjects), ADAPTING_SAMPLE_BINS if adapting else SAMPLE_BINS)
    results = [result for _, result in runner.map("Checking", work, sample)]
    errors = Errors.total(errors for _, errors in results) if results else None
    if errors is None or math.isnan(errors.gains()["model"]):
        log.info("Held-back check: too few reads to measure" + " or to adapt to" * adapting)
        return {"check": None, "adaptation": None}

    adaptation = None
    if adapting:
        windows = [window for window, _ in results]
        with progress_bar("Adapting", adapt.steps_for(windows), "steps", runner.progress) as bar:
            outcome = adapt.adapt(model, windows, errors, seed, bar.update)
        before, after = errors.gains()["model"], outcome.errors.gains()["model"]
        adaptation = {"kept": outcome.kept, "gain_before": before, "gain_after": after}
        verdict = "kept" if outcome.kept else "discarded"
        log.info("Adapting took the gain from %.3g to %.3g: %s", before, after, verdict)
        errors = outcome.errors if outcome.kept else errors

    gains = errors.gains()
    log.info(
        "Held-back check: as accurate as %.3g times the reads (raw map 1, smoother %.3g)",
        gains["model"],
        gains["smoother"],
    )
    check = {"raw": 1.0, **gains, "bins": sum(s.n_bins for s in sample), "share_of_reads": SHOWN}
    return {"check": check, "adaptation": adaptation}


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
