"""The options of both searches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hicsr_plugin.errors import InputError
from hicsr_plugin.workflows.common import StrPath


@dataclass(frozen=True)
class CallOptions:
    """The keyword arguments of `call_loops` and `call_contacts`.

    Attributes:
        resolution: The bin size to take from a file that has several; by default the nearest to
            10 kb.
        chromosomes: The names to search; by default all.
        region: Instead, one region, such as ``chr2L:84,000-226,000`` or ``chr1:160Mb-180Mb``.
        max_distance: In bp; by default 200 bins for loops, and every distance for contacts.
        fdr: The false discovery rate of the list.
        gc: A genome as FASTA or 2bit, or a track of GC content.
        te: Transposable elements as BED, GTF or RepeatMasker output, or a track of their number.
        accessibility: A bigWig or bedGraph, or peaks.
        covariates: Further ones by name: each a file, or None for that column of the map's bins.
        components: From 2 to 6, or ``"auto"`` to choose by DIC. By default 2, or 3 for contacts if
            depleted pixels would otherwise hide the enriched ones.
        family: ``"poisson"``, ``"nb"`` (negative binomial), or ``"auto"`` to choose from the data.
        gamma: A fixed value, or ``"abc"``. By default it is 1.2 for loops and drawn for contacts.
        priors: A table of normal priors on the coefficients; by default empirical Bayes.
        offset: For contacts, whether to correct for coverage and for the curve of the decay.
        chains: How many chains to run.
        iterations: A fixed length for each chain; by default they run until they converge.
        burn_in: How many of those iterations to discard; by default half.
        tads: Domains as BED, to mark each call as inside or outside one.
        genes: Genes as GTF, GFF or BED, to mark each anchor as promoter, gene or other.
        plot: A region to draw.
        plot_file: Its .png, .pdf or .svg; by default ``NAME.calls.png``.
        report: The .html page to write, or True for ``NAME.calls.html``.
        seed: The same seed gives the same results, on any number of threads.
        threads: By default the usable cores, up to 8.
        scheduler: The address of a dask.distributed scheduler, whose workers then share the map.
        progress: Whether to draw progress bars on standard error.
    """

    resolution: int | None = None
    chromosomes: Sequence[str] | None = None
    region: str | None = None
    max_distance: int | None = None
    fdr: float = 0.1
    gc: StrPath | None = None
    te: StrPath | None = None
    accessibility: StrPath | None = None
    covariates: Mapping[str, StrPath | None] | None = None
    components: int | str | None = None
    family: str = "auto"
    gamma: float | str | None = None
    priors: StrPath | None = None
    offset: bool = True
    chains: int = 4
    iterations: int | None = None
    burn_in: int | None = None
    tads: StrPath | None = None
    genes: StrPath | None = None
    plot: str | None = None
    plot_file: StrPath | None = None
    report: StrPath | bool = False
    seed: int = 0
    threads: int | None = None
    progress: bool = False
    scheduler: str | None = None

    def __post_init__(self) -> None:
        """Refuse options that contradict each other."""
        if not 0 < self.fdr < 1:
            raise InputError(f"the false discovery rate must lie between 0 and 1, not {self.fdr}")
        if self.region is not None and self.chromosomes is not None:
            raise InputError("give a region or chromosomes, not both")
        if isinstance(self.components, str | float) and self.components != "auto":
            raise InputError(f"components must be a whole number or auto, not {self.components}")
        if isinstance(self.gamma, str) and self.gamma != "abc":
            raise InputError(f"gamma must be a number or abc, not {self.gamma}")
        if not isinstance(self.covariates or {}, Mapping):
            raise InputError("covariates must map each name to a file, or to None for a column")
        for name in self.covariates or ():
            if name in ("intercept", "distance", *self._named) or name.split() != [name]:
                raise InputError(f"a covariate cannot be named {name!r}; choose one unused word")

    def record(self) -> dict[str, Any]:
        """Return what a stored result says of the options that the fit does not show."""
        files = {"priors": self.priors, "tads": self.tads, "genes": self.genes}
        return {
            "fdr": float(self.fdr),
            "seed": int(self.seed),
            "covariates": {name: path and str(path) for name, path in self.tracks.items()},
            **{name: None if path is None else str(path) for name, path in files.items()},
        }

    @property
    def tracks(self) -> dict[str, Path | None]:
        """Every covariate's file, or None for a column of the map's bins."""
        given = {**self._named, **(self.covariates or {})}
        return {name: None if path is None else Path(path) for name, path in given.items()}

    @property
    def inputs(self) -> list[Path]:
        """Every file that is read, beside the map."""
        given = *self.tracks.values(), self.priors, self.tads, self.genes
        return [Path(path) for path in given if path is not None]

    @property
    def _named(self) -> dict[str, StrPath]:
        named = {"gc": self.gc, "te": self.te, "accessibility": self.accessibility}
        return {name: path for name, path in named.items() if path is not None}
