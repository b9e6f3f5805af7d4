"""The list of calls: its columns, and which calls get onto it.

To add a column, name it in `FIGURES` and compute it in `_with_figures`. A figure that needs the map
comes from the search instead, as a column of its calls: see `call.loops` and `call.contacts`.
"""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from hicsr_plugin.io.write import anchor_table, write_intervals
from hicsr_plugin.tracks.annotation import Annotation

# The columns after BEDPE's six, in order, with their types. docs/formats.md describes each.
FIGURES = {
    "pvalue": float,
    "qvalue": float,
    "observed": int,
    "expected": float,
    "enrichment": float,
    "probability": float,
}
# Many sure calls keep the q-value low, but no call is listed that is more likely false than true.
LEAST_LISTED = 0.5


def write_calls(
    path: Path, parts: Iterable[pd.DataFrame], bins: pd.DataFrame, annotation: Annotation
) -> int:
    """Write the BEDPE from a search's calls, and return their number."""
    return write_intervals(path, (_with_figures(calls, bins, annotation) for calls in parts))


def _with_figures(calls: pd.DataFrame, bins: pd.DataFrame, annotation: Annotation) -> pd.DataFrame:
    first, second = calls["bin1"].to_numpy(), calls["bin2"].to_numpy()
    calls = calls.assign(enrichment=calls["observed"] / calls["expected"])
    figures = calls[list(FIGURES)].astype(FIGURES).reset_index(drop=True)
    table = pd.concat([anchor_table(bins, first, second), figures], axis=1)
    return table.assign(**annotation.mark(first, second))


def read_calls(path: Path) -> pd.DataFrame:
    """Read what `write_calls` wrote."""
    types = FIGURES | {"#chrom1": str, "chrom2": str}
    table = pd.read_table(path, dtype=types, keep_default_na=False, quoting=csv.QUOTE_NONE)
    return table.rename(columns={"#chrom1": "chrom1"})


def q_values(probabilities: np.ndarray, repeats: np.ndarray | None = None) -> np.ndarray:
    """Return each call's mean ``1 - probability`` over all calls at least as probable."""
    errors, inverse = np.unique(1 - probabilities, return_inverse=True)
    calls = np.bincount(inverse, repeats)
    return (np.cumsum(errors * calls) / np.maximum(np.cumsum(calls), 1))[inverse]
