import cooler
import cooltools
import numpy as np
import pytest

from hicsr_plugin.core.insulation import insulation
from hicsr_plugin.io.contact_map import ContactMap
from tests.helpers import write_matrix


@pytest.mark.parametrize("window", [4, 10])
def test_scores_and_boundaries_are_those_of_cooltools(tmp_path, window):
    bins = np.arange(200)
    same_domain = bins[:, None] // 30 == bins // 30
    rates = 60 * (1 + 2 * same_domain) / (1 + abs(bins[:, None] - bins))
    rates[70:78] = rates[:, 70:78] = 0
    path = write_matrix(tmp_path / "a.cool", np.random.default_rng(0).poisson(rates), {"a": 200})
    weights, _ = cooler.balance_cooler(stored := cooler.Cooler(str(path)), store=True)
    size, source = window * stored.binsize, ContactMap(path)
    theirs = cooltools.insulation(stored, [size])
    ours = insulation(source.band(source.chromosomes[0], 0, 200, 60), weights, window)
    np.testing.assert_allclose(ours["score"], theirs[f"log2_insulation_score_{size}"], atol=1e-9)
    np.testing.assert_allclose(ours["strength"], theirs[f"boundary_strength_{size}"])
    assert list(ours["is_boundary"]) == list(theirs[f"is_boundary_{size}"])
    assert ours["is_boundary"].sum() >= 5


@pytest.mark.parametrize("weight", [1, np.nan])
def test_an_empty_band_has_no_score_and_no_boundary(weight):
    table = insulation(np.zeros((30, 5)), np.full(30, weight))
    assert table["score"].isna().all() and not table["is_boundary"].any()
