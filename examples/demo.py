"""Simulate a shallow map, run both commands on it, and draw the result: demo.py FOLDER."""

import subprocess
import sys
from pathlib import Path

import cooler
import numpy as np
import pandas as pd

from hicsr_plugin import simulate_map
from hicsr_plugin.report.heatmaps import Frame, compare_maps
from hicsr_plugin.simulate.recipe import Recipe

BIN_SIZE = 10_000
SHOWN = slice(400, 600)


def midpoints(bedpe: Path) -> np.ndarray:
    """Return the middle of both anchors of each loop, in bp."""
    return pd.read_table(bedpe)[["start1", "start2"]].to_numpy() + BIN_SIZE / 2


def main(folder: Path) -> None:
    """Leave the maps, the calls and ``demo.png`` in the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    truth = simulate_map(folder / "demo.cool", Recipe(depth=10, loops=4), bin_size=BIN_SIZE)
    for command in ("hicEnhanceGAN", "hicZipCall"):
        print(f"$ {command} -m {truth.counts}", flush=True)
        subprocess.run([Path(sys.executable).with_name(command), "-m", truth.counts], check=True)

    called, planted = midpoints(folder / "demo.calls.bedpe"), midpoints(truth.loops)
    right = (np.abs(called[:, None] - planted).max(axis=2) <= 2 * BIN_SIZE).any(axis=1)
    print(f"{right.sum()} of the {len(called)} calls are among the {len(planted)} planted loops")

    after, hidden = "Enhanced, with the loops called", "Truth, with the loops planted"
    files = {"Shallow map": truth.counts, after: folder / "demo.enhanced.cool", hidden: truth.rates}
    matrices = {
        title: cooler.Cooler(str(path)).matrix(balance=False)[SHOWN, SHOWN]
        for title, path in files.items()
    }
    frame = Frame("chr1", SHOWN.start * BIN_SIZE, SHOWN.stop * BIN_SIZE)
    figure = compare_maps(frame, matrices, {after: called, hidden: planted})
    figure.savefig(folder / "demo.png", dpi=110)
    print(f"Wrote {folder / 'demo.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
