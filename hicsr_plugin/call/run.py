"""Call loops or contacts, from a map's file to its files of results."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hicsr_plugin.call import contacts, foci, loops
from hicsr_plugin.call.biases import bias_table, fit_record
from hicsr_plugin.call.bin_sizes import loop_distances, open_levels
from hicsr_plugin.call.export import export_paths, write_export
from hicsr_plugin.call.extent import searched_record
from hicsr_plugin.call.options import (
    CallOptions,
    read_annotation,
    read_design,
    read_settings,
    read_spans,
)
from hicsr_plugin.call.search import Findings, Job
from hicsr_plugin.call.table import read_calls, tables
from hicsr_plugin.core.band import Pixels
from hicsr_plugin.core.errors import InputError, StrPath, listed
from hicsr_plugin.core.limits import BYTES_PER_BIN, require_memory
from hicsr_plugin.core.runner import running, thread_count
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.merged import MergedStore
from hicsr_plugin.io.outputs import atomic_outputs, beside, output_path, run_record
from hicsr_plugin.io.store import METADATA_KEY
from hicsr_plugin.io.write import cooler_writer, write_intervals
from hicsr_plugin.mixture.diagnostics import LARGEST_R_HAT, LEAST_ESS
from hicsr_plugin.report.pictures import Pictures
from hicsr_plugin.tracks.blacklist import Blacklist
from hicsr_plugin.tracks.intervals import BEDPE

log = logging.getLogger(__name__)

# One map, or several that are to be pooled.
Matrices = StrPath | Sequence[StrPath]


class Mode(NamedTuple):
    """What differs between the search for loops and the search for contacts."""

    name: str
    default_ending: str
    levels: Callable[[Sequence[StrPath], CallOptions], list[ContactMap]]
    """Opens the map at each bin size to search, from fine to coarse."""
    distances: Callable[[Sequence[ContactMap], CallOptions], list[range]]
    memory: Callable[[int], float]
    find: Callable[[Sequence[Job], Callable[[Pixels], None]], Findings]


LOOPS = Mode("loops", ".calls.bedpe", open_levels, loop_distances, foci.memory, loops.find_loops)
CONTACTS = Mode(
    "contacts",
    ".contacts.calls.bedpe",
    contacts.open_level,
    contacts.distances,
    contacts.memory,
    contacts.find_contacts,
)


@dataclass(frozen=True)
class Results:
    """The record of the run, the table of biases, and the files written."""

    fit: dict[str, Any]
    biases: pd.DataFrame
    bedpe: Path
    cool: Path
    json: Path
    tsv: Path
    plot: Path | None
    report: Path | None
    exports: dict[str, Path]
    junctions: Path | None
    """The places at which the genome seems rearranged. Only a search for loops lists them."""

    def read(self) -> pd.DataFrame:
        """Read the calls from the BEDPE."""
        return read_calls(self.bedpe)


@dataclass(frozen=True)
class Calls(Results):
    """`Results` with the loops, which are few enough to hold in memory."""

    loops: pd.DataFrame


def call_loops(matrix: Matrices, output: StrPath | None = None, **options: Any) -> Calls:
    """Find the loops of a map: foci above their local background.

    Args:
        matrix: A raw or enhanced map, as .cool, .mcool, .hic or .h5, with ``::GROUP`` if need be.
            With ``pool=True``, a list of them.
        output: The BEDPE to write; by default ``in.calls.bedpe``. ``NAME.calls.cool``,
            ``NAME.calls.json``, ``NAME.calls.tsv`` and ``NAME.calls.junctions.bedpe`` go beside it.
        **options: Those of `hicsr_plugin.CallOptions`.

    Raises:
        InputError: If the map, a track or a setting cannot be used. Nothing is written then.
    """
    if not options.get("offset", True):
        raise InputError("loops need their background as an offset; only contacts can do without")
    results = _call(LOOPS, matrix, output, CallOptions(**options))
    return Calls(**vars(results), loops=results.read())


def call_contacts(matrix: Matrices, output: StrPath | None = None, **options: Any) -> Results:
    """Find every pixel that is enriched over its distance and biases, as ZipHiC does.

    The arguments are those of `call_loops`, and the list is ``in.contacts.calls.bedpe`` by default.
    """
    if options.get("device") == "gpu":
        raise InputError("contacts use no network, and so no GPU; leave out --device gpu")
    return _call(CONTACTS, matrix, output, CallOptions(**options))


def _call(mode: Mode, matrix: Matrices, output: StrPath | None, options: CallOptions) -> Results:
    """Check the request, read the tracks, search the map, and write what was found."""
    matrices, settings = _to_pool(matrix, options), read_settings(options)
    levels = mode.levels(matrices, options)
    source, distances = levels[0], mode.distances(levels, options)
    spans = read_spans(source.genome, options)
    need = mode.memory(max(one[-1] for one in distances)) * thread_count(options.threads)
    way_out = "give fewer --threads, a smaller --maxDistance or larger bins"
    require_memory(need + BYTES_PER_BIN * len(source.bins), way_out)
    paths = _result_paths(_list_path(mode, source, matrices, output, options))
    exports = export_paths(options.export, paths[1])
    junctions = [paths[1].with_suffix(".junctions.bedpe")] if mode is LOOPS else []
    pictures = Pictures.plan(
        source,
        spans.values(),
        paths[1],
        options.plot,
        options.plot_file,
        options.report,
        options.plot_style,
        options.tracks,
    )
    record = run_record("calls", source, options.chromosomes, distances[0][-1])
    record |= {"mode": mode.name, **options.record(), "region": None}
    record["bin_sizes"] = [level.bin_size for level in levels]
    record["max_distance"] = distances[-1][-1] * levels[-1].bin_size
    record["pooled"] = [str(one) for one in matrices] if len(matrices) > 1 else None
    if options.region is not None:
        record["region"] = source.genome.describe(*spans.values())
        log.info("Searching %s", record["region"])

    outputs = [*paths, *junctions, *exports.values(), *pictures.files]
    with (
        atomic_outputs(outputs, [*source.files, *options.inputs, *pictures.inputs]) as temporary,
        running(options.threads, options.progress, options.scheduler, source.files) as runner,
    ):
        written = dict(zip(outputs, temporary, strict=True))
        bedpe, cool, fit_file, tsv = (written[path] for path in paths)
        annotation, design = read_annotation(source, options), read_design(source, options)
        blacklist = Blacklist.read(options.blacklist, source.genome)
        if source.is_enhanced:
            log.info("The map is enhanced: calling on the observed counts stored in it")

        # The user's covariates and settings are for the table of biases, which the finest gives.
        jobs = [
            Job.plain(level, diagonals, options, runner, blacklist)
            for level, diagonals in zip(levels, distances, strict=True)
        ]
        jobs[0] = replace(
            jobs[0], design=design, settings=settings, options=options, scratch=bedpe.parent
        )
        record["circular"] = [one.name for one in spans if one in jobs[0].circular]
        with cooler_writer(
            cool,
            source.bins,
            {"count": "f4"},
            assembly=source.assembly,
            metadata={METADATA_KEY: record},
        ) as store:
            found = mode.find(jobs, store)

        record[mode.name] = write_intervals(bedpe, tables(found.calls(), source, annotation))
        for name, path in exports.items():
            write_export(name, written[path], tables(found.calls(), source, annotation))
        if isinstance(found, loops.LoopFindings):
            write_intervals(written[junctions[0]], [found.junctions[[*BEDPE, "probability"]]])
        record |= found.record | {"annotation": annotation.summary(found.anchors(source))}
        record["reads_per_contact"] *= source.count_factor
        record["too_short"] = found.search.too_short
        record |= searched_record(source, spans.values(), distances[0])
        record |= fit_record(found.fit, found.tried) if found.fit else {}
        fit_file.write_text(json.dumps(record, indent=2) + "\n")
        biases, warnings = bias_table(found.fit), list(_warnings(record))
        biases.to_csv(tsv, sep="\t", index=False, float_format="%.6g")
        if drawings := [written[path] for path in pictures.files]:
            from hicsr_plugin.call.report import CallPictures  # Matplotlib is slow to import.

            CallPictures(source, found, record, annotation).draw(pictures, drawings, warnings)
    for text in warnings:
        log.warning("%s", text)
    return Results(
        record,
        biases,
        paths[0],
        paths[1],
        paths[2],
        paths[3],
        pictures.plot,
        pictures.report,
        exports,
        junctions[0] if junctions else None,
    )


def _to_pool(matrix: Matrices, options: CallOptions) -> list[StrPath]:
    """Return the maps as a list. Several are summed only if that is asked for."""
    matrices = listed(matrix)
    if len(matrices) > 1 and not options.pool:
        raise InputError(
            "--matrix is given twice, or with several maps; give --pool to sum them as replicates, "
            "or search each alone"
        )
    return matrices


def _list_path(
    mode: Mode,
    source: ContactMap,
    matrices: Sequence[StrPath],
    output: StrPath | None,
    options: CallOptions,
) -> Path:
    """Return the chosen path, or one beside the first map that no other kind of run would take."""
    ending, location = ".pooled" * (len(matrices) > 1) + mode.default_ending, source.location
    is_merged = mode is LOOPS and options.resolution is None and not location.is_named
    if output is None and is_merged and len(location.levels) > 1:
        return beside(source, ending)
    if options.resolution is not None and isinstance(source.store, MergedStore):
        ending = f".{source.bin_size}{ending}"
    return output_path(source, output, ending)


def _result_paths(bedpe: Path) -> list[Path]:
    """Name the other files so that none can take the place of a user's own."""
    kinds = ("cool", "json", "tsv")
    if bedpe.suffix in (".cool", ".json") or bedpe.name.endswith(".calls.tsv"):
        raise InputError(f"cannot write {bedpe}: the output is the list of calls; name it .bedpe")
    stem = (bedpe.stem if bedpe.suffix == ".bedpe" else bedpe.name).removesuffix(".calls")
    return [bedpe, *(bedpe.parent / f"{stem}.calls.{kind}" for kind in kinds)]


def _warnings(record: dict[str, Any]) -> Iterator[str]:
    if not (sampler := record.get("sampler")):
        yield "The part of the map that was searched holds too few reads to fit"
    elif len(record["components"]) == 1:
        yield "Noise alone explains the counts, so no signal is reported"
    elif record["mode"] == "contacts" and not any(one["listed"] for one in record["components"]):
        yield "No signal lies clearly above the average pixel, so none is listed"
    if sampler and not sampler["converged"]:
        yield (
            f"The chains have not converged after {sampler['iterations']} iterations: R-hat is up "
            f"to {sampler['largest_r_hat']:.2f} (at most {LARGEST_R_HAT} is wanted) and the "
            f"effective sample size down to {sampler['least_ess']:.0f} (at least {LEAST_ESS}). The "
            "table of biases and any contacts are unreliable; try more iterations, fewer "
            "components or a fixed gamma"
        )
