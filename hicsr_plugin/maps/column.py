"""Append to a column of an HDF5 table, several times faster than HDF5's own filters allow."""

import h5py
import numpy as np
from h5py._objects import phil
from isal import isal_zlib
from numpy.typing import DTypeLike

from hicsr_plugin import _pixels
from hicsr_plugin.errors import InputError

# gzip is the only filter that every reader of coolers has.
STORAGE = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
CHUNK = 2**14


class Column:
    """Shuffles and compresses each chunk itself, without the GIL or HDF5's lock."""

    def __init__(self, table: h5py.Group, name: str, dtype: DTypeLike) -> None:
        """Start an empty column."""
        self._dataset = table.create_dataset(
            name, (0,), dtype, chunks=(CHUNK,), maxshape=(None,), **STORAGE
        )
        self._chunk, self._size = np.zeros(CHUNK, dtype), 0

    def extend(self, values: np.ndarray) -> None:
        """Append values, of which the last may wait for `flush`."""
        dtype = self._chunk.dtype
        may_wrap = dtype.kind != "f" and not np.can_cast(values.dtype, dtype)
        if may_wrap and values.max(initial=0) > np.iinfo(dtype).max:
            raise InputError(f"a count of {values.max():.3g} is too large to store")
        self._dataset.resize((self._size + len(values),))
        while len(values):
            filled = self._size % CHUNK
            taken, values = values[: CHUNK - filled], values[CHUNK - filled :]
            self._chunk[filled : filled + len(taken)] = taken
            self._size += len(taken)
            if self._size % CHUNK == 0:
                self._write(self._size - CHUNK)

    def flush(self) -> None:
        """Write the last chunk, if it is not full."""
        if filled := self._size % CHUNK:
            self._chunk[filled:] = 0
            self._write(self._size - filled)

    def _write(self, start: int) -> None:
        packed = isal_zlib.compress(_pixels.shuffled(self._chunk).data, 1)
        # h5py takes its lock for every other call. Without it, a reading thread crashes HDF5.
        with phil:
            self._dataset.id.write_direct_chunk((start,), packed)
