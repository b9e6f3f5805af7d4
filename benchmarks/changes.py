"""Measure the comparison of conditions: python -m benchmarks.changes DATA [PART...].

DATA holds the maps that docs/comparing.md lists, and the folder above it holds score.py.
"""

import runpy
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import cooler
import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d
from scipy.optimize import minimize_scalar
from scipy.stats import norm

from benchmarks.genomes import GENOMES, write_genome
from benchmarks.timing import FOLDER, run
from hicsr_plugin import CallOptions, Condition, Recipe, diff_maps, simulate_map
from hicsr_plugin.core.imports import import_quietly
from hicsr_plugin.core.insulation import WINDOW_BINS
from hicsr_plugin.core.limits import DEFAULT_DISTANCE_BINS
from hicsr_plugin.core.runner import Runner, running
from hicsr_plugin.diff.changes import CLASSES, UNCHANGED_FOLD
from hicsr_plugin.diff.compare import compare
from hicsr_plugin.diff.measure import band_width, measure
from hicsr_plugin.diff.run import Changes
from hicsr_plugin.diff.samples import Design, Sample, Samples
from hicsr_plugin.diff.spread import SPREADS, usual_chances
from hicsr_plugin.io.pool import open_maps
from hicsr_plugin.io.write import write_cooler

CELLS, THINNINGS = ("IMR90", "K562"), ((8, 8), (32, 32), (8, 32))
DEEP_MAPS = ("IMR90_chr19-20_25kb", "K562_chr19-20_25kb", "GM12878_chr19_25kb")
# A boundary has clearly changed if cooltools' log2 figure differs by the first of these. A call is
# right if that figure differs its way by the second. Boundaries match within the last many bins.
CLEAR, RIGHT, NEAR = 0.4, 0.2, 2

RECIPE, N_CHROMOSOMES = Recipe(5000, 224, roughness=0.06, fragment_noise=0.08, gaps=0.02), 3
TREATMENT = Condition(
    changed_loops=0.25, changed_boundaries=0.15, changed_domains=0.15, copy_changes=2
)
# Maps a side, the spread of a loop's log height between them, and the depths of the two sides.
DESIGNS = [
    (n_maps, spread, depths)
    for n_maps, spread in ((1, 0.05), (1, 0.2), (2, 0.2), (4, 0.2))
    for depths in ((8, 8), (8, 64), (64, 8))
]
# The true folds are measured in maps of this depth. A call is false if its own is below the second.
TRUE_DEPTH, LEAST_TRUE_FOLD = 20_000, 1.05
SEED = 2027
# The depths of the target's two human maps, and then of the control's.
HUMAN_DEPTHS = ((8, 7, 9, 8.5), (8, 7, 2, 2.5))


