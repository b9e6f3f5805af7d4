"""Compare maps with a deep one, from their files to tables and a figure."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from hicsr_plugin.core.band import crop
from hicsr_plugin.core.errors import InputError, StrPath, check_seed, listed, optional_path, some
from hicsr_plugin.core.genome import Chromosome, Stretch, split
from hicsr_plugin.core.limits import require_memory
from hicsr_plugin.core.runner import Runner, running
from hicsr_plugin.core.tiles import TILE, Scale
from hicsr_plugin.evaluate import maps
from hicsr_plugin.evaluate.boundaries import balanced_insulation, boundary_table
from hicsr_plugin.evaluate.loops import LoopLists
from hicsr_plugin.evaluate.maps import DEEP, GAUSSIAN, RAW, WIDTH, ChromosomeScores
from hicsr_plugin.evaluate.report import plot_evaluation, plot_maps
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.outputs import atomic_outputs
from hicsr_plugin.io.store import METADATA_KEY
from hicsr_plugin.report.charts import save
from hicsr_plugin.report.pictures import Pictures

log = logging.getLogger(__name__)

# Whether the raw map is a subset of the deep one is tested on about this many pixels, read this
# many rows at a time. An independent library would exceed the deep map in some of them.
SUBSET_PIXELS, SUBSET_BINS = 1_000_000, 2000


@dataclass(frozen=True)
class Evaluation:
    """The tables of an evaluation, and the files written. ``loops`` is empty without lists."""

    maps: pd.DataFrame
    distances: pd.DataFrame
    loops: pd.DataFrame
    files: list[Path]
    chromosomes: pd.DataFrame


@dataclass(frozen=True)
class _Compared:
    """The result for one chromosome. ``covered`` numbers its compared bins along the genome."""

    covered: np.ndarray
    scores: ChromosomeScores
    insulation: pd.DataFrame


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
    plot: str | None = None,
    plot_file: StrPath | None = None,
    plot_style: str = "square",
    tracks: Sequence[StrPath] = (),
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
        plot: A region to draw in the raw map, in each estimate and in the deep map.
        plot_file: Its .png, .pdf or .svg; by default ``PREFIX.region.png``.
        plot_style: ``"square"`` or ``"triangle"``.
        tracks: Files to draw beneath the plot, each as ``FILE`` or ``LABEL=FILE``.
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
    chosen = reference.genome.select(chromosomes)
    selected = _only_enhanced(chosen, estimates, are_named=chromosomes is not None)
    texts = [Path(path) for path in listed(loops)]
    lists = dict(zip(_labels([(path.name, str(path)) for path in texts]), texts, strict=True))
    against = [optional_path("list", path) for path in (deep_loops, chia_pet, ctcf_peaks)]
    loop_lists = LoopLists(reference, lists, *against)
    files = _name_files(prefix, any(against))
    spans, beside = map(Stretch.whole, selected), Path(f"{prefix}.region.png")
    pictures = Pictures.plan(reference, spans, beside, plot, plot_file, False, plot_style, tracks)
    inputs = [file for source in (reference, *sources.values()) for file in source.files]
    inputs += [*texts, *filter(None, against), *pictures.inputs]
    with (
        atomic_outputs([*files, *pictures.files], inputs) as (picture, *others),
        running(threads, progress) as runner,
    ):
        compared = _compare(reference, sources, selected, runner)
        result = _tabulate(compared, reference, loop_lists, seed, [*files, *pictures.files])
        _write(result, picture, others[: len(files) - 1])
        if pictures.plot:
            save(plot_maps(pictures, sources | {DEEP: reference}), others[-1], pictures.plot_format)
    return result


def _name_files(prefix: StrPath, with_loops: bool) -> list[Path]:
    if not os.path.basename(prefix).strip("."):  # noqa: PTH119 (a Path would drop the slash)
        raise InputError(
            f"the prefix {prefix} is a folder; add a name, as in {Path(prefix) / 'result'}"
        )
    endings = [".png", ".maps.tsv", ".chromosomes.tsv", ".distances.tsv"]
    return [Path(f"{prefix}{ending}") for ending in endings + [".loops.tsv"] * with_loops]


def _labels(names: Sequence[tuple[str, str]]) -> list[str]:
    """Label files by name, or by their whole path where the name would not tell them apart."""
    taken = Counter([RAW, GAUSSIAN, DEEP, *(name for name, _ in names)])
    labels = [
        name if taken[name] == 1 else f"./{path}" if path == name else path for name, path in names
    ]
    if len(set(labels)) < len(labels):
        raise InputError(f"{Counter(labels).most_common(1)[0][0]} is given twice")
    return labels


def _only_enhanced(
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


def _compare(
    deep: ContactMap,
    sources: Mapping[str, ContactMap],
    chromosomes: list[Chromosome],
    runner: Runner,
) -> list[_Compared]:
    """Compare the maps on each chromosome in which the deep map has reads to compare with."""
    longest = sorted(chromosome.n_bins for chromosome in chromosomes)[-runner.workers :]
    need = 8 * WIDTH * sum(longest) * (len(sources) + 8)
    require_memory(need, "give fewer --threads, shorter --chromosomes or larger bins")
    raw, scales = sources[RAW], deep.scales()
    # Reads that the raw map shares with the deep one would flatter whatever copies them.
    if is_subset := _is_subset(raw, deep, chromosomes):
        log.info("The deep map holds the raw map's reads, so they are taken out of it")
    work = partial(_compare_chromosome, deep, sources, scales, is_subset)
    whole = split(chromosomes, len(deep.bins))
    results = [result for _, result in runner.map("Comparing", work, whole)]
    _require_depths(deep.uri, raw.uri, *sum((reads for reads, _ in results), np.zeros(2, int)))
    return [compared for _, compared in results if compared is not None]


def _is_subset(raw: ContactMap, deep: ContactMap, chromosomes: list[Chromosome]) -> bool:
    """Return whether the deep map has all the raw map's reads, as if that was thinned from it."""
    pixels = 0
    for part in split(chromosomes, SUBSET_BINS):
        low = raw.band(part.chromosome, part.start, part.stop, WIDTH)
        if (low > deep.band(part.chromosome, part.start, part.stop, WIDTH)).any():
            return False
        if (pixels := pixels + int(np.count_nonzero(low))) > SUBSET_PIXELS:
            break
    return True


