"""Write a simulated map and its truth."""

from dataclasses import asdict, dataclass
from pathlib import Path

import cooler
import numpy as np
import pandas as pd

from hicsr_plugin.core.band import Pixels, band_pixels
from hicsr_plugin.core.errors import InputError, StrPath, check_seed
from hicsr_plugin.core.limits import BYTES_PER_BIN, require_disk, require_memory
from hicsr_plugin.io.outputs import atomic_outputs, format_record, plain_path
from hicsr_plugin.io.store import METADATA_KEY
from hicsr_plugin.io.write import anchor_table, compressible, cooler_writer, write_intervals
from hicsr_plugin.simulate.chromosome import simulate
from hicsr_plugin.simulate.condition import Variation
from hicsr_plugin.simulate.reads import draw_reads
from hicsr_plugin.simulate.recipe import Condition, Recipe

# Cooler stores positions as 32-bit integers.
LONGEST_CHROMOSOME = 2**31 - 1
MOST_CHROMOSOMES, MOST_BINS, MOST_PIXELS = 100_000, 10**7, 2 * 10**9
# Bytes for each pixel: of memory while its chromosome is simulated, and at the least on disk.
WORKING_BYTES, STORED_BYTES = 60, 2


@dataclass(frozen=True)
class Simulation:
    """The files of a simulated map: its reads, and the truth behind them."""

    counts: Path
    rates: Path
    loops: Path
    boundaries: Path
    junctions: Path | None = None
    """Written only if the recipe has rearrangements."""
    changes: Path | None = None
    """Written only if the condition differs from the control."""


def simulate_map(
    output: StrPath,
    recipe: Recipe = Recipe(),
    *,
    n_chromosomes: int = 1,
    bin_size: int = 10_000,
    seed: int = 0,
    replicate: int = 0,
    condition: Condition = Condition(),
) -> Simulation:
    """Simulate a map, and write it with its true rates, loops and domain boundaries.

    Args:
        output: The .cool of reads. ``NAME.rates.cool``, ``NAME.loops.bedpe`` and
            ``NAME.boundaries.bed`` go beside it, and ``NAME.junctions.bedpe`` if the recipe has
            rearrangements. ``NAME.changes.bedpe`` lists what a condition has changed.
        recipe: The length, depth and features of each chromosome.
        n_chromosomes: They are named ``chr1``, ``chr2`` and so on.
        bin_size: In bp. It sets the coordinates only.
        seed: Chooses the structure. One seed gives the same structure at every depth.
        replicate: Chooses the reads drawn from that structure.
        condition: Changes to that structure. With the same seed and none, the map is the control.

    Raises:
        InputError: If a setting cannot be used. Nothing is written then.
    """
    check_seed(min(seed, replicate))
    if n_chromosomes < 1 or not 0 < bin_size * recipe.n_bins <= LONGEST_CHROMOSOME:
        raise InputError("there must be a chromosome, and it must be between 1 bp and 2.1 Gb long")
    is_varied = condition.has_changes or condition.replicate_spread > 0
    if is_varied and recipe.circular:
        raise InputError("conditions and replicates that vary need linear chromosomes")
    n_bins = n_chromosomes * recipe.n_bins
    pixels = recipe.n_bins * min(recipe.width, recipe.n_bins)
    if (
        n_chromosomes > MOST_CHROMOSOMES
        or n_bins > MOST_BINS
        or n_chromosomes * pixels > MOST_PIXELS
    ):
        raise InputError(
            f"a simulated genome may have at most {MOST_CHROMOSOMES:,} chromosomes, {MOST_BINS:,} "
            f"bins and {MOST_PIXELS:,} pixels (bins times width); ask for fewer"
        )
    # A circle's pixels, reads from cells and a condition's changes take up to twice the memory.
    working = WORKING_BYTES * (2 if recipe.circular or recipe.cells or is_varied else 1)
    need = working * recipe.n_bins * recipe.width + BYTES_PER_BIN * n_bins
    require_memory(need, "give fewer --bins or a smaller --width")
    path = plain_path(output)
    stem = path.name.removesuffix(".cool")
    endings = ["rates.cool", "loops.bedpe", "boundaries.bed"]
    endings += ["junctions.bedpe"] * recipe.has_rearrangements
    endings += ["changes.bedpe"] * condition.has_changes
    paths = {"counts": path} | {one.split(".")[0]: path.parent / f"{stem}.{one}" for one in endings}
    sizes = {f"chr{number + 1}": recipe.n_bins * bin_size for number in range(n_chromosomes)}
    bins = cooler.binnify(pd.Series(sizes), bin_size)
    record = format_record("simulation") | (asdict(condition) if is_varied else {})
    metadata = {METADATA_KEY: {**record, **asdict(recipe), "seed": seed, "replicate": replicate}}
    loops, boundaries, junctions, changes = [], [], [], []
    # A condition's reads are drawn independently of those of the control's replicate.
    rng = np.random.default_rng([seed, 0, 1 + replicate] + [1] * condition.has_changes)
    with (
        atomic_outputs(list(paths.values())) as files,
        cooler_writer(files[0], bins, {"count": "i4"}, metadata=metadata) as write_reads,
        cooler_writer(files[1], bins, {"count": "f4"}, metadata=metadata) as write_rates,
    ):
        require_disk(STORED_BYTES * n_chromosomes * pixels, files[0].parent, "ask for fewer bins")
        for number, offset in enumerate(range(0, len(bins), recipe.n_bins)):
            variation = Variation(condition, (seed, number), replicate) if is_varied else None
            truth = simulate(recipe, np.random.default_rng([seed, number]), variation)
            write_reads(_pixels(draw_reads(truth.rates, recipe, rng), offset, recipe))
            write_rates(_pixels(compressible(truth.rates * recipe.count_factor), offset, recipe))
            loops.append(truth.loops + offset)
            boundaries.append(truth.boundaries + offset)
            junctions.append(truth.junctions + offset)
            changes += [] if truth.changes is None else [_change_table(bins, truth.changes, offset)]
        write_intervals(files[2], [anchor_table(bins, *np.concatenate(loops).T)])
        write_intervals(files[3], [bins.iloc[np.unique(np.concatenate(boundaries))]])
        if recipe.has_rearrangements:
            write_intervals(files[4], [anchor_table(bins, *np.concatenate(junctions).T)])
        if condition.has_changes:
            write_intervals(files[-1], changes)
    return Simulation(**paths)


def _change_table(bins: pd.DataFrame, changes: pd.DataFrame, offset: int) -> pd.DataFrame:
    """Write each change as its first and its last bin."""
    places = anchor_table(bins, *(changes[end].to_numpy() + offset for end in ("first", "last")))
    return places.join(changes[["kind", "log2_fold"]].reset_index(drop=True))


def _pixels(band: np.ndarray, offset: int, recipe: Recipe) -> Pixels:
    """Return a band's pixels in a cooler's order. Those across an origin go to the corner."""
    pixels = band_pixels(band, offset)
    if not recipe.circular:
        return pixels
    start, end = pixels["bin1_id"], offset + (pixels["bin2_id"] - offset) % recipe.n_bins
    first, second = np.minimum(start, end), np.maximum(start, end)
    order = np.lexsort((second, first))
    return {"bin1_id": first[order], "bin2_id": second[order], "count": pixels["count"][order]}
