"""Fine-tune a model on the map that it is about to enhance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin.enhance.check import FOLDS, Errors, Window
from hicsr_plugin.enhance.corpus import Corpus, Piece
from hicsr_plugin.enhance.examples import Examples
from hicsr_plugin.enhance.model import Model
from hicsr_plugin.prefetch import prefetched

BATCH_SIZE, RATE = 4, 3e-4
# Longer training on a small map only memorises its noise.
BINS_PER_STEP, STEP_LIMITS = 8, (30, 600)
# Simulated windows keep the model from forgetting what this map has too few reads to teach.
SIMULATED_SHARE = 0.25
LEAST_KEPT = 0.3
# A smaller rise in gain than this can be chance.
LEAST_IMPROVEMENT = 1.03
# The fold that fine-tuning never sees.
JUDGING_FOLD = FOLDS - 1


@dataclass(frozen=True)
class Adaptation:
    """Whether the fine-tuned weights were kept, and their errors whether or not."""

    kept: bool
    errors: Errors


def steps_for(windows: Sequence[Window]) -> int:
    """Return how many steps `adapt` takes on these windows."""
    return int(np.clip(sum(len(w.counts) for w in windows) // BINS_PER_STEP, *STEP_LIMITS))


def adapt(
    model: Model, windows: Sequence[Window], errors: Errors, seed: int, tick: Callable[[], object]
) -> Adaptation:
    """Fine-tune ``model`` in place, and undo that unless it then predicts held-back reads better.

    ``errors`` are the model's on these windows so far, and ``tick`` is called at each step.
    """
    from hicsr_plugin.enhance.likelihood import likelihood_objective, rate_share

    original, before = model.generator.get_weights(), _loss(model, windows)
    pieces = [Piece(window.counts - window.folds[JUDGING_FOLD]) for window in windows]
    corpus = Corpus.from_maps([pieces], factors=[1])
    if not corpus.pieces:
        return Adaptation(False, errors)
    examples = Examples(corpus, BATCH_SIZE, SIMULATED_SHARE, seed, LEAST_KEPT)
    objective, steps = likelihood_objective(model.generator), steps_for(windows)
    for step, batch in enumerate(prefetched(examples.draw, range(steps), 1)):
        objective.step(batch, RATE * rate_share(step, steps))
        tick()

    adapted = errors.with_change(_loss(model, windows) - before)
    kept = adapted.gains()["model"] > LEAST_IMPROVEMENT * errors.gains()["model"]
    if not kept:
        model.generator.set_weights(original)
    return Adaptation(kept, adapted)


def _loss(model: Model, windows: Sequence[Window]) -> np.ndarray:
    rates = (model.estimate(w.without(JUDGING_FOLD), 0, len(w.counts)) for w in windows)
    return np.sum([w.loss(r, JUDGING_FOLD) for w, r in zip(windows, rates, strict=True)], axis=0)
