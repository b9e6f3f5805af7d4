"""Open several maps at one bin size, and pool their reads."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from hicsr_plugin.core.band import second_bins
from hicsr_plugin.core.errors import InputError, StrPath, some
from hicsr_plugin.core.genome import Chromosome, plain_name
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.locate import USUAL_BIN_SIZE, locate
from hicsr_plugin.io.merged import MergedStore, Term

log = logging.getLogger(__name__)


def open_maps(uris: Sequence[StrPath], bin_size: int | None = None) -> list[ContactMap]:
    """Open maps of any format at one bin size, merging the bins of those that lack it.

    Without ``bin_size``, it is the size nearest to 10 kb among those that some file holds and
    that all can reach. If there is none, it is the smallest size that all can reach.
    """
    files = MapFiles(uris)
    return files.at(_common_bin_size(files.offers) if bin_size is None else bin_size)


class MapFiles:
    """Files of maps, each of whose bin sizes is opened once, when it is first needed."""

    def __init__(self, uris: Sequence[StrPath]) -> None:
        """Find the bin sizes that each file holds, which are the keys of its ``offers``."""
        if not uris:
            raise InputError("the list of maps is empty")
        self._uris, self.offers = uris, [_bin_sizes(os.fspath(uri)) for uri in uris]

    def at(self, bin_size: int, quiet: bool = False) -> list[ContactMap]:
        """Return each map at this size. Unless ``quiet``, say whose bins are merged to reach it."""
        maps = []
        for uri, offer in zip(self._uris, self.offers, strict=True):
            if not (fitting := [size for size in offer if bin_size > 0 and bin_size % size == 0]):
                raise InputError(
                    f"{uri} has no resolution {bin_size}; it has "
                    f"{some([str(size) for size in sorted(offer)])}, and none that divides it"
                )
            size = max(fitting)
            source = offer[size] = offer[size] or ContactMap(uri, bin_size=size)
            if size < bin_size and not quiet:
                log.info("%s: merging bins of %d bp into bins of %d bp", uri, size, bin_size)
            maps.append(source.coarsened(bin_size // size))
        return maps


def _bin_sizes(uri: str) -> dict[int, ContactMap | None]:
    """Return the bin sizes that a file offers, with the map if it had to be opened to see them."""
    location = locate(uri, quiet=True)
    if location.levels and not location.is_named:
        return dict.fromkeys(location.levels)
    source = ContactMap(uri)
    return {source.bin_size: source}


def _common_bin_size(offers: Sequence[dict[int, ContactMap | None]]) -> int:
    held = sorted(set().union(*offers))
    common = [size for size in held if all(any(size % own == 0 for own in one) for one in offers)]
    if not common:
        return math.lcm(*(min(offer) for offer in offers))
    nearest = min(common, key=lambda size: round(abs(math.log(size / USUAL_BIN_SIZE)), 9))
    if len(held) > 1:
        log.info("Using the resolution of %d bp", nearest)
    return nearest


def pooled(maps: Sequence[ContactMap], quiet: bool = False) -> ContactMap:
    """Return a view of the sum of the maps' cis reads, on the chromosomes that all of them have.

    Its chromosomes have the first map's names and order. One map is returned as it is. Unless
    ``quiet``, a warning names the chromosomes that are left out.
    """
    first, *others = maps
    if not others:
        return first
    for one, other in combinations(maps, 2):
        _require_distinct(one, other)
    if other_size := next((one for one in others if one.bin_size != first.bin_size), None):
        raise InputError(
            f"{first.uri} has bins of {first.bin_size} bp and {other_size.uri} of "
            f"{other_size.bin_size} bp; give maps of one bin size"
        )
    shared = _shared_chromosomes(maps)
    owned = list(zip(*shared, strict=True))
    for source, used in zip(maps, map(set, owned), strict=True):
        if not quiet and (left := [one.name for one in source.chromosomes if one not in used]):
            log.warning("%s: leaving out %s, which not all the maps share", source.uri, some(left))
    # Where a map was cut short, the sum ends with the shortest.
    kept = [own[0].offset + np.arange(min(one.n_bins for one in own)) for own in shared]
    bins = first.bins.iloc[np.concatenate(kept)].reset_index(drop=True)
    bins["chrom"] = bins["chrom"].cat.remove_unused_categories()
    terms = [
        Term(source.rows, own, divisor=source.count_factor)
        for source, own in zip(maps, owned, strict=True)
    ]
    members = {own[0].name: own for own in shared}
    read_band = partial(_summed_band, maps, members)
    view = first.view_of(MergedStore(bins, terms), first.bin_size, 1, read_band)
    view.files = list(dict.fromkeys(file for source in maps for file in source.files))
    view.uri = " + ".join(source.uri for source in maps)
    view.name = " + ".join(source.name for source in maps)
    return view


def _summed_band(
    maps: Sequence[ContactMap],
    members: Mapping[str, Sequence[Chromosome]],
    chromosome: Chromosome,
    start: int,
    stop: int,
    width: int,
) -> np.ndarray:
    """Add up the maps' bands, which is quicker than to merge their rows."""
    total = np.zeros((stop - start, width), np.int64)
    for source, own in zip(maps, members[chromosome.name], strict=True):
        total += source.reads(own, start, stop, width)
    if stop + width > chromosome.n_bins:
        total *= second_bins(*total.shape) + start < chromosome.n_bins
    return total


