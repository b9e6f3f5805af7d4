import json

import cooler
import numpy as np
import pandas as pd
import pytest

from hicsr_plugin import call_loops, simulate_map
from hicsr_plugin.call import foci
from hicsr_plugin.call.loop_model import BINS_PER_LOOP, loop_probabilities
from hicsr_plugin.call.table import q_values
from hicsr_plugin.core.band import crop, second_bins
from hicsr_plugin.simulate.chromosome import simulate
from hicsr_plugin.simulate.recipe import Recipe
from tests.helpers import dense, loop_bins, matches, to_square, write_matrix


def call_band(folder, band, **options):
    path = write_matrix(folder / "in.cool", to_square(band), {"chr1": len(band)})
    return call_loops(path, **options)


def plain_rates(depth, n_bins=400):
    return crop(np.tile(10 * depth / np.arange(1.0, 257), (n_bins, 1)), 0, n_bins)


def test_planted_loops_are_found_once_each(simulation, tmp_path):
    result = call_loops(simulation.counts, tmp_path / "a.bedpe")
    hits = matches(loop_bins(result.bedpe), loop_bins(simulation.loops))
    assert hits.any(axis=1).mean() >= 0.9
    assert hits.any(axis=0).mean() >= 0.6
    assert hits.sum(axis=0).max() == 1


def test_the_signal_of_a_shallow_map_stays_above_the_noise_at_every_distance(tmp_path):
    simulation = simulate_map(tmp_path / "a.cool", Recipe(1500, depth=1), seed=3)
    intercept, slope = call_loops(simulation.counts).biases["minus_noise"][2:]
    assert (np.exp(intercept + slope * np.log([5e4, 2e6])) > 1.3).all()


def test_one_loop_is_reported_with_its_place_and_figures(tmp_path):
    rates = plain_rates(40)
    focus = (abs(np.arange(400)[:, None] - 150) <= 1) & (abs(second_bins(400, 256) - 190) <= 1)
    counts = np.random.default_rng(0).poisson(np.where(focus, 3 * rates, rates))
    result = call_band(tmp_path, counts)
    (loop,) = pd.read_table(result.bedpe).itertuples(index=False)
    assert loop[:6] == ("chr1", 1_500_000, 1_510_000, "chr1", 1_900_000, 1_910_000)
    assert loop.observed == counts[focus].sum()
    assert loop.expected == pytest.approx(rates[focus].sum(), rel=0.15)
    assert loop.enrichment == pytest.approx(loop.observed / loop.expected, rel=1e-3)
    assert loop.pvalue < 1e-9 and loop.qvalue < 0.03 and loop.probability > 0.97
    probability = dense(result.cool)
    assert probability[149:152, 189:192].min() > 0.9
    assert (np.triu(probability) > 0.5).sum() < 40


@pytest.mark.parametrize("depth", [1, 8, 100])
@pytest.mark.parametrize("pixel_noise", [0, 0.25])
def test_domains_compartments_and_gaps_are_not_loops(tmp_path, depth, pixel_noise):
    recipe = Recipe(5000, depth=depth, loops=0, stripes=0, gaps=0.04, pixel_noise=pixel_noise)
    simulation = simulate_map(tmp_path / "null.cool", recipe, n_chromosomes=2, seed=11)
    assert len(call_loops(simulation.counts).loops) <= 1


def test_duplicated_reads_are_not_loops(tmp_path):
    rng = np.random.default_rng(2)
    counts = rng.poisson(simulate(Recipe(2500, depth=1.5, loops=0), rng).rates)
    counts += (counts > 0) * rng.negative_binomial(np.maximum(counts, 1), 0.6)
    assert len(call_band(tmp_path, counts).loops) == 0


def test_lone_bright_pixels_are_not_loops(tmp_path):
    counts = np.random.default_rng(0).poisson(plain_rates(20))
    counts[[50, 150, 250], [20, 60, 120]] = [300, 10_000, 40]
    assert len(call_band(tmp_path, counts).loops) == 0


def test_a_q_value_is_the_mean_error_of_all_calls_as_sure():
    q = q_values(np.array([0.6, 1.0, 0.9, 0.6, 0.1]))
    assert q == pytest.approx([0.225, 0, 0.05, 0.225, 0.36])


