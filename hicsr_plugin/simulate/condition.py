"""A second condition with known changes, and replicates that vary by more than Poisson noise.

Both are laid over a chromosome that is otherwise the same, so the map without them is the control.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hicsr_plugin.core.band import second_bins
from hicsr_plugin.simulate.recipe import Condition, Recipe
from hicsr_plugin.simulate.tracks import at_both_ends, count_events, ends, log_uniform

# Each kind of change has random numbers of its own, so that leaving one out changes no other.
KINDS = ("loop", "boundary", "domain", "copy_number")
# The standard deviation of a change's log fold, as a share of its typical size.
SIZE_SPREAD = 0.25
# A changed boundary matters less to longer contacts. Its effect falls by e over this many bins.
BOUNDARY_REACH = 30
COPY_FOLDS, SHORTEST_SEGMENT, LONGEST_SEGMENT = (0.5, 1.5, 2, 3), 10, 300
# How much a replicate's boundaries, coverage and exponent of the decay vary, relative to its loops.
BOUNDARY_SHARE, COVERAGE_SHARE, SLOPE_SHARE = 0.25, 0.5, 0.25


@dataclass(frozen=True)
class Variation:
    """How one library of one chromosome departs from the control's truth."""

    condition: Condition
    seed: Sequence[int]
    replicate: int

    def rng(self, *purpose: int) -> np.random.Generator:
        """Return random numbers that are used for nothing else."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=purpose))


def vary(
    recipe: Recipe, variation: Variation, loops: np.ndarray, boundaries: np.ndarray
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Return a factor for each pixel, one for each loop's height, and the condition's changes.

    The changes have a ``kind``, a ``first`` and a ``last`` bin, and a ``log2_fold``.
    """
    condition = variation.condition
    rngs = {kind: variation.rng(n) for n, kind in enumerate(KINDS)}
    spans = {
        "loop": loops,
        "boundary": np.column_stack([boundaries, boundaries]),
        "domain": np.column_stack([boundaries[:-1], boundaries[1:]]),
        "copy_number": _segments(recipe, condition, rngs["copy_number"]),
    }
    shares = {
        "loop": (condition.changed_loops, condition.loop_fold),
        "boundary": (condition.changed_boundaries, condition.domain_fold),
        "domain": (condition.changed_domains, condition.domain_fold),
    }
    folds = {kind: _log_folds(len(spans[kind]), *shares[kind], rngs[kind]) for kind in shares}
    folds["loop"] += np.log(condition.loop_scale)
    folds["copy_number"] = np.log(rngs["copy_number"].choice(COPY_FOLDS, len(spans["copy_number"])))
    changes = pd.concat(
        pd.DataFrame(spans[kind], columns=["first", "last"]).assign(
            kind=kind, log2_fold=folds[kind] / np.log(2)
        )
        for kind in spans
    )

    # The two conditions' replicates of one number vary independently.
    rng = variation.rng(len(KINDS), variation.replicate, int(condition.has_changes))
    spread = condition.replicate_spread
    heights = np.exp(folds["loop"] + rng.normal(0, spread, len(loops)))
    insulation = folds["boundary"] + rng.normal(0, BOUNDARY_SHARE * spread, len(boundaries))
    factors = np.exp(_crossings(recipe, boundaries, insulation)) * _library(recipe, spread, rng)
    _scale_blocks(factors, spans["domain"], np.exp(folds["domain"]))
    factors *= _copy_number(recipe, spans["copy_number"], np.exp(folds["copy_number"]))
    return factors, heights, changes[changes["log2_fold"] != 0]


def _log_folds(count: int, share: float, fold: float, rng: np.random.Generator) -> np.ndarray:
    """Change a share of some features, as many up as down."""
    sizes = np.log(fold) * rng.lognormal(0, SIZE_SPREAD, count) * rng.choice([-1, 1], count)
    return np.where(rng.random(count) < share, sizes, 0)


def _segments(recipe: Recipe, condition: Condition, rng: np.random.Generator) -> np.ndarray:
    """Draw runs of bins that do not overlap, as their first and last bins."""
    count = count_events(recipe, condition.copy_changes, rng)
    room = recipe.n_bins // max(count, 1)
    longest = min(LONGEST_SEGMENT, room - 1)
    segments = []
    for number in range(count if longest >= SHORTEST_SEGMENT else 0):
        length = round(log_uniform(rng, SHORTEST_SEGMENT, longest))
        first = number * room + rng.integers(room - length)
        segments.append((first, first + length - 1))
    return np.array(segments, int).reshape(-1, 2)


def _crossings(recipe: Recipe, boundaries: np.ndarray, insulation: np.ndarray) -> np.ndarray:
    """Return each pixel's log factor, from the insulation added between its two bins."""
    track = np.bincount(boundaries, insulation, recipe.n_bins + recipe.width)
    first, second = ends(recipe, np.cumsum(track) - track / 2)
    return (first - second) * np.exp(-np.arange(recipe.width) / BOUNDARY_REACH)


def _library(recipe: Recipe, spread: float, rng: np.random.Generator) -> np.ndarray:
    """Return the factors of a replicate's own coverage and decay."""
    coverage = rng.lognormal(0, COVERAGE_SHARE * spread, recipe.n_bins)
    tilt = (1.0 + np.arange(recipe.width)) ** rng.normal(0, SLOPE_SHARE * spread)
    return at_both_ends(recipe, coverage) * tilt


def _scale_blocks(band: np.ndarray, spans: np.ndarray, folds: np.ndarray) -> None:
    """Multiply the pixels that have both bins in a span, in place."""
    for (first, last), fold in zip(spans, folds, strict=True):
        rows = band[first : last + 1]
        rows[second_bins(*rows.shape) < len(rows)] *= fold


def _copy_number(recipe: Recipe, segments: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return each pixel's factor, which is the number of copies that hold both of its bins.

    That is the least copy number between them, so it is no product of two coverages.
    """
    copies = np.ones(recipe.n_bins + recipe.width)
    for (first, last), fold in zip(segments, folds, strict=True):
        copies[first : last + 1] = fold
    return np.minimum.accumulate(ends(recipe, copies)[1], axis=1)
