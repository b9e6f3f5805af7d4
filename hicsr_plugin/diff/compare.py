"""Choose the loops and boundaries to test in a way that favours neither side, and test them.

Places are found in the pool of all reads, and the test takes their pooled count as given, so the
choice cannot make a change appear. But if one side is much deeper, the pool shows mostly that
side's places. So a second pool is searched, with the deeper side thinned to the other's depth. What
only that pool shows is tested on the thinned reads, for which the same argument holds. The overall
change is measured on that pool alone, as it is as likely to hold either side's places.
"""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hicsr_plugin.call.options import CallOptions
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.diff import candidates
from hicsr_plugin.diff.changes import (
    BOUNDARIES,
    LOOPS,
    Kind,
    classify,
    overall_change,
    smallest_change,
)
from hicsr_plugin.diff.counts import Counts
from hicsr_plugin.diff.measure import measure
from hicsr_plugin.diff.samples import Design, Samples

log = logging.getLogger(__name__)

# Places of the two pools that lie within this many bins of each other are the same.
SAME_PLACE = 2


@dataclass(frozen=True)
class Tested:
    """The loops or the boundaries that were tested, in the genome's order."""

    kind: Kind
    table: pd.DataFrame
    """Each place's bins, the figures of `classify`, and its ``row`` among the measurements."""
    counts: Counts
    """From all the reads."""
    summary: dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """The results, with the `Measurements.squares` of the loops if they were kept."""

    loops: Tested
    boundaries: Tested
    squares: np.ndarray


def compare(
    samples: Samples,
    given: pd.DataFrame | None,
    search: CallOptions,
    window: int,
    fdr: float,
    runner: Runner,
    keep_squares: bool = False,
) -> Comparison:
    """Test the ``given`` loops or those that a search finds, and the boundaries."""
    even = samples.evened(search.seed)
    if given is not None:
        loops = _joined([given[["bin1", "bin2"]].drop_duplicates()], samples)
    else:
        pools = [one.pool() for one in (samples, even) if one]
        loops = _joined([candidates.search_loops(pool, search, runner) for pool in pools], samples)
    pairs = loops[["bin1", "bin2"]].to_numpy(int)
    whole = measure(samples, pairs, window, runner, keep_squares)
    thin = measure(even, pairs, window, runner) if even else whole

    searched = [whole, thin] if even else [whole]
    boundaries = _joined(
        [pd.DataFrame({"bin1": one.find_boundaries()}) for one in searched], samples
    )
    counts = [one.boundaries(boundaries["bin1"].to_numpy()) for one in (whole, thin)]
    tested = _test(LOOPS, loops, whole.loops, thin.loops, samples.design, fdr)
    return Comparison(
        tested,
        _test(BOUNDARIES, boundaries, counts[0], counts[1], samples.design, fdr),
        whole.squares[:, :, tested.table["row"] if keep_squares else slice(0)],
    )


def _joined(found: list[pd.DataFrame], samples: Samples) -> pd.DataFrame:
    """Put the places of the whole pool, and of the even one if there is one, in order."""
    places = pd.concat([one.assign(in_even=bool(number)) for number, one in enumerate(found)])
    bins = places.filter(like="bin")
    places = places[~samples.excluded[bins.to_numpy(int)].any(axis=1)]
    return places.sort_values(list(bins), kind="stable", ignore_index=True)


def _test(
    kind: Kind, places: pd.DataFrame, whole: Counts, thin: Counts, design: Design, fdr: float
) -> Tested:
    """Test every place of the whole pool, and those that only the even pool has."""
    in_even, bins = places["in_even"].to_numpy(bool), places.filter(like="bin").to_numpy(float)
    counts = Counts.joined([whole, thin])[np.arange(len(places)) + len(places) * in_even]
    testable = counts.testable(design)
    is_new = KDTree(bins[~in_even]).query(bins, p=np.inf)[0] > SAME_PLACE
    rows = np.flatnonzero(testable & (~in_even | is_new))
    if lost := int((~testable & ~in_even).sum()):
        log.info(
            "%s without reads around them on both sides, and not tested: %d",
            kind.plural.capitalize(),
            lost,
        )

    chosen = places.iloc[rows].reset_index(drop=True)
    figures, spread = classify(counts[rows], design, kind, fdr, chosen)
    fair = testable & in_even if (testable & in_even).any() else testable
    probability = places[fair].get("probability", 1.0)
    summary = {
        "overall": overall_change(counts[fair], design, kind, np.asarray(probability)),
        "smallest_change": smallest_change(figures["standard_error"], kind),
        "spread": spread,
    }
    return Tested(kind, chosen.join(figures).assign(row=rows), whole[rows], summary)
