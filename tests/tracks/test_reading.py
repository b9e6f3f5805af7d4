"""Which column of a table is read, and as what."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hicsr_plugin import InputError
from hicsr_plugin.io.write import anchor_table
from hicsr_plugin.tracks import text
from hicsr_plugin.tracks.annotation import Annotation
from hicsr_plugin.tracks.covariates import read_covariate
from hicsr_plugin.tracks.intervals import BED, BEDPE, read_intervals

VALUES = [n * 7 % 11 + 0.5 for n in range(100)]


def table(row, header="", width=1000):
    """Write a row for each bin. Spaces become tabs, and a tilde becomes a space."""
    rows = [
        row.format(s=1000 * n, s1=1000 * n + 1, e=1000 * n + width, v=v, w=int(v), n=n + 1)
        for n, v in enumerate(VALUES)
    ]
    return "\n".join([header, *rows, ""]).replace(" ", "\t").replace("~", " ")


@pytest.mark.parametrize(
    ("name", "row", "header"),
    [
        ("a.bedGraph", "chr1 {s} {e} {v} +", ""),
        ("a.BDG.gz", "chr1 {s:.2e} {e:.2E} {v}", ""),
        ("a.bed", "chr1 {s} {e} {v} ", ""),
        ("a.bed::4", "chr1 {s} {e} {v} +", ""),
        ("a.bed::5", "chr1 {s} {e} . {v} .", ""),
        ("a.bed::score", "chr1 {s} {e} . {v} .", ""),
        ("a.narrowPeak::7", "chr1 {s} {e} p 0 . {v} 1 1 5", ""),
        ("a.tsv", "{v} x {e} {s} chr1", "Value note end start chrom"),
        ("a.tsv::E1", "chr1 {s} {e} 0.4 {v}", "chrom start end GC E1"),
        ("a.tsv::e1", "chr1 {s} {e} 0.4 {v}", "#chrom start end GC E1"),
        ("a.txt", '"{n}"~"chr1"~{s}~{e}~{v}', '"chr"~"start"~"end"~"value"'),
        ("a.txt", "{n} 1 {s} {e} {v}", "V1 V2 V3 V4"),
        ("a.txt", "{n} 1 {s} {e} {v}", " chrom start end value"),
        ("a.bedGraph", "{n} 1 {s} {e} {v}", ""),
        ("a.tsv::score", "{n} chr1 {s1} {e} 1000 * {v}", "seqnames start end width strand score"),
        ("a.tsv::score", "chr1 {s} {e} 1001 * {v}", "seqnames start end width strand score"),
        ("a::b.bg", "chr1 {s} {e} {v}", ""),
    ],
)
def test_a_signal_is_found_where_the_file_or_the_user_says(hundred, saved, name, row, header):
    stem, mark, column = (
        name.partition("::") if "." not in name.partition("::")[2] else (name, "", "")
    )
    path = saved(stem, table(row, header))
    assert read_covariate("x", f"{path}{mark}{column}", hundred) == pytest.approx(VALUES)


@pytest.mark.parametrize(
    ("option", "name", "row", "header"),
    [
        ("te", "a.bed", "chr1 {s} {e} {n}", ""),
        ("te", "a.bed", "chr1 {s} {e} {v}", ""),
        ("te", "a.bed", "chr1 {s} {e} {n} {w} *", ""),
        ("te", "a.gff", "chr1 x repeat {s1} {e} . + .", ""),
        ("te", "a.txt", "chr1 x repeat {s1} {e} . * .", ""),
        ("x", "a.bed", "chr1 {s} {e} .", ""),
        ("x", "a.bed", "chr1 {s} {e} {n}", "chrom start end name"),
        ("x", "a.bed", "chr1 {s} {e} . {w} .", ""),
        ("x", "a.bed", "chr1 {s} {e} peak_{n} {v}", ""),
        ("x", "a.bed", "chr1 {s} {e} . {w} . {v} {v} -1 50", ""),
        ("x", "a.bed", "chr1 {s} {e} (CA)n 0 +", ""),
        ("x", "a.narrowPeak", "chr1 {s} {e} {v} 0 .", ""),
        ("x", "a.bedGraph::intervals", "chr1 {s} {e} {v}", ""),
    ],
)
def test_elements_and_peaks_are_counted(hundred, saved, option, name, row, header):
    stem, mark, column = name.partition("::")
    path = saved(stem, table(row, header, width=300))
    assert list(read_covariate(option, f"{path}{mark}{column}", hundred)) == [1] * 100


@pytest.mark.parametrize(
    ("option", "row", "width", "column"),
    [
        ("x", "chr1 {s} {e} . {w} .", 1000, 5),
        ("x", "chr1 {s} {e} bin_{n} {v}", 1000, 5),
        ("x", "chr1 {s} {e} . {v} .", 300, 5),
        ("x", "chr1 {s} {e} {w} +", 300, 4),
        ("x", "chr1 {s} {e} {n}", 300, 4),
        ("te", "chr1 {s} {e} {w}", 1000, 4),
    ],
)
def test_a_table_with_two_readings_is_refused(hundred, saved, option, row, width, column):
    with pytest.raises(
        InputError, match=rf"a.bed::{column} to average .*a.bed::intervals to count"
    ):
        read_covariate(option, saved("a.bed", table(row, width=width)), hundred)


@pytest.mark.parametrize("column", ["2", "9", "GC", ""])
def test_a_column_that_holds_no_values_is_refused(hundred, saved, column):
    path = saved("a.tsv", table("chr1 {s} {e} {v}", "chrom start end E1"))
    with pytest.raises(InputError, match=r"no column of values .*chrom, start, end, E1"):
        read_covariate("x", f"{path}::{column}", hundred)


@pytest.mark.parametrize("missing", ["", ".", "NA"])
def test_a_signal_may_begin_with_any_number_of_missing_values(hundred, saved, monkeypatch, missing):
    monkeypatch.setattr(text, "SAMPLE_LINES", 20)
    rows = [f"chr1\t{n}000\t{n + 1}000\t{missing if n < 60 else 3}\n" for n in range(100)]
    found = read_covariate("x", saved("a.tsv", "".join(rows)), hundred)
    assert found == pytest.approx([np.nan] * 60 + [3] * 40, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("a.bed", "chr1 {start} {end} {name} 0 +"),
        ("a.bed", "chr1 {start} {end} x 0 + {kind} {family}"),
        ("a.bed", "chr1 {start} {end} {name}#{kind}/{family}"),
        ("a.gtf", 'chr1 rmsk exon {start} {end} . + . gene_id~"{name}";'),
        ("a.gtf", 'chr1 rmsk exon {start} {end} . + . family_id~"{family}";~class_id~"{kind}";'),
        ("a.gff3", "chr1 EDTA {kind} {start} {end} . + . ID=x"),
    ],
)
def test_simple_repeats_are_no_transposons_in_any_format(hundred, saved, name, row):
    repeats = [
        ("L1MA9", "LINE", "L1"),
        ("(CA)n", "Simple_repeat", "Simple_repeat"),
        ("MamSINE1", "SINE", "tRNA"),
        ("GA-rich", "Low_complexity", "Low_complexity"),
    ]
    rows = [
        row.format(start=1000 * n + 10, end=1000 * n + 99, name=a, kind=b, family=c) + "\n"
        for n, (a, b, c) in enumerate(repeats)
    ]
    path = saved(name, "".join(rows).replace(" ", "\t").replace("~", " "))
    assert list(read_covariate("te", path, hundred)[:4]) == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.bed", "chr1 1e+04 1.25e+04 a 0 +\nchr1 20000 21000 b 0 *"),
        (
            "a.txt",
            "seqnames start end width strand\n7 chr1 10001 12500 2500 +\n9 chr1 20001 21000 1000 *",
        ),
        ("a.txt", "#name chrom strand txStart txEnd\na chr1 + 10000 12500\nb chr1 . 20000 21000"),
        ("a.gff", "chr1 . gene 10001 12500 . + .\nchr1 . gene 20001 21000 . . ."),
    ],
)
def test_genes_are_read_as_r_and_ucsc_export_them(hundred, saved, name, content):
    annotation = Annotation(hundred.genome, None, saved(name, content.replace(" ", "\t")))
    bins = np.array([8, 9, 10, 11, 12, 13, 19, 20])
    kinds = ["other", "promoter", "promoter", "gene", "gene", "other", "other", "gene"]
    assert list(annotation.mark(anchor_table(hundred.bins, bins, bins))["anchor1"]) == kinds


@pytest.mark.parametrize(
    ("row", "header"),
    [
        ("chr1 {0} {0}000 {1} {1}000 {2} 9", "chr from.id from.coord to.id to.coord tag size\n"),
        (
            "r{0} chr1 {0} {0}000 {1} {1}000 {2} 9",
            "chr from.id from.coord to.id to.coord tag size\n",
        ),
        ("chr1 {0} {0}000 {1} {1}000 {2} 9", ""),
        ("chr1 {0}000 {1}000 {2}", "chrom chromStart chromEnd name\n"),
    ],
)
def test_only_topdoms_domains_are_domains(hundred, saved, row, header):
    parts = [(1, 20, "gap"), (20, 50, "domain"), (50, 60, "boundary"), (60, 90, "domain")]
    path = saved("a.txt", header + "\n".join(row.format(*part) for part in parts))
    domains = Annotation(hundred.genome, path, None).domains[["start", "end"]]
    assert domains.to_numpy().tolist() == [[20_000, 50_000], [60_000, 90_000]]


def test_a_loop_at_a_corner_is_inside_though_an_edge_is_a_bin_off(hundred, saved):
    annotation = Annotation(hundred.genome, saved("a.bed", "chr1\t20000\t50000\n"), None)
    first, second = np.array([[19, 20, 19, 21, 18, 20, 35], [49, 50, 50, 50, 49, 51, 50]])
    assert (
        list(annotation.mark(anchor_table(hundred.bins, first, second))["domain"])
        == ["inside"] * 4 + ["outside"] * 3
    )


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_pipe_loses_nothing(hundred, piped, pack):
    def through(content):
        return piped(pack(content.encode()))

    pairs = "".join(f"1\t{n}\t{n + 1}\t1\t{n + 5}\t{n + 6}\n" for n in range(12_000))
    assert list(read_intervals(through(pairs), BEDPE)["start1"]) == list(range(12_000))
    signal = through(table("chr1 {s} {e} . {v}")) + "::5"
    assert read_covariate("x", signal, hundred) == pytest.approx(VALUES)
    elements = through(table("chr1 . exon {s1} {e} . + . x"))
    assert list(read_covariate("te", elements, hundred)) == [1] * 100
    with pytest.raises(InputError, match="a pipe can serve only one option"):
        read_covariate("te", elements, hundred)
    genome = through(">chr1\n" + "ACGG\n" * 25_000)
    assert list(read_covariate("gc", genome, hundred)) == [0.75] * 100


@given(
    st.lists(st.tuples(st.integers(0, 999), st.integers(0, 7)), min_size=1, max_size=8),
    st.sampled_from(["chr1", "1"]),
    st.sampled_from(["\t", " "]),
    st.sampled_from(["{}", "{}.0", "{:.3e}"]),
    st.booleans(),
)
def test_whatever_r_writes_is_read_back(tmp_path_factory, numbers, name, mark, spelling, has_names):
    rows = [[name, digits * 10**power, 10**9] for digits, power in numbers if power < 7]
    lines = [['"chr"', '"start"', '"end"']] + [
        [f'"{n}"'] * has_names + [f'"{name}"', *map(spelling.format, row[1:])]
        for n, row in enumerate(rows, 1)
    ]
    path = tmp_path_factory.mktemp("r") / "a.txt"
    path.write_text("".join(mark.join(line) + "\n" for line in lines))
    assert read_intervals(path, BED).to_numpy().tolist() == rows
