"""The same counts from every format, and the levels of an .mcool."""

import logging
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import cooler
import h5py
import hictkpy
import numpy as np
import pandas as pd
import pytest
from hicmatrix.lib import MatrixFileHandler
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array, csr_matrix, vstack

from hicsr_plugin import InputError, call_loops, enhance_map, evaluate_maps
from hicsr_plugin.cli import call
from hicsr_plugin.maps.source import ContactMap
from hicsr_plugin.workflows.common import output_path
from tests.helpers import BIN_SIZE, dense, names, write_matrix


def parts(cool):
    clr = cooler.Cooler(str(cool))
    return clr.bins()[["chrom", "start", "end"]][:], clr.pixels()[:]


def as_hic(cool, folder):
    sizes = cooler.Cooler(str(cool)).chromsizes.to_dict()
    writer = hictkpy.hic.FileWriter(folder / "a.hic", sizes, [BIN_SIZE], "toy1", tmpdir=folder)
    writer.add_pixels(parts(cool)[1])
    writer.finalize()
    return folder / "a.hic"


def as_h5(cool, folder):
    intervals = [(*row, 1.0) for row in parts(cool)[0].itertuples(index=False)]
    handler = MatrixFileHandler("h5")
    handler.set_matrix_variables(csr_matrix(dense(cool).astype(float)), intervals, [], None, None)
    handler.save(str(folder / "a.h5"), pSymmetric=True, pApplyCorrection=False)
    return folder / "a.h5"


def as_square(cool, folder):
    rows, columns = np.nonzero(matrix := dense(cool))
    pixels = pd.DataFrame({"bin1_id": rows, "bin2_id": columns, "count": matrix[rows, columns]})
    cooler.create_cooler(str(folder / "a.cool"), parts(cool)[0], pixels, symmetric_upper=False)
    return folder / "a.cool"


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


@pytest.mark.parametrize("convert", [as_hic, as_h5, as_square])
def test_every_format_gives_the_same_results(convert, genome, enhanced, calls, tmp_path):
    uri = convert(genome, tmp_path)
    assert np.array_equal(dense(enhance_map(uri, tmp_path / "b.cool").path), dense(enhanced))
    assert call_loops(uri, tmp_path / "b.bedpe").bedpe.read_text() == calls.bedpe.read_text()


def test_unsorted_pixels_are_refused_and_not_misread(tmp_path):
    pixels = pd.DataFrame({"bin1_id": [0, 2, 1], "bin2_id": [1, 2, 2], "count": [1, 2, 3]})
    bins = cooler.binnify(pd.Series({"a": 30}), 10)
    cooler.create_cooler(str(tmp_path / "a.cool"), bins, [pixels], ordered=True)
    with pytest.raises(InputError, match="not in the order"):
        ContactMap(tmp_path / "a.cool")


