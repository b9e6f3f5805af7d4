"""Measure how much of a loop's height survives enhancement, by planting loops in the user's map.

The map's own loops cannot show this, because their true heights are unknown. Reads that are added
to the map raise a loop by a known amount, and the estimate then shows how much of that is left.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from hicsr_plugin.core.band import patches
from hicsr_plugin.core.expected import IGNORED_DIAGONALS
from hicsr_plugin.core.gain import WIDTH, ratio
from hicsr_plugin.core.genome import Stretch, spread
from hicsr_plugin.core.limits import SHORTEST_LOOP
from hicsr_plugin.core.runner import Runner
from hicsr_plugin.core.sample import SAMPLE_BINS
from hicsr_plugin.enhance.check import Window
from hicsr_plugin.networks.enhancer import Enhancer

# A loop is the pixels within one bin of its centre, and its ring those three to five bins away.
CORE, RING = 1, (3, 5)

# The planted loops are modelled on the HiCCUPS loops (Rao 2014) that lie in the training maps of
# whole chromosomes: GM12878, IMR90, K562 and NHEK at 25 kb. No test map went into their shape.
# Those maps have one published loop in about this many bins.
BINS_PER_LOOP = 20
# The loops' lengths are about log-normal: this is the median in bp, and the standard deviation of
# the logarithm. The second figure does the same for their strengths.
MEDIAN_LENGTH, LENGTH_SPREAD, STRENGTH_SPREAD = 275_000, 0.67, 0.6
# Real loops stand on the corners of domains, where an enhancer expects them. So each loop may be
# stretched by any of these factors to reach the richest place in its part of the map.
STRETCHES = np.geomspace(1 / 1.3, 1.3, 7)
# A loop is a dot where the stripes of its two anchors cross; `enrichment` has the formula. These
# were fitted so that, with what the map already holds at those places, planted loops give the same
# pile-up as the published ones, around both the loop and its anchors. Merged to 50 kb the training
# maps give the same pile-up in bins, so widths and lengths are in bins at every bin size.
DOT, STRIPE, OUTWARDS = 0.25, 0.26, 0.8
DOT_WIDTH, STRIPE_LENGTH, REACH = 0.7, 37, 30

# With fewer planted loops, or fewer planted contacts in their centres, the share is mostly chance.
FEWEST_LOOPS, FEWEST_CONTACTS = 5, 20
# On a nearly empty part of the map, one read makes a loop of any height. So loops count for less
# where their background is below this share of the median loop's.
SPARSE_SHARE = 0.5


class Loops(NamedTuple):
    """The centres of some loops, as pixels of a band."""

    rows: np.ndarray
    distances: np.ndarray


def heights(band: np.ndarray, expected: np.ndarray, loops: Loops) -> np.ndarray:
    """Return each loop's height: observed over expected in its centre, over that in its ring, - 1.

    It is NaN for a loop whose centre has no expected count, or whose ring is empty.
    """
    usable = (expected > 0) & (np.arange(band.shape[1]) >= IGNORED_DIAGONALS)
    (centre, ring), (expected_centre, expected_ring) = (
        _centres_and_rings(values * usable, loops) for values in (band, expected)
    )
    return ratio(ratio(centre, expected_centre), ratio(ring, expected_ring)) - 1


def _centres_and_rings(band: np.ndarray, loops: Loops) -> tuple[np.ndarray, np.ndarray]:
    away = np.abs(np.mgrid[-RING[1] : RING[1] + 1, -RING[1] : RING[1] + 1]).max(axis=0)
    squares = patches(band.astype(float), *loops, RING[1])
    return squares[:, away <= CORE].sum(axis=1), squares[:, away >= RING[0]].sum(axis=1)


def loop_height_kept(
    enhancer: Enhancer,
    windows: Mapping[Stretch, Window],
    bin_size: int,
    seed: int,
    runner: Runner,
) -> float | None:
    """Return the share of planted loops' height that survives, or None if too few fit the sample.

    Half of the windows are enhanced with all their reads, which gives ``rates``, and again with
    the planted reads added. The share is
    ``sum(h(second estimate) - h(rates)) / sum(h(rates + planted reads) - h(rates))``, where ``h``
    is `heights`. The check's own estimates cannot stand in for ``rates``: made from fewer reads,
    they are flatter, and the difference would be credited to the planted loops.
    """

    def work(stretch: Stretch) -> np.ndarray:
        # The last number keeps these draws apart from those that split the reads.
        rng = np.random.default_rng([seed, stretch.start, *stretch.chromosome.name.encode(), 1])
        return _plant_and_enhance(enhancer, windows[stretch], bin_size, rng)

    # Adapting checks a far larger sample than this figure needs.
    n_bins = min(sum(stretch.n_bins for stretch in windows), SAMPLE_BINS)
    results = runner.map("Planting loops", work, spread(windows, (n_bins + 1) // 2))
    planted, kept, background, contacts = np.hstack([result for _, result in results])
    if len(planted) < FEWEST_LOOPS or contacts.sum() < FEWEST_CONTACTS:
        return None
    weights = np.minimum(background, SPARSE_SHARE * np.median(background))
    # Chance can carry the share a little past either end.
    share = np.clip(ratio(weights @ kept, weights @ planted), 0, 1)
    return None if np.isnan(share) else float(share)


def _plant_and_enhance(
    enhancer: Enhancer, window: Window, bin_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a column for each loop.

    It holds the height that was planted, the height that was kept, the reads that the ring
    predicts for the centre, and the contacts that were planted in the centre.
    """
    chromosome, counts = window.chromosome, window.counts
    rates = enhancer.estimate(chromosome.thinned(counts, 1), 0, len(counts))
    loops = place_loops(rates, bin_size, rng)
    if len(loops.rows) == 0:
        return np.zeros((4, 0))
    copies = chromosome.reads_per_contact
    extra = draw_reads(rates * enrichment(loops, rates.shape, rng), copies, rng)
    fitted = chromosome.thinned(counts + extra, 1)
    estimate = enhancer.estimate(fitted, 0, len(counts))
    # A pixel with no estimate is written as it was read, so it keeps all that was planted in it.
    estimate = np.where(window.enhanced & (estimate > 0), estimate, rates + extra)

    expected = fitted.expected.band(len(counts))
    before, planted, kept = (heights(b, expected, loops) for b in (rates, rates + extra, estimate))
    background = ratio(_centres_and_rings(rates, loops)[0], 1 + before)
    contacts = _centres_and_rings(extra, loops)[0] / copies
    results = np.array([planted - before, kept - before, background, contacts])
    return results[:, np.isfinite(results).all(axis=0)]


