"""Draw what goes beneath a map: boundaries, insulation, signals, intervals, links and genes.

Each function draws on the axes that it is given, with positions in bp.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties

from hicsr_plugin.report.heatmaps import CLASSES, PLAIN, by_class
from hicsr_plugin.report.matrices import Frame
from hicsr_plugin.report.sheet import text_width

INK, FORWARD, REVERSE = "#2c4a6e", "#c0392b", "#1f5fa8"
# The colours of the maps' insulation lines, which no class of loops has.
LINES = ("#e08214", "#1f5fa8", "#222222", "#00a0b0", "#e060a0", "#8a8a8a")
GENE_FONT = FontProperties(size=5.5, style="italic")
# Genes that do not fit on this many rows with their names go on one more row, without them.
MOST_GENE_ROWS = 6


def draw_boundaries(axes: Axes, boundaries: pd.DataFrame) -> None:
    """Mark the middle of each boundary, in the style of its ``change`` if it has one."""
    for name, rows in by_class(boundaries):
        colour, marker = CLASSES[name]
        middles = (rows["start"] + rows["end"]) / 2
        marker = "^" if name == PLAIN else marker
        axes.scatter(middles, np.zeros(len(rows)), 9, colour, marker=marker, linewidths=0)
    axes.set(ylim=(-1, 1), yticks=[])


def draw_insulation(axes: Axes, frame: Frame, scores: Mapping[str, np.ndarray]) -> None:
    """Draw each map's score as a line, labelled with the map's title."""
    middles = frame.start + (np.arange(frame.region.n_bins) + 0.5) * frame.bin_size
    axes.axhline(0, color="#c8c8c8", linewidth=0.4)
    for number, (title, score) in enumerate(scores.items()):
        axes.plot(middles, score, color=LINES[number % len(LINES)], linewidth=0.8, label=title)
    # A flat score must not be magnified until its noise looks like boundaries.
    axes.set_ylim(min(axes.get_ylim()[0], -0.5), max(axes.get_ylim()[1], 0.5))
    axes.locator_params("y", nbins=3, steps=[1, 2, 5, 10])
    axes.spines["left"].set_visible(True)


def draw_signal(axes: Axes, windows: pd.DataFrame) -> None:
    """Fill the area up to each window's ``value``: from zero, unless all values are far from it."""
    edges, values = np.r_[windows["start"], windows["end"].iloc[-1]], windows["value"]
    low, high = np.nan_to_num([values.min(), values.max()])
    base = low if high > low > high / 3 else 0
    low, high = min(low, base), max(high, base) if low or high else 1
    axes.stairs(values.fillna(base), edges, baseline=base, fill=True, color=INK, linewidth=0)
    axes.set_ylim(low, high)
    # The labels lie within the strip's height, so that those of two strips cannot collide.
    axes.set_yticks(
        [low, high],
        [f"{value:.3g}" if 10 <= abs(value) < 1e3 else f"{value:.2g}" for value in (low, high)],
    )
    for label, side in zip(axes.get_yticklabels(), ("bottom", "top"), strict=True):
        label.set_verticalalignment(side)  # type: ignore[arg-type]
    axes.spines["left"].set_visible(True)


def draw_intervals(axes: Axes, frame: Frame, rows: pd.DataFrame) -> None:
    """Draw boxes. Short intervals with a ``strand``, such as motifs, are arrowheads."""
    lengths = rows["end"] - rows["start"]
    strands = rows["strand"] if "strand" in rows else pd.Series(".", rows.index)
    is_arrow = strands.isin(["+", "-"]) & (lengths < frame.pixel_size)
    boxes = list(zip(rows["start"][~is_arrow], lengths[~is_arrow], strict=True))
    # The outline keeps a box visible however short it is.
    axes.broken_barh(boxes, (-0.7, 1.4), color=INK, linewidth=0.3)
    for strand, height, marker, colour in (("+", 0.45, ">", FORWARD), ("-", -0.45, "<", REVERSE)):
        middles = (rows["start"] + lengths / 2)[is_arrow & (strands == strand)]
        axes.scatter(middles, np.full(len(middles), height), 11, colour, marker=marker, lw=0)
    axes.set(ylim=(-1, 1), yticks=[])


def draw_links(axes: Axes, frame: Frame, links: pd.DataFrame) -> None:
    """Draw an arc from each ``start`` to its ``end``, higher for a longer link."""
    angles, span = np.linspace(0, np.pi, 60), frame.end - frame.start
    arcs = [
        np.c_[
            start + (end - start) * (1 - np.cos(angles)) / 2,
            np.sin(angles) * np.sqrt(min(end - start, span)),
        ]
        for start, end in links[["start", "end"]].to_numpy(float)
    ]
    axes.add_collection(LineCollection(arcs, colors=INK, linewidths=0.4), autolim=False)
    axes.set(ylim=(0, 1.05 * max([1, *(arc[:, 1].max() for arc in arcs)])), yticks=[])


def pack_genes(
    frame: Frame, genes: pd.DataFrame, inches: float, anchors: np.ndarray
) -> pd.DataFrame:
    """Give each gene a ``row`` and the ``middle`` of its name, for a strip of this width.

    Where not all names fit, genes that start near one of the ``anchors`` come first, and then the
    long ones. The others lose their names, and share the last row.
    """
    bp_per_point = (frame.end - frame.start) / (72 * inches)
    starts, ends = (
        genes[name].to_numpy().clip(frame.start, frame.end) for name in ("start", "end")
    )
    sites = np.where(genes["strand"] == "-", genes["end"], genes["start"])
    is_near = np.abs(sites[:, None] - anchors).min(axis=1, initial=np.inf) <= frame.bin_size
    rows, middles = np.full(len(genes), -1), (starts + ends) / 2
    taken: list[list[tuple[float, float]]] = [[] for _ in range(MOST_GENE_ROWS)]
    for index in np.lexsort((starts - ends, ~is_near))[: 50 * MOST_GENE_ROWS]:
        name = genes["name"].iloc[index]
        half = text_width(name, GENE_FONT) * bp_per_point / 2
        if 2 * half > frame.end - frame.start:
            continue
        middles[index] = np.clip(middles[index], frame.start + half, frame.end - half)
        left = min(starts[index], middles[index] - half) - 2.5 * bp_per_point
        right = max(ends[index], middles[index] + half) + 2.5 * bp_per_point
        for row, others in enumerate(taken):
            if all(right <= low or high <= left for low, high in others):
                rows[index] = row
                others.append((left, right))
                break
    return genes.assign(
        name=genes["name"].where(rows >= 0, ""),
        row=np.where(rows >= 0, rows, rows.max(initial=-1) + 1),
        middle=middles,
    )


def draw_genes(axes: Axes, genes: pd.DataFrame) -> None:
    """Draw what `pack_genes` laid out, each gene with an arrowhead at its 3' end."""
    axes.hlines(genes["row"], genes["start"], genes["end"], INK, linewidth=1.4)
    for strand, end, marker in (("+", "end", ">"), ("-", "start", "<")):
        own = genes[genes["strand"] == strand]
        axes.scatter(own[end], own["row"], 9, INK, marker=marker, linewidths=0)
    for gene in genes[genes["name"] != ""].to_dict("records"):
        place = gene["middle"], gene["row"] + 0.2
        axes.text(*place, gene["name"], fontproperties=GENE_FONT, ha="center", va="top")
    axes.set(ylim=(genes["row"].to_numpy().max(initial=0) + 0.8, -0.3), yticks=[])
