"""The mixture's steps, each against an exact answer."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import gammaln, xlogy
from scipy.stats import nbinom, poisson, truncnorm

from hicsr_plugin import _potts
from hicsr_plugin.mixture.chains import Block, Chains, Draws
from hicsr_plugin.mixture.diagnostics import deviance, diagnose
from hicsr_plugin.mixture.model import Lattice, Parameters, label_probabilities
from hicsr_plugin.mixture.potts import PottsSampler, simulate_labels
from hicsr_plugin.mixture.regression import (
    LOG_PHI_PRIOR,
    Layout,
    Normal,
    Posterior,
    Proposal,
    count_term,
)


def pmf(count, mean, phi):
    if np.all(phi == 0):
        return poisson.pmf(count, mean)
    return nbinom.pmf(count, 1 / phi, 1 / (1 + phi * mean))


def labellings(baseline, log_alpha, gamma):
    """Enumerate the prior in matrix coordinates, so that the band's geometry is tested."""
    free = [(i, i + d) for i, d in np.argwhere(baseline > 0)]
    states = np.array(list(product(range(len(log_alpha)), repeat=len(free))))
    energy = np.asarray(log_alpha, float)[states].sum(axis=1)
    for site, (i, j) in enumerate(free):
        for other in {(i + 1, j), (i, j + 1)}.intersection(free):
            energy += gamma * (states[:, site] == states[:, free.index(other)])
    return states, np.exp(energy)


@pytest.mark.parametrize(
    ("shape", "rates", "log_alpha", "gamma", "tau", "phi"),
    [
        ((4, 4), (1.0, 2.5), (0, 0), 0.0, 0.3, 0),
        ((4, 4), (1.0, 2.5), (0, -0.2), 0.6, 0.3, 0),
        ((4, 4), (0.9, 2.0), (0, -0.6), 1.2, 0.0, 0.3),
        ((3, 4), (1.0, 2.0, 3.5), (0, 0.4, -0.3), 0.7, 0.2, 0),
    ],
)
def test_label_marginals_match_exact_enumeration(shape, rates, log_alpha, gamma, tau, phi):
    rng = np.random.default_rng(3)
    baseline, covariate = rng.uniform(0.7, 2, shape), rng.normal(size=shape)
    counts = rng.poisson(2.6 * baseline)
    baseline[1, 1] = baseline[0, 3] = counts[2, 0] = counts[0, 1] = 0
    beta, free = np.c_[np.log(rates), np.linspace(-0.2, 0.2, len(rates))], baseline > 0
    means = baseline[free, None] * np.exp(beta[:, 0] + covariate[free, None] * beta[:, 1])
    chance = pmf(counts[free, None], means, phi)
    chance[:, 0] = tau * (counts[free] == 0) + (1 - tau) * chance[:, 0]
    states, mass = labellings(baseline, log_alpha, gamma)
    mass *= chance[np.arange(free.sum()), states].prod(axis=1)
    exact = np.array([mass @ (states == k) for k in range(len(rates))]) / mass.sum()

    lattice = Lattice.from_bands(counts, baseline, [covariate])
    chains = Parameters.one(beta, log_alpha, gamma, tau, phi).map(lambda v: v.repeat(30, axis=0))
    planes = label_probabilities(lattice, chains, 200, 20_000, 1)
    sampled = np.array([lattice.to_band(plane) for plane in planes])
    assert ((exact[0] > 0.1) & (exact[0] < 0.9)).sum() >= 4
    assert sampled[:, free] == pytest.approx(exact, abs=0.006)
    assert not sampled[:, ~free].any()


