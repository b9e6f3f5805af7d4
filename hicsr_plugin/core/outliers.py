"""Find pixels with far too many reads, as collapsed repeats make them."""

import numpy as np

from hicsr_plugin.core.band import Entries, patches

# A pixel is compared with the ring of pixels this many bins away, so that a loop's own
# flanks do not count. Its reads beyond `FOLD` times the ring's largest count, plus `ALLOWANCE` for
# chance, are set aside.
RING = 3
FOLD, ALLOWANCE = 10, 30

NO_OUTLIERS = Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0, int))


def split_outliers(wide: np.ndarray) -> tuple[np.ndarray, Entries]:
    """Return a band without the excess reads of its outlier pixels, and those reads.

    ``wide`` has `RING` further rows at each end and twice as many diagonals, which are cut off.
    """
    band = wide[RING:-RING, : -2 * RING].copy()
    # Only pixels well above their diagonal's typical count are worth a look at their ring.
    full = np.flatnonzero(band.max(axis=0) > ALLOWANCE + FOLD)
    counts = band[:, full]
    typical = np.exp(np.log(np.maximum(counts, 1)).sum(axis=0) / np.count_nonzero(counts, axis=0))
    rows, columns = np.nonzero(counts > ALLOWANCE + FOLD * typical)
    if len(rows) == 0:
        return band, NO_OUTLIERS
    around = patches(wide, rows + RING, full[columns], RING)
    around[:, 1:-1, 1:-1] = 0
    allowed = ALLOWANCE + FOLD * around.max(axis=(1, 2)).astype(np.int64)
    excess = (counts[rows, columns] - allowed).clip(0).astype(band.dtype)
    outliers = Entries(rows[excess > 0], full[columns[excess > 0]], excess[excess > 0])
    return add_outliers(band, 0, outliers, -1), outliers


def add_outliers(band: np.ndarray, start: int, outliers: Entries, sign: int = 1) -> np.ndarray:
    """Add outliers to, or take them from, a band whose first row is ``start``, in place."""
    rows, distances, excess = outliers
    inside = (rows >= start) & (rows < start + len(band)) & (distances < band.shape[1])
    band[rows[inside] - start, distances[inside]] += sign * excess[inside]
    return band
