import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate

from hicsr_plugin.core.band import Neighbourhood, coarsen, crop, flip, patches, smooth, window
from tests.helpers import to_square


@st.composite
def bands(draw):
    n_bins, width = draw(st.integers(1, 25)), draw(st.integers(1, 30))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    return crop(rng.poisson(2, (n_bins, width)), 0, n_bins)


def test_a_band_holds_the_upper_diagonals():
    matrix = to_square(np.array([[1, 2], [3, 4], [5, 0]]))
    assert matrix.tolist() == [[1, 2, 0], [2, 3, 4], [0, 4, 5]]


def test_window_pads_with_zeros():
    assert window(np.array([1, 2, 3]), -2, 5).tolist() == [0, 0, 1, 2, 3, 0, 0]
    assert window(np.array([1, 2, 3]), 5, 7).tolist() == [0, 0]


@given(bands())
def test_flip_reverses_the_matrix(band):
    assert np.array_equal(to_square(flip(band)), to_square(band)[::-1, ::-1])


@given(bands(), st.integers(1, 4))
def test_coarsen_sums_blocks_of_the_upper_triangle(band, factor):
    starts = np.arange(0, len(band), factor)
    blocks = np.add.reduceat(np.add.reduceat(np.triu(to_square(band)), starts, 0), starts, 1)
    assert np.array_equal(np.triu(to_square(coarsen(band, factor, 40))), blocks)


@given(bands(), st.integers(-3, 3), st.integers(-3, 3))
def test_neighbours_are_those_of_the_matrix(band, down, right):
    n_bins = len(band)
    padded = np.pad(np.triu(to_square(band)), 3)
    shifted = padded[3 + down :, 3 + right :][:n_bins, :n_bins]
    within_band = to_square(np.ones_like(band))
    seen = to_square(Neighbourhood(band, 3).at(down, right))
    assert np.array_equal(np.triu(seen), np.triu(shifted * within_band))


@given(bands(), st.integers(0, 4))
def test_smoothing_is_that_of_the_symmetric_matrix(band, reach):
    kernel = 1 / (1 + np.abs(np.arange(-reach, reach + 1)))
    filtered = correlate(to_square(band).astype(float), np.outer(kernel, kernel), mode="constant")
    within_band = to_square(np.ones_like(band))
    np.testing.assert_allclose(to_square(smooth(band, kernel)), filtered * within_band, rtol=1e-5)


@given(bands(), st.integers(0, 3))
def test_a_patch_is_a_square_of_the_upper_triangle(band, reach):
    padded, size = np.pad(np.triu(to_square(band)), reach), 2 * reach + 1
    rows, distances = np.nonzero(band)
    for patch, i, j in zip(
        patches(band, rows, distances, reach), rows, rows + distances, strict=True
    ):
        assert np.array_equal(patch, padded[i : i + size, j : j + size])
