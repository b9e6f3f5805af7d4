"""Call loops or contacts, from a map's file to the four files of results."""

import csv
import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hicsr_plugin.atomic import atomic_outputs
from hicsr_plugin.budget import BYTES_PER_BIN, require_memory
from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.bedpe import anchor_table, write_intervals
from hicsr_plugin.maps.formats.store import METADATA_KEY
from hicsr_plugin.maps.source import ContactMap
from hicsr_plugin.maps.write import write_cooler
from hicsr_plugin.mixture.diagnostics import LARGEST_R_HAT, LEAST_ESS
from hicsr_plugin.mixture.summary import bias_table, fit_record
from hicsr_plugin.tracks.annotation import Annotation
from hicsr_plugin.tracks.genome import Genome
from hicsr_plugin.workflows.call_inputs import (
    read_annotation,
    read_design,
    read_settings,
    read_spans,
)
from hicsr_plugin.workflows.call_options import CallOptions
from hicsr_plugin.workflows.common import StrPath, output_path, run_record
from hicsr_plugin.workflows.contact_search import ContactSearch
from hicsr_plugin.workflows.loop_search import LoopSearch
from hicsr_plugin.workflows.pictures import Pictures
from hicsr_plugin.workflows.runner import running, thread_count
from hicsr_plugin.workflows.search import Search

log = logging.getLogger(__name__)

FIGURES = ["pvalue", "qvalue", "observed", "expected", "enrichment", "probability"]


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

    def read(self) -> pd.DataFrame:
        """Read the calls from the BEDPE."""
        types = dict.fromkeys(FIGURES, float) | {"observed": int, "#chrom1": str, "chrom2": str}
        table = pd.read_table(
            self.bedpe, dtype=types, keep_default_na=False, quoting=csv.QUOTE_NONE
        )
        return table.rename(columns={"#chrom1": "chrom1"})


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
    results = _call(LoopSearch, matrix, output, CallOptions(**options))
    return Calls(**vars(results), loops=results.read())


def call_contacts(matrix: StrPath, output: StrPath | None = None, **options: Any) -> Results:
    """Find every pixel that is enriched over its distance and biases, as ZipHiC does.

    The arguments are those of `call_loops`, and the list is ``in.contacts.calls.bedpe`` by default.
    """
    return _call(ContactSearch, matrix, output, CallOptions(**options))


def _call(
    kind: type[Search], matrix: StrPath, output: StrPath | None, options: CallOptions
) -> Results:
    genome = Genome(source := ContactMap(matrix, bin_size=options.resolution))
    spans, settings = read_spans(genome, options), read_settings(options)
    distance = kind.reach(source, list(spans.values()), options.max_distance)
    need = kind.memory(distance) * thread_count(options.threads) + BYTES_PER_BIN * len(source.bins)
    require_memory(need, "give fewer --threads, a smaller --maxDistance or larger bins")
    paths = _result_paths(output_path(source, output, kind.default_name))
    pictures = Pictures.plan(
        source, spans.values(), paths[1], options.plot, options.plot_file, options.report
    )
    record = run_record("calls", source, options.chromosomes, distance)
    record |= {"mode": kind.mode, **options.record(), "region": None}
    if options.region is not None:
        record["region"] = genome.describe(*spans.values())
        log.info("Searching %s", record["region"])

    with (
        atomic_outputs([*paths, *pictures.files], [*source.files, *options.inputs]) as temporary,
        running(options.threads, options.progress, options.scheduler, source.files) as runner,
    ):
        bedpe, cool, fit_file, tsv, *drawings = temporary
        annotation, design = read_annotation(genome, options), read_design(genome, options)
        if source.is_enhanced:
            log.info("The map is enhanced: calling on the observed counts stored in it")
        search = kind(source, spans, distance, design, options, runner, bedpe.parent)
        fit, tried = search.fit(settings)
        pixels, metadata = search.probabilities(fit) if fit else (), {METADATA_KEY: record}
        write_cooler(cool, source.bins, pixels, {"count": "f4"}, source.assembly, metadata)
        record[kind.mode] = write_intervals(bedpe, _tables(search, annotation))
        record |= search.describe() | {"annotation": annotation.summary()}
        record |= fit_record(fit, tried) if fit else {}
        fit_file.write_text(json.dumps(record, indent=2) + "\n")
        biases, warnings = bias_table(fit), list(_warnings(record))
        biases.to_csv(tsv, sep="\t", index=False, float_format="%.6g")
        if drawings:
            from hicsr_plugin.workflows.call_pictures import CallPictures  # Slow to import.

            CallPictures(search, fit, record, cool, annotation).draw(pictures, drawings, warnings)
    for text in warnings:
        log.warning("%s", text)
    return Results(
        record, biases, paths[0], paths[1], paths[2], paths[3], pictures.plot, pictures.report
    )


def _tables(search: Search, annotation: Annotation) -> Iterator[pd.DataFrame]:
    for calls in search.calls():
        first, second = calls["bin1"].to_numpy(), calls["bin2"].to_numpy()
        calls = calls.assign(enrichment=calls["observed"] / calls["expected"])
        figures = calls[FIGURES].astype({"observed": int}).reset_index(drop=True)
        table = pd.concat([anchor_table(search.source.bins, first, second), figures], axis=1)
        yield table.assign(**annotation.mark(first, second))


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
