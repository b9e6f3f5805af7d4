"""What is no loop stays off the list, and loops are found in every kind of library."""

import pandas as pd
import pytest

from hicsr_plugin import Recipe, call_loops, simulate_map
from tests.helpers import loop_bins, matches


@pytest.mark.parametrize(
    "features",
    [
        {"peaks": 0.05, "peak_height": 15},
        {"fine_compartments": 0.6},
        {"amplicons": 4, "amplification": 20},
        {"cells": 20, "depth": 60},
        {"circular": True, "n_bins": 400},
    ],
    ids=lambda features: next(iter(features)),
)
def test_lookalikes_are_not_loops(tmp_path, features):
    recipe = Recipe(**{"n_bins": 1500, "depth": 20, "loops": 0} | features)
    assert call_loops(simulate_map(tmp_path / "a.cool", recipe, seed=5).counts).loops.empty


@pytest.mark.parametrize("share", [1, 0.5])
def test_junctions_are_listed_apart_from_loops(tmp_path, share):
    events = dict.fromkeys(("deletions", "inversions", "duplications", "misjoins"), 1.5)
    recipe = Recipe(1500, depth=20, loops=0, rearranged_share=share, **events)
    truth = simulate_map(tmp_path / "a.cool", recipe, seed=2)
    result = call_loops(truth.counts)
    hits = matches(loop_bins(result.junctions), loop_bins(truth.junctions))
    assert result.loops.empty
    assert result.junctions.name == "a.calls.junctions.bedpe"
    assert result.fit["junctions"] == len(hits)
    assert hits.any(axis=1).mean() >= 0.9 and hits.any(axis=0).mean() >= 0.5


def test_a_map_without_rearrangements_lists_no_junction(calls):
    assert pd.read_table(calls.junctions).empty and calls.fit["junctions"] == 0


@pytest.mark.parametrize(
    "features",
    [{"peaks": 0.03, "peak_height": 60, "peak_width": 0}, {"empty_bins": 0.4}],
    ids=["baits", "empty_bins"],
)
def test_loops_are_found_in_other_libraries(tmp_path, features):
    truth = simulate_map(tmp_path / "a.cool", Recipe(1500, depth=20, loops=4, **features), seed=5)
    hits = matches(loop_bins(call_loops(truth.counts).bedpe), loop_bins(truth.loops))
    assert hits.any(axis=1).mean() >= 0.85 and hits.any(axis=0).mean() >= 0.5


def test_the_predicted_share_follows_the_depth(tmp_path):
    shallow, deep = (
        call_loops(simulate_map(tmp_path / "a.cool", Recipe(800, depth=depth, loops=0)).counts)
        for depth in (1.5, 6)
    )
    low, high = shallow.fit["sensitivity"], deep.fit["sensitivity"]
    assert shallow.loops.empty and deep.loops.empty
    assert 0 < low["share_found"] < low["with_more_reads"]["2"] < high["share_found"] < 1
    assert low["with_more_reads"]["4"] == pytest.approx(high["share_found"], abs=0.02)
    assert low["advised_bin_size"] >= high["advised_bin_size"]
