"""Comparisons of simulated maps, from their files."""

import json
import shutil

import cooler
import numpy as np
import pandas as pd
import pytest

from hicsr_plugin import Condition, InputError, Recipe, diff_maps, simulate_map
from hicsr_plugin.cli.diff import main
from tests.helpers import BIN_SIZE, as_hic, dense, loop_bins, matches, names, write_matrix

N_BINS = 900
TREATMENT = Condition(changed_loops=0.4, loop_fold=6, changed_boundaries=0.3, domain_fold=2.2)


def simulate(path, depth, replicate=0, condition=None):
    recipe = Recipe(N_BINS, 100, depth, loops=4)
    options = {"replicate": replicate, "condition": condition or Condition()}
    return simulate_map(path, recipe, n_chromosomes=2, seed=4, **options)


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conditions")
    plans = {"ko1": (20, 0, TREATMENT), "ko2": (30, 1, TREATMENT), "wt1": (120, 0), "wt2": (40, 1)}
    return {name: simulate(folder / f"{name}.cool", *plan) for name, plan in plans.items()}


@pytest.fixture
def diff(maps, tmp_path):
    def run(target="ko1", control="wt1", output="out.bedpe", **options):
        sides = [
            [maps[name].counts for name in side.split()] if isinstance(side, str) else side
            for side in (target, control)
        ]
        return diff_maps(*sides, tmp_path / output, **({"loops": maps["wt1"].loops} | options))

    return run


def planted(maps, kind, tmp_path):
    table = pd.read_table(maps["ko1"].changes).query(f"kind == '{kind}'")
    table.to_csv(tmp_path / "planted.bedpe", sep="\t", index=False)
    return loop_bins(tmp_path / "planted.bedpe"), np.sign(table["log2_fold"].to_numpy())


def signs(table):
    return table["change"].map({"stronger": 1, "weaker": -1}).fillna(0).to_numpy()


def test_planted_changes_are_found_without_a_list(maps, diff, tmp_path):
    found = diff("ko1 ko2", "wt1 wt2", loops=None)
    loops, directions = planted(maps, "loop", tmp_path)
    hits = matches(loop_bins(found.bedpe), loops) & (signs(found.loops)[:, None] == directions)
    assert hits.any(axis=1)[signs(found.loops) != 0].mean() > 0.85
    for direction in (1, -1):
        assert hits.any(axis=0)[directions == direction].mean() > 0.7

    places, directions = planted(maps, "boundary", tmp_path)
    table = found.boundaries
    bins = table["chrom"].str[3:].astype(int) * 1_000_000 + table["start"] // BIN_SIZE
    hits = (np.abs(bins.to_numpy()[:, None] - places[:, 0]) <= 2) & (
        signs(table)[:, None] == directions
    )
    # Those at a chromosome's end cannot be tested.
    inside = np.abs(places[:, 0] % 1_000_000 - N_BINS / 2) < N_BINS / 2 - 10
    assert hits.any(axis=0)[inside & (directions == 1)].mean() > 0.7
    assert not found.record["spread_is_assumed"] and not found.record["warnings"]


def test_depth_and_copy_number_alone_change_nothing(diff, tmp_path):
    other = simulate(tmp_path / "other.cool", 15, 5, Condition(copy_changes=4))
    found = diff(other.counts)
    assert not signs(found.loops).any() and np.count_nonzero(signs(found.boundaries)) <= 1
    assert (
        found.record["loops"]["overall"]["low_95"] < 1 < found.record["loops"]["overall"]["high_95"]
    )


def test_a_loops_gain_is_not_taken_for_coverage(saved, tmp_path):
    distances = np.abs(np.subtract.outer(*[np.arange(300)] * 2))
    control = 2e5 / (1 + distances) * (distances < 80)
    target, rng = control.copy(), np.random.default_rng(0)
    target[99:102, 111:114] *= 12
    paths = [
        write_matrix(tmp_path / f"{k}.cool", rng.poisson(rates), {"chr1": 300})
        for k, rates in enumerate((target, control))
    ]
    rows = [f"chr1\t1000000\t1010000\tchr1\t{n}0000\t{n + 1}0000\n" for n in (112, 150)]
    loops = diff_maps(*paths, loops=saved("own.bedpe", "".join(rows))).loops
    assert loops["change"].tolist() == ["stronger", "unchanged"]
    assert 2 ** loops["log2_fold"][0] == pytest.approx(12, rel=0.2)


