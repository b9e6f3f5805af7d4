"""The GC content of each bin, from a genome as FASTA or 2bit."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import py2bit

from hicsr_plugin.core.errors import InputError, some
from hicsr_plugin.core.genome import Chromosome, Genome
from hicsr_plugin.tracks.assembly import require_lengths, require_names
from hicsr_plugin.tracks.files import TrackFile
from hicsr_plugin.tracks.placement import add_bases

BASES_PER_PIECE = 2**22
# A genome may lack scaffolds and organelles, which are shorter than this share of the longest
# chromosome. If it lacks a longer one, it has lost its end.
SCAFFOLD_SHARE = 0.1

# A sequence's name, the position of a piece of it, and that piece.
Piece = tuple[str, int, bytes]


def gc_content(
    file: TrackFile, pieces: Iterable[Piece], genome: Genome, searched: Iterable[Chromosome]
) -> np.ndarray:
    """Return the share of G and C among each bin's known bases, or NaN where none is known."""
    (gc, at), lengths = np.zeros((2, len(genome.bins))), dict[str, int]()
    for name, position, piece in pieces:
        if position == 0 and lengths:  # The last one is complete, so a mismatch shows early.
            require_lengths(file, genome, dict([next(reversed(lengths.items()))]))
        lengths[name] = position + len(piece)
        if (number := genome.number(name)) >= 0:
            bases = np.frombuffer(piece, np.uint8) | 0x20  # This makes letters lower case.
            for sums, (one, other) in ((gc, b"gc"), (at, b"at")):
                add_bases(sums, genome, number, position, (bases == one) | (bases == other))
    require_names(file, genome, lengths)
    require_lengths(file, genome, lengths)
    found = {genome.number(name) for name in lengths}
    least = SCAFFOLD_SHARE * max(one.n_bins for one in genome.chromosomes)
    if lacking := [
        one.name for one in searched if one.n_bins > least and genome.number(one.name) not in found
    ]:
        raise InputError(
            f"{file} lacks {some(lacking)} of the map, and ends with {next(reversed(lengths))}; if "
            "it is cut short, fetch it again, or else search only the chromosomes that it has"
        )
    return gc / np.where(gc + at, gc + at, np.nan)


def fasta_pieces(blocks: Iterable[str]) -> Iterator[Piece]:
    """Yield the sequences in blocks of whole lines. No index is made, so a pipe will do."""
    name, position = None, 0
    for block in blocks:
        for index, part in enumerate(re.split(">(.*)", block) if ">" in block else [block]):
            if index % 2:
                name, position = next(iter(part.split()), ""), 0
            elif name is not None:
                bases = part.encode().translate(None, b" \t\n")
                for start in range(0, len(bases), BASES_PER_PIECE):
                    yield name, position + start, bases[start : start + BASES_PER_PIECE]
                position += len(bases)


def two_bit_pieces(file: TrackFile) -> Iterator[Piece]:
    """Yield the sequences of a 2bit file."""
    try:
        with py2bit.open(str(file.path)) as genome:
            for name, length in genome.chroms().items():
                for start in range(0, length, BASES_PER_PIECE):
                    end = min(start + BASES_PER_PIECE, length)
                    yield name, start, genome.sequence(name, start, end).encode()
    except (RuntimeError, UnicodeError) as error:
        raise InputError(f"{file} cannot be read as a genome: {error}") from error
