"""Draw maps of one region side by side, with loops marked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from hicsr_plugin.report.charts import BLUE, styled


@dataclass(frozen=True)
class Frame:
    """The chromosome and the positions in bp that a square matrix spans."""

    chromosome: str
    start: int
    end: int


@styled
def compare_maps(
    frame: Frame,
    counts: Mapping[str, np.ndarray],
    loops: Mapping[str, np.ndarray],
    probabilities: Mapping[str, np.ndarray] | None = None,
    domains: Iterable[np.ndarray] = (),
) -> Figure:
    """Draw matrices of counts on one colour scale, then of probabilities, under their titles.

    ``loops`` gives, for some of the titles, pairs of positions in bp to ring above the diagonal.
    ``domains`` are starts and ends in bp, outlined below it in every panel.
    """
    values = np.concatenate([matrix[matrix > 0] for matrix in counts.values()])
    faintest, darkest = np.quantile(values, [0.1, 0.985]) if len(values) else (1, 1)
    # The scale starts below the faintest pixels, so that a single read shows.
    reads: Normalize = LogNorm(min(faintest / 2, darkest / 10), darkest, clip=True)
    groups = [(counts, "afmhot_r", reads, "reads per pixel")]
    groups += [(probabilities, "Greys", Normalize(0, 1), "probability")] if probabilities else []
    n_panels = len(counts) + len(probabilities or ())
    figure = Figure(figsize=(4.1 * n_panels + 0.9 * len(groups), 4.4), layout="constrained")
    axes = iter(figure.subplots(1, n_panels, sharey=True, squeeze=False)[0])
    unit, size = ("Mb", 1e6) if frame.end - frame.start >= 1e6 else ("kb", 1e3)
    left, right = frame.start / size, frame.end / size
    outlines = [domain / size for domain in domains]
    for matrices, colours, norm, label in groups:
        panels = [next(axes) for _ in matrices]
        for axis, (title, matrix) in zip(panels, matrices.items(), strict=True):
            image = axis.imshow(
                matrix, colours, norm, extent=(left, right, right, left), interpolation="none"
            )
            if title in loops:
                rows, columns = loops[title].T / size
                area = np.clip(20_000 / len(matrix), 12, 110)
                axis.scatter(columns, rows, area, "none", edgecolors=BLUE, linewidths=1)
            for start, end in outlines:
                axis.plot([start, start, end], [start, end, end], color=BLUE, linewidth=0.8)
            axis.set(title=title, xlim=(left, right), ylim=(right, left))
            axis.set_xlabel(f"{frame.chromosome} ({unit})")
            axis.ticklabel_format(useOffset=False)
            axis.locator_params(nbins=5)
        bar = figure.colorbar(image, ax=panels, label=label, shrink=0.8, format="{x:g}")
        bar.ax.yaxis.set_minor_formatter("")
    return figure
