"""The charts of the reports, and the look that all figures share."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, GREY = "#0050e0", "#8a8a8a"
COLOURS = (BLUE, "#d02020", "#109040", "#8040c0", "#00a0b0", "#e060a0")
STYLE: Any = {
    # Labels hold names that users chose, in which a dollar sign must not start a formula.
    "text.parse_math": False,
    # Text stays text, which journals and drawing programs need.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
}
styled = rc_context(STYLE)

MOST_COLUMNS = 4


@styled
def save(figure: Figure, target: Path | IO[bytes], kind: str, dpi: int = 300) -> None:
    """Write a figure as ``png``, ``pdf`` or ``svg``."""
    figure.savefig(target, format=kind, dpi=dpi)


@styled
def plot_decay(curves: Mapping[str, np.ndarray], bin_size: int) -> Figure:
    """Draw mean counts against distance: the first curve as points, and the second as a line."""
    figure, axis = _single_panel()
    for (label, means), style, colour in zip(curves.items(), ".-", (GREY, BLUE), strict=True):
        shown = np.flatnonzero(means[1:]) + 1
        axis.plot(shown * bin_size / 1e3, means[shown], style, color=colour, label=label)
    axis.set(xlabel="distance (kb)", ylabel="mean reads per pixel")
    if any(means[1:].any() for means in curves.values()):
        _log_scale(axis, "xy")
    axis.legend(frameon=False)
    return figure


@styled
def plot_bars(values: Mapping[str, float], label: str, form: str) -> Figure:
    """Draw a labelled bar for each value, whose number is written in the format ``form``."""
    figure, axis = _single_panel(0.9 + 0.4 * len(values))
    axis.bar_label(axis.barh(list(values), list(values.values()), color=BLUE), fmt=f" {form}")
    axis.set_xlabel(label)
    axis.margins(x=0.18)
    axis.invert_yaxis()
    return figure


def plot_annotation(summary: Mapping[str, Any]) -> list[Figure]:
    """Draw the shares of each group of `Annotation.summary` that holds any calls."""
    return [
        plot_bars(
            {name: 100 * one["share"] for name, one in classes.items()},
            f"% of {total:,} {'oriented ' * (group == 'orientation')}calls, by {group}",
            "{:.1f}",
        )
        for group, classes in summary.items()
        if (total := sum(one["calls"] for one in classes.values()))
    ]


@styled
def plot_distances(calls: np.ndarray, bin_size: int) -> Figure:
    """Draw a histogram of ``calls[d]``, the calls ``d`` bins apart. There must be at least one."""
    figure, axis = _single_panel()
    used = np.flatnonzero(calls)
    edges = np.unique(np.geomspace(used[0], used[-1] + 1, 20).round())
    heights = np.histogram(used, edges, weights=calls[used])[0]
    axis.stairs(heights, edges * bin_size / 1e3, fill=True, color=BLUE)
    axis.set(xlabel="distance (kb)", ylabel="calls")
    _log_scale(axis, "x")
    return figure


@styled
def plot_pileup(folds: np.ndarray, bin_size: int) -> Figure:
    """Draw observed over expected around the calls."""
    figure = Figure(figsize=(4.8, 3.8), layout="constrained")
    axis, reach = figure.subplots(), len(folds) * bin_size / 2e3
    logs = np.log2(np.where(folds > 0, folds, np.nan))
    top = max(np.nan_to_num(np.abs(logs)).max(), 0.1)
    image = axis.imshow(logs, "RdBu_r", vmin=-top, vmax=top, extent=(-reach, reach, reach, -reach))
    axis.set(xlabel="from the second anchor (kb)", ylabel="from the first anchor (kb)")
    figure.colorbar(image, label="log2 observed / expected")
    return figure


@styled
def plot_biases(table: pd.DataFrame) -> Figure:
    """Draw each coefficient's mean by component, with its 90% (thick) and 95% intervals."""
    groups = table.groupby("coefficient", sort=False)
    figure, axes = _panel_grid(len(groups), 0.9 + 0.35 * table["component"].nunique())
    for index, (axis, (name, rows)) in enumerate(zip(axes, groups, strict=True)):
        places = np.arange(len(rows))
        for level, width in (("95", 1), ("90", 3.5)):
            axis.hlines(places, rows[f"low_{level}"], rows[f"high_{level}"], BLUE, linewidth=width)
        axis.plot(rows["mean"], places, "o", color="black")
        axis.set_yticks(places, rows["component"], visible=index % MOST_COLUMNS == 0)
        axis.set(title=name, ylim=(len(rows) - 0.5, -0.5))
        axis.locator_params("x", nbins=4)
    return figure


@styled
def plot_traces(traces: Mapping[str, np.ndarray], iterations: np.ndarray) -> Figure:
    """Draw a trace plot of each quantity, from its draws indexed by ``[iteration, chain]``."""
    figure, axes = _panel_grid(len(traces), 1.6)
    for axis, (name, draws) in zip(axes, traces.items(), strict=True):
        axis.set_prop_cycle(color=COLOURS)
        axis.plot(iterations, draws, linewidth=0.5, alpha=0.8)
        axis.set_title(name, fontsize=9)
        axis.tick_params(labelsize=8)
        axis.ticklabel_format(useOffset=False)
    figure.supxlabel("iteration", fontsize=10)
    return figure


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


def _single_panel(height: float = 3.6) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.4, height), layout="constrained")
    axis = figure.subplots()
    axis.spines[["top", "right"]].set_visible(False)
    return figure, axis


def _panel_grid(count: int, height: float) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, MOST_COLUMNS), -(-count // MOST_COLUMNS)
    figure = Figure(figsize=(2.6 * columns + 0.6, height * rows + 0.2), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _log_scale(axis: Axes, sides: str) -> None:
    """Make these axes logarithmic, with plain labels, as `STYLE` cannot typeset powers of ten."""
    for side in sides:
        axis.set(**{f"{side}scale": "log"})
        getattr(axis, f"{side}axis").set_major_formatter("{x:g}")
        getattr(axis, f"{side}axis").set_minor_formatter("")
