"""How often intervals from draws hold unseen reads: python -m benchmarks.draws DATA [MODEL].

Each method makes 100 maps of rates from a shallow map. Poisson reads at the depth of the unseen
ones are taken from each, and the middle 90% of a statistic is its interval. Widths are medians: in
log2 for the insulation score, and as a share of the interval's middle for a loop's 3 x 3 sum and
for single pixels within 20 bins of the diagonal.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hicsr_plugin.core.band import crop, outer, patches, second_bins
from hicsr_plugin.core.expected import IGNORED_DIAGONALS
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.insulation import KEPT_DIAGONALS, WINDOW_BINS
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.networks.device import start_backend
from hicsr_plugin.networks.enhancer import WINDOW_WIDTH, UNetEnhancer
from hicsr_plugin.networks.files import DEFAULT_MODEL, ModelFile
from hicsr_plugin.networks.noise import draw_key, drawn_rates, mixed_noise

N_DRAWS, SEED, BALANCING_STEPS = 100, 2024, 15
GM12878, IMR90, K562 = (f"{cells}_HiCCUPS_hg19" for cells in ("GM12878", "IMR90", "K562"))
# Each map, how many times it is thinned, and its published loops.
CASES = {
    "test": [
        ("GM12878_chr21_10kb", (4, 16, 100), GM12878),
        ("GM12878_chr19_25kb", (16,), GM12878),
        ("IMR90_chr19-20_25kb", (8, 32), IMR90),
        ("K562_chr19-20_25kb", (8, 32), K562),
        ("HFF_MicroC_chr17_10kb", (8,), "HFFc6_CTCF_ChIAPET_hg38"),
        ("Dmel_S2_chr2L_10kb", (16,), None),
        ("mouse_gonad_chr11_10kb", (8,), None),
    ],
    "train": [
        ("GM12878_chr20_25kb", (16,), GM12878),
        ("IMR90_chr16-18_25kb", (8, 64), IMR90),
        ("K562_chr16-18_25kb", (16,), K562),
        ("mouse_organoid_chr19_10kb", (8,), None),
    ],
}


class Case(NamedTuple):
    """Bands of shallow reads and of unseen ones, and each loop's row and distance."""

    name: str
    low: np.ndarray
    unseen: np.ndarray
    loops: np.ndarray


