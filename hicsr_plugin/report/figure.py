"""Lay out the figure of one region: maps on one colour scale, with strips beneath them.

Every size is in inches, and the figure is as wide as a journal's page, so its text prints at the
size that is set here. Squares stand side by side, and each has the strips beneath it. Triangles
are stacked above one set of strips.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from hicsr_plugin.core.insulation import WINDOW_BINS
from hicsr_plugin.report import heatmaps, strips
from hicsr_plugin.report.heatmaps import CLASSES, PLAIN, MapAxes, by_class
from hicsr_plugin.report.matrices import Balanced, Frame, at_equal_depth, log2_ratio, midpoints
from hicsr_plugin.report.sheet import (
    GAP,
    LABEL,
    LEFT,
    PAGE_WIDTH,
    PRINT,
    RIGHT,
    TITLE,
    Sheet,
    draw_colour_bar,
    draw_legend,
    fitted,
    mark_positions,
)
from hicsr_plugin.tracks.region import Track

NARROWEST_SQUARE, WIDEST_SQUARE, BETWEEN_SQUARES = 1.7, 4.0, 0.14
LOWEST_TRIANGLE = 0.7
TITLE_LINE, POSITION_AXIS = 0.14, 0.43
HEIGHTS = {"boundaries": 0.1, "insulation": 0.5, "signal": 0.36, "intervals": 0.17, "links": 0.36}
GENE_ROW = 0.15
# The ratio's colours end at this log2, whatever the maps, so that small changes look small.
LARGEST_RATIO = 1.5


@dataclass(frozen=True)
class Marks:
    """What is drawn on the maps. Tables are in bp, and may reach beyond the region."""

    loops: pd.DataFrame | None = None
    """BEDPE's columns, and perhaps ``change``: stronger, weaker, unchanged or undecided."""
    boundaries: pd.DataFrame | None = None
    """BED's columns, and perhaps ``change``."""
    domains: pd.DataFrame | None = None
    """BED's columns."""
    contacts: np.ndarray | None = None
    """The `listed_pixels` of a list of contacts, which get a panel of their own."""
    max_distance: int | None = None
    """The longest distance that was searched."""


class _Scale(NamedTuple):
    """A colour scale, with the label of its bar if it needs one."""

    colours: Colormap
    norm: Normalize
    label: str


class _Panel(NamedTuple):
    title: str
    matrix: np.ndarray
    scale: _Scale
    reach: int | None


class _Strip(NamedTuple):
    label: str
    height: float
    draw: Callable[[Axes], None]


@rc_context(PRINT)
def region_figure(
    frame: Frame,
    maps: Mapping[str, Balanced],
    marks: Marks = Marks(),
    tracks: Sequence[Track] = (),
    style: str = "square",
    *,
    difference: bool = False,
) -> Figure:
    """Draw maps under their titles, then their insulation, and then the tracks.

    With ``difference`` there must be two maps. They are brought to equal depth, and a third panel
    shows log2 of the first over the second. The panels are the figure's first axes.
    """
    maps = at_equal_depth(frame, maps) if difference else maps
    panels, sheet = list(_panels(frame, maps, marks, difference)), Sheet()
    is_triangle = style == "triangle"
    boxes = (_triangles if is_triangle else _squares)(sheet, frame, panels, marks)
    for panel, axes in zip(panels, boxes, strict=True):
        _draw_panel(MapAxes(axes, frame, is_triangle), panel, marks, _height(frame, panels, marks))

    columns, top = boxes[-1:] if is_triangle else boxes, sheet.bottom
    rows = list(_strips(frame, maps, marks, tracks, sheet.boxes[columns[0]][2]))
    for column in columns:
        _draw_strips(sheet, frame, rows, column, top, is_labelled=column is columns[0])
    _colour_bars(sheet, panels, boxes, is_triangle)
    draw_legend(sheet, list(_keys(frame, maps, panels, marks)))
    sheet.finish()
    # Rings are sized from the axes, whose size is known only now.
    for axes in boxes if marks.loops is not None else ():
        MapAxes(axes, frame, is_triangle).loops(marks.loops)
    return sheet.figure


