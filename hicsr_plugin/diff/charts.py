"""The charts of a comparison's report."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from hicsr_plugin.diff.changes import UNCHANGED_FOLD
from hicsr_plugin.diff.samples import SIDES
from hicsr_plugin.diff.square import CENTRE, RING
from hicsr_plugin.report.charts import GREY, styled
from hicsr_plugin.report.heatmaps import CLASSES, RATIOS

# Beyond this many maps, the chart of their agreement has no room for numbers.
MOST_NUMBERED = 12
# A pixel's reads and its background both gain this many, so that an empty pixel is not a hole.
PRIOR_READS = 1
# Changed places are drawn last, so that they lie on top.
DRAWN_ORDER = ("undecided", "unchanged", "weaker", "stronger")


@styled
def plot_agreement(differences: np.ndarray, labels: Sequence[str]) -> Figure:
    """Draw how much each pair of maps differs."""
    side = min(2.2 + 0.45 * len(labels), 9)
    figure = Figure(figsize=(side + 1.2, side), layout="constrained")
    axis, top = figure.subplots(), max(differences.max(), 0.2)
    image = axis.imshow(differences, "Blues", vmin=0, vmax=top)
    axis.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
    axis.set_yticks(range(len(labels)), labels)
    for (row, column), value in np.ndenumerate(differences):
        if row != column and len(labels) <= MOST_NUMBERED:
            colour = "white" if value > 0.6 * top else "black"
            axis.text(column, row, f"{value:.2f}", color=colour, ha="center", va="center")
    figure.colorbar(image, label="typical log2 difference", shrink=0.8)
    return figure


@styled
def plot_folds(table: pd.DataFrame, noun: str) -> Figure:
    """Draw each place's fold against its strength, by class."""
    figure = Figure(figsize=(5.4, 4.4), layout="constrained")
    axis, size = figure.subplots(), np.clip(400 / np.sqrt(len(table)), 2, 18)
    for name in DRAWN_ORDER:
        rows, (colour, marker) = table[table["change"] == name], CLASSES[name]
        strength = np.log2(rows["strength_target"] * rows["strength_control"]) / 2
        label = f"{name} ({len(rows):,})"
        axis.scatter(strength, rows["log2_fold"], size, colour, marker=marker, lw=0, label=label)
    for sign in (1, -1):
        axis.axhline(sign * np.log2(UNCHANGED_FOLD), color=GREY, linewidth=0.7, linestyle="--")
    axis.set(xlabel=f"log2 {noun} strength, mean of the sides", ylabel="log2 target / control")
    axis.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, reverse=True)
    return figure


@styled
def plot_squares(columns: Mapping[str, np.ndarray], bin_size: int) -> Figure:
    """Draw squares of enrichment on one scale: a column for each title, and a row for each side.

    Each column holds the reads and then the background of both sides. A square's score is the
    enrichment of its centre over that of its ring.
    """
    figure = Figure(figsize=(1.75 * len(columns) + 1.6, 4.3), layout="constrained")
    grid = figure.subplots(2, len(columns), squeeze=False, sharex=True, sharey=True)
    reads, background = np.array(list(columns.values())).swapaxes(0, 1)
    logs = np.log2((reads + PRIOR_READS) / (background + PRIOR_READS))
    top = max(np.quantile(logs[..., CENTRE].max(axis=(1, 2)), 0.75), 0.5)
    centre, ring = (
        reads[..., mask].sum(axis=-1) / background[..., mask].sum(axis=-1)
        for mask in (CENTRE, RING)
    )
    logs, scores = np.where(background > 0, logs, np.nan), centre / ring
    for (side, column), axis in np.ndenumerate(grid):
        image = _draw_square(axis, logs[column, side], scores[column, side], bin_size, top)
    for axis, title in zip(grid[0], columns, strict=True):
        axis.set_title(title, fontsize=9)
    for axis, name in zip(grid[:, 0], SIDES, strict=True):
        axis.set_ylabel(name)
    figure.supxlabel("distance from the loop (kb)", fontsize=10)
    figure.colorbar(image, ax=grid, label="log2 over the background", shrink=0.8, extend="max")
    return figure


def _draw_square(
    axis: Axes, logs: np.ndarray, score: float, bin_size: int, top: float
) -> AxesImage:
    reach = len(logs) * bin_size / 2e3
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1.5}
    axis.text(0.04, 0.96, f"{score:.2f}", transform=axis.transAxes, va="top", bbox=box)
    axis.tick_params(labelsize=7)
    return axis.imshow(logs, RATIOS, vmin=-top, vmax=top, extent=(-reach, reach, reach, -reach))
