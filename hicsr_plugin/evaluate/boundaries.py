"""Find each map's domain boundaries, and compare them with the deep map's."""

import numpy as np
import pandas as pd

from hicsr_plugin.core.insulation import KEPT_DIAGONALS, WINDOW_BINS, insulation
from hicsr_plugin.evaluate.loops import TOLERANCE_BINS, share_near
from hicsr_plugin.evaluate.maps import DEEP
from hicsr_plugin.tracks.weights import band_weights


def balanced_insulation(band: np.ndarray) -> pd.DataFrame:
    """Return each bin's ``score`` and whether it ``is_boundary``, after balancing the band.

    Every map is balanced here, in the same way, whatever weights its file holds.
    """
    band = band[:, :KEPT_DIAGONALS]
    weights = band_weights(band) if len(band) > 2 * WINDOW_BINS else np.full(len(band), np.nan)
    return insulation(band, weights)[["score", "is_boundary"]]


def boundary_table(tracks: list[pd.DataFrame]) -> pd.DataFrame:
    """Compare each map's insulation and boundaries, over all chromosomes, with the deep map's."""
    table = pd.concat(tracks, keys=range(len(tracks)))
    # A place is (chromosome, bin). The first is scaled up so that no match spans two chromosomes.
    places = np.array(table.index.to_list()) * [10 * TOLERANCE_BINS, 1]
    deep, rows = table[DEEP], {}
    wanted = places[deep["is_boundary"].to_numpy(bool)]
    for label in table.columns.unique(0).drop(DEEP):
        found = places[table[label]["is_boundary"].to_numpy(bool)]
        rows[label] = {
            "insulation_r": table[label]["score"].corr(deep["score"], min_periods=3),
            "boundary_recall": share_near(wanted, found, TOLERANCE_BINS),
            "boundary_precision": share_near(found, wanted, TOLERANCE_BINS),
        }
    return pd.DataFrame.from_dict(rows, orient="index")
