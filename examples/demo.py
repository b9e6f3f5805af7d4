"""Simulate a shallow map, run both commands on it, and draw the result: demo.py FOLDER."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from hicsr_plugin import simulate_map
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.report.figure import Marks, region_figure
from hicsr_plugin.report.matrices import Frame, balance
from hicsr_plugin.simulate.recipe import Recipe
from hicsr_plugin.tracks.intervals import BEDPE, read_intervals
from hicsr_plugin.tracks.region import read_track

BIN_SIZE = 10_000
SHOWN = "chr1:4Mb-6Mb"


def draw(maps: dict[str, Path], called: pd.DataFrame, planted: Path, picture: Path) -> None:
    """Draw the maps with the calls ringed, and the planted loops as arcs beneath them."""
    sources = {title: ContactMap(path, as_reads=False) for title, path in maps.items()}
    genome = next(iter(sources.values())).genome
    region = genome.region(SHOWN)
    frame, arcs = Frame.of(genome, region), read_track(f"planted loops={planted}", genome, region)
    shown = {
        title: balance(frame, partial(source.band, region.chromosome))
        for title, source in sources.items()
    }
    region_figure(frame, shown, Marks(loops=called), [arcs]).savefig(picture, dpi=190)


def main(folder: Path) -> None:
    """Leave the maps, the calls and ``demo.png`` in the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    truth = simulate_map(folder / "demo.cool", Recipe(depth=10, loops=4), bin_size=BIN_SIZE)
    for command in ("hicEnhanceGAN", "hicZipCall"):
        print(f"$ {command} -m {truth.counts}", flush=True)
        subprocess.run([Path(sys.executable).with_name(command), "-m", truth.counts], check=True)

    lists = [read_intervals(path, BEDPE) for path in (folder / "demo.calls.bedpe", truth.loops)]
    called, planted = (table[["start1", "start2"]].to_numpy() for table in lists)
    right = (np.abs(called[:, None] - planted).max(axis=2) <= 2 * BIN_SIZE).any(axis=1)
    print(f"{right.sum()} of the {len(called)} calls are among the {len(planted)} planted loops")

    enhanced = folder / "demo.enhanced.cool"
    maps = {"Shallow map": truth.counts, "Enhanced": enhanced, "Truth": truth.rates}
    draw(maps, lists[0], truth.loops, folder / "demo.png")
    print(f"Wrote {folder / 'demo.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
