import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from scipy.ndimage import uniform_filter
from scipy.stats import pearsonr

from hicsr_plugin import InputError, enhance_map, evaluate_maps
from hicsr_plugin.cli import evaluate
from hicsr_plugin.core.band import crop
from hicsr_plugin.evaluate import run
from hicsr_plugin.evaluate.loops import random_pairs, separation
from hicsr_plugin.evaluate.maps import scc, scc_smoothed, tile_scores
from tests.helpers import dense, names, simulate_libraries, to_square, write_matrix


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return simulate_libraries(
        tmp_path_factory.mktemp("pair"), 800, {"deep": 200, "low": 2, "more": 16}
    )


def test_tile_scores_follow_their_formulas():
    deep = np.array([[[0.0, 2], [0, 2]]])
    scores = tile_scores(deep + np.array([[[1, 0], [1, 0]]]), deep)
    ssim = (3 + 0.02**2) * (1 + 0.04**2) / ((3.25 + 0.02**2) * (1.25 + 0.04**2))
    assert [scores[name].item() for name in ("mse", "psnr", "ssim")] == pytest.approx(
        [0.5, 9.0309, ssim]
    )


def test_scc_is_that_of_the_whole_matrices():
    rng = np.random.default_rng(0)
    rates = crop(rng.gamma(0.3, 1, (60, 60)), 0, 60)
    bands = [rng.poisson(rates) for _ in range(2)]
    matrices = [to_square(band) * (1 - np.eye(60)) for band in bands]
    area = uniform_filter(np.ones((60, 60)), 3, mode="constant")
    a, b = (uniform_filter(matrix, 3, mode="constant").round(9) / area for matrix in matrices)
    correlations, weights = [], []
    for distance in range(1, 41):
        x, y = np.diagonal(a, distance), np.diagonal(b, distance)
        used = (x > 0) | (y > 0)
        correlations.append(pearsonr(x[used], y[used])[0])
        weights.append(used.sum() * np.var(np.arange(used.sum()) / used.sum(), ddof=1))
    smoothed = [scc_smoothed(band, 200_000)[:, :41] for band in bands]
    assert scc(*smoothed) == pytest.approx(np.average(correlations, weights=weights), abs=1e-5)


def test_separation_ranks_pairs_by_their_nearest_call():
    calls = np.array([[0, 100_000]])
    true, false = calls + np.array([[0], [15_000]]), calls + np.array([[10_000], [90_000]])
    assert separation(calls, true, false) == pytest.approx({"auroc": 0.75, "aupr": 5 / 6})
    assert separation(np.zeros((0, 2)), true, false)["auroc"] == 0.5


def test_random_pairs_are_distinct_in_range_and_not_true_loops():
    pairs = random_pairs(np.arange(0, 60, 10), 100, (20, 30), np.array([[1, 31]]), 2, 0)
    assert sorted(map(tuple, pairs.tolist())) == [
        (0, 20),
        (10, 30),
        (10, 40),
        (20, 40),
        (20, 50),
        (30, 50),
    ]


def test_a_plot_shows_every_map_at_the_raw_ones_depth(pair, tmp_path, monkeypatch):
    (deep, low, more), kept = pair, []
    monkeypatch.setattr(run, "save", lambda figure, path, _: (kept.append(figure), path.touch()))
    result = evaluate_maps(deep.counts, low.counts, more.counts, tmp_path / "a", plot="1:1Mb-1.3Mb")
    shown = {axes.get_title(): axes.images[0].get_array() for axes in kept[0].axes if axes.images}
    assert list(shown) == ["raw", "more.cool", "deep"] and result.files[-1].name == "a.region.png"
    totals = [np.triu(matrix.filled(0), 2).sum() for matrix in shown.values()]
    assert totals[1] == pytest.approx(totals[2], rel=0.1) and 0.6 < totals[2] / totals[0] < 1.2


def test_a_map_with_eight_times_the_reads_has_a_gain_of_eight(pair, tmp_path):
    deep, low, more = pair
    result = evaluate_maps(deep.counts, low.counts, [more.counts, low.rates], tmp_path / "a")
    table = result.maps
    assert list(table.index) == ["raw", "Gaussian", "more.cool", "low.rates.cool"]
    assert table.gain["raw"] == 1 and table.gain["more.cool"] == pytest.approx(8, rel=0.1)
    assert (
        table.mse.idxmin() == table.ssim.idxmax() == table.insulation_r.idxmax() == "low.rates.cool"
    )
    assert table.boundary_recall["low.rates.cool"] > 0.9
    curves = result.distances.set_index(["map", "figure", "distance"]).value
    ours, theirs = (np.diagonal(dense(files.counts), 20) for files in (low, deep))
    assert curves["raw", "pearson", 200_000] == pytest.approx(
        pearsonr(ours[theirs > 0], theirs[theirs > 0])[0], abs=0.005
    )
    assert curves["deep", "count_q50", 200_000] == pytest.approx(
        np.median(theirs[theirs > 0]), abs=1
    )
    assert names(tmp_path) == ["a.chromosomes.tsv", "a.distances.tsv", "a.maps.tsv", "a.png"]


