"""Fit the probabilities and the curve of sensitivity, on maps that the network has not seen."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import cooler
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from hicsr_plugin.call.foci import Level, search_level
from hicsr_plugin.call.loop_model import LoopModel, calibration_terms, loop_probabilities
from hicsr_plugin.call.options import CallOptions
from hicsr_plugin.call.search import Job
from hicsr_plugin.call.sensitivity import REFERENCE_SIZE, sensitivity_terms
from hicsr_plugin.call.table import LEAST_LISTED, q_values
from hicsr_plugin.core.band import band_pixels
from hicsr_plugin.core.limits import DEFAULT_DISTANCE_BINS, SHORTEST_LOOP
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.evaluate.loops import TOLERANCE_BINS
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.write import cooler_writer
from hicsr_plugin.tracks.blacklist import Blacklist
from tools.loops.degraded import depth_of
from tools.loops.published import SOURCES, Piece, Source, is_cut_into_blocks, read_pieces
from tools.loops.simulated import draw_simulated

SIMULATED_BINS = 1200
# Each real map is searched in bins of these multiples of its own, with these shares of its reads.
FACTORS = {5000: (1, 2, 5), 10_000: (1,), 25_000: (1, 2)}
SHARES = (1, 1 / 3, 1 / 9, 1 / 27, 1 / 81)
# Thinned maps below this depth are not searched.
LEAST_DEPTH = 0.3
# Chance agreement with the lists is measured by moving the foci this far along the diagonal.
SHIFTS = (-17, -11, 11, 17)
# Only foci with at least these log odds from the network take part, as the rest are never listed.
LEAST_LOG_ODDS = -2.5
TYPICAL_LENGTHS, N_LENGTHS = (50_000, 2_000_000), 20


@dataclass(frozen=True)
class Case:
    """A searched map. ``truth`` is the known loops, and a real map has its ``source``."""

    level: Level
    truth: np.ndarray
    source: Source | None = None
    factor: int = 1
    share: float = 1

    @property
    def foci(self) -> pd.DataFrame:
        """The foci that take part, from the likeliest down."""
        foci = self.level.foci
        return foci[foci["log_odds"] >= LEAST_LOG_ODDS].sort_values("log_odds", ascending=False)

    def is_known(self, shift: int = 0) -> np.ndarray:
        """Mask the foci that are the first to claim a known loop within the tolerance."""
        places, free = (
            self.foci[["bin1", "bin2"]].to_numpy() + shift,
            np.ones(len(self.truth), bool),
        )
        known = np.zeros(len(places), bool)
        for index, place in enumerate(places):
            hits = free & (np.abs(self.truth - place).max(axis=1) <= TOLERANCE_BINS)
            known[index], free[hits] = hits.any(), False
        return known

    def listed(self, calibration: Sequence[float]) -> np.ndarray:
        """Return the bins of the loops that a search lists by default."""
        foci = self.level.foci
        chances = loop_probabilities(calibration_terms(foci) @ calibration, self.level.n_bins)
        kept = (q_values(chances) <= CallOptions().fdr) & (chances >= LEAST_LISTED)
        return foci[["bin1", "bin2"]].to_numpy()[kept]


def search_pieces(pieces: Sequence[Piece], model: LoopModel, runner: Runner) -> Case:
    """Write pieces as the chromosomes of a map, and search it as hicZipCall does."""
    size, offsets = pieces[0].bin_size, np.cumsum([0, *(len(piece.counts) for piece in pieces)])
    lengths = pd.Series({f"chr{k}": len(piece.counts) * size for k, piece in enumerate(pieces)})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "map.cool"
        with cooler_writer(path, cooler.binnify(lengths, size), {"count": "i4"}) as write:
            for piece, offset in zip(pieces, offsets, strict=False):
                write(band_pixels(piece.counts, offset))
        distances, options = range(SHORTEST_LOOP, DEFAULT_DISTANCE_BINS + 1), CallOptions()
        level = search_level(
            Job.plain(ContactMap(path), distances, options, runner, Blacklist()), model
        )
    places = (np.vstack([p.loops, p.doubtful]) + at for p, at in zip(pieces, offsets, strict=False))
    return Case(level, np.vstack(list(places)).astype(int))


def real_cases(folder: Path, model: LoopModel, runner: Runner) -> Iterator[Case]:
    """Search the held-out part of each real map, at several depths and bin sizes."""
    rng = np.random.default_rng(0)
    for source in SOURCES:
        whole = read_pieces(folder, source, True)
        for factor, share in product(FACTORS[whole[0].bin_size] if whole else (), SHARES):
            pieces = [one.with_counts(rng.binomial(one.counts, share)) for one in whole]
            pieces = [one.coarsened(factor) if factor > 1 else one for one in pieces]
            if depth_of(pieces) >= LEAST_DEPTH:
                case = search_pieces(pieces, model, runner)
                yield replace(case, source=source, factor=factor, share=share)


def simulated_cases(count: int, model: LoopModel, runner: Runner) -> Iterator[Case]:
    """Search simulated maps of every kind that hold loops."""
    for number in range(count):
        piece = draw_simulated(SIMULATED_BINS, np.random.default_rng([number, SIMULATED_BINS]))
        if len(piece.loops):
            yield search_pieces([piece], model, runner)


def fit_calibration(cases: Sequence[Case]) -> tuple[list[float], dict[str, float]]:
    """Return the weights of `calibration_terms`, and the share of loops that each map's lists hold.

    A focus with probability ``p`` is on a real map's lists with the chance ``c * p + r * (1 - p)``.
    ``c`` is fitted for each map, and ``r`` is how often the lists agree by chance. The simulated
    maps, where ``c`` is 1 and ``r`` is 0, weigh as much in all as the real ones.
    """
    names = sorted({case.source.name for case in cases if case.source})
    sizes = [len(case.foci) for case in cases]
    terms = np.vstack([calibration_terms(case.foci) for case in cases])
    is_known = np.concatenate([case.is_known() for case in cases])
    owner = np.repeat([names.index(one.source.name) if one.source else -1 for one in cases], sizes)
    by_chance = np.repeat([_by_chance(case) for case in cases], sizes)
    is_real, n_terms = owner >= 0, terms.shape[1]
    weights = 1 / np.where(is_real, is_real.sum(), (~is_real).sum())

    def cost(values: np.ndarray) -> float:
        chances, held = expit(terms @ values[:n_terms]), np.r_[values[n_terms:], 1][owner]
        known = (held * chances + by_chance * (1 - chances)).clip(1e-6, 1 - 1e-6)
        return float(-weights @ np.log(np.where(is_known, known, 1 - known)))

    start = np.r_[0, 1, np.zeros(n_terms - 2), np.full(len(names), 0.8)]
    fitted = minimize(cost, start, bounds=[(-5, 5)] * n_terms + [(0.3, 1)] * len(names)).x
    values = fitted.round(4).tolist()
    return values[:n_terms], dict(zip(names, values[n_terms:], strict=True))


def _by_chance(case: Case) -> float:
    if case.source is None or case.foci.empty:
        return 0
    return float(np.mean([case.is_known(shift) for shift in SHIFTS]))


def fit_sensitivity(cases: Sequence[Case], calibration: Sequence[float]) -> dict[str, Any]:
    """Fit the chance that a thinned or coarsened map lists a loop of the deep one."""
    terms, outcomes = [], []
    for deep in (case for case in cases if case.source and case.factor == case.share == 1):
        loops = deep.listed(calibration)
        for case in (one for one in cases if one.source == deep.source and one is not deep):
            places, reads = _in_bins_of(case, deep, loops)
            size, spans = case.level.search.design.bin_size, places[:, 1] - places[:, 0]
            gaps = np.abs(places[:, None] - case.listed(calibration)).max(axis=2)
            kept = (spans >= SHORTEST_LOOP) & (reads > 0)
            reads = reads * (REFERENCE_SIZE / size) ** 2
            terms.append(sensitivity_terms(reads[kept], size * spans[kept], size))
            outcomes.append((gaps <= TOLERANCE_BINS).any(axis=1)[kept])
    curve = LogisticRegression(C=10, fit_intercept=False, max_iter=1000)
    curve.fit(np.vstack(terms), np.concatenate(outcomes))
    return {"coefficients": curve.coef_[0].round(4).tolist()}


def _in_bins_of(case: Case, deep: Case, loops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the deep map's loops in another case's bins, with the reads expected there."""
    places, reads = np.zeros_like(loops), np.zeros(len(loops))
    pairs = zip(deep.level.search.chromosomes, case.level.search.chromosomes.items(), strict=True)
    for fine, (own, fitted) in pairs:
        inside = (loops[:, 0] >= fine.offset) & (loops[:, 0] < fine.offset + fine.n_bins)
        first, second = ((loops[inside] - fine.offset) // case.factor).T
        places[inside] = own.offset + np.c_[first, second]
        reads[inside] = fitted.expected.band(own.n_bins)[first, second - first]
    return places, reads / case.level.reads_per_contact


def typical_lengths(folder: Path) -> list[int]:
    """Return evenly spaced quantiles of the lengths of published loops on whole chromosomes."""
    lengths = np.concatenate(
        [
            np.diff(piece.loops)[:, 0] * piece.bin_size
            for source in SOURCES
            if not is_cut_into_blocks(source)
            for piece in read_pieces(folder, source, False)
        ]
    )
    lengths = lengths[(lengths >= TYPICAL_LENGTHS[0]) & (lengths <= TYPICAL_LENGTHS[1])]
    return np.quantile(lengths, (np.arange(N_LENGTHS) + 0.5) / N_LENGTHS).astype(int).tolist()
