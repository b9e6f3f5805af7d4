import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from hicsr_plugin.core.band import crop
from hicsr_plugin.enhance.resolution import overlay
from hicsr_plugin.io.rows import Rows
from tests.helpers import to_square


@given(st.integers(1, 12), st.integers(0, 14), st.integers(0, 99))
def test_an_overlay_has_the_rates_where_there_are_any_and_else_the_counts(n_bins, width, seed):
    rng = np.random.default_rng(seed)
    counts = np.triu(rng.poisson(0.7, (n_bins, n_bins))).astype("i4")
    rates = crop(rng.normal(0.5, 1, (n_bins, width)).clip(0), 0, n_bins).astype("f4")
    block, first = csr_array(counts), int(rng.integers(n_bins))
    rows = Rows(block.indptr.astype(int), block.indices, block.data, 0).within(first, n_bins)
    pixels = overlay(rows, np.stack([rates, rates / 4])[:, first:], reads_per_contact=2)
    square = np.triu(to_square(rates))
    wanted = np.where(square > 0, square, counts) * (np.arange(n_bins) >= first)[:, None]
    place = np.nonzero(wanted)
    assert np.array_equal([pixels["bin1_id"], pixels["bin2_id"]], place)
    assert np.array_equal([pixels["count"], pixels["observed"]], [wanted[place], counts[place]])
    sd = np.where(square > 0, square / 4, np.sqrt(2 * counts))
    np.testing.assert_allclose(pixels["sd"], sd[place], rtol=0.02)
