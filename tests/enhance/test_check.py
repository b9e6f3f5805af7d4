"""The held-back check, and adapting."""

import cooler
import numpy as np
import pytest

from benchmarks.enhancer import true_gain
from hicsr_plugin import Recipe, enhance_map
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.enhance.check import FOLDS, SHOWN, Window, measure
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.simulate.chromosome import simulate
from tests.helpers import dense, to_square, write_matrix


def measured_and_true(model, rates, draw):
    rng = np.random.default_rng(5)
    counts, shown = draw(rng, rates), draw(rng, SHOWN * rates)
    gains = measure(model, Window.split(FittedChromosome.from_band(counts), counts, rng)).gains()
    estimate = model.estimate(FittedChromosome.from_band(shown), 0, len(shown))
    return gains, true_gain(shown, estimate, SHOWN * rates)


def rates_of(**recipe):
    return simulate(Recipe(2000, 208, roughness=0.06, **recipe), np.random.default_rng(4)).rates


@pytest.mark.parametrize("depth", [2, 12, 300])
@pytest.mark.parametrize("pixel_noise", [0.05, 0.4])
def test_the_figure_tracks_the_true_gain(model, depth, pixel_noise):
    rates = rates_of(depth=depth, pixel_noise=pixel_noise)
    gains, truth = measured_and_true(model, rates, np.random.Generator.poisson)
    assert gains["model"] == pytest.approx(truth, rel=0.2)
    assert gains["model"] > gains["smoother"]


@pytest.mark.parametrize(("depth", "unique"), [(8, 0.8), (30, 0.9), (8, 1)])
def test_duplicated_reads_are_discounted_and_the_second_figure_tracks_the_gain(
    model, tmp_path, depth, unique
):
    def duplicated(rng, rates):
        molecules = rng.poisson(unique * rates)
        return molecules + (molecules > 0) * rng.negative_binomial(np.maximum(molecules, 1), unique)

    rates = rates_of(depth=depth, pixel_noise=0.05)
    counts = duplicated(np.random.default_rng(0), rates)
    result = enhance_map(write_matrix(tmp_path / "a.cool", to_square(counts), {"a": 2000}))
    check, written = result.record["check"], ContactMap(result.path, as_reads=False)
    truth = true_gain(counts, written.band(written.chromosomes[0], 0, 2000, 208), rates)
    # The check is made at three quarters of the depth, where gains are a little higher.
    assert 0.9 * truth < check.get("clumps", check)["model"] < 1.4 * truth
    if unique < 1:
        assert check["clumps"]["dispersion"] == pytest.approx((2 - unique) / unique, abs=0.05)
        assert check["model"] < truth
        taken_at_face_value = model.estimate(FittedChromosome.from_band(counts), 0, 2000)
        assert truth > 1.03 * true_gain(counts, taken_at_face_value, rates)
    else:
        assert "clumps" not in check


def test_a_model_that_copies_its_input_has_a_gain_of_one():
    class Copy:
        def estimate(self, fitted, start, stop):
            return fitted.read(start, stop, 208)

    gains, _ = measured_and_true(Copy(), rates_of(depth=8), np.random.Generator.poisson)
    assert gains["model"] == pytest.approx(1, abs=0.02)


def test_every_read_lies_in_one_fold():
    counts = np.random.default_rng(0).poisson(3, (100, 208))
    window = Window.split(None, counts, np.random.default_rng(1))
    assert np.array_equal(sum(window.folds), counts)
    assert [fold.mean() for fold in window.folds] == pytest.approx([3 / FOLDS] * FOLDS, rel=0.03)


def test_the_figure_is_stored(enhanced):
    check = cooler.Cooler(str(enhanced)).info["metadata"]["hicsr_plugin"]["check"]
    assert check["raw"] == 1 < check["smoother"] < check["model"] < 60


def test_a_map_too_small_to_check_is_still_enhanced(tmp_path):
    path = write_matrix(tmp_path / "a.cool", np.full((9, 9), 5), {"a": 9})
    result = enhance_map(path, adapt=True)
    assert result.record["check"] is None
    assert dense(result.path) == pytest.approx(np.full((9, 9), 5), rel=0.3)
