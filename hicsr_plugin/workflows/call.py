"""Call loops or contacts, from a map's file to the four files of results."""

import csv
import json
import logging
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from hicsr_plugin.atomic import atomic_outputs
from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.bedpe import anchor_table, write_intervals
from hicsr_plugin.maps.source import METADATA_KEY, ContactMap
from hicsr_plugin.maps.write import write_cooler
from hicsr_plugin.mixture.diagnostics import LARGEST_R_HAT, LEAST_ESS
from hicsr_plugin.mixture.summary import bias_table, fit_record
from hicsr_plugin.tracks.annotation import Annotation
from hicsr_plugin.tracks.genome import Genome
from hicsr_plugin.workflows.call_inputs import read_design, read_settings, read_spans
from hicsr_plugin.workflows.call_options import CallOptions
from hicsr_plugin.workflows.common import StrPath, output_path, run_record
from hicsr_plugin.workflows.contact_search import ContactSearch
from hicsr_plugin.workflows.loop_search import LoopSearch
from hicsr_plugin.workflows.runner import local_runner
from hicsr_plugin.workflows.search import Search

log = logging.getLogger(__name__)

FIGURES = ["pvalue", "qvalue", "observed", "expected", "enrichment", "probability"]


@dataclass(frozen=True)
class Results:
    """The record of the run, the table of biases, and the four files written."""

    fit: dict[str, Any]
    biases: pd.DataFrame
    bedpe: Path
    cool: Path
    json: Path
    tsv: Path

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
        matrix: A raw or enhanced map, as ``in.cool`` or ``in.mcool::/resolutions/N``.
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
    genome = Genome(source := ContactMap(matrix))
    spans, settings = read_spans(genome, options), read_settings(options)
    distance = kind.reach(source, list(spans.values()), options.max_distance)
    paths = _result_paths(output_path(source, output, kind.default_name))
    record = run_record("calls", source, options.chromosomes, distance)
    if options.region is not None:
        (span,) = spans.values()
        first, last = (source.bins.iloc[span.offset + n] for n in (0, span.n_bins - 1))
        options = replace(options, region=f"{first.chrom}:{first.start}-{last.end}")
        log.info("Searching %s", options.region)
    record |= {"mode": kind.mode, **options.record()}

    with (
        atomic_outputs(paths, [source.path, *options.inputs]) as (bedpe, cool, fit_file, tsv),
        local_runner(options.threads, options.progress) as runner,
        tempfile.TemporaryDirectory(".tmp", ".", bedpe.parent) as scratch,
    ):
        tads, genes = (
            None if path is None else Path(path) for path in (options.tads, options.genes)
        )
        annotation = Annotation(genome, tads, genes)
        design = read_design(genome, options)
        if source.is_enhanced:
            log.info("The map is enhanced: calling on the observed counts stored in it")
        search = kind(source, spans, distance, design, options, runner, Path(scratch))
        fit, tried = search.fit(settings)
        pixels = search.probabilities(fit) if fit else ()
        write_cooler(
            cool, source.bins, pixels, {"count": "f4"}, source.assembly, {METADATA_KEY: record}
        )
        record[kind.mode] = write_intervals(bedpe, _tables(search, annotation))
        record |= search.describe() | {"annotation": annotation.summary()}
        record |= fit_record(fit, tried) if fit else {}
        fit_file.write_text(json.dumps(record, indent=2) + "\n")
        biases = bias_table(fit)
        biases.to_csv(tsv, sep="\t", index=False, float_format="%.6g")
    _warn(record)
    return Results(record, biases, *paths)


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


def _warn(record: dict[str, Any]) -> None:
    if not (sampler := record.get("sampler")):
        log.warning("The part of the map that was searched holds too few reads to fit")
    elif len(record["components"]) == 1:
        log.warning("Noise alone explains the counts, so no signal is reported")
    elif not any(component["listed"] for component in record["components"]):
        log.warning(
            "No signal lies clearly above the average pixel, so none is listed. If the noise has "
            "caught depleted pixels, more components may find the enriched ones"
        )
    if sampler and not sampler["converged"]:
        log.warning(
            "The chains have not converged after %d iterations: R-hat is up to %.2f (at most %g is "
            "wanted) and the effective sample size down to %.0f (at least %d). The table of biases "
            "and any contacts are unreliable; try more iterations, fewer components or a fixed "
            "gamma",
            *(sampler["iterations"], sampler["largest_r_hat"], LARGEST_R_HAT),
            *(sampler["least_ess"], LEAST_ESS),
        )
