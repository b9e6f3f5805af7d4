"""Loops and binding that can be laid over any map, real or simulated, as factors on its rates."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hicsr_plugin.core.band import at_second_bin, outer, second_bins
from hicsr_plugin.core.limits import SHORTEST_LOOP
from hicsr_plugin.simulate.tracks import log_uniform
from tools.loops.published import WIDTH


def lone_loops(n_bins: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the factors of some loops that lie anywhere and at any distance, and their places.

    Real loops mostly lie at the corners of domains. These teach the network that a plain dot is a
    loop wherever it lies.
    """
    count, longest = round(n_bins * log_uniform(rng, 0.005, 0.04)), rng.choice([70, WIDTH - 6])
    first = rng.uniform(0, n_bins, count)
    places = np.c_[first, first + rng.uniform(SHORTEST_LOOP + 1, longest, count)]
    places = places[places[:, 1] < n_bins]
    height, growth, radius = (
        log_uniform(rng, 2, 12),
        rng.uniform(0, 1.3),
        log_uniform(rng, 0.6, 1.8),
    )
    factors, second = np.ones((n_bins, WIDTH)), second_bins(n_bins, WIDTH)
    for row, column in places:
        rows = np.arange(max(int(row) - 8, 0), min(int(row) + 9, n_bins))
        squared = (rows[:, None] + 0.5 - row) ** 2 + (second[rows] + 0.5 - column) ** 2
        own = height * rng.lognormal(0, 0.3) * max((column - row) / 30, 1) ** growth
        factors[rows] += own * np.exp(-0.5 * squared / radius**2)
    return factors, places


def bound_anchors(n_bins: int, loops: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the factors of a HiChIP for cohesin or CTCF, or of a capture of the loops' anchors.

    Most anchors are peaks, and so are some other bins. The two ends' enrichments mostly add.
    """
    anchors = np.unique(loops.astype(int))
    bound = anchors[rng.random(len(anchors)) < rng.uniform(0.5, 1)]
    others = rng.integers(n_bins, size=round(n_bins * log_uniform(rng, 0.005, 0.08)))
    summits, height = np.zeros(n_bins), log_uniform(rng, 1, 12 if rng.random() < 0.7 else 100)
    summits[others] = rng.uniform(0.3, 1) * rng.lognormal(0, 0.6, len(others))
    summits[bound] = rng.lognormal(0, 0.5, len(bound))
    excess = height * gaussian_filter1d(summits, log_uniform(rng, 0.15, 1))
    added = 1 + excess[:, None] + at_second_bin(excess, n_bins, WIDTH)
    return added * (outer(1 + excess, n_bins, WIDTH) / added) ** max(rng.uniform(-0.6, 0.6), 0)
