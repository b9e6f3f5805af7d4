"""Artefacts and filtered maps must not harm their surroundings, nor pass for loops."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from hicsr_plugin import InputError, Recipe, call_loops, enhance_map, simulate_map, train_model
from hicsr_plugin.simulate.chromosome import simulate
from tests.helpers import BIN_SIZE, dense, to_square, write_matrix

N_BINS = 600
DISTANCE = np.abs(np.subtract.outer(*[np.arange(N_BINS)] * 2))


def draw(**recipe):
    rng = np.random.default_rng(3)
    return to_square(rng.poisson(simulate(Recipe(N_BINS, **recipe), rng).rates))


def run(folder, counts):
    path = write_matrix(folder / "a.cool", counts, {"chr1": N_BINS})
    loops = call_loops(path).loops
    enhanced = enhance_map(path).path
    assert np.array_equal(np.triu(dense(enhanced, "observed")), np.triu(counts))
    return np.triu(dense(enhanced)), loops[["start1", "start2"]].to_numpy() // BIN_SIZE


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    counts = draw(loops=4)
    return counts, *run(tmp_path_factory.mktemp("clean"), counts)


def one_pixel(counts):
    counts[161, 261] += 100_000


def many_pixels(counts):
    counts[np.arange(10, 400, 13), np.arange(10, 400, 13) + 150] += 50


def one_bin(counts):
    counts[200] *= 1000
    counts[:, 200] *= 1000


def three_bins(counts):
    counts[200:203] *= 40
    counts[:, 200:203] *= 40


@pytest.mark.parametrize("spoil", [one_pixel, many_pixels, one_bin, three_bins])
def test_outlier_reads_stay_where_they_are(clean, tmp_path, spoil):
    counts, rates, loops = clean
    spoiled = counts.copy()
    spoil(spoiled)
    new_rates, new_loops = run(tmp_path, spoiled)
    others = (spoiled == counts) & (rates > 0) & (new_rates > 0)
    assert (np.abs(np.log(new_rates[others] / rates[others])) > np.log(1.5)).mean() < 0.02
    # A loop whose centre lies between two bins may move by one.
    is_same = np.abs(loops[:, None] - new_loops).max(axis=2) <= 1
    changed = (~is_same.any(axis=0)).sum() + (~is_same.any(axis=1)).sum()
    assert len(loops) >= 10 and changed <= 0.15 * len(loops)
    assert new_rates.max() == pytest.approx(max(np.triu(spoiled).max(), rates.max()), rel=0.2)


@pytest.mark.parametrize("kept", [DISTANCE <= 50, (DISTANCE == 0) | (DISTANCE >= 10)])
def test_the_edges_of_a_filtered_map_are_not_loops(tmp_path, kept):
    counts = draw(depth=100, loops=0) * kept
    counts[100, 290] += 1
    counts[300, 305] += 1
    rates, loops = run(tmp_path, counts)
    assert len(loops) == 0
    assert np.array_equal(rates[~kept], np.triu(counts)[~kept])


@pytest.mark.parametrize("first", [1, 2, 3])
def test_a_map_without_its_first_diagonals_is_enhanced_alike(clean, tmp_path, first):
    counts, rates, _ = clean
    new_rates, _ = run(tmp_path, counts * (first <= DISTANCE))
    near = (first <= DISTANCE) & (DISTANCE < 20) & (rates > 0)
    assert not new_rates[first > DISTANCE].any()
    assert np.trace(new_rates, first) == pytest.approx(np.trace(counts, first), rel=0.03)
    assert np.median(np.abs(np.log(new_rates[near] / rates[near]))) < 0.05


def test_the_functions_take_numpy_numbers_and_single_names(tmp_path):
    path = simulate_map(tmp_path / "a.cool", Recipe(np.int64(50)), seed=np.int64(1)).counts
    numbered = write_matrix(tmp_path / "b.cool", dense(path), {"1": 50})
    assert call_loops(numbered, chromosomes=[1]).fit["chromosomes"] == ["1"]
    with pytest.raises(InputError, match="list of chromosomes is empty"):
        call_loops(numbered, chromosomes=[])
    with pytest.raises(InputError, match="no setting for step"):
        train_model(path, tmp_path / "m.npz", step=3)


def test_each_of_hundreds_of_tiny_contigs_keeps_its_own_reads(tmp_path):
    rng = np.random.default_rng(0)
    sizes = {f"scaffold {n}|x": size for n, size in enumerate(rng.integers(1, 12, 300))}
    blocks = [
        rng.poisson(60 / (1 + abs(np.arange(n)[:, None] - np.arange(n)))) for n in sizes.values()
    ]
    counts = block_diag(*(np.triu(block) + np.triu(block, 1).T for block in blocks))
    path = write_matrix(tmp_path / "a.cool", counts, sizes)
    estimate, inside = dense(enhance_map(path).path), block_diag(*map(np.ones_like, blocks)) > 0
    assert not estimate[~inside].any()
    assert estimate.sum() == pytest.approx(counts.sum(), rel=0.03)
    assert call_loops(path, iterations=40).loops.empty
