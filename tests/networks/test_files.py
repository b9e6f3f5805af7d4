import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from hicsr_plugin import InputError, enhance_map
from hicsr_plugin.networks.files import DEFAULT_MODEL, ModelFile
from tests.helpers import names, simulate_libraries


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    libraries = simulate_libraries(tmp_path_factory.mktemp("maps"), 400, {"deep": 120, "low": 8})
    return [library.counts for library in libraries]


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("pickle", "damaged"),
        ("newer", "upgrade"),
        ("checkpoint", "not a model"),
        ("shape", "do not fit"),
    ],
)
def test_a_bad_model_is_refused_and_runs_no_code(fault, cause, maps, tmp_path):
    header = {
        "format": "checkpoint" if fault == "checkpoint" else "model",
        "format_version": 2 if fault == "newer" else 1,
        "preset": "default",
        "shape": {},
        "arrays": {"generator": 1},
    }
    weights = np.array([Payload(tmp_path / "ran")]) if fault == "pickle" else np.zeros(3)
    np.savez(tmp_path / "m.npz", header=json.dumps(header).encode(), **{"generator/0": weights})
    with pytest.raises(InputError, match=cause):
        enhance_map(maps[1], tmp_path / "a.cool", model=tmp_path / "m.npz")
    assert names(tmp_path) == ["m.npz"]


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_compressed_model_is_read_or_refused_in_one_line(tmp_path, method):
    path = tmp_path / "m.npz"
    with zipfile.ZipFile(DEFAULT_MODEL) as old, zipfile.ZipFile(path, "w", method) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    assert all(map(np.array_equal, ModelFile.read(path).weights, ModelFile.read().weights))
    data = path.read_bytes()
    for spoiled in (data[:45] + b"\xff" * 40 + data[85:], gzip.compress(data, 1)):
        path.write_bytes(spoiled)
        with pytest.raises(InputError, match="unpack it"):
            ModelFile.read(path)