def _compare_chromosome(
    deep: ContactMap,
    sources: Mapping[str, ContactMap],
    scales: Mapping[Chromosome, Scale],
    subtract_raw: bool,
    stretch: Stretch,
) -> tuple[np.ndarray, _Compared | None]:
    """Return the deep and raw maps' totals, and the comparison unless no deep reads are left."""
    chromosome, scale = stretch.chromosome, scales[stretch.chromosome]
    target, raw = (one.band(chromosome, 0, stretch.n_bins, WIDTH) for one in (deep, sources[RAW]))
    covered = np.flatnonzero(maps.covered_bins(target))
    reads = np.array([target.sum(), raw[covered].sum()])
    target = np.maximum(target - raw, 0) if subtract_raw else target
    if not target.any():
        return reads, None
    # Empty ends are cut off at a multiple of TILE, which leaves hicGAN's tiles where they were.
    start, stop = int(covered[0]) // TILE * TILE, int(covered[-1]) + 1
    target, raw = target[start:stop], crop(raw, start, stop)
    bands = {RAW: raw, GAUSSIAN: maps.gaussian_baseline(raw)} | {
        label: crop(source.band(chromosome, start, stop, WIDTH), 0, stop - start)
        for label, source in sources.items()
        if label != RAW
    }
    scores = maps.score_chromosome(chromosome.name, target, bands, scale, deep.bin_size)
    tracks = {label: balanced_insulation(band) for label, band in (bands | {DEEP: target}).items()}
    return reads, _Compared(stretch.offset + covered, scores, pd.concat(tracks, axis=1))


def _require_depths(deep: str, raw: str, deep_reads: int, raw_reads: int) -> None:
    if deep_reads == 0:
        raise InputError(f"{deep} has no reads near the diagonal in these chromosomes")
    if raw_reads == 0:
        raise InputError(f"{raw} has no reads near the diagonal where {deep} has")
    if deep_reads <= raw_reads:
        raise InputError(f"{deep} has no more reads than {raw}, so it is not the deep one")


def _tabulate(
    compared: list[_Compared], deep: ContactMap, lists: LoopLists, seed: int, files: list[Path]
) -> Evaluation:
    """Pool the chromosomes into tables, and score the lists of loops on the bins compared."""
    scores = [one.scores for one in compared]
    summary = maps.summary_table(scores).join(boundary_table([one.insulation for one in compared]))
    covered = np.zeros(len(deep.bins), bool)
    covered[np.concatenate([one.covered for one in compared])] = True
    distances, loops = maps.distance_table(scores, deep.bin_size), lists.score(covered, seed)
    return Evaluation(summary, distances, loops, files, maps.chromosome_table(scores))


def _write(result: Evaluation, picture: Path, tables: Sequence[Path]) -> None:
    """Write the figure and the tables. That of loops comes last, and may have no file."""
    summary, loops = result.maps.reset_index(), result.loops.reset_index()
    frames = (summary, result.chromosomes, result.distances, loops)
    for path, frame in zip(tables, frames, strict=False):
        frame.to_csv(path, sep="\t", index=False, float_format="%.5g", na_rep="NA")
    plot_evaluation(result.maps, result.distances).savefig(picture, format="png", dpi=130)
