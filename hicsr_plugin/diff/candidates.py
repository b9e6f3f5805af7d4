"""The loops to test: those of the pooled maps, or the user's own."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hicsr_plugin.call.loops import list_loops
from hicsr_plugin.call.options import CallOptions
from hicsr_plugin.core.errors import InputError, StrPath
from hicsr_plugin.core.genome import Chromosome, Genome
from hicsr_plugin.core.limits import SHORTEST_LOOP
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.tracks.blacklist import Blacklist
from hicsr_plugin.tracks.files import TrackFile
from hicsr_plugin.tracks.intervals import BEDPE, anchors, read_intervals
from hicsr_plugin.tracks.placement import checked, overlaps

log = logging.getLogger(__name__)


def search_loops(pool: ContactMap, options: CallOptions, runner: Runner) -> pd.DataFrame:
    """Return even the faint candidates of a pool, since it dilutes a loop that one side lacks."""
    return list_loops(pool, options, runner)[["bin1", "bin2", "probability"]]


def read_loops(
    argument: StrPath,
    genome: Genome,
    chromosomes: Sequence[Chromosome],
    longest: int,
    blacklist: Blacklist,
) -> pd.DataFrame:
    """Return the distinct loops of a BEDPE that can be tested, with the bins of their middles."""
    table = read_intervals(argument, BEDPE)
    if table.empty:
        raise InputError(f"{argument} holds no loops")
    (_,) = checked(TrackFile.named(argument), genome, [anchors(table)])
    numbers, others = (genome.numbers(table[name]) for name in ("chrom1", "chrom2"))
    is_reversed = table["start1"] + table["end1"] > table["start2"] + table["end2"]
    table = table.mask(is_reversed, table[BEDPE[3:] + BEDPE[:3]].set_axis(BEDPE, axis=1), axis=0)
    table = table.assign(**_bins(genome, table))
    spans, size = table["bin2"] - table["bin1"], genome.bin_size
    faults = {
        "join two chromosomes": numbers != others,
        "lie outside the chromosomes that are compared": (
            ~np.isin(numbers, [genome.number(one.name) for one in chromosomes])
            | (table[["bin1", "bin2"]].min(axis=1) < 0)
        ),
        f"are shorter than {SHORTEST_LOOP} bins ({SHORTEST_LOOP * size} bp)": spans < SHORTEST_LOOP,
        f"are longer than {longest * size} bp": spans > longest,
        "touch the blacklist": np.any(
            [blacklist.touches(genome, table, side) for side in "12"], axis=0
        ),
    }
    reasons = pd.Series(np.select(list(faults.values()), list(faults), ""))
    left_out = ", ".join(f"{n:,} {why}" for why, n in reasons.value_counts().items() if why)
    if (reasons != "").all():
        raise InputError(f"no loop of {argument} can be tested: {left_out}")
    if left_out:
        log.warning("%s: of %s loops, these are left out: %s", argument, len(table), left_out)
    names = np.array([one.name for one in genome.chromosomes], object)[numbers]
    return table.assign(chrom1=names, chrom2=names)[reasons == ""].drop_duplicates()


def _bins(genome: Genome, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the bin of each anchor's middle, which is -1 off the map."""
    bins = {}
    for side in "12":
        middle = (table[f"start{side}"] + table[f"end{side}"]) // 2
        points = pd.DataFrame({"chrom": table[f"chrom{side}"], "start": middle, "end": middle})
        (found,), bins[f"bin{side}"] = overlaps(genome, [points]), np.full(len(table), -1)
        bins[f"bin{side}"][found["row"]] = found["bin"]
    return bins
