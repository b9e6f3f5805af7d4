"""The table of biases: its coefficients, their errors, and the record of the fit.

A bias belongs to bins, and neighbouring bins are alike, so pixels are not independent evidence of
it. Errors come from the sandwich ``H^-1 (sum of s s') H^-1``, where ``s`` sums the scores of the
pixels that touch a run of bins. Runs begin at the chromosomes' ``offsets``.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin.call.design import Design, PixelBlock
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.mixture.model import NOISE, label_probabilities
from hicsr_plugin.mixture.priors import BaselineBiases
from hicsr_plugin.mixture.sample import poisson_regression, standardiser

STATISTICS = ["mean", "sd", "low_90", "high_90", "low_95", "high_95", "r_hat", "ess"]
BURN_IN, SWEEPS = 100, 200


def bias_table(fit: Fit | None) -> pd.DataFrame:
    """Return a row for each component and coefficient."""
    rows = []
    for k, c in np.ndindex(fit.reported.shape[1:] if fit else (0, 0)):
        assert fit is not None
        draws, excess = fit.reported[:, k, c], fit.reported[:, k, c] - fit.reported[:, NOISE, c]
        figures = _figures(draws, *_diagnostics(fit, "beta", k, c))
        figures += [excess.mean(), excess.std(), np.exp(draws.mean() * fit.spreads[c])]
        rows.append([fit.components[k], fit.coefficients[c], *figures])
    columns = [
        "component",
        "coefficient",
        *STATISTICS,
        "minus_noise",
        "minus_noise_sd",
        "fold_per_sd",
    ]
    return pd.DataFrame(rows, columns=columns)


def fit_record(fit: Fit, tried: Sequence[Fit]) -> dict[str, Any]:
    """Describe the chosen fit, and give the DIC of each that was tried."""
    drawn, biases = fit.draws.parameters, bias_table(fit).set_index("coefficient")

    def summary(name: str, *place: int) -> dict[str, float | None]:
        draws = getattr(drawn, name)[(slice(None), *place)]
        figures = _figures(draws, *_diagnostics(fit, name, *place))
        return {k: None if np.isnan(v) else v for k, v in zip(STATISTICS, figures, strict=True)}

    components = [
        {
            "name": name,
            "share": float(fit.shares[k]),
            "listed": bool(fit.is_signal[k]),
            "log_alpha": summary("log_alpha", k),
            "coefficients": biases.loc[biases["component"] == name, STATISTICS].to_dict("index"),
        }
        for k, name in enumerate(fit.components)
    ]
    return {
        "family": "nb" if drawn.phi.any() else "poisson",
        "components": components,
        **{name: summary(name) for name in ("tau", "gamma", "phi")},
        "dic": [
            {
                "components": len(one.components),
                "dic": one.dic,
                "effective_parameters": one.effective_parameters,
                "converged": one.converged,
            }
            for one in tried
        ],
        "sampler": {
            "converged": fit.converged,
            "largest_r_hat": float(np.nanmax(fit.r_hat.flat())),
            "least_ess": float(np.nanmin(fit.effective_size.flat())),
            "chains": fit.draws.chains,
            "iterations": fit.iterations,
            "burn_in": fit.iterations - len(fit.draws),
            "pixels": fit.pixels,
        },
    }


def _diagnostics(fit: Fit, name: str, *place: int) -> list[float]:
    return [getattr(part, name)[(0, *place)] for part in (fit.r_hat, fit.effective_size)]


def _figures(draws: np.ndarray, r_hat: float, size: float) -> list[float]:
    limits = np.quantile(draws, [0.05, 0.95, 0.025, 0.975])
    # Centred on one draw, a fixed value comes back exactly.
    centred = draws - draws[0]
    return [float(v) for v in (draws[0] + centred.mean(), centred.std(), *limits, r_hat, size)]


def baseline_biases(
    blocks: Sequence[PixelBlock], design: Design, offsets: np.ndarray
) -> BaselineBiases:
    """Regress the baseline on the covariates, by Poisson likelihood."""
    pixels = np.hstack([_pixels(block, design, [block.baseline]) for block in blocks])
    bins, baseline, terms = pixels[:2], pixels[2], pixels[3:]
    to_raw = standardiser(terms, design.names)
    terms = to_raw @ terms
    beta = poisson_regression(baseline, np.ones(len(baseline)), terms)
    mean = np.exp(beta @ terms)
    scores = _by_run((baseline - mean) * terms, bins, offsets)
    errors = to_raw.T @ np.linalg.solve((terms * mean) @ terms.T, scores)
    return BaselineBiases(beta @ to_raw, errors @ errors.T)


def with_sandwich_errors(
    fit: Fit, blocks: Sequence[PixelBlock], design: Design, offsets: np.ndarray, key: int
) -> Fit:
    """Add to the reported draws whatever the sandwich has beyond the posterior's covariance.

    That covariance stands for ``H^-1``, since it allows for the labels being unknown.
    """
    count, rng = len(fit.components), np.random.default_rng(key)
    pixels = np.hstack([_pixels(v, design, _residuals(fit, v, design, key)) for v in blocks])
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


def _residuals(fit: Fit, block: PixelBlock, design: Design, key: int) -> list[np.ndarray]:
    """Return a band of ``P(z = k) * (y - m) / (1 + phi * m)`` for each component."""
    lattice, fitted = block.lattice(design), fit.means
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


def _pixels(block: PixelBlock, design: Design, values: Sequence[np.ndarray]) -> np.ndarray:
    """Return the two bins, these bands' values and the terms of each pixel that takes part."""
    place = np.nonzero(block.baseline)
    first = block.first_bin + place[0]
    bands = np.broadcast_arrays(*values, np.ones(1), *block.covariates(design))
    return np.array([first, first + block.first_distance + place[1], *(b[place] for b in bands)])
