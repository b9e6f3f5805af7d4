"""Enhance a map from file to file."""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.atomic import atomic_outputs
from hicsr_plugin.enhance.backend import start_backend
from hicsr_plugin.enhance.model import DEFAULT_MODEL, Model, working_width
from hicsr_plugin.maps.balance import Balancer
from hicsr_plugin.maps.pixels import Pixels, overlay
from hicsr_plugin.maps.source import METADATA_KEY, OBSERVED_COLUMN, ContactMap
from hicsr_plugin.maps.stretch import Stretch, split
from hicsr_plugin.maps.write import compressible, write_cooler, write_weights
from hicsr_plugin.workflows.common import StrPath, distance_in_bins, output_path, run_record
from hicsr_plugin.workflows.expected import fit_map
from hicsr_plugin.workflows.runner import Runner, local_runner

log = logging.getLogger(__name__)

PIXELS_PER_STRETCH = 1_000_000
SHORTEST_STRETCH = 2048


@dataclass(frozen=True)
class Enhanced:
    """The file written, and the record of its making that it holds in its metadata."""

    path: Path
    record: dict[str, Any]


def enhance_map(
    matrix: StrPath,
    output: StrPath | None = None,
    *,
    chromosomes: Sequence[str] | None = None,
    max_distance: int | None = None,
    balance: bool = True,
    threads: int | None = None,
    progress: bool = False,
) -> Enhanced:
    """Estimate the contact rates behind a shallow map, and write them as a cooler.

    Args:
        matrix: Raw counts, as ``in.cool`` or ``in.mcool::/resolutions/N``.
        output: The .cool to write; by default ``in.enhanced.cool``.
        chromosomes: The names to enhance; by default all. The others pass through.
        max_distance: How far from the diagonal to enhance, in bp; by default 200 bins.
        balance: Whether to add a ``weight`` column.
        threads: By default the usable cores, up to 8.
        progress: Whether to draw progress bars on standard error.

    Raises:
        InputError: If the map or a setting cannot be used. Nothing is written then.
    """
    source = ContactMap(matrix)
    selected = source.select(chromosomes)
    distance = distance_in_bins(source, selected, max_distance, 1)
    width = working_width(distance)
    path = output_path(source, output, ".enhanced.cool")

    with (
        atomic_outputs([path], [source.path]) as (temporary,),
        local_runner(threads, progress) as runner,
    ):
        models = fit_map(source, selected, width, runner)
        if source.is_enhanced:
            log.info("The map is enhanced already: starting from the observed counts stored in it")
        device = start_backend(1, runner.workers)
        log.info("Running %s", device.description)
        model = Model()
        record = run_record("enhanced map", source, chromosomes, distance)
        record |= {
            "model_sha256": hashlib.sha256(DEFAULT_MODEL.read_bytes()).hexdigest(),
            "device": device.description,
            "balanced": bool(balance),
        }

        def estimate(stretch: Stretch) -> np.ndarray:
            expected = models.get(stretch.chromosome)
            if expected is None or not expected.coverage[stretch.start : stretch.stop].any():
                return np.zeros((stretch.n_bins, 1), np.float32)
            read = partial(source.band, stretch.chromosome, width=width)
            rates = model.estimate(read, expected, stretch.start, stretch.stop)
            return compressible(rates[:, : distance + 1])

        _write(temporary, source, _pixels(source, estimate, width, runner), record, balance)
    return Enhanced(path, record)


def _pixels(
    source: ContactMap, estimate: Callable[[Stretch], np.ndarray], width: int, runner: Runner
) -> Iterator[Pixels]:
    stretches = split(source.chromosomes, max(PIXELS_PER_STRETCH // width, SHORTEST_STRETCH))
    for stretch, rates in runner.map("Enhancing", estimate, stretches):
        for first, observed in source.rows(stretch.offset, stretch.offset + stretch.n_bins):
            yield overlay(observed, first, rates[first - stretch.offset :][: observed.shape[0]])


def _write(
    path: Path, source: ContactMap, pixels: Iterator[Pixels], record: dict[str, Any], balance: bool
) -> None:
    columns = {"count": np.dtype(np.float32), OBSERVED_COLUMN: source.count_dtype}
    inherited = source.metadata if isinstance(source.metadata, dict) else {"input": source.metadata}
    metadata = {**inherited, METADATA_KEY: record}
    with tempfile.TemporaryFile(dir=path.parent) as scratch:
        balancer = Balancer(source.chromosomes, scratch)
        runs = map(balancer.add, pixels) if balance else pixels
        write_cooler(path, source.bins, runs, columns, source.assembly, metadata)
        if balance:
            log.info("Balancing")
            weights, attributes = balancer.weights()
            write_weights(path, weights, attributes)
            if not attributes["converged"]:
                log.warning(
                    "Balancing did not converge: bins' sums vary by %.2g", attributes["var"]
                )
