import numpy as np
import pytest

from hicsr_plugin import InputError, Recipe, simulate_map
from hicsr_plugin.io.circular import circular_chromosomes
from hicsr_plugin.io.contact_map import ContactMap
from tests.helpers import write_matrix


def found(path, names=None):
    return sorted(one.name for one in circular_chromosomes(ContactMap(path), names))


@pytest.mark.parametrize("circular", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_circle_is_told_from_a_line(tmp_path, circular, seed):
    recipe = Recipe(150 + 70 * seed, depth=3, gaps=0, circular=circular)
    path = simulate_map(tmp_path / "a.cool", recipe, seed=seed).counts
    assert found(path) == ["chr1"] * circular


def test_telomeres_that_touch_do_not_make_a_circle(tmp_path):
    apart = np.abs(np.subtract.outer(*[np.arange(200)] * 2))
    rates = 100 / (1 + apart) + 20 / (201 - apart)
    path = write_matrix(tmp_path / "a.cool", np.random.default_rng(0).poisson(rates), {"a": 200})
    assert found(path) == []


def test_names_overrule_the_map(tmp_path):
    recipe = Recipe(200, gaps=0, circular=True)
    path = simulate_map(tmp_path / "a.cool", recipe, n_chromosomes=2).counts
    assert (found(path), found(path, ["chr2"]), found(path, [])) == (["chr1", "chr2"], ["chr2"], [])
    with pytest.raises(InputError, match="chr9"):
        found(path, ["chr9"])


def test_a_poorly_covered_origin_is_still_seen_as_joined(tmp_path):
    apart = np.abs(np.subtract.outer(*[np.arange(200)] * 2))
    coverage = np.where(np.minimum(apart[0], 199 - apart[0]) < 12, 0.4, 1)
    rates = 300 / (1 + np.minimum(apart, 200 - apart)) * np.outer(coverage, coverage)
    path = write_matrix(tmp_path / "a.cool", np.random.default_rng(0).poisson(rates), {"a": 200})
    assert found(path) == ["a"]
