"""Search a map for every pixel that is enriched over its distance and biases."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin.budget import readable_size
from hicsr_plugin.call import contacts
from hicsr_plugin.call.dispersion import fit_clumping
from hicsr_plugin.call.fdr import LEAST_LISTED, q_values
from hicsr_plugin.call.view import View
from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.expected import IGNORED_DIAGONALS, Tally
from hicsr_plugin.maps.pixels import Pixels, band_pixels
from hicsr_plugin.maps.source import Chromosome, ContactMap
from hicsr_plugin.maps.spikes import add_spikes
from hicsr_plugin.maps.stretch import Stretch
from hicsr_plugin.maps.write import compressible
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.mixture.settings import FEWEST_DRAWS, Settings
from hicsr_plugin.workflows.common import DEFAULT_DISTANCE_BINS, bins_within
from hicsr_plugin.workflows.expected import SHORT_BINS, Fitted, fit_groups, tally_map
from hicsr_plugin.workflows.search import LEAST_STORED, Search

# Empty pixels are most of a map, so they are stored only from this probability.
LEAST_STORED_EMPTY = 0.9
MOST_DISTANCE_BINS, MOST_PIXELS = 150_000, 2e10
# Probabilities are ranked in this many steps, so that q-values need no list in memory.
STEPS = 10_000
CALLS_PER_PART = 200_000
OWN_DECAY_READS = 2000
# Pilots end once the reads left on the diagonals change by less than this share.
MOST_PILOTS, SETTLED = 6, 0.01
TRIAL_ITERATIONS = 800
FOUND = ["bin1", "bin2", "pvalue", "observed", "expected", "probability"]


@dataclass
class ContactSearch(Search):
    """The paper's search. Its calls can number many millions, so they wait on disk."""

    mode, shortest, sample_pixels = "contacts", IGNORED_DIAGONALS, 80_000
    default_name = ".contacts.calls.bedpe"

    def __post_init__(self) -> None:
        """Fit expected models no wider than their chromosomes, and look for duplicated reads."""
        widths = {c: min(self.distance + 1, max(c.n_bins, SHORT_BINS)) for c in self.spans}
        self._tallies, self._spikes = tally_map(self.source, widths, self.runner)
        self._fit_models(self._tallies)
        sample = self.survey_sample(min(self.distance, DEFAULT_DISTANCE_BINS) + 1)
        self.reads_per_contact = fit_clumping(sample).in_pixels
        self._parts: list[Path] = []
        self._ranks = np.zeros(STEPS + 1, int)

    @classmethod
    def reach(cls, source: ContactMap, spans: list[Stretch], max_distance: int | None) -> int:
        """Return the largest distance to search in bins, by default every one, or refuse it."""
        sizes = np.array([span.n_bins for span in spans], float)
        distance = max(int(sizes.max(initial=0)) - 1, cls.shortest)
        if max_distance is not None:
            distance = min(distance, bins_within(source, max_distance, cls.shortest + 1))
        widths = np.minimum(sizes, distance)
        pixels = (sizes - widths / 2) @ widths
        if distance > MOST_DISTANCE_BINS or pixels > MOST_PIXELS:
            raise InputError(
                f"that would search {pixels:.2g} pixels ({readable_size(4 * pixels)} as a band) "
                f"up to {distance:,} bins apart, and the limits are {MOST_PIXELS:.0g} and "
                f"{MOST_DISTANCE_BINS:,}; give --maxDistance, fewer --chromosomes or larger bins"
            )
        return distance

    @staticmethod
    def memory(distance: int) -> float:
        """Return what the bands of one stretch need."""
        return 30 * (contacts.SIDE + 2 * contacts.HALO) * distance

    def fit(self, settings: Settings) -> tuple[Fit | None, list[Fit]]:
        """Fit the components asked for. By default they are two, or three if two find nothing.

        Depleted patches can take the noise, and leave the other for all the rest of the map.
        """
        fit, tried = self._corrected_fit(settings)
        is_free = self.options.components is None and not settings.priors
        if is_free and fit and len(fit.components) == 2 and not fit.is_raised.any():
            short = replace(settings, iterations=TRIAL_ITERATIONS, burn_in=None, chains=4)
            trial, _ = self._fit(replace(short, components=None, most_components=3), False)
            # A component that is not there never settles.
            if trial and trial.converged and len(trial.components) == 3 and trial.is_signal.any():
                self._fit_models(self._tallies)
                return self._corrected_fit(replace(settings, components=3))
        return fit, tried

    def _corrected_fit(self, settings: Settings) -> tuple[Fit | None, list[Fit]]:
        """Take the signal out of the baseline with short pilot fits, and then fit in earnest.

        Fitted to all reads, coverage and decay rise wherever signal is common, and distort both.
        """
        pilot = replace(settings, iterations=2 * FEWEST_DRAWS, burn_in=None, chains=2, priors=None)
        after = np.concatenate([tally.diagonal_reads for tally in self._tallies.values()])
        for _ in range(MOST_PILOTS if self.options.offset else 0):
            fit, _ = self._fit(
                replace(pilot, components=settings.components or 2), with_biases=False
            )
            if fit is None or len(fit.components) == 1:
                break
            tallies = deepcopy(self._tallies)
            work, stretches = partial(self._excess, fit), self.stretches(contacts.SIDE)
            for stretch, excess in self.runner.map("Correcting", work, stretches):
                tallies[stretch.chromosome].add(excess, stretch.start, -1)
            self._fit_models(tallies)
            before, after = after, np.concatenate([t.diagonal_reads for t in tallies.values()])
            if np.abs(after - before).sum() < SETTLED * after.sum():
                break
        return super().fit(settings)

    def view(self, stretch: Stretch, width: int) -> View:
        """Read a stretch against its expected counts."""
        counts = self._read(stretch, width - 1)
        return self._tile(stretch, counts, range(counts.shape[1]))

    def probabilities(self, fit: Fit) -> Iterator[Pixels]:
        """Label every pixel, and set aside those that may be listed."""
        scans = self.runner.map(
            "Labelling", partial(self._scan, fit), self.stretches(contacts.SIDE)
        )
        held: list[np.ndarray] = []
        n_held = 0
        for _, (pixels, found) in scans:
            held.append(found)
            if (n_held := n_held + found.shape[1]) >= CALLS_PER_PART:
                self._set_aside(held)
                held, n_held = [], 0
            yield pixels
        self._set_aside(held)

    def calls(self) -> Iterator[pd.DataFrame]:
        """Yield the contacts within the false discovery rate."""
        if not self._parts:
            self._set_aside([])
        q_by_rank = q_values(np.linspace(0, 1, STEPS + 1), self._ranks)
        for path in self._parts:
            found = pd.read_pickle(path)
            found["qvalue"] = q_by_rank[_ranks(found)]
            yield found[found.qvalue <= self.options.fdr]

    def describe(self) -> dict[str, Any]:
        """Return what was assumed of the counts."""
        return {"offset": self.options.offset, "reads_per_contact": self.reads_per_contact}

    def _set_aside(self, held: list[np.ndarray]) -> None:
        """Count these pixels by their probability, and write them to a scratch file."""
        found = pd.DataFrame(np.hstack([np.zeros((len(FOUND), 0)), *held]).T, columns=FOUND)
        self._ranks += np.bincount(_ranks(found), minlength=STEPS + 1)
        self._parts.append(self.scratch / f"{len(self._parts)}.pickle")
        found.astype({"bin1": int, "bin2": int}).to_pickle(self._parts[-1])

    def _fit_models(self, tallies: dict[Chromosome, Tally]) -> None:
        """Only chromosomes too poor to show a decay of their own share one."""
        poor = [
            chromosome
            for chromosome, tally in self._tallies.items()
            if chromosome.n_bins < SHORT_BINS and tally.bin_reads.sum() < 2 * OWN_DECAY_READS
        ]
        alone = [[chromosome] for chromosome in tallies.keys() - poor]
        models = fit_groups(tallies, [*alone, poor] if poor else alone)
        self.models = {c: Fitted(self.source, c, models[c], self._spikes[c]) for c in self.spans}

    def _read(self, stretch: Stretch, distance: int) -> np.ndarray:
        fitted, span = self.models[stretch.chromosome], self.spans[stretch.chromosome]
        last = span.start + np.flatnonzero(fitted.expected.coverage[span.start : span.stop])[-1]
        return fitted.read(
            stretch.start, stretch.stop, min(distance, self.distance, last - stretch.start) + 1
        )

    def _tile(self, stretch: Stretch, counts: np.ndarray, distances: range) -> View:
        expected = self.models[stretch.chromosome].expected
        baseline = expected.rows(stretch.start, stretch.stop).band(stretch.n_bins, distances)
        baseline[:, : max(self.shortest - distances.start, 0)] = 0
        baseline *= self.inside(stretch, len(distances), distances.start)
        if not self.options.offset:
            baseline = np.sign(baseline)
        dispersion = np.broadcast_to(np.float32(self.reads_per_contact), baseline.shape)
        counts = counts[:, distances.start : distances.stop]
        return View(counts, baseline, dispersion, stretch.offset, distances.start)

    def _by_tile(
        self, step: Callable[..., list[np.ndarray]], n_bands: int, fit: Fit, stretch: Stretch
    ) -> list[np.ndarray]:
        """Return a stretch's counts, and the bands that a step makes of its overlapping tiles."""
        halo, side = contacts.HALO, contacts.SIDE
        wide = Stretch(stretch.chromosome, stretch.start - halo, stretch.stop + halo)
        counts = self._read(wide, self.distance)
        width = counts.shape[1]
        bands = np.zeros((n_bands, stretch.n_bins, width), np.float32)
        for first in range(0, width, side):
            tile = self._tile(
                wide, counts, range(max(first - halo, 0), min(first + side + halo, width))
            )
            if tile.counts.any():
                key = self.key(f"labels of {stretch.chromosome.name} from {first}")
                own = np.s_[halo:-halo, min(first, halo) : min(first, halo) + side]
                for whole, part in zip(
                    bands, step(tile, self.design, fit, key, wide.start), strict=True
                ):
                    whole[:, first : first + side] = part[own]
        return [counts[halo:-halo], *bands]

    def _excess(self, fit: Fit, stretch: Stretch) -> Tally:
        """Tally the reads that pixels owe to being raised, less those that depleted ones lack."""
        counts, share = self._by_tile(contacts.background_share, 1, fit, stretch)
        return Tally.of(counts.astype(np.float32) * (1 - share))

    def _scan(self, fit: Fit, stretch: Stretch) -> tuple[Pixels, np.ndarray]:
        """Return the probabilities to store, and `FOUND` of the pixels that may be listed."""
        counts, probability, noise = self._by_tile(contacts.label, 2, fit, stretch)
        add_spikes(counts, stretch.start, self._spikes[stretch.chromosome])
        place = np.nonzero((probability >= LEAST_LISTED) & (counts > noise))
        reads, means = counts[place], noise[place].astype(float)
        scaled = reads / self.reads_per_contact, means / self.reads_per_contact
        bins = stretch.offset + place[0], stretch.offset + place[0] + place[1]
        p_values = contacts.p_values(*scaled, fit.means.phi[0])
        found = np.array([*bins, p_values, reads, means, probability[place]], float)
        kept = (probability >= LEAST_STORED_EMPTY) | ((probability >= LEAST_STORED) & (counts > 0))
        return band_pixels(compressible(probability * kept), stretch.offset), found


def _ranks(found: pd.DataFrame) -> np.ndarray:
    return np.rint(found["probability"].to_numpy() * STEPS).astype(int)
