"""The caller's error rates on simulated genomes: python -m benchmarks.caller."""

import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from hicsr_plugin import Recipe, call_loops, simulate_map
from hicsr_plugin.evaluate.loops import TOLERANCE_BINS, Places, share_near
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.tracks.intervals import BEDPE

RECIPE = Recipe(10_000, roughness=0.06, fragment_noise=0.08, gaps=0.03)
RECIPES = {
    "between sites": RECIPE,
    "anywhere": replace(RECIPE, domains=0, stripes=0, blocks=1, stray_loops=1),
}
N_CHROMOSOMES, SEED = 3, 2024


def called_and_planted(folder: Path, recipe: Recipe) -> list[np.ndarray]:
    """Return the bins of the loops called in a simulated genome, and of those planted."""
    truth = simulate_map(folder / "map.cool", recipe, n_chromosomes=N_CHROMOSOMES, seed=SEED)
    lists = (call_loops(truth.counts).bedpe, truth.loops)
    return [Places.read(path, BEDPE, ContactMap(truth.counts)).bins for path in lists]


def main() -> None:
    """Print a row for each kind of map, overdispersion and depth."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for kind, noise, depth in product(RECIPES, (0, 0.3), (2, 8, 120)):
            recipe = replace(RECIPES[kind], depth=depth, pixel_noise=noise)
            called, planted = called_and_planted(Path(folder), recipe)
            invented, _ = called_and_planted(Path(folder), replace(recipe, loops=0))
            false = 1 - share_near(called, planted, TOLERANCE_BINS)
            found = share_near(planted, called, TOLERANCE_BINS)
            rows.append((kind, noise, depth, len(called), false, found, len(invented)))
    columns = ["loops", "overdispersion", "depth", "calls", "false", "found", "calls without loops"]
    print(pd.DataFrame(rows, columns=columns).to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
