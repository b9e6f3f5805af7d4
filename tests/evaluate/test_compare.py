import pandas as pd
import pytest

from hicsr_plugin import InputError, compare_calls
from hicsr_plugin.cli import compare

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
    summary = compare_calls(*lists, tolerance=tolerance).summary
    assert summary.to_numpy().tolist() == [[3, shared, shared / 3], [2, shared, shared / 2]]


def test_the_command_marks_each_call(lists, tmp_path, capsys):
    compare.main(["--calls", *map(str, lists), "-o", str(tmp_path / "both.bedpe")])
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
