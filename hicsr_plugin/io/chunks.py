"""Read a cooler's columns faster than HDF5 does, and on several threads at once."""

import h5py
import numpy as np
from h5py._objects import phil
from isal import isal_zlib

from hicsr_plugin import _pixels

# The filters that cooler writes by default.
USUAL_FILTERS = [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]


def read_column(column: h5py.Dataset, start: int, stop: int) -> np.ndarray:
    """Return ``column[start:stop]``. HDF5 itself reads whatever is not stored as cooler does it."""
    layout, dtype, stop = column.id.get_create_plist(), column.dtype, min(stop, len(column))
    filters = [layout.get_filter(index)[0] for index in range(layout.get_nfilters())]
    is_plain = dtype.kind in "iuf" and dtype.itemsize in (4, 8) and column.ndim == 1
    if filters != USUAL_FILTERS or not is_plain or start >= stop:
        return column[start:stop]
    (length,) = column.chunks
    firsts = range(start - start % length, stop, length)
    chunks = np.empty((len(firsts), length), dtype)
    for first, chunk in zip(firsts, chunks, strict=True):
        # h5py takes its lock for every other call. Without it, a writing thread crashes HDF5.
        with phil:
            skipped_filters, packed = column.id.read_direct_chunk((first,))
        if skipped_filters:
            return column[start:stop]
        try:
            _pixels.unshuffle(isal_zlib.decompress(packed, bufsize=chunk.nbytes), chunk)
        except isal_zlib.error as error:  # type: ignore[misc]
            raise OSError(f"a chunk of {column.name} cannot be decompressed") from error
    return chunks.ravel()[start - firsts.start : stop - firsts.start]
