import numpy as np
from hypothesis import given
from hypothesis import strategies as st


@given(st.integers(1, 12), st.integers(2, 100), st.integers(0, 99))
def test_a_bins_row_and_column_are_those_of_the_matrix(backend, n_rows, width, seed):
    from hicsr_plugin.networks.loops import STRATA, _rows_and_columns

    band = np.random.default_rng(seed).random((n_rows, width), "f4")
    rows, columns = (np.asarray(one)[0, ..., 0] for one in _rows_and_columns(band[None, ..., None]))
    for first, distance in np.ndindex(n_rows, min(width, STRATA[-1])):
        assert rows[first, distance] == band[first, distance]
        if first + distance < n_rows:
            assert columns[first + distance, distance] == band[first, distance]


def test_blocks_are_squares_of_the_matrix_and_go_back_to_their_pixels(backend):
    from hicsr_plugin.core.band import second_bins
    from hicsr_plugin.networks.loops import _aligned, _to_pixels

    band = np.stack([second_bins(8, 16)] * 3, -1).astype("f4")[None]
    blocks = np.asarray(_aligned(band)).reshape(4, 2, 8, 2, 3).swapaxes(1, 2)
    assert blocks[1, 3, ..., 0].tolist() == [[8, 9], [8, 9]]
    restored = np.asarray(_to_pixels(blocks.reshape(1, 4, 8, 12)))
    assert np.array_equal(restored[:, :, :-1], band[:, :, :-1])
