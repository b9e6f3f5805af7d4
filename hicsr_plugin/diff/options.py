"""The options of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hicsr_plugin.call.options import CallOptions
from hicsr_plugin.core.errors import InputError, StrPath, check_seed, optional_path
from hicsr_plugin.core.insulation import WINDOW_BINS
from hicsr_plugin.core.limits import MOST_DISTANCE_BINS
from hicsr_plugin.tracks.files import TrackFile

SMALLEST_WINDOW, LARGEST_WINDOW = 3, MOST_DISTANCE_BINS // 10
FILES = ("loops", "tads", "genes", "motifs", "blacklist")


@dataclass(frozen=True)
class DiffOptions:
    """The keyword arguments of `diff_maps`.

    Attributes:
        paired: Whether the first map of the target goes with the first of the control, and so on.
        loops: A BEDPE of the loops to test; by default they are found in the maps.
        resolution: The bin size; by default the nearest to 10 kb that all the maps can reach.
        chromosomes: The names to compare; by default all that the maps share.
        max_distance: In bp; by default 200 bins, or that of the longest of ``loops``.
        window: The side of the insulation's diamond, in bp; by default 10 bins.
        fdr: The false discovery rate of the changed loops, and that of the changed boundaries.
        tads: Domains or boundaries, to mark each loop as inside or outside a domain.
        genes: Genes as GTF, GFF or BED, to name those at each anchor.
        motifs: CTCF motifs with strands, to give each loop's orientation.
        blacklist: Regions as BED. The bins that they touch are left out of every map.
        plot: A region to draw.
        plot_file: Its .png, .pdf or .svg; by default ``NAME.diff.png``.
        plot_style: ``"square"`` or ``"triangle"``.
        tracks: Files to draw beneath the plot, each as ``FILE`` or ``LABEL=FILE``.
        report: The .html page to write, or True for ``NAME.diff.html``.
        seed: The same seed gives the same results, on any number of threads.
        threads: By default the usable cores, up to 8.
        device: Where networks run: ``"gpu"``, ``"cpu"``, or ``"auto"`` for a GPU if one is usable.
        scheduler: The address of a dask.distributed scheduler, whose workers then share the maps.
        progress: Whether to draw progress bars on standard error.
    """

    paired: bool = False
    loops: StrPath | None = None
    resolution: int | None = None
    chromosomes: Sequence[str] | None = None
    max_distance: int | None = None
    window: int | None = None
    fdr: float = 0.1
    tads: StrPath | None = None
    genes: StrPath | None = None
    motifs: StrPath | None = None
    blacklist: StrPath | None = None
    plot: str | None = None
    plot_file: StrPath | None = None
    plot_style: str = "square"
    tracks: Sequence[StrPath] = ()
    report: StrPath | bool = False
    seed: int = 0
    threads: int | None = None
    device: str = "auto"
    scheduler: str | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        """Refuse what the search for loops would refuse, before any map is read."""
        check_seed(self.seed)
        CallOptions(fdr=self.fdr, device=self.device)

    @property
    def search(self) -> CallOptions:
        """The options of the search for loops."""
        names = ("chromosomes", "max_distance", "seed", "threads", "device")
        return CallOptions(**{name: getattr(self, name) for name in names})

    @property
    def files(self) -> dict[str, Path]:
        """The lists that were given, by their option."""
        paths = {name: optional_path(f"file of {name}", getattr(self, name)) for name in FILES}
        return {name: TrackFile.named(path).path for name, path in paths.items() if path}

    def record(self) -> dict[str, Any]:
        """Return what a stored result says of the options."""
        files = {name: str(path) for name, path in self.files.items()}
        settings = {"paired": bool(self.paired), "fdr": float(self.fdr), "seed": int(self.seed)}
        return settings | {"files": files}

    def window_bins(self, bin_size: int) -> int:
        """Return the window in bins, to the nearest one."""
        if self.window is None:
            return WINDOW_BINS
        if not SMALLEST_WINDOW * bin_size <= self.window <= LARGEST_WINDOW * bin_size:
            raise InputError(
                f"with these bins the window must lie between {SMALLEST_WINDOW * bin_size} and "
                f"{LARGEST_WINDOW * bin_size} bp, not {self.window}"
            )
        return round(self.window / bin_size)
