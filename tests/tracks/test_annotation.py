"""Domains, genes, motifs and blacklists, on calls in bp."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hicsr_plugin import InputError
from hicsr_plugin.tracks.annotation import Annotation
from hicsr_plugin.tracks.blacklist import Blacklist
from hicsr_plugin.tracks.spans import SpanIndex, Spans

INTERVALS = st.tuples(st.integers(0, 90), st.integers(1, 10)).map(lambda p: (p[0], sum(p)))


def calls(*rows):
    """Each row is the start and the end of both anchors, in kb."""
    table = pd.DataFrame(rows, columns=["start1", "end1", "start2", "end2"], dtype=int) * 1000
    return table.assign(chrom1="1")


def tabbed(text):
    return text.replace(" ", "\t").replace("~", " ")


def domains_of(source, argument):
    domains = Annotation(source.genome, argument).domains
    return sorted(domains[["start", "end"]].to_numpy().tolist())


@given(st.lists(INTERVALS), st.lists(INTERVALS))
def test_the_index_finds_every_overlap(features, queries):
    spans, asked = (Spans(*np.array(one, int).reshape(-1, 2).T) for one in (features, queries))
    wanted = {
        (q, f)
        for q, (low, high) in enumerate(queries)
        for f, (start, end) in enumerate(features)
        if start < high and low < end
    }
    index, (distinct, which) = SpanIndex(spans), asked.distinct()
    assert set(zip(*index.pairs(asked), strict=True)) == wanted
    assert set(np.flatnonzero(index.touches(asked))) == {q for q, _ in wanted}
    assert len(distinct.starts) == len(set(queries))
    assert list(zip(*distinct.take(which), strict=True)) == queries


@given(
    st.lists(st.tuples(st.integers(0, 99), st.sampled_from("+-")), min_size=1, max_size=30),
    st.lists(st.tuples(INTERVALS, INTERVALS), min_size=1, max_size=8),
)
def test_orientation_follows_the_strands_in_anchors_of_any_size(
    hundred, tmp_path_factory, sites, pairs
):
    path = tmp_path_factory.mktemp("motifs") / "a.bed"
    path.write_text("".join(f"chr1\t{at}500\t{at}519\tm\t0\t{strand}\n" for at, strand in sites))
    named = {"+-": "convergent", "-+": "divergent", "++": "tandem", "--": "tandem"}
    wanted = []
    for pair in pairs:
        ordered = sorted(pair, key=lambda anchor: anchor[0])
        left, right = ("".join({s for at, s in sites if a <= at < b}) for a, b in ordered)
        wanted.append(named.get(left + right, "ambiguous") if left and right else "none")
    annotation, table = Annotation(hundred.genome, motifs=path), calls(*(a + b for a, b in pairs))
    assert list(annotation.mark(table)["orientation"]) == wanted
    oriented = sum(one in named.values() for one in wanted)
    share = annotation.summary([table[:1], table[1:]])["orientation"]["convergent"]["share"]
    assert share == wanted.count("convergent") / max(oriented, 1)


FIMO = "motif_id motif_alt_id sequence_name start stop strand score p-value q-value matched\n"


@pytest.mark.parametrize(
    "content",
    [
        "chr1 9981 10000 m 0 +\nchr1 20000 20019 m 0 -\nchr1 9500 9519 m 0 .",
        "chr1 9981 10000 CTCF(Zf) 0 +\nchr1 20000 20019 CTCF(Zf) 0 -\nchr1 9500 9519 CTCFL 0 -",
        FIMO + "M CTCF 1 9982 10000 + 9.1 1e-05  AC\nM CTCF 1 20001 20019 - -2 1e-04  AC\n\n# FIMO",
        "chr1 fimo motif 9982 10000 9 + . Name=a\nchr1 fimo motif 20001 20019 9 - . Name=b",
    ],
)
def test_motifs_are_read_to_the_base_in_each_format(hundred, saved, content):
    annotation = Annotation(hundred.genome, motifs=saved("a.txt", tabbed(content)))
    marks = annotation.mark(calls((9, 10, 20, 21), (10, 11, 19, 20)))
    assert pd.DataFrame(marks).to_numpy().tolist() == [
        ["forward", "reverse", "convergent"],
        ["none", "none", "none"],
    ]


@pytest.mark.parametrize("content", ["chr1 100 119", "chr1 100 119 peak 0 ."])
def test_motifs_without_strands_are_refused(hundred, saved, content):
    with pytest.raises(InputError, match="gives no motif a strand"):
        Annotation(hundred.genome, motifs=saved("a.bed", tabbed(content)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.bed", "chr1 14000 18000 $x<y 0 -\nchr1 10100 15000 nan 0 +\nchr1 12000 13000 . 0 ."),
        (
            "a.txt",
            "#name chrom strand txStart txEnd name2\nNM_1 chr1 + 10100 15000 nan\n"
            "NM_2 chr1 + 10100 12000 nan\nNM_3 chr1 - 14000 18000 $x<y",
        ),
        (
            "a.gtf",
            'chr1 . exon 10101 10200 . + . gene_id~"1";~transcript_id~"t";~gene_name~"nan";\n'
            'chr1 . exon 14901 15000 . + . gene_id~"1";~transcript_id~"t";~gene_name~"nan";\n'
            'chr1 . gene 14001 18000 . - . havana_gene~"z";~gene_id~"$x<y";',
        ),
        (
            "a.gff3",
            "chr1 . gene 10101 15000 . + . ID=g1;Name=nan\n"
            "chr1 . mRNA 10101 15000 . + . ID=t1;Parent=g1;Name=nan-201\n"
            "chr1 . gene 14001 18000 . - . ID=g2;Name=$x%3Cy",
        ),
    ],
)
def test_genes_are_named_at_each_anchor(hundred, saved, name, content):
    annotation = Annotation(hundred.genome, genes=saved(name, tabbed(content)))
    marks = pd.DataFrame(annotation.mark(calls((9, 10, 12, 17), (5, 30, 40, 41))))
    assert marks.to_dict("list") == {
        "anchor1": ["promoter", "promoter"],
        "anchor2": ["gene", "other"],
        "genes1": ["nan", "nan,$x<y"],
        "genes2": ["nan,$x<y", "."],
        "promoters1": ["nan", "nan,$x<y"],
        "promoters2": [".", "."],
    }
    assert list(annotation.mark(calls())) == list(marks)


def insulation_table(true="True", false="False"):
    """Boundaries at 20, 50 and 80 kb for one window, and 20 and 80 for the other."""
    header = (
        "chrom start end region log2_insulation_score_10000 is_boundary_40000 is_boundary_10000"
    )
    spelled = [false, true]
    rows = [
        f"chr1 {n}000 {n + 1}000 chr1 {'' if n < 5 else -0.5} "
        f"{spelled[n in (20, 80)]} {spelled[n in (20, 50, 80)]}"
        for n in range(100)
    ]
    return tabbed("\n".join([header, *rows]))


@pytest.mark.parametrize(
    "content",
    [
        insulation_table(),
        insulation_table("TRUE", "FALSE").upper(),
        insulation_table(1, 0),
        "chr1\t80000\t81000\nchr1\t20000\t21000\nchr1\t50000\t51000\nchr1\t50000\t51000",
        "chr1\t20500\t20500\nchr1\t50500\t50500\nchr1\t80500\t80500",
    ],
)
def test_domains_lie_between_boundaries(hundred, saved, content):
    assert domains_of(hundred, saved("a.tsv", content)) == [[20_500, 50_500], [50_500, 80_500]]


def test_the_window_and_the_regions_of_an_insulation_table_count(hundred, saved):
    path = saved("a.tsv", insulation_table())
    assert domains_of(hundred, f"{path}::40000") == [[20_500, 80_500]]
    arms = saved("b.tsv", insulation_table().replace("81000\tchr1", "81000\tchr1_q"))
    assert domains_of(hundred, arms) == [[20_500, 50_500]]
    with pytest.raises(InputError, match="no window 7; it has is_boundary_40000, is_boundary_1"):
        domains_of(hundred, f"{path}::7")


def test_boundaries_of_a_coarser_map_are_not_taken_for_domains(hundred, saved):
    path = saved("a.bed", "".join(f"chr1\t{n}0000\t{n}4000\n" for n in (1, 3, 4, 6, 9)))
    assert domains_of(hundred, path)[0] == [12_000, 32_000]
    assert domains_of(hundred, f"{path}::domains")[0] == [10_000, 14_000]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (insulation_table("maybe"), "'maybe' for is_boundary_10000 at chr1:20000"),
        (insulation_table().replace("is_boundary", "strength"), "no column is_boundary_WINDOW"),
        ("chr1 1000 2000\nchr1 30000 31000\nchr1 60000 63000", "::domains or ::boundaries"),
        ("".join(f"chr1 {n}0000 {n + 1}0000 0.{n}5\n" for n in range(9)), "score for equal wind"),
    ],
)
def test_what_may_not_be_domains_is_refused(hundred, saved, content, message):
    with pytest.raises(InputError, match=message):
        domains_of(hundred, saved("a.txt", tabbed(content)))


def test_one_blacklist_masks_the_bins_of_any_map(hundred, six_bins, saved):
    path = saved("a.bed.gz", "1\t999\t1001\tHigh Signal Region\n1\t3000\t3000\nchrUn\t0\t9000\n")
    blacklist = Blacklist.read(path, hundred.genome)
    for source in (hundred, six_bins):
        assert list(np.flatnonzero(blacklist.mask(source.genome))) == [0, 1, 3]
    table = calls((0, 1, 2, 3), (2, 3, 3, 8))
    assert list(blacklist.touches(hundred.genome, table, "2")) == [False, True]
    with pytest.raises(InputError, match="another assembly"):
        Blacklist.read(saved("b.bed", "chr1\t900000\t901000\n"), hundred.genome)
