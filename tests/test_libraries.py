"""Libraries other than plain Hi-C must come out right with the default settings."""

import numpy as np
import pytest

from hicsr_plugin import Recipe, call_contacts, call_loops, enhance_map, simulate_map
from tests.helpers import dense, write_matrix


def distances(n_bins):
    return np.abs(np.subtract.outer(*[np.arange(n_bins)] * 2))


def enhanced(folder, rates):
    counts = np.triu(np.random.default_rng(0).poisson(rates))
    path = write_matrix(folder / "a.cool", counts, {"chr1": len(rates)})
    return counts, dense(enhance_map(path).path)


def error_fall(counts, estimate, rates, where):
    where = np.triu(where)
    return ((counts - rates)[where] ** 2).sum() / ((estimate - rates)[where] ** 2).sum()


@pytest.mark.parametrize("sample", [3000, 400])
def test_peaks_whose_enrichments_add_are_not_joined(tmp_path, monkeypatch, sample):
    monkeypatch.setattr("hicsr_plugin.core.expected.PEAK_SAMPLE_BINS", sample)
    apart, is_peak = distances(1000), np.random.default_rng(1).random(1000) < 0.05
    rates = 20 / (1 + apart) * (1 + 8 * np.add.outer(is_peak * 1, is_peak * 1))
    counts, estimate = enhanced(tmp_path, rates)
    pairs = np.outer(is_peak, is_peak) & (apart > 5) & (apart < 200)
    assert estimate[pairs].sum() == pytest.approx(rates[pairs].sum(), rel=0.12)
    assert error_fall(counts, estimate, rates, pairs) > 2


def test_a_bait_is_enhanced_like_any_bin(tmp_path):
    apart, coverage = distances(700), np.where(np.arange(700) // 2 == 150, 60, 1)
    rates = 20 / (1 + apart) * np.outer(coverage, coverage)
    where = (np.outer(coverage, coverage) == 60) & (apart > 10) & (apart < 200)
    assert error_fall(*enhanced(tmp_path, rates), rates, where) > 3


@pytest.mark.parametrize("depth", [0.004, 0.012, 0.02])
def test_the_estimate_of_a_very_sparse_map_holds_all_its_reads(tmp_path, depth):
    apart = distances(1500)
    counts, estimate = enhanced(tmp_path, depth / (1 + apart) * (apart < 200))
    assert counts.sum() < 250
    assert np.triu(estimate).sum() == pytest.approx(counts.sum(), rel=0.06)


def test_counts_times_a_constant_give_the_same_results_times_it(simulation, tmp_path):
    counts = dense(simulation.counts)[:600, :600]
    once, five = (write_matrix(tmp_path / f"{k}.cool", k * counts, {"chr1": 600}) for k in (1, 5))
    plain, scaled = enhance_map(once), enhance_map(five)
    assert scaled.record["reads_per_contact"] == 5 * plain.record["reads_per_contact"]
    for column, tolerance in ("count", 1e-3), ("sd", 0.02), ("observed", 0):
        ours, theirs = dense(scaled.path, column), 5 * dense(plain.path, column)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance)
    ours, theirs = (call_loops(path).loops[["start1", "start2"]] for path in (five, once))
    assert len(ours) > 5 and ours.equals(theirs)


@pytest.fixture(scope="module")
def circle(tmp_path_factory):
    recipe = Recipe(500, depth=6, gaps=0, loops=0, circular=True)
    return simulate_map(tmp_path_factory.mktemp("circle") / "a.cool", recipe, seed=2)


def test_pixels_across_a_circles_origin_are_enhanced_like_the_rest(circle, tmp_path):
    result, counts, rates = enhance_map(circle.counts), dense(circle.counts), dense(circle.rates)
    estimate, apart = dense(result.path), distances(500)
    across, rest = (
        error_fall(counts, estimate, rates, (d >= 10) & (d <= 150)) for d in (500 - apart, apart)
    )
    assert result.record["circular"] == ["chr1"]
    assert rest > 10 and across > 0.6 * rest
    assert np.array_equal(dense(result.path, "observed"), counts)
    linear = dense(enhance_map(circle.counts, tmp_path / "a.cool", circular=[]).path)
    assert np.array_equal(linear[apart > 200], counts[apart > 200])


def test_the_corner_of_a_circle_is_not_a_set_of_contacts(tmp_path):
    around = np.minimum(distances(200), 200 - distances(200))
    counts = np.random.default_rng(0).poisson(300 / (1 + around))
    path = write_matrix(tmp_path / "a.cool", counts, {"chr1": 200})
    assert len(call_contacts(path, iterations=60).read()) == 0
