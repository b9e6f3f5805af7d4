"""Draw the figures of an evaluation."""

from collections.abc import Mapping
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hicsr_plugin.evaluate.maps import DEEP, GAUSSIAN, RAW
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.report.charts import COLOURS, styled
from hicsr_plugin.report.figure import region_figure
from hicsr_plugin.report.matrices import Balanced, Frame, at_equal_depth, balance, balance_estimates
from hicsr_plugin.report.pictures import Pictures

CURVES = {"pearson": "Pearson r", "mse": "MSE", "psnr": "PSNR (dB)", "ssim": "SSIM"}
BASELINES = {RAW: "#999999", GAUSSIAN: "#c9a227", DEEP: "black"}


@styled
def plot_evaluation(summary: pd.DataFrame, distances: pd.DataFrame) -> Figure:
    """Draw each figure against distance, the spread of counts, and the gains."""
    estimates = [label for label in summary.index if label not in BASELINES]
    colours = BASELINES | {label: COLOURS[k % len(COLOURS)] for k, label in enumerate(estimates)}
    figure = Figure(figsize=(12, 7.2), layout="constrained")
    *curves, counts, gains = figure.subplots(2, 3).flat
    for label, rows in distances.groupby("map"):
        table = rows.pivot(index="distance", columns="figure", values="value")
        table.index = table.index / 1e6
        for axis, name in zip(curves, CURVES, strict=True):
            if name in table:
                marker = None if name == "pearson" else "o"
                axis.plot(table[name].dropna(), color=colours[label], marker=marker)
        _plot_quantiles(counts, table.filter(like="count_").dropna(), colours[label])
    for axis, title in zip(curves, CURVES.values(), strict=True):
        axis.set(title=title, xlabel="distance (Mb)")
    counts.set(title="Counts: median, 5% and 95%", xlabel="distance (Mb)")
    bar_colours = [colours[label] for label in summary.index]
    bars = gains.barh(range(len(summary)), summary["gain"], color=bar_colours)
    gains.bar_label(bars, fmt=" %.3g")
    gains.set(title="Gain", xlabel="as accurate as this many times the reads", yticks=[])
    gains.margins(x=0.15)
    gains.invert_yaxis()
    handles = [Line2D([], [], color=colour, linewidth=3) for colour in colours.values()]
    figure.legend(handles, list(colours), loc="outside lower center", ncols=4, frameon=False)
    return figure


def plot_maps(pictures: Pictures, sources: Mapping[str, ContactMap]) -> Figure:
    """Draw the planned region of each map, all at the depth of the raw one, which comes first."""
    assert pictures.region
    frame, maps = Frame.of(sources[RAW].genome, pictures.region), dict[str, Balanced]()
    for label, source in sources.items():
        # The raw and deep maps give their reads even if their files are enhanced ones.
        is_ours = source.is_enhanced and label not in (RAW, DEEP)
        own = balance_estimates(frame, source, maps[RAW]) if is_ours else None
        maps[label] = own or balance(frame, partial(source.band, pictures.region.chromosome))
    maps = at_equal_depth(frame, maps, like=RAW)
    return region_figure(frame, maps, tracks=pictures.tracks, style=pictures.style)


def _plot_quantiles(axis: Axes, quantiles: pd.DataFrame, colour: str) -> None:
    if not quantiles.empty:
        axis.plot(quantiles["count_q50"], color=colour)
        axis.plot(quantiles[["count_q5", "count_q95"]], color=colour, linestyle=":")
    axis.set_yscale("symlog", linthresh=1)
    axis.yaxis.set_major_formatter("{x:g}")
