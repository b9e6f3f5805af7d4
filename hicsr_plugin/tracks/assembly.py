"""Refuse a file whose chromosomes, lengths or positions show that it is not of the map's genome."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from hicsr_plugin.core.errors import InputError, some
from hicsr_plugin.core.genome import Genome
from hicsr_plugin.tracks.files import CROPPED, TrackFile

# A tool may leave its last window whole, so an interval's end may pass the chromosome's this far.
LONGEST_WINDOW = 10**6
# Fewer rows than this, or a finer grid, could look like windows by chance.
FEWEST_WINDOWS, SHORTEST_WINDOW = 50, 10


def require_names(file: TrackFile, genome: Genome, names: Iterable[str]) -> None:
    """Refuse a file none of whose chromosomes is in the map."""
    if not (names := list(names)):
        once = "; a pipe can serve only one option and one resolution" * file.path.is_fifo()
        raise InputError(f"{file} holds no intervals{once}")
    if all(genome.number(name) < 0 for name in names):
        raise InputError(
            f"{file} names no chromosome of the map: it has {some(names)}, where the map has "
            f"{some([chromosome.name for chromosome in genome.chromosomes])}"
        )


def require_lengths(file: TrackFile, genome: Genome, lengths: Mapping[str, int]) -> None:
    """Refuse lengths that differ from the map's by a bin or more, unless a crop explains it."""
    for name, length in lengths.items():
        if (number := genome.number(name)) < 0:
            continue
        end = genome.extent(number)[2]
        sides = f"{name} has {length:,} bp in {file} and {end:,} in the map"
        if length <= end - genome.bin_size:
            raise InputError(
                f"{sides}, so the file is cut short or of another assembly; give a whole one of "
                "the assembly that the map was built on"
            )
        if length >= end + genome.bin_size and not (
            file.map_is_cropped or genome.is_cropped(number)
        ):
            raise _too_long(file, sides)


def require_within(
    file: TrackFile, intervals: pd.DataFrame, lengths: np.ndarray, bin_size: int
) -> None:
    """Refuse intervals that lie well past ``lengths``, which are infinite where unknown."""
    starts, ends = (intervals[name].to_numpy() - bin_size for name in ("start", "end"))
    past = np.flatnonzero((starts >= lengths) | (ends >= lengths + LONGEST_WINDOW))
    if len(past) and not file.map_is_cropped:
        row = past[np.argmax(ends[past] - lengths[past])]
        name, end = intervals["chrom"].iloc[row], intervals["end"].iloc[row]
        sides = f"{name} reaches {end:,} bp in {file} and has {lengths[row]:,.0f} in the map"
        raise _too_long(file, sides)


def whole_lengths(genome: Genome) -> np.ndarray:
    """Return each chromosome's length, or infinity if it is cropped. Index -1 is infinite too."""
    numbers = range(len(genome.chromosomes))
    lengths = [np.inf if genome.is_cropped(n) else genome.extent(n)[2] for n in numbers]
    return np.array([*lengths, np.inf])


def _too_long(file: TrackFile, sides: str) -> InputError:
    column = "" if file.column is None else f"::{file.column}"
    return InputError(
        f"{sides}, so either the file is of another assembly or the map is cropped; give a file of "
        f"the map's assembly, or for a cropped map write {file}{column}::{CROPPED}"
    )


class Windows:
    """Learns chromosomes' lengths from a signal in equal windows, each last one cut short."""

    def __init__(self) -> None:
        """Start with no rows."""
        self._step, self._rows = 0, 0
        self._seen: list[pd.DataFrame] = []

    def add(self, chunk: pd.DataFrame) -> None:
        """Note the grid that all starts lie on, and the ends that lie off it."""
        if 0 < self._step < SHORTEST_WINDOW or chunk.empty:
            return
        self._step = int(np.gcd.reduce(chunk["start"].to_numpy(), initial=self._step))
        self._rows += len(chunk)
        rows = chunk.assign(off=chunk["end"] % max(self._step, 1) > 0)
        by_name = rows.groupby("chrom", observed=True)
        self._seen.append(by_name.agg({"start": "min", "end": "max", "off": "sum"}))

    def lengths(self) -> dict[str, int]:
        """Return the chromosomes whose windows run from 0 to the only end that is off the grid."""
        if self._step < SHORTEST_WINDOW or self._rows < FEWEST_WINDOWS:
            return {}
        by_name = pd.concat(self._seen).groupby(level=0, observed=True)
        seen = by_name.agg({"start": "min", "end": "max", "off": "sum"})
        is_whole = (seen["start"] == 0) & (seen["end"] % self._step > 0) & (seen["off"] <= 1).all()
        return seen["end"][is_whole].to_dict()
