import pytest

from hicsr_plugin.io.outputs import atomic_outputs
from tests.helpers import names


def test_a_failure_keeps_the_earlier_output_and_leaves_nothing_else(tmp_path):
    (tmp_path / "a").write_text("earlier")
    with (
        pytest.raises(KeyboardInterrupt),
        atomic_outputs([tmp_path / "a", tmp_path / "b"]) as paths,
    ):
        paths[0].write_text("half")
        raise KeyboardInterrupt
    assert names(tmp_path) == ["a"]
    assert (tmp_path / "a").read_text() == "earlier"
