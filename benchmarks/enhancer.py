"""What the generator invents and erases in simulated maps: python -m benchmarks.enhancer."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hicsr_plugin import Recipe
from hicsr_plugin.core.band import crop
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.gain import gain, stratum_sums
from hicsr_plugin.networks.device import start_backend
from hicsr_plugin.networks.enhancer import Enhancer
from hicsr_plugin.networks.files import ModelFile
from hicsr_plugin.simulate.chromosome import simulate

DEPTHS = (0.1, 0.5, 2, 8, 30, 120, 2000)
NATURAL = Recipe(10_000, 208, roughness=0.06, pixel_noise=0.08, fragment_noise=0.08)
FEATURELESS = Recipe(10_000, 208, domains=0, loops=0, stripes=0, compartments=0)
SEED = 2024


def enhance(model: Enhancer, rates: np.ndarray, seed: int = SEED) -> tuple[np.ndarray, np.ndarray]:
    """Return reads drawn from the rates, and the model's estimate from them."""
    counts = np.random.default_rng([seed, 1]).poisson(rates)
    return counts, model.estimate(FittedChromosome.from_band(counts), 0, len(counts))


def true_gain(counts: np.ndarray, estimate: np.ndarray, rates: np.ndarray) -> float:
    """Return the gain, measured against the true rates."""
    raw, ours = (((band - rates) ** 2).sum(0) / rates.sum(0) ** 2 for band in (counts, estimate))
    return gain(stratum_sums(raw), stratum_sums(ours))


def raised_pixels(model: Enhancer, recipe: Recipe) -> float:
    """Return how many pixels in 10,000 are estimated above 1.5 times their true rate."""
    rates = simulate(recipe, np.random.default_rng(SEED)).rates
    estimate, rates = enhance(model, rates)[1][:, :201], rates[:, :201]
    return 1e4 * float(np.mean(estimate[rates > 0] > 1.5 * rates[rates > 0]))


def loop_height(model: Enhancer, recipe: Recipe) -> float:
    """Return the mean share of a loop's height over its true background that survives."""
    truth, plain = (
        simulate(r, np.random.default_rng(SEED)) for r in (recipe, replace(recipe, loops=0))
    )
    at = truth.loops[:, 0], truth.loops[:, 1] - truth.loops[:, 0]
    background = plain.rates[at] * np.median(
        truth.rates[:, 0][plain.rates[:, 0] > 0] / plain.rates[:, 0][plain.rates[:, 0] > 0]
    )
    estimate = enhance(model, truth.rates)[1]
    return float(np.mean(estimate[at] / background - 1) / np.mean(truth.rates[at] / background - 1))


def difference_kept(model: Enhancer, recipe: Recipe, size: int, fold: float) -> float:
    """Return the share that survives of a change to square blocks in one of two replicates."""
    rates = simulate(recipe, np.random.default_rng(SEED)).rates
    planted = np.zeros(rates.shape, bool)
    for first in range(100, len(rates) - 200, 150):
        for row in range(size):
            planted[first + row, 40 - row : 40 - row + size] = True
    changed = crop(np.where(planted, fold * rates, rates), 0, len(rates))
    difference = enhance(model, changed, SEED + 1)[1] - enhance(model, rates)[1]
    return float(difference[planted].sum() / (changed - rates)[planted].sum())


def main() -> None:
    """Print a column for each depth, in mean reads per pixel ten bins from the diagonal."""
    start_backend(2, 1)
    model, table = ModelFile.read().load(), {}
    for depth in DEPTHS:
        natural, flat = replace(NATURAL, depth=depth), replace(FEATURELESS, depth=depth)
        rates = simulate(natural, np.random.default_rng(SEED)).rates
        table[depth] = {
            "gain": true_gain(*enhance(model, rates), rates),
            "raised, even coverage": raised_pixels(model, replace(flat, coverage_spread=0, gaps=0)),
            "raised, uneven coverage": raised_pixels(model, flat),
            "loop height kept": loop_height(model, natural),
            "3 x 3 tripled, kept": difference_kept(model, natural, 3, 3),
            "20 x 20 halved, kept": difference_kept(model, natural, 20, 0.5),
        }
    print(pd.DataFrame(table).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
