"""Run other callers on one chromosome of a map, and give their calls as BEDPE."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import cooler
import numpy as np
import pandas as pd

from hicsr_plugin.io.write import write_intervals

# As hicGAN's paper runs Fit-Hi-C.
FITHIC_SPAN, FITHIC_Q = (30_000, 300_000), 1e-6


@dataclass(frozen=True)
class Peers:
    """The ``bin`` folder of their environment, and a folder to work in."""

    programs: Path
    folder: Path

    def fithic(self, path: Path, name: str, factor: int = 1) -> Path:
        """Return Fit-Hi-C's calls on a map's counts times a factor, with no file of biases."""
        clr = cooler.Cooler(str(path))
        pixels, bins = clr.pixels()[:], clr.bins()[:]
        bins["middle"] = bins["start"] + clr.binsize // 2
        ends = [bins.iloc[pixels[end]].reset_index(drop=True) for end in ("bin1_id", "bin2_id")]
        pairs = [end[["chrom", "middle"]] for end in ends] + [factor * pixels["count"].astype(int)]
        reads = np.bincount(
            np.r_[pixels["bin1_id"], pixels["bin2_id"]], np.tile(pixels["count"], 2), len(bins)
        )
        fragments = bins.assign(reads=reads.astype(int), mappable=1)
        tables = {
            "pairs.gz": pd.concat(pairs, axis=1),
            "fragments.gz": fragments[["chrom", "start", "middle", "reads", "mappable"]],
        }
        for file, table in tables.items():
            table.to_csv(self.folder / file, sep="\t", header=False, index=False)
        least, most = FITHIC_SPAN
        self._run(
            f"fithic -i pairs.gz -f fragments.gz -o fit -r {clr.binsize} -L {least} -U {most}"
        )
        found = pd.read_table(next((self.folder / "fit").glob("*.significances.txt.gz")))
        shutil.rmtree(self.folder / "fit")
        found, columns = found[found["q-value"] < FITHIC_Q], {}
        for side in "12":
            start = found[f"fragmentMid{side}"] - clr.binsize // 2
            columns[f"chrom{side}"] = found[f"chr{side}"]
            columns |= {f"start{side}": start, f"end{side}": start + clr.binsize}
        write_intervals(calls := self.folder / f"{name}.bedpe", [pd.DataFrame(columns)])
        return calls

    def loops(self, path: Path, chromosome: str) -> dict[str, Path]:
        """Return the loops of three callers at their defaults, after balancing a copy."""
        size = cooler.Cooler(str(shutil.copyfile(path, self.folder / "copy.cool"))).binsize
        for command in (
            "cooler balance --force copy.cool",
            "cooltools expected-cis -o expected.tsv copy.cool",
            "cooltools dots -o dots.tsv copy.cool expected.tsv",
            "chromosight detect --no-plotting copy.cool chromosight",
            f"mustache -f copy.cool -r {size} -ch {chromosome} -o mustache.tsv",
        ):
            self._run(command)
        return {name: self.folder / f"{name}.tsv" for name in ("dots", "chromosight", "mustache")}

    def _run(self, command: str) -> None:
        program, *words = command.split()
        subprocess.run(
            [self.programs / program, *words], cwd=self.folder, check=True, capture_output=True
        )
