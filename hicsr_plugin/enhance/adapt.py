"""Fine-tune an enhancer on the map that it is about to enhance."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from hicsr_plugin.core.runner import prefetched, progress_bar
from hicsr_plugin.enhance.check import FOLDS, Trial, Window
from hicsr_plugin.networks.enhancer import Enhancer
from hicsr_plugin.networks.examples import Examples, Piece, TrainingSet

log = logging.getLogger(__name__)

ADAPTING_SAMPLE_BINS = 16_000
BATCH_SIZE, RATE = 4, 3e-4
# The number of steps grows with the map, as longer training on a small one memorises its noise.
BINS_PER_STEP, STEP_LIMITS = 8, (30, 600)
# Simulated windows keep the network from forgetting what this map has too few reads to teach.
SIMULATED_SHARE = 0.25
# Each input holds at least this share of the map's reads, so that it resembles the map itself.
LEAST_KEPT = 0.3
# A smaller rise in gain than this can be chance.
LEAST_IMPROVEMENT = 1.03
# Fine-tuning never sees this fold, which then decides whether to keep the result.
TEST_FOLD = FOLDS - 1


def adapt_enhancer(
    enhancer: Enhancer, trials: list[Trial], seed: int, progress: bool
) -> tuple[list[Trial], dict[str, Any]]:
    """Fine-tune in place, and undo that unless held-back reads are then predicted better.

    Returns the trials that hold for the enhancer as it is left, and the record of what happened.
    """
    # Only in the last trial do the folds share no copies of a read.
    windows, errors = trials[-1]
    original, loss = enhancer.generator.get_weights(), _loss(enhancer, windows)
    _fine_tune(enhancer, windows, seed, progress)
    adapted = errors.with_change(_loss(enhancer, windows) - loss)

    before, after = errors.gains()["model"], adapted.gains()["model"]
    kept = after > LEAST_IMPROVEMENT * before
    verdict = "kept" if kept else "discarded"
    log.info("Adapting took the gain from %.3g to %.3g: %s", before, after, verdict)
    if kept:
        # The held-back reads of any other trial have now been trained on, so it no longer holds.
        trials = [Trial(windows, adapted)]
    else:
        enhancer.generator.set_weights(original)
    return trials, {"kept": kept, "gain_before": before, "gain_after": after}


def _fine_tune(enhancer: Enhancer, windows: Sequence[Window], seed: int, progress: bool) -> None:
    from hicsr_plugin.networks.objective import learning_rate_share, likelihood_objective

    pieces = [Piece(window.counts - window.folds[TEST_FOLD]) for window in windows]
    training = TrainingSet.from_maps([pieces], factors=[1])
    if not training.pieces:
        return
    examples = Examples(training, BATCH_SIZE, SIMULATED_SHARE, seed, LEAST_KEPT)
    steps = int(np.clip(sum(len(w.counts) for w in windows) // BINS_PER_STEP, *STEP_LIMITS))
    objective = likelihood_objective(enhancer.generator)
    with progress_bar("Adapting", steps, "steps", progress) as bar:
        for step, batch in enumerate(prefetched(examples.draw, range(steps), 1)):
            objective.step(batch, RATE * learning_rate_share(step, steps))
            bar.update()


def _loss(enhancer: Enhancer, windows: Sequence[Window]) -> np.ndarray:
    rates = (enhancer.estimate(w.without(TEST_FOLD), 0, len(w.counts)) for w in windows)
    return np.sum([w.loss(r, TEST_FOLD) for w, r in zip(windows, rates, strict=True)], axis=0)
