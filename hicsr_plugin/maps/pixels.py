"""Turn bands into sorted runs of a cooler's pixel table."""

import numpy as np
from scipy.sparse import csr_array

from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.band import entries
from hicsr_plugin.maps.formats.store import OBSERVED_COLUMN, row_indices
from hicsr_plugin.maps.source import ESTIMATE_DTYPE

Pixels = dict[str, np.ndarray]


def band_pixels(band: np.ndarray, first: int) -> Pixels:
    """Return the non-zero pixels of a band whose first row is the genome's bin ``first``."""
    rows, distances, values = entries(band)
    return {"bin1_id": rows + first, "bin2_id": rows + first + distances, "count": values}


def overlay(observed: csr_array, first: int, rates: np.ndarray) -> Pixels:
    """Return rows of an enhanced map: ``rates`` where positive, and the observed count elsewhere.

    ``rates`` is the band of the same rows as ``observed``.
    """
    n_rows, width = rates.shape
    rows = row_indices(observed, 0)
    distances = observed.indices - first - rows
    replaced = distances < width
    reads = np.zeros(rates.shape, observed.dtype)
    reads[rows[replaced], distances[replaced]] = observed.data[replaced]
    rates = np.where(rates > 0, rates, reads.astype(rates.dtype))

    # In each row, the band's pixels all come before those that lie beyond it.
    estimated = rates > 0
    lengths = np.c_[estimated.sum(axis=1), np.bincount(rows[~replaced], minlength=n_rows)]
    is_estimate = np.repeat(np.tile([True, False], n_rows), lengths.ravel())
    passing = np.flatnonzero(~is_estimate)

    def merge(band: np.ndarray, rest: np.ndarray) -> np.ndarray:
        column = np.empty(len(is_estimate), band.dtype)
        column[is_estimate], column[passing] = band[estimated], rest[~replaced]
        return column

    bins = np.arange(first, first + n_rows)
    return {
        "bin1_id": np.repeat(bins, lengths.sum(axis=1)),
        "bin2_id": merge(bins[:, None] + np.arange(width), observed.indices),
        "count": merge(rates, observed.data),
        OBSERVED_COLUMN: merge(reads, observed.data),
    }


def whole_counts(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Round each count up or down at random, so that its mean is kept, and drop empty pixels.

    Rounding to the nearest would erase every rate below one half, which is most of a shallow map.
    """
    counts = np.floor(pixels["count"] + rng.random(len(pixels["count"])))
    if counts.max(initial=0) > np.iinfo(np.int32).max:
        raise InputError(
            f"a count of {counts.max():.3g} is too large to store whole; lower the scale"
        )
    keep = (counts > 0) | (pixels[OBSERVED_COLUMN] > 0)
    return {
        name: column[keep]
        for name, column in (pixels | {"count": counts.astype(ESTIMATE_DTYPE)}).items()
    }
