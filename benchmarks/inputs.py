"""The files that are timed, made on first use: python -m benchmarks.inputs FOLDER NAME..."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import cooler
import hictkpy
import numpy as np
import pandas as pd
import pybigtools

from benchmarks.genomes import GENOMES, HUMAN, write_genome
from hicsr_plugin.io.outputs import atomic_outputs

LINE, STEP = 50, 100
PIXELS_PER_PART = 5_000_000


def write_fasta(path: Path) -> None:
    """Write 3 Gb of sequence whose GC content changes every 50 kb."""
    rng = np.random.default_rng(0)
    pieces = [
        np.c_[
            rng.choice(list(b"GCat"), (1000, LINE), p=np.repeat([gc, 1 - gc], 2) / 2),
            [ord("\n")] * 1000,
        ].astype(np.uint8)
        for gc in rng.beta(20, 28, 200)
    ]
    with path.open("wb") as file:
        for name, length in HUMAN.items():
            file.write(f">{name}\n".encode())
            file.writelines(pieces[k].data for k in rng.integers(200, size=length // 1000 // LINE))


def write_bigwig(path: Path) -> None:
    """Write a signal with a value for every 100 bp of the genome."""
    rng = np.random.default_rng(0)

    def intervals() -> Iterator[tuple[str, int, int, float]]:
        for name in sorted(HUMAN):
            levels = rng.lognormal(size=HUMAN[name] // STEP // 500).repeat(500)
            for index, value in enumerate(rng.poisson(3 * levels).astype(float).tolist()):
                yield name, index * STEP, (index + 1) * STEP, value

    pybigtools.open(str(made := path.with_suffix(".bw")), "w").write(HUMAN, intervals())
    made.rename(path)


def write_hic(path: Path, source: Path) -> None:
    """Convert a cooler to Juicer's format."""
    clr = cooler.Cooler(str(source))
    writer = hictkpy.hic.FileWriter(path, clr.chromsizes.to_dict(), clr.binsize, n_threads=2)
    for start in range(0, clr.info["nnz"], PIXELS_PER_PART):
        writer.add_pixels(pd.DataFrame(clr.pixels()[start : start + PIXELS_PER_PART]))
    writer.finalize()


def write_mcool(path: Path, source: Path) -> None:
    """Store a cooler as one level of an .mcool."""
    cooler.fileops.cp(str(source), f"{path}::/resolutions/{cooler.Cooler(str(source)).binsize}")


TRACKS: dict[str, Callable[[Path], None]] = {".fa": write_fasta, ".bw": write_bigwig}
FORMATS: dict[str, Callable[[Path, Path], None]] = {".hic": write_hic, ".mcool": write_mcool}


def make(path: Path) -> Path:
    """Write one of `GENOMES` in any format, or a human track, unless the file is there."""
    if not path.exists():
        with atomic_outputs([path]) as (file,):
            if path.suffix in TRACKS:
                TRACKS[path.suffix](file)
            elif path.suffix in FORMATS:
                FORMATS[path.suffix](file, make(path.with_suffix(".cool")))
            else:
                write_genome(file, GENOMES[path.stem])
    return path


if __name__ == "__main__":
    for name in sys.argv[2:]:
        make(Path(sys.argv[1]) / name)
