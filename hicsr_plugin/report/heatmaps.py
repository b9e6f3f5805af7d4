"""Draw a matrix on matplotlib's axes, as a square or a triangle, with loops and domains on it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, LogNorm, Normalize
from matplotlib.image import AxesImage
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Affine2D

from hicsr_plugin.report.charts import BLUE
from hicsr_plugin.report.matrices import Frame, midpoints

# No colour scale holds this blue-grey, so missing data cannot be taken for few contacts.
NO_DATA = "#d3d7dc"
READS = LinearSegmentedColormap.from_list(
    "reads", ["#ffffff", "#fff0b8", "#fdc070", "#f4783c", "#cf2427", "#75061f", "#240008"]
).with_extremes(bad=NO_DATA)
RATIOS = colormaps["RdBu_r"].with_extremes(bad=NO_DATA)
CALLS = LinearSegmentedColormap.from_list("calls", ["#ffffff", BLUE]).with_extremes(bad=NO_DATA)
# Classes differ in shape as well as in colour, for grey print and for colour-blind readers.
PLAIN = ""
CLASSES = {
    PLAIN: (BLUE, "o"),
    "stronger": ("#008a3e", "o"),
    "weaker": ("#8a2be2", "s"),
    "unchanged": ("#000000", "D"),
    "undecided": ("#6f7780", "p"),
}
# A pale edge sets a ring off from the dark pixels near the diagonal.
HALO = withStroke(linewidth=1.4, foreground="white", alpha=0.75)
DOMAIN_LINE: dict[str, Any] = {"color": "#20303f", "linewidth": 0.5}
LIMIT_LINE: dict[str, Any] = {"color": "#5a6470", "linewidth": 0.5, "linestyle": (0, (4, 3))}


@dataclass(frozen=True)
class MapAxes:
    """Axes that show a frame in bp. In a triangle, a pixel's height is its distance."""

    axes: Axes
    frame: Frame
    is_triangle: bool = False

    @property
    def _placement(self) -> Affine2D:
        """Takes a pixel's second and first positions to its place on the axes."""
        return Affine2D.from_values(0.5, 1, 0.5, -1, 0, 0) if self.is_triangle else Affine2D()

    def matrix(
        self, matrix: np.ndarray, colours: Colormap, norm: Normalize, height: float | None = None
    ) -> AxesImage:
        """Draw a symmetric matrix. A triangle is cut off at a distance of ``height`` bp."""
        axes, start, end = self.axes, self.frame.start, self.frame.end
        # On a logarithmic scale, zero would otherwise take the colour of missing data.
        values = np.maximum(matrix, norm.vmin or 0) if isinstance(norm, LogNorm) else matrix
        image = axes.imshow(
            values,
            colours,
            norm,
            aspect="auto",
            extent=(start, end, end, start),
            interpolation="nearest" if self.is_triangle else "none",
            interpolation_stage="rgba",
            transform=self._placement + axes.transData,
        )
        axes.set_xlim(start, end)
        axes.set_ylim((0, height or end - start) if self.is_triangle else (end, start))
        if self.is_triangle:
            axes.spines[["top", "right"]].set_visible(False)
        return image

    def loops(self, loops: pd.DataFrame) -> None:
        """Ring each loop above the diagonal, in the style of its ``change`` if it has one."""
        box, frame = self.axes.get_position(), self.frame
        points_per_bp = 72 * box.width * self.axes.figure.bbox.width / self.axes.figure.dpi
        points_per_bp /= frame.end - frame.start
        for name, rows in by_class(midpoints(frame, loops)):
            colour, marker = CLASSES[name]
            # A ring leaves the loop's own pixels clear.
            sizes = np.maximum(rows["end1"] - rows["start1"], frame.pixel_size) * points_per_bp
            sizes = np.clip(3.5 * sizes, 4.5, 14) * (0.8 if marker == "D" else 1)
            x, y = self._placement.transform(rows[["right", "left"]].to_numpy()).T
            self.axes.scatter(
                x,
                y,
                sizes**2,
                "none",
                marker=marker,
                edgecolors=colour,
                lw=0.7,
                path_effects=[HALO],
            )

    def domains(self, domains: pd.DataFrame) -> None:
        """Outline domains: below the diagonal of a square, where no loop is ringed."""
        rows = self.frame.on_chromosome(domains)
        rows = rows[(rows["end"] > self.frame.start) & (rows["start"] < self.frame.end)]
        for start, end in rows[["start", "end"]].to_numpy():
            corner = (end, start) if self.is_triangle else (start, end)
            self._line([(start, start), corner, (end, end)], DOMAIN_LINE)

    def limit(self, distance: float) -> None:
        """Draw a dashed line at a distance from the diagonal."""
        start, end = self.frame.start, self.frame.end
        self._line([(start + distance, start), (end, end - distance)], LIMIT_LINE)

    def _line(self, points: list[tuple[float, float]], style: dict[str, Any]) -> None:
        self.axes.plot(*self._placement.transform(points).T, scalex=False, scaley=False, **style)


def by_class(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Split rows by their ``change``, in the order of `CLASSES`. Without it they are `PLAIN`."""
    names = rows["change"] if "change" in rows else pd.Series(PLAIN, rows.index)
    if unknown := set(names) - set(CLASSES):
        raise ValueError(f"no style for the classes {sorted(unknown)}")
    return [(name, rows[names == name]) for name in CLASSES if (names == name).any()]


def shared_scale(matrices: Iterable[np.ndarray]) -> LogNorm:
    """Return one logarithmic colour scale for all these matrices."""
    values = np.concatenate([matrix[matrix > 0] for matrix in matrices])
    faintest, darkest = np.quantile(values, [0.05, 0.99]) if len(values) else (1, 1)
    # The scale starts below the faintest pixels, so that a single read shows.
    return LogNorm(min(faintest / 1.5, darkest / 10), darkest, clip=True)