def test_swapped_sides_and_other_threads_give_mirrored_results(diff):
    one, other = diff(threads=1), diff("wt1", "ko1", threads=3)
    for kind in ("loops", "boundaries"):
        own, swapped = getattr(one, kind), getattr(other, kind)
        assert signs(own).any() and np.array_equal(signs(own), -signs(swapped))
        assert own["log2_fold"].to_numpy() == pytest.approx(-swapped["log2_fold"], abs=0.01)


def test_the_table_holds_each_maps_own_reads(maps, diff):
    found = diff("ko1 ko2", "wt1")
    table = pd.read_table(found.tsv).query("chrom2 == 'chr2'")
    places = N_BINS + table[["start1", "start2"]].to_numpy() // BIN_SIZE
    for label, name in (("target2", "ko2"), ("control1", "wt1")):
        matrix = dense(maps[name].counts)
        sums = [matrix[i - 1 : i + 2, j - 1 : j + 2].sum() for i, j in places]
        assert table[f"count_{label}"].tolist() == sums
        strengths = table[f"count_{label}"] / table[f"background_{label}"]
        assert table[f"strength_{label}"].to_numpy() == pytest.approx(strengths, rel=2e-3)


def test_format_names_order_and_multiplied_counts_change_nothing(maps, diff, tmp_path):
    order = np.roll(np.arange(2 * N_BINS), N_BINS)
    matrix = 3 * dense(maps["wt2"].counts)[np.ix_(order, order)]
    bins = cooler.binnify(pd.Series(dict.fromkeys("21", N_BINS * BIN_SIZE)), BIN_SIZE)
    rows, columns = np.nonzero(np.triu(matrix))
    pixels = {"bin1_id": rows, "bin2_id": columns, "count": matrix[rows, columns]}
    cooler.create_cooler(str(tmp_path / "odd.cool"), bins, pd.DataFrame(pixels))
    plain, odd = (
        diff("ko2", "wt2"),
        diff(as_hic(maps["ko2"].counts, tmp_path), tmp_path / "odd.cool"),
    )
    pd.testing.assert_frame_equal(plain.loops, odd.loops)
    pd.testing.assert_frame_equal(plain.boundaries, odd.boundaries)


def test_maps_meet_at_the_coarser_bin_size(maps, diff, tmp_path):
    cooler.coarsen_cooler(str(maps["wt1"].counts), str(tmp_path / "coarse.cool"), 2, 10**6)
    met, asked = diff(control=tmp_path / "coarse.cool"), diff(resolution=2 * BIN_SIZE)
    assert met.record["bin_size"] == 2 * BIN_SIZE and len(met.loops)
    pd.testing.assert_frame_equal(met.loops, asked.loops)


def test_a_users_loops_keep_their_anchors_and_those_left_out_are_counted(diff, saved, caplog):
    rows = [
        "1 2500100 2500200 1 2000100 2000200",
        "chr1 2000000 2010000 chr1 2500000 2510000",
        "chr1 2000000 2010000 chr2 2500000 2510000",
        "chr1 2000000 2010000 chr1 2020000 2030000",
        "chr9 2000000 2010000 chr9 2500000 2510000",
        "chr2 2000000 2010000 chr2 2500000 2510000",
    ]
    options = {"blacklist": saved("black.bed", "chr2\t2500000\t2500001\n")}
    found = diff(loops=saved("own.bedpe", "\n".join(rows).replace(" ", "\t")), **options)
    assert found.loops["start1"].tolist() == [2000100, 2000000]
    assert found.loops["log2_fold"].nunique() == 1 and found.record["loops"]["overall"] is None
    for reason in ("join two", "are shorter", "lie outside", "touch the blacklist"):
        assert f"1 {reason}" in caplog.text


def test_a_copy_of_a_map_and_a_swapped_sample_are_pointed_out(maps, diff, tmp_path):
    copy = shutil.copy(maps["wt1"].counts, tmp_path / "copy.cool")
    found = diff(copy)
    assert "hold the same reads" in found.record["warnings"][0] and not signs(found.loops).any()
    (warning,) = diff("ko1", "ko2 wt1 wt2").record["warnings"]
    assert "ko2.cool is given as control" in warning


