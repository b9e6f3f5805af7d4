"""What a search for loops tells its user in words, both on the screen and in the report."""

from collections.abc import Iterator, Mapping
from typing import Any


def loop_summary(record: Mapping[str, Any]) -> Iterator[str]:
    """Yield sentences on a search's bin sizes, its junctions, and what the map could have shown."""
    by_size, sensitivity = record["loops_by_bin_size"], record["sensitivity"]
    if len(by_size) > 1:
        counts = ", ".join(f"{count:,} at {kilobases(size)}" for size, count in by_size.items())
        yield f"Placed in the finest bins that show them: {counts}."
    yield (
        f"Junctions of rearrangements or of assembly errors, not listed as loops: "
        f"{record['junctions']:,}."
    )
    more, shortest = sensitivity["with_more_reads"], kilobases(record["min_distance"])
    yield (
        f"This map could show about {sensitivity['share_found']:.0%} of typical mammalian loops of "
        f"{shortest} or more: {more['2']:.0%} with twice the reads, and {more['4']:.0%} with four "
        f"times. Bins of {kilobases(sensitivity['advised_bin_size'])} suit its depth."
    )


def kilobases(length: int | str) -> str:
    """Write a length in bp for a reader."""
    return f"{int(length) / 1000:g} kb"
