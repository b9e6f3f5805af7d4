"""Read genes with their names and strands from GTF, GFF or BED."""

from urllib.parse import unquote

import pandas as pd

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.genome import Genome
from hicsr_plugin.tracks.intervals import BED, Table
from hicsr_plugin.tracks.placement import checked
from hicsr_plugin.tracks.reading import NOT_NAMES

UPSTREAM, DOWNSTREAM = 200, 50
GENE_FEATURES = r"(?i).*(gene|transcript|RNA)"
# The titles under which UCSC, Ensembl and Bioconductor give a gene's name, the best first.
NAME_TITLES = (
    *("gene_name", "genename", "external_gene_name", "symbol", "gene_symbol", "genesymbol"),
    *("hgnc_symbol", "name2", "gene", "name", "gene_id"),
)
COLUMNS = [*BED, "strand", "name"]


def read_genes(table: Table, genome: Genome) -> pd.DataFrame:
    """Return the `COLUMNS` of genes and transcripts. A transcript has the name of its gene.

    Exons that only name their transcript give its span. A name that is unknown is empty.
    """
    if "strand" not in table.columns:
        raise InputError(f"{table.file} is not a list of genes: give GTF, GFF, or BED with strands")
    hint = "; give GTF, GFF, or BED with strands of +, - or . in its sixth column"
    chunks = table.chunks(hint, **table.known("strand", "feature", "tags"), **_name_column(table))
    rows = pd.concat(map(_features, checked(table.file, genome, chunks)), ignore_index=True)
    if "parent" in rows:
        rows = _whole_features(rows)
    names = rows["name"].fillna("").replace(".", "") if "name" in rows else ""
    return rows.assign(name=names)[COLUMNS]


def promoters(genes: pd.DataFrame) -> pd.DataFrame:
    """Return the bases around the start site of each gene that has a strand."""
    forward, backward = (genes[genes["strand"] == strand] for strand in "+-")
    return pd.concat(
        [
            forward.assign(start=forward["start"] - UPSTREAM, end=forward["start"] + DOWNSTREAM),
            backward.assign(start=backward["end"] - DOWNSTREAM, end=backward["end"] + UPSTREAM),
        ]
    )


def _name_column(table: Table) -> dict[str, int]:
    titles = [title.lower() for title in table.header]
    if best := next((title for title in NAME_TITLES if title in titles), None):
        return {"name": titles.index(best)}
    usual = table.known("name")
    return {} if dict(enumerate(titles)).get(usual.get("name", -1)) in NOT_NAMES else usual


def _features(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep a chunk's genes, transcripts and exons, with what their tags say of each."""
    rows = rows.astype({name: object for name in ("name", "strand") if name in rows})
    if "feature" not in rows:
        return rows
    rows = rows[rows["feature"].str.fullmatch(f"{GENE_FEATURES}|exon")]
    is_exon, tags = rows["feature"] == "exon", rows.get("tags", rows["feature"]).astype(str)
    name = rows["name"] if "name" in rows else _tag(tags, "gene_name", "gene_symbol", "gene")
    kept = rows.assign(
        name=name,
        own_name=_tag(tags[name.isna()], "Name", "gene_id", "ID", "transcript_id"),
        id=_tag(tags[~is_exon], "ID"),
        parent=_tag(tags[name.isna()], "Parent"),
        transcript=_tag(tags[is_exon], "transcript_id", "gene_id"),
    )
    return kept[~is_exon | kept["transcript"].notna()].drop(columns="tags", errors="ignore")


def _tag(tags: pd.Series, *keys: str) -> pd.Series:
    """Return for each row the value of the first of these keys that it has."""
    values = pd.Series(None, tags.index, object)
    for key in keys:
        # The key must not end a longer one. A pattern that begins with it is found much faster.
        pattern = rf"{key}(?<![^; ]{key})[ =]+([^;]*[^; ])"
        values[values.isna()] = tags[values.isna()].str.extract(pattern)[0]
    return values


def _whole_features(rows: pd.DataFrame) -> pd.DataFrame:
    """Name each feature after its gene, and merge the exons of each transcript."""
    own = rows["name"].where(rows["name"].notna(), rows["own_name"])
    parents = rows["parent"].map(
        dict(zip(rows["id"].dropna(), own[rows["id"].notna()], strict=True))
    )
    # In GFF3 a transcript's own name is not its gene's, and odd characters are escaped as in URLs.
    names = own.where(rows["name"].notna() | parents.isna(), parents)
    rows = rows.assign(name=names.map(unquote, na_action="ignore").astype(object))
    exons = rows.groupby(["transcript", "chrom", "strand"], observed=True)
    spans = exons.agg({"start": "min", "end": "max", "name": "first"}).reset_index()
    whole = rows[rows["transcript"].isna()]
    return pd.concat([part[COLUMNS] for part in (whole, spans) if len(part)] or [whole])
