"""Call loops or contacts, from a map's file to the four files of results."""

import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hicsr_plugin.call import contacts, loops
from hicsr_plugin.call.biases import bias_table, fit_record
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
from hicsr_plugin.core.errors import InputError, StrPath
from hicsr_plugin.core.genome import Stretch
from hicsr_plugin.core.limits import BYTES_PER_BIN, require_memory
from hicsr_plugin.core.runner import running, thread_count
from hicsr_plugin.io.circular import circular_chromosomes
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.outputs import atomic_outputs, output_path, run_record
from hicsr_plugin.io.store import METADATA_KEY
from hicsr_plugin.io.write import cooler_writer, write_intervals
from hicsr_plugin.mixture.diagnostics import LARGEST_R_HAT, LEAST_ESS
from hicsr_plugin.report.pictures import Pictures
from hicsr_plugin.tracks.blacklist import Blacklist

log = logging.getLogger(__name__)


class Mode(NamedTuple):
    """What differs between the search for loops and the search for contacts."""

    name: str
    default_ending: str
    distances: Callable[[int, list[Stretch], int | None], range]
    memory: Callable[[int], float]
    find: Callable[[Job, Callable[[Pixels], None]], Findings]


LOOPS = Mode("loops", ".calls.bedpe", loops.distances, loops.memory, loops.find_loops)
CONTACTS = Mode(
    "contacts", ".contacts.calls.bedpe", contacts.distances, contacts.memory, contacts.find_contacts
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

    def read(self) -> pd.DataFrame:
        """Read the calls from the BEDPE."""
        return read_calls(self.bedpe)


@dataclass(frozen=True)
class Calls(Results):
    """`Results` with the loops, which are few enough to hold in memory."""

    loops: pd.DataFrame


def call_loops(matrix: StrPath, output: StrPath | None = None, **options: Any) -> Calls:
    """Find the loops of a map: foci above their local background.

    Args:
        matrix: A raw or enhanced map, as .cool, .mcool, .hic or .h5, with ``::GROUP`` if need be.
        output: The BEDPE to write; by default ``in.calls.bedpe``. ``NAME.calls.cool``,
            ``NAME.calls.json`` and ``NAME.calls.tsv`` go beside it.
        **options: Those of `hicsr_plugin.CallOptions`.

    Raises:
        InputError: If the map, a track or a setting cannot be used. Nothing is written then.
    """
    if not options.get("offset", True):
        raise InputError("loops need their background as an offset; only contacts can do without")
    results = _call(LOOPS, matrix, output, CallOptions(**options))
    return Calls(**vars(results), loops=results.read())


def call_contacts(matrix: StrPath, output: StrPath | None = None, **options: Any) -> Results:
    """Find every pixel that is enriched over its distance and biases, as ZipHiC does.

    The arguments are those of `call_loops`, and the list is ``in.contacts.calls.bedpe`` by default.
    """
    if options.get("device") == "gpu":
        raise InputError("contacts use no network, and so no GPU; leave out --device gpu")
    return _call(CONTACTS, matrix, output, CallOptions(**options))


def _call(mode: Mode, matrix: StrPath, output: StrPath | None, options: CallOptions) -> Results:
    """Check the request, read the tracks, search the map, and write what was found."""
    source = ContactMap(matrix, bin_size=options.resolution)
    spans, settings = read_spans(source.genome, options), read_settings(options)
    filled = [source.genome.without_padding(span) for span in spans.values()]
    distances = mode.distances(source.bin_size, filled, options.max_distance)
    need = mode.memory(distances[-1]) * thread_count(options.threads)
    way_out = "give fewer --threads, a smaller --maxDistance or larger bins"
    require_memory(need + BYTES_PER_BIN * len(source.bins), way_out)
    paths = _result_paths(output_path(source, output, mode.default_ending))
    exports = export_paths(options.export, paths[1])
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
    record = run_record("calls", source, options.chromosomes, distances[-1])
    record |= {"mode": mode.name, **options.record(), "region": None}
    circular = circular_chromosomes(source, options.circular)
    record["circular"] = [one.name for one in spans if one in circular]
    if options.region is not None:
        record["region"] = source.genome.describe(*spans.values())
        log.info("Searching %s", record["region"])

    outputs = [*paths, *exports.values(), *pictures.files]
    with (
        atomic_outputs(outputs, [*source.files, *options.inputs, *pictures.inputs]) as temporary,
        running(options.threads, options.progress, options.scheduler, source.files) as runner,
    ):
        bedpe, cool, fit_file, tsv, *others = temporary
        copies, drawings = others[: len(exports)], others[len(exports) :]
        annotation, design = read_annotation(source, options), read_design(source, options)
        blacklist = Blacklist.read(options.blacklist, source.genome)
        if source.is_enhanced:
            log.info("The map is enhanced: calling on the observed counts stored in it")

        job = Job(
            source,
            spans,
            distances,
            circular,
            design,
            settings,
            options,
            runner,
            bedpe.parent,
            blacklist,
        )
        with cooler_writer(
            cool,
            source.bins,
            {"count": "f4"},
            assembly=source.assembly,
            metadata={METADATA_KEY: record},
        ) as store:
            found = mode.find(job, store)

        record[mode.name] = write_intervals(bedpe, tables(found.calls(), source, annotation))
        for name, path in zip(exports, copies, strict=True):
            write_export(name, path, tables(found.calls(), source, annotation))
        record |= found.record | {"annotation": annotation.summary(found.anchors(source))}
        record["reads_per_contact"] *= source.count_factor
        record["too_short"] = found.search.too_short
        record |= searched_record(source, spans.values(), distances)
        record |= fit_record(found.fit, found.tried) if found.fit else {}
        fit_file.write_text(json.dumps(record, indent=2) + "\n")
        biases, warnings = bias_table(found.fit), list(_warnings(record))
        biases.to_csv(tsv, sep="\t", index=False, float_format="%.6g")
        if drawings:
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
    )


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
