"""Repeat both papers' experiments on real maps: python -m benchmarks.experiments DATA PEERS [PART].

DATA holds the public maps that docs/papers.md lists. PEERS is the ``bin`` folder of an environment
with Fit-Hi-C, cooltools, chromosight and Mustache.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cooler
import numpy as np
import pandas as pd

from benchmarks.peers import Peers
from hicsr_plugin import (
    call_contacts,
    call_loops,
    compare_calls,
    enhance_map,
    evaluate_maps,
    train_model,
)
from hicsr_plugin.io.write import write_cooler

RATIO, TRAINING_STEPS = 16, 500
CELLS = ("GM12878", "K562")
# Blocks of chr1 past this quantile of their starts are tested on, and the rest are trained on.
HELD_OUT_FROM = 0.75


def show(title: str, table: pd.DataFrame) -> None:
    """Print a table."""
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)


class Experiments:
    """Each public method is one part."""

    def __init__(self, data: Path, peers: Peers) -> None:
        """Work in the peers' folder."""
        self._data, self._peers, self._out = data, peers, peers.folder
        self._deep, self._low = (
            data / f"test/GM12878_chr21_10kb.{depth}.cool" for depth in ("deep", f"low{RATIO}")
        )

    def accuracy(self) -> None:
        """Compare maps from 1/16 of the reads with the deep ones, and their boundaries too."""
        for name in ("GM12878_chr21_10kb", "Dmel_S2_chr2L_10kb"):
            deep, low = (self._data / f"test/{name}.{d}.cool" for d in ("deep", f"low{RATIO}"))
            enhanced = enhance_map(low, self._out / "enhanced.cool").path
            result = evaluate_maps(deep, low, [enhanced], self._out / "result")
            rows = result.distances.query("~figure.str.startswith('count')")
            rows = rows[rows["distance"].isin([200_000, 1e6]) | (rows["figure"] != "pearson")]
            show(name, result.maps)
            show(
                "By distance",
                rows.pivot(index=["figure", "distance"], columns="map", values="value"),
            )

    def transfer(self) -> None:
        """Train from scratch on one cell type, on the other and on both, and test on each."""
        maps = {cell: self._data / f"train/{cell}_chr1_TADblocks_10kb.cool" for cell in CELLS}
        blocks = {
            n: n.split("_")[1:] for m in maps.values() for n in cooler.Cooler(str(m)).chromnames
        }
        cut = np.quantile([int(start) for start, _ in blocks.values()], HELD_OUT_FROM)
        tests = {"GM12878 chr21": (self._deep, self._low, ["chr21"])}
        for cell, deep in maps.items():
            unseen = [n for n in cooler.Cooler(str(deep)).chromnames if int(blocks[n][0]) >= cut]
            tests[f"{cell} blocks"] = deep, self._thinned(deep), unseen
        models = {}
        for name, cells in {**{cell: [cell] for cell in CELLS}, "both": list(CELLS)}.items():
            known = {n for cell in cells for n in cooler.Cooler(str(maps[cell])).chromnames}
            models[name] = train_model(
                [maps[cell] for cell in cells],
                self._out / f"{name}.npz",
                chromosomes=[n for n in sorted(known) if int(blocks[n][1]) <= cut],
                steps=TRAINING_STEPS,
                adversarial_steps=0,
                simulated_share=0,
                report_every=TRAINING_STEPS // 2,
            ).model
        for title, (deep, low, names) in tests.items():
            made = [
                enhance_map(low, self._out / f"{n}.cool", model=m).path for n, m in models.items()
            ]
            result = evaluate_maps(deep, low, made, self._out / "result", chromosomes=names)
            show(f"Tested on {title}", result.maps[["gain", "pearson", "mse", "psnr", "ssim"]])

    def significance(self) -> None:
        """Recover the deep map's Fit-Hi-C calls, and rank ChIA-PET loops by nearness to a call."""
        deep, low, peers = self._deep, self._low, self._peers
        enhanced = enhance_map(low, self._out / "scaled.cool", scale=RATIO, integer=True).path
        lists = [
            peers.fithic(deep, "fithic_deep"),
            peers.fithic(low, "fithic_raw"),
            peers.fithic(low, "fithic_raw_scaled", RATIO),
            peers.fithic(enhanced, "fithic_enhanced"),
        ]
        show("The deep map's Fit-Hi-C pixels", overlaps(lists[0], lists[1:], 0))
        for name, path in (("zip_deep", deep), ("zip_raw", low)):
            lists.append(call_loops(path, self._out / f"{name}.bedpe").bedpe)
        result = evaluate_maps(
            deep,
            low,
            [enhanced],
            self._out / "result",
            loops=lists,
            chia_pet=self._data / "loops/GM12878_RAD21_ChIAPET_hg19.bedpe",
            ctcf_peaks=self._data / "tracks/GM12878_CTCF_peaks_hg19.broadPeak.gz",
        )
        show("ChIA-PET loops against pairs of CTCF peaks", result.loops)

    def components(self) -> None:
        """Fit two components and three to the ZipHiC authors' sample, with their covariates."""
        pairs = pd.read_csv(self._data / "tracks/Dmel_Kc167_chr2L_2kb.pairs.csv.gz")
        bins, tracks = pairs[pairs["start.i."] == pairs["start.j."]], {}
        for name, column in (("gc", "GC"), ("te", "Tes"), ("accessibility", "Acc")):
            tracks[name] = self._out / f"{name}.bedGraph"
            table = bins[["chrom.i.", "start.i.", "end.i.", column]]
            table.to_csv(tracks[name], sep="\t", header=False, index=False)
        rows, path = {}, self._data / "test/Dmel_Kc167_chr2L_2kb.cool"
        for model, options in (
            ("default", {}),
            ("paper's", {"offset": False, "family": "poisson"}),
        ):
            for count in (2, 3):
                fit = call_contacts(
                    path, self._out / "fly", components=count, **tracks, **options
                ).fit
                rows[model, count] = {
                    "DIC": f"{fit['dic'][-1]['dic']:.0f}",
                    "converged": fit["sampler"]["converged"],
                    "contacts": fit["contacts"],
                    "pixels": fit["sampler"]["pixels"],
                    **{one["name"]: one["share"] for one in fit["components"]},
                }
        show("Components", pd.DataFrame(rows).T)

    def overlap(self) -> None:
        """Compare the calls of two replicates, and ours with those of other callers."""
        for call, tolerance in ((call_contacts, 0), (call_loops, None)):
            first, second = (
                call(self._data / f"test/GM12878_chr22_50kb.{name}.cool", self._out / name).bedpe
                for name in ("primary", "replicate")
            )
            show(f"Replicates, {call.__name__}", overlaps(first, [second], tolerance))
        ours = call_loops(self._deep, self._out / "loops.bedpe").bedpe
        show(
            "Our loops", overlaps(ours, list(self._peers.loops(self._deep, "chr21").values()), None)
        )
        ours = call_contacts(self._deep, self._out / "contacts.bedpe", max_distance=300_000).bedpe
        show("Our contacts", overlaps(ours, [self._peers.fithic(self._deep, "fithic")], 0))

    def _thinned(self, deep: Path) -> Path:
        clr, path = cooler.Cooler(str(deep)), self._out / f"{deep.stem}.low.cool"
        pixels = clr.pixels()[:]
        pixels["count"] = np.random.default_rng(0).binomial(pixels["count"], 1 / RATIO)
        kept = {name: column.to_numpy() for name, column in pixels.query("count > 0").items()}
        write_cooler(path, clr.bins()[["chrom", "start", "end"]][:], [kept], {"count": "i4"})
        return path


def overlaps(first: Path, others: Sequence[Path], tolerance: int | None) -> pd.DataFrame:
    """Return, for each other list, both lists' calls and the share of each that the other has."""
    tables = {o.name: compare_calls(first, o, tolerance=tolerance).summary for o in others}
    rows = {name: table[["calls", "share"]].to_numpy().ravel() for name, table in tables.items()}
    return pd.DataFrame(rows, ["first", "share found", "calls", "share in first"]).T


def main(data: str, peers: str, *parts: str) -> None:
    """Print the tables of the parts that are named, or of all."""
    with tempfile.TemporaryDirectory() as folder:
        experiments = Experiments(Path(data), Peers(Path(peers).absolute(), Path(folder)))
        for part in parts or ("accuracy", "transfer", "significance", "components", "overlap"):
            getattr(experiments, part)()


if __name__ == "__main__":
    main(*sys.argv[1:])
