"""Score lists of loops from their files, over the part of a map that holds reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.genome import CHROMOSOME_SPACING
from hicsr_plugin.core.limits import DEFAULT_DISTANCE_BINS, SHORTEST_LOOP
from hicsr_plugin.evaluate.maps import DEEP
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.tracks.files import TrackFile
from hicsr_plugin.tracks.intervals import BED, BEDPE, anchors, read_intervals
from hicsr_plugin.tracks.placement import checked

TOLERANCE_BINS = 2

DECAY_PER_BP = 1e-4
DRAWS_PER_PAIR = 10


@dataclass(frozen=True)
class Places:
    """Loops or peaks, as midpoints on one axis and as bins, with a column for each end."""

    positions: np.ndarray
    bins: np.ndarray

    @classmethod
    def read(cls, path: Path, columns: list[str], source: ContactMap) -> "Places":
        """Keep the distinct rows that lie on the map, and loops only at a loop's distances."""
        table = read_intervals(path, columns)
        genome, names = source.genome, table.iloc[:, ::3]
        if len(table):
            (_,) = checked(TrackFile.named(path), genome, [anchors(table)])
        chromosome = np.column_stack([genome.numbers(names[end]) for end in names])
        middle = (
            np.sort(table.iloc[:, 1::3].to_numpy() + table.iloc[:, 2::3].to_numpy(), axis=1) // 2
        )
        offsets, sizes = np.array([(c.offset, c.n_bins) for c in source.chromosomes]).T
        within = (middle - source.bins["start"].to_numpy()[offsets][chromosome]) // source.bin_size
        valid = (chromosome >= 0) & (chromosome == chromosome[:, :1])
        keep = (valid & (within >= 0) & (within < sizes[chromosome])).all(axis=1)
        if columns == BEDPE:
            span = middle[:, 1] - middle[:, 0]
            keep &= (span >= _spans(source)[0]) & (span <= _spans(source)[1])
        positions = (chromosome * CHROMOSOME_SPACING + middle)[keep]
        positions, first = np.unique(positions, return_index=True, axis=0)
        return cls(positions, (offsets[chromosome] + within)[keep][first])

    def on(self, covered: np.ndarray) -> "Places":
        """Return the places whose ends all lie in covered bins."""
        keep = covered[self.bins].all(axis=1)
        return Places(self.positions[keep], self.bins[keep])


class LoopLists:
    """The lists to score, and what to score them against. All files are read at the start."""

    def __init__(
        self,
        source: ContactMap,
        lists: Mapping[str, Path],
        deep_loops: Path | None,
        chia_pet: Path | None,
        ctcf_peaks: Path | None,
    ) -> None:
        """Read the files, or raise `InputError`."""
        if (chia_pet is None) != (ctcf_peaks is None):
            raise InputError("ChIA-PET loops and CTCF peaks go together; give both or neither")
        if lists and not (deep_loops or chia_pet):
            raise InputError("lists of loops need the deep map's loops or ChIA-PET loops to match")
        if (deep_loops or chia_pet) and not (lists or (deep_loops and chia_pet)):
            raise InputError("there are loops to match against, but no list of loops to score")
        self._source = source
        self._lists = {label: Places.read(path, BEDPE, source) for label, path in lists.items()}
        self._deep = Places.read(deep_loops, BEDPE, source) if deep_loops else None
        self._true = Places.read(chia_pet, BEDPE, source) if chia_pet else None
        self._peaks = Places.read(ctcf_peaks, BED, source) if ctcf_peaks else None

    def score(self, covered: np.ndarray, seed: int) -> pd.DataFrame:
        """Return a row for each list, counting only loops between covered bins."""
        lists = {label: places.on(covered) for label, places in self._lists.items()}
        deep = self._deep.on(covered) if self._deep else None
        lists |= {DEEP: deep} if deep else {}
        rows: dict[str, dict[str, float]] = {k: {"loops": len(v.bins)} for k, v in lists.items()}
        pairs = self._true_and_false(covered, seed)
        for label, calls in lists.items():
            if deep:
                ours, theirs = (self._in_bins(places) for places in (calls, deep))
                rows[label]["recovered"] = share_near(theirs, ours, TOLERANCE_BINS)
                rows[label]["precision"] = share_near(ours, theirs, TOLERANCE_BINS)
            if pairs:
                rows[label] |= separation(calls.positions, *pairs)
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("list")

    def _in_bins(self, places: Places) -> np.ndarray:
        return places.bins + places.positions // CHROMOSOME_SPACING * CHROMOSOME_SPACING

    def _true_and_false(
        self, covered: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        if self._true is None or self._peaks is None:
            return None
        true, peaks = self._true.on(covered).positions, self._peaks.on(covered).positions
        tolerance = TOLERANCE_BINS * self._source.bin_size
        false = random_pairs(peaks, len(true), _spans(self._source), true, tolerance, seed)
        if not 0 < len(true) == len(false):
            raise InputError(
                f"where the deep map has reads there are {len(true)} ChIA-PET loops and "
                f"{len(peaks)} CTCF peaks, too few to compare; check the assembly"
            )
        return true, false


def _spans(source: ContactMap) -> tuple[int, int]:
    return SHORTEST_LOOP * source.bin_size, DEFAULT_DISTANCE_BINS * source.bin_size


def share_near(places: np.ndarray, others: np.ndarray, tolerance: float) -> float:
    """Return the share of ``places`` with one of ``others`` within the tolerance at each end."""
    return float(is_near(places, others, tolerance).mean()) if len(places) else np.nan


def is_near(places: np.ndarray, others: np.ndarray, tolerance: float) -> np.ndarray:
    """Mask the ``places`` with one of ``others`` within the tolerance at each end."""
    return _gaps(places, others, np.inf, tolerance + 1) <= tolerance


def separation(calls: np.ndarray, true: np.ndarray, false: np.ndarray) -> dict[str, float]:
    """Return how well nearness to a call ranks true pairs above false ones, as hicGAN's paper does.

    A pair scores the largest ``exp(-1e-4 * (|mid1 - mid1'| + |mid2 - mid2'|))`` over the calls.
    """
    from sklearn.metrics import average_precision_score, roc_auc_score  # A second to import.

    scores = np.exp(-DECAY_PER_BP * _gaps(np.r_[true, false], calls, 1))
    labels = np.arange(len(scores)) < len(true)
    return {"auroc": roc_auc_score(labels, scores), "aupr": average_precision_score(labels, scores)}


def random_pairs(
    peaks: np.ndarray,
    count: int,
    spans: tuple[float, float],
    avoid: np.ndarray,
    tolerance: float,
    seed: int,
) -> np.ndarray:
    """Draw up to ``count`` distinct pairs of peaks within ``spans``, none near ``avoid``."""
    peaks = np.unique(peaks)
    starts = np.searchsorted(peaks, peaks + spans[0])
    partners = np.searchsorted(peaks, peaks + spans[1], "right") - starts
    ends, total = np.cumsum(partners), int(partners.sum())
    chosen = np.random.default_rng(seed).choice(total, min(DRAWS_PER_PAIR * count, total), False)
    first = np.searchsorted(ends, chosen, "right")
    pairs = np.c_[peaks[first], peaks[starts[first] + chosen - (ends - partners)[first]]]
    return pairs[~is_near(pairs, avoid, tolerance)][:count]


def _gaps(places: np.ndarray, others: np.ndarray, norm: float, limit: float = np.inf) -> np.ndarray:
    return KDTree(others).query(places, p=norm, distance_upper_bound=limit)[0]
