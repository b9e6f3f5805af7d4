"""Leave out of a list of elements what is only a part of one, or is not transposable."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hicsr_plugin.tracks.intervals import BED, Table

# In a GFF, the parts of an element name it as their parent, and RepeatMasker names each motif.
PARTS_AND_MOTIFS = r"(?:^|;)Parent=|Motif:(?:\([ACGT]+\)n|[ACGT]+[-_]rich)"
# These are RepeatMasker's names and classes, and the Sequence Ontology's terms for the same.
SIMPLE = (
    r"\([ACGTN]+\)n|(?<![A-Za-z])[ACGT]+[-_]rich|polyp(?:urine|yrimidine)|[Ss]imple_repeat"
    r"|[Ll]ow_complexity|[Ss]atellite|tandem_repeat|ARTEFACT|^(?:trf|dust)$"
)
RNA = r"(?<![\w/-])(?:r|t|sc|sn|srp)?RNA(?![\w-])"


def elements(table: Table, are_transposons: bool) -> Iterator[pd.DataFrame]:
    """Yield each distinct interval. RepeatMasker's own tables always count as transposons."""
    if "class" in table.columns:
        words, are_transposons = [table.columns["class"]], True
    else:
        words = _columns_of_words(table) if are_transposons else []
    tags = table.columns.get("tags")
    labels = {f"label{index}": index for index in (*words, tags) if index is not None}
    for chunk in table.chunks("", **labels):
        unwanted = _any_has(chunk, [] if tags is None else [f"label{tags}"], PARTS_AND_MOTIFS)
        if are_transposons:
            simple, rna, sine = (_any_has(chunk, list(labels), p) for p in (SIMPLE, RNA, "SINE"))
            # Some families of SINEs are named for the RNA that they came from.
            unwanted |= simple | (rna & ~sine)
        yield chunk.loc[~unwanted, BED].drop_duplicates()


def _columns_of_words(table: Table) -> list[int]:
    """Return the columns that may hold an element's name or class."""
    wordy = {n for n, cells in table.sample.items() if cells.str.contains("[a-zA-Z]").any()}
    return sorted((wordy | set(table.known("name").values())) - set(table.known(*BED).values()))


def _any_has(chunk: pd.DataFrame, columns: list[str], pattern: str) -> np.ndarray:
    found = np.zeros(len(chunk), bool)
    for name in columns:
        found |= chunk[name].str.contains(pattern, na=False).to_numpy(bool)
    return found
