import bioframe
import pandas as pd
import pytest

from hicsr_plugin import InputError, call_contacts
from hicsr_plugin.call.export import ANCHORS, EXPORTS, write_export
from hicsr_plugin.call.table import COLUMNS
from hicsr_plugin.cli import call

JUICEBOX_HEADER = ["#chrom1", *ANCHORS[1:], "name", "score", "strand1", "strand2", "color"]


@pytest.fixture
def calls():
    rows = [
        ("chr1", 123450000, 123460000, "chr1", 123650000, 123660000, 2e-37, 0.001, 45, 18, 2.5, 1),
        ("chr1", 130000000, 130010000, "chr1", 130200000, 130210000, 1e-9, 0.05, 30, 20, 1.5, 0.7),
        ("chrX", 0, 10000, "chrX", 50000, 60000, 0, 0, 123456, 1234.56, 100, 1),
    ]
    return pd.DataFrame(rows, columns=[*ANCHORS, *COLUMNS]).astype(COLUMNS)


def exported(folder, name, *tables):
    path = folder / f"a.calls{EXPORTS[name]}"
    write_export(name, path, iter(tables))
    return path


def cells(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def test_each_export_is_a_bedpe_with_a_name_of_its_own():
    assert len({".bedpe", *EXPORTS.values()}) == len(EXPORTS) + 1
    assert all(ending.endswith(".bedpe") for ending in EXPORTS.values())


# bioframe warns when it drops columns.
@pytest.mark.filterwarnings("error::pandas.errors.ParserWarning")
def test_bioframe_reads_the_anchors_and_the_score(tmp_path, calls):
    path = exported(tmp_path, "scored", calls.assign(domain="inside"))
    table = bioframe.read_table(path, schema="bedpe", schema_is_strict=True)
    pd.testing.assert_frame_equal(table[ANCHORS], calls[ANCHORS])
    assert table["score"].tolist() == [3, 1.301, 6]
    assert set(table["strand1"]) == set(table["strand2"]) == {"."}


def test_column_7_is_a_score_for_pygenometracks(tmp_path, calls):
    assert [row[6] for row in cells(exported(tmp_path, "scored", calls))] == ["3", "1.301", "6"]


def test_juicebox_gets_a_score_a_colour_and_every_figure(tmp_path, calls):
    marks = {"domain": "inside", "anchor1": "promoter", "anchor2": "gene"}
    header, *rows = cells(exported(tmp_path, "juicebox", calls.assign(**marks)))
    assert header == [*JUICEBOX_HEADER, *COLUMNS, *marks]
    assert [row[7] for row in rows] == ["3", "1.301", "6"]
    assert rows[0][:6] == ["chr1", "123450000", "123460000", "chr1", "123650000", "123660000"]
    assert rows[0][6:11] == [".", "3", ".", ".", "0,0,255"]
    assert rows[0][11:] == ["2e-37", "0.001", "45", "18", "2.5", "1", *marks.values()]
    assert rows[2][header.index("observed")] == "123456"


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize(("qvalue", "score"), [(1e-300, "6"), (1e-5, "5"), (0.1, "1"), (1, "0")])
def test_the_score_falls_from_6_to_0_as_the_q_value_rises(tmp_path, calls, name, qvalue, score):
    assert cells(exported(tmp_path, name, calls.assign(qvalue=qvalue)))[-1][7] == score


@pytest.mark.parametrize("name", EXPORTS)
def test_parts_give_the_same_file_as_the_whole(tmp_path, calls, name):
    whole = exported(tmp_path, name, calls).read_text()
    assert exported(tmp_path, name, calls[:0], calls[:1], calls[1:]).read_text() == whole


def test_a_list_without_calls_is_exported(tmp_path, calls):
    assert bioframe.read_table(exported(tmp_path, "scored", calls[:0]), schema="bedpe").empty
    assert cells(exported(tmp_path, "juicebox", calls[:0])) == [[*JUICEBOX_HEADER, *COLUMNS]]


def test_the_command_writes_each_export_beside_the_list(genome, tmp_path):
    words = [
        "--mode",
        "contacts",
        "--region",
        "chr2:0-1Mb",
        "--iterations",
        "40",
        "--export",
        "scored",
        "juicebox",
    ]
    call.main(["-m", str(genome), "-o", str(tmp_path / "a.bedpe"), *words])
    plain, juicebox = (pd.read_table(tmp_path / n) for n in ("a.bedpe", "a.calls.juicebox.bedpe"))
    scored = pd.read_table(tmp_path / "a.calls.scored.bedpe", header=None)
    assert len(plain) > 10 and juicebox[plain.columns].equals(plain)
    assert scored[1].tolist() == plain["start1"].tolist()
    with pytest.raises(InputError, match="no export 'igv'; choose from scored, juicebox"):
        call_contacts(genome, tmp_path / "b", export="igv")
