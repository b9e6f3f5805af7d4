"""The plot and the report of a search."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hicsr_plugin.call.biases import bias_table
from hicsr_plugin.call.loops import LoopFindings
from hicsr_plugin.call.posterior import HALO, read_with_halo
from hicsr_plugin.call.search import Findings
from hicsr_plugin.call.sensitivity import ADVISED_SIZES, MORE_READS, Sensitivity
from hicsr_plugin.call.summary import kilobases, loop_summary
from hicsr_plugin.core.band import patches
from hicsr_plugin.core.errors import some
from hicsr_plugin.core.genome import Stretch, spread
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.mixture.fit import Fit
from hicsr_plugin.report.charts import (
    COLOURS,
    plot_annotation,
    plot_biases,
    plot_distances,
    plot_pileup,
    plot_traces,
    save,
    styled,
)
from hicsr_plugin.report.figure import Marks, region_figure
from hicsr_plugin.report.matrices import Frame, balance, balance_estimates, listed_pixels
from hicsr_plugin.report.page import Page
from hicsr_plugin.report.pictures import Pictures, fullest_window
from hicsr_plugin.tracks.annotation import Annotation

PILE_REACH, PILE_STRETCH_BINS, PILE_BINS = 10, 500, 20_000
PILE_DISTANCE, PILE_CALLS_PER_STRETCH = 500, 500
TRACE_POINTS = 400


@styled
def plot_sensitivity(sensitivity: Sensitivity) -> Figure:
    """Draw the share of typical loops that would be found, against the reads, for each bin size."""
    figure = Figure(figsize=(5.8, 3.8), layout="constrained")
    axis, reads = figure.subplots(), 2 ** np.linspace(-2, 4, 25)
    for size, colour in zip(ADVISED_SIZES, COLOURS, strict=False):
        shares = [100 * sensitivity.share_of_all(size, more) for more in reads]
        marked = np.flatnonzero(np.isin(reads, MORE_READS)).tolist()
        axis.plot(reads, shares, "o-", markevery=marked, color=colour, label=kilobases(size))
    axis.set_xscale("log", base=2)
    axis.set_xticks(reads[::4], ["1/4", "1/2", "this map", "2", "4", "8", "16"])
    axis.set(xlabel="times the reads", ylabel="% of all typical loops found", ylim=(0, 100))
    axis.spines[["top", "right"]].set_visible(False)
    axis.legend(title="bin size", frameon=False)
    return figure


class CallPictures:
    """Draws a finished search. Its calls are streamed, since contacts may be too many to hold."""

    def __init__(
        self,
        source: ContactMap,
        found: Findings,
        record: Mapping[str, Any],
        annotation: Annotation,
    ) -> None:
        """Count the calls by bin and by distance."""
        self._source, self._anchors = source, found.anchors
        self._search, self._fit, self._pairs = found.search, found.fit, found.pairs
        self._record, self._annotation = record, annotation
        self._by_bin = np.zeros(len(source.bins))
        self._sensitivity = found.sensitivity if isinstance(found, LoopFindings) else None
        # A loop that only coarser bins show can lie a few fine bins beyond the longest distance.
        self._by_distance = np.zeros(
            (record["max_distance"] + record["bin_sizes"][-1]) // source.bin_size + 2
        )
        for first, second in found.pairs():
            np.add.at(self._by_bin, np.r_[first, second], 1)
            np.add.at(self._by_distance, second - first, 1)

    def draw(self, pictures: Pictures, paths: list[Path], warnings: Sequence[str]) -> None:
        """Write `Pictures.files` to ``paths``."""
        weights = self._by_bin.copy()
        for chromosome, fitted in self._search.chromosomes.items():
            weights[chromosome.offset :][: chromosome.n_bins] += 1e-3 * (
                fitted.expected.coverage > 0
            )
        figure = self._heat_map(
            pictures, pictures.region or fullest_window(pictures.spans, weights)
        )
        if pictures.plot:
            save(figure, paths[0], pictures.plot_format)
        if pictures.report:
            self._page(figure, warnings).write(paths[-1])

    def _heat_map(self, pictures: Pictures, region: Stretch) -> Figure:
        source, chromosome = self._source, region.chromosome
        frame, searched = Frame.of(source.genome, region), self._record["max_distance"]
        left_out = self._search.blacklisted[chromosome.offset :][: chromosome.n_bins]
        maps = {"Reads": balance(frame, partial(source.band, chromosome), left_out=left_out)}
        if source.is_enhanced:
            estimates = ContactMap(source.uri, as_reads=False)
            if enhanced := balance_estimates(frame, estimates, maps["Reads"]):
                maps["Enhanced"] = enhanced
        marks = Marks(domains=self._annotation.domains, max_distance=searched)
        if self._record["mode"] == "loops":
            marks = replace(marks, loops=pd.concat(self._anchors(source)))
        else:
            marks = replace(marks, contacts=listed_pixels(frame, self._anchors(source)))
        return region_figure(frame, maps, marks, pictures.tracks, pictures.style)

    def _page(self, heat_map: Figure, warnings: Sequence[str]) -> Page:
        record, mode, size = self._record, self._record["mode"], self._source.bin_size
        sizes = " and ".join(f"{one:,}" for one in record["bin_sizes"])
        facts = {
            mode.capitalize(): f"{record[mode]:,} at a false discovery rate of {record['fdr']:g}",
            "Searched": record["region"] or ", ".join(record["chromosomes"] or ["all chromosomes"]),
            "Bin size": f"{sizes} bp, up to {record['max_distance']:,} bp apart",
            "Made by": f"hicZipCall {record['version']}, seed {record['seed']}",
        }
        if "decided_by" in record:
            facts["What decided the calls"] = record["decided_by"]
        if record["too_short"]:
            facts["Too short to search"] = some(record["too_short"])
        page = Page(f"{mode.capitalize()} of {self._source.name}", facts)
        for text in warnings:
            page.warn(text)
        text = "The reads, divided by the coverage of their bins."
        page.section("Heat map", text + " Loops are ringed." * (mode == "loops"), heat_map)
        if self._sensitivity:
            text = (
                " ".join(loop_summary(record))
                + " The curves come from thinning deep human maps, and count loops that are too "
                "short for a bin size as missed. If the share is high and the list is short, the "
                "cells have few loops; if it is low, the list says little about them. More reads "
                "help only while the library still has new contacts to give."
            )
            page.section("Cells or depth?", text, plot_sensitivity(self._sensitivity))
        if record[mode]:
            folds, count = self._pile_up()
            text = (
                f"Reads over those expected from coverage and distance, around {count:,} calls. "
                "They were chosen for their reads, so the centre is no independent proof."
            )
            page.section("Pile-up", text, plot_pileup(folds, size))
            text = "Distance is that between the two anchors."
            page.section("Calls by distance", text, plot_distances(self._by_distance, size))
            bars = plot_annotation(record["annotation"])
            text = (
                "Shares of the list." if bars else "Give --tads, --genes or --motifs to see this."
            )
            page.section("Calls by annotation", text, *bars)
        if self._fit:
            self._describe_fit(page, self._fit)
        return page

    def _describe_fit(self, page: Page, fit: Fit) -> None:
        table, sampler = bias_table(fit), self._record["sampler"]
        text = "Change in log count for a unit of log(1 + x), with 90% (thick) and 95% intervals."
        page.section("Biases", text, plot_biases(table), table)
        drawn = fit.draws.parameters
        traces = {
            f"{fit.components[k]}: {fit.coefficients[c]}": drawn.beta[:, k, c]
            for k, c in np.ndindex(drawn.beta.shape[1:])
        }
        traces |= {
            f"{n}: log alpha": a for n, a in zip(fit.components, drawn.log_alpha.T, strict=True)
        }
        traces |= {"tau": drawn.tau, "gamma": drawn.gamma, "phi": drawn.phi}
        rows = np.arange(0, len(fit.draws), -(-len(fit.draws) // TRACE_POINTS))
        moving = {k: v.reshape(len(fit.draws), -1)[rows] for k, v in traces.items() if np.ptp(v)}
        text = (
            f"Each chain has a colour, and they should overlap. R-hat is up to "
            f"{sampler['largest_r_hat']:.2f}, and the effective sample size from "
            f"{sampler['least_ess']:.0f}. Coefficients are shown without what the baseline holds."
        )
        figure = plot_traces(moving, rows + sampler["burn_in"])
        page.section(
            "Trace plots", text, figure, pd.DataFrame(self._record["dic"]).round(1).astype(str)
        )

    def _pile_up(self) -> tuple[np.ndarray, int]:
        """Return summed reads over summed expected reads around a sample of the calls."""
        search, rng = self._search, np.random.default_rng(0)
        busy = [
            s
            for s in search.stretches(PILE_STRETCH_BINS)
            if self._by_bin[s.offset :][: s.n_bins].any()
        ]
        share = min(PILE_CALLS_PER_STRETCH * len(busy) / self._by_distance.sum(), 1)
        first, second = np.hstack([p[:, rng.random(p.shape[1]) < share] for p in self._pairs()])
        sums, count = np.zeros((2, 2 * PILE_REACH + 1, 2 * PILE_REACH + 1)), 0
        for stretch in spread(busy, PILE_BINS):
            rows, distances = first - stretch.offset, second - first
            own = (rows >= 0) & (rows < stretch.n_bins) & (distances <= PILE_DISTANCE)
            width = int(distances[own].max(initial=0)) + 2 * PILE_REACH + 1
            local = read_with_halo(search.chromosomes[stretch.chromosome], stretch, width)
            for total, band in zip(sums, (local.counts, local.expected), strict=True):
                total += patches(band, rows[own] + HALO, distances[own], PILE_REACH).sum(axis=0)
            count += int(own.sum())
        return sums[0] / np.maximum(sums[1], 1e-30), count