class Benchmarks:
    """Each public method prints one table of docs/comparing.md or docs/papers.md."""

    def __init__(self, data: Path, out: Path) -> None:
        """Take the folder of real maps, and one for scratch files."""
        self._data, self._out = data, out

    def spread(self) -> None:
        """Fit `USUAL_FALL` to the two libraries of GM12878 chr20."""
        paths = sorted(self._data.glob("train/GM12878_chr20_25kb*.cool"))
        with running(None, False) as runner:
            samples = _samples(paths, runner)
            found = compare(samples, None, CallOptions(), WINDOW_BINS, 0.1, runner)
        parts, design = (found.loops.counts, found.boundaries.counts), samples.design
        folds = np.hstack(
            [np.subtract(*np.log(one.enrichment(design))) - one.shift for one in parts]
        )
        noise = np.hstack([one.noise(design).sum(axis=0) for one in parts])
        fits = norm.pdf(folds[:, None], scale=np.sqrt(noise[:, None] + 2 * SPREADS**2))
        best = minimize_scalar(lambda fall: -np.log(fits @ usual_chances(fall)).sum(), (1, 2))
        print(f"{len(folds)} places: the power is {best.x:.2f}", found.loops.summary["overall"])

    def cells(self) -> None:
        """Score the changed loops of two cell types at low depth."""
        score, rows = runpy.run_path(str(self._data.parent / "score.py"))["score_changes"], {}
        published = [self._data / f"loops/{cell}_HiCCUPS_hg19.bedpe" for cell in CELLS]
        for thinnings in THINNINGS:
            lows = [self._cell(c, f"low{n}") for c, n in zip(CELLS, thinnings, strict=True)]
            loops, lists = self._diff(*lows).loops, [self._out / name for name in CLASSES[:2]]
            for path in lists:
                loops[loops["change"] == path.name].to_csv(path, sep="\t", index=False)
            maps = [one for k in range(2) for one in (self._cell(CELLS[k], "deep"), lows[k])]
            rows[f"1/{thinnings[0]} and 1/{thinnings[1]}"] = score(
                *map(str, maps + lists + published)
            )
        _show(rows)

    def nulls(self) -> None:
        """Count the changes between maps of the same cells."""
        pairs = {"chr22": sorted(self._data.glob("test/GM12878_chr22_50kb.*.cool"))}
        pairs["chr20"] = sorted(self._data.glob("train/GM12878_chr20_25kb*.cool"))
        for name in DEEP_MAPS:
            clr = cooler.Cooler(str(self._data / f"test/{name}.deep.cool"))
            counts = clr.pixels()[:]["count"].to_numpy()
            fifth = np.random.default_rng(SEED).binomial(counts, 0.2)
            pairs[name] = [
                self._write(clr, f"{name}.{k}", c) for k, c in enumerate((fifth, counts - fifth))
            ]
        _show({name: _changed(self._diff(*paths)) for name, paths in pairs.items()})

    def knockdown(self) -> None:
        """Compare a knock-down of RAD21 with its control."""
        names = ("Rad21KD", "control")
        record = self._diff(*(self._data / f"test/human_{n}_chr21_50kb.cool" for n in names)).record
        for kind in ("loops", "boundaries"):
            print(kind, record[kind])

    def boundaries(self) -> None:
        """Judge changed boundaries by cooltools' insulation of the reads that the maps lack."""
        rows = {}
        for thinning in (8, 32):
            lows = [self._cell(cell, f"low{thinning}") for cell in CELLS]
            tables = [self._unseen_insulation(c, low) for c, low in zip(CELLS, lows, strict=True)]
            calls = self._diff(*lows).boundaries
            signs = np.zeros(len(tables[0]))
            signs[_bins(calls, "", cooler.Cooler(str(lows[0])))] = _signs(calls)
            is_boundary = [table["is_boundary"].to_numpy(bool) for table in tables]
            strengths = [_near(table["boundary_strength"].fillna(0)) for table in tables]
            differences = {
                "score": (
                    tables[1]["log2_insulation_score"] - tables[0]["log2_insulation_score"]
                ).to_numpy(),
                "prominence": strengths[0] - strengths[1],
            }
            for name, difference in differences.items():
                clear = [
                    own & (s * difference >= CLEAR)
                    for own, s in zip(is_boundary, (1, -1), strict=True)
                ]
                rows[f"1/{thinning}, {name}"] = _recovered(clear, signs) | {
                    "precision": ((signs * difference)[signs != 0] >= RIGHT).mean()
                }
            own = [one & ~_near(other) for one, other in (is_boundary, is_boundary[::-1])]
            rows[f"1/{thinning}, of one cell type"] = _recovered(own, signs)
            clear = [
                one & (s * differences["score"] >= CLEAR)
                for one, s in zip(own, (1, -1), strict=True)
            ]
            rows[f"1/{thinning}, of one cell type, and clear"] = _recovered(clear, signs)
        _show(rows)

    def simulated(self) -> None:
        """Measure error rates against a simulated treatment."""
        rows = {}
        for n_maps, spread, depths in DESIGNS:
            sides = [
                [
                    self._simulate(replace(side, replicate_spread=spread), depth, k)
                    for k in range(n_maps)
                ]
                for side, depth in zip((TREATMENT, Condition()), depths, strict=True)
            ]
            found = self._diff(*sides)
            for kind, truth in self._true_folds(found).items():
                rows[kind, n_maps, spread, str(depths)] = _errors(getattr(found, kind), truth)
        _show(dict(sorted(rows.items())))

    def speed(self) -> None:
        """Time four human maps beside one search for loops, in the folder bench/."""
        FOLDER.mkdir(exist_ok=True)
        human = GENOMES["human"]
        for depths in HUMAN_DEPTHS:
            names = [f"human_depth{depth}.cool" for depth in depths]
            for name, depth in zip(names, depths, strict=True):
                if not (FOLDER / name).exists():
                    write_genome(
                        FOLDER / name, replace(human, recipe=replace(human.recipe, depth=depth))
                    )
            for command in (
                f"hicZipCall -m {names[0]} -o out.bedpe",
                "hicZipDiff --target {} {} --control {} {} -o out.bedpe".format(*names),
            ):
                print(f"{command}: {run(command)}", flush=True)

    def _cell(self, cell: str, depth: str) -> Path:
        return self._data / f"test/{cell}_chr19-20_25kb.{depth}.cool"

    def _diff(self, target: Any, control: Any) -> Changes:
        return diff_maps(target, control, self._out / "out.bedpe")

    def _write(self, like: cooler.Cooler, name: str, counts: np.ndarray) -> Path:
        """Write a balanced map with other counts in the pixels of ``like``."""
        pixels, path = like.pixels()[:].assign(count=counts)[counts > 0], self._out / f"{name}.cool"
        bins = like.bins()[["chrom", "start", "end"]][:]
        columns = {column: pixels[column].to_numpy() for column in pixels}
        write_cooler(path, bins, [columns], {"count": "i4"}, balance=True)
        return path

    def _unseen_insulation(self, cell: str, low: Path) -> pd.DataFrame:
        deep = cooler.Cooler(str(self._cell(cell, "deep")))
        both = deep.pixels()[:].merge(
            cooler.Cooler(str(low)).pixels()[:], "left", ["bin1_id", "bin2_id"]
        )
        unseen = (both["count_x"] - both["count_y"].fillna(0)).to_numpy(int)
        clr, window = (
            cooler.Cooler(str(self._write(deep, "unseen", unseen))),
            WINDOW_BINS * deep.binsize,
        )
        table = import_quietly("cooltools").insulation(clr, [window])
        return table.rename(columns=lambda name: name.removesuffix(f"_{window}"))

    def _simulate(self, condition: Condition, depth: float, replicate: int) -> Path:
        path = self._out / f"{hash((condition, depth, replicate))}.cool"
        if not path.exists():
            options: Any = {"seed": SEED, "replicate": replicate, "condition": condition}
            simulate_map(path, replace(RECIPE, depth=depth), n_chromosomes=N_CHROMOSOMES, **options)
        return path

    def _true_folds(self, found: Changes) -> dict[str, np.ndarray]:
        """Measure the tested places in nearly noiseless maps, without what should not count."""
        control = self._simulate(Condition(), TRUE_DEPTH, 0)
        clr, folds = cooler.Cooler(str(control)), {}
        pairs = np.column_stack([_bins(found.loops, side, clr) for side in "12"])
        conditions = {
            "loops": Condition(changed_loops=TREATMENT.changed_loops),
            "boundaries": replace(TREATMENT, copy_changes=0),
        }
        with running(None, False) as runner:
            for kind, condition in conditions.items():
                samples = _samples([self._simulate(condition, TRUE_DEPTH, 0), control], runner)
                true = measure(samples, pairs, WINDOW_BINS, runner)
                if kind == "loops":
                    # The two maps have the same coverage and decay, so no model is needed.
                    strengths = true.loops.centre / true.loops.around
                else:
                    counts = true.boundaries(_bins(found.boundaries, "", clr))
                    strengths = 1 / counts.enrichment(samples.design)
                folds[kind] = np.log2(strengths[0] / strengths[1])
        return folds


