import logging

import cooler
import h5py
import hictkpy
import numpy as np
import pandas as pd
import pytest

from hicsr_plugin import InputError, Recipe, call_contacts, call_loops, enhance_map, evaluate_maps
from hicsr_plugin.cli import call
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.simulate.chromosome import simulate
from tests.helpers import (
    BIN_SIZE,
    as_h5,
    as_hic,
    as_square,
    dense,
    names,
    to_square,
    write_cropped,
    write_matrix,
)


@pytest.mark.parametrize("convert", [as_hic, as_h5, as_square])
def test_every_format_gives_the_same_results(convert, genome, enhanced, calls, tmp_path):
    uri = convert(genome, tmp_path)
    assert np.array_equal(dense(enhance_map(uri, tmp_path / "b.cool").path), dense(enhanced))
    assert call_loops(uri, tmp_path / "b.bedpe").bedpe.read_text() == calls.bedpe.read_text()


def test_levels_may_be_links_numbered_from_zero_and_their_files_are_inputs(genome, tmp_path):
    coarse, path = tmp_path / "coarse.cool", tmp_path / "old.mcool"
    cooler.coarsen_cooler(str(genome), str(coarse), 2, 10**6)
    with h5py.File(path, "w") as file:
        file["0"], file["1"] = (h5py.ExternalLink(str(one), "/") for one in (coarse, genome))
    assert [ContactMap(path, bin_size=s).uri[-2:] for s in (None, 20_000)] == ["/1", "/0"]
    with pytest.raises(InputError, match="overwrite the input"):
        enhance_map(path, coarse)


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
    monkeypatch.setattr("hicsr_plugin.io.store.PIXELS_PER_READ", 5000)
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
    assert [n for n in names(tmp_path) if n.endswith("calls.bedpe")] == [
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
# These are too shallow for their own bins.
SEARCHED_AT = {"captureHiC_1kb_float_dtype.cool": 2000, "manycontigs.cool": 16}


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
    options = {"chromosomes": outcome[1:], "iterations": 40, "max_distance": 100 * outcome[0]}
    fit = call_loops(uri, tmp_path / "a.bedpe", **options).fit
    assert fit["bin_size"] == SEARCHED_AT.get(name, outcome[0])


def test_a_cropped_map_gives_the_results_of_the_whole_one(tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.poisson(to_square(simulate(Recipe(300, depth=20, loops=5), rng).rates))
    cropped = write_cropped(tmp_path / "a.cool", counts, {"chr1": 400 * BIN_SIZE}, 300)
    whole = write_cropped(tmp_path / "b.cool", np.pad(counts, (400, 0)), {"chr1": 0}, 700)
    ours, theirs = (enhance_map(path, path.with_suffix(".mcool")).path for path in (cropped, whole))
    for level in ("::/resolutions/10000", "::/resolutions/20000"):
        assert np.array_equal(dense(f"{ours}{level}"), dense(f"{theirs}{level}"))
        assert ContactMap(f"{ours}{level}").genome.is_cropped(0)
    loops = call_loops(cropped).loops
    assert len(loops) > 3 and loops.equals(call_loops(whole).loops)


def test_bins_off_the_grid_make_an_mcool_that_can_be_read_again(tmp_path):
    counts = np.random.default_rng(0).poisson(3, (300, 300))
    path = write_cropped(tmp_path / "a.cool", counts, {"chr1": 1_234_567}, 300)
    source = ContactMap(enhance_map(path, tmp_path / "a.mcool").path)
    assert (source.bin_size, source.bins["start"][0]) == (BIN_SIZE, 1_234_567)
    assert cooler.Cooler(source.uri).bins().fetch("chr1:2,000,000-2,000,001").index.tolist() == [76]


def test_reads_per_contact_is_the_same_in_every_record(tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.poisson(simulate(Recipe(900, depth=2, loops=0), rng).rates)
    counts += (counts > 0) * rng.negative_binomial(np.maximum(counts, 1), 0.7)
    path, quick = (
        write_matrix(tmp_path / "a.cool", to_square(counts), {"a": 900}),
        {"iterations": 40},
    )
    records = (
        enhance_map(path).record,
        call_loops(path, **quick).fit,
        call_contacts(path, max_distance=300_000, **quick).fit,
    )
    (value,) = {record["reads_per_contact"] for record in records}
    assert value == pytest.approx(1.3 / 0.7, rel=0.1)
