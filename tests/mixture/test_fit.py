"""Whole fits to lattices whose truth is known. benchmarks/paper.py has the full study."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import paper
from hicsr_plugin import InputError
from hicsr_plugin.mixture.fit import fit_mixture
from hicsr_plugin.mixture.model import Lattice
from hicsr_plugin.mixture.priors import BaselineBiases
from hicsr_plugin.mixture.sample import Sample
from hicsr_plugin.mixture.settings import Settings


@pytest.fixture(scope="module")
def sample():
    lattice = paper.simulate_case(paper.CASES[0], np.random.default_rng(0))
    return Sample.of([lattice], paper.COVARIATES)


def patchy(folds, phi=0.0, depth=8, side=60):
    """Squares of ten pixels a side, each at one of ``folds``: a level and a slope."""
    rng = np.random.default_rng(1)
    labels = np.kron(rng.integers(len(folds), size=(side // 10,) * 2), np.ones((10, 10), int))
    covariate, (levels, slopes) = rng.normal(size=labels.shape), np.transpose(folds)
    mean = depth * levels[labels] * np.exp(slopes[labels] * covariate)
    counts = rng.poisson(mean * (rng.gamma(1 / phi, phi, mean.shape) if phi else 1))
    return Sample.of([Lattice.from_bands(counts, np.full(mean.shape, depth), [covariate])], ["x"])


def test_the_papers_simulation_in_short():
    rows = pd.DataFrame(paper.replicate(case, seed) for case in paper.CASES for seed in range(3))
    figures = rows.mean()
    assert figures["converged"] == 1 and figures["true K"] >= 11 / 12
    assert 0.8 <= figures["beta covered"] <= 0.96
    assert figures["tau covered"] >= 0.75 and figures["gamma covered"] >= 0.75
    assert figures["tau error"] < 0.02 and figures["gamma error"] < 0.04
    assert figures["beta error"] < 0.15


@pytest.mark.parametrize(
    ("folds", "names"),
    [
        ([(1, 0.2), (3, 0.2), (9, -0.1)], ["noise", "false_signal", "signal"]),
        ([(1, 0.2), (3, -0.1), (9, 0.2)], ["noise", "signal", "false_signal"]),
    ],
)
def test_false_signal_is_the_component_with_the_noises_slopes(folds, names):
    fit, _ = fit_mixture(patchy(folds), Settings(3), 0)
    assert fit.components == names
    assert fit.reported.mean(axis=0) == pytest.approx(
        np.array([(np.log(level), slope) for level, slope in folds]), abs=0.04
    )
    assert np.allclose(fit.reported[:, 0, 1], fit.reported[:, names.index("false_signal"), 1])
    assert (np.diff(fit.reported[..., 0], axis=1) > 0).all()


def test_dic_finds_four_components_and_reports_each_one_tried():
    data = patchy([(1, 0.2), (3, 0.2), (9, -0.1), (27, 0.1)], side=80)
    fit, tried = fit_mixture(data, Settings(None), 0)
    assert fit.components == ["noise", "false_signal", "signal_1", "signal_2"]
    assert [len(one.components) for one in tried] == [2, 3, 4, 5]
    assert min(tried[0].dic, tried[1].dic) > fit.dic + 100
    assert fit.effective_parameters == pytest.approx(8, abs=3)


@pytest.mark.parametrize(("phi", "depth"), [(0, 8), (0.1, 8), (0.1, 200_000)])
def test_the_family_follows_the_data(phi, depth):
    fit, _ = fit_mixture(patchy([(1, 0.2), (4, 0)], phi, depth), Settings(), 0)
    assert fit.converged
    assert fit.means.phi[0] == pytest.approx(phi, rel=0.2)
    assert fit.reported.mean(axis=0) == pytest.approx(np.array([[0, 0.2], [1.386, 0]]), abs=0.04)


@pytest.mark.parametrize("family", ["poisson", "nb"])
def test_a_family_can_be_forced(family):
    data = patchy([(1, 0), (4, 0)], 0.1 * (family == "poisson"))
    fit, _ = fit_mixture(data, Settings(family=family, iterations=60), 0)
    assert fit.draws.parameters.phi.any() == (family == "nb")


def test_a_fixed_prior_is_weighed_against_the_data(sample):
    settings = {"iterations": 800, "burn_in": 50}
    free = fit_mixture(sample, Settings(**settings), 0)[0].reported[:, 1, 2]
    priors = {("signal", "gc"): (free.mean() + 4 * free.std(), free.std())}
    held = fit_mixture(sample, Settings(priors=priors, **settings), 0)[0].reported[:, 1, 2]
    assert (held.mean() - free.mean()) / free.std() == pytest.approx(2, abs=0.2)
    assert held.std() / free.std() == pytest.approx(0.5**0.5, abs=0.06)


def test_what_the_baseline_holds_is_added_with_its_uncertainty(sample):
    biases = BaselineBiases(np.array([0, 0, 0, 2.0, 0]), np.diag([0, 0, 0, 1.0, 0]))
    fit, _ = fit_mixture(sample, Settings(iterations=400), 0, biases)
    assert fit.reported[:, :, 3].mean(axis=0) == pytest.approx([1.8, 2.1], abs=0.15)
    assert fit.reported[:, :, 3].std(axis=0) == pytest.approx(1, abs=0.1)
    priors = {("noise", "te"): (0.0, 0.01)}
    fit, _ = fit_mixture(sample, Settings(iterations=400, priors=priors), 0, biases)
    assert fit.reported[:, :, 3].mean(axis=0) == pytest.approx([0, 0.3], abs=0.08)


def test_a_fixed_run_keeps_what_follows_the_burn_in_and_admits_that_it_is_short(sample):
    fit, _ = fit_mixture(sample, Settings(chains=2, iterations=50, burn_in=20), 0)
    assert (fit.iterations, len(fit.draws), len(fit.reported)) == (50, 30, 60)
    assert not fit.converged


def test_covariates_whose_effects_cannot_be_told_are_named():
    ones, x = np.ones((9, 9)), np.random.default_rng(0).normal(size=(2, 9, 9))
    with pytest.raises(InputError, match="te has one value"):
        Sample.of([Lattice.from_bands(ones, ones, [x[0], 0 * ones])], ["gc", "te"])
    with pytest.raises(InputError, match=r"^gc and copy say the same"):
        Sample.of([Lattice.from_bands(ones, ones, [*x, 2 * x[0]])], ["gc", "te", "copy"])
