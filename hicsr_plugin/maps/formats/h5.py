"""HiCExplorer's .h5 files, through hicmatrix."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hicsr_plugin.errors import InputError
from hicsr_plugin.imports import import_quietly
from hicsr_plugin.maps.formats.store import Store


def is_hicexplorer(file: h5py.File) -> bool:
    """Judge by the groups, whatever the file is named."""
    return "matrix" in file and "intervals" in file


class H5Store(Store):
    """Holds the whole matrix in memory, as HiCExplorer does."""

    row_offsets: np.ndarray

    def __init__(self, path: Path) -> None:
        """Load the file."""
        self._path = path.absolute()
        handler = import_quietly("hicmatrix.lib").MatrixFileHandler("h5", str(path))
        matrix, intervals, *_ = handler.load()
        self._matrix = csr_array(matrix)
        self.row_offsets, self.columns = self._matrix.indptr.astype(int), {"count": matrix.dtype}
        self.bins = pd.DataFrame([row[:3] for row in intervals], columns=["chrom", "start", "end"])
        codes, names = pd.factorize(self.bins["chrom"].map(str))
        if (codes[1:] < codes[:-1]).any():
            raise InputError(f"{path} does not keep each chromosome's bins together")
        self.bins["chrom"] = pd.Categorical.from_codes(codes, names)

    def __reduce__(self) -> tuple[Any, ...]:
        """Load the file again in another process."""
        return H5Store, (self._path,)

    def read(self, column: str, start: int, stop: int, width: int | None) -> csr_array:
        """Copy whole rows."""
        return self._matrix[start:stop]
