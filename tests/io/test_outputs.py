import os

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


def test_a_replaced_output_keeps_its_permissions(tmp_path):
    (path := tmp_path / "a").write_text("earlier")
    path.chmod(0o640)
    os.utime(path, (0, 0))
    with atomic_outputs([path]) as (temporary,):
        temporary.write_text("later")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("later", 0o640)
    assert path.stat().st_mtime > 0
