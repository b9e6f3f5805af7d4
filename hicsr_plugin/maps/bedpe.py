"""Write a table of loops as BEDPE."""

import csv
from pathlib import Path

import pandas as pd


def write_bedpe(path: Path, loops: pd.DataFrame) -> None:
    """Write a row a loop. The header is a comment, which HiCExplorer and cooltools both skip."""
    loops.rename(columns={"chrom1": "#chrom1"}).to_csv(
        path, sep="\t", index=False, float_format="%.4g", quoting=csv.QUOTE_NONE
    )
