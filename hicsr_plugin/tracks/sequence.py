"""GC content from a genome's sequence."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import py2bit
import pyfastx

from hicsr_plugin.errors import InputError
from hicsr_plugin.tracks.genome import Genome
from hicsr_plugin.tracks.text import opened

# Bytes become 1 for A and T, 2 for G and C, and 0 for unknown bases.
_KINDS = bytes((chr(byte) in "ATat") + 2 * (chr(byte) in "GCgc") for byte in range(256))


def is_sequence(path: Path) -> bool:
    """Return whether a file is 2bit or FASTA."""
    with opened(path) as stream:
        return path.suffix.lower() == ".2bit" or stream.read(1000).lstrip().startswith(">")


def gc_content(path: Path, genome: Genome) -> np.ndarray:
    """Return the share of G and C among each bin's known bases, or NaN where none is known."""
    content, names = np.full(len(genome.source.bins), np.nan), []
    for name, sequence in _sequences(path):
        names.append(name)
        if (number := genome.number(name)) < 0:
            continue
        (bins, start, end), size = genome.extent(number), genome.source.bin_size
        if abs(len(sequence) - end) >= size:
            raise InputError(
                f"{name} has {len(sequence):,} bp in {path} and {end:,} in the map; give the "
                "assembly that the map was built on, or a track of GC content"
            )
        kinds = np.frombuffer(sequence.encode().translate(_KINDS), np.uint8)
        for index, first in enumerate(range(start, end, size), bins.start):
            part = kinds[first : first + size]
            if known := np.count_nonzero(part):
                content[index] = np.count_nonzero(part == 2) / known
    genome.require_match(path, names)
    return content


def _sequences(path: Path) -> Iterator[tuple[str, str]]:
    """Stream the sequences. Nothing is indexed, so the file's folder may be read-only."""
    try:
        if path.suffix.lower() == ".2bit":
            with py2bit.open(str(path)) as file:
                yield from ((name, file.sequence(name)) for name in file.chroms())
        else:
            yield from pyfastx.Fastx(str(path), format="fasta")
    except (RuntimeError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as a genome: {error}") from error
