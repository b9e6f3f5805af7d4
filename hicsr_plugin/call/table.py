"""The list of loops or of contacts: its columns, and which calls get onto it.

To add a column, name it in `COLUMNS` and compute it in `tables`. A figure that needs the map
comes from the search instead, as a column of its calls: see `call.loops` and `call.contacts`.
"""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.write import anchor_table
from hicsr_plugin.tracks.annotation import COLUMNS as ANNOTATION_COLUMNS
from hicsr_plugin.tracks.annotation import Annotation
from hicsr_plugin.tracks.intervals import BEDPE

# The columns after BEDPE's six, in order, with their types. docs/formats.md describes each.
COLUMNS = {
    "pvalue": float,
    "qvalue": float,
    "observed": int,
    "expected": float,
    "enrichment": float,
    "probability": float,
}
# Many sure calls keep the q-value low, but no call is listed that is more likely false than true.
LEAST_LISTED = 0.5


def tables(
    parts: Iterable[pd.DataFrame], source: ContactMap, annotation: Annotation
) -> Iterator[pd.DataFrame]:
    """Yield each part of a search's calls, with the columns of the list."""
    for calls in parts:
        calls = calls.assign(enrichment=calls["observed"] / calls["expected"])
        # The search saw the reads, and the list gives the counts as the map stores them.
        calls[["observed", "expected"]] *= source.count_factor
        figures = calls[list(COLUMNS)].astype(COLUMNS).reset_index(drop=True)
        table = pd.concat([anchors_of(calls, source), figures], axis=1)
        yield table.assign(**annotation.mark(table))


def anchors_of(calls: pd.DataFrame, source: ContactMap) -> pd.DataFrame:
    """Return BEDPE's six columns. Loops bring their own, as they can lie in coarser bins."""
    if BEDPE[0] in calls:
        return calls[BEDPE].reset_index(drop=True)
    return anchor_table(source.bins, calls["bin1"].to_numpy(), calls["bin2"].to_numpy())


def read_calls(path: Path) -> pd.DataFrame:
    """Read the list back from its BEDPE."""
    types = COLUMNS | {"#chrom1": str, "chrom2": str} | dict.fromkeys(ANNOTATION_COLUMNS, str)
    table = pd.read_table(path, dtype=types, keep_default_na=False, quoting=csv.QUOTE_NONE)
    return table.rename(columns={"#chrom1": "chrom1"})


def q_values(probabilities: np.ndarray, repeats: np.ndarray | None = None) -> np.ndarray:
    """Return each call's mean ``1 - probability`` over all calls at least as probable."""
    errors, inverse = np.unique(1 - probabilities, return_inverse=True)
    calls = np.bincount(inverse, repeats)
    return (np.cumsum(errors * calls) / np.maximum(np.cumsum(calls), 1))[inverse]
