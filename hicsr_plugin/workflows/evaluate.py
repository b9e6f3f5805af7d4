"""Compare maps with a deep one, from their files to tables and a figure."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hicsr_plugin.atomic import atomic_outputs
from hicsr_plugin.budget import require_memory
from hicsr_plugin.errors import InputError
from hicsr_plugin.evaluate import maps
from hicsr_plugin.evaluate.places import share_near
from hicsr_plugin.maps.band import crop
from hicsr_plugin.maps.source import Chromosome, ContactMap, listed
from hicsr_plugin.maps.stretch import Stretch, split
from hicsr_plugin.report.evaluation import plot_evaluation
from hicsr_plugin.workflows.boundaries import insulation, quiet_cooltools
from hicsr_plugin.workflows.common import StrPath, check_seed
from hicsr_plugin.workflows.loop_lists import TOLERANCE_BINS, LoopLists
from hicsr_plugin.workflows.runner import Runner, running
from hicsr_plugin.workflows.scales import read_scales

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """The tables of an evaluation, and the files written. ``loops`` is empty without lists."""

    maps: pd.DataFrame
    distances: pd.DataFrame
    loops: pd.DataFrame
    files: list[Path]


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
        prefix: ``PREFIX.maps.tsv``, ``PREFIX.distances.tsv`` and ``PREFIX.png`` are written,
            and ``PREFIX.loops.tsv`` if there are loops to score.
        chromosomes: The names to compare; by default all.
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
    sources = {maps.RAW: raw, **dict(zip(labels, estimates, strict=True))}
    selected = reference.select(chromosomes)
    texts = [Path(path) for path in listed(loops)]
    lists = dict(zip(_labels([(path.name, str(path)) for path in texts]), texts, strict=True))
    against = [Path(path) if path else None for path in (deep_loops, chia_pet, ctcf_peaks)]
    loop_lists = LoopLists(reference, lists, *against)

    if not os.path.basename(prefix).strip("."):  # noqa: PTH119 (a Path would drop the slash)
        raise InputError(
            f"the prefix {prefix} is a folder; add a name, as in {Path(prefix) / 'result'}"
        )
    endings = [".png", ".maps.tsv", ".distances.tsv"] + [".loops.tsv"] * any(against)
    files = [Path(f"{prefix}{ending}") for ending in endings]
    inputs = [file for source in (reference, *sources.values()) for file in source.files]
    inputs += [*texts, *filter(None, against)]
    with (
        atomic_outputs(files, inputs) as (picture, *tables),
        running(threads, progress) as runner,
    ):
        longest = sorted(chromosome.n_bins for chromosome in selected)[-runner.workers :]
        need = 8 * maps.WIDTH * sum(longest) * (len(sources) + 8)
        require_memory(need, "give fewer --threads, shorter --chromosomes or larger bins")
        summary, distances, covered = _compare(reference, sources, selected, runner)
        result = Evaluation(summary, distances, loop_lists.score(covered, seed), files)
        frames = (summary.reset_index(), distances, result.loops.reset_index())
        for path, frame in zip(tables, frames, strict=False):
            frame.to_csv(path, sep="\t", index=False, float_format="%.5g", na_rep="NA")
        plot_evaluation(summary, distances).savefig(picture, format="png", dpi=130)
    return result


def _labels(names: Sequence[tuple[str, str]]) -> list[str]:
    """Label files by name, or by their whole path where the name would not tell them apart."""
    taken = Counter([maps.RAW, maps.GAUSSIAN, maps.DEEP, *(name for name, _ in names)])
    labels = [
        name if taken[name] == 1 else f"./{path}" if path == name else path for name, path in names
    ]
    if len(set(labels)) < len(labels):
        raise InputError(f"{Counter(labels).most_common(1)[0][0]} is given twice")
    return labels


def _compare(
    deep: ContactMap,
    sources: Mapping[str, ContactMap],
    chromosomes: list[Chromosome],
    runner: Runner,
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Return the figures by map and by distance, and which of the genome's bins were compared."""
    comparison, scales = maps.Comparison(deep.bin_size), read_scales(deep)

    def work(stretch: Stretch) -> tuple[np.ndarray, maps.Comparison, pd.DataFrame] | None:
        whole = deep.band(stretch.chromosome, 0, stretch.n_bins, maps.WIDTH)
        bins = np.flatnonzero(maps.covered_bins(whole))
        if len(bins) == 0:
            return None
        start, stop = int(bins[0]) // maps.TILE * maps.TILE, int(bins[-1]) + 1
        read = {
            label: crop(source.band(stretch.chromosome, start, stop, maps.WIDTH), 0, stop - start)
            for label, source in sources.items()
        }
        bands = {
            maps.RAW: read[maps.RAW],
            maps.GAUSSIAN: maps.gaussian_baseline(read[maps.RAW]),
            **read,
        }
        part = maps.Comparison(deep.bin_size)
        part.add(whole[start:stop], scales[stretch.chromosome], bands)
        bands[maps.DEEP] = whole[start:stop]
        return bins, part, pd.concat({k: insulation(band) for k, band in bands.items()}, axis=1)

    covered, tracks = np.zeros(len(deep.bins), bool), []
    with quiet_cooltools():
        for stretch, result in runner.map("Comparing", work, split(chromosomes, len(deep.bins))):
            if result is not None:
                covered[stretch.offset + result[0]] = True
                comparison.merge(result[1])
                tracks.append(result[2])
    if not tracks:
        raise InputError(f"{deep.uri} has no reads near the diagonal in these chromosomes")
    comparison.require_depths(deep.uri, sources[maps.RAW].uri)
    log.info(
        "Gain is measured against the deep map"
        + (", less the raw map's reads, which it holds" if comparison.raw_is_subset else "")
    )
    return comparison.summary().join(_agreement(tracks)), comparison.by_distance(), covered


def _agreement(tracks: list[pd.DataFrame]) -> pd.DataFrame:
    """Compare each map's insulation and boundaries, over all chromosomes, with the deep map's."""
    table = pd.concat(tracks, keys=range(len(tracks)))
    # A chromosome's number, made larger than the tolerance, keeps its neighbours out of reach.
    places = np.array(table.index.to_list()) * [10 * TOLERANCE_BINS, 1]
    deep, rows = table[maps.DEEP], {}
    for label in table.columns.unique(0).drop(maps.DEEP):
        ours, theirs = (
            places[track["is_boundary"].to_numpy(bool)] for track in (table[label], deep)
        )
        rows[label] = {
            "insulation_r": table[label]["score"].corr(deep["score"], min_periods=3),
            "boundary_recall": share_near(theirs, ours, TOLERANCE_BINS),
            "boundary_precision": share_near(ours, theirs, TOLERANCE_BINS),
        }
    return pd.DataFrame.from_dict(rows, orient="index")
