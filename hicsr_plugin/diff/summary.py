"""A comparison's record in words, for the terminal and for the report."""

from collections.abc import Iterator, Mapping
from typing import Any

from hicsr_plugin.diff.changes import BOUNDARIES, CLASSES, LOOPS

ASSUMED_SPREAD = (
    "With one map a side, the test allows for the spread that separate libraries of the same cells "
    "usually show. Cultures or animals can differ by more, and only replicates can show that."
)


def summary_lines(record: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each finding's title and text."""
    for kind in (LOOPS, BOUNDARIES):
        part = record[kind.plural]
        classes = ", ".join(f"{part[name]:,} {name}" for name in CLASSES)
        text = f"{part['tested']:,} tested; in the target {classes} (FDR {record['fdr']:g})"
        yield kind.plural.capitalize(), text
        if overall := part["overall"]:
            fold, low, high = overall["fold"], overall["low_95"], overall["high_95"]
            verdict = "lower" if high < 1 else "higher" if low > 1 else "no clear change"
            text = f"{fold:.2f} times the control's (95% interval {low:.2f} to {high:.2f})"
            yield f"Overall {kind.name} strength", f"{text}: {verdict}"
        if smallest := part["smallest_change"]:
            text = f"{smallest['typical']:.2f}-fold at the depth of a typical {kind.name}"
            best = f"{smallest['best_tenth']:.2f}-fold in the deepest tenth"
            yield f"Smallest visible {kind.name} change", f"{text}, and {best}"
        if part["spread"] and not record["spread_is_assumed"]:
            yield f"Spread of a {kind.name} in replicates", f"{part['spread']:.0%}"
    if record["spread_is_assumed"]:
        yield "No replicates", ASSUMED_SPREAD
