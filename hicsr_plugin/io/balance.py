"""Balance a map while it streams past, with the filters that `cooler balance` has by default."""

from typing import IO, Any

import numpy as np
import pandas as pd

from hicsr_plugin import _pixels
from hicsr_plugin.core.band import Pixels
from hicsr_plugin.core.expected import IGNORED_DIAGONALS

# The first two are the defaults of `cooler balance`.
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
        self._runs: list[tuple[int, list[tuple[np.dtype, int]]]] = []
        self._nonzeros = np.zeros(self._n_bins, np.int64)

    def add(self, pixels: Pixels) -> None:
        """Take note of a sorted run of pixels."""
        if len(pixels["count"]):
            bins = [np.ascontiguousarray(pixels[name], "i4") for name in ("bin1_id", "bin2_id")]
            counts = np.ascontiguousarray(pixels["count"], "f4")
            arrays = _pixels.links(bins[0], bins[1], counts, IGNORED_DIAGONALS, self._nonzeros)
            self._runs.append((int(bins[0][0]), [(one.dtype, len(one)) for one in arrays]))
            self._scratch.writelines(one.data for one in arrays)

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
            # A full step makes whole regions overshoot together, and then oscillate.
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

    def _times(self, vector: np.ndarray) -> np.ndarray:
        """Multiply the symmetric matrix by a vector."""
        result, vector = np.zeros(self._n_bins), vector.astype(np.float32)
        self._scratch.seek(0)
        for first, shapes in self._runs:
            pointers, columns, counts = (np.fromfile(self._scratch, *shape) for shape in shapes)
            _pixels.add_product(pointers, columns, counts, first, vector, result)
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
