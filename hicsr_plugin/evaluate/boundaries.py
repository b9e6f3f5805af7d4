"""Find the domain boundaries of a band with cooltools' insulation."""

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
from hicsr_plugin.io.write import write_cooler

WINDOW_BINS = 10
# The diamond reaches twice the window; the further diagonals steady the balancing.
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
    columns = {
        f"log2_insulation_score_{WINDOW_BINS}": "score",
        f"is_boundary_{WINDOW_BINS}": "is_boundary",
    }
    return table.rename(columns=columns)[list(columns.values())]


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