@pytest.mark.parametrize("overdispersed", [False, True])
def test_the_whole_chain_matches_the_posterior_found_by_integration(overdispersed):
    counts, baseline = np.array([[0, 0, 3], [1, 9, 7], [0, 2, 0]]), np.ones((3, 3))
    baseline[2, 2] = baseline[0, 0] = 0
    log_alpha, gamma, contrast, centre = (0, -0.3), 0.5, (2.0, 4.0), np.array([[0.3], [1.5]])

    # Importance sampling from the prior, with every labelling summed.
    rng, n = np.random.default_rng(0), 400_000
    levels, tau = rng.normal(centre, 0.7, (2, n)), rng.random(n)
    log_phi = rng.normal(*LOG_PHI_PRIOR, n)
    keep = (np.log(contrast[0]) < levels[1] - levels[0]) & (levels[1] - levels[0] < np.log(4))
    levels, tau, log_phi = levels[:, keep], tau[keep], log_phi[keep]
    reads = counts[baseline > 0][:, None, None]
    chance = pmf(reads, np.exp(levels), np.exp(log_phi) * overdispersed)
    chance[:, 0] = tau * (reads[:, 0] == 0) + (1 - tau) * chance[:, 0]
    likelihoods = sum(
        mass * chance[np.arange(len(state)), state].prod(axis=0)
        for state, mass in zip(*labellings(baseline, log_alpha, gamma), strict=True)
    )
    values = np.array([*levels, tau, log_phi][: 3 + overdispersed])
    mean = np.average(values, 1, likelihoods)
    spread = np.average((values - mean[:, None]) ** 2, 1, likelihoods) ** 0.5

    lattice, layout = (
        Lattice.from_bands(counts, baseline),
        Layout(2, 1, contrast, None, overdispersed),
    )
    target = Posterior(layout, Normal.independent(centre, np.array(0.7)), reads.ravel())
    start = Parameters.one(centre, log_alpha, gamma, 0.5, 0.1).map(lambda v: v.repeat(32, axis=0))
    chains = Chains([Block(lattice, 32, rng)], target, None, start, rng, map, lambda: None)
    drawn = chains.run(1500).after(100).parameters
    sampled = np.array([*drawn.beta[..., 0].T, drawn.tau, np.log(drawn.phi + 1e-300)])[: len(mean)]
    assert (sampled.mean(axis=1) - mean) / spread == pytest.approx(0, abs=0.05)
    assert sampled.std(axis=1) == pytest.approx(spread, rel=0.04)


def square(side):
    return Lattice.from_bands(np.ones((side, side)), np.ones((side, side)))


@pytest.mark.parametrize("theta", [(0.2, -0.8), (0.7, -0.05), (0.6, 0.2, -0.3)])
def test_abc_intervals_cover_the_fields_parameters(theta):
    truth, rng = np.tile(theta, (300, 1)), np.random.default_rng(0)
    counts = _potts.neighbour_counts(simulate_labels(square(60), truth, 150, 5), len(theta))
    sampler = PottsSampler(len(theta), None)
    draws = np.array([sampler.draw(counts, 0 * truth + 0.4, rng) for _ in range(100)])
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    assert ((low < truth) & (truth < high)).mean(axis=0) == pytest.approx(0.89, abs=0.06)
    assert draws[..., 0].mean() == pytest.approx(theta[0], abs=0.01)
    assert draws[..., 0].std() < 0.06


def test_a_fixed_gamma_stays_while_alpha_is_drawn():
    truth = np.tile([0.5, -0.3], (50, 1))
    counts = _potts.neighbour_counts(simulate_labels(square(60), truth, 100, 5), 2)
    drawn = PottsSampler(2, 0.5).draw(counts, truth * [1, 0], np.random.default_rng(0))
    assert set(drawn[:, 0]) == {0.5}
    assert drawn[:, 1].mean() == pytest.approx(-0.3, abs=0.02)


def test_gamma_stops_at_its_bound_where_labels_form_solid_blocks():
    labels = square(80).all_noise(20)
    labels[:, 10:40, 10:50] = 1
    counts, start = _potts.neighbour_counts(labels, 2), np.full((20, 2), 0.5)
    free = PottsSampler(2, None).draw(counts, start, np.random.default_rng(0))
    fixed = PottsSampler(2, 0.881).draw(counts, start * 1.762, np.random.default_rng(0))
    assert ((free[:, 0] > 0.86) & (free[:, 0] <= np.log(1 + 2**0.5))).all()
    assert free[:, 1].mean() == pytest.approx(fixed[:, 1].mean(), abs=0.15)


@given(st.integers(1, 6), st.integers(1, 9), st.integers(1, 300), st.integers(0, 99))
def test_each_pixel_is_counted_by_its_label_and_its_neighbours(components, width, n_rows, seed):
    rng = np.random.default_rng(seed)
    present = rng.random((n_rows, width)) < 0.8
    lattice = Lattice.from_bands(present, present)
    labels = simulate_labels(lattice, np.zeros((1, components)), 1, seed)
    own = {(i, i + d): lattice.to_band(labels)[i, d] for i, d in np.argwhere(present)}
    kinds = _potts.neighbourhoods(components).tolist()
    expected = np.zeros((len(kinds), components), int)
    for (i, j), label in own.items():
        around = [own.get(place) for place in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1))]
        expected[kinds.index([around.count(k) for k in range(components)]), label] += 1
    assert np.array_equal(_potts.neighbour_counts(labels, components)[0], expected)


@given(st.floats(-50, 50), st.floats(0.01, 3), st.sampled_from([1.0, np.inf]))
def test_a_bounded_proposal_is_a_truncated_normal_however_far_out(mean, spread, top):
    proposal = Proposal(
        np.full((4000, 1), mean), np.full((4000, 1, 1), spread), np.array([[0, top]])
    )
    points, density = proposal.draw(np.random.default_rng(0))
    exact = truncnorm(-mean / spread, (top - mean) / spread, mean, spread)
    assert exact.cdf(points).mean() == pytest.approx(0.5, abs=0.02)
    assert density - np.log(2 * np.pi) / 2 == pytest.approx(exact.logpdf(points[:, 0]), abs=1e-3)
    assert proposal.log_density(points) == pytest.approx(density, abs=1e-3)


