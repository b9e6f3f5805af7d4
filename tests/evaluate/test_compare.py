import json

import cooler
import numpy as np
import pandas as pd
import pytest

from hicsr_plugin import InputError, call_contacts, compare_calls
from hicsr_plugin.cli import compare
from tests.helpers import write_matrix

OURS = """#chrom1\tstart1\tend1\tchrom2\tstart2\tend2\tpvalue
chr1\t100000\t110000\tchr1\t300000\t310000\t0.1
chr1\t500000\t510000\tchr1\t700000\t710000\t0.1
chr2\t100000\t110000\tchr2\t300000\t310000\t0.1
"""
# Juicer's header and spelling; the first loop reversed, twice, and 20 kb off; the second 22.5 kb.
THEIRS = """chr1\tx1\tx2\tchr2\ty1\ty2\tcolor
1\t320000\t330000\t1\t100000\t110000\t0,255,255
1\t320000\t330000\t1\t100000\t110000\t0,255,255
1\t525000\t530000\t1\t700000\t710000\t0,255,255
"""


@pytest.fixture
def lists(tmp_path):
    (tmp_path / "a").write_text(OURS)
    (tmp_path / "b").write_text(THEIRS)
    return tmp_path / "a", tmp_path / "b"


@pytest.mark.parametrize(("tolerance", "shared"), [(None, 1), (0, 0), (22_500, 2)])
def test_shared_calls_are_counted_from_each_side(lists, tolerance, shared):
    summary = compare_calls(*lists, tolerance=tolerance, chromosomes=["1", "2"]).summary
    assert summary.to_numpy().tolist() == [[3, shared, shared / 3], [2, shared, shared / 2]]


def test_the_command_marks_each_call(lists, tmp_path, capsys):
    words = ["--chromosomes", "chr1", "chr2", "-o", str(tmp_path / "both.bedpe")]
    compare.main(["--calls", *map(str, lists), *words])
    assert "within 20,000 bp" in capsys.readouterr().out
    table = pd.read_table(tmp_path / "both.bedpe")
    assert table["list"].tolist() == [1, 1, 1, 2, 2]
    assert table["shared"].tolist() == [True, False, False, True, False]


def test_an_empty_list_shares_nothing(lists):
    lists[1].write_text("#chrom1\n")
    assert compare_calls(*lists).summary["shared"].tolist() == [0, 0]


def test_lists_of_different_genomes_are_refused(lists):
    lists[1].write_text("2L\t0\t1\t2L\t5\t6\n")
    with pytest.raises(InputError, match=r"has chr1, chr2, and .* has 2L"):
        compare_calls(*lists)


def test_a_chromosome_on_which_another_tool_has_no_call_is_left_out(lists, capsys):
    assert compare_calls(*lists).summary.to_numpy().tolist() == [[2, 1, 0.5], [2, 1, 0.5]]
    compare.main(["--calls", *map(str, lists)])
    said = capsys.readouterr().out
    assert (
        f"Left out: 1 of {lists[0]}, on chromosomes that were not searched for both (chr2)" in said
    )
    assert f"{lists[1]} is taken to cover" in said


def test_the_user_can_say_where_both_searched(lists, saved):
    regions = saved("r.bed", "1\t0\t400000\n2\t0\t400000\n")
    overlap = compare_calls(*lists, regions=regions)
    assert overlap.summary.to_numpy().tolist() == [[2, 1, 0.5], [1, 1, 1]]
    assert list(overlap.left_out["reason"]) == ["region", "region"]
    assert list(compare_calls(*lists, max_distance=200_000).summary["calls"]) == [2, 1]
    with pytest.raises(InputError, match="no call lies where both lists were searched"):
        compare_calls(*lists, chromosomes=["chr9"])


def bedpe(*calls):
    rows = [
        (a, 10_000 * i, 10_000 * (i + 1), b, 10_000 * j, 10_000 * (j + 1)) for a, i, b, j in calls
    ]
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A search of chr1 from bin 20 and to 30 bins apart, in a map whose reads end at bin 100."""
    folder, places = tmp_path_factory.mktemp("searched"), np.arange(300)
    counts = np.random.default_rng(0).poisson(200 / (abs(places[:, None] - places) + 1))
    counts[100:200] = counts[:, 100:200] = 0
    path = write_matrix(folder / "in.cool", counts, {"chr1": 200, "chr2": 100})
    options = {"region": "chr1:200kb-2Mb", "max_distance": 300_000, "iterations": 40}
    results = call_contacts(path, **options)
    results.bedpe.write_text(bedpe(("chr1", 30, "chr1", 50), ("chr1", 60, "chr1", 90)))
    return results


def test_only_what_our_search_could_have_found_is_compared(searched, saved):
    assert searched.fit["searched"] == {
        "chr1": {"start": 200_000, "end": 1_000_000, "length": 1_999_877}
    }
    pixels = [(30, 50), (70, 80), (5, 25), (120, 130), (30, 70), (40, 41)]
    theirs = bedpe(*(("1", i, "1", j) for i, j in pixels), ("2", 5, "2", 25), ("1", 30, "2", 40))
    overlap = compare_calls(searched.bedpe, saved("b.bedpe", theirs))
    assert overlap.summary.to_numpy().tolist() == [[2, 1, 0.5], [2, 1, 0.5]]
    assert list(overlap.left_out["reason"]) == [
        reason for reason in ("region", "distance", "chromosome") for _ in range(2)
    ]


def test_a_list_that_runs_past_our_map_is_refused(searched, saved):
    theirs = saved("b.bedpe", bedpe(("1", 30, "1", 50), ("1", 230, "1", 250)))
    with pytest.raises(InputError, match=r"1 reaches 2,510,000 bp in .* 1,999,877 in the map"):
        compare_calls(searched.bedpe, theirs)
    assert list(compare_calls(searched.bedpe, f"{theirs}::cropped").summary["calls"]) == [2, 1]


@pytest.mark.parametrize(
    ("options", "compared"),
    [({}, 3), ({"chromosomes": ["chr1"]}, 2), ({"region": "chr1:0-600000"}, 1)],
)
def test_a_record_of_the_first_release_is_read(saved, tmp_path, options, compared):
    record = {"bin_size": 10_000, "max_distance": 10**6, "chromosomes": None, "region": None}
    saved("a.calls.json", json.dumps(record | options))
    bins = cooler.binnify(pd.Series({"chr1": 10**6, "chr2": 10**6}), 10_000)
    pixels = {"bin1_id": [0], "bin2_id": [1], "count": [1]}
    cooler.create_cooler(str(tmp_path / "a.calls.cool"), bins, pixels)
    calls = [("1", 30, "1", 50), ("1", 70, "1", 90), ("2", 5, "2", 25), ("3", 5, "3", 25)]
    overlap = compare_calls(saved("a.bedpe", bedpe(calls[0])), saved("b.bedpe", bedpe(*calls)))
    assert list(overlap.summary["calls"]) == [1, compared]


def test_our_record_is_not_applied_to_a_stranger_of_the_same_name(searched, saved):
    saved("b.calls.json", searched.json.read_text())
    theirs = saved("b.bedpe", bedpe(("1", 30, "1", 50), ("2", 5, "2", 25)))
    assert list(compare_calls(theirs, theirs).summary["calls"]) == [2, 2]
