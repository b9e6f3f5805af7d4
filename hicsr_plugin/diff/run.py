"""Compare two conditions, from their maps' files to the lists of what changed."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from hicsr_plugin.core.errors import InputError, StrPath, listed
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.core.limits import (
    BYTES_PER_BIN,
    MOST_DISTANCE_BINS,
    SHORTEST_LOOP,
    distance_in_bins,
    require_memory,
)
from hicsr_plugin.core.runner import running
from hicsr_plugin.diff.agreement import Agreement
from hicsr_plugin.diff.candidates import read_loops
from hicsr_plugin.diff.changes import CLASSES
from hicsr_plugin.diff.compare import Comparison, Tested, compare
from hicsr_plugin.diff.measure import band_width
from hicsr_plugin.diff.options import DiffOptions
from hicsr_plugin.diff.samples import Design, Sample, Samples
from hicsr_plugin.diff.tables import boundary_table, loop_tables
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.outputs import atomic_outputs, output_path, run_record
from hicsr_plugin.io.pool import open_maps, pooled
from hicsr_plugin.io.write import write_intervals
from hicsr_plugin.report.pictures import Pictures
from hicsr_plugin.tracks.annotation import Annotation
from hicsr_plugin.tracks.blacklist import Blacklist

log = logging.getLogger(__name__)

Maps = StrPath | Sequence[StrPath]


@dataclass(frozen=True)
class Changes:
    """The tables of a comparison, its record, and the files written."""

    loops: pd.DataFrame
    boundaries: pd.DataFrame
    counts: pd.DataFrame
    """Each loop's count, background and strength in every map."""
    record: dict[str, Any]
    bedpe: Path
    bed: Path
    tsv: Path
    json: Path
    plot: Path | None
    report: Path | None


def diff_maps(
    target: Maps, control: Maps, output: StrPath | None = None, **options: Any
) -> Changes:
    """Find the loops and the domain boundaries that differ between two conditions.

    Args:
        target: One map of the treatment, or its replicates, in any format and at any depth.
        control: The same for the condition that it is compared with.
        output: The BEDPE to write; by default ``TARGET.diff.bedpe``. ``NAME.boundaries.bed``,
            ``NAME.counts.tsv`` and ``NAME.diff.json`` go beside it.
        **options: Those of `hicsr_plugin.DiffOptions`.

    Raises:
        InputError: If a map, a list or a setting cannot be used. Nothing is written then.
    """
    chosen, targets, controls = DiffOptions(**options), listed(target), listed(control)
    design = Design(len(targets), len(controls), chosen.paired)
    maps = open_maps(targets + controls, chosen.resolution)
    pool = pooled(maps)
    chromosomes, window = pool.genome.select(chosen.chromosomes), chosen.window_bins(pool.bin_size)
    require_memory(BYTES_PER_BIN * len(pool.bins) * len(maps), "use larger bins, or fewer maps")
    paths = _result_paths(output_path(maps[0], output, ".diff.bedpe"))
    spans = [Stretch.whole(chromosome) for chromosome in chromosomes]
    drawing = chosen.plot, chosen.plot_file, chosen.report, chosen.plot_style, chosen.tracks
    pictures = Pictures.plan(pool, spans, paths[3], *drawing)
    inputs = [*pool.files, *chosen.files.values(), *pictures.inputs]

    with (
        atomic_outputs([*paths, *pictures.files], inputs) as files,
        running(chosen.threads, chosen.progress, chosen.scheduler, pool.files) as runner,
    ):
        blacklist = Blacklist.read(chosen.blacklist, pool.genome)
        annotation = Annotation(pool.genome, chosen.tads, chosen.genes, spans, chosen.motifs)
        given, distance = _loops_and_distance(pool, chromosomes, blacklist, chosen)
        width = band_width(distance, window)
        fitted = [Sample.fit(source, chromosomes, width, runner) for source in maps]
        samples = Samples(fitted, design, width, blacklist.mask(pool.genome))
        # A search in fine bins would reach farther than the bands that its loops are measured in.
        search = replace(chosen.search, max_distance=distance * pool.bin_size)
        found = compare(samples, given, search, window, chosen.fdr, runner, bool(pictures.report))

        loops, counts = loop_tables(found.loops, design, pool.bins, given)
        loops = loops.assign(**annotation.mark(loops))
        boundaries = boundary_table(found.boundaries, design, pool.bins)
        for path, table in zip(files, (loops, boundaries, counts), strict=False):
            write_intervals(path, [table])
        record = run_record("changes", pool, chosen.chromosomes, distance) | chosen.record()
        record |= {"window": window * pool.bin_size, **_map_records(samples, found)}
        record["loops"] = _summary(found.loops, loops)
        record["boundaries"] = _summary(found.boundaries, boundaries)
        record["annotation"] = _connections(loops, annotation)
        files[3].write_text(json.dumps(record, indent=2) + "\n")
        if pictures.files:
            from hicsr_plugin.diff.report import DiffPictures  # Matplotlib is slow to import.

            drawn = DiffPictures(
                pool, samples, found, loops, boundaries, annotation.domains, record
            )
            drawn.draw(pictures, files[len(paths) :])
    for text in record["warnings"]:
        log.warning("%s", text)
    bedpe, bed, tsv, record_file = paths
    return Changes(
        loops,
        boundaries,
        counts,
        record,
        bedpe,
        bed,
        tsv,
        record_file,
        pictures.plot,
        pictures.report,
    )


