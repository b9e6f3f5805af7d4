"""Tables of loops, and their BEDPE files."""

from collections.abc import Iterable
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


def write_intervals(path: Path, tables: Iterable[pd.DataFrame]) -> int:
    """Write BED or BEDPE from its parts, and count the rows.

    The header is a comment, which HiCExplorer and cooltools both skip.
    """
    rows = 0
    with path.open("w", encoding="utf-8", newline="") as stream:
        for index, table in enumerate(tables):
            if index == 0:
                stream.write("#" + "\t".join(table.columns) + "\n")
            # pandas takes four times as long to write floats in this form.
            line = "\t".join("%.4g" if dtype.kind == "f" else "%s" for dtype in table.dtypes) + "\n"
            cells = zip(*(table[name].tolist() for name in table), strict=True)
            stream.writelines(map(line.__mod__, cells))
            rows += len(table)
    return rows
