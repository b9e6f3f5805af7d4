"""Read the sites of CTCF's motif, with the strand of each."""

import logging

import pandas as pd

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.genome import Genome
from hicsr_plugin.tracks.intervals import BED, Table
from hicsr_plugin.tracks.placement import checked

log = logging.getLogger(__name__)

# This matches CTCF, CTCF_HUMAN and HOMER's CTCF(Zf), but not its relative CTCFL.
CTCF = r"(?i)ctcf(?![a-z])"
FORMATS = "give BED with + or - in its sixth column, GFF, or FIMO's table"


def read_motifs(table: Table, genome: Genome) -> pd.DataFrame:
    """Return the sites that have a ``strand``. Of several factors' sites, keep CTCF's."""
    file = table.file
    if "strand" not in table.columns:
        raise InputError(f"{file} has no strands, so it shows no orientation; {FORMATS}")
    chunks = table.chunks(f"; {FORMATS}", **table.known("strand", "name"))
    rows = pd.concat(checked(file, genome, chunks), ignore_index=True)
    is_ctcf = rows["name"].str.contains(CTCF, na=False) if "name" in rows else pd.Series([False])
    if is_ctcf.any() and not is_ctcf.all():
        log.info("%s: %d of its %d sites are CTCF's", file.path.name, is_ctcf.sum(), len(rows))
        rows = rows[is_ctcf]
    rows = rows[rows["strand"].isin(["+", "-"])]
    if rows.empty:
        raise InputError(f"{file} gives no motif a strand, as with a list of peaks; {FORMATS}")
    return rows[[*BED, "strand"]]
