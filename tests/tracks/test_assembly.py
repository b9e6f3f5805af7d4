"""Files that do not belong to the map, and damaged ones."""

import gzip

import numpy as np
import pybigtools
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hicsr_plugin import InputError
from hicsr_plugin.call.options import CallOptions, read_annotation, read_design
from hicsr_plugin.evaluate.loops import Places
from hicsr_plugin.tracks import files
from hicsr_plugin.tracks.covariates import read_covariate
from hicsr_plugin.tracks.intervals import BEDPE


def gc_track(folder, name, length, step=700):
    """Write a GC content of a half along a chromosome of this length."""
    rows = [("chr1", start, min(start + step, length), 0.5) for start in range(0, length, step)]
    if name.endswith("bw"):
        pybigtools.open(str(folder / name), "w").write({"chr1": length}, iter(rows))
    elif name.endswith("fa"):
        (folder / name).write_text(">chr1\n" + "AC\n" * (length // 2))
    else:
        (folder / name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return folder / name


@pytest.mark.parametrize("name", ["a.bw", "a.fa", "a.bedGraph"])
def test_a_longer_chromosome_is_another_assembly_or_a_crop(hundred, cropped, tmp_path, name):
    path = gc_track(tmp_path, name, 103_000)
    with pytest.raises(InputError, match=rf"103,000 bp in .* 100,000 in the map.*{name}::cropped"):
        read_covariate("gc", path, hundred)
    assert list(read_covariate("gc", f"{path}::cropped", hundred)) == [0.5] * 100
    assert list(read_covariate("gc", path, cropped)[-60:]) == [0.5] * 60


@pytest.mark.parametrize("name", ["a.bw", "a.fa", "a.bedGraph"])
def test_a_shorter_chromosome_is_another_assembly(hundred, tmp_path, name):
    with pytest.raises(InputError, match=r"97,000 bp in .* 100,000 in the map"):
        read_covariate("gc", gc_track(tmp_path, name, 97_000), hundred)


@pytest.mark.parametrize("end", [49_000, 100_800, 140_000])
def test_a_signal_may_stop_early_or_leave_its_last_window_whole(hundred, tmp_path, end):
    path = gc_track(tmp_path, "a.bg", end, 70_000 if end == 140_000 else 700)
    assert list(read_covariate("gc", path, hundred)[:49]) == [0.5] * 49


def test_lists_that_run_past_the_map_are_refused(hundred, saved):
    genes = saved("a.bed", "chr1\t0\t9000\ta\t0\t+\nchr1\t150000\t160000\tb\t0\t+\n")
    loops = saved("a.bedpe", "chr1\t0\t1000\tchr1\t9000\t10000\nchr1\t0\t9\tchr1\t159000\t160000\n")
    for read in (
        lambda: read_annotation(hundred, CallOptions(genes=genes)),
        lambda: read_annotation(hundred, CallOptions(tads=genes)),
        lambda: read_covariate("te", genes, hundred),
        lambda: Places.read(loops, BEDPE, hundred),
    ):
        with pytest.raises(InputError, match=r"chr1 reaches 160,000 bp in .* 100,000 in the map"):
            read()
    assert Places.read(f"{loops}::cropped", BEDPE, hundred).bins.tolist() == [[0, 9]]


@pytest.mark.parametrize("option", ["genes", "tads"])
def test_domains_and_genes_must_lie_on_what_is_searched(cropped, six_bins, saved, option):
    before = saved("a.bed", "chr1\t0\t3000\ta\t0\t+\n")
    with pytest.raises(InputError, match=r"spans chr1:0-3000, .* searched in chr1:40000-100000"):
        read_annotation(cropped, CallOptions(**{option: before}))
    with pytest.raises(InputError, match="searched in chr2:0-2000"):
        read_annotation(six_bins, CallOptions(chromosomes=["chr2"], **{option: before}))


def test_a_genome_that_is_cut_short_is_refused(six_bins, saved):
    first = saved("a.fa", ">chr1\n" + "GGGA" * 875 + "\n")
    with pytest.raises(InputError, match="lacks chr2 of the map, and ends with chr1"):
        read_design(six_bins, CallOptions(gc=first))
    design = read_design(six_bins, CallOptions(gc=first, chromosomes=["chr1"]))
    assert list(design.tracks["gc"][:4]) == [0.75] * 4
    packed = gzip.compress(first.read_bytes() + b">chr2\n" + b"A" * 2000 + b"\n>extra\nACGT\n")
    for damaged in (packed[:-12], packed[:20] + bytes(20) + packed[40:]):
        with pytest.raises(InputError, match="cannot be read"):
            read_covariate("gc", saved("b.fa.bgz", damaged), six_bins)


@given(st.integers(0, 99), st.integers(1, 4000), st.integers(1, 5000))
def test_gc_does_not_depend_on_lines_or_blocks(six_bins, tmp_path_factory, seed, width, block):
    bases = np.random.default_rng(seed).choice(list("ACGTacgtN"), 5500)
    lines = []
    for name, part in (("chr2", bases[3500:]), ("chr1 a>b", bases[:3500])):
        lines += [f">{name}", *("".join(part[n : n + width]) for n in range(0, 3500, width))]
    (path := tmp_path_factory.mktemp("gc") / "a").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "CHARACTERS_PER_BLOCK", block)
        found = read_covariate("gc", path, six_bins)
    bins = np.split(bases, [1000, 2000, 3000, 3500, 4500])
    assert found == pytest.approx([np.isin(b[b != "N"], list("CGcg")).mean() for b in bins])


def test_nan_in_a_bigwig_is_a_gap(six_bins, tmp_path):
    rows = [("chr1", 0, 500, 0.4), ("chr1", 500, 2000, np.nan), ("chr1", 3000, 3500, 0.2)]
    pybigtools.open(str(tmp_path / "a.bw"), "w").write({"chr1": 3500}, iter(rows))
    for name, values in (("x", [0.2, 0, 0, 0.2]), ("gc", [0.4, np.nan, np.nan, 0.2])):
        found = read_covariate(name, tmp_path / "a.bw", six_bins)
        assert found[:4] == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize("part", ["data", "index", "end"])
def test_a_damaged_bigwig_gives_one_line(hundred, tmp_path, capfd, part):
    path = gc_track(tmp_path, "a.bw", 100_000, 10)
    whole = path.read_bytes()
    data, index = (int.from_bytes(whole[at : at + 8], "little") for at in (16, 24))
    # The index's first node has its number of entries 50 bytes in.
    at = {"data": data + 100, "index": index + 50, "end": data + 100}[part]
    path.write_bytes(whole[:at] + (b"" if part == "end" else bytes(2) + whole[at + 2 :]))
    with pytest.raises(InputError, match="cannot be read as a bigWig: it is damaged"):
        read_covariate("x", path, hundred)
    assert capfd.readouterr().err == ""