def place_loops(rates: np.ndarray, bin_size: int, rng: np.random.Generator) -> Loops:
    """Place a loop of a typical length in each run of `BINS_PER_LOOP` bins that has reads.

    It goes where the rates in its centre are highest for their distance from the diagonal.
    """
    limits = SHORTEST_LOOP, min(WIDTH, len(rates) // 2)
    count = len(rates) // BINS_PER_LOOP
    if count == 0:
        return Loops(np.zeros(0, int), np.zeros(0, int))
    lengths = _log_normal(MEDIAN_LENGTH / bin_size, LENGTH_SPREAD, count, rng, limits)
    # Each row of these arrays holds one loop's candidates: every midpoint at every stretch.
    distances = np.outer(lengths, np.tile(STRETCHES, BINS_PER_LOOP)).round().astype(int)
    distances = distances.clip(*limits)
    middles = np.arange(count * BINS_PER_LOOP).repeat(len(STRETCHES)).reshape(count, -1)
    rows = (middles - distances // 2).clip(0)

    usual = ratio(rates.sum(axis=0), np.count_nonzero(rates, axis=0))
    relative = np.nan_to_num(ratio(rates, usual))
    richness = patches(relative, rows.ravel(), distances.ravel(), CORE).sum(axis=(1, 2))
    richness = richness.reshape(rows.shape) * (rates[rows, distances] > 0)
    best = np.flatnonzero(richness.any(axis=1)), richness.argmax(axis=1)[richness.any(axis=1)]
    return Loops(rows[best], distances[best])


def enrichment(loops: Loops, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return the band of the loops' rates, as multiples of the rates that they are added to.

    A pixel ``x`` and ``y`` bins inside a loop's two anchors gains the loop's strength times
    ``DOT * p(hypot(x, y)) + STRIPE * (p(x) * s(y) + p(y) * s(x))``. The peak ``p`` falls by a
    factor of e every `DOT_WIDTH` bins, and the stripe ``s`` every `STRIPE_LENGTH`. Outside the
    loop, a stripe is `OUTWARDS` times as strong.
    """
    x, y = inside_by = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1]
    peaks = np.exp(-np.abs(inside_by) / DOT_WIDTH)
    stripes = np.exp(-np.abs(inside_by) / STRIPE_LENGTH) * np.where(inside_by < 0, OUTWARDS, 1)
    loop = DOT * np.exp(-np.hypot(x, y) / DOT_WIDTH) + STRIPE * (peaks * stripes[::-1]).sum(axis=0)
    values = _log_normal(1, STRENGTH_SPREAD, len(loops.rows), rng)[:, None, None] * loop

    rows, distances = loops.rows[:, None, None] + x, loops.distances[:, None, None] - x - y
    on_band = (rows >= 0) & (rows < shape[0]) & (distances >= 0) & (distances < shape[1])
    band = np.zeros(shape)
    np.add.at(band, (rows[on_band], distances[on_band]), values[on_band])
    return band


def draw_reads(rates: np.ndarray, reads_per_contact: float, rng: np.random.Generator) -> np.ndarray:
    """Draw counts with these means, whose variance is ``reads_per_contact`` times as large."""
    if (excess := reads_per_contact - 1) > 0:
        rates = rng.gamma(rates / excess, excess)
    return rng.poisson(rates)


def _log_normal(
    median: float,
    sigma: float,
    count: int,
    rng: np.random.Generator,
    limits: tuple[float, float] = (1e-9, 1e9),
) -> np.ndarray:
    """Return evenly spaced quantiles of a log-normal within ``limits``, in a random order.

    Unlike independent draws, even a few of these are typical as a whole.
    """
    low, high = ndtr(np.log(np.array(limits) / median) / sigma)
    shares = low + (high - low) * (rng.permutation(count) + 0.5) / count
    return np.clip(median * np.exp(sigma * ndtri(shares)), *limits)
