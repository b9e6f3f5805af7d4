"""A view of a map that keeps a random share of the reads near the diagonal."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.merged import MergedStore, Term
from hicsr_plugin.io.store import Run


class _ThinnedStore(MergedStore):
    """Every request is served from the same runs, so a pixel always keeps the same reads."""

    def __init__(self, source: ContactMap, share: float, width: int, seed: int) -> None:
        term = Term(source.rows, source.chromosomes, divisor=source.count_factor)
        super().__init__(source.bins, [term])
        self._share, self._width, self._seed = share, width, seed

    def runs(self, start: int, stop: int, width: int | None) -> Iterator[Run]:
        return super().runs(start, stop, self._width)

    def read(self, column: str, start: int, stop: int, width: int | None) -> csr_array:
        block = super().read(column, start, stop, width)
        block.data = np.random.default_rng([self._seed, start]).binomial(block.data, self._share)
        return block


def thinned(source: ContactMap, share: float, width: int, seed: int) -> ContactMap:
    """Keep each read with the chance ``share``. The view may be empty past ``width`` diagonals."""
    return source.view_of(_ThinnedStore(source, share, width, seed), source.bin_size, 1)
