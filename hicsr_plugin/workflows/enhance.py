"""Enhance a map from file to file."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.atomic import atomic_outputs
from hicsr_plugin.enhance.backend import start_backend
from hicsr_plugin.enhance.corpus import Scale
from hicsr_plugin.enhance.model import (
    DEFAULT_MODEL,
    Model,
    ModelFile,
    Subject,
    stretch_length,
    working_width,
)
from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.pixels import Pixels, overlay, whole_counts
from hicsr_plugin.maps.source import METADATA_KEY, OBSERVED_COLUMN, Chromosome, ContactMap
from hicsr_plugin.maps.spikes import add_spikes
from hicsr_plugin.maps.stretch import Stretch, split
from hicsr_plugin.maps.write import compressible, write_balanced, write_cooler
from hicsr_plugin.workflows.check import check_model
from hicsr_plugin.workflows.common import (
    StrPath,
    check_seed,
    distance_in_bins,
    output_path,
    run_record,
)
from hicsr_plugin.workflows.expected import Fitted, fit_map
from hicsr_plugin.workflows.runner import Runner, local_runner
from hicsr_plugin.workflows.sample import Sample
from hicsr_plugin.workflows.scales import read_scales

log = logging.getLogger(__name__)

SCALE_LIMITS = (1e-6, 1e6)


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
    model: StrPath | None = None,
    adapt: bool = False,
    scale: float = 1.0,
    integer: bool = False,
    balance: bool = True,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Enhanced:
    """Estimate the contact rates behind a shallow map, and write them as a cooler.

    Args:
        matrix: Raw counts, as ``in.cool`` or ``in.mcool::/resolutions/N``.
        output: The .cool to write; by default ``in.enhanced.cool``.
        chromosomes: The names to enhance; by default all. The others pass through.
        max_distance: How far from the diagonal to enhance, in bp; by default 200 bins.
        model: A file from `train_model`; by default the shipped model.
        adapt: Whether to fine-tune on this map, keeping the result only if it is better.
        scale: Multiplies every count. That adds no evidence for a significance test.
        integer: Whether to round counts to whole numbers, at random so as to keep their mean.
        balance: Whether to add a ``weight`` column.
        seed: For the held-back check, adapting and rounding.
        threads: By default the usable cores, up to 8.
        progress: Whether to draw progress bars on standard error.

    Raises:
        InputError: If the map or a setting cannot be used. Nothing is written then.
    """
    check_seed(seed)
    if not SCALE_LIMITS[0] <= scale <= SCALE_LIMITS[1]:
        raise InputError("the scale must lie between {:g} and {:g}".format(*SCALE_LIMITS))
    source, stored = ContactMap(matrix), ModelFile.read(Path(model or DEFAULT_MODEL))
    is_paper = stored.header["preset"] == "hicgan"
    if adapt and is_paper:
        raise InputError(f"{stored.path} is of the hicgan preset, which cannot be adapted")
    selected = source.select(chromosomes)
    distance = distance_in_bins(source, selected, max_distance, 1)
    path = output_path(source, output, ".enhanced.cool")

    with (
        atomic_outputs([path], [source.path, stored.path]) as (temporary,),
        local_runner(threads, progress) as runner,
    ):
        fits = fit_map(source, selected, working_width(distance), runner)
        scales = read_scales(source) if is_paper else dict.fromkeys(fits, Scale())
        subjects = {c: Subject(fit.read, fit.expected, scales[c]) for c, fit in fits.items()}
        sample = Sample(subjects, adapt, runner)
        if source.is_enhanced:
            log.info("The map is enhanced already: starting from the observed counts stored in it")
        device = start_backend(runner.workers if adapt else 1, runner.workers)
        network = stored.load()
        log.info("Running %s", device.description)
        record = run_record("enhanced map", source, chromosomes, distance) | {
            "model": {
                "name": stored.path.name,
                "preset": stored.header["preset"],
                "sha256": stored.sha256,
            },
            "device": device.description,
            "scale": float(scale),
            "integer": bool(integer),
            "balanced": bool(balance),
            "seed": int(seed),
            "reads_per_contact": sample.clumping.overall,
            **check_model(network, sample, adapt, seed),
        }

        pixels = _estimates(source, network, sample.subjects, fits, distance, runner)
        if scale != 1:
            pixels = (run | {"count": run["count"] * np.float32(scale)} for run in pixels)
        if integer:
            pixels = map(partial(whole_counts, rng=np.random.default_rng(seed)), pixels)
        columns = {"count": "i4" if integer else "f4", OBSERVED_COLUMN: source.count_dtype.str}
        kept = source.metadata if isinstance(source.metadata, dict) else {"input": source.metadata}
        write = write_balanced if balance else write_cooler
        write(
            temporary, source.bins, pixels, columns, source.assembly, kept | {METADATA_KEY: record}
        )
    return Enhanced(path, record)


def _estimates(
    source: ContactMap,
    model: Model,
    subjects: Mapping[Chromosome, Subject],
    fits: Mapping[Chromosome, Fitted],
    distance: int,
    runner: Runner,
) -> Iterator[Pixels]:
    """Yield the whole map's pixels, with estimates in the bands of the subjects."""

    def estimate(stretch: Stretch) -> np.ndarray:
        fit = fits.get(stretch.chromosome)
        if fit is None or not fit.is_covered(stretch):
            return np.zeros((stretch.n_bins, 1), np.float32)
        subject = subjects[stretch.chromosome]
        rates = model.estimate(subject, stretch.start, stretch.stop)[:, : distance + 1]
        # Deeper sequencing would show a spike too; it is only kept from its surroundings.
        return compressible(add_spikes(rates, stretch.start, fit.spikes))

    length = stretch_length(distance)
    for stretch, rates in runner.map("Enhancing", estimate, split(source.chromosomes, length)):
        for first, observed in source.rows(stretch.offset, stretch.offset + stretch.n_bins):
            yield overlay(observed, first, rates[first - stretch.offset :][: observed.shape[0]])
