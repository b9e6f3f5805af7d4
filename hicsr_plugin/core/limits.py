"""Refuse at once a request that is too large for the machine, or for the method."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.genome import Chromosome
from hicsr_plugin.core.machine import total_memory
from hicsr_plugin.core.machine import usable_cores as usable_cores

# Distances from the diagonal, in bins. Nearer than the first, a loop cannot be told from the decay.
SHORTEST_LOOP = 5
DEFAULT_DISTANCE_BINS = 200
MOST_DISTANCE_BINS = 2000

# A chromosome with reads in fewer bins than this is not searched. Its few pixels would be their own
# background, as each bin's coverage is fitted to them.
FEWEST_MODELLED = 10

# What the tables and models of a map take for each of its bins.
BYTES_PER_BIN = 120


def readable_size(size: float) -> str:
    """Write a size for a message."""
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e6:,.0f} MB"


def require_memory(size: float, way_out: str) -> None:
    """Refuse work that needs more bytes of memory than there are."""
    if size > (total := total_memory()):
        raise InputError(
            f"this needs about {readable_size(size)} of memory, and there is "
            f"{readable_size(total)}; {way_out}"
        )


def require_disk(size: float, folder: Path, way_out: str) -> None:
    """Refuse work that needs more bytes in a folder than are free."""
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"this needs about {readable_size(size)} of disk, and {readable_size(free)} is free "
            f"beside the output; {way_out}"
        )


def check_threads(threads: int | None) -> None:
    """Refuse a number of threads that could do no work."""
    if threads is not None and threads < 1:
        raise InputError(f"the number of threads must be at least 1, not {threads}")


def distance_in_bins(
    bin_size: int, chromosomes: Sequence[Chromosome], max_distance: int | None, least: int
) -> int:
    """Convert the largest distance from bp to bins, within the limits."""
    if max_distance is None:
        return DEFAULT_DISTANCE_BINS
    longest = max((chromosome.n_bins for chromosome in chromosomes), default=0)
    distance = bins_within(bin_size, max_distance, least)
    distance = min(distance, max(longest - 1, DEFAULT_DISTANCE_BINS))
    if distance > MOST_DISTANCE_BINS:
        pixels = sum(c.n_bins * min(distance, c.n_bins / 2) for c in chromosomes)
        raise InputError(
            f"a maximum distance of {max_distance} bp spans more than {MOST_DISTANCE_BINS} bins, "
            f"and makes a band of about {readable_size(4 * pixels)}; give a --maxDistance of "
            f"at most {MOST_DISTANCE_BINS * bin_size}, or use larger bins"
        )
    return distance


def bins_within(bin_size: int, max_distance: int, least: int) -> int:
    """Convert a distance from bp to bins, which must be at least ``least``."""
    if max_distance < least * bin_size:
        raise InputError(
            f"a maximum distance of {max_distance} bp is too short for bins of "
            f"{bin_size} bp; give at least {least * bin_size}"
        )
    return int(max_distance // bin_size)
