"""A view of a map that keeps a random share of the reads near the diagonal."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from hicsr_plugin.core.band import entries
from hicsr_plugin.core.genome import plain_name
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.merged import MergedStore
from hicsr_plugin.io.store import Run


class _ThinnedStore(MergedStore):
    """Every request is served from the same runs, so a pixel always keeps the same reads."""

    def __init__(self, source: ContactMap, share: float, width: int, seed: int) -> None:
        super().__init__(source.bins, [])
        self._source, self._share, self._width, self._seed = source, share, width, seed

    def runs(self, start: int, stop: int, width: int | None) -> Iterator[Run]:
        return super().runs(start, stop, self._width)

    def read(self, column: str, start: int, stop: int, width: int | None) -> csr_array:
        number, offset, _ = self._chromosome_at(start)
        chromosome, first = self._source.chromosomes[number], start - offset
        band = self._source.reads(chromosome, first, stop - offset, self._width)
        rows, distances, reads = entries(band)
        seed = [self._seed, first, *plain_name(chromosome.name).encode()]
        kept = np.random.default_rng(seed).binomial(reads, self._share)
        pointers = rows.searchsorted(np.arange(len(band) + 1))
        return csr_array((kept, start + rows + distances, pointers), (len(band), len(self.bins)))


def thinned(source: ContactMap, share: float, width: int, seed: int) -> ContactMap:
    """Keep each read of a band of ``width`` diagonals with the chance ``share``, and no others."""
    store = _ThinnedStore(source, share, width, seed)
    return source.view_of(store, source.bin_size, 1).holding(width)
