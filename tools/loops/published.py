"""The real training maps, each with the published loops that lie in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hicsr_plugin.core.band import coarsen, crop, flip, second_bins
from hicsr_plugin.io.contact_map import ContactMap

# The network is trained on bands of this many diagonals.
WIDTH = 256
# This chromosome, and every third block of a map that is cut into blocks, is kept out of training.
HELD_OUT_CHROMOSOME, HELD_OUT_BLOCKS = "chr17", 3
NO_LOOPS = np.zeros((0, 2))


class Source(NamedTuple):
    """A map in the folder ``train``, and the lists in the folder ``loops`` that describe it."""

    name: str
    loops: str | None
    """The HiCCUPS loops of its cell type, or None for cells that have no loops."""
    other_assays: Sequence[str]
    listed: float
    """The share of its plain loops that the first list is taken to hold."""
    weight: float
    """How often it is drawn for training."""


GM12878 = "GM12878_HiCCUPS", ("GM12878_RAD21_ChIAPET", "GM12878_SMC1_HiChIP"), 0.85
K562 = "K562_HiCCUPS", ("K562_CTCF_ChIAPET",), 0.75
SOURCES = (
    Source("GM12878_chr15_TADblocks_5kb", *GM12878, 2.5),
    Source("GM12878_chr1_TADblocks_10kb", *GM12878, 0.5),
    Source("K562_chr1_TADblocks_10kb", *K562, 0.5),
    Source("GM12878_chr20_25kb", *GM12878, 1.0),
    Source("GM12878_chr20_25kb.other_libraries", *GM12878, 1.2),
    Source("IMR90_chr16-18_25kb", "IMR90_HiCCUPS", (), 0.8, 3.0),
    Source("K562_chr16-18_25kb", *K562, 2.2),
    Source("NHEK_chr14-18_25kb", "NHEK_HiCCUPS", (), 0.55, 2.0),
    Source("bsubtilis_10kb", None, (), 1, 0.15),
    Source("ecoli_10kb", None, (), 1, 0.15),
    Source("yeast_G1_2kb", None, (), 1, 0.2),
)


@dataclass(frozen=True)
class Piece:
    """A band of counts as a chromosome of its own. Places are pairs of bins, with fractions."""

    counts: np.ndarray
    bin_size: int
    loops: np.ndarray
    doubtful: np.ndarray
    """Places at which there may or may not be a loop."""
    junctions: np.ndarray

    def cropped(self, start: int, stop: int) -> "Piece":
        """Keep these bins."""
        counts = crop(self.counts, start, stop)
        return self._moved(counts, [places - start for places in self._places])

    def flipped(self) -> "Piece":
        """Reverse the order of the bins."""
        n_bins = len(self.counts)
        return self._moved(flip(self.counts), [n_bins - one[:, ::-1] for one in self._places])

    def coarsened(self, factor: int) -> "Piece":
        """Merge bins, and keep the diagonals that are whole."""
        width = self.counts.shape[1]
        counts = coarsen(self.counts, factor, width)
        held = np.flatnonzero(self.counts.any(axis=0)).max(initial=0) + 1
        if held < len(self.counts) - 1:
            counts[:, held // factor :] = 0
        piece = self._moved(counts, [places / factor for places in self._places])
        return replace(piece, bin_size=self.bin_size * factor)

    def with_counts(self, counts: np.ndarray) -> "Piece":
        """Take other counts, without those that lie past the last bin."""
        return replace(self, counts=counts * (second_bins(*counts.shape) < len(counts)))

    @property
    def _places(self) -> list[np.ndarray]:
        return [self.loops, self.doubtful, self.junctions]

    def _moved(self, counts: np.ndarray, places: list[np.ndarray]) -> "Piece":
        inside = (one[(one[:, 0] >= 0) & (one[:, 1] < len(counts))] for one in places)
        return Piece(counts, self.bin_size, *inside)


@cache
def read_pieces(folder: Path, source: Source, held_out: bool) -> list[Piece]:
    """Read the chromosomes of a map that are for training, or those that are kept out of it."""
    contacts, pieces = ContactMap(folder / "train" / f"{source.name}.cool"), []
    for number, chromosome in enumerate(contacts.chromosomes):
        name, first_bp = chromosome.name, 0
        is_held_out = name == HELD_OUT_CHROMOSOME
        if is_cut_into_blocks(source):
            name, first_bp = name.split("_")[0], int(name.split("_")[1])
            is_held_out = number % HELD_OUT_BLOCKS == 0
        counts = contacts.reads(chromosome, 0, chromosome.n_bins, WIDTH)
        if is_held_out != held_out or not counts.any():
            continue
        loops, doubtful = (
            (np.vstack([NO_LOOPS, *(_midpoints(folder, one, name) for one in lists)]) - first_bp)
            / contacts.bin_size
            for lists in ([source.loops] if source.loops else [], source.other_assays)
        )
        piece = Piece(counts, contacts.bin_size, loops, doubtful, NO_LOOPS)
        first, last = np.flatnonzero(counts.any(axis=1))[[0, -1]]
        pieces.append(piece.cropped(first, last + 1))
    return pieces


def is_cut_into_blocks(source: Source) -> bool:
    """Return whether each contig is one domain, named by its place on a chromosome."""
    return "TADblocks" in source.name


@cache
def _midpoints(folder: Path, name: str, chromosome: str) -> np.ndarray:
    table = pd.read_table(folder / "loops" / f"{name}_hg19.bedpe", header=None, comment="#")
    table = table[(table[0] == chromosome) & (table[3] == chromosome)]
    return np.sort(table[[1, 4]].to_numpy(float) + table[[2, 5]].to_numpy(float), axis=1) / 2
