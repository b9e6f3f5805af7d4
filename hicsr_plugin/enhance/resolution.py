"""Enhance one resolution of a map, and write it."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin import _pixels
from hicsr_plugin.core.band import Pixels
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.fitted import FittedChromosome, fit_map
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.core.limits import BYTES_PER_BIN, distance_in_bins
from hicsr_plugin.core.outliers import add_outliers
from hicsr_plugin.core.runner import Runner, progress_bar
from hicsr_plugin.core.sample import SAMPLE_BINS, measure_duplication, read_windows
from hicsr_plugin.core.tiles import Scale
from hicsr_plugin.enhance.adapt import ADAPTING_SAMPLE_BINS, adapt_enhancer
from hicsr_plugin.enhance.check import report_check, run_trials
from hicsr_plugin.enhance.circular import Circle
from hicsr_plugin.enhance.draws import DRAW_SCRATCH_BYTES, Drawer
from hicsr_plugin.enhance.loop_height import loop_height_kept
from hicsr_plugin.io.circular import circular_chromosomes
from hicsr_plugin.io.contact_map import ESTIMATE_DTYPE, ContactMap
from hicsr_plugin.io.outputs import run_record
from hicsr_plugin.io.rows import Rows
from hicsr_plugin.io.store import METADATA_KEY, OBSERVED_COLUMN
from hicsr_plugin.io.write import compressible, write_cooler
from hicsr_plugin.networks.device import start_backend
from hicsr_plugin.networks.enhancer import (
    Enhancer,
    Request,
    stretch_length,
    stretch_memory,
    working_width,
)
from hicsr_plugin.networks.files import ModelFile

log = logging.getLogger(__name__)

# Bytes for each pixel: in the output, and in the scratch file of balancing.
STORED_BYTES, SCRATCH_BYTES = 4, 8
# A standard deviation is stored with this many bits, which is within 0.4%.
SD_BITS = 7


@dataclass(frozen=True)
class EnhanceOptions:
    """The options that apply to every resolution. `enhance_map` describes them."""

    model: ModelFile
    chromosomes: Sequence[str] | None
    adapt: bool
    scale: float
    integer: bool
    balance: bool
    seed: int
    device: str


@dataclass(frozen=True)
class Resolution:
    """One resolution of the input: which chromosomes to enhance, and how many bins out."""

    source: ContactMap
    chromosomes: list[Chromosome]
    distance: int
    circular: frozenset[Chromosome]

    @classmethod
    def of(
        cls,
        source: ContactMap,
        names: Sequence[str] | None,
        max_distance: int | None,
        circular: Sequence[str] | None,
    ) -> "Resolution":
        """Check the chromosomes' names and the distance in bp."""
        chosen = source.genome.select(names)
        distance = distance_in_bins(source.bin_size, chosen, max_distance, 1)
        return cls(source, chosen, distance, circular_chromosomes(source, circular))

    def memory(self, threads: int) -> float:
        """Estimate the bytes of memory needed."""
        return threads * stretch_memory(self.distance) + BYTES_PER_BIN * len(self.source.bins)

    def disk(self, balance: bool, zoomed: bool, n_draws: int = 0) -> float:
        """Estimate the bytes of disk needed. Only bins with reads are enhanced."""
        offsets = self.source.store.row_offsets
        band = sum(c.n_bins * min(self.distance, c.n_bins) for c in self.chromosomes)
        if offsets is not None:
            # Each stored pixel gives reads to at most two bins, and is itself kept.
            band = min(band, 2 * offsets[-1] * self.distance) + offsets[-1]
        scratch = SCRATCH_BYTES * balance + DRAW_SCRATCH_BYTES * bool(n_draws)
        return band * (STORED_BYTES * (1 + zoomed + n_draws) + scratch)


