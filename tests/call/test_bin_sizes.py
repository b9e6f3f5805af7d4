"""The choice of bin sizes, their merged list, and pooled maps."""

from itertools import pairwise

import cooler
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hicsr_plugin import CallOptions, InputError, Recipe, call_loops, simulate_map
from hicsr_plugin.call.bin_sizes import ladder, loop_distances, open_levels
from hicsr_plugin.call.merging import merged
from hicsr_plugin.cli.call import main
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.tracks.covariates import read_covariate
from tests.helpers import dense, names, parts


def simulated(folder, bin_size, depth, n_bins=600, **features):
    recipe = Recipe(n_bins, depth=depth, **features)
    return simulate_map(folder / "a.cool", recipe, bin_size=bin_size, seed=4)


def midpoints(table):
    return (
        table[["start1", "start2"]].to_numpy() + (table.end1 - table.start1).to_numpy()[:, None] / 2
    )


@pytest.mark.parametrize(
    ("bin_size", "depth", "searched"),
    [
        (10_000, 5, [10_000]),
        (25_000, 5, [25_000]),
        (10_000, 0.45, [20_000]),
        (10_000, 0.01, [50_000]),
        (5000, 5, [5000, 10_000, 25_000]),
        (1000, 30, [1000, 2000, 5000, 10_000]),
        (1000, 0.3, [5000, 10_000, 25_000]),
    ],
)
def test_the_depth_chooses_the_bin_sizes_which_reach_2_mb(tmp_path, bin_size, depth, searched):
    path = simulated(tmp_path, bin_size, depth, 2500, width=140).counts
    levels = open_levels([path], CallOptions())
    assert [level.bin_size for level in levels] == searched
    assert loop_distances(levels, CallOptions())[-1][-1] * searched[-1] >= 2_000_000


@given(
    st.lists(
        st.sets(st.sampled_from([500, 1000, 2000, 3200, 5000, 25_000, 100_000]), min_size=1),
        min_size=1,
        max_size=3,
    )
)
def test_every_size_can_be_made_from_every_file(offers):
    sizes = ladder(offers)
    assert all(any(size % own == 0 for own in offer) for size in sizes for offer in offers)
    assert all(2 * fine <= coarse <= 2.5 * fine for fine, coarse in pairwise(sizes))


def test_a_loop_keeps_the_finest_place_that_is_nearly_as_likely_as_any(tmp_path):
    fine = ContactMap(simulated(tmp_path, 5000, 1).counts)

    def foci(*rows):
        return pd.DataFrame(rows, columns=["bin1", "bin2", "probability"])

    found = merged(
        [
            (fine, foci((100, 140, 0.9), (200, 260, 0.1), (400, 406, 0.6), (500, 520, 0.01))),
            (fine.coarsened(2), foci((10, 30, 0.7), (50, 71, 0.98), (100, 130, 0.9))),
        ]
    )
    assert found[["start1", "end1", "start2"]].to_numpy().tolist() == [
        [100_000, 110_000, 300_000],
        [500_000, 505_000, 700_000],
        [1_000_000, 1_010_000, 1_300_000],
        [2_000_000, 2_005_000, 2_030_000],
    ]
    assert found.probability.tolist() == pytest.approx([0.285, 0.970, 0.75, 0.6], abs=0.001)
    assert found.bin1.tolist() == [21, 100, 201, 400]


def test_an_mcool_gives_one_list_with_each_loop_once(tmp_path):
    truth = simulated(tmp_path, 5000, 8, 1500, site_spacing=30, loop_radius=1.5, loops=4)
    cooler.zoomify_cooler(str(truth.counts), str(tmp_path / "b.mcool"), [10_000, 25_000], 10**7)
    result = call_loops(tmp_path / "b.mcool", report=True)
    loops, planted = result.loops, midpoints(pd.read_table(truth.loops))
    gaps = np.abs(midpoints(loops)[:, None] - planted).max(axis=2)
    hits = gaps <= 2 * (loops.end1 - loops.start1).to_numpy()[:, None]
    assert hits.any(axis=1).mean() >= 0.85 and hits.any(axis=0).mean() >= 0.6
    assert hits.sum(axis=0).max() == 1
    assert result.bedpe.name == "b.calls.bedpe"
    assert result.fit["bin_sizes"] == [5000, 10_000, 25_000]
    assert sum(result.fit["loops_by_bin_size"].values()) == len(loops)
    assert cooler.Cooler(str(result.cool)).binsize == 5000
    assert "Cells or depth?" in result.report.read_text()
    assert call_loops(truth.counts).loops.equals(loops)


def test_maps_are_pooled_only_when_asked(simulation, tmp_path, capsys):
    bins, pixels = parts(simulation.counts)
    half = np.random.default_rng(0).binomial(pixels["count"], 0.5)
    for name, counts in (("a", half), ("b", pixels["count"] - half)):
        cooler.create_cooler(str(tmp_path / f"{name}.cool"), bins, pixels.assign(count=counts))
    halves = [str(tmp_path / "a.cool"), str(tmp_path / "b.cool")]
    with pytest.raises(InputError, match="give --pool"):
        call_loops(halves)
    assert names(tmp_path) == ["a.cool", "b.cool"]
    main(["-m", *halves, "--pool", "--chromosomes", "chr1"])
    whole = call_loops(simulation.counts, tmp_path / "whole.bedpe", chromosomes=["chr1"])
    assert (tmp_path / "a.pooled.calls.bedpe").read_text() == whole.bedpe.read_text()
    assert np.array_equal(dense(tmp_path / "a.pooled.calls.cool"), dense(whole.cool))
    share = whole.fit["sensitivity"]["share_found"]
    assert f"could show about {share:.0%} of typical" in capsys.readouterr().out


def test_a_column_of_the_bins_is_averaged_where_bins_are_merged(six_bins):
    source = six_bins.coarsened(3)
    values = read_covariate("E1", None, source, source.chromosomes)
    assert values == pytest.approx([-1 / 3, 2, 0.25])
