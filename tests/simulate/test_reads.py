import numpy as np
import pytest

from hicsr_plugin import Recipe
from hicsr_plugin.simulate.reads import draw_reads

# Uneven rates with an empty bin, repeated so that each pixel is drawn many times.
TILE = np.array([[6, 2, 0, 0.5], [0.3, 0, 1, 0.1], [0, 0, 0, 0], [2, 4, 0.2, 1]], np.float32)
RATES = np.tile(TILE, (20_000, 1))


def draw(rates=RATES, **settings):
    return draw_reads(rates, Recipe(**settings), np.random.default_rng(0))


def test_plain_reads_are_poisson():
    assert np.array_equal(draw(), np.random.default_rng(0).poisson(RATES))


@pytest.mark.parametrize(
    "settings",
    [
        {"duplicates": 2},
        {"count_factor": 3},
        {"cells": 1},
        {"cells": 1, "duplicates": 0.5, "circular": True},
        {"cells": 50, "duplicates": 2, "count_factor": 2},
    ],
)
def test_the_mean_of_every_pixel_is_its_rate_times_the_factor(settings):
    reads, factor = draw(**settings).reshape(-1, 4, 4), settings.get("count_factor", 1)
    error = reads.std(axis=0) / len(reads) ** 0.5
    assert (np.abs(reads.mean(axis=0) - factor * TILE) <= 4 * error).all()
    assert not (reads % factor).any()


def test_duplicates_raise_the_variance():
    assert ((draw(duplicates=2) - RATES) ** 2).sum() / RATES.sum() == pytest.approx(5, rel=0.03)


def test_a_deeply_sequenced_cell_has_few_contacts_whose_copies_spread():
    rates = np.full((500, 400), 1.0)
    reads = draw(rates, cells=1)
    # Each of a bin's four contacts reaches at most five pixels.
    assert 15 < (reads > 0).sum() / 500 <= 20
    assert np.corrcoef(reads[:, 1:].ravel(), reads[:, :-1].ravel())[0, 1] > 0.2
    assert (draw(rates, cells=10_000) > 0).mean() == pytest.approx(1 - np.exp(-1), abs=0.01)
