"""Where a search could have found anything, so that its list can be compared with others."""

from collections.abc import Collection
from typing import Any

from hicsr_plugin.core.genome import Stretch
from hicsr_plugin.core.limits import DEFAULT_DISTANCE_BINS
from hicsr_plugin.io.contact_map import ContactMap

BINS_PER_LOOK = 1024
# Contigs can number thousands, so only this many of the longest are trimmed to their reads.
MOST_TRIMMED = 200


def with_reads(source: ContactMap, span: Stretch) -> Stretch | None:
    """Trim a stretch to its first and last bin with reads, or return None if it has none."""
    parts, ends = span.split(BINS_PER_LOOK), []
    for order in (parts, parts[::-1]):
        for part in order:
            found = source.entries(span.chromosome, part.start, part.stop, DEFAULT_DISTANCE_BINS)
            rows, distances, _ = found
            if len(rows):
                ends += [int(rows.min()), int((rows + distances).max())]
                break
        else:
            return None
    return Stretch(span.chromosome, min(ends), min(max(ends) + 1, span.stop))


def searched_record(
    source: ContactMap, spans: Collection[Stretch], distances: range
) -> dict[str, Any]:
    """Return the keys ``min_distance`` and ``searched`` of a list's record."""
    genome, searched = source.genome, {}
    longest = set(sorted(spans, key=lambda span: -span.n_bins)[:MOST_TRIMMED])
    for span in filter(None, (with_reads(source, one) if one in longest else one for one in spans)):
        number = genome.number(span.chromosome.name)
        _, first, end = genome.extent(number)
        searched[span.chromosome.name] = {
            "start": first + span.start * source.bin_size,
            "end": end
            if span.stop == span.chromosome.n_bins
            else first + span.stop * source.bin_size,
            "length": None if genome.is_cropped(number) else end,
        }
    return {"min_distance": distances[0] * source.bin_size, "searched": searched}
