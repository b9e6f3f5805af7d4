"""What the table of biases needs beside the fit: the baseline's own biases, and honest errors.

A bias belongs to bins, and neighbouring bins are alike, so pixels are not independent evidence of
it. Errors come from the sandwich ``H^-1 (sum of s s') H^-1``, where ``s`` sums the scores of the
pixels that touch a run of bins. Runs begin at the chromosomes' ``offsets``.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hicsr_plugin.call.design import Design
from hicsr_plugin.call.view import View
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.mixture.model import NOISE, label_probabilities
from hicsr_plugin.mixture.priors import Absorbed
from hicsr_plugin.mixture.sample import poisson_regression, standardiser

BURN_IN, SWEEPS = 100, 200


def absorbed_biases(views: Sequence[View], design: Design, offsets: np.ndarray) -> Absorbed:
    """Regress the baseline on the covariates, by Poisson likelihood."""
    pixels = np.hstack([_pixels(view, design, [view.baseline]) for view in views])
    bins, baseline, terms = pixels[:2], pixels[2], pixels[3:]
    to_raw = standardiser(terms, design.names)
    terms = to_raw @ terms
    beta = poisson_regression(baseline, np.ones(len(baseline)), terms)
    mean = np.exp(beta @ terms)
    scores = _by_run((baseline - mean) * terms, bins, offsets)
    errors = to_raw.T @ np.linalg.solve((terms * mean) @ terms.T, scores)
    return Absorbed(beta @ to_raw, errors @ errors.T)


def widened(fit: Fit, views: Sequence[View], design: Design, offsets: np.ndarray, key: int) -> Fit:
    """Add to the reported draws whatever the sandwich has beyond the posterior's covariance.

    That covariance stands for ``H^-1``, since it allows for the labels being unknown.
    """
    count, rng = len(fit.components), np.random.default_rng(key)
    pixels = np.hstack([_pixels(v, design, _residuals(fit, v, design, key)) for v in views])
    scores = pixels[2 : 2 + count, None] * pixels[2 + count :]
    scores = scores.reshape(-1, pixels.shape[1])
    scores = _by_run(scores - scores.mean(axis=1, keepdims=True), pixels[:2], offsets)
    own = fit.draws.parameters.beta.reshape(len(fit.reported), -1)
    _, sizes, axes = np.linalg.svd(own - own.mean(axis=0), full_matrices=False)
    root = axes.T * sizes / np.sqrt(len(own))
    turn, ratios, _ = np.linalg.svd(root.T @ scores, full_matrices=False)
    more = rng.standard_normal((len(own), len(ratios))) * np.sqrt((ratios**2 - 1).clip(0))
    more = (more - more.mean(axis=0)) @ (root @ turn).T
    return replace(fit, reported=fit.reported + more.reshape(fit.reported.shape))


def _residuals(fit: Fit, view: View, design: Design, key: int) -> list[np.ndarray]:
    """Return a band of ``P(z = k) * (y - m) / (1 + phi * m)`` for each component."""
    lattice, fitted = view.lattice(design), fit.means
    chances = label_probabilities(lattice, fitted, BURN_IN, SWEEPS, key)
    means = lattice.baseline * lattice.folds(fitted.beta[0])
    noise = lattice.likelihood().weigh(fitted.beta, fitted.tau, fitted.phi)[0, NOISE]
    structural = fitted.tau / noise.reshape(lattice.counts.shape) * (lattice.counts == 0)
    chances[NOISE] *= 1 - structural
    residuals = chances * (lattice.counts - means) / (1 + fitted.phi * means)
    return [lattice.to_band(plane) for plane in residuals]


def _by_run(scores: np.ndarray, bins: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Sum ``[term, pixel]`` into ``[term, run]``."""
    length = np.ceil(np.sqrt(len(np.unique(bins[0]))) / 2)
    start = offsets[np.searchsorted(offsets, bins[0], "right") - 1]
    first, second = bins - (bins - start) % length
    _, runs = np.unique(np.r_[first, second], return_inverse=True)
    return np.array([np.bincount(runs, np.r_[one, one * (first != second)]) for one in scores])


def _pixels(view: View, design: Design, values: Sequence[np.ndarray]) -> np.ndarray:
    """Return the two bins, these bands' values and the terms of each pixel that takes part."""
    place = np.nonzero(view.baseline)
    first = view.first_bin + place[0]
    bands = np.broadcast_arrays(*values, np.ones(1), *view.covariates(design))
    return np.array([first, first + view.first_distance + place[1], *(b[place] for b in bands)])
