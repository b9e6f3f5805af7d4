"""Choose the tiles of a map that the mixture's parameters are fitted to."""

from collections.abc import Mapping

import numpy as np

from hicsr_plugin.maps.expected import Expected
from hicsr_plugin.maps.stretch import Stretch

SIDE = 32
# What a tile costs however little it holds, in pixels.
OVERHEAD = 130
BISECTIONS = 60


def choose_tiles(
    spans: Mapping[Stretch, Expected], distances: range, pixels: int
) -> dict[Stretch, list[int]]:
    """Return runs of rows, each with the first distances of its tiles: about ``pixels`` in all.

    Nearly empty pixels say nothing of the parameters, and most pixels of a map are such. So a tile
    whose mean expected count is ``m`` is taken with a chance proportional to ``m / (1 + m)``, at
    even steps through the map. Its own counts, and the order of chromosomes, play no part.
    """
    ordered = sorted(spans, key=lambda span: span.chromosome.name)
    tables = [_tiles(span, spans[span], distances) for span in ordered]
    owners = np.repeat(np.arange(len(ordered)), [table.shape[1] for table in tables])
    table = np.hstack(tables)
    order = np.argsort(table[1], kind="stable")
    starts, first_distances, sizes, means = table[:, order]
    low, high = -20.0, 100.0
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        chances = np.minimum(np.exp(middle) * means / (1 + means), 1)
        low, high = (low, middle) if chances @ (sizes + OVERHEAD) > pixels else (middle, high)
    chosen: dict[Stretch, list[int]] = {}
    for index in np.flatnonzero(np.diff(np.floor(np.r_[0, chances.cumsum()] + 0.5))):
        span, start = ordered[owners[order[index]]], int(starts[index])
        rows = Stretch(span.chromosome, start, min(start + SIDE, span.stop))
        chosen.setdefault(rows, []).append(int(first_distances[index]))
    return chosen


def _tiles(span: Stretch, expected: Expected, distances: range) -> np.ndarray:
    """Return each tile's first row and distance, and roughly its pixels and their mean."""
    coverage = expected.coverage[: span.stop].astype(float)
    covered = np.flatnonzero(coverage[span.start :]) + span.start
    if len(covered) == 0:
        return np.zeros((4, 0))
    rows = np.arange(covered[0], covered[-1] + 1, SIDE)[:, None]
    firsts = np.arange(distances.start, min(distances.stop, int(np.ptp(covered)) + 1), SIDE)
    widths = np.minimum(distances.stop - firsts, SIDE)
    heights = np.minimum(covered[-1] + 1 - rows, SIDE)

    def total(values: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
        sums = np.r_[0, np.cumsum(values)]
        return sums.take(start + length, mode="clip") - sums.take(start, mode="clip")

    sizes, reads = (
        total(bins, rows, heights)
        * total(bins, rows + firsts, heights + widths)
        / (heights + widths)
        * total(diagonals, firsts, widths)
        for bins, diagonals in (
            (coverage > 0, expected.decay > 0),
            (coverage, expected.decay.astype(float)),
        )
    )
    keep = (sizes > 0) & (reads > 0)
    places = (part[keep] for part in np.broadcast_arrays(rows, firsts))
    return np.array([*places, sizes[keep], reads[keep] / sizes[keep]])