def _panels(
    frame: Frame, maps: Mapping[str, Balanced], marks: Marks, difference: bool
) -> Iterator[_Panel]:
    matrices = [one.matrix for one in maps.values()]
    label = "balanced reads" + ",\nat equal depth" * difference
    reads = _Scale(heatmaps.READS, heatmaps.shared_scale(matrices), label)
    yield from (_Panel(title, one.matrix, reads, one.reach) for title, one in maps.items())
    reach = min(filter(None, (one.reach for one in maps.values())), default=None)
    if difference:
        norm = Normalize(-LARGEST_RATIO, LARGEST_RATIO)
        ratios = _Scale(heatmaps.RATIOS, norm, "log2 ratio,\nsmoothed")
        yield _Panel(" / ".join(maps), log2_ratio(frame, matrices), ratios, reach)
    if marks.contacts is not None:
        calls = _Scale(heatmaps.CALLS, Normalize(0, 1), "share listed" * (frame.factor > 1))
        unsearched = frame.distances * frame.pixel_size > (marks.max_distance or np.inf)
        listed = np.where(np.isnan(matrices[0]) | unsearched, np.nan, 0)
        listed = np.where(marks.contacts > 0, marks.contacts, listed)
        yield _Panel("Contacts listed", listed, calls, reach)


def _squares(sheet: Sheet, frame: Frame, panels: list[_Panel], marks: Marks) -> list[Axes]:
    gaps = BETWEEN_SQUARES * (len(panels) - 1)
    side = np.clip(
        (PAGE_WIDTH - LEFT - RIGHT - gaps) / len(panels), NARROWEST_SQUARE, WIDEST_SQUARE
    )
    sheet.width = LEFT + len(panels) * side + gaps + RIGHT
    titles = [fitted(panel.title, side, TITLE) for panel in panels]
    top = GAP + TITLE_LINE * max(title.count("\n") + 1 for title in titles)
    boxes = [
        sheet.add(LEFT + n * (side + BETWEEN_SQUARES), top, side, side) for n in range(len(panels))
    ]
    for axes, title in zip(boxes, titles, strict=True):
        axes.set_title(title)
        axes.set_ylim(frame.end, frame.start)
        unit = mark_positions(axes.yaxis, frame, side)
        axes.tick_params(labelleft=axes is boxes[0], bottom=False, labelbottom=False)
    boxes[0].set_ylabel(fitted(f"{frame.chromosome} ({unit})", side, LABEL))
    return boxes


def _triangles(sheet: Sheet, frame: Frame, panels: list[_Panel], marks: Marks) -> list[Axes]:
    width, shown, boxes = PAGE_WIDTH - LEFT - RIGHT, _height(frame, panels, marks), []
    height = max(width / 2 * shown / (frame.end - frame.start), LOWEST_TRIANGLE)
    for panel in panels:
        title = fitted(panel.title, width, TITLE)
        top = sheet.bottom + GAP + TITLE_LINE * (title.count("\n") + 1)
        boxes.append(axes := sheet.add(LEFT, top, width, height))
        axes.set_title(title, loc="left")
        axes.set_ylim(0, shown)
        axes.set(xticks=[], ylabel=f"distance ({mark_positions(axes.yaxis, frame, height)})")
    return boxes


def _height(frame: Frame, panels: list[_Panel], marks: Marks) -> float:
    """Return the distance at which triangles end: low enough for a page, but above all calls."""
    span = frame.end - frame.start
    height = min(span * min(1.2 / len(panels), 1), *(panel.reach or span for panel in panels))
    if marks.loops is not None and len(loops := midpoints(frame, marks.loops)):
        height = max(height, 1.1 * (loops["right"] - loops["left"]).max())
    if marks.contacts is not None:
        height = max(height, frame.distances[marks.contacts > 0].max(initial=0) * frame.pixel_size)
    return min(height, span)


def _draw_panel(canvas: MapAxes, panel: _Panel, marks: Marks, height: float) -> None:
    canvas.matrix(panel.matrix, panel.scale.colours, panel.scale.norm, height)
    if marks.domains is not None:
        canvas.domains(marks.domains)
    if _shows_limit(canvas.frame, marks):
        canvas.limit(marks.max_distance or 0)


def _shows_limit(frame: Frame, marks: Marks) -> bool:
    return (marks.max_distance or np.inf) + frame.pixel_size < frame.end - frame.start


def _strips(
    frame: Frame, maps: Mapping[str, Balanced], marks: Marks, tracks: Sequence[Track], width: float
) -> Iterator[_Strip]:
    if marks.boundaries is not None:
        draw = partial(strips.draw_boundaries, boundaries=_boundaries(frame, marks))
        yield _Strip("boundaries", HEIGHTS["boundaries"], draw)
    scores = {title: one.insulation for title, one in maps.items()}
    draw = partial(strips.draw_insulation, frame=frame, scores=scores)
    yield _Strip(
        f"insulation\n({WINDOW_BINS * frame.bin_size / 1e3:,g} kb,\nlog2)",
        HEIGHTS["insulation"],
        draw,
    )
    anchors = np.zeros(0)
    if marks.loops is not None:
        anchors = midpoints(frame, marks.loops)[["left", "right"]].to_numpy().ravel()
    for track in tracks:
        label, rows = fitted(track.label, LEFT - 0.37, LABEL), track.rows
        if track.kind == "genes":
            rows = strips.pack_genes(frame, rows, width, anchors)
            height = GENE_ROW * (rows["row"].to_numpy().max(initial=0) + 1.1)
            if (named := (rows["name"] != "").sum()) < (track.rows["name"] != "").sum():
                label += f"\n({named} of {len(rows):,}\nnamed)"
        else:
            height = HEIGHTS[track.kind]
        drawings = {
            "genes": partial(strips.draw_genes, genes=rows),
            "signal": partial(strips.draw_signal, windows=rows),
            "intervals": partial(strips.draw_intervals, frame=frame, rows=rows),
            "links": partial(strips.draw_links, frame=frame, links=rows),
        }
        yield _Strip(label, height, drawings[track.kind])


