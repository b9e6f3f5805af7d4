"""Turn bands into sorted runs of a cooler's pixel table."""

import numpy as np

from hicsr_plugin import _pixels
from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.band import entries
from hicsr_plugin.maps.formats.store import OBSERVED_COLUMN
from hicsr_plugin.maps.rows import Rows
from hicsr_plugin.maps.source import ESTIMATE_DTYPE

Pixels = dict[str, np.ndarray]


def band_pixels(band: np.ndarray, first: int) -> Pixels:
    """Return the non-zero pixels of a band whose first row is the genome's bin ``first``."""
    rows, distances, values = entries(band)
    return {"bin1_id": rows + first, "bin2_id": rows + first + distances, "count": values}


def overlay(observed: Rows, rates: np.ndarray) -> Pixels:
    """Return rows of an enhanced map: ``rates`` where positive, and the observed count elsewhere.

    ``rates`` is the band of the same rows as ``observed``.
    """
    columns = _pixels.overlay(*observed, np.ascontiguousarray(rates))
    return dict(zip(("bin1_id", "bin2_id", "count", OBSERVED_COLUMN), columns, strict=True))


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