def test_the_same_evidence_counts_for_less_in_a_map_without_loops():
    alone = loop_probabilities(np.array([2.0, -3, -3]), 200 * BINS_PER_LOOP)
    among_loops = loop_probabilities(np.r_[2.0, np.full(100, 30)], 200 * BINS_PER_LOOP)
    assert alone[0] < 0.001
    assert among_loops[0] == pytest.approx(0.504 * np.e**2 / (1 + 0.504 * np.e**2), abs=0.001)


def test_threads_and_stretches_do_not_change_the_result(genome, calls, tmp_path, monkeypatch):
    monkeypatch.setattr(foci, "PIXELS_PER_PART", 20_000)
    monkeypatch.setattr(foci, "stretch_length", lambda _: 200)
    other = call_loops(genome, tmp_path / "a.bedpe", threads=1)
    assert len(calls.loops) > 5
    pd.testing.assert_frame_equal(other.loops, calls.loops, rtol=2e-3)
    assert np.array_equal(dense(other.cool), dense(calls.cool))


def test_a_region_holds_the_loops_that_lie_in_it(genome, calls, tmp_path):
    found = call_loops(genome, tmp_path / "a.bedpe", region="1:1Mb-4Mb").loops
    sure = calls.loops.query("chrom1 == 'chr1' and start1 >= 1e6 and end2 <= 4e6 and qvalue < 0.01")
    assert len(sure) > 2 and len(found.merge(sure, on=["start1", "start2"])) == len(sure)
    assert found.start1.min() >= 1e6 and found.end2.max() <= 4e6 and set(found.chrom1) == {"chr1"}


def test_loops_are_found_with_covariates_a_third_component_and_a_drawn_gamma(
    genome, calls, tmp_path
):
    rows = (f"chr1\t{n}0000\t{n + 1}0000\t{n % 7}\n" for n in range(531))
    (tmp_path / "a.bg").write_text("".join(rows))
    options = {
        "components": 3,
        "gamma": "abc",
        "iterations": 60,
        "covariates": {"x": tmp_path / "a.bg"},
    }
    result = call_loops(genome, tmp_path / "a.bedpe", **options)
    sure = calls.loops[calls.loops.qvalue < 0.005]
    assert len(result.loops.merge(sure, on=["chrom1", "start1", "start2"])) >= 0.9 * len(sure) > 0
    assert result.fit["gamma"]["sd"] > 0
    effect = result.biases.set_index(["component", "coefficient"]).loc["noise", "x"]
    assert effect["low_95"] < 0 < effect["high_95"]


def test_the_seed_changes_the_draws(genome, calls, tmp_path):
    other = call_loops(genome, tmp_path / "a.bedpe", seed=1)
    assert not np.array_equal(dense(other.cool), dense(calls.cool))


def test_an_enhanced_map_gives_the_calls_of_its_observed_counts(enhanced, calls, tmp_path):
    assert call_loops(enhanced, tmp_path / "a.bedpe").bedpe.read_text() == calls.bedpe.read_text()


def test_options_narrow_the_list(genome, calls, tmp_path):
    narrow = call_loops(genome, tmp_path / "a.bedpe", chromosomes=["chr1"], max_distance=300_000)
    assert set(narrow.loops.chrom1) == {"chr1"} < set(calls.loops.chrom1)
    assert (narrow.loops.start2 - narrow.loops.start1).max() <= 300_000
    strict = call_loops(genome, tmp_path / "b.bedpe", fdr=0.01).loops
    assert strict.equals(calls.loops[calls.loops.qvalue <= 0.01].reset_index(drop=True))
    assert 0 < len(strict) < len(calls.loops)


def test_the_files_describe_one_run(genome, calls):
    assert [p.name for p in (calls.bedpe, calls.cool, calls.json)] == [
        f"genome.calls.{kind}" for kind in ("bedpe", "cool", "json")
    ]
    fit = json.loads(calls.json.read_text())
    assert (fit["loops"], fit["fdr"], fit["seed"]) == (len(calls.loops), 0.1, 0)
    assert fit["sampler"]["converged"]
    assert fit["components"][0]["coefficients"]["distance"]["mean"] == pytest.approx(-1.1, abs=0.25)
    written = cooler.Cooler(str(calls.cool))
    assert written.bins()[:].equals(cooler.Cooler(str(genome)).bins()[:])
    assert written.pixels()[:]["count"].between(0.1, 1).all()
