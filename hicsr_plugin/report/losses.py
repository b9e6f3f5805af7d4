"""Draw the losses of a training run."""

import pandas as pd
from matplotlib.figure import Figure


def plot_losses(history: pd.DataFrame, raw_validation: float | None) -> Figure:
    """Draw a panel for each loss of each phase, with the raw map's error if it is known."""
    panels = [
        (phase, name, rows)
        for phase, rows in history.groupby("phase", sort=False)
        for name in rows.drop(columns=["phase", "step", "hardware"]).dropna(axis=1, how="all")
    ]
    figure = Figure(figsize=(3.2 * len(panels), 3))
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    figure.subplots_adjust(left=0.25 / len(panels), right=0.98, bottom=0.17, wspace=0.35)
    for axis, (phase, name, rows) in zip(axes, panels, strict=True):
        axis.plot(rows["step"], rows[name], marker=".")
        axis.set(title=f"{phase}: {name}", xlabel="step")
        if name == "validation" and raw_validation is not None:
            axis.axhline(raw_validation, color="grey", linestyle="--", label="raw map")
            axis.legend()
    return figure