def test_shared_reads_and_a_very_deep_contig_flatter_no_figure(tmp_path):
    rng, sizes = np.random.default_rng(0), {"a": 400, "mito": 30}
    rates = block_diag(np.full((400, 400), 4.0), np.full((30, 30), 2000.0))
    deep = rng.poisson(rates)
    low, estimate = rng.binomial(deep, 0.25), rates * rng.uniform(0.5, 1.5, rates.shape)
    estimate[400:, 400:] *= rng.lognormal(0, 0.6, (30, 30))
    named = {"deep": deep, "low": low, "made": estimate}
    paths = [write_matrix(tmp_path / name, m, sizes, "f4") for name, m in named.items()]
    result = evaluate_maps(*paths, tmp_path / "a")
    gains = result.chromosomes.set_index(["map", "chromosome"])["gain"]["made"]
    assert gains["mito"] < 0.05 and gains["a"] == pytest.approx(12, rel=0.15)
    assert result.maps.gain["made"] > 0.75 * gains["a"]
    # In a flat map, the raw reads say nothing of the others.
    alone = evaluate_maps(*paths, tmp_path / "a", chromosomes=["a"]).maps
    assert alone.pearson["raw"] == pytest.approx(0, abs=0.02)


def test_only_the_chromosomes_that_were_enhanced_are_scored(pair, tmp_path):
    maps = pair[0].counts, pair[1].counts
    part = enhance_map(maps[1], tmp_path / "part.cool", chromosomes=["chr2"]).path
    result = evaluate_maps(*maps, [part], tmp_path / "a")
    assert set(result.chromosomes["chromosome"]) == {"chr2"} and result.maps.gain["part.cool"] > 20
    with pytest.raises(InputError, match="chr1 was not enhanced"):
        evaluate_maps(*maps, [part], tmp_path / "a", chromosomes=["chr1", "chr2"])


def test_an_estimate_does_not_gain_by_stopping_short(pair, tmp_path):
    deep, low, _ = pair
    short = np.tril(dense(low.rates), 50)
    path = write_matrix(tmp_path / "short.cool", short, {"chr1": 800, "chr2": 800}, "f4")
    table = evaluate_maps(deep.counts, low.counts, [low.rates, path], tmp_path / "a").maps
    assert table.pearson["short.cool"] == pytest.approx(49 / 199, abs=0.02)
    assert table.scc["short.cool"] < 0.5 < 0.99 < table.scc["low.rates.cool"]


def test_gain_is_the_scorers(shared, tmp_path):
    deep, low = (shared / f"data/test/GM12878_chr3_5kb.{kind}.cool" for kind in ("deep", "low4"))
    path = enhance_map(low, tmp_path / "a.cool").path
    theirs = json.loads(
        subprocess.check_output([sys.executable, shared / "score.py", "map", deep, low, path])
    )
    ours = evaluate_maps(deep, low, [path], tmp_path / "a").maps.gain["a.cool"]
    assert ours == pytest.approx(theirs["gain"], abs=0.02)


def test_loop_lists_are_scored_from_the_command_line(pair, tmp_path, monkeypatch):
    deep, low, more = pair
    monkeypatch.chdir(tmp_path)
    planted = pd.read_table(deep.loops)
    planted = planted[planted.start2 - planted.start1 <= 2_000_000]
    half = planted[planted["#chrom1"] == "chr1"].replace("chr1", "1")
    half.to_csv("$half$.bedpe", sep="\t", index=False)
    options = ["--deepLoops", deep.loops, "--chiaPet", deep.loops, "--ctcfPeaks", deep.boundaries]
    maps = ["--deep", deep.counts, "--low", low.counts, "-m", more.counts]
    evaluate.main([*map(str, maps + options), "--loops", "$half$.bedpe", "-o", "a"])
    table = pd.read_table("a.loops.tsv", index_col=0)
    assert table.loc["$half$.bedpe", "recovered"] == pytest.approx(
        len(half) / len(planted), abs=1e-4
    )
    assert table.loc["$half$.bedpe", "precision"] == table.loc["deep", "auroc"] == 1
    assert 0.55 < table.loc["$half$.bedpe", "auroc"] < 0.9


def test_mistakes_are_named(pair, tmp_path):
    deep, low, more = (files.counts for files in pair)
    other = write_matrix(tmp_path / "other.cool", np.ones((9, 9), int), {"chr1": 9})
    empty = write_matrix(
        tmp_path / "empty.cool", np.zeros((1600, 1600), int), {"chr1": 800, "chr2": 800}
    )
    with pytest.raises(InputError, match="is a folder"):
        evaluate_maps(deep, low, more, f"{tmp_path}/")
    (tmp_path / "fly.bedpe").write_text("2L\t0\t10\t2L\t100000\t100010\n")
    for arguments, options, cause in [
        ((low, deep, [more]), {}, "not the deep one"),
        ((deep, empty, [more]), {}, "empty.cool has no reads"),
        ((deep, low, [other]), {}, "differ in bin size, or"),
        ((deep, low, [more, more]), {}, "given twice"),
        ((deep, low, [more]), {"loops": [pair[0].loops]}, "to match"),
        (
            (deep, low, [more]),
            {"loops": [tmp_path / "fly.bedpe"], "deep_loops": pair[0].loops},
            "2L.*chr1",
        ),
    ]:
        with pytest.raises(InputError, match=cause):
            evaluate_maps(*arguments, tmp_path / "a", **options)
    assert names(tmp_path) == ["empty.cool", "fly.bedpe", "other.cool"]
