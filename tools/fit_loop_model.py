"""Fit the shipped loop model to simulated maps: python -m tools.fit_loop_model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier

from hicsr_plugin.call.foci import EXTRA_DIAGONALS
from hicsr_plugin.call.loop_model import (
    LEAST_LOG_ODDS,
    LOOP_MODEL,
    PIECE_BINS,
    LoopModel,
    Network,
    context_inputs,
)
from hicsr_plugin.call.loops import CONTRAST, GAMMA
from hicsr_plugin.core.limits import usable_cores
from hicsr_plugin.core.runner import prefetched
from hicsr_plugin.evaluate.loops import TOLERANCE_BINS
from hicsr_plugin.mixture.model import Parameters
from hicsr_plugin.simulate.chromosome import log_uniform, simulate
from hicsr_plugin.simulate.recipe import Recipe
from tools.shipped_models import BIN_SIZE, loop_model_dependencies, search_band, write_record

N_MAPS = 7000
SHAPE_LAYERS, CONTEXT_LAYERS = (192, 96, 64), (48, 24)
# Growing batches calm the updates, as a falling learning rate would.
BATCH_SIZES = (512, 512, 1024, 1024, 2048, 2048, 4096, 4096, 8192, 16384, 32768)

N_BINS = PIECE_BINS


@dataclass(frozen=True)
class Example:
    """One simulated map's foci, their shapes, and which of them are loops."""

    foci: np.ndarray
    shapes: np.ndarray
    labels: np.ndarray


def example(seed: int) -> Example:
    """Search a simulated map. Each planted loop makes its nearest focus a loop."""
    rng = np.random.default_rng([seed, N_BINS])
    counts, planted = draw_map(rng)
    foci, shapes, *_ = search_band(counts, draw_mixture(rng), seed)
    gaps = np.abs(np.c_[foci["bin"], foci["bin"] + foci["distance"]][:, None] - planted).max(axis=2)
    labels = np.zeros(len(foci), bool)
    if gaps.size:
        labels[gaps.argmin(axis=0)[gaps.min(axis=0) <= TOLERANCE_BINS]] = True
    return Example(foci, shapes.astype(np.float16), labels)


def fit_shape(examples: Sequence[Example]) -> Network:
    """Fit the first network."""
    return _fit([(one.shapes, one.labels) for one in examples], SHAPE_LAYERS)


def fit_context(examples: Sequence[Example], shape: Network) -> Network:
    """Fit the second network, to each whole map and to a short piece of it."""
    rng, cases = np.random.default_rng(0), []
    for one in examples:
        foci = one.foci.copy()
        foci["log_odds"] = shape.log_odds(one.shapes)
        for length in (N_BINS, int(np.exp(rng.uniform(np.log(40), np.log(1000))))):
            place = foci["bin"] - rng.integers(N_BINS - length + 1)
            keep = (place >= 0) & (place < length) & (foci["log_odds"] >= LEAST_LOG_ODDS)
            cases.append((context_inputs(foci[keep], length), one.labels[keep]))
    return _fit(cases, CONTEXT_LAYERS)


def main() -> None:
    """Simulate the maps, and replace the shipped networks."""
    examples = list(prefetched(example, range(N_MAPS), usable_cores()))
    shape, labels = fit_shape(examples), np.concatenate([one.labels for one in examples])
    header = {"maps": N_MAPS, "foci": len(labels), "loops": int(labels.sum())}
    LoopModel(shape, fit_context(examples, shape)).write(LOOP_MODEL, header)
    write_record(LOOP_MODEL, loop_model_dependencies())


