"""Find the bins of a map that intervals and runs of bases lie in."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from hicsr_plugin.core.genome import Genome
from hicsr_plugin.tracks.assembly import require_names, require_within, whole_lengths
from hicsr_plugin.tracks.files import TrackFile
from hicsr_plugin.tracks.spans import Spans, runs


def checked(
    file: TrackFile, genome: Genome, chunks: Iterable[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """Pass on a file's intervals, and refuse it if they are not of the map's assembly."""
    lengths, names = whole_lengths(genome), dict[str, None]()
    for chunk in chunks:
        names |= dict.fromkeys(chunk["chrom"].unique())
        require_within(file, chunk, lengths[genome.numbers(chunk["chrom"])], genome.bin_size)
        yield chunk
    require_names(file, genome, names)


def overlaps(genome: Genome, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Yield for each chunk the ``row`` and the ``bin`` of each overlap, and the ``bases`` shared.

    The chunk's ``value`` goes with them, if it has one. An empty interval counts as one base.
    """
    lefts, rights = Spans.of(genome, genome.bins)
    for chunk in chunks:
        starts, ends = Spans.of(genome, chunk)
        rows, bins = runs(np.searchsorted(rights, starts, "right"), np.searchsorted(lefts, ends))
        bases = np.minimum(ends[rows], rights[bins]) - np.maximum(starts[rows], lefts[bins])
        values = {"value": chunk["value"].to_numpy()[rows]} if "value" in chunk else {}
        yield pd.DataFrame({"row": rows, "bin": bins, "bases": bases, **values}, copy=False)


def add_bases(
    sums: np.ndarray, genome: Genome, number: int, position: int, values: np.ndarray
) -> None:
    """Add to each bin's sum the values of its bases, which begin at a chromosome's ``position``."""
    bins, start, end = genome.extent(number)
    low, high = max(position, start), min(position + len(values), end)
    if low < high:
        last_bin = bins.stop - bins.start - 1
        first, last = (min((at - start) // genome.bin_size, last_bin) for at in (low, high - 1))
        cuts = np.maximum(start + np.arange(first, last + 1) * genome.bin_size - low, 0)
        inside = values[low - position : high - position]
        kind = np.int32 if values.dtype == bool else float
        sums[bins][first : last + 1] += np.add.reduceat(inside, cuts, dtype=kind)
