"""Find domain boundaries with cooltools' insulation, and compare them with the deep map's."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cooler
import numpy as np
import pandas as pd

from hicsr_plugin.core.band import band_pixels
from hicsr_plugin.core.imports import import_quietly
from hicsr_plugin.evaluate.loops import TOLERANCE_BINS, share_near
from hicsr_plugin.evaluate.maps import DEEP
from hicsr_plugin.io.write import write_cooler

WINDOW_BINS = 10
# The insulation score needs twice its window in diagonals. The rest make balancing more stable.
KEPT_DIAGONALS = 6 * WINDOW_BINS


def insulation(band: np.ndarray) -> pd.DataFrame:
    """Return each bin's ``score`` and whether it ``is_boundary``, after balancing the band.

    Every map is balanced here, in the same way, whatever weights its file holds. Call this
    within `quiet_cooltools`.
    """
    bins = cooler.binnify(pd.Series({"chromosome": len(band)}), 1)
    pixels = band_pixels(band[:, :KEPT_DIAGONALS], 0)
    if len(band) <= 2 * WINDOW_BINS or len(pixels["count"]) == 0:
        return pd.DataFrame({"score": np.full(len(band), np.nan), "is_boundary": False})
    import cooltools

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "band.cool"
        write_cooler(path, bins, [pixels], {"count": "f4"}, balance=True)
        table = cooltools.insulation(cooler.Cooler(str(path)), [WINDOW_BINS])
    columns = [f"log2_insulation_score_{WINDOW_BINS}", f"is_boundary_{WINDOW_BINS}"]
    return table[columns].set_axis(["score", "is_boundary"], axis=1)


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


@contextmanager
def quiet_cooltools() -> Iterator[None]:
    """Import cooltools, and silence it."""
    disabled = logging.getLogger().manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import_quietly("cooltools")
            yield
    finally:
        logging.disable(disabled)
