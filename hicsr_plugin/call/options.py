"""The options of both searches, and reading the files that they name.

Any track is a covariate through ``covariates``. To give one an option of its own, add a field to
`CallOptions`, name it in `NAMED_COVARIATES`, and add its flag in `cli.call`. `read_covariate` turns
the file into a value for each bin.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

from hicsr_plugin.call.design import Design
from hicsr_plugin.call.extent import with_reads
from hicsr_plugin.core.errors import InputError, StrPath
from hicsr_plugin.core.genome import Chromosome, Genome, Stretch
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.mixture.priors import check_names
from hicsr_plugin.mixture.settings import Settings, component_names
from hicsr_plugin.networks.choice import check_device
from hicsr_plugin.tracks.annotation import Annotation
from hicsr_plugin.tracks.covariates import read_covariate
from hicsr_plugin.tracks.files import TrackFile, text_blocks

NAMED_COVARIATES = ("gc", "te", "accessibility")
OTHER_FILES = ("priors", "tads", "genes", "motifs", "blacklist")
PRIOR_COLUMNS = ("component", "coefficient", "mean", "sd")


@dataclass(frozen=True)
class CallOptions:
    """The keyword arguments of `call_loops` and `call_contacts`.

    A track may be named as ``FILE::COLUMN``, by number or title, to average that column, or as
    ``FILE::intervals`` to count its rows. ``FILE::cropped`` lets any file run past the map's end.

    Attributes:
        resolution: The one bin size to search: one that the file has, or a multiple of one. By
            default, loops are sought at the sizes that the depth supports, and contacts at the
            nearest to 10 kb.
        pool: Whether several maps are to be summed, as replicates.
        chromosomes: The names to search; by default all.
        region: Instead, one region, such as ``chr2L:84,000-226,000`` or ``chr1:160Mb-180Mb``.
        max_distance: In bp; by default 2 Mb or 200 bins for loops, whichever is longer, and every
            distance for contacts.
        circular: The chromosomes whose ends are joined; by default those that the map shows so.
        fdr: The false discovery rate of the list.
        gc: A genome as FASTA or 2bit, or a track of GC content.
        te: Transposable elements as BED, GTF or RepeatMasker output, or a bedGraph of their number.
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
        tads: Domains or boundaries as BED, or cooltools' insulation table, to mark each call as
            inside or outside a domain.
        genes: Genes as GTF, GFF or BED, to mark each anchor as promoter, gene or other, and to name
            its genes.
        motifs: CTCF motifs with strands, to give each call's orientation.
        blacklist: Regions as BED. The bins that they touch are not searched.
        plot: A region to draw.
        plot_file: Its .png, .pdf or .svg; by default ``NAME.calls.png``.
        plot_style: ``"square"`` or ``"triangle"``.
        tracks: Files to draw beneath the plot, each as ``FILE`` or ``LABEL=FILE``.
        report: The .html page to write, or True for ``NAME.calls.html``.
        export: Copies of the list for other tools: ``"scored"`` or ``"juicebox"``.
        seed: The same seed gives the same results, on any number of threads.
        threads: By default the usable cores, up to 8.
        device: Where networks run: ``"gpu"``, ``"cpu"``, or ``"auto"`` for a GPU if one is usable.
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
    export: Sequence[str] = ()
    device: str = "auto"
    circular: Sequence[str] | None = None
    motifs: StrPath | None = None
    blacklist: StrPath | None = None
    plot_style: str = "square"
    tracks: Sequence[StrPath] = ()
    pool: bool = False

    def __post_init__(self) -> None:
        """Refuse options that contradict each other."""
        check_device(self.device)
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
        files = {name: getattr(self, name) for name in OTHER_FILES}
        return {
            "fdr": float(self.fdr),
            "seed": int(self.seed),
            "covariates": {name: path and str(path) for name, path in self.covariate_files.items()},
            **{name: None if path is None else str(path) for name, path in files.items()},
        }

    @property
    def covariate_files(self) -> dict[str, Path | None]:
        """Every covariate's file, or None for a column of the map's bins."""
        given = {**self._named, **(self.covariates or {})}
        return {name: None if path is None else Path(path) for name, path in given.items()}

    @property
    def inputs(self) -> list[Path]:
        """Every file that is read, beside the map."""
        given = *self.covariate_files.values(), *(getattr(self, name) for name in OTHER_FILES)
        return [TrackFile.named(path).path for path in given if path is not None]

    @property
    def _named(self) -> dict[str, StrPath]:
        named = {name: getattr(self, name) for name in NAMED_COVARIATES}
        return {name: path for name, path in named.items() if path is not None}


