"""Simulated maps of many kinds, on which the networks that weigh foci are fitted."""

from dataclasses import replace
from typing import Any

import numpy as np

from hicsr_plugin.call import context, loops
from hicsr_plugin.maps.recipe import Recipe
from hicsr_plugin.maps.simulate import log_uniform, simulate
from hicsr_plugin.mixture.model import Parameters

N_BINS, BIN_SIZE = context.PIECE_BINS, 10_000


def draw_scene(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a band of counts, and its loops as pairs of bins."""
    truth = simulate(_recipe(rng), rng)
    return _with_artefacts(rng.poisson(truth.rates), rng), truth.loops


def draw_mixture(rng: np.random.Generator) -> Parameters:
    """Return parameters like those that fits to real maps give, to spare a fit for each scene.

    Equal weights propose a few more foci than a search does, so that none is new to the networks.
    """
    levels = np.log(rng.uniform(0.82, 0.97) * np.array([1, rng.uniform(*loops.CONTRAST)]))
    slopes = rng.uniform(0, [0.08, 0.12]).cumsum()
    beta = np.c_[levels - slopes * np.log(50 * BIN_SIZE), slopes]
    return Parameters.one(beta, (0, 0), loops.GAMMA, tau=0.001)


def _recipe(rng: np.random.Generator) -> Recipe:
    spacing, flat = log_uniform(rng, 6, 30), rng.random() < 0.12
    plain = Recipe(
        n_bins=N_BINS,
        width=201 + loops.EXTRA_DIAGONALS,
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
    """Give some maps duplicated reads, and some a few pixels piled with reads."""
    if rng.random() < 0.25:
        counts += (counts > 0) * rng.negative_binomial(
            np.maximum(counts, 1), rng.uniform(0.55, 0.95)
        )
    if rng.random() < 0.25:
        piled = rng.integers(counts.size, size=40)
        counts.flat[piled] *= np.exp(rng.uniform(1, 6, len(piled))).astype(int)
    return counts
