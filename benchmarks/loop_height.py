"""Printed and real shares of a loop's height: python -m benchmarks.loop_height DATA [SEEDS].

DATA holds the public maps that docs/papers.md lists, and published loops in its folder ``loops``.
The real share is the height of those loops in the enhanced map, over their height in the reads that
the low map never saw. The printed share is that of seed 0, with the range over SEEDS seeds.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from hicsr_plugin import enhance_map
from hicsr_plugin.core.expected import fit_band
from hicsr_plugin.core.sample import WINDOW_WIDTH
from hicsr_plugin.enhance.loop_height import Loops, heights
from hicsr_plugin.evaluate.loops import Places
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.tracks.intervals import BEDPE

# Each deep map, and the loops that were published for its cells. Every thinned copy is measured.
LISTS = {
    "GM12878_chr21_10kb": "GM12878_HiCCUPS_hg19",
    "GM12878_chr3_5kb": "GM12878_HiCCUPS_hg19",
    "GM12878_chr19_25kb": "GM12878_HiCCUPS_hg19",
    "IMR90_chr19-20_25kb": "IMR90_HiCCUPS_hg19",
    "K562_chr19-20_25kb": "K562_HiCCUPS_hg19",
    "HFF_MicroC_chr17_10kb": "HFFc6_CTCF_ChIAPET_hg38",
}
TOLERANCE, RESAMPLES = 0.1, 1000


def real_heights(deep: Path, low: Path, enhanced: Path, published: Path) -> np.ndarray:
    """Return two rows: each published loop's height in the estimate, and in the unseen reads."""
    maps = [ContactMap(deep), ContactMap(low), ContactMap(enhanced, as_reads=False)]
    bins, parts = Places.read(published, BEDPE, maps[0]).bins, []
    for chromosome in maps[0].chromosomes:
        first, second = (bins - chromosome.offset).T
        if not (inside := (first >= 0) & (second < chromosome.n_bins)).any():
            continue
        loops = Loops(first[inside], (second - first)[inside])
        whole, seen, estimate = (
            m.band(chromosome, 0, chromosome.n_bins, WINDOW_WIDTH) for m in maps
        )
        # Both heights are measured against one expected model, over the pixels that both maps hold.
        expected = fit_band(whole - seen).band(chromosome.n_bins) * (estimate > 0)
        parts.append([heights(band, expected, loops) for band in (estimate, whole - seen)])
    both = np.hstack(parts)
    return both[:, np.isfinite(both).all(axis=0)]


def compare(deep: Path, low: Path, published: Path, seeds: int) -> dict[str, object]:
    """Enhance a low map, and return its row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "enhanced.cool"
        runs = [enhance_map(low, path, balance=False, seed=k, threads=1) for k in range(seeds)]
        kept, unseen = real_heights(deep, low, path, published)
    printed = np.array([run.record["check"]["loop_height_kept"] for run in runs], float)
    real = kept.sum() / unseen.sum()
    draws = np.random.default_rng(0).integers(len(kept), size=(RESAMPLES, len(kept)))
    return {
        "loops": len(kept),
        "height": unseen.mean(),
        "real": real,
        "standard error": np.std(kept[draws].sum(axis=1) / unseen[draws].sum(axis=1)),
        "printed": printed[0],
        "lowest": printed.min(),
        "highest": printed.max(),
        "difference": printed[0] - real,
        f"within {TOLERANCE}": abs(printed[0] - real) <= TOLERANCE,
    }


def main(data: Path, seeds: int) -> None:
    """Print a row for each thinned map."""
    rows = {}
    for name, loops in LISTS.items():
        lows = (data / "test").glob(f"{name}.low*.cool")
        for low in sorted(lows, key=lambda path: int(path.stem.rpartition(".low")[2])):
            deep, published = data / f"test/{name}.deep.cool", data / f"loops/{loops}.bedpe"
            rows[low.stem] = compare(deep, low, published, seeds)
    print(pd.DataFrame.from_dict(rows, orient="index").to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1)