def _fit(cases: Sequence[tuple[np.ndarray, np.ndarray]], layers: tuple[int, ...]) -> Network:
    inputs = np.concatenate([view for views, _ in cases for view in views], dtype=np.float32)
    labels = np.concatenate([np.tile(labels, 2) for _, labels in cases])
    network = MLPClassifier(layers, alpha=0.01, random_state=np.random.RandomState(0))
    for size in BATCH_SIZES:
        network.set_params(batch_size=min(size, len(labels)))
        network.partial_fit(inputs, labels, classes=[False, True])
    return Network([*network.coefs_, *network.intercepts_])


def draw_map(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a band of counts, and its loops as pairs of bins."""
    truth = simulate(_recipe(rng), rng)
    return _with_artefacts(rng.poisson(truth.rates), rng), truth.loops


def draw_mixture(rng: np.random.Generator) -> Parameters:
    """Return parameters like those that fits to real maps give, to spare a fit for each map.

    Equal weights propose a few more foci than a search does, so that none is new to the networks.
    """
    levels = np.log(rng.uniform(0.82, 0.97) * np.array([1, rng.uniform(*CONTRAST)]))
    slopes = rng.uniform(0, [0.08, 0.12]).cumsum()
    beta = np.c_[levels - slopes * np.log(50 * BIN_SIZE), slopes]
    return Parameters.one(beta, (0, 0), GAMMA, tau=0.001)


def _recipe(rng: np.random.Generator) -> Recipe:
    spacing, flat = log_uniform(rng, 6, 30), rng.random() < 0.12
    plain = Recipe(
        n_bins=N_BINS,
        width=201 + EXTRA_DIAGONALS,
        depth=log_uniform(rng, *((1.5, 40) if rng.random() < 0.7 else (0.1, 800))),
        slope=rng.uniform(0.6, 1.3),
        bend=rng.uniform(-0.2, 0.9),
        site_spacing=spacing,
        insulation=min(spacing / 32 * log_uniform(rng, 0.7, 1.4), 0.8),
        blur=log_uniform(rng, 0.3, 1.5),
        loop_share=log_uniform(rng, *((0.3, 1.2) if rng.random() < 0.9 else (0.03, 0.3))),
        loop_radius=log_uniform(rng, 0.55, 1.8),
        loop_spread=rng.uniform(0.3, 0.55),
        loop_growth=rng.uniform(0.1, 0.45),
        anchor_spread=rng.uniform(0, 0.35),
        stray_loops=1 if rng.random() < (0.6 if flat else 0.1) else rng.uniform(0, 0.1),
        coverage_spread=log_uniform(rng, 0.1, 0.6),
    )
    # Each feature's chance of being there at all, and the range of its strength.
    optional = {
        "loops": (0.88, 0.9, 4),
        "loop_halo": (0.7, 0.1, 0.5),
        "domains": (0 if flat else 0.97, 0.5, 1.6),
        "blocks": (1 if flat else 0.1, 0.4, 1.3),
        "stripes": (0.2 if flat else 0.75, 0.1, 0.7),
        "compartments": (0.4 if flat else 0.9, 0.1, 0.7),
        "roughness": (0.7, 0.03, 0.15),
        "pixel_noise": (0.6, 0.03, 0.5),
        "fragment_noise": (0.8, 0.03, 0.25),
        "gaps": (0.8, 0.005, 0.1),
    }
    strengths: dict[str, Any] = {
        name: log_uniform(rng, low, high) * (rng.random() < chance)
        for name, (chance, low, high) in optional.items()
    }
    return replace(plain, **strengths)


def _with_artefacts(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give some maps duplicated reads, and some a few outlier pixels."""
    if rng.random() < 0.25:
        counts += (counts > 0) * rng.negative_binomial(
            np.maximum(counts, 1), rng.uniform(0.55, 0.95)
        )
    if rng.random() < 0.25:
        outliers = rng.integers(counts.size, size=40)
        counts.flat[outliers] *= np.exp(rng.uniform(1, 6, len(outliers))).astype(int)
    return counts


if __name__ == "__main__":
    from tools import fit_loop_model  # Workers must be able to import what they run.

    fit_loop_model.main()
