"""The plot and the report of an enhancement."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.genome import Chromosome, Stretch, split, spread
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.report.charts import plot_bars, plot_decay, save
from hicsr_plugin.report.figure import region_figure
from hicsr_plugin.report.matrices import Frame, balance, balance_estimates
from hicsr_plugin.report.page import Page
from hicsr_plugin.report.pictures import Pictures, fullest_window

DECAY_STRETCH_BINS, DECAY_BINS = 500, 10_000
CHECK = (
    "A share of the reads was held back, and each estimate was made from the rest and compared "
    "with them. The gain is how many times the reads of this same library a raw map would need "
    "for its single pixels to be as accurate, on average. Pixels that come out unenhanced count "
    "too. The gain does not hold for loops, insulation scores or compartments, and it would be "
    "lower against a library that was prepared separately."
)
LOOP_HEIGHT = (
    " At this map's depth, a typical loop keeps {:.0%} of its height over its background, as "
    "measured on loops that were planted in it. Weaker loops keep less, and may vanish."
)


def draw_enhancement(
    pictures: Pictures,
    paths: list[Path],
    source: ContactMap,
    enhanced: ContactMap,
    fits: Mapping[Chromosome, FittedChromosome],
    record: Mapping[str, Any],
) -> None:
    """Write `Pictures.files` to ``paths``."""
    coverage = np.zeros(len(source.bins))
    for chromosome, fit in fits.items():
        coverage[chromosome.offset :][: chromosome.n_bins] = fit.expected.coverage.clip(0, 1)
    region = pictures.region or fullest_window(map(Stretch.whole, fits), coverage)
    frame = Frame.of(source.genome, region)
    shown = {"Raw": balance(frame, partial(source.band, region.chromosome))}
    if estimates := balance_estimates(frame, enhanced, shown["Raw"]):
        shown["Enhanced"] = estimates
    figure = region_figure(frame, shown, tracks=pictures.tracks, style=pictures.style)
    if pictures.plot:
        save(figure, paths[0], pictures.plot_format)
    if not pictures.report:
        return

    facts = {
        "Bin size": f"{source.bin_size:,} bp",
        "Enhanced up to": f"{record['max_distance']:,} bp from the diagonal",
        "Chromosomes": ", ".join(record["chromosomes"] or ["all"]),
        "Model": record["model"]["name"],
        "Made by": f"hicEnhanceGAN {record['version']}, {record['device']}",
    }
    page = Page(f"Enhancement of {source.name}", facts)
    page.warn("Enhanced values are estimates, not reads. Never give them to a significance test.")
    page.section(
        "Before and after", "Both are balanced alike, on the scale of the raw reads.", figure
    )

    maps, scale = {"Raw": source, "Enhanced": enhanced}, {"Raw": 1, "Enhanced": record["scale"]}
    width = record["max_distance"] // source.bin_size + 1
    covered = [s for s in split(fits, DECAY_STRETCH_BINS) if fits[s.chromosome].is_covered(s)]
    sums = {name: np.zeros(width) for name in maps}
    pixels = np.zeros(width)
    for part in spread(covered, DECAY_BINS):
        model = fits[part.chromosome].expected.rows(part.start, part.stop)
        pixels += (model.band(part.n_bins, range(width)) > 0).sum(axis=0)
        for name, one in maps.items():
            sums[name] += one.band(part.chromosome, part.start, part.stop, width).sum(axis=0)
    curves = {name: sums[name] / scale[name] / np.maximum(pixels, 1) for name in maps}
    text = "Enhancement should leave this curve where it was."
    page.section("Distance decay", text, plot_decay(curves, source.bin_size))

    if check := record["check"]:
        gains = {"raw map": 1, "smoother": check["smoother"], "enhanced map": check["model"]}
        if "clumps" in check:
            gains["enhanced, if the excess\nvariance is duplicates"] = check["clumps"]["model"]
        kept = check["loop_height_kept"]
        text = CHECK + ("" if kept is None else LOOP_HEIGHT.format(kept))
        bars = plot_bars(gains, "gain of single pixels, in times this library's reads", "{:.3g}")
        page.section("Held-back check", text, bars)
    else:
        page.section("Held-back check", "The map has too few reads to measure.")
    page.write(paths[-1])
