"""Recognise circular chromosomes, such as those of bacteria, plasmids and organelles."""

import logging
from collections.abc import Sequence

import numpy as np

from hicsr_plugin.core.errors import listed, some
from hicsr_plugin.core.expected import IGNORED_DIAGONALS
from hicsr_plugin.core.genome import Chromosome
from hicsr_plugin.io.contact_map import ContactMap

log = logging.getLogger(__name__)

# No known circular chromosome is longer than this. One with fewer bins than this cannot be told
# from a single domain with a loop at its corner.
LONGEST_BP, FEWEST_BINS = 20_000_000, 40
# The corner is compared with the diagonal out to this many bins, in rows this near the ends.
REACH, END_BINS = 6, 40
# A circle's corner holds at least this share of the diagonal's reads, this many times those halfway
# along the chromosome, and this many reads. Chosen on the bacteria, the yeasts (whose telomeres
# touch) and the blocks of single domains among the training maps.
LEAST_SHARE, LEAST_FOLD, FEWEST_READS = 0.5, 4, 10


def circular_chromosomes(source: ContactMap, names: Sequence[str] | None) -> frozenset[Chromosome]:
    """Return the chromosomes that are named, or for None those whose ends the map shows joined."""
    if names is not None:
        return frozenset(source.genome.select(names) if listed(names) else ())
    found = [one for one in source.chromosomes if _looks_circular(source, one)]
    if found:
        log.info(
            "Circular, as the ends are neighbours in the map: %s", some([c.name for c in found])
        )
    return frozenset(found)


def _looks_circular(source: ContactMap, chromosome: Chromosome) -> bool:
    """Return whether the first bins meet the last ones about as often as they meet each other."""
    n_bins = chromosome.n_bins
    if not FEWEST_BINS <= n_bins <= LONGEST_BP / source.bin_size:
        return False
    top = source.reads(chromosome, 0, REACH, n_bins)
    # Across the origin, d pairs of bins lie d apart, and all are on the diagonal n_bins - d.
    distances = np.arange(IGNORED_DIAGONALS, REACH + 1)
    corner = top[:, n_bins - distances].sum(axis=0)
    halfway = top[:, n_bins // 2 - REACH : n_bins // 2].mean() * distances.sum()
    if corner.sum() < max(LEAST_FOLD * halfway, FEWEST_READS):
        return False
    end = min(END_BINS, n_bins // 2)
    rows = (source.reads(chromosome, at, at + end - REACH, REACH + 1) for at in (0, n_bins - end))
    first, last = (band[:, distances] @ distances for band in rows)
    # The outermost bins may be poorly covered, or may lie in a dense domain, so the lower counts.
    expected = min(np.r_[first, last].mean(), np.r_[first[:REACH], last[-REACH:]].mean())
    return bool(corner.sum() > LEAST_SHARE * expected)
