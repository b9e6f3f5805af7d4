import numpy as np
import pytest

from hicsr_plugin.networks.noise import (
    BIN_WIDTHS,
    FIRST_BIN_FIELD,
    PIXEL_WIDTHS,
    draw_key,
    drawn_rates,
    end_correlations,
    unit_fields,
    white_noise,
)

KEY = draw_key(0, 1)


def test_fields_depend_only_on_the_seed_the_draw_and_the_place():
    whole = unit_fields(KEY, 1000, 120, 64)
    assert np.array_equal(unit_fields(KEY, 1037, 5, 20), whole[:, 37:42, :20])
    for other in (draw_key(0, 2), draw_key(1, 1), draw_key(1, 0)):
        white = unit_fields(other, 1000, 120, 64)[0]
        assert abs(np.corrcoef(white.ravel(), whole[0].ravel())[0, 1]) < 0.04


def test_fields_are_independent_with_variance_one_and_the_stated_reach():
    fields = unit_fields(KEY, 0, 12_000, 40)
    assert fields.std(axis=(1, 2)) == pytest.approx(1, abs=0.08)
    assert fields[:, :, 0].std(axis=1) == pytest.approx(1, abs=0.08)
    own = fields[: -len(BIN_WIDTHS)].reshape(len(fields) - len(BIN_WIDTHS), -1)
    assert np.corrcoef(own) == pytest.approx(np.eye(len(own)), abs=0.05)
    for field, sigma in zip(fields, PIXEL_WIDTHS, strict=False):
        wanted = np.exp(-1 / sigma**2) if sigma else 0
        # The pixels two columns to the right, and two rows down.
        for neighbour in (field[:-2, 4:], field[2:, :-4]):
            found = np.corrcoef(field[:-2, 2:-2].ravel(), neighbour.ravel())[0, 1]
            assert found == pytest.approx(wanted, abs=0.02)


def test_a_bin_has_the_same_noise_at_either_end_of_a_pixel():
    first, second = np.split(unit_fields(KEY, 7, 12_000, 8)[FIRST_BIN_FIELD:], 2)
    assert np.array_equal(first[:, 5:, 0], second[:, :-5, 5])
    found = (first * second).mean(axis=1) / (first**2).mean(axis=1)
    assert pytest.approx(end_correlations(8), abs=0.05) == found.T


def test_pixels_share_the_noise_of_the_bins_that_both_span():
    spans = unit_fields(KEY, 0, 12_000, 9)[FIRST_BIN_FIELD - 1]
    # Spans of nine bins that start three bins apart have six in common.
    assert np.corrcoef(spans[3:, 8], spans[:-3, 8])[0, 1] == pytest.approx(6 / 9, abs=0.04)


def test_drawn_rates_have_the_stated_mean_and_sd():
    noise = white_noise(KEY, np.array([3]), np.arange(200_000))[0]
    mean, sd = np.array([[0.0], [0.1], [50]]), np.array([[0.0], [0.08], [2]])
    rates = drawn_rates(mean, sd, noise)
    assert rates.mean(axis=1) == pytest.approx(mean[:, 0], rel=0.01)
    assert rates.std(axis=1) == pytest.approx(sd[:, 0], rel=0.02)
