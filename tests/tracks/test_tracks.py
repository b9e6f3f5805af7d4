"""Covariates, annotation, priors and regions, from the files that users have."""

import struct

import numpy as np
import pybigtools
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hicsr_plugin import InputError
from hicsr_plugin.call.design import Design
from hicsr_plugin.io.write import anchor_table
from hicsr_plugin.tracks import files, text
from hicsr_plugin.tracks.annotation import Annotation
from hicsr_plugin.tracks.covariates import read_covariate

NAN = np.nan
SEQUENCE = "GC" * 500 + "ATgc" * 250 + "N" * 1000 + "NNAG" * 125


def two_bit(name, sequence):
    """Pack one sequence that has one run of unknown bases, from 2,000 to 3,000."""
    codes = np.array(["TCAG".find(base) % 4 for base in sequence.upper()]).reshape(-1, 4)
    header = struct.pack("<4IB", 0x1A412743, 0, 1, 0, len(name)) + name.encode()
    record = struct.pack("<7I", len(header) + 4, len(sequence), 1, 2000, 1000, 0, 0)
    return header + record + bytes((codes @ [64, 16, 4, 1]).tolist())


@pytest.mark.parametrize("name", ["a.fa", "a.fasta.gz", "a.2bit"])
def test_gc_comes_from_a_genome(six_bins, saved, name):
    lines = [SEQUENCE[start : start + 70] for start in range(0, 3500, 70)]
    fasta = "\r\n".join([">other", "ACGT", ">1 dna:chromosome", *lines])
    path = saved(name, two_bit("1", SEQUENCE.replace("NNAG", "TCAG")) if "2bit" in name else fasta)
    assert read_covariate("gc", path, six_bins) == pytest.approx(
        [1, 0.5, NAN, 0.5, NAN, NAN], nan_ok=True
    )
    assert list(path.parent.iterdir()) == [path]


SIGNAL = [("chr1", 0, 500, 40.0), ("chr1", 500, 1500, 60.0), ("chr1", 3000, 3500, 20.0)]


@pytest.mark.parametrize("name", ["a.bw", "a.bedGraph", "a.txt.gz"])
def test_a_signal_is_averaged_and_its_gaps_are_zero_except_for_gc(six_bins, saved, name):
    rows = ["\t".join(map(str, row)).removeprefix("chr") for row in SIGNAL[::-1]]
    path = saved(name, "\ufefftrack type=bedGraph\r\n# a note\r\n" + "\r\n \r\n".join(rows))
    if name.endswith("bw"):
        pybigtools.open(str(path), "w").write({"chr1": 3500}, iter(SIGNAL))
    for covariate, values in (("accessibility", [50, 30, 0, 20]), ("gc", [0.5, 0.6, NAN, 0.2])):
        found = read_covariate(covariate, path, six_bins)
        assert found == pytest.approx([*values, NAN, NAN], nan_ok=True)


@pytest.mark.parametrize("missing", ["", ".", "NA", "nan"])
def test_a_missing_value_is_unknown_wherever_it_stands(six_bins, saved, missing):
    values = [missing, 0.4, missing, missing]
    rows = [f"chr1\t{n}000\t{n + 1}000\t{value}\n" for n, value in enumerate(values)]
    found = read_covariate("x", saved("a.tsv", "chrom\tstart\tend\tGC\n" + "".join(rows)), six_bins)
    assert found[:4] == pytest.approx([NAN, 0.4, NAN, NAN], nan_ok=True)