def _loops_and_distance(
    pool: ContactMap, chromosomes: Sequence[Chromosome], blacklist: Blacklist, options: DiffOptions
) -> tuple[pd.DataFrame | None, int]:
    """Read the user's loops, if any, and return them with the longest distance in bins."""
    distance = distance_in_bins(pool.bin_size, chromosomes, options.max_distance, SHORTEST_LOOP)
    if options.loops is None:
        return None, distance
    longest = MOST_DISTANCE_BINS if options.max_distance is None else distance
    given = read_loops(options.loops, pool.genome, chromosomes, longest, blacklist)
    return given, max(distance, int((given["bin2"] - given["bin1"]).max()))


def _result_paths(bedpe: Path) -> list[Path]:
    if bedpe.suffix in (".cool", ".json", ".bed", ".html"):
        raise InputError(f"cannot write {bedpe}: the output is the list of loops; name it .bedpe")
    stem = bedpe.name.removesuffix(".bedpe")
    names = (
        f"{stem}.boundaries.bed",
        f"{stem}.counts.tsv",
        stem.removesuffix(".diff") + ".diff.json",
    )
    return [bedpe, *map(bedpe.with_name, names)]


def _map_records(samples: Samples, found: Comparison) -> dict[str, Any]:
    """Describe each map, and how well they agree."""
    design = samples.design
    agreement = Agreement([found.loops.counts, found.boundaries.counts], design)
    rows = zip(design.labels, samples.maps, agreement.differences().tolist(), strict=True)
    maps = {
        label: {
            "input": one.source.uri,
            "reads": round(one.reads),
            "reads_per_contact": one.reads_per_contact,
            "differences": dict(zip(design.labels, differences, strict=True)),
        }
        for label, one, differences in rows
    }
    warnings = list(agreement.warnings([one.source.uri for one in samples.maps]))
    return {"spread_is_assumed": not design.has_replicates, "maps": maps, "warnings": warnings}


def _connections(loops: pd.DataFrame, annotation: Annotation) -> dict[str, Any]:
    """Sum up the annotation of all the loops, and of those that changed."""
    groups = {"all": loops} | {name: loops[loops["change"] == name] for name in CLASSES[:2]}
    summaries = {name: annotation.summary([rows]) for name, rows in groups.items() if len(rows)}
    return {name: summary for name, summary in summaries.items() if summary}


def _summary(tested: Tested, table: pd.DataFrame) -> dict[str, Any]:
    classes = {name: int((table["change"] == name).sum()) for name in CLASSES}
    return {"tested": len(table), **classes, **tested.summary}
