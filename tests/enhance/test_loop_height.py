"""The share of a loop's height that survives enhancement."""

import numpy as np
import pytest

from hicsr_plugin import Recipe, enhance_map, simulate_map
from hicsr_plugin.core.band import crop
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.core.runner import running
from hicsr_plugin.enhance import loop_height
from hicsr_plugin.enhance.check import Window
from hicsr_plugin.enhance.loop_height import Loops, draw_reads, enrichment, heights, place_loops

N_BINS, BIN_SIZE = 640, 10_000
FLAT = crop(np.ones((N_BINS, 208)), 0, N_BINS)


class Shrinker:
    """Keeps a fixed share of each pixel's departure from the true rates, and notes its inputs."""

    def __init__(self, share, rates):
        self.share, self.rates, self.inputs = share, rates, []

    def estimate(self, fitted, start, stop):
        self.inputs.append(fitted)
        return self.rates + self.share * (fitted.read(start, stop, 208) - self.rates)


def share_kept(enhancer, n_windows=4, reads_per_contact=1.0, enhanced=None):
    rng, windows = np.random.default_rng(0), {}
    for number in range(n_windows):
        counts = rng.poisson(enhancer.rates)
        plain = FittedChromosome.from_band(counts)
        fitted = FittedChromosome(
            plain.read_raw, plain.expected, reads_per_contact=reads_per_contact
        )
        stretch = Stretch.whole(Chromosome(f"chr{number}", 0, len(counts)))
        windows[stretch] = Window.split(fitted, counts, rng, enhanced=enhanced)
    with running(1, False) as runner:
        return loop_height.loop_height_kept(enhancer, windows, BIN_SIZE, 0, runner)


def test_a_height_is_the_centre_over_the_ring_whatever_the_decay():
    expected = FLAT / (1 + np.arange(208))
    band = 2 * expected
    band[100, 30] *= 10
    loops = Loops(np.array([100, 300, N_BINS - 5]), np.array([30, 30, 30]))
    assert heights(band, expected, loops) == pytest.approx([1, 0, np.nan], abs=0.01, nan_ok=True)


@pytest.mark.parametrize("share", [0, 0.3, 0.7, 1])
def test_an_enhancer_that_keeps_a_known_share_is_given_that_share(share):
    # The planted stripes also raise a loop's ring, which makes the measure slightly concave.
    assert share_kept(Shrinker(share, 50 * FLAT)) == pytest.approx(share, abs=0.05)


def test_loops_that_are_not_enhanced_keep_their_height():
    assert share_kept(Shrinker(0, 50 * FLAT), enhanced=FLAT < 0) == pytest.approx(1)


def test_a_nearly_empty_part_of_the_map_does_not_decide_the_share(monkeypatch):
    # Planted heights, heights kept, backgrounds and contacts: the last loop is one stray read.
    loops = np.array([[0.4, 0.3, 50, 20]] * 30 + [[200, 0, 0.005, 1]]).T
    monkeypatch.setattr(loop_height, "_plant_and_enhance", lambda *_: loops)
    assert share_kept(Shrinker(1, FLAT)) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(("n_windows", "passes"), [(2, 2), (4, 4), (12, 4)])
def test_it_costs_one_pass_over_the_sample_at_full_depth(n_windows, passes):
    enhancer = Shrinker(0.5, 5 * FLAT)
    share_kept(enhancer, n_windows)
    depths = [fitted.read(0, N_BINS, 208).sum() / (5 * FLAT.sum()) for fitted in enhancer.inputs]
    assert depths == pytest.approx([1.03] * passes, abs=0.04)


@pytest.mark.parametrize("reads_per_contact", [1, 1.5, 4])
def test_planted_reads_are_duplicated_as_the_maps_are(reads_per_contact):
    reads = draw_reads(np.full(200_000, 0.5), reads_per_contact, np.random.default_rng(0))
    assert (reads.mean(), reads.var()) == pytest.approx((0.5, 0.5 * reads_per_contact), rel=0.04)

    # So few reads are planted that a count above 1 is nearly always made of copies.
    enhancer = Shrinker(0, 0.2 * FLAT)
    share_kept(enhancer, 1, reads_per_contact)
    before, after = (fitted.read(0, N_BINS, 208) for fitted in enhancer.inputs)
    extra = after - before
    assert (extra**2).sum() / extra.sum() == pytest.approx(reads_per_contact, rel=0.25)


@pytest.mark.parametrize("bin_size", [5_000, 10_000])
def test_loops_have_typical_lengths_and_avoid_empty_bins(bin_size):
    rng = np.random.default_rng(0)
    rates = rng.uniform(1, 2, (4000, 208))
    rates[1000:2000] = 0
    loops = place_loops(rates, bin_size, rng)
    assert len(loops.rows) == pytest.approx(3000 / 20, abs=5) and rates[tuple(loops)].all()
    assert np.median(loops.distances) * bin_size == pytest.approx(275_000, rel=0.15)


def test_a_loop_goes_to_the_richest_place_within_its_reach():
    rates = FLAT * np.where(np.arange(N_BINS)[:, None] % 20 < 3, 3, 1)
    loops = place_loops(rates, BIN_SIZE, np.random.default_rng(0))
    assert len(loops.rows) >= 30 and (loops.rows[3:-3] % 20 == 1).all()


def test_a_planted_loop_is_a_dot_on_two_stripes():
    band = enrichment(Loops(np.array([100]), np.array([60])), FLAT.shape, np.random.default_rng(0))
    assert np.unravel_index(band.argmax(), band.shape) == (100, 60)
    assert band.max() == pytest.approx(0.25 + 2 * 0.26)
    inwards, outwards = (band[100, 50], band[110, 50]), (band[100, 70], band[90, 70])
    assert inwards == pytest.approx([0.26 * np.exp(-10 / 37)] * 2, rel=0.01)
    assert outwards == pytest.approx(0.8 * np.array(inwards), rel=0.01)


@pytest.mark.parametrize("rates", [crop(50 * FLAT, 0, 8), crop(50 * FLAT, 0, 60), 0.01 * FLAT])
def test_there_is_no_share_if_the_sample_is_too_small_or_too_sparse(rates):
    assert share_kept(Shrinker(0.5, rates), 1) is None


def test_a_deeper_map_keeps_more_and_the_report_says_so(tmp_path):
    shares = []
    for depth in (2, 300):
        made = simulate_map(tmp_path / f"{depth}.cool", Recipe(600, depth=depth))
        result = enhance_map(made.counts, balance=False, report=depth > 2)
        shares.append(result.record["check"]["loop_height_kept"])
    assert 0.1 < shares[0] < shares[1] - 0.15 and shares[1] > 0.85
    text = result.report.read_text()
    assert f"a typical loop keeps {shares[1]:.0%} of its height" in text
    assert "does not hold for loops, insulation scores or compartments" in text
