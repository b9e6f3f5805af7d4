"""Simulated chromosomes of every kind, for the loop model to learn from."""

from dataclasses import replace
from typing import Any

import numpy as np

from hicsr_plugin.simulate.chromosome import log_uniform, simulate
from hicsr_plugin.simulate.reads import draw_reads
from hicsr_plugin.simulate.recipe import Recipe
from tools.loops.lookalikes import LOOKALIKES
from tools.loops.planted import bound_anchors, lone_loops
from tools.loops.published import NO_LOOPS, WIDTH, Piece

BIN_SIZES = {5000: 0.3, 10_000: 0.5, 25_000: 0.15, 50_000: 0.05}
# The shares of maps without loops between their sites, and with each of the planted things.
LOOP_FREE_SHARE, LONE_LOOPS_SHARE, BOUND_SHARE = 0.35, 0.35, 0.12


def draw_simulated(n_bins: int, rng: np.random.Generator) -> Piece:
    """Draw a chromosome with its reads, loops and junctions."""
    bin_size = int(rng.choice(list(BIN_SIZES), p=list(BIN_SIZES.values())))
    recipe = draw_recipe(n_bins, bin_size, rng)
    truth = simulate(recipe, rng)
    rates, loops = truth.rates, truth.loops + 0.5
    if rng.random() < LONE_LOOPS_SHARE and not recipe.has_rearrangements and not recipe.captured:
        factors, places = lone_loops(n_bins, rng)
        is_seen = rates[:, 0][places.astype(int)].all(axis=1)
        rates, loops = rates * factors, np.vstack([loops, places[is_seen]])
    if rng.random() < BOUND_SHARE and not recipe.peaks:
        factors = bound_anchors(n_bins, loops, rng)
        rates = rates * factors / factors[:, :40].mean()
    for lookalike, share in LOOKALIKES.items():
        if rng.random() < share:
            rates = rates * lookalike(rates.shape, rng)
    piece = Piece(rates, bin_size, loops, NO_LOOPS, truth.junctions + 0.5)
    return piece.with_counts(draw_reads(rates, recipe, rng))


def draw_recipe(n_bins: int, bin_size: int, rng: np.random.Generator) -> Recipe:
    """Draw settings that span mammalian maps in bins of this size, and every kind of library."""
    # In most maps, domains and loops span more bins the finer those are.
    zoom = 10_000 / bin_size if rng.random() < 0.7 else 1
    spacing, flat = max(log_uniform(rng, 6, 30) * zoom**0.6, 4), rng.random() < 0.1
    plain = Recipe(
        n_bins=n_bins,
        width=WIDTH,
        depth=log_uniform(rng, *((1.2, 60) if rng.random() < 0.75 else (0.15, 800))),
        slope=rng.uniform(0.6, 1.3),
        bend=rng.uniform(-0.2, 0.9),
        site_spacing=spacing,
        insulation=min(spacing / zoom**0.6 / 32 * log_uniform(rng, 0.7, 1.4), 0.8),
        blur=log_uniform(rng, 0.3, 1.5),
        loop_share=log_uniform(rng, *((0.3, 1.2) if rng.random() < 0.9 else (0.03, 0.3))),
        loop_radius=log_uniform(rng, 0.55, 1.8) * zoom**0.4,
        loop_spread=rng.uniform(0.3, 0.55),
        loop_growth=rng.uniform(0.1, 0.45),
        anchor_spread=rng.uniform(0, 0.35),
        stray_loops=1 if rng.random() < (0.6 if flat else 0.1) else rng.uniform(0, 0.06),
        coverage_spread=log_uniform(rng, 0.1, 0.6),
        loops=log_uniform(rng, *((1.1, 5) if rng.random() < 0.9 else (5, 50))),
        peak_height=log_uniform(rng, 3, 80),
        peak_width=rng.uniform(0.3, 1.3) * (rng.random() < 0.7),
        peak_additivity=min(rng.uniform(0.6, 1.8), 1) if rng.random() < 0.85 else rng.random() ** 2,
        amplification=log_uniform(rng, 2, 40),
        rearranged_share=rng.choice([1, 0.5, rng.uniform(0.15, 1)]),
    )
    # Each feature's chance of being there at all, and the range of its strength.
    optional = {
        "loop_halo": (0.65, 0.1, 0.5),
        "domains": (0 if flat else 0.97, 0.4, 1.7),
        "blocks": (0.9 if flat else 0.1, 0.4, 1.3),
        "stripes": (0.2 if flat else 0.75, 0.1, 0.8),
        "compartments": (0.4 if flat else 0.85, 0.1, 0.8),
        "roughness": (0.65, 0.03, 0.16),
        "pixel_noise": (0.55, 0.03, 0.5),
        "fragment_noise": (0.75, 0.03, 0.25),
        "gaps": (0.8, 0.005, 0.1),
        "peaks": (0.15, 0.008, 0.1),
        "captured": (0.03, 0.3, 0.8),
        "amplicons": (0.06, 1, 10),
        "fine_compartments": (0.1, 0.15, 0.9),
        "empty_bins": (0.1, 0.1, 0.55),
        "duplicates": (0.13, 0.1, 3),
    }
    if rng.random() < 0.2:
        kinds = ("deletions", "inversions", "duplications", "misjoins")
        optional |= dict.fromkeys(kinds, (0.55, 1, 6))
    strengths: dict[str, Any] = {
        name: log_uniform(rng, low, high) * (rng.random() < chance)
        for name, (chance, low, high) in optional.items()
    }
    if rng.random() < LOOP_FREE_SHARE:
        strengths["loops"] = 0
    if rng.random() < 0.05:
        strengths["cells"] = round(log_uniform(rng, 2, 200))
        strengths["depth"] = log_uniform(rng, 0.1, 10)
    return replace(plain, **strengths)