def enhance_resolution(
    resolution: Resolution,
    options: EnhanceOptions,
    path: Path,
    group: str,
    runner: Runner,
    draws: Sequence[Path] = (),
) -> tuple[dict[Chromosome, FittedChromosome], dict[str, Any]]:
    """Enhance into this group of a file, and write any draws to files of their own.

    Returns the fitted chromosomes and the run's record.
    """
    source, model = resolution.source, options.model
    threads_per_call = runner.workers if options.adapt else 1
    start_keras = partial(start_backend, threads_per_call, runner.workers, options.device)
    width = working_width(resolution.distance)
    fitted = fit_map(
        source, resolution.chromosomes, width, runner, start_keras, resolution.circular
    )

    duplication = measure_duplication(fitted, runner)
    scales = dict.fromkeys(fitted, Scale())
    if model.header["preset"] == "hicgan":
        scales = {
            c: replace(s, largest=s.largest / source.count_factor)
            for c, s in source.scales().items()
        }
    fitted = {
        chromosome: replace(one, scale=scales[chromosome], reads_per_contact=duplication.overall)
        for chromosome, one in fitted.items()
    }

    if source.is_enhanced:
        log.info("The map is enhanced already: starting from the observed counts stored in it")
    device, enhancer = start_keras(), model.load()
    log.info("Running %s", device.description)
    windows = read_windows(fitted, ADAPTING_SAMPLE_BINS if options.adapt else SAMPLE_BINS)
    trials = run_trials(
        enhancer, fitted, windows, resolution.distance, duplication, options.seed, runner.local
    )
    adaptation = None
    if not trials:
        log.info("Held-back check: too few reads to measure%s", " or to adapt to" * options.adapt)
    elif options.adapt:
        trials, adaptation = adapt_enhancer(enhancer, trials, options.seed, runner.progress)
        if adaptation["kept"] and enhancer.has_sd:
            log.info("No sd is written, as the model's errors are those of the original generator")
            enhancer = replace(
                model, networks={"generator": enhancer.generator.get_weights()}
            ).load()
    check = None
    if trials:
        sample = dict(zip(windows, trials[-1].windows, strict=True))
        kept = loop_height_kept(enhancer, sample, source.bin_size, options.seed, runner.local)
        check = report_check(trials, duplication, kept)

    reads_per_contact = duplication.overall * source.count_factor
    record = run_record("enhanced map", source, options.chromosomes, resolution.distance) | {
        "model": {
            "name": model.path.name,
            "preset": model.header["preset"],
            "sha256": model.sha256,
        },
        "circular": [one.name for one in fitted if one in resolution.circular],
        "device": device.description,
        "scale": float(options.scale),
        "integer": bool(options.integer),
        "balanced": bool(options.balance),
        "seed": int(options.seed),
        "reads_per_contact": reads_per_contact,
        "check": check,
        "adaptation": adaptation,
        "sd": enhancer.has_sd,
    }
    pixels = _estimates(resolution, enhancer, fitted, reads_per_contact, runner)
    if not draws:
        _write(path, group, source, pixels, options, record)
        return fitted, record
    with tempfile.TemporaryFile(dir=path.parent) as scratch:
        drawer = Drawer(enhancer, fitted, source.chromosomes, resolution.distance, scratch, runner)
        _write(path, group, source, drawer.keep(pixels), options, record)
        with progress_bar("Drawing", len(draws), "draws", runner.progress) as bar:
            for number, file in enumerate(draws, 1):
                own = record | {"sd": False, "draw": number}
                _write(file, "/", source, drawer.draw(options.seed, number), options, own)
                bar.update()
    return fitted, record


