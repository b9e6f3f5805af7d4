"""Simulated whole genomes for timing, with reads at every distance and between chromosomes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import cooler
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import coo_array

from hicsr_plugin import Recipe
from hicsr_plugin.core.band import Pixels, entries
from hicsr_plugin.core.expected import fit_band
from hicsr_plugin.io.store import row_indices
from hicsr_plugin.io.write import write_cooler
from hicsr_plugin.simulate.chromosome import simulate

HUMAN_MB = [249, 242, 198, 190, 182, 171, 159, 145, 138, 134, 135, 133]
HUMAN_MB += [114, 107, 102, 90, 83, 80, 59, 64, 47, 51, 156]
HUMAN = {f"chr{number}": size * 10**6 for number, size in enumerate(HUMAN_MB, 1)}
FLY_KB = {"2L": 23_514, "2R": 25_286, "3L": 28_110, "3R": 32_080, "4": 1_348, "X": 23_542}
FLY = {f"chr{name}": size * 1000 for name, size in FLY_KB.items()}
RECIPE = Recipe(roughness=0.07, fragment_noise=0.1, pixel_noise=0.1, gaps=0.04, loop_halo=0.2)
FAR_SLOPE, COMPARTMENT_BP, COMPARTMENT_STRENGTH = 1.2, 400_000, 0.5
SEED = 31


@dataclass(frozen=True)
class Genome:
    """Chromosomes' lengths in bp, the band's recipe, and the share of reads between chromosomes."""

    lengths: Mapping[str, int]
    bin_size: int
    recipe: Recipe
    trans_share: float = 0.2


GENOMES = {
    "small": Genome({"chr1": 5 * 10**6}, 10_000, RECIPE),
    "small_deep": Genome({"chr1": 5 * 10**6}, 10_000, replace(RECIPE, depth=128)),
    "human": Genome(HUMAN, 10_000, RECIPE),
    "human_deep": Genome(HUMAN, 10_000, replace(RECIPE, depth=128), trans_share=0),
    "human_1kb": Genome(HUMAN, 1000, replace(RECIPE, depth=0.6, site_spacing=60), 0.1),
    "fly": Genome(FLY, 2000, replace(RECIPE, width=512, depth=25, site_spacing=12, bend=0.2), 0.1),
    "contigs": Genome({f"ctg{k}": (10 + k % 41) * 10**4 for k in range(10_000)}, 10_000, RECIPE),
}


def write_genome(path: Path, genome: Genome) -> None:
    """Write a cooler, with the weights that other tools need."""
    bins = cooler.binnify(pd.Series(genome.lengths), genome.bin_size)
    write_cooler(path, bins, _pixels(genome, len(bins)), {"count": "i4"}, balance=True)


def _pixels(genome: Genome, n_bins: int) -> Iterator[Pixels]:
    offset = 0
    for number, length in enumerate(genome.lengths.values()):
        size, rng = length // genome.bin_size, np.random.default_rng([SEED, number])
        recipe = replace(genome.recipe, n_bins=size, width=min(genome.recipe.width, size))
        band = rng.poisson(simulate(recipe, rng).rates).astype(np.int32)
        rows, distances, counts = entries(band)
        far, trans = _far_reads(band, genome.bin_size, rng), np.zeros((2, 0), int)
        if later := n_bins - offset - size:
            # A pair is stored with its first chromosome, so early ones hold more of them.
            count = int(2 * genome.trans_share * counts.sum() * later / n_bins)
            trans = np.array([rng.choice(rows, count), size + rng.integers(later, size=count)])
        first, second = np.hstack([[rows, rows + distances], far, trans])
        values = np.r_[counts, np.ones(len(first) - len(counts), np.int32)]
        block = coo_array((values, (first, second))).tocsr()
        yield {
            "bin1_id": row_indices(block, offset),
            "bin2_id": block.indices + offset,
            "count": block.data,
        }
        offset += size


def _far_reads(band: np.ndarray, bin_size: int, rng: np.random.Generator) -> np.ndarray:
    """Continue a band's decay to the chromosome's end, with its coverage and with compartments."""
    size, width = band.shape
    if size <= width:
        return np.zeros((2, 0), int)
    expected, distance = fit_band(band), np.arange(width, size)
    state = gaussian_filter1d(rng.standard_normal(size), COMPARTMENT_BP / bin_size / 3)
    state = np.tanh(2 * state / state.std())
    rates = expected.decay[-1] * (distance / width) ** -FAR_SLOPE * np.exp(COMPARTMENT_STRENGTH)
    # Reads are drawn as if for the best covered bins in like compartments, and then thinned.
    top = np.quantile(expected.coverage, 0.95)
    spans = np.repeat(distance, rng.poisson(rates * top**2 * (size - distance)))
    first = rng.integers(size - spans)
    pairs = np.array([first, first + spans])
    kept = (expected.coverage[pairs] / top).prod(axis=0)
    kept *= np.exp(COMPARTMENT_STRENGTH * (state[pairs].prod(axis=0) - 1))
    return pairs[:, rng.random(len(first)) < kept]
