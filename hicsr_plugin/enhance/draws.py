"""Turn an enhanced map into draws: maps of true rates that its reads make plausible.

The estimates and their amplitudes go to a scratch file while the estimate is written. Each draw
then reads that file once, so memory does not grow with the number of draws.
"""

import logging
import pickle
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from hicsr_plugin.core.band import Pixels
from hicsr_plugin.core.errors import InputError, require_between
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.genome import Chromosome, Stretch, split
from hicsr_plugin.core.runner import Runner, in_order
from hicsr_plugin.io.write import compressible
from hicsr_plugin.networks.enhancer import Enhancer, UNetEnhancer, stretch_length
from hicsr_plugin.networks.files import ModelFile
from hicsr_plugin.networks.noise import N_FIELDS, draw_key, drawn_rates, mixed_noise, white_noise

log = logging.getLogger(__name__)

MOST_DRAWS = 1000
# The scratch file holds five columns of four bytes for each pixel, and two for each amplitude.
DRAW_SCRATCH_BYTES = 5 * 4 + 2 * N_FIELDS
# Drawing needs this many times the memory of estimating alone.
DRAW_MEMORY_FOLD = 2


def check_draws(n_draws: int, model: ModelFile, adapt: bool) -> None:
    """Refuse a number of draws, or a model, from which they cannot be made."""
    if not isinstance(n_draws, int | np.integer) or isinstance(n_draws, bool):
        raise InputError(f"the number of draws must be a whole number, not {n_draws!r}")
    require_between("the number of draws", n_draws, 0, MOST_DRAWS)
    if n_draws and not {"errors", "draws"} <= model.networks.keys():
        raise InputError(
            f"{model.path} has not been trained to draw; use the shipped model, or one from "
            "hicTrainGAN --preset finetune with --adversarialSteps above 0"
        )
    if n_draws and adapt:
        raise InputError(
            "--draws cannot go with --adapt, as the errors of an adapted model are not known; "
            "leave one out, or train a model with hicTrainGAN --preset finetune"
        )


def draw_paths(estimate: Path, n_draws: int) -> list[Path]:
    """Name the draws of an estimate, and warn of further ones that an earlier run has left."""
    stem = estimate.stem if estimate.suffix in (".cool", ".mcool") else estimate.name
    *paths, further = (estimate.parent / f"{stem}.draw{n + 1}.cool" for n in range(n_draws + 1))
    if paths and further.exists():
        log.warning("%s and any later draws are from an earlier run, and are not replaced", further)
    return paths


class _Part(NamedTuple):
    """Pixels of the estimate, and the amplitudes of their rows."""

    pixels: Pixels
    amplitudes: np.ndarray


@dataclass(frozen=True)
class Drawer:
    """Makes the draws of one resolution. ``scratch`` is an empty, private, binary file."""

    enhancer: Enhancer
    fitted: Mapping[Chromosome, FittedChromosome]
    chromosomes: list[Chromosome]
    distance: int
    scratch: IO[bytes]
    runner: Runner

    def keep(self, estimates: Iterable[Pixels]) -> Iterator[Pixels]:
        """Pass the runs of the estimate on, and store each with its amplitudes."""
        stretches = split(self.chromosomes, stretch_length(self.distance))
        quiet = replace(self.runner.local, progress=False)
        ahead = quiet.map_units("Drawing", self._amplitudes, stretches)
        stretch, amplitudes = next(ahead)
        for run in estimates:
            rows, start = run["bin1_id"], 0
            while start < len(rows):
                while rows[start] >= stretch.offset + stretch.n_bins:
                    stretch, amplitudes = next(ahead)
                stop = int(np.searchsorted(rows, stretch.offset + stretch.n_bins))
                own = slice(rows[start] - stretch.offset, rows[stop - 1] + 1 - stretch.offset)
                pixels = {name: column[start:stop] for name, column in run.items()}
                pickle.dump(_Part(pixels, amplitudes[:, own]), self.scratch)
                start = stop
            yield run

    def draw(self, seed: int, number: int) -> Iterator[Pixels]:
        """Yield the pixels of one draw. `keep` must have run to its end."""
        key, submit = draw_key(seed, number), self.runner.executor.submit
        return in_order((submit(_drawn, part, key) for part in self._parts()), self.runner.workers)

    def _parts(self) -> Iterator[_Part]:
        end = self.scratch.seek(0, 2)
        self.scratch.seek(0)
        while self.scratch.tell() < end:
            yield pickle.load(self.scratch)

    def _amplitudes(self, unit: list[Stretch]) -> list[np.ndarray]:
        """Return the amplitudes of each stretch. One that is not enhanced has no diagonals."""
        assert isinstance(self.enhancer, UNetEnhancer)
        fitted = self.fitted
        own = [s for s in unit if s.chromosome in fitted and fitted[s.chromosome].is_covered(s)]
        made = self.enhancer.amplitudes([(fitted[s.chromosome], s.start, s.stop) for s in own])
        results = {s: np.zeros((N_FIELDS, s.n_bins, 0), np.float16) for s in unit}
        for stretch, bands in zip(own, made, strict=True):
            width = min(self.distance + 1, stretch.chromosome.n_bins)
            results[stretch] = bands[..., :width].astype(np.float16)
        return list(results.values())


def _drawn(part: _Part, key: np.uint64) -> Pixels:
    """Draw the rates of some pixels. Those that have no amplitudes get independent noise."""
    pixels, amplitudes = dict(part.pixels), part.amplitudes
    first, second = pixels["bin1_id"], pixels["bin2_id"]
    rows, distances = first - first[0], second - first
    noise, is_mixed = np.empty(len(rows), np.float32), distances < amplitudes.shape[2]
    if is_mixed.any():
        is_mixed[is_mixed] = amplitudes[0][rows[is_mixed], distances[is_mixed]] > 0
        band = mixed_noise(amplitudes, key, int(first[0]))
        noise[is_mixed] = band[rows[is_mixed], distances[is_mixed]]
    noise[~is_mixed] = white_noise(key, first[~is_mixed], second[~is_mixed])[0]
    rates = drawn_rates(pixels["count"], pixels.pop("sd"), noise)
    return pixels | {"count": compressible(rates)}
