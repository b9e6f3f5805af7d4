import numpy as np
import pytest

from hicsr_plugin.core.tiles import Scale, normalise, restore
from hicsr_plugin.io.contact_map import ContactMap
from tests.helpers import write_matrix


def test_normalisation_is_the_papers(tmp_path):
    counts = np.diag([10, 20, 5, 10]) + np.eye(4, k=2, dtype=int)
    scales = ContactMap(write_matrix(tmp_path / "a.cool", counts, {"a": 2, "b": 2})).scales()
    assert list(scales.values()) == [Scale(1, 20), Scale(2, 10)]
    assert normalise(np.array([0, 1.5, 7.5]), Scale(2, 7.5)) == pytest.approx([-1, 0, 1])


def test_a_perfect_estimate_of_the_deep_map_comes_back_on_the_low_maps_scale():
    deep = np.array([0, 16, 160, 1600])
    values = normalise(deep, Scale(3, 1600))
    assert restore(values, Scale(3, 100), 16) == pytest.approx(deep / 16, rel=1e-4, abs=1e-6)