def _boundaries(frame: Frame, marks: Marks) -> pd.DataFrame:
    rows = frame.on_chromosome(marks.boundaries)
    return rows[((rows["start"] + rows["end"]) / 2).between(frame.start, frame.end)]


def _draw_strips(
    sheet: Sheet, frame: Frame, rows: list[_Strip], above: Axes, top: float, is_labelled: bool
) -> None:
    """Draw the strips beneath one panel, and the positions beneath them."""
    left, _, width, _ = sheet.boxes[above]
    for strip in rows:
        room = max(strip.height, 0.115 * (strip.label.count("\n") + 1))
        axes = sheet.add(left, top + GAP + (room - strip.height) / 2, width, strip.height)
        top += GAP + room
        axes.spines[:].set_visible(False)
        strip.draw(axes)
        axes.set(xlim=(frame.start, frame.end), xticks=[])
        axes.tick_params(labelleft=is_labelled)
        if is_labelled:
            place: Any = {"xycoords": "axes fraction", "textcoords": "offset points"}
            axes.annotate(strip.label, (0, 0.5), (-23, 0), ha="right", va="center", **place)
    ruler = sheet.add(left, top + GAP / 2, width, 1e-3)
    ruler.set_xlim(frame.start, frame.end)
    ruler.spines[["left", "top", "right"]].set_visible(False)
    unit = mark_positions(ruler.xaxis, frame, width, is_crowded=width < WIDEST_SQUARE)
    label = fitted(f"{frame.chromosome} ({unit})", width, LABEL)
    ruler.set(yticks=[], xlabel=label)
    sheet.bottom = max(sheet.bottom, top + POSITION_AXIS + TITLE_LINE * label.count("\n"))


def _colour_bars(sheet: Sheet, panels: list[_Panel], boxes: list[Axes], is_triangle: bool) -> None:
    """Draw one bar for each scale: beside its first triangle, or stacked beside the squares."""
    firsts: dict[str, Axes] = {}
    for panel, axes in zip(panels, boxes, strict=True):
        if panel.scale.label:
            firsts.setdefault(panel.scale.label, axes)
    for number, (label, axes) in enumerate(firsts.items()):
        _, top, _, height = sheet.boxes[axes]
        if not is_triangle:
            top, height = (
                top + number * (height + 0.14) / len(firsts),
                (height + 0.14) / len(firsts) - 0.14,
            )
        draw_colour_bar(
            sheet.add(sheet.width - RIGHT + 0.08, top, 0.07, min(height, 1.4)),
            axes.images[0],
            label,
        )


def _keys(
    frame: Frame, maps: Mapping[str, Balanced], panels: list[_Panel], marks: Marks
) -> Iterator[tuple[Artist, str]]:
    """Yield a key for each kind of mark that the figure holds."""
    if marks.loops is not None:
        for name, _ in by_class(midpoints(frame, marks.loops)):
            colour, marker = CLASSES[name]
            ring = Line2D([], [], ls="", marker=marker, ms=4.5, mfc="none", mec=colour, mew=0.7)
            yield ring, f"{name} loop".strip()
    if marks.boundaries is not None:
        for name, _ in by_class(_boundaries(frame, marks)):
            if name != PLAIN:
                colour, marker = CLASSES[name]
                yield (
                    Line2D([], [], ls="", marker=marker, ms=3, mew=0, color=colour),
                    f"{name} boundary",
                )
    if marks.domains is not None:
        yield Line2D([], [], **heatmaps.DOMAIN_LINE), "domain"
    if _shows_limit(frame, marks):
        yield Line2D([], [], **heatmaps.LIMIT_LINE), "limit of the search"
    for number, title in enumerate(maps if len(maps) > 1 else ()):
        line = Line2D([], [], color=strips.LINES[number % len(strips.LINES)], linewidth=0.8)
        yield line, f"insulation: {title}"
    if any(np.isnan(panel.matrix).any() for panel in panels):
        yield Patch(color=heatmaps.NO_DATA), "masked or out of range"
