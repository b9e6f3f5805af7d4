"""What `--plot` and `--report` share: their files, their region, its style and its tracks."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hicsr_plugin.core.errors import InputError, StrPath, listed, optional_path
from hicsr_plugin.core.genome import Stretch
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.report import STYLES
from hicsr_plugin.report.matrices import Frame
from hicsr_plugin.tracks.region import Track, read_track

log = logging.getLogger(__name__)

PLOT_FORMATS = (".png", ".pdf", ".svg")
# The bins in the window that a report shows when no region is given.
DEFAULT_SIDE = 200


@dataclass(frozen=True)
class Pictures:
    """The region to plot, and the files that are wanted."""

    region: Stretch | None
    plot: Path | None
    report: Path | None
    spans: list[Stretch]
    """The bins that the job covers."""
    style: str = STYLES[0]
    tracks: Sequence[Track] = ()

    @classmethod
    def plan(
        cls,
        source: ContactMap,
        spans: Iterable[Stretch],
        beside: Path,
        plot: str | None,
        plot_file: StrPath | None,
        report: StrPath | bool,
        style: str = STYLES[0],
        tracks: Sequence[StrPath] = (),
    ) -> "Pictures":
        """Check the options and read the tracks, so that a mistake shows before any long work.

        Default names differ from ``beside`` in their last suffix.
        """
        if style not in STYLES:
            raise InputError(f"there is no style of plot {style!r}; choose {' or '.join(STYLES)}")
        if (tracks := listed(tracks or ())) and plot is None:
            raise InputError("there are tracks to draw, but no region to plot")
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
        if region is None:
            return cls(None, picture, page, spans, style)
        pixels = Frame.of(source.genome, region).read(partial(source.band, region.chromosome))
        if not any(len(part.rows) for part in pixels):
            log.warning("The map has no reads in %s, so the plot will be blank", plot)
        read = [read_track(track, source.genome, region) for track in tracks]
        return cls(region, picture, page, spans, style, read)

    @property
    def inputs(self) -> list[Path]:
        """The files of the tracks, which no output may replace."""
        return [track.path for track in self.tracks]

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
