"""The tables that a comparison writes. docs/comparing.md describes their columns."""

import numpy as np
import pandas as pd

from hicsr_plugin.diff.compare import Tested
from hicsr_plugin.diff.counts import HALF_READ
from hicsr_plugin.diff.samples import SIDES, Design
from hicsr_plugin.io.write import anchor_table
from hicsr_plugin.tracks.intervals import BEDPE

FIGURES = ["qvalue", "change", "log2_fold", "log2_fold_low", "log2_fold_high"]


def loop_tables(
    loops: Tested, design: Design, bins: pd.DataFrame, given: pd.DataFrame | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the list of loops, and their counts in each map. Given loops keep their anchors."""
    places = loops.table[["bin1", "bin2"]].assign(place=np.arange(len(loops.table)))
    if given is None:
        given = anchor_table(bins, places["bin1"].to_numpy(), places["bin2"].to_numpy())
        given = given.join(places[["bin1", "bin2"]])
    matched = places.merge(given, on=["bin1", "bin2"])
    figures = _figures(loops, design).join(loops.table.filter(["probability"]))
    counts, columns = loops.counts, {}
    for label, reads, background in zip(
        design.labels, counts.centre, counts.background, strict=True
    ):
        columns[f"count_{label}"] = reads.round().astype(int)
        columns[f"background_{label}"] = background
        columns[f"strength_{label}"] = reads / background
    listed, by_map = (
        matched[BEDPE].join(one.iloc[matched["place"]].reset_index(drop=True))
        for one in (figures, pd.DataFrame(columns))
    )
    return listed, by_map


def boundary_table(boundaries: Tested, design: Design, bins: pd.DataFrame) -> pd.DataFrame:
    """Return the list of boundaries. The class comes first, where a browser looks for a name."""
    places = bins.iloc[boundaries.table["bin1"]].astype({"chrom": str}).reset_index(drop=True)
    figures = _figures(boundaries, design)
    return places.join(figures[["change", *figures.columns.drop("change")]])


def _figures(tested: Tested, design: Design) -> pd.DataFrame:
    counts = tested.counts
    reads, background = (
        design.by_side(one) + HALF_READ for one in (counts.centre, counts.background)
    )
    strengths = (reads / background) ** tested.kind.sign
    named = {f"strength_{side}": one for side, one in zip(SIDES, strengths, strict=True)}
    return tested.table[FIGURES].assign(**named)
