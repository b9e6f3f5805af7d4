"""Tables of loops, and their BEDPE files."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd


def anchor_table(bins: pd.DataFrame, first: np.ndarray, second: np.ndarray) -> pd.DataFrame:
    """Return BEDPE's six columns for pairs of genome-wide bin indices."""
    sides = [
        bins.iloc[index].astype({"chrom": str}).add_suffix(side).reset_index(drop=True)
        for side, index in (("1", first), ("2", second))
    ]
    return pd.concat(sides, axis=1)


def write_intervals(path: Path, table: pd.DataFrame) -> None:
    """Write BED or BEDPE. The header is a comment, which HiCExplorer and cooltools both skip."""
    header = ["#" + table.columns[0], *table.columns[1:]]
    table.to_csv(
        path, sep="\t", header=header, index=False, float_format="%.4g", quoting=csv.QUOTE_NONE
    )
