"""GC content from a genome's sequence."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import py2bit
import pyfastx

from hicsr_plugin.errors import InputError
from hicsr_plugin.tracks.genome import Genome
from hicsr_plugin.tracks.text import opened

BASES_PER_PART = 2**18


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
        step = max(BASES_PER_PART // size, 1)
        for first in range(bins.start, bins.stop, step):
            n_bins, position = min(step, bins.stop - first), start + (first - bins.start) * size
            part = sequence[position : position + n_bins * size]
            content[first : first + n_bins] = _shares(part.ljust(n_bins * size), n_bins)
    genome.require_match(path, names)
    return content


def _shares(sequence: str, n_bins: int) -> np.ndarray:
    bases = np.frombuffer(sequence.encode("ascii", "replace"), np.uint8).reshape(n_bins, -1) | 0x20
    gc, at = (
        ((bases == ord(one)) | (bases == ord(other))).sum(axis=1, dtype=np.int32)
        for one, other in ("gc", "at")
    )
    return gc / np.where(gc + at, gc + at, np.nan)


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
