"""Enhance one resolution of a map, and write it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.budget import BYTES_PER_BIN
from hicsr_plugin.enhance.backend import start_backend
from hicsr_plugin.enhance.model import Model, stretch_length, stretch_memory, working_width
from hicsr_plugin.enhance.model_file import ModelFile
from hicsr_plugin.enhance.subject import Subject
from hicsr_plugin.maps.formats.store import METADATA_KEY, OBSERVED_COLUMN
from hicsr_plugin.maps.pixels import Pixels, overlay, whole_counts
from hicsr_plugin.maps.scale import Scale
from hicsr_plugin.maps.source import ESTIMATE_DTYPE, Chromosome, ContactMap
from hicsr_plugin.maps.spikes import add_spikes
from hicsr_plugin.maps.stretch import Stretch, split
from hicsr_plugin.maps.write import compressible, write_balanced, write_cooler
from hicsr_plugin.workflows.check import check_model
from hicsr_plugin.workflows.common import distance_in_bins, run_record
from hicsr_plugin.workflows.expected import Fitted, fit_map
from hicsr_plugin.workflows.runner import Runner
from hicsr_plugin.workflows.sample import Sample
from hicsr_plugin.workflows.scales import read_scales

log = logging.getLogger(__name__)

# Bytes for each pixel: in the output, and in the scratch file of balancing.
STORED_BYTES, SCRATCH_BYTES = 3, 8


@dataclass(frozen=True)
class Treatment:
    """What is done to every resolution. `enhance_map` describes the fields."""

    stored: ModelFile
    adapt: bool
    scale: float
    integer: bool
    balance: bool
    seed: int


class Level:
    """One resolution to enhance. ``fits`` and ``record`` are known once it is written."""

    def __init__(
        self, source: ContactMap, chromosomes: Sequence[str] | None, max_distance: int | None
    ) -> None:
        """Check the chromosomes and the distance."""
        self.source, self._selected = source, source.select(chromosomes)
        self._distance = distance_in_bins(source, self._selected, max_distance, 1)
        self.record: dict[str, Any] = run_record(
            "enhanced map", source, chromosomes, self._distance
        )
        self.fits: dict[Chromosome, Fitted] = {}

    def memory(self, threads: int) -> float:
        """Estimate the bytes of memory needed."""
        return threads * stretch_memory(self._distance) + BYTES_PER_BIN * len(self.source.bins)

    def disk(self, balance: bool, zoomed: bool) -> float:
        """Estimate the bytes of disk needed. Only bins with reads are enhanced."""
        offsets = self.source.store.row_offsets
        band = sum(c.n_bins * min(self._distance, c.n_bins) for c in self._selected)
        if offsets is not None:
            band = min(band, 2 * offsets[-1] * self._distance) + offsets[-1]
        return band * (STORED_BYTES * (1 + zoomed) + SCRATCH_BYTES * balance)

    def write(self, path: Path, group: str, treatment: Treatment, runner: Runner) -> None:
        """Enhance the map into this group of a file."""
        source, stored = self.source, treatment.stored
        start = partial(start_backend, runner.workers if treatment.adapt else 1, runner.workers)
        self.fits = fit_map(source, self._selected, working_width(self._distance), runner, start)
        is_paper = stored.header["preset"] == "hicgan"
        scales = read_scales(source) if is_paper else dict.fromkeys(self.fits, Scale())
        subjects = {c: Subject(fit.read, fit.expected, scales[c]) for c, fit in self.fits.items()}
        sample = Sample(subjects, treatment.adapt, runner.here)
        if source.is_enhanced:
            log.info("The map is enhanced already: starting from the observed counts stored in it")
        device, network = start(), stored.load()
        log.info("Running %s", device.description)
        self.record |= {
            "model": {
                "name": stored.path.name,
                "preset": stored.header["preset"],
                "sha256": stored.sha256,
            },
            "device": device.description,
            "scale": float(treatment.scale),
            "integer": bool(treatment.integer),
            "balanced": bool(treatment.balance),
            "seed": int(treatment.seed),
            "reads_per_contact": sample.clumping.overall,
            **check_model(network, sample, treatment.adapt, treatment.seed),
        }

        pixels = _estimates(source, network, sample.subjects, self.fits, self._distance, runner)
        if treatment.scale != 1:
            pixels = (run | {"count": run["count"] * np.float32(treatment.scale)} for run in pixels)
        if treatment.integer:
            pixels = map(partial(whole_counts, rng=np.random.default_rng(treatment.seed)), pixels)
        count_type = ESTIMATE_DTYPE if treatment.integer else np.dtype("f4")
        columns = {"count": count_type, OBSERVED_COLUMN: source.count_dtype}
        kept = source.metadata if isinstance(source.metadata, dict) else {"input": source.metadata}
        write = write_balanced if treatment.balance else write_cooler
        metadata = kept | {METADATA_KEY: self.record}
        write(path, source.bins, pixels, columns, source.assembly, metadata, group)


def _estimates(
    source: ContactMap,
    model: Model,
    subjects: Mapping[Chromosome, Subject],
    fits: Mapping[Chromosome, Fitted],
    distance: int,
    runner: Runner,
) -> Iterator[Pixels]:
    """Yield the whole map's pixels, with estimates in the bands of the subjects."""

    def estimate(unit: list[Stretch]) -> list[np.ndarray]:
        own = [
            stretch
            for stretch in unit
            if stretch.chromosome in fits and fits[stretch.chromosome].is_covered(stretch)
        ]
        made = model.estimate_all([(subjects[s.chromosome], s.start, s.stop) for s in own])
        rates = {stretch: np.zeros((stretch.n_bins, 0), np.float32) for stretch in unit}
        for stretch, band in zip(own, made, strict=True):
            band = band[:, : min(distance + 1, stretch.chromosome.n_bins)]
            # Deeper sequencing would show a spike too; it is only kept from its surroundings.
            spikes = fits[stretch.chromosome].spikes
            rates[stretch] = compressible(add_spikes(band, stretch.start, spikes))
        return list(rates.values())

    stretches = split(source.chromosomes, stretch_length(distance))
    for stretch, rates in runner.map_units("Enhancing", estimate, stretches):
        for rows in source.rows(stretch.offset, stretch.offset + stretch.n_bins):
            yield overlay(rows, rates[rows.first - stretch.offset : rows.stop - stretch.offset])