def read_spans(genome: Genome, options: CallOptions) -> dict[Chromosome, Stretch]:
    """Return the bins to search."""
    if options.region is not None:
        region = genome.region(options.region)
        return {region.chromosome: region}
    return {one: Stretch.whole(one) for one in genome.select(options.chromosomes)}


def read_settings(options: CallOptions) -> Settings:
    """Return the mixture's settings, with the priors from their file."""
    components = 2 if options.components is None else options.components
    settings = Settings(
        components=None if components == "auto" else int(components),
        family=options.family,
        gamma=None if options.gamma is None or options.gamma == "abc" else float(options.gamma),
        priors=None if options.priors is None else read_priors(Path(options.priors)),
        chains=options.chains,
        iterations=options.iterations,
        burn_in=options.burn_in,
    )
    if settings.priors and settings.components:
        names = component_names(settings.components, 1 if settings.components > 2 else None)
        check_names(settings.priors, names, ["intercept", "distance", *options.covariate_files])
    return settings


def read_annotation(source: ContactMap, options: CallOptions) -> Annotation:
    """Read the domains, genes and motifs, which must lie on a chromosome that is searched."""
    genome, parts = source.genome, []
    is_wanted = options.tads or options.genes or options.motifs
    for chromosome in read_spans(genome, options) if is_wanted else ():
        whole, is_cropped = (
            Stretch.whole(chromosome),
            genome.is_cropped(genome.number(chromosome.name)),
        )
        # The empty bins around a cropped map's reads are no part of it.
        parts.append((with_reads(source, whole) if is_cropped else None) or whole)
    return Annotation(genome, options.tads, options.genes, parts, options.motifs)


def read_design(source: ContactMap, options: CallOptions) -> Design:
    """Read the covariates."""
    searched = read_spans(source.genome, options)
    tracks = {
        name: read_covariate(name, path, source, searched)
        for name, path in options.covariate_files.items()
    }
    return Design(source.bin_size, tracks)


def read_priors(path: Path) -> dict[tuple[str, str], tuple[float, float]]:
    """Return each row's mean and standard deviation. A table of biases is such a file."""
    text = "".join(text_blocks(path)).replace('"', "")
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(n, line) for n, line in lines if line.strip(",;") and not line.startswith("#")]
    first = lines[0][1] if lines else ""
    separator = next((f" *{mark} *" for mark in "\t;," if mark in first), " +")
    header = re.split(separator, first.lower())
    if len(lines) < 2 or not set(PRIOR_COLUMNS) <= set(header):
        raise InputError(
            f"{path} must have the header {' '.join(PRIOR_COLUMNS)}, and a row below it"
        )
    priors = {}
    for number, line in lines[1:]:
        try:
            row = dict(zip(header, re.split(separator, line), strict=False))
            place = row["component"], row["coefficient"]
            mean, spread = float(row["mean"]), float(row["sd"])
            fits = (
                len(re.split(separator, line)) <= len(header) and all(place) and place not in priors
            )
        except (KeyError, ValueError):
            fits = False
        if not (fits and isfinite(mean) and 1e-6 <= spread < 1e100):
            raise InputError(
                f"{path}, line {number}: expected a coefficient not yet listed, its mean, and a "
                f"standard deviation of at least 1e-6, but found {line[:60]!r}"
            )
        priors[place] = mean, spread
    return priors
