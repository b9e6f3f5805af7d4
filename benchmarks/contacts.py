"""Error rates of the search for contacts on simulated maps: python -m benchmarks.contacts."""

import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import cooler
import numpy as np
import pandas as pd

from hicsr_plugin import Recipe, call_contacts
from hicsr_plugin.core.band import band_pixels
from hicsr_plugin.io.write import write_cooler
from hicsr_plugin.simulate.chromosome import simulate

N_BINS, WIDTH, BIN_SIZE = 1500, 150, 10_000
PATCH_SHARE, LARGEST_PATCH = 0.1, 16
VARIATIONS = ("Poisson", "overdispersed", "duplicated")


def write_patchy_map(
    path: Path, depth: float, fold: float, variation: str, n_bins: int = N_BINS
) -> np.ndarray:
    """Write a map with uneven coverage and enriched patches, and return the patches as a band."""
    rng, noise = np.random.default_rng(2024), 0.3 * (variation == "overdispersed")
    plain: dict[str, Any] = {"domains": 0, "loops": 0, "stripes": 0, "compartments": 0}
    rates = simulate(Recipe(n_bins, WIDTH, depth, pixel_noise=noise, **plain), rng).rates
    enriched = np.zeros(rates.shape, bool)
    while enriched.mean() < PATCH_SHARE:
        (row, distance), (rows, columns) = (
            rng.integers(rates.shape),
            rng.integers(1, LARGEST_PATCH, 2),
        )
        enriched[row : row + rows, distance : distance + columns] = True
    counts = rng.poisson(rates * np.where(enriched, fold, 1))
    if variation == "duplicated":
        counts += (counts > 0) * rng.negative_binomial(np.maximum(counts, 1), 0.7)
    bins = cooler.binnify(pd.Series({"chr1": n_bins * BIN_SIZE}), BIN_SIZE)
    write_cooler(path, bins, [band_pixels(counts, 0)], {"count": "i4"})
    return enriched


def are_planted(calls: pd.DataFrame, enriched: np.ndarray) -> np.ndarray:
    """Mask the calls that lie in a patch."""
    first, second = calls["start1"] // BIN_SIZE, calls["start2"] // BIN_SIZE
    return enriched[first.to_numpy(int), (second - first).to_numpy(int)]


def main() -> None:
    """Print a row for each depth and kind of variation."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "map.cool"
        for variation, depth in product(VARIATIONS, (2, 8, 120)):
            enriched = write_patchy_map(path, depth, 2.5, variation)
            results = call_contacts(path)
            right = are_planted(results.read(), enriched)
            write_patchy_map(path, depth, 1, variation)
            null = call_contacts(path).fit
            rows.append(
                {
                    "variation": variation,
                    "depth": depth,
                    "family": results.fit["family"],
                    "iterations": results.fit["sampler"]["iterations"],
                    "calls": len(right),
                    "false": 1 - right.mean(),
                    "found": right.sum() / enriched.sum(),
                    "calls without patches": null["contacts"],
                    "iterations without": null["sampler"]["iterations"],
                }
            )
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
