"""Fit the expected model to a map's chromosomes, in one pass over the file."""

from collections.abc import Sequence

from hicsr_plugin.maps.band import Entries
from hicsr_plugin.maps.expected import Expected, Tally, fit_expected
from hicsr_plugin.maps.source import Chromosome, ContactMap
from hicsr_plugin.maps.stretch import Stretch, split
from hicsr_plugin.workflows.runner import Runner

SHORT_BINS = 500
PIXELS_PER_STRETCH = 2_000_000


def fit_map(
    source: ContactMap, chromosomes: Sequence[Chromosome], width: int, runner: Runner
) -> dict[Chromosome, Expected]:
    """Return the expected model of each chromosome.

    A long chromosome has a decay of its own. Short ones share one, fitted to all the short ones
    in the file, so a chromosome's model does not depend on which others were asked for.
    """
    groups = [[chromosome] for chromosome in chromosomes if chromosome.n_bins >= SHORT_BINS]
    if len(groups) < len(chromosomes):
        groups.append([other for other in source.chromosomes if other.n_bins < SHORT_BINS])
    tallies = {member: Tally.empty(member.n_bins, width) for group in groups for member in group}

    def read(stretch: Stretch) -> Entries:
        return source.entries(stretch.chromosome, stretch.start, stretch.stop, width)

    for stretch, pixels in runner.map("Reading", read, split(tallies, PIXELS_PER_STRETCH // width)):
        tallies[stretch.chromosome].add(pixels)

    models: dict[Chromosome, Expected] = {}
    for group in groups:
        models.update(zip(group, fit_expected([tallies[member] for member in group]), strict=True))
    return {chromosome: models[chromosome] for chromosome in chromosomes}
