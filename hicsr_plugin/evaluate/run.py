"""Compare maps with a deep one, from their files to tables and a figure."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hicsr_plugin.core.band import crop
from hicsr_plugin.core.errors import InputError, StrPath, check_seed, listed, some
from hicsr_plugin.core.genome import Chromosome, Stretch, split
from hicsr_plugin.core.limits import require_memory
from hicsr_plugin.core.runner import Runner, running
from hicsr_plugin.core.tiles import TILE
from hicsr_plugin.evaluate.boundaries import insulation, quiet_cooltools
from hicsr_plugin.evaluate.loops import TOLERANCE_BINS, LoopLists, share_near
from hicsr_plugin.evaluate.maps import (
    DEEP,
    GAUSSIAN,
    RAW,
    WIDTH,
    Comparison,
    covered_bins,
    gaussian_baseline,
)
from hicsr_plugin.evaluate.report import plot_evaluation
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.outputs import atomic_outputs
from hicsr_plugin.io.store import METADATA_KEY

log = logging.getLogger(__name__)

# An independent library would exceed the deep map in some of this many pixels.
SUBSET_BINS, SUBSET_PIXELS = 2000, 1_000_000

# A chromosome's covered bins, its figures, and each map's insulation.
_Compared = tuple[np.ndarray, Comparison, pd.DataFrame]


@dataclass(frozen=True)
class Evaluation:
    """The tables of an evaluation, and the files written. ``loops`` is empty without lists."""

    maps: pd.DataFrame
    distances: pd.DataFrame
    loops: pd.DataFrame
    files: list[Path]
    chromosomes: pd.DataFrame


def evaluate_maps(
    deep: StrPath,
    low: StrPath,
    matrices: Sequence[StrPath],
    prefix: StrPath,
    *,
    chromosomes: Sequence[str] | None = None,
    loops: Sequence[StrPath] = (),
    deep_loops: StrPath | None = None,
    chia_pet: StrPath | None = None,
    ctcf_peaks: StrPath | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score enhanced maps against a deep one, beside the raw map and a Gaussian filter of it.

    Args:
        deep: The deep map, in raw counts.
        low: The shallow map that was enhanced, in raw counts.
        matrices: The estimates, from any tool, on the same bins and at any scale.
        prefix: ``PREFIX.maps.tsv``, ``PREFIX.chromosomes.tsv``, ``PREFIX.distances.tsv`` and
            ``PREFIX.png`` are written, and ``PREFIX.loops.tsv`` if there are loops to score.
        chromosomes: The names to compare; by default all that were enhanced.
        loops: BEDPE files to score.
        deep_loops: The deep map's loops, for the share recovered.
        chia_pet: ChIA-PET loops, for auROC and auPR. They need ``ctcf_peaks``.
        ctcf_peaks: A BED file of peaks, whose random pairs stand for false loops.
        seed: For those random pairs.
        threads: Chromosomes compared at once; by default the usable cores, up to 8.
        progress: Whether to draw a progress bar on standard error.

    Raises:
        InputError: If a file or a setting cannot be used. Nothing is written then.
    """
    check_seed(seed)
    reference = ContactMap(deep)
    raw = ContactMap(low, near=reference.bin_size)
    estimates = [ContactMap(matrix, False, near=raw.bin_size) for matrix in listed(matrices)]
    for source in (raw, *estimates):
        reference.require_same_bins(source)
    labels = _labels([(source.name, source.uri) for source in estimates])
    sources = {RAW: raw, **dict(zip(labels, estimates, strict=True))}
    selected = _enhanced(reference.genome.select(chromosomes), estimates, chromosomes is not None)
    texts = [Path(path) for path in listed(loops)]
    lists = dict(zip(_labels([(path.name, str(path)) for path in texts]), texts, strict=True))
    against = [Path(path) if path else None for path in (deep_loops, chia_pet, ctcf_peaks)]
    loop_lists = LoopLists(reference, lists, *against)

    if not os.path.basename(prefix).strip("."):  # noqa: PTH119 (a Path would drop the slash)
        raise InputError(
            f"the prefix {prefix} is a folder; add a name, as in {Path(prefix) / 'result'}"
        )
    endings = [".png", ".maps.tsv", ".chromosomes.tsv", ".distances.tsv"] + [".loops.tsv"] * any(
        against
    )
    files = [Path(f"{prefix}{ending}") for ending in endings]
    inputs = [file for source in (reference, *sources.values()) for file in source.files]
    inputs += [*texts, *filter(None, against)]
    with (
        atomic_outputs(files, inputs) as (picture, *tables),
        running(threads, progress) as runner,
    ):
        longest = sorted(chromosome.n_bins for chromosome in selected)[-runner.workers :]
        need = 8 * WIDTH * sum(longest) * (len(sources) + 8)
        require_memory(need, "give fewer --threads, shorter --chromosomes or larger bins")
        comparison, agreement, covered = _compare(reference, sources, selected, runner)
        summary, distances = comparison.summary().join(agreement), comparison.by_distance()
        scores = loop_lists.score(covered, seed)
        result = Evaluation(summary, distances, scores, files, comparison.by_chromosome())
        frames = (summary.reset_index(), result.chromosomes, distances, scores.reset_index())
        for path, frame in zip(tables, frames, strict=False):
            frame.to_csv(path, sep="\t", index=False, float_format="%.5g", na_rep="NA")
        plot_evaluation(summary, distances).savefig(picture, format="png", dpi=130)
    return result


