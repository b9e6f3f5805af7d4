"""A fit as its readers want it: the table of biases, and a record for JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.mixture.model import NOISE

FIGURES = ["mean", "sd", "low_90", "high_90", "low_95", "high_95", "r_hat", "ess"]


def bias_table(fit: Fit | None) -> pd.DataFrame:
    """Return a row for each component and coefficient."""
    rows = []
    for k, c in np.ndindex(fit.reported.shape[1:] if fit else (0, 0)):
        assert fit is not None
        draws, excess = fit.reported[:, k, c], fit.reported[:, k, c] - fit.reported[:, NOISE, c]
        figures = _figures(draws, *_diagnostics(fit, "beta", k, c))
        figures += [excess.mean(), excess.std(), np.exp(draws.mean() * fit.spreads[c])]
        rows.append([fit.components[k], fit.coefficients[c], *figures])
    columns = ["component", "coefficient", *FIGURES, "minus_noise", "minus_noise_sd", "fold_per_sd"]
    return pd.DataFrame(rows, columns=columns)


def fit_record(fit: Fit, tried: Sequence[Fit]) -> dict[str, Any]:
    """Describe the chosen fit, and give the DIC of each that was tried."""
    drawn, biases = fit.draws.parameters, bias_table(fit).set_index("coefficient")

    def summary(name: str, *place: int) -> dict[str, float | None]:
        draws = getattr(drawn, name)[(slice(None), *place)]
        figures = _figures(draws, *_diagnostics(fit, name, *place))
        return {k: None if np.isnan(v) else v for k, v in zip(FIGURES, figures, strict=True)}

    components = [
        {
            "name": name,
            "share": float(fit.shares[k]),
            "listed": bool(fit.is_signal[k]),
            "log_alpha": summary("log_alpha", k),
            "coefficients": biases.loc[biases["component"] == name, FIGURES].to_dict("index"),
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