def _samples(paths: list[Path], runner: Runner) -> Samples:
    maps, width = open_maps(paths), band_width(DEFAULT_DISTANCE_BINS, WINDOW_BINS)
    fitted = [Sample.fit(source, maps[0].chromosomes, width, runner) for source in maps]
    return Samples(fitted, Design(1, 1), width, np.zeros(len(maps[0].bins), bool))


def _bins(table: pd.DataFrame, side: str, clr: cooler.Cooler) -> np.ndarray:
    offsets = table[f"chrom{side}"].map({name: clr.offset(name) for name in clr.chromnames})
    return (offsets + table[f"start{side}"] // clr.binsize).to_numpy(int)


def _signs(table: pd.DataFrame) -> np.ndarray:
    return table["change"].map({"stronger": 1, "weaker": -1}).fillna(0).to_numpy()


def _near(values: Any) -> np.ndarray:
    return maximum_filter1d(np.asarray(values), 2 * NEAR + 1)


def _changed(found: Changes) -> dict[str, Any]:
    tables = {"loops": found.loops, "boundaries": found.boundaries}
    return {
        f"{kind} {what}": np.count_nonzero(_signs(table)) if what == "changed" else len(table)
        for (kind, table), what in product(tables.items(), ("tested", "changed"))
    }


def _recovered(wanted: list[np.ndarray], signs: np.ndarray) -> dict[str, float]:
    """Return the share of the target's and the control's boundaries with a call of their way."""
    found = np.r_[_near(signs > 0)[wanted[0]], _near(signs < 0)[wanted[1]]]
    return {"calls": np.count_nonzero(signs), "wanted": len(found), "found": found.mean()}


def _errors(table: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    signs, is_large = _signs(table), np.abs(truth) > np.log2(UNCHANGED_FOLD)
    covered = ((table["log2_fold_low"] <= truth) & (truth <= table["log2_fold_high"])).to_numpy()
    return {
        "tested": len(table),
        "calls": np.count_nonzero(signs),
        "false": ((signs * truth)[signs != 0] < np.log2(LEAST_TRUE_FOLD)).mean(),
        "found": (signs * truth > 0)[is_large].mean(),
        "covered": covered.mean(),
        "covered if changed": covered[is_large].mean(),
    }


def _show(rows: dict[Any, Any]) -> None:
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string(), flush=True)


def main(data: str, *parts: str) -> None:
    """Print the tables of the parts that are named, or of all."""
    with tempfile.TemporaryDirectory() as folder:
        benchmarks = Benchmarks(Path(data), Path(folder))
        for part in parts or [name for name in vars(Benchmarks) if not name.startswith("_")]:
            getattr(benchmarks, part)()


if __name__ == "__main__":
    main(*sys.argv[1:])