def _labels(names: Sequence[tuple[str, str]]) -> list[str]:
    """Label files by name, or by their whole path where the name would not tell them apart."""
    taken = Counter([RAW, GAUSSIAN, DEEP, *(name for name, _ in names)])
    labels = [
        name if taken[name] == 1 else f"./{path}" if path == name else path for name, path in names
    ]
    if len(set(labels)) < len(labels):
        raise InputError(f"{Counter(labels).most_common(1)[0][0]} is given twice")
    return labels


def _enhanced(
    chromosomes: list[Chromosome], estimates: Sequence[ContactMap], are_named: bool
) -> list[Chromosome]:
    """Leave out the chromosomes that an estimate's record says were only copied."""
    for source in estimates:
        if source.is_enhanced and (names := source.metadata[METADATA_KEY]["chromosomes"]):
            copied = [one.name for one in chromosomes if one.name not in names]
            if copied and (are_named or len(copied) == len(chromosomes)):
                raise InputError(f"{some(copied)} was not enhanced in {source.uri}")
            chromosomes = [one for one in chromosomes if one.name in names]
    return chromosomes


def _holds(deep: ContactMap, raw: ContactMap, chromosomes: list[Chromosome]) -> bool:
    """Return whether the deep map has all the raw map's reads, as if that was thinned from it."""
    pixels = 0
    for part in split(chromosomes, SUBSET_BINS):
        low = raw.band(part.chromosome, part.start, part.stop, WIDTH)
        if (low > deep.band(part.chromosome, part.start, part.stop, WIDTH)).any():
            return False
        if (pixels := pixels + int(np.count_nonzero(low))) > SUBSET_PIXELS:
            break
    return True


def _compare(
    deep: ContactMap,
    sources: Mapping[str, ContactMap],
    chromosomes: list[Chromosome],
    runner: Runner,
) -> tuple[Comparison, pd.DataFrame, np.ndarray]:
    """Return the comparison, the `_agreement`, and which of the genome's bins were compared."""
    raw, scales = sources[RAW], deep.scales()
    # Reads that the raw map shares with the deep one would flatter whatever copies them.
    if is_shared := _holds(deep, raw, chromosomes):
        log.info("The deep map holds the raw map's reads, so they are taken out of it")

    def work(stretch: Stretch) -> tuple[list[int], _Compared | None]:
        chromosome = stretch.chromosome
        whole, low = (one.band(chromosome, 0, stretch.n_bins, WIDTH) for one in (deep, raw))
        bins = np.flatnonzero(covered_bins(whole))
        reads = [whole.sum(), low[bins].sum()]
        whole = np.maximum(whole - low, 0) if is_shared else whole
        if not whole.any():
            return reads, None
        start, stop = int(bins[0]) // TILE * TILE, int(bins[-1]) + 1
        low = crop(low, start, stop)
        bands = {RAW: low, GAUSSIAN: gaussian_baseline(low)} | {
            label: crop(source.band(chromosome, start, stop, WIDTH), 0, stop - start)
            for label, source in sources.items()
            if label != RAW
        }
        part = Comparison(deep.bin_size)
        part.add(chromosome.name, whole[start:stop], scales[chromosome], bands)
        bands[DEEP] = whole[start:stop]
        track = pd.concat({label: insulation(band) for label, band in bands.items()}, axis=1)
        return reads, (bins, part, track)

    comparison, covered, tracks = Comparison(deep.bin_size), np.zeros(len(deep.bins), bool), []
    totals, stretches = np.zeros(2, int), split(chromosomes, len(deep.bins))
    with quiet_cooltools():
        for stretch, (reads, result) in runner.map("Comparing", work, stretches):
            totals += reads
            if result is not None:
                covered[stretch.offset + result[0]] = True
                comparison.merge(result[1])
                tracks.append(result[2])
    _require_depths(deep.uri, raw.uri, *totals)
    return comparison, _agreement(tracks), covered


def _require_depths(deep: str, raw: str, deep_reads: int, raw_reads: int) -> None:
    if deep_reads == 0:
        raise InputError(f"{deep} has no reads near the diagonal in these chromosomes")
    if raw_reads == 0:
        raise InputError(f"{raw} has no reads near the diagonal where {deep} has")
    if deep_reads <= raw_reads:
        raise InputError(f"{deep} has no more reads than {raw}, so it is not the deep one")


def _agreement(tracks: list[pd.DataFrame]) -> pd.DataFrame:
    """Compare each map's insulation and boundaries, over all chromosomes, with the deep map's."""
    table = pd.concat(tracks, keys=range(len(tracks)))
    # A chromosome's number, made larger than the tolerance, keeps its neighbours out of reach.
    places = np.array(table.index.to_list()) * [10 * TOLERANCE_BINS, 1]
    deep, rows = table[DEEP], {}
    for label in table.columns.unique(0).drop(DEEP):
        ours, theirs = (
            places[track["is_boundary"].to_numpy(bool)] for track in (table[label], deep)
        )
        rows[label] = {
            "insulation_r": table[label]["score"].corr(deep["score"], min_periods=3),
            "boundary_recall": share_near(theirs, ours, TOLERANCE_BINS),
            "boundary_precision": share_near(ours, theirs, TOLERANCE_BINS),
        }
    return pd.DataFrame.from_dict(rows, orient="index")
