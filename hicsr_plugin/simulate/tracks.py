"""Tracks, and the small draws that the parts of the simulator share.

A track has a value for each bin, and ``width`` more for the pixels that reach past the last bin.
On a circular chromosome those repeat the first bins.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hicsr_plugin.core.band import at_second_bin
from hicsr_plugin.simulate.recipe import Recipe


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform, as the settings of random recipes are."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def count_events(recipe: Recipe, per_thousand: float, rng: np.random.Generator) -> int:
    """Return a chromosome's number of events, rounded up or down so that the mean is right."""
    return int(per_thousand * recipe.n_bins / 1000 + rng.random()) if per_thousand else 0


def wrapped(recipe: Recipe, track: np.ndarray) -> np.ndarray:
    """Make a circular chromosome's track start again after its last bin."""
    if not recipe.circular:
        return track
    return track[np.arange(recipe.n_bins + recipe.width) % recipe.n_bins]


def blurred(recipe: Recipe, track: np.ndarray, sigma: float) -> np.ndarray:
    """Filter a track with a Gaussian, which passes over a circular chromosome's origin."""
    if not recipe.circular:
        return gaussian_filter1d(track, sigma)
    return wrapped(recipe, gaussian_filter1d(track[: recipe.n_bins], sigma, mode="wrap"))


def ends(recipe: Recipe, track: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a track's values at each pixel's first and second bin."""
    return track[: recipe.n_bins, None], at_second_bin(track, recipe.n_bins, recipe.width)


def at_both_ends(recipe: Recipe, values: np.ndarray) -> np.ndarray:
    """Return each pixel's product of its two bins' values, or 0 if it is past the last bin."""
    first, second = ends(recipe, wrapped(recipe, values))
    return first * second
