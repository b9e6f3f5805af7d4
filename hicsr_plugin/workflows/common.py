"""Rules that every job shares: output names, the distance covered, and the record of a run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hicsr_plugin import __version__
from hicsr_plugin.budget import readable_size
from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.source import Chromosome, ContactMap

StrPath = str | os.PathLike[str]

DEFAULT_DISTANCE_BINS = 200
MOST_DISTANCE_BINS = 2000


def output_path(source: ContactMap, chosen: StrPath | None, suffix: str) -> Path:
    """Return the chosen path, or one beside the input that ends in ``suffix``.

    A map inside a file lends its own name too, so that two resolutions never share an output.
    """
    if chosen is None:
        parts = [
            p for p in source.location.group.split("/") if p not in ("", "resolutions", "cells")
        ]
        return beside(source, "".join(f".{part}" for part in parts) + suffix)
    return plain_path(chosen)


def beside(source: ContactMap, suffix: str) -> Path:
    """Return the input's path with another ending."""
    is_known = source.path.suffix in (".cool", ".mcool", ".scool", ".hic", ".h5")
    return source.path.with_name((source.path.stem if is_known else source.path.name) + suffix)


def plain_path(chosen: StrPath, allowed: str = "") -> Path:
    """Return the path of an output file, refusing names that promise another format."""
    path = Path(chosen)
    if str(chosen).endswith(os.sep):
        raise InputError(f"cannot write {chosen}: it is a folder; name a file")
    promises = path.suffix.lower() in (".mcool", ".scool", ".hic", ".h5", ".gz")
    if "::" in str(path) or (promises and path.suffix != allowed):
        raise InputError(
            f"cannot write {path}: maps are written as whole .cool files, or .mcool by "
            "hicEnhanceGAN, and lists as plain BEDPE"
        )
    return path


def distance_in_bins(
    source: ContactMap, chromosomes: Sequence[Chromosome], max_distance: int | None, least: int
) -> int:
    """Convert the largest distance from bp to bins, within the limits."""
    if max_distance is None:
        return DEFAULT_DISTANCE_BINS
    longest = max((chromosome.n_bins for chromosome in chromosomes), default=0)
    distance = bins_within(source, max_distance, least)
    distance = min(distance, max(longest - 1, DEFAULT_DISTANCE_BINS))
    if distance > MOST_DISTANCE_BINS:
        pixels = sum(c.n_bins * min(distance, c.n_bins / 2) for c in chromosomes)
        raise InputError(
            f"a maximum distance of {max_distance} bp spans more than {MOST_DISTANCE_BINS} bins, "
            f"and makes a band of about {readable_size(4 * pixels)}; give a --maxDistance of "
            f"at most {MOST_DISTANCE_BINS * source.bin_size}, or use larger bins"
        )
    return distance


def bins_within(source: ContactMap, max_distance: int, least: int) -> int:
    """Convert a distance from bp to bins, which must be at least ``least``."""
    if max_distance < least * source.bin_size:
        raise InputError(
            f"a maximum distance of {max_distance} bp is too short for bins of "
            f"{source.bin_size} bp; give at least {least * source.bin_size}"
        )
    return int(max_distance // source.bin_size)


def format_record(kind: str) -> dict[str, Any]:
    """Return the kind and version of a stored result, and the version of its writer."""
    return {"format": kind, "format_version": 1, "version": __version__}


def run_record(
    kind: str, source: ContactMap, chromosomes: Sequence[str] | None, distance: int
) -> dict[str, Any]:
    """Return what every stored result says about its making. See docs/formats.md."""
    return {
        **format_record(kind),
        "input": source.uri,
        "bin_size": source.bin_size,
        "chromosomes": None
        if chromosomes is None
        else [c.name for c in source.select(chromosomes)],
        "max_distance": int(distance * source.bin_size),
    }


def check_seed(seed: int) -> None:
    """Refuse a seed that numpy cannot use."""
    if seed < 0:
        raise InputError(f"a seed cannot be negative, as {seed} is")


def check_threads(threads: int | None) -> None:
    """Refuse a number of threads that could do no work."""
    if threads is not None and threads < 1:
        raise InputError(f"the number of threads must be at least 1, not {threads}")
