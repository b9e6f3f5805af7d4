"""Run the held-back check, and fine-tuning if it is asked for, and report on them."""

import logging
import math
from typing import Any

from hicsr_plugin.enhance import adapt
from hicsr_plugin.enhance.check import SHOWN
from hicsr_plugin.enhance.model import Model
from hicsr_plugin.workflows.runner import progress_bar
from hicsr_plugin.workflows.sample import Sample

log = logging.getLogger(__name__)

LINE = (
    "Held-back check: as accurate as {model:.3g} times the reads "
    "(raw map 1, smoother {smoother:.3g})"
)
CLUMPS = "; {model:.3g} if its excess variance ({dispersion:.2f} times Poisson's) is duplicates"


def check_model(model: Model, sample: Sample, adapting: bool, seed: int) -> dict[str, Any]:
    """Log and return the gains on held-back reads. With ``adapting``, the model may change."""
    is_clumped = sample.clumping.in_pixels > 1
    # The last of these deals is the one whose folds share no noise, so it judges adapting.
    deals = [False, True] if is_clumped else [False]
    trials = [sample.trial(model, in_clumps, seed) for in_clumps in deals if sample.n_bins]
    if not trials or any(math.isnan(errors.gains()["model"]) for _, errors in trials):
        log.info("Held-back check: too few reads to measure%s", " or to adapt to" * adapting)
        return {"check": None, "adaptation": None}

    adaptation = None
    if adapting:
        windows, errors = trials[-1]
        steps = adapt.steps_for(windows)
        with progress_bar("Adapting", steps, "steps", sample.runner.progress) as bar:
            outcome = adapt.adapt(model, windows, errors, seed, bar.update)
        before, after = errors.gains()["model"], outcome.errors.gains()["model"]
        adaptation = {"kept": outcome.kept, "gain_before": before, "gain_after": after}
        verdict = "kept" if outcome.kept else "discarded"
        log.info("Adapting took the gain from %.3g to %.3g: %s", before, after, verdict)
        if outcome.kept:
            # The other deal's held-back reads have now been trained on.
            trials = [(windows, outcome.errors)]

    check: dict[str, Any] = {"raw": 1.0, **trials[0][1].gains()}
    check |= {"bins": sample.n_bins, "share_of_reads": SHOWN}
    line = LINE.format(**check)
    if is_clumped:
        check["clumps"] = {"dispersion": sample.clumping.in_pixels, **trials[-1][1].gains()}
        line += CLUMPS.format(**check["clumps"])
    log.info("%s", line)
    return {"check": check, "adaptation": adaptation}
