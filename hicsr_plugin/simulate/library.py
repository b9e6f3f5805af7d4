"""What a kind of library does to the rates: peaks, region capture and amplicons."""

import numpy as np

from hicsr_plugin.simulate.recipe import Recipe
from hicsr_plugin.simulate.tracks import count_events, ends, log_uniform, wrapped

# The share of peaks that sit at loop anchors, as long as there are anchors left.
ANCHORED_PEAKS = 0.5
# The standard deviations of a peak's log height and of an amplicon's log fold.
HEIGHT_SPREAD, FOLD_SPREAD = 0.6, 0.3
# The coverage of a bin outside the captured region, as a share of the coverage inside it.
OFF_TARGET = 0.01
LONGEST_AMPLICON = 60


def draw_peaks(recipe: Recipe, loops: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each bin's enrichment, which is 1 away from peaks."""
    n_bins = recipe.n_bins
    count = min(int(recipe.peaks * n_bins + rng.random()), n_bins)
    anchors = rng.permutation(np.unique(loops))[: rng.binomial(count, ANCHORED_PEAKS)]
    others = rng.permutation(np.setdiff1d(np.arange(n_bins), anchors))[: count - len(anchors)]
    summits = np.concatenate([anchors, others])
    heights = (recipe.peak_height - 1) * rng.lognormal(0, HEIGHT_SPREAD, count)
    reach = int(np.ceil(3 * recipe.peak_width))
    excess = np.zeros(n_bins, np.float32)
    for offset in range(-reach, reach + 1):
        bins = (summits + offset) % n_bins if recipe.circular else summits + offset
        inside = (bins >= 0) & (bins < n_bins)
        profile = np.exp(-0.5 * (offset / max(recipe.peak_width, 0.01)) ** 2)
        excess[bins[inside]] += profile * heights[inside]
    return 1 + excess


def pair_enrichment(recipe: Recipe, enrichment: np.ndarray) -> np.ndarray:
    """Return each pixel's enrichment, given that of its two bins, ``a`` and ``b``.

    It is ``(a + b - 1) ** w * (a * b) ** (1 - w)``, where ``w`` is the additivity. A pair is kept
    if either end is pulled down, so the sum is the usual case.
    """
    first, second = ends(recipe, wrapped(recipe, np.pad(enrichment, (0, recipe.width), "edge")))
    added = first + second - 1
    if recipe.peak_additivity == 1:
        return added
    return added * (first * second / added) ** np.float32(1 - recipe.peak_additivity)


def draw_captured(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Return which bins lie in the captured region: all of them if there is no capture."""
    if not recipe.captured:
        return np.ones(recipe.n_bins, bool)
    length = max(round(recipe.captured * recipe.n_bins), 1)
    inside = np.arange(recipe.n_bins) < length
    return np.roll(inside, rng.integers(recipe.n_bins - length + 1))


def draw_amplicons(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Return the fold by which each bin's coverage is amplified."""
    fold = np.ones(recipe.n_bins, np.float32)
    longest = min(LONGEST_AMPLICON, max(recipe.n_bins // 8, 1))
    for _ in range(count_events(recipe, recipe.amplicons, rng)):
        length = round(log_uniform(rng, 1, longest))
        start = rng.integers(recipe.n_bins - length + 1)
        excess = (recipe.amplification - 1) * rng.lognormal(0, FOLD_SPREAD)
        fold[start : start + length] = 1 + excess
    return fold