def _estimates(
    resolution: Resolution,
    enhancer: Enhancer,
    fitted: Mapping[Chromosome, FittedChromosome],
    reads_per_contact: float,
    runner: Runner,
) -> Iterator[Pixels]:
    """Yield the whole map's pixels, with estimates in the bands of the fitted chromosomes."""
    source, distance = resolution.source, resolution.distance
    factor = np.float32(source.count_factor)

    circles = {c: Circle.of(fitted[c], runner) for c in resolution.circular if c in fitted}

    def estimate_all(requests: list[Request]) -> list[np.ndarray]:
        made = enhancer.estimate_with_sd(requests)
        for (chromosome, start, _), bands in zip(requests, made, strict=True):
            _restore_outliers(bands, start, chromosome)
        return [compressible(bands if factor == 1 else bands * factor) for bands in made]

    def estimate(unit: list[Stretch]) -> list[np.ndarray]:
        results = {s: np.zeros((1 + enhancer.has_sd, s.n_bins, 0), np.float32) for s in unit}
        own = [s for s in unit if s.chromosome in fitted and fitted[s.chromosome].is_covered(s)]
        linear = [s for s in own if s.chromosome not in circles]
        made = estimate_all([(fitted[s.chromosome], s.start, s.stop) for s in linear])
        for s, bands in zip(linear, made, strict=True):
            results[s] = bands[..., : min(distance + 1, s.chromosome.n_bins)]
        for s in own:
            if circle := circles.get(s.chromosome):
                results[s] = circle.bands(lambda one: estimate_all([one])[0], s, distance + 1)
        return list(results.values())

    stretches = []
    for chromosome in source.chromosomes:
        # A circle's first rows have bands as wide as the chromosome, so they are kept apart.
        cut = min(distance + 1, chromosome.n_bins) if chromosome in circles else 0
        for part in Stretch(chromosome, 0, cut), Stretch(chromosome, cut, chromosome.n_bins):
            stretches += part.split(stretch_length(distance))
    for stretch, bands in runner.map_units("Enhancing", estimate, stretches):
        for rows in source.rows(stretch.offset, stretch.offset + stretch.n_bins):
            yield overlay(
                rows,
                bands[:, rows.first - stretch.offset : rows.stop - stretch.offset],
                reads_per_contact,
            )


def _restore_outliers(bands: np.ndarray, start: int, fitted: FittedChromosome) -> None:
    """Put outliers back into their own pixels, since deeper sequencing would show them too."""
    add_outliers(bands[0], start, fitted.outliers)
    if len(bands) > 1 and len(fitted.outliers.rows):
        excess = add_outliers(np.zeros_like(bands[1]), start, fitted.outliers)
        np.hypot(bands[1], np.sqrt(excess * np.float32(fitted.reads_per_contact)), bands[1])


def _write(
    path: Path,
    group: str,
    source: ContactMap,
    pixels: Iterator[Pixels],
    options: EnhanceOptions,
    record: dict[str, Any],
) -> None:
    """Scale and round the estimates as asked, and store them with the input's metadata."""
    scaled = ["count", "sd"] if record["sd"] else ["count"]
    if options.scale != 1:
        pixels = (
            run | {name: run[name] * np.float32(options.scale) for name in scaled} for run in pixels
        )
    if options.integer:
        pixels = map(partial(whole_counts, rng=np.random.default_rng(options.seed)), pixels)
    count_type = ESTIMATE_DTYPE if options.integer else np.dtype("f4")
    kept = source.metadata if isinstance(source.metadata, dict) else {"input": source.metadata}
    write_cooler(
        path,
        source.bins,
        pixels,
        dict.fromkeys(scaled, np.dtype("f4"))
        | {"count": count_type, OBSERVED_COLUMN: source.count_dtype},
        assembly=source.assembly,
        metadata=kept | {METADATA_KEY: record},
        group=group,
        balance=options.balance,
    )


def overlay(observed: Rows, bands: np.ndarray, reads_per_contact: float = 1) -> Pixels:
    """Return rows of an enhanced map: the estimate where there is one, and else the count.

    ``bands`` has the rates of the same rows as ``observed``, and may have their sd after them.
    """
    rates, sd, *_ = *map(np.ascontiguousarray, bands), None
    columns = _pixels.overlay(*observed, rates, sd, reads_per_contact)
    if sd is not None:
        columns[-1] = compressible(columns[-1], SD_BITS)
    return dict(zip(("bin1_id", "bin2_id", "count", OBSERVED_COLUMN, "sd"), columns, strict=False))


def whole_counts(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Round each count up or down at random, so that its mean is kept, and drop empty pixels.

    Rounding to the nearest would erase every rate below one half, which is most of a shallow map.
    """
    counts = np.floor(pixels["count"] + rng.random(len(pixels["count"])))
    if counts.max(initial=0) > np.iinfo(np.int32).max:
        raise InputError(
            f"a count of {counts.max():.3g} is too large to store whole; lower the scale"
        )
    keep = (counts > 0) | (pixels[OBSERVED_COLUMN] > 0)
    return {
        name: column[keep]
        for name, column in (pixels | {"count": counts.astype(ESTIMATE_DTYPE)}).items()
    }
