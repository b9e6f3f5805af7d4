"""Make a real map look like another library of the same cells, whose loops are still known."""

import numpy as np

from hicsr_plugin.core.band import outer
from hicsr_plugin.core.expected import fit_band
from hicsr_plugin.simulate.chromosome import REFERENCE_DISTANCE, log_uniform
from hicsr_plugin.simulate.rearrangements import draw_rearranged
from hicsr_plugin.simulate.recipe import Recipe
from tools.loops.planted import bound_anchors
from tools.loops.published import WIDTH, Piece

# Maps are thinned down to this depth, which is the mean count ten bins from the diagonal.
LEAST_DEPTH = 1.2
# The share of examples that keep all their reads, and of those with each change.
FULL_SHARE, UNEVEN_SHARE, EMPTY_SHARE, BOUND_SHARE, REARRANGED_SHARE = 0.15, 0.3, 0.06, 0.15, 0.1


def depth_of(pieces: list[Piece]) -> float:
    """Return the mean count of the pixels ten bins from the diagonal, in rows that hold reads."""
    counts = np.concatenate([piece.counts[:-REFERENCE_DISTANCE] for piece in pieces])
    return float(counts[counts.any(axis=1), REFERENCE_DISTANCE].sum() / max(len(counts), 1))


def degraded(pieces: list[Piece], rng: np.random.Generator) -> list[Piece]:
    """Thin the pieces of one map alike, and give some maps the marks of other libraries."""
    least = min(LEAST_DEPTH / max(depth_of(pieces), 1e-9), 1)
    share = 1 if rng.random() < FULL_SHARE else log_uniform(rng, least, 1)
    spread = rng.uniform(0, 0.5) * (rng.random() < UNEVEN_SHARE)
    empty = rng.uniform(0.1, 0.5) * (rng.random() < EMPTY_SHARE)
    is_bound = rng.random() < BOUND_SHARE
    results = []
    for piece in pieces:
        n_bins = len(piece.counts)
        coverage = rng.lognormal(0, spread, n_bins) * (rng.random(n_bins) >= empty)
        kept = share * outer(coverage, n_bins, WIDTH)
        if is_bound:
            factors = bound_anchors(n_bins, np.vstack([piece.loops, piece.doubtful]), rng)
            # No pixel can keep more than all its reads, so the rest must lose more.
            kept *= factors * min(1 / factors.mean(), 1 / (share * np.quantile(factors, 0.9995)))
        if spread:
            kept /= max(np.quantile(kept[:, 0], 0.99), 1)
        results.append(piece.with_counts(rng.binomial(piece.counts, kept.clip(0, 1))))
    if len(results) == 1 and rng.random() < REARRANGED_SHARE:
        return [_rearranged(results[0], rng)]
    return results


def _rearranged(piece: Piece, rng: np.random.Generator) -> Piece:
    """Take reads from the pixels that a rearrangement parts, and add some where it joins."""
    n_bins, model = len(piece.counts), fit_band(piece.counts)
    held = np.flatnonzero(model.decay)
    if len(held) < 40:
        return piece
    share = rng.choice([1, 0.5, rng.uniform(0.2, 1)])
    recipe = Recipe(
        n_bins, WIDTH, deletions=1, inversions=1, duplications=1, misjoins=1, rearranged_share=share
    )
    sample = draw_rearranged(recipe, rng)
    fold = sample.fold_change(lambda distances: np.interp(distances, held, model.decay[held]))
    counts = rng.binomial(piece.counts, fold.clip(0, 1))
    counts += rng.poisson(model.band(n_bins) * (fold - 1).clip(0))
    intact = sample.intact(*piece.loops.astype(int).T)
    doubtful = np.vstack([piece.doubtful, piece.loops[~intact]])
    return Piece(counts, piece.bin_size, piece.loops[intact], doubtful, sample.junctions() + 0.5)
