"""Search a map for loops, at each bin size that its depth supports, and make one list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from hicsr_plugin.call.bin_sizes import loop_distances
from hicsr_plugin.call.foci import Level, search_level
from hicsr_plugin.call.loop_model import LoopModel
from hicsr_plugin.call.merging import merged
from hicsr_plugin.call.options import CallOptions
from hicsr_plugin.call.search import Findings, Job
from hicsr_plugin.call.sensitivity import Sensitivity
from hicsr_plugin.call.table import LEAST_LISTED, q_values
from hicsr_plugin.core.band import Pixels
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.tracks.blacklist import Blacklist

# A junction is listed from this probability.
LEAST_JUNCTION = 0.9
DECIDED_BY = (
    "A neural network, trained on published loops of human Hi-C maps and on simulated maps, judged "
    "each pixel from the reads around it and along its two anchors. Its odds and the ZIP/Potts "
    "mixture's posterior were weighed into each loop's probability, which was calibrated on "
    "chromosomes kept out of training and on simulated maps. The p-value decided nothing."
)


def find_loops(jobs: Sequence[Job], store: Callable[[Pixels], None]) -> Findings:
    """Find the loops, and hand each pixel's probability of being signal to ``store``.

    There is a job for each bin size, from fine to coarse. The probabilities and the fit are the
    first one's.
    """
    model = LoopModel.read(device=jobs[0].options.device)
    levels = [search_level(job, model, store if job is jobs[0] else None) for job in jobs]
    foci, finest = _ranked(levels), levels[0]
    loops = foci[(foci["qvalue"] <= finest.job.options.fdr) & (foci["probability"] >= LEAST_LISTED)]
    junctions = merged([(level.job.source, level.junctions) for level in levels])
    junctions = junctions[junctions["probability"] >= LEAST_JUNCTION]
    sizes, widths = [job.source.bin_size for job in jobs], loops["bin_size"].value_counts()
    sensitivity = Sensitivity.of(levels[-1].search, model.header["sensitivity"])
    record = {
        "decided_by": DECIDED_BY,
        "loops_by_bin_size": {str(size): int(widths.get(size, 0)) for size in sizes},
        "junctions": len(junctions),
        "sensitivity": sensitivity.record(sizes),
        "searched_bins": finest.n_bins,
        "dispersion": vars(finest.dispersion),
        "reads_per_contact": finest.reads_per_contact,
    }
    return LoopFindings(
        finest.search, finest.fit, finest.tried, lambda: [loops], record, junctions, sensitivity
    )


@dataclass(frozen=True)
class LoopFindings(Findings):
    """`Findings`, with the junctions of rearrangements and what the map could have shown."""

    junctions: pd.DataFrame
    sensitivity: Sensitivity


def list_loops(source: ContactMap, options: CallOptions, runner: Runner) -> pd.DataFrame:
    """Return the foci at a map's own bin size, with a ``probability`` of at least 0.05.

    Each has the genome-wide ``bin1`` and ``bin2``, and a ``qvalue``. No file is written.
    """
    (distances,) = loop_distances([source], options)
    blacklist = Blacklist.read(options.blacklist, source.genome)
    job = Job.plain(source, distances, options, runner, blacklist)
    return _ranked([search_level(job, LoopModel.read(device=options.device))])


def _ranked(levels: Sequence[Level]) -> pd.DataFrame:
    """Merge the levels' foci, and give each its q-value among all of them."""
    sources = [level.job.source for level in levels]
    foci = merged(
        [
            (source, level.foci.assign(bin_size=source.bin_size))
            for source, level in zip(sources, levels, strict=True)
        ]
    )
    return foci.assign(qvalue=q_values(foci["probability"].to_numpy()))
