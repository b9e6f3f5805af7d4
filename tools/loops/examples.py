"""Training examples for the loop network: real and simulated maps, with a label for each pixel."""

from enum import IntFlag
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hicsr_plugin.call.evidence import Inputs
from hicsr_plugin.core.background import fit_duplication, local_background
from hicsr_plugin.core.band import second_bins, window
from hicsr_plugin.core.expected import Tally, fit_band, fit_expected
from hicsr_plugin.core.limits import SHORTEST_LOOP
from hicsr_plugin.core.outliers import RING, split_outliers
from hicsr_plugin.simulate.chromosome import log_uniform
from tools.loops.degraded import degraded
from tools.loops.published import SOURCES, WIDTH, Piece, is_cut_into_blocks, read_pieces
from tools.loops.simulated import draw_simulated

N_ROWS = 768
# The empty rows between two contigs of one example.
GAP = 8
# A block of a real map is one domain, so it says nothing of loops this near its edges.
BLOCK_EDGE = 2


class Label(IntFlag):
    """What is known of a pixel. The first three are the network's outputs."""

    CENTRE = 1
    NEAR = 2
    JUNCTION = 4
    DOUBTFUL = 8
    UNKNOWN = 16


class Example(NamedTuple):
    """`N_ROWS` rows of inputs and of `Label` flags, and the share of loops that the labels hold."""

    inputs: Inputs
    labels: np.ndarray
    listed: np.float32


def draw_example(folder: Path, real_share: float, number: int) -> Example:
    """Draw a real or a simulated map, and spoil it as files are spoilt.

    The same number always gives the same example. ``real_share`` is the chance of a real one.
    """
    rng = np.random.default_rng([number, N_ROWS])
    if rng.random() < real_share:
        weights = np.array([source.weight for source in SOURCES])
        source = SOURCES[rng.choice(len(SOURCES), p=weights / weights.sum())]
        pieces = degraded(_fill_rows(read_pieces(folder, source, False), rng), rng)
        listed, edge = source.listed, BLOCK_EDGE * is_cut_into_blocks(source)
    else:
        pieces, listed, edge = _cut_up(draw_simulated(N_ROWS, rng), rng), 1, 0
    pieces = _spoilt([piece.flipped() for piece in pieces] if number % 2 else pieces, rng)
    inputs = _joined_inputs(pieces)
    labels = _joined([_labels(piece, edge) for piece in pieces])
    labels[inputs.expected == 0] = Label.UNKNOWN
    # Half precision halves the memory and the traffic between processes.
    counts, expected = (band.clip(0, 6e4).astype(np.float16) for band in inputs[:2])
    return Example(Inputs(counts, expected, *inputs[2:]), labels, np.float32(listed))


def _fill_rows(chromosomes: list[Piece], rng: np.random.Generator) -> list[Piece]:
    """Choose enough of a map to fill the rows, in its own bins or in coarser ones."""
    size = chromosomes[0].bin_size
    factors = {5000: [1, 1, 1, 2, 2, 2, 3, 4, 5], 10_000: [1, 1, 1, 2], 25_000: [1] * 7 + [2]}.get(
        size, [1]
    )
    factor, room, pieces = int(rng.choice(factors)), N_ROWS, []
    lengths = np.array([len(piece.counts) for piece in chromosomes])
    while room > 30:
        whole = chromosomes[rng.choice(len(lengths), p=lengths / lengths.sum())]
        # Starts are drawn past both ends, so that the ends are used as often as the middle.
        spare = len(whole.counts) - room * factor
        start = max(min(int(rng.integers(-room // 2, max(spare, 0) + room // 2)), spare), 0)
        start += int(rng.integers(factor))
        piece = whole.cropped(start, start + room * factor)
        pieces.append(piece.coarsened(factor) if factor > 1 else piece)
        room -= len(pieces[-1].counts) + GAP
    return pieces


def _cut_up(piece: Piece, rng: np.random.Generator) -> list[Piece]:
    """Cut some simulated chromosomes into short contigs."""
    if rng.random() > 0.1:
        return [piece]
    length = round(log_uniform(rng, 12, 250))
    starts = range(0, N_ROWS - length + 1, length + GAP)
    return [piece.cropped(start, start + length) for start in starts]


def _spoilt(pieces: list[Piece], rng: np.random.Generator) -> list[Piece]:
    """Give some maps bright pixels, no first diagonals, or no pixels beyond some distance."""
    kept = np.ones(WIDTH, bool)
    if rng.random() < 0.08:
        kept[: rng.integers(3, 9)] = False
    if rng.random() < 0.25:
        kept[round(log_uniform(rng, 30, WIDTH)) :] = False
    bright = 2e-4 * (rng.random() < 0.15)
    results = []
    for piece in pieces:
        counts = piece.counts * kept
        places = rng.integers(counts.size, size=rng.poisson(bright * counts.size))
        counts.flat[places] *= np.exp(rng.uniform(1, 5, len(places))).astype(int)
        padded = np.pad(counts, ((RING, RING), (0, 2 * RING)))
        results.append(piece.with_counts(split_outliers(padded)[0]))
    return results


def _joined_inputs(pieces: list[Piece]) -> Inputs:
    """Fit the expected model and the duplication as a search does, and lay the pieces in a row."""
    if len(pieces) == 1:
        models = [fit_band(pieces[0].counts)]
    else:
        tallies = [Tally.empty(len(piece.counts), WIDTH) for piece in pieces]
        for tally, piece in zip(tallies, pieces, strict=True):
            tally.add(Tally.of(piece.counts), 0)
        models = fit_expected(tallies)
    parts = [
        Inputs.of(piece.counts, model, 1, piece.bin_size)
        for piece, model in zip(pieces, models, strict=True)
    ]
    counts, expected, coverage = (_joined([part[k] for part in parts]) for k in range(3))
    unit = fit_duplication([local_background(counts[128:512], expected[128:512])]).overall
    return Inputs(counts / unit, expected / unit, coverage, parts[0].bin_size)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return window(np.concatenate([window(one, 0, len(one) + GAP) for one in parts]), 0, N_ROWS)


def _labels(piece: Piece, edge: int) -> np.ndarray:
    labels = np.zeros(piece.counts.shape, np.uint8)
    for places, reach, label in (
        (piece.loops, 0, Label.CENTRE),
        (piece.loops, 1, Label.NEAR),
        (piece.junctions, 2, Label.JUNCTION),
        (piece.doubtful, 1, Label.DOUBTFUL),
    ):
        steps = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
        rows, columns = (places.astype(int)[:, None] + steps).reshape(-1, 2).T
        distances = columns - rows
        inside = (rows >= 0) & (rows < len(labels)) & (distances >= 0) & (distances < WIDTH)
        labels[rows[inside], distances[inside]] |= np.uint8(label)
    labels[:edge] = labels[:, : SHORTEST_LOOP - 2] = Label.UNKNOWN
    labels[second_bins(len(labels), WIDTH) >= len(labels) - edge] = Label.UNKNOWN
    return labels
