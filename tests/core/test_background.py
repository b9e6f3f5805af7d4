import numpy as np
import pytest

from hicsr_plugin.core.background import fit_dispersion, local_background
from hicsr_plugin.core.band import crop, second_bins


def plain_rates(depth, n_bins=400):
    return crop(np.tile(10 * depth / np.arange(1.0, 257), (n_bins, 1)), 0, n_bins)


def test_the_background_follows_the_surroundings_but_not_a_focus():
    expected = plain_rates(1000, 200)
    rows, columns = np.arange(200)[:, None], second_bins(200, 256)
    domain = local_background(expected * np.where((rows >= 40) & (columns <= 140), 3, 1), expected)
    assert domain.background[61, 58] == pytest.approx(3 * expected[61, 58], rel=0.01)
    focus = local_background(expected * np.where((rows == 61) & (columns == 119), 9, 1), expected)
    assert focus.background[61, 58] == pytest.approx(expected[61, 58], rel=0.01)


@pytest.mark.parametrize("ratio", [1, 2])
def test_dispersion_is_measured(ratio):
    rates = plain_rates(10, 1000)
    local = local_background(ratio * np.random.default_rng(0).poisson(rates / ratio), rates)
    dispersion = fit_dispersion([(local, local.expected > 0)])
    assert dispersion.at(np.array([0.7, 2, 8])) == pytest.approx(ratio, rel=0.06)