def test_maps_with_no_loops_or_boundaries_give_empty_lists(tmp_path):
    rates = 20 / (1 + np.abs(np.subtract.outer(*[np.arange(8)] * 2)))
    paths = [
        write_matrix(tmp_path / f"{k}.cool", np.random.default_rng(k).poisson(rates), {"chr1": 8})
        for k in range(2)
    ]
    found = diff_maps(*paths, report=True)
    assert found.loops.empty and found.boundaries.empty
    assert found.bedpe.name == "0.diff.bedpe" and "log2_fold" in found.bedpe.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "ko1 ko2", "paired": True}, "target has 2 and the control has 1"),
        ({"target": []}, "at least one map"),
        ({"control": "wt1 ko1"}, "given twice"),
        ({"fdr": 0}, "false discovery rate"),
        ({"window": BIN_SIZE}, "window must lie between"),
        ({"resolution": 15_000}, "none that divides it"),
        ({"chromosomes": ["chrZ"]}, "no chromosome chrZ"),
        ({"max_distance": 5 * BIN_SIZE, "chromosomes": "chr1", "resolution": 20_000}, "too short"),
        ({"output": "out.cool"}, "name it .bedpe"),
        ({"plot": "chrZ"}, "no chromosome chrZ"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_written(diff, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        diff(**arguments)
    assert not names(tmp_path)


def test_no_input_is_overwritten_and_an_empty_map_is_refused(maps, diff, tmp_path):
    own = shutil.copy(maps["wt1"].loops, tmp_path / "out.bedpe")
    with pytest.raises(InputError, match="overwrite the input"):
        diff(loops=own)
    assert own.read_bytes() == maps["wt1"].loops.read_bytes()
    empty = write_matrix(tmp_path / "e.cool", np.eye(N_BINS, dtype=int), {"chr1": N_BINS})
    with pytest.raises(InputError, match=r"e\.cool has no reads"):
        diff(empty, output="other.bedpe")


def test_the_command_sums_up_annotates_and_draws(maps, tmp_path, saved, capsys):
    target = shutil.copy(maps["ko1"].counts, tmp_path / "<i>$k$.cool")
    first = pd.read_table(maps["wt1"].loops).iloc[0]
    genes = saved("genes.bed", f"chr1\t{first.start1}\t{first.end1}\tSOX2\t0\t+\n")
    files = {"--target": target, "--control": maps["wt1"].counts, "--loops": maps["wt1"].loops}
    files |= {"--genes": genes, "--tracks": genes, "-o": tmp_path / "ko.bedpe"}
    main([str(word) for pair in files.items() for word in pair] + ["--report", "--plot", "1:0-2Mb"])
    printed, record = capsys.readouterr().out, json.loads((tmp_path / "ko.diff.json").read_text())
    loops = pd.read_table(tmp_path / "ko.bedpe")
    assert f"{(loops['change'] == 'weaker').sum()} weaker" in printed
    assert f"{record['loops']['overall']['fold']:.2f} times the control's" in printed
    assert "Smallest visible loop change" in printed and "With one map a side" in printed
    assert loops["genes1"][0] == "SOX2"
    page = (tmp_path / "ko.diff.html").read_text()
    assert "<i>" not in page and "&lt;i&gt;$k$.cool" in page
    for title in ("Agreement", "Fold against", "Pile-ups", "The clearest weaker", "One region"):
        assert f"<h2>{title}" in page
    assert (tmp_path / "ko.diff.png").read_bytes().startswith(b"\x89PNG")


def test_no_loop_is_tested_beyond_the_distance_that_is_measured(tmp_path):
    bins, maps = np.arange(500), [tmp_path / "a.cool", tmp_path / "b.cool"]
    rates = 300 / (1 + np.abs(bins[:, None] - bins))
    for anchors in ((50, 350), (120, 440), (100, 140), (300, 360)):
        rates *= 1 + 20 * np.outer(*(np.exp(-((bins - at) ** 2) / 2) for at in anchors))
    for seed, path in enumerate(maps):
        counts = np.triu(np.random.default_rng(seed).poisson(rates))
        rows, columns = np.nonzero(counts)
        pixels = {"bin1_id": rows, "bin2_id": columns, "count": counts[rows, columns]}
        cooler.create_cooler(str(path), cooler.binnify(pd.Series({"a": 2_500_000}), 5000), pixels)
    loops = diff_maps(*maps).loops
    assert ((loops.start2 - loops.start1) // 5000).tolist() == [40, 60]
    assert (loops.strength_target > 5).all()
