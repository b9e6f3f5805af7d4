"""Count each loop's reads, and those of its ring, from the square of pixels around it."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from hicsr_plugin.diff.counts import HALF_READ, Counts
from hicsr_plugin.diff.samples import Design
from hicsr_plugin.diff.square import CENTRE, HALO, OUTSIDE, PEAK, RING, RING_END, STRIPES
from hicsr_plugin.diff.steps import step_shift

# Noisy log folds are shrunk as if real ones had this standard deviation.
USUAL_CHANGE = 0.2
# The same for a neighbour, which matters only if it has changed much.
NEIGHBOUR_CHANGE = 0.4


def count_loops(
    squares: np.ndarray, free: np.ndarray, copies: np.ndarray, design: Design
) -> Counts:
    """Sum the squares, which are indexed by map, counts or expected counts, loop, row and column.

    ``free`` masks the pixels that no other loop fills. ``copies`` is each map's reads for one
    contact.
    """
    (centre, centre_expected), (around, around_expected) = (
        _sums(squares, mask).swapaxes(0, 1) for mask in (CENTRE, RING)
    )
    share = np.divide(
        centre_expected, around_expected, np.zeros_like(centre), where=around_expected > 0
    )
    sides = design.by_side(squares / copies[:, None, None, None, None])
    reads, even = sides[:, 0], _shared_evenly(sides[:, 0], sides[:, 1])
    excess = _excess_variance(reads, even)
    reads, even = reads / excess[:, None, None], even / excess[:, None, None]
    clues = [
        _contrast(reads, even, PEAK, CENTRE & ~PEAK),
        _contrast(reads, even, HALO, CENTRE | RING),
        _contrast(reads, even, STRIPES, OUTSIDE & ~STRIPES),
    ]
    shift, variance = step_shift(reads * free, even * free)
    shift += _neighbour_shift(reads, even, free)
    return Counts(centre, around, share, np.outer(copies, excess), shift, variance, np.array(clues))


def anchor_clue(pairs: np.ndarray, folds: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return for each loop the shrunken mean log fold of the other loops at its anchors."""
    # Row k of the ends belongs to loop k % n. A loop's two anchors face in opposite directions.
    n_loops, ends = len(pairs), np.r_[pairs[:, 0], -10 - pairs[:, 1]]
    one, other = KDTree(ends[:, None]).query_pairs(1, output_type="ndarray").T % max(n_loops, 1)
    # Loops that lie in each other's square share their noise.
    apart = np.abs(pairs[one] - pairs[other]).max(axis=1, initial=0) > RING_END + 1
    links = csr_array((np.ones(apart.sum()), (one[apart], other[apart])), (n_loops, n_loops))
    links, weights = links + links.T, 1 / (variances + USUAL_CHANGE**2)
    return links @ (weights * folds) / (links @ weights + 1 / USUAL_CHANGE**2)


def _neighbour_shift(reads: np.ndarray, even: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Return how much of each loop's log fold is due to a change of other loops in its ring.

    It only ever lessens a fold, so a change must hold both with those loops and without them.
    """
    own, _ = _log_fold(reads, even, CENTRE, RING)
    shift, _ = _log_fold(reads, even, RING & free, RING)
    _, noise = _log_fold(reads, even, RING & free, RING & ~free)
    shift *= NEIGHBOUR_CHANGE**2 / (NEIGHBOUR_CHANGE**2 + noise)
    return shift.clip(np.minimum(own, 0), np.maximum(own, 0))


def _sums(squares: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Sum each square's pixels in a mask, which may differ from loop to loop."""
    return np.einsum("...ij,...ij", squares, mask, dtype=float)


def _shared_evenly(reads: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Share each pixel's reads between the sides as their expected counts and rings would."""
    levels = (_sums(reads, RING) + HALF_READ) / np.maximum(_sums(expected, RING), 1e-9)
    rates = expected * levels[..., None, None]
    return reads.sum(axis=0) * rates / np.maximum(rates.sum(axis=0), 1e-30)


def _excess_variance(reads: np.ndarray, even: np.ndarray) -> np.ndarray:
    """Return how many times as much as Poisson counts the sides differ around each loop.

    They do so in repeats, where libraries are mapped differently. Only the differences between
    neighbouring pixels count, so real structure does not, and two standard errors are forgiven.
    """
    variances = even.prod(axis=0) / np.maximum(even.sum(axis=0), 1e-30) * OUTSIDE
    errors = (reads[0] - even[0]) * OUTSIDE
    (left, right), (left_error, right_error) = (
        (values[..., :-1:2], values[..., 1::2]) for values in (variances, errors)
    )
    both = np.maximum(left + right, 1e-30)
    squared, variances = (
        ((left_error * right - right_error * left) / both) ** 2,
        left * right / both,
    )
    seen, due, doubt = (
        values.sum(axis=(1, 2)) for values in (squared, variances, variances * (2 * variances + 1))
    )
    return np.maximum(seen / np.maximum(due + 2 * np.sqrt(doubt), 1e-9), 1)


def _contrast(
    reads: np.ndarray, even: np.ndarray, part: np.ndarray, rest: np.ndarray
) -> np.ndarray:
    """Return the shrunken log fold of some pixels of each square over some others."""
    fold, noise = _log_fold(reads, even, part, rest)
    return fold * USUAL_CHANGE**2 / (USUAL_CHANGE**2 + noise)


def _log_fold(
    reads: np.ndarray, even: np.ndarray, part: np.ndarray, rest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the target's log fold in some pixels over some others, and its variance."""
    seen, due = (
        np.stack([_sums(values, mask) for mask in (part, rest)]) + HALF_READ
        for values in (reads, even)
    )
    logs = np.log(seen / due)
    return logs[0, 0] - logs[0, 1] - logs[1, 0] + logs[1, 1], (1 / due).sum(axis=(0, 1))
