"""Balance a map while it streams past, with the filters that `cooler balance` has by default."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hicsr_plugin.maps.expected import IGNORED_DIAGONALS
from hicsr_plugin.maps.pixels import Pixels

MIN_NNZ = 10
MAD_MAX = 5
TOLERANCE = 1e-7
MAX_ITERATIONS = 200


class Balancer:
    """Collect runs of pixels in a scratch file, then find weights that equalise all bins' sums.

    cooler's own balancing decompresses the map at each step, and needs hundreds of steps when
    most of the weight lies near the diagonal, as in an enhanced map.
    """

    def __init__(self, chromosome_of_bin: np.ndarray, scratch: IO[bytes]) -> None:
        """Start on a map of these bins, with an empty binary file to spool it to."""
        self._chromosome_of_bin, self._scratch = chromosome_of_bin, scratch
        self._n_bins = len(chromosome_of_bin)
        self._first_rows: list[int] = []
        self._nonzeros = np.zeros(self._n_bins, int)

    def add(self, pixels: Pixels) -> Pixels:
        """Take note of a sorted run of pixels, and hand it on."""
        keep = (pixels["bin2_id"] - pixels["bin1_id"] >= IGNORED_DIAGONALS) & (pixels["count"] > 0)
        rows, columns = pixels["bin1_id"][keep], pixels["bin2_id"][keep]
        if len(rows) == 0:
            return pixels
        pointers = np.searchsorted(rows, np.arange(rows[0], rows[-1] + 2))
        self._nonzeros[rows[0] : rows[-1] + 1] += np.diff(pointers)
        self._nonzeros += np.bincount(columns, minlength=self._n_bins)
        self._first_rows.append(int(rows[0]))
        for values, dtype in ((pixels["count"][keep], "f4"), (columns, "i4"), (pointers, "i4")):
            np.save(self._scratch, values.astype(dtype, copy=False))
        return pixels

    def weights(self) -> tuple[np.ndarray, dict[str, Any]]:
        """Return the weights, NaN for masked bins, and the attributes that describe them.

        They have mean 1, which keeps balanced values on the scale of counts. HiCExplorer needs
        that, and cooltools works at any scale.
        """
        weights = (self._nonzeros >= MIN_NNZ).astype(float)
        weights[self._is_outlier(weights * self._times(weights))] = 0
        variance, scale = 0.0, 1.0
        for _ in range(MAX_ITERATIONS):
            sums = weights * self._times(weights)
            live = sums > 0
            weights[~live] = 0
            if not live.any():
                break
            scale = sums[live].mean() / weights[live].mean() ** 2
            relative = sums[live] / sums[live].mean()
            variance = relative.var()
            if variance < TOLERANCE:
                break
            # A full step makes whole regions overshoot together, and ring for a long time.
            weights[live] /= relative ** (2 / 3)
            weights /= weights[live].mean()
        weights[weights == 0] = np.nan
        attributes = {
            "converged": bool(variance < TOLERANCE),
            "var": variance,
            "tol": TOLERANCE,
            "scale": scale,
            "min_nnz": MIN_NNZ,
            "min_count": 0,
            "mad_max": MAD_MAX,
            "ignore_diags": IGNORED_DIAGONALS,
            "cis_only": False,
            "divisive_weights": False,
        }
        return weights, attributes

    def _blocks(self) -> Iterator[tuple[slice, csr_array]]:
        self._scratch.seek(0)
        for first in self._first_rows:
            counts, columns, pointers = (np.load(self._scratch) for _ in range(3))
            n_rows = len(pointers) - 1
            block = csr_array((counts, columns, pointers), shape=(n_rows, self._n_bins))
            yield slice(first, first + n_rows), block

    def _times(self, vector: np.ndarray) -> np.ndarray:
        """Multiply the symmetric matrix by a vector."""
        result, vector = np.zeros(self._n_bins), vector.astype(np.float32)
        for rows, block in self._blocks():
            result[rows] += block @ vector
            result += block.T @ vector[rows]
        return result

    def _is_outlier(self, sums: np.ndarray) -> np.ndarray:
        """Flag bins whose log sum is `MAD_MAX` deviations below their chromosome's median."""
        if not sums.any():
            return sums == 0
        logs = np.log(np.where(sums > 0, sums, np.nan))
        logs -= pd.Series(logs).groupby(self._chromosome_of_bin).transform("median").to_numpy()
        centre = np.nanmedian(logs)
        # In a very even map the deviation is tiny, and would mask good bins such as the ends.
        allowed = max(MAD_MAX * np.nanmedian(np.abs(logs - centre)), np.log(2))
        return ~(logs >= centre - allowed)
