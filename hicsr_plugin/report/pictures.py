"""What `--plot` and `--report` share: their files, their region, and reading it as a square."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hicsr_plugin.core.band import Entries
from hicsr_plugin.core.errors import InputError, StrPath, optional_path
from hicsr_plugin.core.genome import Stretch
from hicsr_plugin.io.contact_map import ContactMap

log = logging.getLogger(__name__)

PLOT_FORMATS = (".png", ".pdf", ".svg")
# A region of more bins than this is drawn with several bins to a pixel.
MOST_SIDE = 1000
# The bins in the window that a report shows when no region is given.
DEFAULT_SIDE = 200
# A region is read from its file this many pixels at a time.
PIXELS_PER_READ = 4_000_000


@dataclass(frozen=True)
class Pictures:
    """The region to plot, and the files that are wanted."""

    region: Stretch | None
    plot: Path | None
    report: Path | None
    spans: list[Stretch]
    """The bins that the job covers."""

    @classmethod
    def plan(
        cls,
        source: ContactMap,
        spans: Iterable[Stretch],
        beside: Path,
        plot: str | None,
        plot_file: StrPath | None,
        report: StrPath | bool,
    ) -> "Pictures":
        """Check the options. Default names differ from ``beside`` in their last suffix."""
        spans, plot_file = list(spans), optional_path("plot", plot_file)
        if plot is None and plot_file is not None:
            raise InputError("there is a file for the plot, but no region to plot")
        picture = None if plot is None else Path(plot_file or beside.with_suffix(".png"))
        if picture and picture.suffix.lower() not in PLOT_FORMATS:
            raise InputError(f"cannot write {picture}: name the plot {', '.join(PLOT_FORMATS)}")
        named = (
            beside.with_suffix(".html") if report is True else None if report is False else report
        )
        page = optional_path("report", named)
        if page and page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"cannot write {page}: name the report .html")
        region = None if plot is None else source.genome.region(plot)
        if region and not any(
            span.offset <= region.offset <= span.offset + span.n_bins - region.n_bins
            for span in spans
        ):
            raise InputError(
                f"cannot plot {plot}: it reaches outside the chosen chromosomes or region"
            )
        if region and not any(len(part.rows) for part in read_region(source, region)):
            log.warning("The map has no reads in %s, so the plot will be blank", plot)
        return cls(region, picture, page, spans)

    @property
    def files(self) -> list[Path]:
        """The plot and the report, if they are wanted."""
        return [path for path in (self.plot, self.report) if path]

    @property
    def plot_format(self) -> str:
        """The plot's format, for matplotlib."""
        return self.plot.suffix[1:].lower() if self.plot else "png"


def fullest_window(spans: Iterable[Stretch], weights: np.ndarray) -> Stretch:
    """Return the first window with the greatest sum of ``weights``, given for each genome bin."""
    sums, best, most = np.r_[0, np.cumsum(weights)], None, -np.inf
    for span in spans:
        side = min(DEFAULT_SIDE, span.n_bins)
        running = sums[span.offset : span.offset + span.n_bins + 1]
        totals = running[side:] - running[:-side]
        if totals.max() > most:
            start, most = span.start + int(totals.argmax()), totals.max()
            best = Stretch(span.chromosome, start, start + side)
    assert best is not None
    return best


def extent(source: ContactMap, region: Stretch) -> tuple[str, int, int]:
    """Return the chromosome and the positions that a `square` of this region spans."""
    start, factor = int(source.bins["start"][region.offset]), _bins_per_pixel(region)
    side = -(-region.n_bins // factor) * factor
    return region.chromosome.name, start, start + side * source.bin_size


def read_region(source: ContactMap, region: Stretch) -> Iterable[Entries]:
    """Yield the pixels of a region's rows, a few rows at a time."""
    for part in region.split(max(PIXELS_PER_READ // region.n_bins, 1)):
        yield source.entries(region.chromosome, part.start, part.stop, region.stop - part.start)


def square(region: Stretch, pixels: Iterable[Entries], peaks: bool = False) -> np.ndarray:
    """Return a region's symmetric matrix. Pixels drawn as one give their mean, or their peak."""
    factor = _bins_per_pixel(region)
    matrix = np.zeros((-(-region.n_bins // factor),) * 2)
    for rows, distances, values in pixels:
        inside = (rows >= region.start) & (rows + distances < region.stop)
        place = tuple((bins[inside] - region.start) // factor for bins in (rows, rows + distances))
        (np.maximum if peaks else np.add).at(matrix, place, values[inside].astype(float))
    if not peaks:
        matrix /= np.where(np.eye(len(matrix)), factor * (factor + 1) / 2, factor**2)
    return np.maximum(matrix, matrix.T)


def _bins_per_pixel(region: Stretch) -> int:
    return -(-region.n_bins // MOST_SIDE)
