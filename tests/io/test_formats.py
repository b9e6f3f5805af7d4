"""The same counts from every format, and the levels of an .mcool."""

import pickle

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array, vstack

from hicsr_plugin import InputError
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.outputs import output_path
from tests.helpers import BIN_SIZE, as_h5, as_hic, as_square, dense, follow, parts, write_matrix


def as_old_floats_in_a_group(cool, folder):
    """Schema 2, with weights, an explicit zero, and a count split over two rows."""
    bins, pixels = parts(cool)
    taken = pixels[:2].assign(count=[0, 1])
    table = pd.concat([pixels.assign(count=pixels["count"] - (pixels.index == 1)), taken])
    table = table.sort_values(["bin1_id", "bin2_id"])
    options = {"ordered": True, "dupcheck": False, "dtypes": {"count": "f8"}}
    cooler.create_cooler(f"{folder}/a.cool::/x/y", bins.assign(weight=0.3), [table], **options)
    with h5py.File(folder / "a.cool", "r+") as file:
        file["x/y"].attrs["format-version"] = 2
        del file["x/y"].attrs["storage-mode"]
    return folder / "a.cool"


def as_cell(cool, folder):
    bins, pixels = parts(cool)
    cooler.create_scool(str(folder / "a.scool"), bins, {"one": pixels[:1], "two": pixels})
    return f"{folder}/a.scool::two"


FORMATS = [as_hic, as_h5, as_square, as_old_floats_in_a_group, as_cell]


@pytest.mark.parametrize("convert", FORMATS)
@settings(max_examples=6)
@given(st.lists(st.integers(6, 90), min_size=1, max_size=3), st.integers(1, 40), st.integers(0, 99))
def test_every_format_gives_the_same_rows_and_bands(tmp_path_factory, convert, sizes, width, seed):
    folder, rng = tmp_path_factory.mktemp("formats"), np.random.default_rng(seed)
    counts = np.triu(rng.poisson(0.5, (sum(sizes),) * 2) + np.eye(sum(sizes), dtype=int))
    cool = write_matrix(
        folder / "plain.cool", counts, dict(zip(("2L", "b.1", "NA"), sizes, strict=False))
    )
    plain, other = ContactMap(cool), pickle.loads(pickle.dumps(ContactMap(convert(cool, folder))))
    assert (other.chromosomes, other.bin_size) == (plain.chromosomes, BIN_SIZE)
    assert np.array_equal(other.bins, plain.bins)
    blocks = [
        csr_array((rows.values, rows.columns, rows.pointers), (rows.stop - rows.first, len(counts)))
        for rows in other.rows(0, len(counts))
    ]
    assert np.array_equal(vstack(blocks).toarray(), counts)
    for chromosome in plain.chromosomes:
        rows = int(rng.integers(-3, chromosome.n_bins)), chromosome.n_bins + 2
        assert np.array_equal(
            other.band(chromosome, *rows, width), plain.band(chromosome, *rows, width)
        )


def test_unsorted_pixels_are_refused_and_not_misread(tmp_path):
    pixels = pd.DataFrame({"bin1_id": [0, 2, 1], "bin2_id": [1, 2, 2], "count": [1, 2, 3]})
    bins = cooler.binnify(pd.Series({"a": 30}), 10)
    cooler.create_cooler(str(tmp_path / "a.cool"), bins, [pixels], ordered=True)
    with pytest.raises(InputError, match="not in the order"):
        ContactMap(tmp_path / "a.cool")


def test_the_command_in_the_message_adds_unequal_halves(tmp_path):
    pixels = pd.DataFrame({"bin1_id": [0, 1, 1], "bin2_id": [1, 0, 1], "count": [1, 2, 4]})
    bins = cooler.binnify(pd.Series({"a": 20}), 10)
    cooler.create_cooler(str(tmp_path / "in.cool"), bins, pixels, symmetric_upper=False)
    with pytest.raises(InputError, match="differ from those above") as refusal:
        ContactMap(tmp_path / "in.cool")
    follow(refusal.value, tmp_path)
    assert dense(tmp_path / "out.cool").tolist() == [[0, 3], [3, 4]]


def test_each_map_of_a_file_is_reached_and_has_outputs_of_its_own(tmp_path):
    path, groups = tmp_path / "a.cool", ["/", "/wt/10000", "/ko/10000"]
    for count, group in enumerate(groups, 1):
        write_matrix(f"{path}::{group}", np.full((2, 2), count), {"a": 2}, mode="a")
    maps = [ContactMap(uri) for uri in (path, *(f"{path}::{group}" for group in groups[1:]))]
    assert [one.cis_totals(one.chromosomes[0])[1] for one in maps] == [1, 2, 3]
    stems = [output_path(one, None, "").name for one in maps]
    assert stems == ["a", "a.wt.10000", "a.ko.10000"]


def test_someone_elses_column_named_observed_is_not_the_counts(tmp_path):
    pixels = {"bin1_id": [0], "bin2_id": [1], "count": [7], "observed": [1]}
    bins = cooler.binnify(pd.Series({"a": 20}), 10)
    cooler.create_cooler(str(tmp_path / "a.cool"), bins, pixels, columns=["count", "observed"])
    source = ContactMap(tmp_path / "a.cool")
    assert source.cis_totals(source.chromosomes[0]) == (7, 7)


def test_the_command_in_the_message_rebins_restriction_fragments(tmp_path):
    bins = pd.DataFrame(
        {"chrom": "a", "start": [0, 700, 9000, 21_000], "end": [700, 9000, 21_000, 25_000]}
    )
    pixels = pd.DataFrame({"bin1_id": [0, 1, 1, 2], "bin2_id": [1, 2, 3, 3], "count": [1, 2, 4, 8]})
    cooler.create_cooler(str(tmp_path / "in.cool"), bins, pixels)
    with pytest.raises(InputError, match="unequal size") as refusal:
        ContactMap(tmp_path / "in.cool")
    follow(refusal.value, tmp_path)
    assert np.triu(dense(tmp_path / "out.cool")).tolist() == [[3, 0, 12], [0, 0, 0], [0, 0, 0]]
    assert ContactMap(tmp_path / "out.cool").bin_size == 10_000


def test_reads_pass_in_any_type_and_rounded_rates_are_doubted(genome, tmp_path, caplog):
    ContactMap(genome)
    assert not caplog.text
    ContactMap(write_matrix(tmp_path / "a.cool", dense(genome), {"a": 842}, "u4"))
    rates = 500 // (1 + np.abs(np.arange(200)[:, None] - np.arange(200)))
    ContactMap(write_matrix(tmp_path / "b.cool", rates, {"a": 200}))
    ContactMap(as_hic(tmp_path / "b.cool", tmp_path))
    ours = [record.message for record in caplog.records if record.name.startswith("hicsr_plugin")]
    assert ["smoother than reads" in line for line in ours] == [False, True, True]


def test_a_file_of_cells_asks_for_one(genome, tmp_path):
    with pytest.raises(InputError, match=r"several maps; name one, as in .*a.scool::/cells/one"):
        ContactMap(as_cell(genome, tmp_path).partition("::")[0])