def _require_distinct(one: ContactMap, other: ContactMap) -> None:
    """Refuse the same reads twice. The levels of one file are the same reads, but cells are not."""
    groups = {one.location.group, other.location.group}
    are_levels = groups <= set(one.location.levels.values())
    if one.path.samefile(other.path) and (len(groups) == 1 or are_levels):
        also = "" if one.uri == other.uri else f", also as {other.uri}"
        raise InputError(f"{one.uri} is given twice{also}; its reads can count only once")


def _shared_chromosomes(maps: Sequence[ContactMap]) -> list[list[Chromosome]]:
    """Return, for each chromosome that all the maps have, every map's own record of it."""
    first, shared = maps[0], []
    for number, chromosome in enumerate(first.chromosomes):
        numbers = [source.genome.number(chromosome.name) for source in maps]
        if min(numbers) < 0:
            continue
        pairs = list(zip(maps, numbers, strict=True))
        if not (odd := [pair for pair in pairs if not _same_extent(first, number, *pair)]):
            shared.append([source.chromosomes[own] for source, own in pairs])
        # hg19 and GRCh37 differ in their mitochondrial sequence alone.
        elif plain_name(chromosome.name) != "m":
            places = (
                "{1:,} to {2:,} in {0}".format(_with_assembly(one), *one.genome.extent(own)[1:])
                for one, own in ((first, number), odd[0])
            )
            raise InputError(
                f"{chromosome.name} spans {' but '.join(places)}; give maps of one assembly"
            )
    if not shared:
        names = (f"{one.uri} has {some([c.name for c in one.chromosomes])}" for one in maps)
        raise InputError(f"no chromosome is in all of the maps: {'; '.join(names)}")
    return shared


def _same_extent(one: ContactMap, number: int, other: ContactMap, other_number: int) -> bool:
    """Compare two chromosomes' ends. Some programs round a length up to a whole bin."""
    (_, start, end), (_, other_start, other_end) = (
        one.genome.extent(number),
        other.genome.extent(other_number),
    )
    if start != other_start:
        return False
    shorter = (one, number) if end < other_end else (other, other_number)
    is_rounded = max(end, other_end) == -(-min(end, other_end) // one.bin_size) * one.bin_size
    return end == other_end or is_rounded or shorter[0].genome.is_cropped(shorter[1])


def _with_assembly(source: ContactMap) -> str:
    return source.uri if source.assembly == "unknown" else f"{source.uri} ({source.assembly})"
