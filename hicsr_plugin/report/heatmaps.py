"""Draw maps of one region side by side, with loops marked."""

from collections.abc import Mapping

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure


def compare_maps(
    matrices: Mapping[str, np.ndarray], start: int, bin_size: int, loops: Mapping[str, np.ndarray]
) -> Figure:
    """Draw square matrices that begin at ``start`` bp on one colour scale, under their titles.

    ``loops`` gives, for some of the titles, pairs of positions in bp to ring above the diagonal.
    """
    figure = Figure(figsize=(4.2 * len(matrices) + 0.8, 4.4), layout="constrained")
    axes = figure.subplots(1, len(matrices), sharey=True, squeeze=False)[0]
    values = np.concatenate([matrix[matrix > 0] for matrix in matrices.values()])
    faintest, darkest = np.quantile(values, [0.1, 0.985])
    norm = LogNorm(faintest, darkest, clip=True)
    for axis, (title, matrix) in zip(axes, matrices.items(), strict=True):
        left, right = start / 1e6, (start + len(matrix) * bin_size) / 1e6
        extent = (left, right, right, left)
        image = axis.imshow(matrix, "afmhot_r", norm, extent=extent, interpolation="none")
        if title in loops:
            rows, columns = loops[title].T / 1e6
            axis.scatter(
                columns, rows, s=110, facecolors="none", edgecolors="#0050e0", linewidths=1.1
            )
        axis.set(title=title, xlabel="Mb", xlim=extent[:2], ylim=extent[2:])
    figure.colorbar(image, ax=axes, label="reads per pixel", shrink=0.8)
    return figure
