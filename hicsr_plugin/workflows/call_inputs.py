"""Read and check everything that a search needs beside the map's pixels, before it starts."""

from pathlib import Path

from hicsr_plugin.call.design import Design
from hicsr_plugin.maps.source import Chromosome
from hicsr_plugin.maps.stretch import Stretch
from hicsr_plugin.mixture.priors import check_names
from hicsr_plugin.mixture.settings import Settings, component_names
from hicsr_plugin.tracks.annotation import Annotation
from hicsr_plugin.tracks.covariates import read_covariate
from hicsr_plugin.tracks.genome import Genome
from hicsr_plugin.tracks.priors import read_priors
from hicsr_plugin.workflows.call_options import CallOptions


def read_spans(genome: Genome, options: CallOptions) -> dict[Chromosome, Stretch]:
    """Return the bins to search."""
    if options.region is not None:
        region = genome.region(options.region)
        return {region.chromosome: region}
    return {one: Stretch.whole(one) for one in genome.source.select(options.chromosomes)}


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
        check_names(settings.priors, names, ["intercept", "distance", *options.tracks])
    return settings


def read_annotation(genome: Genome, options: CallOptions) -> Annotation:
    """Read the domains and the genes."""
    tads, genes = (None if path is None else Path(path) for path in (options.tads, options.genes))
    return Annotation(genome, tads, genes)


def read_design(genome: Genome, options: CallOptions) -> Design:
    """Read the covariates."""
    tracks = {name: read_covariate(name, path, genome) for name, path in options.tracks.items()}
    return Design(genome.source.bin_size, tracks)
