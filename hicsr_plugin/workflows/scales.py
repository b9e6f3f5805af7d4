"""Read what hicGAN's normalisation needs to know of a map."""

from hicsr_plugin.maps.scale import Scale
from hicsr_plugin.maps.source import Chromosome, ContactMap


def read_scales(source: ContactMap) -> dict[Chromosome, Scale]:
    """Return each chromosome's scale, from all of its cis reads."""
    totals = {chromosome: source.cis_totals(chromosome) for chromosome in source.chromosomes}
    most = max(reads for reads, _ in totals.values())
    return {c: Scale(max(most, 1) / max(reads, 1), top) for c, (reads, top) in totals.items()}
