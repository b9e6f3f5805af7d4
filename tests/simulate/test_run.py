import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hicsr_plugin import InputError, Recipe, simulate_map
from hicsr_plugin.cli import simulate
from hicsr_plugin.simulate.chromosome import simulate as draw_truth
from tests.helpers import dense, names, simulate_libraries


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return simulate_libraries(
        tmp_path_factory.mktemp("pair"), 800, {"deep": 200, "low": 2, "more": 16}
    )


def test_simulated_reads_follow_the_rates_written_beside_them(pair):
    counts, rates = dense(pair[2].counts), dense(pair[2].rates)
    assert ((counts - rates) ** 2)[rates > 0].sum() == pytest.approx(rates.sum(), rel=0.03)
    assert np.diagonal(rates, 10)[np.diagonal(rates, 10) > 0].mean() == pytest.approx(16, rel=1e-3)
    assert pair[0].loops.read_text() == pair[2].loops.read_text()


def test_hicsimulate_makes_replicates_and_maps_without_features(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, replicate in (("a", "0"), ("b", "1")):
        simulate.main(
            ["-o", f"{name}.cool", "--bins", "90", "--loops", "0", "--replicate", replicate]
        )
    assert np.array_equal(dense("a.rates.cool"), dense("b.rates.cool"))
    assert not np.array_equal(dense("a.cool"), dense("b.cool"))
    assert len(pd.read_table("a.loops.bedpe")) == 0
    with pytest.raises(SystemExit):
        simulate.main(["-o", "c.cool", "--bins", "5000000"])
    assert "at most 100,000,000" in capsys.readouterr().err


@given(st.integers(3, 40), st.integers(0, 10_000))
def test_a_short_simulated_chromosome_has_sane_rates(n_bins, seed):
    recipe = Recipe(n_bins, n_bins, roughness=0.1, gaps=0)
    rates = draw_truth(recipe, np.random.default_rng(seed)).rates
    assert 5 < np.median(rates[:, 0]) < 2000 and rates.max() < 1e5


@pytest.mark.parametrize(
    ("recipe", "count"),
    [(Recipe(3), 10**9), (Recipe(200_000, 10), 60), (Recipe(10_000, 10_000), 99)],
)
def test_an_absurd_genome_is_refused_before_any_work(tmp_path, recipe, count):
    with pytest.raises(InputError, match="at most 100,000 chromosomes"):
        simulate_map(tmp_path / "a.cool", recipe, n_chromosomes=count)
    assert names(tmp_path) == []


def test_a_circular_map_has_pixels_in_the_corner_of_each_chromosome(tmp_path):
    recipe = Recipe(50, 12, circular=True, gaps=0)
    files = simulate_map(tmp_path / "a.cool", recipe, n_chromosomes=2)
    rates, truth = dense(files.rates), draw_truth(recipe, np.random.default_rng([0, 1]))
    rows, distances = np.indices(truth.rates.shape)
    assert np.allclose(rates[50 + rows, 50 + (rows + distances) % 50], truth.rates, rtol=1e-3)
    assert dense(files.counts)[0, 49] > 0 and not rates[:50, 50:].any()
    assert files.junctions is None and len(names(tmp_path)) == 4


def test_hicsimulate_writes_junctions_and_rates_on_the_counts_scale(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    options = "--bins 500 --chromosomeCount 2 --deletions 2 --countFactor 3 --cells 9 --circular"
    simulate.main(["-o", "a.cool", *options.split()])
    assert "a.boundaries.bed and a.junctions.bedpe" in capsys.readouterr().out
    counts, rates = dense("a.cool"), dense("a.rates.cool")
    assert not (counts % 3).any() and counts.sum() == pytest.approx(rates.sum(), rel=0.02)
    junctions = pd.read_table("a.junctions.bedpe")
    assert junctions["chrom2"].tolist() == ["chr1", "chr2"]
    left, right = 500 + junctions.loc[1, ["start1", "start2"]] // 10_000
    assert not counts[left + 1 : right].any() and rates[left, right] > 24
