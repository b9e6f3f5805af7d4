"""The held-back check, and adapting."""

import logging
from dataclasses import replace

import cooler
import numpy as np
import pytest

from benchmarks.enhancer import true_gain
from hicsr_plugin import Recipe, enhance_map
from hicsr_plugin.core.background import Duplication
from hicsr_plugin.core.band import crop, entries
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.core.runner import running
from hicsr_plugin.core.sample import read_windows
from hicsr_plugin.enhance.check import FOLDS, SHOWN, Window, measure, report_check, run_trials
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


N_BINS = 600
# Every diagonal has the same rate, so each of the seven ranges of distance has the same gain.
FLAT = crop(np.full((N_BINS, 208), 20.0), 0, N_BINS)


class HalfTheNoise:
    """Goes half of the way from the true rates to the reads, which is a gain of 4."""

    def estimate(self, fitted, start, stop):
        covered = fitted.expected.band(stop) > 0
        return (SHOWN * FLAT + fitted.read(start, stop, 208)) / 2 * covered


def flat_counts():
    return np.random.default_rng(0).poisson(FLAT)


def trials_of(fitted, distance=200):
    chromosomes = {Chromosome("a", 0, N_BINS): fitted}
    windows = read_windows(chromosomes)
    assert list(windows) == [Stretch.whole(*chromosomes)]
    with running(1, False) as runner:
        return run_trials(HalfTheNoise(), chromosomes, windows, distance, Duplication(), 0, runner)


def gain_of(fitted, distance=200):
    return trials_of(fitted, distance)[0].errors.gains()["model"]


@pytest.mark.parametrize(("distance", "ranges"), [(200, 7), (63, 5), (15, 3), (1, 0)])
def test_pixels_beyond_the_enhanced_distance_have_a_gain_of_one(distance, ranges):
    gain = gain_of(FittedChromosome.from_band(flat_counts()), distance)
    assert gain == pytest.approx(4 ** (ranges / 7), rel=0.06)


def test_outlier_reads_keep_their_noise():
    # One pixel of each diagonal doubles its reads, so half of the raw map's error is left whole.
    counts, aside = flat_counts(), np.zeros(FLAT.shape, int)
    aside[100] = FLAT.sum(axis=0)
    expected = FittedChromosome.from_band(counts).expected
    raw = FittedChromosome.from_band(counts + aside)
    fitted = replace(raw, expected=expected, outliers=entries(aside))
    assert gain_of(fitted) == pytest.approx(2 / (1 / 4 + 1), rel=0.03)


def without_far_diagonals(fitted):
    decay = fitted.expected.decay * (np.arange(208) < 64)
    return replace(fitted, expected=replace(fitted.expected, decay=decay))


def test_diagonals_that_get_no_estimate_have_a_gain_of_one():
    fitted = without_far_diagonals(FittedChromosome.from_band(flat_counts()))
    assert gain_of(fitted) == pytest.approx(4 ** (5 / 7), rel=0.06)


def test_a_stray_read_on_a_diagonal_that_the_file_lacks_is_not_counted():
    counts = flat_counts() * (np.arange(208) < 64)
    counts[100, 140] = 1
    assert gain_of(FittedChromosome.from_band(counts)) == pytest.approx(4, rel=0.06)


def test_diagonals_that_only_the_folds_give_no_estimate_are_charged_as_raw():
    class CutWhenThinned(FittedChromosome):
        def thinned(self, counts, share):
            return without_far_diagonals(FittedChromosome.from_band(counts))

    gain = gain_of(CutWhenThinned.from_band(flat_counts()))
    assert gain == pytest.approx(4 ** (5 / 7), rel=0.06)


def test_rate_that_is_missed_where_nothing_is_expected_is_charged():
    # The last fold holds every read beyond 64 bins, so the others show nothing there.
    class Copy:
        def estimate(self, fitted, start, stop):
            return fitted.read(start, stop, 208)

    counts = flat_counts()
    window = Window.split(FittedChromosome.from_band(counts), counts, np.random.default_rng(0))
    for number, fold in enumerate(window.folds):
        fold[:, 64:] = counts[:, 64:] * (number == FOLDS - 1)
    assert not window.without(FOLDS - 1).expected.decay[64:].any()
    # Pixels of 20 reads have the rate 15 in three folds. There the mean of n^2 is 420, and the
    # error is 3/4 * 420 + 15^2 against the raw map's 15, in two of the seven ranges of distance.
    missed = 15 / (0.75 * 420 + 15**2)
    assert measure(Copy(), window).gains()["model"] == pytest.approx(missed ** (2 / 7), rel=0.05)


@pytest.mark.parametrize(
    ("kept", "ending"), [(0.754, "; a typical loop keeps 75% of its height"), (None, "")]
)
def test_the_lines_say_what_the_gain_is_not(caplog, kept, ending):
    trials = trials_of(FittedChromosome.from_band(flat_counts()))
    with caplog.at_level(logging.INFO, "hicsr_plugin"):
        check = report_check(trials, Duplication(), kept)
    assert set(check) == {"raw", "smoother", "model", "bins", "share_of_reads", "loop_height_kept"}
    assert check["loop_height_kept"] == kept
    assert caplog.messages == [
        f"Held-back check: single pixels are on average as accurate as with {check['model']:.3g} "
        f"times this library's reads (smoother {check['smoother']:.3g})",
        f"Held-back check: that gain does not hold for loops, insulation or compartments{ending}",
    ]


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
