"""Fit the networks that weigh foci: python -m hicsr_plugin.workflows.loop_training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from sklearn.neural_network import MLPClassifier

from hicsr_plugin.call import context, loops, scenes, shapes
from hicsr_plugin.call.background import survey
from hicsr_plugin.call.design import Design
from hicsr_plugin.call.dispersion import fit_clumping
from hicsr_plugin.call.networks import LOOP_MODEL, Network, Networks
from hicsr_plugin.enhance.backend import start_backend
from hicsr_plugin.enhance.model import Model, working_width
from hicsr_plugin.enhance.model_file import ModelFile
from hicsr_plugin.enhance.subject import Subject
from hicsr_plugin.maps.band import window
from hicsr_plugin.parallel import usable_cores
from hicsr_plugin.prefetch import prefetched
from hicsr_plugin.workflows.loop_lists import TOLERANCE_BINS

N_MAPS = 7000
SHAPE_LAYERS, CONTEXT_LAYERS = (192, 96, 64), (48, 24)
# Growing batches calm the updates, as a falling learning rate would.
BATCH_SIZES = (512, 512, 1024, 1024, 2048, 2048, 4096, 4096, 8192, 16384, 32768)


@dataclass(frozen=True)
class Example:
    """One simulated map's foci, their shapes, and which of them are loops."""

    foci: np.ndarray
    shapes: np.ndarray
    labels: np.ndarray


def example(seed: int) -> Example:
    """Search a simulated map. Each planted loop makes its nearest focus a loop."""
    rng = np.random.default_rng([seed, scenes.N_BINS])
    counts, planted = scenes.draw_scene(rng)
    width, rows = counts.shape[1], (-loops.HALO, len(counts) + loops.HALO)
    subject = Subject.from_band(np.pad(counts, ((0, 0), (0, working_width(width - 1) - width))))
    expected = subject.expected.rows(*rows).band(rows[1] - rows[0], range(width))
    land = survey(window(counts, *rows), expected)
    subject = replace(subject, reads_per_contact=fit_clumping([land]).overall)
    enhanced = window(_enhancer().estimate(subject, 0, len(counts))[:, :width], *rows)

    dispersion = loops.sample_dispersion([land])
    pixels, design = loops.view(land, dispersion, 0), Design(scenes.BIN_SIZE)
    _, raised = loops.label(pixels, design, scenes.draw_mixture(rng), seed, 0)
    foci = loops.propose(land, enhanced, raised, dispersion)
    inputs = shapes.describe(land, enhanced, foci, dispersion)
    foci["bin"] -= loops.HALO
    gaps = np.abs(np.c_[foci["bin"], foci["bin"] + foci["distance"]][:, None] - planted).max(axis=2)
    labels = np.zeros(len(foci), bool)
    if gaps.size:
        labels[gaps.argmin(axis=0)[gaps.min(axis=0) <= TOLERANCE_BINS]] = True
    return Example(foci, inputs.astype(np.float16), labels)


def fit_shape(examples: Sequence[Example]) -> Network:
    """Fit the first network."""
    return _fit([(one.shapes, one.labels) for one in examples], SHAPE_LAYERS)


def fit_context(examples: Sequence[Example], shape: Network) -> Network:
    """Fit the second network, to each whole map and to a short piece of it."""
    rng, cases = np.random.default_rng(0), []
    for one in examples:
        foci = one.foci.copy()
        foci["log_odds"] = shape.log_odds(one.shapes)
        for length in (scenes.N_BINS, int(np.exp(rng.uniform(np.log(40), np.log(1000))))):
            place = foci["bin"] - rng.integers(scenes.N_BINS - length + 1)
            keep = (place >= 0) & (place < length) & (foci["log_odds"] >= context.LEAST_LOG_ODDS)
            cases.append((context.describe(foci[keep], length), one.labels[keep]))
    return _fit(cases, CONTEXT_LAYERS)


def main() -> None:
    """Simulate the maps, and replace the shipped networks."""
    examples = list(prefetched(example, range(N_MAPS), usable_cores()))
    shape, labels = fit_shape(examples), np.concatenate([one.labels for one in examples])
    header = {"maps": N_MAPS, "foci": len(labels), "loops": int(labels.sum())}
    Networks(shape, fit_context(examples, shape)).write(LOOP_MODEL, header)


def _fit(cases: Sequence[tuple[np.ndarray, np.ndarray]], layers: tuple[int, ...]) -> Network:
    inputs = np.concatenate([view for views, _ in cases for view in views], dtype=np.float32)
    labels = np.concatenate([np.tile(labels, 2) for _, labels in cases])
    network = MLPClassifier(layers, alpha=0.01, random_state=np.random.RandomState(0))
    for size in BATCH_SIZES:
        network.set_params(batch_size=min(size, len(labels)))
        network.partial_fit(inputs, labels, classes=[False, True])
    return Network([*network.coefs_, *network.intercepts_])


@cache
def _enhancer() -> Model:
    start_backend(1, 1)
    return ModelFile.read().load()


if __name__ == "__main__":
    from hicsr_plugin.workflows import loop_training  # Workers must be able to import their work.

    loop_training.main()
