"""Search a map for loops: foci above their local background."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin.call import context, loops, shapes
from hicsr_plugin.call.dispersion import fit_clumping
from hicsr_plugin.call.fdr import LEAST_LISTED, loop_probabilities, q_values
from hicsr_plugin.call.foci import FOCUS
from hicsr_plugin.call.networks import Networks
from hicsr_plugin.call.view import View
from hicsr_plugin.enhance.backend import start_backend
from hicsr_plugin.enhance.model import Model, stretch_length, stretch_memory, working_width
from hicsr_plugin.enhance.model_file import ModelFile
from hicsr_plugin.enhance.subject import Subject
from hicsr_plugin.maps.pixels import Pixels, band_pixels
from hicsr_plugin.maps.stretch import Stretch
from hicsr_plugin.maps.write import compressible
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.mixture.model import NOISE
from hicsr_plugin.mixture.settings import Settings
from hicsr_plugin.workflows.expected import fit_map
from hicsr_plugin.workflows.search import LEAST_STORED, Search

PIXELS_PER_PART = 250_000
# Bins put between chromosomes, so that foci on two of them share no anchor.
GAP = 100
CUT_OFF_MARGIN = 8
HEAVY_CLUMPING = 1.5


@dataclass(frozen=True)
class _Scan:
    """The results for some rows: foci, the probabilities to store, and the bins searched."""

    foci: np.ndarray
    pixels: Pixels
    n_bins: int


@dataclass
class LoopSearch(Search):
    """The mixture proposes foci, and two networks weigh them with the enhancer's help."""

    mode, shortest, sample_pixels = "loops", loops.SHORTEST_LOOP, 24_000
    default_name = ".calls.bedpe"

    def __post_init__(self) -> None:
        """Fit the expected models, and measure how the counts vary."""
        self._width = self.distance + 1 + loops.EXTRA_DIAGONALS
        width = working_width(self._width - 1)
        start = partial(start_backend, 1, self.runner.workers)
        self.models = fit_map(self.source, list(self.spans), width, self.runner, start)
        sample = self.survey_sample(self._width)
        self._dispersion = loops.sample_dispersion(sample)
        self._clumping = fit_clumping(sample)
        self._networks = Networks.read()
        self._foci, self._n_bins = [np.zeros(0, FOCUS)], 0

    @staticmethod
    def memory(distance: int) -> float:
        """Return what the enhancer needs, which is the most."""
        return stretch_memory(distance + loops.EXTRA_DIAGONALS)

    def adjusted(self, settings: Settings) -> Settings:
        """Bound the signal, and fix the Potts prior unless asked not to."""
        return replace(
            settings,
            # The counts have been scaled to Poisson's variance.
            family="poisson" if settings.family == "auto" else settings.family,
            gamma=loops.GAMMA if self.options.gamma is None else settings.gamma,
            contrast=loops.CONTRAST,
            lone_log_odds=loops.LONE_LOG_ODDS,
            slope_spread=loops.SLOPE_SPREAD,
            may_be_noise=False,
        )

    def view(self, stretch: Stretch, width: int) -> View:
        """Read a stretch against its local background."""
        land = self.survey(stretch, min(self._width, width + loops.EXTRA_DIAGONALS))
        whole = loops.view(land, self._dispersion, stretch.offset)
        own = whole.part(slice(loops.HALO, -loops.HALO), slice(0, None))
        return replace(own, baseline=own.baseline * self.inside(stretch, own.baseline.shape[1]))

    def probabilities(self, fit: Fit) -> Iterator[Pixels]:
        """Label every pixel, and keep the foci."""
        work = partial(self._scan, fit, ModelFile.read().load())
        stretches = self.stretches(stretch_length(self._width - 1))
        for _, scans in self.runner.map_units("Searching", work, stretches):
            for scan in scans:
                self._foci.append(scan.foci)
                self._n_bins += scan.n_bins
                yield scan.pixels

    def calls(self) -> Iterator[pd.DataFrame]:
        """Yield the loops within the false discovery rate."""
        foci = np.concatenate(self._foci)
        apart, offsets = foci.copy(), [chromosome.offset for chromosome in self.spans]
        apart["bin"] += GAP * np.searchsorted(offsets, foci["bin"], "right")
        log_odds = self._networks.context.log_odds(context.describe(apart, self._n_bins))
        if (clumps := self._clumping.overall) > HEAVY_CLUMPING:
            # Reads from few cells clump across pixels in ways that the networks have not seen.
            log_odds = np.minimum(log_odds, log_odds * self._clumping.in_pixels / clumps**2)
        table = pd.DataFrame(foci).assign(bin1=foci["bin"], bin2=foci["bin"] + foci["distance"])
        table["probability"] = loop_probabilities(log_odds, self._n_bins)
        table["qvalue"] = q_values(table["probability"].to_numpy())
        yield table[(table["qvalue"] <= self.options.fdr) & (table["probability"] >= LEAST_LISTED)]

    def describe(self) -> dict[str, Any]:
        """Return how much was searched, and how the counts vary."""
        return {
            "searched_bins": self._n_bins,
            "dispersion": vars(self._dispersion),
            "reads_per_contact": self._clumping.overall,
        }

    def _scan(self, fit: Fit, enhancer: Model, unit: list[Stretch]) -> list[list[_Scan]]:
        """Enhance long stretches at once, then search them in parts that fit in a cache."""
        halo, clumping = loops.HALO, self._clumping.overall
        models = [self.models[stretch.chromosome] for stretch in unit]
        requests = [
            (Subject(m.read, m.expected, reads_per_contact=clumping), s.start - halo, s.stop + halo)
            for m, s in zip(models, unit, strict=True)
        ]
        return [
            [
                self._scan_part(
                    fit, part, rates[part.start - stretch.start :][: part.n_bins + 2 * halo]
                )
                for part in stretch.split(PIXELS_PER_PART // self._width)
                if self.models[part.chromosome].is_covered(part)
            ]
            for stretch, rates in zip(unit, enhancer.estimate_all(requests), strict=True)
        ]

    def _scan_part(self, fit: Fit, stretch: Stretch, rates: np.ndarray) -> _Scan:
        width = min(self._width, stretch.chromosome.n_bins + loops.EXTRA_DIAGONALS)
        land, enhanced = self.survey(stretch, width), rates[:, :width]
        key = self.key(f"labels of {stretch.chromosome.name}")
        pixels = loops.view(land, self._dispersion, stretch.offset)
        chances = loops.label(pixels, self.design, fit.means, key, stretch.start)
        # A false signal is a focus too: whether it is a loop is for its shape to say.
        foci = loops.propose(land, enhanced, chances[NOISE + 1 :].sum(axis=0), self._dispersion)
        inputs = shapes.describe(land, enhanced, foci, self._dispersion)
        foci["log_odds"] = self._networks.shape.log_odds(inputs)
        foci["bin"] -= loops.HALO

        own = np.s_[loops.HALO : -loops.HALO, : chances.shape[2]]
        tested = loops.tested(land)[own] & self.inside(stretch, chances.shape[2])
        kept = tested[foci["bin"], foci["distance"]] & (foci["log_odds"] >= context.LEAST_LOG_ODDS)
        # Just inside a file's cut-off, the far side of a corner is missing, as if it were a focus.
        kept &= (
            self.models[stretch.chromosome].expected.decay[foci["distance"] + CUT_OFF_MARGIN] > 0
        )
        foci["bin"] += stretch.offset
        signal = chances[fit.is_signal].sum(axis=0)[own]
        stored = compressible(np.minimum(signal, 1) * (tested & (signal >= LEAST_STORED)))
        return _Scan(foci[kept], band_pixels(stored, stretch.offset), int(tested.any(axis=1).sum()))
