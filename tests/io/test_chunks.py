import io

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hicsr_plugin.io.chunks import read_column

USUAL = {"compression": "gzip", "shuffle": True}


@settings(max_examples=200)
@given(
    st.sampled_from(["i2", "i4", "u4", "i8", "f4", "f8", ">i4", ">f8"]),
    st.sampled_from([USUAL, USUAL, USUAL | {"fletcher32": True}, {"compression": "lzf"}, {}]),
    st.integers(1, 100),
    st.integers(0, 110),
    st.integers(0, 110),
)
def test_any_part_of_any_column_is_read_as_it_was_written(dtype, storage, chunk, start, stop):
    values = np.random.default_rng(chunk).integers(0, 2**62, 100).astype(dtype)
    with h5py.File(io.BytesIO(), "w") as file:
        column = file.create_dataset("a", data=values, chunks=(chunk,), **storage)
        found = read_column(column, start, stop)
    assert found.dtype == values.dtype and np.array_equal(found, values[start:stop])


def test_a_chunk_that_was_stored_unfiltered_is_read_and_a_damaged_one_is_not(tmp_path):
    values = np.arange(20)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        column = file.create_dataset("a", (40,), values.dtype, chunks=(10,), **USUAL)
        column[10:20] = values[10:]
        column.id.write_direct_chunk((0,), values[:10].tobytes(), filter_mask=3)
        column.id.write_direct_chunk((20,), b"no gzip")
    with h5py.File(tmp_path / "a.h5") as file:
        assert np.array_equal(read_column(file["a"], 5, 15), values[5:15])
        with pytest.raises(OSError, match="cannot be decompressed"):
            read_column(file["a"], 15, 25)
        with pytest.raises((OSError, RuntimeError)):
            read_column(file["a"], 30, 40)
