import gzip

import pytest

from hicsr_plugin import InputError
from hicsr_plugin.tracks.intervals import BEDPE, read_intervals

ROW = "NA\t100000\t110000\tNA\t300000\t310000"


@pytest.mark.parametrize(
    "text",
    [
        ROW,
        f"\ufeff{ROW}\t7\r\n\r\n",
        f"track name=x\n# note\n{ROW}\n",
        "chr1\tx1\tx2\tchr2\ty1\ty2\n" + ROW,
        '"NA" 1e+05 110000.0 "NA" 3e+05 310000\n',
    ],
)
@pytest.mark.parametrize("name", ["a.bedpe", "a.bedpe.gz"])
def test_lists_are_read_as_people_save_them(tmp_path, text, name):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if "gz" in name else text.encode())
    rows = read_intervals(tmp_path / name, BEDPE).to_numpy().tolist()
    assert rows == [["NA", 100_000, 110_000, "NA", 300_000, 310_000]]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (ROW.replace("\t", ","), 1),
        (ROW.replace("000\t", " 000\t"), 1),
        (ROW.replace("000\t", ",000\t") + ",", 1),
        (f"{ROW}\n{ROW[:20]}", 2),
    ],
)
def test_a_line_that_is_no_interval_is_named(tmp_path, text, line):
    (tmp_path / "a").write_text(text)
    with pytest.raises(InputError, match=f"line {line}:"):
        read_intervals(tmp_path / "a", BEDPE)
