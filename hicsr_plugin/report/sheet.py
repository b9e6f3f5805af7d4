"""The printed page of a figure: placing axes in inches, and fitting text and keys on it."""

import re
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import AxesImage
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from hicsr_plugin.report.charts import STYLE
from hicsr_plugin.report.matrices import Frame

# These are inches. Most journals print a figure across two columns at 180 mm.
PAGE_WIDTH, LEFT, RIGHT, GAP = 7.1, 1.0, 0.7, 0.07
# These are sizes of type in points.
TITLE, LABEL, SMALL = 8, 7, 6
PRINT: Any = STYLE | {
    "font.size": LABEL,
    "axes.titlesize": TITLE,
    "axes.titlepad": 3,
    "axes.linewidth": 0.5,
}


class Sheet:
    """A figure that grows downwards as axes are placed on it, in inches from its top left."""

    def __init__(self) -> None:
        """Start with no height."""
        # A report shows a figure larger if its resolution is higher, as this small print needs.
        self.figure, self.width, self.bottom = Figure(dpi=150), PAGE_WIDTH, 0.0
        self.boxes: dict[Axes, tuple[float, float, float, float]] = {}

    def add(self, left: float, top: float, width: float, height: float) -> Axes:
        """Place new axes."""
        axes = self.figure.add_axes((0, 0, 1, 1))
        axes.tick_params(labelsize=SMALL, width=0.5, length=2, pad=2)
        self.boxes[axes], self.bottom = (left, top, width, height), max(self.bottom, top + height)
        return axes

    def finish(self) -> None:
        """Size the figure, now that its height is known."""
        size = self.width, self.bottom + GAP
        self.figure.set_size_inches(size)
        for axes, (left, top, width, height) in self.boxes.items():
            axes.set_position(
                tuple(np.divide([left, size[1] - top - height, width, height], size * 2))
            )


def mark_positions(axis: Any, frame: Frame, inches: float, is_crowded: bool = False) -> str:
    """Put round positions on an axis of this length, and return their unit. Set its limits first.

    ``is_crowded`` says that another panel stands beside it.
    """
    unit, size = ("Mb", 1e6) if axis.get_view_interval().max() >= 1e6 else ("kb", 1e3)
    axis.set_major_locator(MaxNLocator(max(int(inches / 0.45), 4), steps=[1, 2, 5, 10]))

    def label(position: float, _: int) -> str:
        # A label at the very edge of a panel would run into that of the next panel.
        edge = min(position - frame.start, frame.end - position) / (frame.end - frame.start)
        is_hidden = is_crowded and edge * inches < 0.06
        return "" if is_hidden else f"{position / size:,.10g}"

    axis.set_major_formatter(FuncFormatter(label))
    return unit


def draw_colour_bar(axes: Axes, image: AxesImage, label: str) -> None:
    """Fill the axes with the colour scale of an image."""
    bar = axes.figure.colorbar(image, cax=axes, format="{x:g}")
    bar.set_label(label, fontsize=SMALL, labelpad=2)
    if isinstance(norm := image.norm, LogNorm):
        is_wide = (norm.vmax or 1) > 1000 * (norm.vmin or 1)
        bar.locator = LogLocator(subs=[1] if is_wide else [1, 3], numticks=9)
    bar.minorticks_off()


def draw_legend(sheet: Sheet, keys: list[tuple[Artist, str]]) -> None:
    """Add the keys at the bottom, in as many columns as fit."""
    if not keys:
        return
    width, font = sheet.width - LEFT - GAP, FontProperties(size=SMALL)
    labels = [fitted(label, width / 2, SMALL) for _, label in keys]
    widest = max(text_width(line, font) for label in labels for line in label.split("\n"))
    columns = max(int(width / (widest / 72 + 0.3)), 1)
    lines = -(-len(keys) // columns) + sum(label.count("\n") for label in labels)
    axes = sheet.add(LEFT, sheet.bottom, width, 0.125 * lines)
    axes.set_axis_off()
    spacing: Any = {"borderpad": 0, "borderaxespad": 0, "columnspacing": 1.2, "handletextpad": 0.5}
    handles = [key for key, _ in keys]
    axes.legend(
        handles,
        labels,
        loc="upper left",
        ncols=columns,
        frameon=False,
        prop=font,
        handlelength=1.6,
        **spacing,
    )


def fitted(text: str, inches: float, size: float) -> str:
    """Break a text into lines that fit a width, in type of this size."""
    font = FontProperties(size=size)
    # The name of a file has no spaces, so it may also break after its dots and underscores.
    words = re.findall(r"[^ ._/-]*[ ._/-]*", text)
    lines = [""]
    for word in words:
        fits = text_width(word.rstrip(), font) <= 72 * inches
        for piece in [word] if fits else word:
            if lines[-1] and text_width((lines[-1] + piece).rstrip(), font) > 72 * inches:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


def text_width(text: str, font: FontProperties) -> float:
    """Return the width of a line of text in points."""
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