def test_r_hat_and_effective_size_have_their_known_values():
    noise = np.random.default_rng(0).normal(size=(5000, 4))
    apart, slow = noise + np.array([0, 0, 0, 2]), lfilter([1], [1, -0.8], noise, axis=0)
    drifting = noise + np.linspace(0, 4, 5000)[:, None]
    r_hat, size = diagnose(np.stack([noise, slow, apart, drifting, 0 * noise], axis=2))
    assert r_hat[:2] == pytest.approx(1, abs=0.005)
    assert size[:2] == pytest.approx([20_000, 20_000 * 0.2 / 1.8], rel=0.12)
    assert (r_hat[2:4] > 1.25).all() and (size[2:4] < 30).all()
    assert np.isnan([r_hat[4], size[4]]).all()


@pytest.mark.parametrize("phi", [0, 0.2])
def test_the_deviance_is_that_of_the_mixture_with_labels_summed_out(phi):
    counts, baseline = np.array([[0, 4, 30_000], [7, 0, 1]]), np.array([[1, 2, 1e4], [3, 0, 0.5]])
    parameters = Parameters.one(np.log([[1.0], [3.0]]), (0, 0), 0.5, 0.2, phi)
    reads, means = counts[baseline > 0], baseline[baseline > 0]
    noise = 0.2 * (reads == 0) + 0.8 * pmf(reads, means, phi)
    exact = -2 * np.log(0.7 * noise + 0.3 * pmf(reads, 3 * means, phi)).sum()
    draws = Draws(parameters, np.array([[0.7, 0.3]]), 1)
    assert deviance([Lattice.from_bands(counts, baseline)], draws) == pytest.approx(exact)


@given(
    st.integers(1, 6),
    st.integers(0, 5),
    st.sampled_from([0, 1e-5, 0.3]),
    st.sampled_from([0.01, 3, 1e6]),
    st.integers(0, 99),
)
def test_the_kernels_agree_with_scipy_at_any_depth(components, covariates, phi, depth, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 30, 2)
    baseline = depth * rng.lognormal(size=shape) * (rng.random(shape) < 0.9)
    lattice = Lattice.from_bands(
        rng.poisson(baseline), baseline, rng.normal(size=(covariates, *shape))
    )
    present = lattice.present.ravel()
    counts, baseline, design = (
        v.reshape(*v.shape[:-2], -1)[..., present].astype(float) for v in vars(lattice).values()
    )
    beta = rng.normal(0, 0.3 / max(depth, 1) ** 0.5, (1, components, 1 + covariates))
    means = baseline * np.exp(beta[0] @ design)
    logs = (
        nbinom.logpmf(counts, 1 / phi, 1 / (1 + phi * means))
        if phi
        else poisson.logpmf(counts, means)
    )
    kernels, phis = lattice.likelihood(), np.array([float(phi)])

    likelihoods = kernels.weigh(beta, np.zeros(1), phis)[0][:, present]
    exact = np.exp(np.maximum(logs - logs.max(axis=0) * (counts > 0), -40))
    assert likelihoods == pytest.approx(exact, rel=1e-4, abs=0)

    labels = simulate_labels(lattice, np.zeros((1, components)), 1, seed).reshape(1, -1)
    members = labels[0, present] == np.arange(components)[:, None]
    value, gradient, information, _ = kernels.regression_sums(labels, beta, phis)
    rest = xlogy(counts, baseline) - gammaln(counts + 1) + (count_term(counts, phi) if phi else 0)
    assert value[0] + rest.sum() == pytest.approx(logs[members].sum(), abs=1e-3)
    score, weight = (members * part / (1 + phi * means) for part in (counts - means, means))
    assert gradient[0] == pytest.approx(score @ design.T, abs=1e-5 * np.abs(score).sum())
    products = design[np.array(np.triu_indices(len(design)))].prod(axis=0)
    assert information[0] == pytest.approx(weight @ products.T, abs=1e-5 * weight.sum())


def test_the_kernel_refuses_arrays_that_do_not_fit():
    likelihoods, field = np.ones((1, 2, 5, 5), "f4"), (np.ones(1), np.zeros((1, 2)))
    with pytest.raises(ValueError, match="differ in shape"):
        _potts.sweep(likelihoods, np.zeros((1, 3, 3), "u1"), *field, 0, 0, 1)
    with pytest.raises(ValueError, match="no component"):
        _potts.neighbour_counts(np.full((1, 5, 5), 9, "u1"), 2)
