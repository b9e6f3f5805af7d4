"""Fit the network of `shapes` to simulated maps: python -m hicsr_plugin.call.train_shapes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier

from hicsr_plugin.archive import save_archive
from hicsr_plugin.call import loops, shapes
from hicsr_plugin.call.background import survey
from hicsr_plugin.call.mixture import Parameters
from hicsr_plugin.maps.band import window
from hicsr_plugin.maps.expected import fit_band
from hicsr_plugin.maps.recipe import Recipe
from hicsr_plugin.maps.simulate import log_uniform, simulate
from hicsr_plugin.parallel import usable_cores
from hicsr_plugin.prefetch import prefetched

N_MAPS, N_BINS = 5000, 1500
LAYERS = (128, 64, 64)
# Growing batches calm the updates, as a falling learning rate would.
BATCH_SIZES = (512, 512, 1024, 1024, 2048, 2048, 4096, 8192, 16384, 32768)
# The mixture is not fitted to each simulated map; fits to maps like these land near this.
TYPICAL = Parameters(rates=(0.92, 1.7), tau=0.001)


def train(path: Path = shapes.SHAPE_MODEL, n_maps: int = N_MAPS) -> None:
    """Simulate maps, label the foci that the sampler finds in them, and store the network."""
    examples = list(prefetched(labelled_foci, range(n_maps), usable_cores()))
    inputs, labels = (np.concatenate(part) for part in zip(*examples, strict=True))
    network = MLPClassifier(LAYERS, alpha=0.01, random_state=np.random.RandomState(0))
    for size in BATCH_SIZES:
        network.set_params(batch_size=min(size, len(labels)))
        network.partial_fit(inputs, labels, classes=[False, True])
    header = {"maps": n_maps, "foci": len(labels) // 2, "loops": int(labels.sum()) // 2}
    save_archive(
        path, "shape model", header, {"weights": network.coefs_, "biases": network.intercepts_}
    )


def labelled_foci(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs of one map's foci. Each planted loop makes its nearest focus a loop."""
    rng = np.random.default_rng([seed, N_BINS])
    truth = simulate(_recipe(rng), rng)
    counts = _with_artefacts(rng.poisson(truth.rates), rng)
    start, stop = -loops.HALO, N_BINS + loops.HALO
    land = survey(
        window(counts, start, stop), fit_band(counts).rows(start, stop).band(stop - start)
    )
    fit = loops.Fit(loops.sample_dispersion([land]), (TYPICAL,))
    _, foci = loops.propose(land, fit, seed, 0)
    places = np.c_[foci["bin"], foci["bin"] + foci["distance"]] - loops.HALO
    gaps = np.abs(places[:, None] - truth.loops).max(axis=2)
    labels = np.zeros(len(foci), bool)
    if gaps.size:
        labels[gaps.argmin(axis=0)[gaps.min(axis=0) <= 2]] = True
    return np.concatenate(shapes.describe(land, foci, fit.dispersion)), np.tile(labels, 2)


def _recipe(rng: np.random.Generator) -> Recipe:
    plain = Recipe(
        n_bins=N_BINS,
        width=201 + loops.EXTRA_DIAGONALS,
        depth=log_uniform(rng, *((1, 40) if rng.random() < 0.7 else (0.1, 800))),
        slope=rng.uniform(0.6, 1.3),
        bend=rng.uniform(-0.2, 0.9),
        site_spacing=log_uniform(rng, 8, 35),
        blur=log_uniform(rng, 0.3, 1.5),
        loops=log_uniform(rng, 1.2, 4),
        loop_share=rng.uniform(0.3, 1.3),
        loop_radius=log_uniform(rng, 0.6, 2),
        coverage_spread=log_uniform(rng, 0.1, 0.6),
    )
    optional = {
        "domains": (0.95, 0.5, 1.6),
        "stripes": (0.7, 0.1, 0.8),
        "compartments": (0.9, 0.1, 0.7),
        "roughness": (0.7, 0.03, 0.15),
        "pixel_noise": (0.6, 0.03, 0.4),
        "fragment_noise": (0.8, 0.03, 0.25),
        "gaps": (0.8, 0.005, 0.1),
    }
    strengths: dict[str, Any] = {
        name: log_uniform(rng, low, high) * (rng.random() < chance)
        for name, (chance, low, high) in optional.items()
    }
    return replace(plain, **strengths)


def _with_artefacts(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give some maps duplicated reads, and some a few pixels piled with reads."""
    if rng.random() < 0.25:
        counts += (counts > 0) * rng.negative_binomial(
            np.maximum(counts, 1), rng.uniform(0.55, 0.95)
        )
    if rng.random() < 0.25:
        piled = rng.integers(counts.size, size=40)
        counts.flat[piled] *= np.exp(rng.uniform(1, 6, len(piled))).astype(int)
    return counts


if __name__ == "__main__":
    from hicsr_plugin.call import train_shapes  # Workers must be able to import what they run.

    train_shapes.train()
