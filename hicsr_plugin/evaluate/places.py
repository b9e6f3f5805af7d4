"""Compare lists of boundaries or loops, each a row of positions on one genome-wide axis."""

import numpy as np
from scipy.spatial import KDTree

DECAY_PER_BP = 1e-4
DRAWS_PER_PAIR = 10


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
