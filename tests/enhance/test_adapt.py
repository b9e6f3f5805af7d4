import numpy as np
import pytest

from hicsr_plugin import Recipe, enhance_map, simulate_map
from hicsr_plugin.enhance import adapt
from hicsr_plugin.networks.files import ModelFile, save_archive
from tests.helpers import dense


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return simulate_map(tmp_path_factory.mktemp("adapt") / "a.cool", Recipe(400, depth=20))


def test_adapting_mends_a_model_that_does_not_suit_the_map(small, tmp_path):
    stored = ModelFile.read()
    rng = np.random.default_rng(0)
    spoiled = [w + rng.normal(0, 0.01, w.shape).astype("f4") for w in stored.weights]
    save_archive(tmp_path / "m.npz", "model", stored.header, {"generator": spoiled})
    before, after = (
        enhance_map(small.counts, tmp_path / f"{on}.cool", model=tmp_path / "m.npz", adapt=on)
        for on in (False, True)
    )
    band = dense(before.path) > 0
    errors = [((dense(r.path) - dense(small.rates))[band] ** 2).sum() for r in (before, after)]
    assert after.record["adaptation"]["kept"]
    assert after.record["check"]["model"] > 1.2 * before.record["check"]["model"]
    assert errors[1] < 0.8 * errors[0]


def test_adapting_that_does_harm_is_discarded(small, tmp_path, monkeypatch):
    monkeypatch.setattr(adapt, "RATE", 0.02)
    monkeypatch.setattr(adapt, "STEP_LIMITS", (3, 3))
    plain, adapted = (enhance_map(small.counts, tmp_path / f"{on}.cool", adapt=on) for on in (0, 1))
    assert not adapted.record["adaptation"]["kept"]
    assert np.array_equal(dense(adapted.path), dense(plain.path))