ELEMENTS = [(100, 1000), (999, 1001), (3000, 3100)]
RMSK = "585\t1504\t13\t4\t13\tchr1\t{0}\t{1}\t-249\t+\tx\t{kind}\tfamily\t1\t463\t0\t1"
OUT = "  463   1.3  0.6  1.7  chr1   {2}   {1} (249) C  x   {kind}   (0)  463    1   1"
FORMATS = {
    "a.bed": ("", "chr1\t{0}\t{1}"),
    "named.bed": ("chrom\tstart\tend\tname\n", "chr1\t{0}\t{1}\tL1 Md"),
    "a.narrowPeak.gz": ("", "chr1\t{0}\t{1}\t.\t5\t.\t3.2\t1\t-1\t40"),
    "a.gtf": ("##gff-version 2\n", '1\tFly Base\texon\t{2}\t{1}\t.\t-\t.\tgene_id "a #1";'),
    "edta.gff3": (
        "chr1\t.\tlong_terminal_repeat\t101\t200\t.\t+\t.\tID=l;Parent=r\n"
        'chr1\tRepeatMasker\tsimilarity\t2101\t2200\t1\t+\t.\tTarget "Motif:(TA)n" 1 9\n',
        "chr1\t.\trepeat_region\t{2}\t{1}\t.\t?\t.\tID=r",
    ),
    "rmsk.txt.gz": ("", RMSK),
    "a.fa.out": (
        "   SW  perc perc perc  query      position in query           matching       repeat\n"
        "score  div. del. ins.  sequence    begin     end    (left)    repeat   class/family\n\n",
        OUT,
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_elements_are_counted_alike_from_every_format(six_bins, saved, name):
    header, row = FORMATS[name]
    rows = [row.format(start, end, start + 1, kind="LINE/L1") for start, end in ELEMENTS]
    if "{kind}" in row:
        rows.append(row.format(2100, 2200, 2101, kind="Simple_repeat"))
    counts = read_covariate("te", saved(name, header + "\n".join(rows) + "\n"), six_bins)
    assert counts == pytest.approx([2, 1, 0, 1, NAN, NAN], nan_ok=True)


@given(
    st.lists(st.tuples(st.integers(0, 4000), st.integers(1, 2500)), min_size=1, max_size=20),
    st.integers(10, 300),
)
def test_means_equal_those_taken_base_by_base(six_bins, tmp_path_factory, steps, chunk):
    bases, rows, start = np.zeros(200_000), [], 0
    for value, (gap, length) in enumerate(steps, 1):
        start += gap % 700
        rows.append(f"chr1\t{start}\t{start + length}\t{value}\n")
        bases[start : (start := start + length)] = value
    path = tmp_path_factory.mktemp("means") / "a.bedGraph"
    path.write_text("".join(rows[::-1]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "CHARACTERS_PER_BLOCK", chunk)
        patch.setattr(text, "SAMPLE_LINES", 2)
        means = read_covariate("x", f"{path}::cropped", six_bins)
    assert means[:4] == pytest.approx(
        [b.mean() for b in np.split(bases[:3500], [1000, 2000, 3000])]
    )


def test_a_column_of_the_bins_is_a_covariate_even_if_negative(six_bins):
    design = Design(1000, {"E1": read_covariate("E1", None, six_bins)})
    distance, values = design.bands(0, 2, range(1, 3))
    assert distance == pytest.approx(np.log([1001, 2001]))
    assert values == pytest.approx(np.array([[np.log(1.25), -np.log(2.5)], np.log([1.25, 3])]))
    with pytest.raises(InputError, match=r"no column of numbers named E2 \(they have E1\)"):
        read_covariate("E2", None, six_bins)


@pytest.mark.parametrize(
    ("covariate", "name", "content", "message"),
    [
        ("te", "a.bed", "NC_1\t0\t9\n", "it has NC_1, where the map has chr1, chr2"),
        ("gc", "a.fa", ">NC_1\nACGT\n", "it has NC_1, where the map has chr1, chr2"),
        ("gc", "a.fa", ">chr1\nACGT\n", "chr1 has 4 bp in .* and 3,500 in the map"),
        ("te", "a.fa", ">chr1\nACGT\n", "gives GC content but not te"),
        ("gc", "a.bed", "chr1\t0\t9\n", "holds no GC content"),
        ("gc", "a.bg", "chr1\t0\t9\t500\n", "outside 0 to 100"),
        ("x", "a.txt", "chr1\t0\t9\t0,5\n", "line 1: expected chrom start end value"),
        ("x", "a.bed", "#\nchr1\t0\t9\nchr1\t1.000\t2.000\n", "line 3:"),
        ("x", "a.bed", "chr1\t0\t9\nchr1\t9\t5\n", "line 2:"),
        ("x", "a.tsv", "chr1\t0\t9\t0.9\t-1.2\n", r"write .*a.tsv::4 to average"),
        ("te", "a.gtf", "chr1\t.\texon\tNA\t9\t.\t+\t.\n", "line 1:"),
        ("x", "a.bed", "# nothing\n", "holds no intervals"),
        ("x", "a.bw", "not a bigWig", "cannot be read as a bigWig"),
        ("gc", "a.2bit", "not a six_bins, by any means", "cannot be read as a genome"),
    ],
)
def test_a_track_that_cannot_be_used_says_why(six_bins, saved, covariate, name, content, message):
    with pytest.raises(InputError, match=message):
        read_covariate(covariate, saved(name, content), six_bins)


GENES = {
    "a.bed": "chr1\t1199\t3100\ta\t0\t+\nchr2\t0\t800\tb\t0\t-\n",
    "a.gff3": "1\t.\tchromosome\t1\t3500\t.\t+\t.\tID=1\n1\t.\tgene\t1200\t3100\t.\t+\t.\tID=a\n"
    "1\t.\texon\t3050\t3100\t.\t+\t.\tParent=a\n2\t.\tmRNA\t1\t800\t.\t-\t.\tID=b\n"
    "##FASTA\n>1\nACGT\n",
    "exons.gtf": 'chr1\t.\texon\t1200\t1300\t.\t+\t.\ttranscript_id "a";\n'
    'chr1\t.\texon\t3050\t3100\t.\t+\t.\ttranscript_id "a";\n'
    'chr2\t.\texon\t1\t800\t.\t-\t.\tgene_id "b";\n'
    'chrM\t.\ttRNA\t1\t70\t.\t+\t.\tgene_id "c";\n',
}


@pytest.mark.parametrize("name", GENES)
def test_a_promoter_runs_from_200_bp_upstream_to_50_bp_downstream(six_bins, saved, name):
    annotation = Annotation(six_bins.genome, None, saved(name, GENES[name]))
    marks = annotation.mark(calls := anchor_table(six_bins.bins, [0, 2, 4], [1, 3, 5]))
    assert list(marks["anchor1"]) == ["promoter", "gene", "promoter"]
    assert list(marks["anchor2"]) == ["promoter", "gene", "other"]
    assert annotation.summary([calls])["anchors"]["promoter-other"] == {
        "calls": 1,
        "share": 1 / 3,
    }


def test_a_call_is_inside_if_one_domain_overlaps_both_anchors(six_bins, saved):
    tads = saved("a.bed", "chr1\t0\t3000\nchr1\t0\t1000\nchr1\t2000\t3500\n")
    annotation = Annotation(six_bins.genome, tads, None)
    marks = annotation.mark(calls := anchor_table(six_bins.bins, [0, 1, 2, 4], [2, 3, 3, 5]))
    assert list(marks["domain"]) == ["inside", "inside", "inside", "outside"]  # One is a corner.
    assert annotation.summary([calls[:2], calls[2:]]) == {
        "domain": {"inside": {"calls": 3, "share": 0.75}, "outside": {"calls": 1, "share": 0.25}}
    }
    with pytest.raises(InputError, match="list of boundaries"):
        Annotation(six_bins.genome, saved("b.bed", "chr1\t1000\t2000\n"), None)
    with pytest.raises(InputError, match="BED with strands"):
        Annotation(six_bins.genome, None, tads)