def follow(refusal, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = re.search("`(.*)`", str(refusal))[1]
    subprocess.run(command, shell=True, check=True, cwd=folder, env=os.environ | {"PATH": path})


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


def test_levels_may_be_links_numbered_from_zero_and_their_files_are_inputs(genome, tmp_path):
    coarse, path = tmp_path / "coarse.cool", tmp_path / "old.mcool"
    cooler.coarsen_cooler(str(genome), str(coarse), 2, 10**6)
    with h5py.File(path, "w") as file:
        file["0"], file["1"] = (h5py.ExternalLink(str(one), "/") for one in (coarse, genome))
    assert [ContactMap(path, bin_size=s).uri[-2:] for s in (None, 20_000)] == ["/1", "/0"]
    with pytest.raises(InputError, match="overwrite the input"):
        enhance_map(path, coarse)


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


def test_one_bin_for_each_chromosome_is_a_map(tmp_path):
    path = write_matrix(tmp_path / "a.cool", np.array([[4, 1], [1, 5]]), {"a": 1, "b": 1})
    assert dense(enhance_map(path).path, "observed").tolist() == [[4, 1], [1, 5]]
    assert call_loops(path).loops.empty


@pytest.mark.parametrize("scale", [1, 16])
def test_whole_estimates_are_not_taken_for_reads_once_coarsened(genome, tmp_path, scale, caplog):
    path = str(enhance_map(genome, tmp_path / "a.cool", integer=True, scale=scale).path)
    cooler.zoomify_cooler(path, str(tmp_path / "a.mcool"), [10_000, 20_000, 100_000], 10**6)
    for size in (10_000, 20_000):
        with pytest.raises(InputError, match="estimates that are not read counts"):
            ContactMap(tmp_path / "a.mcool", bin_size=size)
    try:
        ContactMap(tmp_path / "a.mcool", bin_size=100_000)
    except InputError as error:
        caplog.handler.stream.write(str(error))
    assert "estimates" in caplog.text


def test_reads_pass_in_any_type_and_rounded_rates_are_doubted(genome, tmp_path, caplog):
    ContactMap(genome)
    assert not caplog.text
    ContactMap(write_matrix(tmp_path / "a.cool", dense(genome), {"a": 842}, "u4"))
    rates = 500 // (1 + np.abs(np.arange(200)[:, None] - np.arange(200)))
    ContactMap(write_matrix(tmp_path / "b.cool", rates, {"a": 200}))
    ContactMap(as_hic(tmp_path / "b.cool", tmp_path))
    assert ["smoother than reads" in line for line in caplog.messages] == [False, True, True]


@pytest.fixture
def mcool(genome, tmp_path):
    """Its 5 kb level is a stand-in that only has to be passed over."""
    path = tmp_path / "in.mcool"
    cooler.zoomify_cooler(str(genome), str(path), [10_000, 30_000, 50_000], 10**6)
    bins = cooler.binnify(pd.Series({"chr1": 15_000}), 5000)
    pixels = {"bin1_id": [0], "bin2_id": [1], "count": [1]}
    cooler.create_cooler(f"{path}::/resolutions/5000", bins, pixels, mode="a")
    return path


def test_a_bare_mcool_gives_an_mcool_of_its_10_kb_level(mcool, enhanced, caplog, monkeypatch):
    monkeypatch.setattr("hicsr_plugin.maps.formats.store.PIXELS_PER_READ", 5000)
    with caplog.at_level(logging.INFO):
        path = enhance_map(mcool).path
    assert "using the resolution of 10000 bp" in caplog.text and path.name == "in.enhanced.mcool"
    assert cooler.fileops.is_multires_file(str(path))
    assert cooler.fileops.list_coolers(str(path)) == [f"/resolutions/{k}0000" for k in (1, 3, 5)]
    assert np.array_equal(dense(f"{path}::/resolutions/10000"), dense(enhanced))
    theirs, coarse = str(mcool.with_name("theirs.cool")), f"{path}::/resolutions/30000"
    cooler.coarsen_cooler(str(enhanced), theirs, 3, 10**6)
    np.testing.assert_allclose(dense(coarse), dense(theirs), rtol=2e-4)
    assert np.array_equal(dense(coarse, "observed"), dense(f"{mcool}::/resolutions/30000"))
    level = cooler.Cooler(coarse)
    assert level.bins()[:].drop(columns="weight").equals(cooler.Cooler(theirs).bins()[:])
    assert (level.info["genome-assembly"], level.info["metadata"]["lab"]) == ("toy1", "kept")
    assert level.info["metadata"]["hicsr_plugin"]["coarsened_from"] == 10_000


def test_named_resolutions_are_each_enhanced_from_their_own_reads(mcool, tmp_path):
    path = enhance_map(mcool, resolutions=[50_000, 30_000]).path
    alone = enhance_map(f"{mcool}::/resolutions/50000").path
    assert alone.name == "in.50000.enhanced.cool"
    assert np.array_equal(dense(f"{path}::/resolutions/50000"), dense(alone))
    assert len(cooler.fileops.list_coolers(str(path))) == 2
    with pytest.raises(InputError, match=r"need an \.mcool"):
        enhance_map(mcool, tmp_path / "a.cool", resolutions=[30_000, 50_000])
    with pytest.raises(InputError, match="no resolution 7; it has 5000, 10000, 30000, 50000"):
        enhance_map(mcool, resolutions=[7])


def test_each_resolution_is_searched_into_files_of_its_own(mcool, calls, tmp_path):
    call.main(["-m", str(mcool), "--resolutions", "10000", "50000"])
    assert [n for n in names(tmp_path) if "bedpe" in n] == [
        f"in.{k}0000.calls.bedpe" for k in (1, 5)
    ]
    assert (tmp_path / "in.10000.calls.bedpe").read_text() == calls.bedpe.read_text()


def test_an_estimate_is_evaluated_at_the_deep_maps_resolution(mcool, genome, tmp_path):
    counts = np.random.default_rng(0).binomial(dense(genome), 0.25)
    low = write_matrix(
        tmp_path / "low.cool", counts, {"chr1": 531, "empty": 7, "chr2": 301, "tiny": 3}
    )
    cooler.zoomify_cooler(str(low), str(tmp_path / "low.mcool"), [10_000, 30_000], 10**6)
    maps = f"{mcool}::/resolutions/30000", tmp_path / "low.mcool", [tmp_path / "low.mcool"]
    assert evaluate_maps(*maps, tmp_path / "a").maps["gain"].iloc[-1] == pytest.approx(1)


def test_a_file_of_cells_asks_for_one(genome, tmp_path):
    with pytest.raises(InputError, match=r"several maps; name one, as in .*a.scool::/cells/one"):
        ContactMap(as_cell(genome, tmp_path).partition("::")[0])


ODD = {
    "Kc167_Li_cut.h5": "unequal size.*hicConvertFormat.*cooler cload",
    "hicexplorer_restriction_bins.cool": "unequal size.*cooler cload",
    "hicmatrix_float_offset_bins.cool": "not read counts.*give the raw map",
    "single_cells.scool": "name one, as in",
    "single_cells.scool::GSM2687248_41669_ACAGTG-R1-DpnII.100000.cool": (100_000, "19"),
    "arima_chr21_22_50kb.hic": (50_000, "22"),
    "calder_chr21_22.mcool": (50_000, "chr22"),
    "captureHiC_1kb_float_dtype.cool": (1000, "chr1"),
    "hic2cool_0.7.0.mcool": (1_000_000, "chr2"),
    "manycontigs.cool": (1, "contig0000"),
    "tadlib_group_10000.cool": (10_000, "21"),
}


@pytest.mark.parametrize("name", ODD)
def test_files_as_other_programs_write_them(shared, name, tmp_path):
    uri, outcome = f"{shared}/data/odd/{name}", ODD[name]
    if isinstance(outcome, str):
        for function in (enhance_map, call_loops):
            with pytest.raises(InputError, match=outcome):
                function(uri, tmp_path / "a")
        return
    written = cooler.Cooler(
        str(enhance_map(uri, tmp_path / "a.cool", chromosomes=outcome[1:]).path)
    )
    source = ContactMap(uri)
    if name.endswith(".hic"):
        reads = hictkpy.File(uri, outcome[0]).fetch().sum()
    else:
        reads = cooler.Cooler(source.uri).pixels()["count"][:].sum()
    assert written.binsize == outcome[0] and written.pixels()["observed"][:].sum() == reads
    assert (
        call_loops(uri, tmp_path / "a.bedpe", chromosomes=outcome[1:], iterations=40).fit[
            "bin_size"
        ]
        == outcome[0]
    )