def read_cases(data: Path, folder: str, n_bins: int) -> Iterator[Case]:
    """Yield the middle ``n_bins`` of the part of each map's first chromosome that has reads."""
    for name, folds, loop_list in CASES[folder]:
        is_test = folder == "test"
        source = ContactMap(data / folder / (name + (".deep.cool" if is_test else ".cool")))
        for chromosome in source.chromosomes:
            whole = source.band(chromosome, 0, chromosome.n_bins, WINDOW_WIDTH)
            if len(filled := np.flatnonzero(whole.any(axis=1))):
                break
        filled = filled[max(len(filled) - n_bins, 0) // 2 :][:n_bins]
        start, stop = int(filled[0]), int(filled[-1]) + 1
        deep, loops = crop(whole, start, stop), np.zeros((0, 2), int)
        if loop_list:
            table = pd.read_table(data / "loops" / f"{loop_list}.bedpe", header=None)
            own = source.genome.numbers(table[0]) == source.genome.number(chromosome.name)
            ends = table.loc[own, [1, 2, 4, 5]].to_numpy().reshape(-1, 2, 2).mean(axis=2)
            first, second = np.unique(ends // source.bin_size, axis=0).astype(int).T - start
            distance = second - first
            inside = (first > 0) & (second < len(deep) - 1) & (distance >= 4) & (distance < 199)
            loops = np.stack([first, distance], 1)[inside]
        for fold in folds:
            if is_test:
                shallow = ContactMap(data / folder / f"{name}.low{fold}.cool")
                low = crop(shallow.band(chromosome, start, stop, WINDOW_WIDTH), 0, len(deep))
            else:
                low = np.random.default_rng([SEED, fold]).binomial(deep, 1 / fold)
            yield Case(f"{name} 1/{fold}", low, deep - low, loops)


def estimate(model: UNetEnhancer, counts: np.ndarray) -> np.ndarray:
    """Return the rates of a band, and their sd."""
    return model.estimate_with_sd([(FittedChromosome.from_band(counts), 0, len(counts))])[0]


def noise_fed(model: UNetEnhancer, low: np.ndarray) -> np.ndarray:
    """Draw as ``--draws`` does."""
    mean, sd = estimate(model, low)
    (amplitudes,) = model.amplitudes([(FittedChromosome.from_band(low), 0, len(low))])
    noises = (mixed_noise(amplitudes, draw_key(SEED, n), 0) for n in range(N_DRAWS))
    return np.array([drawn_rates(mean, sd, noise) for noise in noises])


def enhanced_again(model: UNetEnhancer, low: np.ndarray) -> np.ndarray:
    """Enhance new reads from the estimate, and centre the results on it to undo the second blur."""
    mean, rng = estimate(model, low)[0], np.random.default_rng(SEED)
    again = np.array([estimate(model, rng.poisson(mean))[0] for _ in range(N_DRAWS)])
    return again * (mean / (again.mean(axis=0) + 1e-12))


def with_further_reads(model: UNetEnhancer, low: np.ndarray) -> np.ndarray:
    """Enhance the real reads together with as many again from the estimate."""
    mean, rng = estimate(model, low)[0], np.random.default_rng(SEED)
    return np.array([estimate(model, low + rng.poisson(mean))[0] / 2 for _ in range(N_DRAWS)])


def estimate_alone(model: UNetEnhancer, low: np.ndarray) -> np.ndarray:
    """Take the estimate as exact, which shows what the Poisson noise alone covers."""
    return np.broadcast_to(estimate(model, low)[0], (N_DRAWS, *low.shape))


METHODS: dict[str, Callable[[UNetEnhancer, np.ndarray], np.ndarray]] = {
    method.__name__: method
    for method in (noise_fed, enhanced_again, with_further_reads, estimate_alone)
}


def bin_totals(band: np.ndarray) -> np.ndarray:
    """Sum each bin's row and column."""
    columns = np.bincount(second_bins(*band.shape).ravel(), band.ravel())
    return band.sum(axis=1) + columns[: len(band)]


def insulation(reads: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return the log2 insulation score of a band, balanced by its own reads in the usable bins."""
    shape = len(reads), KEPT_DIAGONALS
    valid = outer(usable, *shape) * (np.arange(KEPT_DIAGONALS) >= IGNORED_DIAGONALS)
    band = reads[:, :KEPT_DIAGONALS] * valid.astype(float)
    for _ in range(BALANCING_STEPS):
        totals = bin_totals(band)
        band *= outer(np.where(totals > 0, totals / totals[usable].mean(), 1) ** -0.6, *shape)
    # Bin i's diamond holds the pixels (i - up, i + right).
    up, right = np.mgrid[:WINDOW_BINS, :WINDOW_BINS].reshape(2, -1)
    diamonds = np.arange(WINDOW_BINS, len(band) - WINDOW_BINS)[:, None] - up, up + right
    n_valid = valid[diamonds].sum(axis=1)
    is_scored = n_valid >= 0.66 * WINDOW_BINS**2
    means = band[diamonds].sum(axis=1)[is_scored] / n_valid[is_scored]
    return np.log2(means / np.median(means) + 1e-9)


def score(case: Case, draws: np.ndarray) -> dict[str, float]:
    """Return how many values there are of each statistic, how many are held, and the widths."""
    totals = bin_totals(case.low[:, :KEPT_DIAGONALS])
    usable = totals > 0.2 * np.median(totals[totals > 0])
    loops = case.loops[usable[case.loops[:, 0]] & usable[case.loops.sum(axis=1)]]
    depth, rng = case.unseen.sum() / case.low.sum(), np.random.default_rng([SEED, 1])
    maps = [case.unseen, *(rng.poisson(depth * rates) for rates in draws)]
    statistics = {"insulation": [insulation(reads, usable) for reads in maps]}
    near = outer(usable, len(usable), 2 * WINDOW_BINS) > 0
    near[:, :IGNORED_DIAGONALS] = False
    statistics["pixels"] = [reads[:, : near.shape[1]][near] for reads in maps]
    if len(loops):
        statistics["loops"] = [
            patches(reads, loops[:, 0], loops[:, 1], 1).sum(axis=(1, 2)) for reads in maps
        ]
    figures: dict[str, float] = {}
    for name, (real, *drawn) in statistics.items():
        # With this method, a further draw falls inside with a chance of 90%, however few there are.
        low, middle, high = np.quantile(drawn, [0.05, 0.5, 0.95], axis=0, method="weibull")
        widths = (high - low) / (1 if name == "insulation" else np.maximum(middle, 1))
        figures[f"{name} n"] = len(real)
        figures[f"{name} held"] = 100 * np.mean((low <= real) & (real <= high))
        figures[f"{name} above"] = 100 * np.mean(real > high)
        figures[f"{name} width"] = np.median(widths)
    return figures


def main() -> None:
    """Print a table for each method, whose last row is the mean over the cases."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds test, train and loops.")
    parser.add_argument("model", type=Path, nargs="?", default=DEFAULT_MODEL)
    parser.add_argument("--maps", choices=list(CASES), default="test")
    parser.add_argument("--bins", type=int, default=500, help="How much of each map to use.")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    options = parser.parse_args()
    start_backend(1, 1)
    model = ModelFile.read(options.model).load()
    assert isinstance(model, UNetEnhancer)
    cases = list(read_cases(options.data, options.maps, options.bins))
    for name in options.methods:
        rows = {case.name: score(case, METHODS[name](model, case.low)) for case in cases}
        table = pd.DataFrame.from_dict(rows, orient="index")
        table.loc["mean"] = table.mean()
        print(name, table.to_string(float_format="{:.3g}".format), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
