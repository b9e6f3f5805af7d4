"""What the searches for loops and for contacts share: their scope, and the fit to a sample."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from hicsr_plugin.call import loops, tiles
from hicsr_plugin.call.background import Landscape, survey
from hicsr_plugin.call.biases import absorbed_biases, widened
from hicsr_plugin.call.design import Design
from hicsr_plugin.call.view import View
from hicsr_plugin.maps.expected import Expected
from hicsr_plugin.maps.pixels import Pixels
from hicsr_plugin.maps.source import Chromosome, ContactMap
from hicsr_plugin.maps.stretch import Stretch, spread
from hicsr_plugin.mixture.fit import Fit, fit_mixture
from hicsr_plugin.mixture.sample import Sample
from hicsr_plugin.mixture.settings import Settings
from hicsr_plugin.workflows.call_options import CallOptions
from hicsr_plugin.workflows.common import distance_in_bins
from hicsr_plugin.workflows.expected import Fitted
from hicsr_plugin.workflows.runner import Runner, progress_bar

SURVEY_BINS, SURVEY_PIXELS = 128, 400_000
# One regression costs little, so the biases that the baseline holds rest on a larger sample.
BASELINE_PIXELS = 600_000
FEWEST_PIXELS, FEWEST_READS = 50, 20
LEAST_STORED = 0.1


@dataclass
class Search(ABC):
    """Fits a sample of the map, then gathers calls while it streams out the probabilities."""

    mode: ClassVar[str]
    shortest: ClassVar[int]
    """The least distance searched, in bins."""
    sample_pixels: ClassVar[int]
    default_name: ClassVar[str]

    source: ContactMap
    spans: dict[Chromosome, Stretch]
    """The bins searched: both of a call's bins lie in one span."""
    distance: int
    design: Design
    options: CallOptions
    runner: Runner
    scratch: Path
    """A folder for temporary files."""
    models: dict[Chromosome, Fitted] = field(init=False)
    """The expected model of each chromosome, which each mode fits as it starts."""

    def __getstate__(self) -> dict[str, Any]:
        """Leave the runner behind when a method is sent to a cluster."""
        return {name: value for name, value in vars(self).items() if name != "runner"}

    @classmethod
    def reach(cls, source: ContactMap, spans: list[Stretch], max_distance: int | None) -> int:
        """Return the largest distance to search in bins, or refuse it."""
        return distance_in_bins(source, [s.chromosome for s in spans], max_distance, cls.shortest)

    @staticmethod
    @abstractmethod
    def memory(distance: int) -> float:
        """Return the bytes that each thread needs."""

    def adjusted(self, settings: Settings) -> Settings:
        """Return the user's settings with this mode's own."""
        return settings

    @abstractmethod
    def view(self, stretch: Stretch, width: int) -> View:
        """Read a stretch's own rows: at least ``width`` diagonals, of those that are searched."""

    @abstractmethod
    def probabilities(self, fit: Fit) -> Iterator[Pixels]:
        """Label every pixel, and yield those to store."""

    @abstractmethod
    def calls(self) -> Iterator[pd.DataFrame]:
        """After `probabilities`, yield ``bin1``, ``bin2`` and the figures, in at least one part."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """After `calls`, return this mode's part of the record."""

    def fit(self, settings: Settings) -> tuple[Fit | None, list[Fit]]:
        """Fit the mixture as `fit_mixture` does, unless there is next to nothing to fit it to."""
        return self._fit(settings, with_biases=True)

    def _fit(self, settings: Settings, with_biases: bool) -> tuple[Fit | None, list[Fit]]:
        """Without biases, what the baseline holds is not measured, which only the table needs."""
        expected = {span: self.models[span.chromosome].expected for span in self.spans.values()}
        views = self._sample(expected, self.sample_pixels)
        counts = np.concatenate([[], *(view.counts[view.baseline > 0] for view in views)])
        if len(counts) < FEWEST_PIXELS or counts.sum() < FEWEST_READS:
            return None, []
        covered = [
            span.offset + np.flatnonzero(model.coverage[span.start : span.stop])
            for span, model in expected.items()
        ]
        self.design = self.design.filled(np.concatenate(covered))
        sample = Sample.of([view.lattice(self.design) for view in views], self.design.names)
        absorbed, offsets = None, np.array([chromosome.offset for chromosome in self.spans])
        if with_biases:
            absorbed = absorbed_biases(
                self._sample(expected, BASELINE_PIXELS), self.design, offsets
            )
        with progress_bar("Fitting", None, "iterations", self.runner.progress) as bar:
            work, settings = self.runner.share, self.adjusted(settings)
            fit, tried = fit_mixture(sample, settings, self.key("fit"), absorbed, work, bar.update)
        if with_biases:
            fit = widened(fit, views, self.design, offsets, self.key("errors"))
        return fit, tried

    def _sample(self, expected: dict[Stretch, Expected], pixels: int) -> list[View]:
        chosen = tiles.choose_tiles(expected, range(self.shortest, self.distance + 1), pixels)

        def cut(stretch: Stretch) -> list[View]:
            whole = self.view(stretch, max(chosen[stretch]) + tiles.SIDE)
            parts = (whole.part(slice(0, None), slice(d, d + tiles.SIDE)) for d in chosen[stretch])
            return [part.trimmed() for part in parts if part.baseline.any()]

        return [v for _, some in self.runner.here.map("Sampling", cut, list(chosen)) for v in some]

    def key(self, name: str) -> int:
        """Derive the sampler's 64-bit key for one named use of the seed."""
        words = f"{self.options.seed}:{name}".encode()
        return int.from_bytes(hashlib.blake2b(words, digest_size=8).digest())

    def inside(self, stretch: Stretch, width: int, first_distance: int = 0) -> np.ndarray:
        """Mask the pixels of a stretch's band whose two bins are both searched."""
        span, first = (
            self.spans[stretch.chromosome],
            np.arange(stretch.start, stretch.stop)[:, None],
        )
        return (first >= span.start) & (np.arange(width) < span.stop - first_distance - first)

    def stretches(self, length: int) -> list[Stretch]:
        """Return the stretches that hold a pixel to test."""
        return [
            stretch
            for span in self.spans.values()
            for stretch in span.split(length)
            if span.stop - stretch.start > self.shortest
            and self.models[span.chromosome].is_covered(stretch)
        ]

    def survey(self, stretch: Stretch, width: int) -> Landscape:
        """Read a stretch with `loops.HALO` rows at each end, and find its local backgrounds."""
        start, stop = stretch.start - loops.HALO, stretch.stop + loops.HALO
        fitted = self.models[stretch.chromosome]
        counts = fitted.read(start, stop, width)
        return survey(counts, fitted.expected.rows(start, stop).band(len(counts), range(width)))

    def survey_sample(self, width: int) -> list[Landscape]:
        """Survey short stretches from all over the map."""
        stretches = spread(self.stretches(SURVEY_BINS), SURVEY_PIXELS // width)
        surveys = self.runner.here.map("Sampling", lambda one: self.survey(one, width), stretches)
        return [land for _, land in surveys]
