from itertools import islice, product

import numpy as np
import pytest
from scipy.stats import poisson

from hicsr_plugin import _potts
from hicsr_plugin.call.mixture import Lattice, Parameters, draw_parameters, label_probabilities


def exact_marginals(lattice, parameters):
    """Enumerate all labellings, in matrix coordinates, so that the band's geometry is tested."""
    components = len(parameters.rates)
    free = [(i, i + d) for i, d in np.argwhere(lattice.background > 0)]
    states = np.array(list(product(range(components), repeat=len(free))))
    mass = np.ones(len(states))
    for site, (i, j) in enumerate(free):
        count = lattice.counts[i, j - i]
        chance = poisson.pmf(count, np.array(parameters.rates) * lattice.background[i, j - i])
        chance[0] = parameters.tau * (count == 0) + (1 - parameters.tau) * chance[0]
        mass *= (chance * parameters.alpha)[states[:, site]]
        for other in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)):
            if other in free:  # Such a pair is met from both of its ends.
                mass *= np.exp(
                    parameters.gamma / 2 * (states[:, site] == states[:, free.index(other)])
                )
            else:
                mass *= np.exp(parameters.gamma * (states[:, site] == 0))
    result = np.zeros((*lattice.counts.shape, components))
    result[..., 0] = 1
    for site, (i, j) in enumerate(free):
        result[i, j - i] = np.bincount(states[:, site], mass, components) / mass.sum()
    return result


@pytest.mark.parametrize(
    ("shape", "parameters"),
    [
        ((4, 4), Parameters((1.0, 2.5), (1.0, 1.0), tau=0.3, gamma=0.0)),
        ((4, 4), Parameters((1.0, 2.5), (1.0, 1.5), tau=0.3, gamma=0.6)),
        ((4, 4), Parameters((0.9, 2.0), (1.0, 2.5), tau=0.0, gamma=1.2)),
        ((3, 4), Parameters((1.0, 2.0, 3.5), (0.2, 0.5, 0.3), tau=0.2, gamma=0.7)),
    ],
)
def test_label_marginals_match_exact_enumeration(shape, parameters):
    rng = np.random.default_rng(3)
    background = rng.uniform(0.7, 2, shape).astype("f4")
    counts = rng.poisson(2.6 * background).astype("f4")
    background[1, 1] = background[0, 3] = counts[2, 0] = counts[0, 1] = 0
    lattice = Lattice(counts, background)
    exact = exact_marginals(lattice, parameters)
    sampled = np.mean(
        [label_probabilities(lattice, parameters, 200, 20_000, k) for k in range(30)], 0
    )
    assert ((exact[..., 0] > 0.1) & (exact[..., 0] < 0.9)).sum() >= 4
    assert sampled == pytest.approx(exact, abs=0.006)


def mixture_data():
    rng = np.random.default_rng(0)
    background = rng.uniform(2, 12, (300, 100)).astype("f4")
    signal = np.kron(rng.random((60, 20)) < 0.1, np.ones((5, 5))) > 0
    counts = rng.poisson(background * np.where(signal, 3.0, 0.8))
    counts[~signal & (rng.random(counts.shape) < 0.25)] = 0
    return Lattice(counts.astype("f4"), background)


def test_the_chain_recovers_the_rates_and_the_share_of_structural_zeros():
    draws = list(islice(draw_parameters(mixture_data(), Parameters(), 1), 50, 150))
    assert np.mean([draw.rates for draw in draws], axis=0) == pytest.approx([0.8, 3.0], rel=0.015)
    assert np.mean([draw.tau for draw in draws]) == pytest.approx(0.25, abs=0.01)


def test_signal_cannot_take_the_place_of_noise():
    background = np.full((200, 100), 50, "f4")
    lattice = Lattice(np.random.default_rng(0).poisson(background).astype("f4"), background)
    last = list(islice(draw_parameters(lattice, Parameters(rates=(0.5, 1.0)), 1), 60))[-1]
    assert last.rates[0] == pytest.approx(1, abs=0.02)
    assert last.rates[1] >= 1.6


def test_the_key_decides_the_result():
    lattice = mixture_data()
    first, again, other = (label_probabilities(lattice, Parameters(), 2, 5, k) for k in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_kernel_refuses_arrays_that_do_not_fit():
    weights = np.ones((3, 3, 2), "f4")
    with pytest.raises(ValueError, match="border"):
        _potts.sweep(weights, np.zeros((3, 3), "u1"), 1.0, 0, 0, 1)
    with pytest.raises(ValueError, match="no component"):
        _potts.sweep(weights, np.full((5, 5), 2, "u1"), 1.0, 0, 0, 1)
