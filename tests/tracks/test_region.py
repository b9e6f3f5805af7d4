"""Reading tracks to draw."""

import numpy as np
import pybigtools
import pytest

from hicsr_plugin import InputError
from hicsr_plugin.tracks.region import read_track

STEPS = [("chr1", 0, 20_100, 9.0), ("chr1", 20_100, 20_150, 4.0), ("chr1", 27_000, 90_000, -2.0)]


def read(source, argument, region="chr1:20kb-28kb"):
    return read_track(argument, source.genome, source.genome.region(region))


def test_a_signal_is_averaged_more_finely_than_the_bins(hundred, saved, tmp_path):
    pybigtools.open(str(tmp_path / "a.bw"), "w").write({"chr1": 100_000}, STEPS)
    text = saved("a.bedGraph.gz", "".join("{}\t{}\t{}\t{}\n".format(*step) for step in STEPS))
    wanted = np.repeat([9, 4, 0, -2], [10, 5, 685, 100])
    for track in (read(hundred, tmp_path / "a.bw"), read(hundred, text)):
        assert (track.label, track.kind) == ("a", "signal")
        assert list(track.rows["start"]) == list(range(20_000, 28_000, 10))
        assert list(track.rows["value"]) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("name", "content", "kind", "places"),
    [
        ("a.bed", "1 100 200\n1 19000 21000", "intervals", [[19_000, 21_000]]),
        ("a.bed", "1 21000 21019 m 0 +", "intervals", [[21_000, 21_019]]),
        ("a.bed", "1 21000 23000 g 0 +\n1 22000 25000 g 0 +", "genes", [[21_000, 25_000]]),
        ("a.bed::intervals", "1 21000 23000 g 0 +", "intervals", [[21_000, 23_000]]),
        ("a.gtf", "1 . gene 21001 21100 . - . gene_id=g", "genes", [[21_000, 21_100]]),
        ("a.gtf", "1 . gene 1001 1100 . - . gene_id=g", "genes", []),
        ("a.bedpe", "1 0 2000 1 22000 24000\n1 21000 22000 2 0 9", "links", [[1000, 23_000]]),
        ("a.bedpe", "#chrom1 start1 end1 chrom2 start2 end2", "links", []),
    ],
)
def test_each_kind_of_list_is_known(hundred, saved, caplog, name, content, kind, places):
    path = saved(name.split("::")[0], content.replace(" ", "\t"))
    track = read(hundred, f"my $x={path.with_name(name)}")
    assert (track.label, track.kind) == ("my $x", kind)
    assert track.rows[["start", "end"]].to_numpy().tolist() == places
    assert ("its track is blank" in caplog.text) == (not places)


def test_a_name_with_an_equals_sign_is_still_a_file(hundred, saved):
    assert read(hundred, saved("q=0.05.bed", "chr1\t21000\t22000\n")).label == "q=0.05"


def test_a_track_of_another_assembly_is_refused(hundred, saved):
    with pytest.raises(InputError, match="another assembly"):
        read(hundred, saved("a.bg", "chr1\t20000\t21000\t1\nchr1\t500000\t501000\t1\n"))
