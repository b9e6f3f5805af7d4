"""Draw a finished comparison: the figure of one region, and the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hicsr_plugin.core.genome import Stretch
from hicsr_plugin.diff.changes import BOUNDARIES, CLASSES, LOOPS, UNCHANGED_FOLD
from hicsr_plugin.diff.charts import plot_agreement, plot_folds, plot_squares
from hicsr_plugin.diff.compare import Comparison
from hicsr_plugin.diff.samples import SIDES, Samples
from hicsr_plugin.diff.square import RING
from hicsr_plugin.diff.summary import summary_lines
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.report.charts import plot_annotation, save
from hicsr_plugin.report.figure import Marks, region_figure
from hicsr_plugin.report.matrices import Frame, balance
from hicsr_plugin.report.page import Page
from hicsr_plugin.report.pictures import Pictures, fullest_window

# This many of the strongest gains are drawn, and as many losses.
MOST_DRAWN = 5
CHANGED = CLASSES[:2]


@dataclass(frozen=True)
class DiffPictures:
    """A comparison with the tables and the record that were written from it."""

    pool: ContactMap
    samples: Samples
    found: Comparison
    loops: pd.DataFrame
    boundaries: pd.DataFrame
    domains: pd.DataFrame | None
    record: Mapping[str, Any]

    def draw(self, pictures: Pictures, paths: list[Path]) -> None:
        """Write `Pictures.files` to ``paths``."""
        figure = self._region(pictures, pictures.region or self._most_changed(pictures))
        if pictures.plot:
            save(figure, paths[0], pictures.plot_format)
        if pictures.report:
            self._page(figure).write(paths[-1])

    def _most_changed(self, pictures: Pictures) -> Stretch:
        weights = np.zeros(len(self.pool.bins))
        for table in (self.found.loops.table, self.found.boundaries.table):
            sizes = 0.01 + table["change"].isin(CHANGED) * table["log2_fold"].abs()
            np.add.at(weights, table.filter(like="bin").to_numpy(int).T, sizes.to_numpy()[None])
        return fullest_window(pictures.spans, weights)

    def _region(self, pictures: Pictures, region: Stretch) -> Figure:
        frame, chromosome, maps = Frame.of(self.pool.genome, region), region.chromosome, {}
        left_out = self.samples.excluded[chromosome.offset :][: chromosome.n_bins]
        for name, side in zip(SIDES, self.samples.design.sides, strict=True):
            read = partial(_summed, self.samples, side, region)
            maps[name.capitalize()] = balance(frame, read, left_out=left_out)
        marks = Marks(self.loops, self.boundaries, self.domains, None, self.record["max_distance"])
        return region_figure(frame, maps, marks, pictures.tracks, pictures.style, difference=True)

    def _page(self, region: Figure) -> Page:
        record = self.record
        names = [
            ", ".join(one.source.name for one in self.samples.maps[side])
            for side in self.samples.design.sides
        ]
        facts = {
            "Target": names[0],
            "Control": names[1] + " (paired with the target in order)" * record["paired"],
            "Bin size": f"{record['bin_size']:,} bp, with a window of {record['window']:,} bp",
            "Made by": f"hicZipDiff {record['version']}, seed {record['seed']}",
        }
        page = Page("Loops and boundaries that changed", facts | dict(summary_lines(record)))
        for text in record["warnings"]:
            page.warn(text)
        self._add_agreement(page)
        tables = {LOOPS: self.loops, BOUNDARIES: self.boundaries}
        if figures := [plot_folds(one, kind.name) for kind, one in tables.items() if len(one)]:
            text = f"Shrunken folds. The dashed lines are at {UNCHANGED_FOLD}-fold."
            page.section("Fold against strength", text, *figures)
        if len(self.loops):
            self._add_loops(page)
        for name, summary in record["annotation"].items():
            if bars := plot_annotation(summary):
                page.section(f"What {name} loops connect", "Shares of those loops.", *bars)
        text = "The reads of each side, divided by the coverage of their bins, and their ratio."
        page.section("One region", text, region)
        return page

    def _add_agreement(self, page: Page) -> None:
        maps = pd.DataFrame.from_dict(self.record["maps"], orient="index")
        differences = pd.DataFrame(maps.pop("differences").tolist()).to_numpy()
        text = (
            "How much the strengths of loops and boundaries differ between each two maps, beyond "
            "the noise of counting, so that depth does not matter. Replicates should differ the "
            "least. A map that is nearer to the other side may be a swapped sample."
        )
        figure = plot_agreement(differences, list(maps.index))
        page.section("Agreement between the maps", text, figure, maps.reset_index(names="map"))

    def _add_loops(self, page: Page) -> None:
        table, size = self.found.loops.table, self.pool.bin_size
        reads, expected = self.found.squares.swapaxes(0, 1)
        levels = reads[..., RING].sum(axis=-1) / expected[..., RING].sum(axis=-1)
        squares = np.stack([reads, expected * levels[..., None, None]])
        # Every loop has the same weight in a pile-up, however many reads lie around it.
        around = squares[1][..., RING].mean(axis=-1)
        weighted = squares * (np.median(around) / around)[..., None, None]
        piles = {
            f"{name}\n({len(rows):,} loops)": weighted[:, :, rows].sum(axis=2)
            for name in CLASSES
            if len(rows := np.flatnonzero(table["change"] == name))
        }
        text = (
            "The mean of each class on each side. The score is the central 3 x 3 pixels over their "
            "ring. The classes were chosen from these reads, so this is no independent proof."
        )
        page.section("Pile-ups", text, plot_squares(piles, size))

        # The strongest changes are those whose interval lies farthest from no change.
        # A faint candidate may be a repeat or a rearrangement, so it counts for less.
        least = np.maximum(table["log2_fold_low"], -table["log2_fold_high"])
        ranked = table.assign(least=least * table.get("probability", 1))
        for name in CHANGED:
            best = ranked[ranked["change"] == name].nlargest(MOST_DRAWN, "least")
            drawn = {
                self._title(row.bin1, row.bin2, row.log2_fold): squares[:, :, row.Index]
                for row in best.itertuples()
            }
            if drawn:
                text = "Likely loops whose interval lies farthest from no change, with scores."
                page.section(f"The clearest {name} loops", text, plot_squares(drawn, size))

    def _title(self, first: int, second: int, fold: float) -> str:
        (name, left), (_, right) = self.pool.bins.loc[
            [first, second], ["chrom", "start"]
        ].to_numpy()
        return f"{name}\n{left / 1e3:,.10g} - {right / 1e3:,.10g} kb\nlog2 fold {fold:+.2f}"


def _summed(
    samples: Samples, side: slice, region: Stretch, start: int, stop: int, width: int
) -> np.ndarray:
    """Read rows of the sum of one side's maps."""
    bands = (
        one.source.reads(one.chromosomes[region.chromosome], start, stop, width)
        for one in samples.maps[side]
    )
    return sum(bands, np.zeros((stop - start, width), np.int64))
