"""The caller's error rates on simulated genomes of every kind: python -m benchmarks.caller."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin import Recipe, call_loops, simulate_map
from hicsr_plugin.evaluate.loops import TOLERANCE_BINS

RECIPE = Recipe(10_000, roughness=0.06, fragment_noise=0.08, gaps=0.03)
EVENTS = dict.fromkeys(("deletions", "inversions", "duplications", "misjoins"), 1.0)
# Each kind's changes to the recipe.
KINDS: dict[str, dict[str, Any]] = {
    "plain": {},
    "loops anywhere": {"domains": 0, "stripes": 0, "blocks": 1, "stray_loops": 1},
    "overdispersed": {"pixel_noise": 0.3},
    "HiChIP": {"peaks": 0.04},
    "HiChIP, ends multiply": {"peaks": 0.04, "peak_additivity": 0},
    "baits": {"peaks": 0.02, "peak_height": 50, "peak_width": 0},
    "captured region": {"captured": 0.3},
    "amplicons": {"amplicons": 3, "amplification": 10},
    "rearranged": EVENTS,
    "one copy rearranged": EVENTS | {"rearranged_share": 0.5},
    "fine compartments": {"fine_compartments": 0.5},
    "empty bins": {"empty_bins": 0.4},
    "circular": {"circular": True, "n_bins": 500},
    "duplicates": {"duplicates": 1},
    "single cells": {"cells": 30},
    "counts times five": {"count_factor": 5},
    "5 kb, merged sizes": {"site_spacing": 30, "loop_radius": 1.5, "width": 400},
    "2 kb, merged sizes": {"site_spacing": 60, "loop_radius": 3, "width": 400},
}
BIN_SIZES = {"5 kb, merged sizes": 5000, "2 kb, merged sizes": 2000}
DEPTHS, SEED = (2, 10, 100), 2024


def _midpoints(table: pd.DataFrame) -> np.ndarray:
    """Put both anchors' midpoints on one axis. Simulated chromosomes are chr1, chr2 and so on."""
    offsets = 10**10 * table.iloc[:, 0].str[3:].to_numpy(int)
    ends = table[["start1", "end1", "start2", "end2"]].to_numpy(int).reshape(-1, 2, 2)
    return ends.mean(axis=2) + offsets[:, None]


def _count_true(calls: pd.DataFrame, truth: Path) -> tuple[int, int]:
    """Count the planted places that a call claims, each one once, and all the planted places."""
    planted = _midpoints(pd.read_table(truth, dtype={"#chrom1": str}))
    free, tolerances = np.ones(len(planted), bool), TOLERANCE_BINS * (calls.end1 - calls.start1)
    for call, tolerance in zip(_midpoints(calls), tolerances, strict=True):
        gaps = np.where(free, np.abs(planted - call).max(axis=1), np.inf)
        if gaps.min(initial=np.inf) <= tolerance:
            free[gaps.argmin()] = False
    return int((~free).sum()), len(planted)


def measure(folder: Path, kind: str, depth: float) -> dict[str, Any]:
    """Search one genome with its loops, and again with them left out."""
    recipe = replace(RECIPE, depth=depth, **KINDS[kind])
    options: dict[str, Any] = {
        "n_chromosomes": RECIPE.n_bins // recipe.n_bins,
        "bin_size": BIN_SIZES.get(kind, 10_000),
        "seed": SEED,
    }
    truth = simulate_map(folder / "map.cool", recipe, **options)
    found = call_loops(truth.counts)
    true, planted = _count_true(found.loops, truth.loops)
    row = {"kind": kind, "depth": depth, "calls": len(found.loops)}
    row |= {"false": 1 - true / len(found.loops) if len(found.loops) else np.nan}
    row |= {"found": true / planted, "junctions": found.fit["junctions"]}
    if truth.junctions and found.junctions:
        joins = pd.read_table(found.junctions, dtype={"#chrom1": str})
        row["true junctions"] = "{} of {}".format(*_count_true(joins, truth.junctions))
    without = simulate_map(folder / "map.cool", replace(recipe, loops=0), **options)
    return row | {"calls without loops": len(call_loops(without.counts).loops)}


def main() -> None:
    """Print a row for each kind of map and depth."""
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(Path(folder), kind, depth) for kind in KINDS for depth in DEPTHS]
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format, na_rep=""))


if __name__ == "__main__":
    main()
