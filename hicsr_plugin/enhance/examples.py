"""Training examples: shallow windows of real and simulated maps, each with a target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin.maps.band import coarsen, crop, flip, outer, window
from hicsr_plugin.maps.expected import fit_band
from hicsr_plugin.maps.simulate import REFERENCE_DISTANCE, Recipe, simulate

WINDOW_BINS = 384
WINDOW_WIDTH = 208
COARSENING = (1, 2, 3, 4)
SOURCE_WIDTH = WINDOW_WIDTH * max(COARSENING)
FEWEST_BINS = 30
# Inputs span these mean counts at the reference distance, from single cells to the deepest maps.
SHALLOWEST, DEEPEST = 0.03, 1000.0
KEPT_SHARES = (0.003, 0.7)

Batch = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Corpus:
    """Real bands at several bin sizes, and the chance of drawing each."""

    bands: list[np.ndarray]
    chances: np.ndarray

    @classmethod
    def from_maps(cls, maps: Sequence[Sequence[np.ndarray]]) -> "Corpus":
        """Pool maps, each given as its chromosomes' bands of `SOURCE_WIDTH` diagonals.

        A map is drawn by the square root of its size, so that large maps do not drown the rest.
        """
        bands, chances = [], []
        for chromosomes in maps:
            trimmed = [_trim(band) for band in chromosomes if band.any()]
            for factor in COARSENING:
                level = [coarsen(band, factor, WINDOW_WIDTH) for band in trimmed]
                level = [band for band in level if len(band) >= FEWEST_BINS]
                n_bins = sum(map(len, level))
                bands += level
                chances += [len(band) / n_bins**0.5 / factor for band in level]
        return cls(bands, np.array(chances) / sum(chances))


@dataclass(frozen=True)
class Examples:
    """A stream of batches, each of which depends only on the seed and its index."""

    corpus: Corpus
    batch_size: int
    simulated_share: float
    seed: int

    def draw(self, index: int) -> Batch:
        """Return the network's three inputs, the target rates, and each diagonal's weight."""
        rng = np.random.default_rng([self.seed, index])
        examples: list[tuple[np.ndarray, ...]] = []
        while len(examples) < self.batch_size:
            is_simulated = rng.random() < self.simulated_share
            counts, target = _simulated(rng) if is_simulated else _split(self.corpus, rng)
            if counts[:, REFERENCE_DISTANCE:].any():
                examples.append(_example(counts, target, rng))
        return tuple(np.stack(part, dtype=np.float32) for part in zip(*examples, strict=True))


def _trim(band: np.ndarray) -> np.ndarray:
    occupied = np.flatnonzero(band.any(axis=1))
    return crop(band, occupied[0], occupied[-1] + 1)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _split(corpus: Corpus, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Keep each read of a real window with probability ``p``; the rest estimate its rate.

    The reads left over are independent of those kept, with mean ``rate * (1 - p) / p``.
    """
    band = corpus.bands[rng.choice(len(corpus.bands), p=corpus.chances)]
    start = rng.integers(-FEWEST_BINS // 4, max(len(band) - WINDOW_BINS, 0) + FEWEST_BINS // 4)
    deep = crop(band, max(start, 0), start + WINDOW_BINS)
    if rng.random() < 0.5:
        deep = flip(deep)
    depth = max(deep[:, REFERENCE_DISTANCE].mean(), SHALLOWEST)
    lowest = np.clip(SHALLOWEST / depth, KEPT_SHARES[0], KEPT_SHARES[1] / 2)
    # Thinning bin by bin gives the same structure a coverage that the network has not seen.
    coverage = np.exp(-rng.uniform(0, 0.4) * rng.gamma(2, 0.7, len(deep)))
    kept = _log_uniform(rng, lowest, KEPT_SHARES[1]) * outer(coverage, *deep.shape)
    counts = rng.binomial(deep, kept)
    return counts, (deep - counts) * kept / (1 - kept)


def _simulated(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Simulate a window in a random style. Some are featureless, so that flat stays flat."""
    featured = rng.random() > 0.06

    def strength(chance: float, low: float, high: float) -> float:
        return _log_uniform(rng, low, high) if featured and rng.random() < chance else 0.0

    depth_range = (0.3, 60.0) if rng.random() < 0.5 else (SHALLOWEST, DEEPEST)
    recipe = Recipe(
        n_bins=WINDOW_BINS,
        width=WINDOW_WIDTH,
        depth=_log_uniform(rng, *depth_range),
        slope=rng.uniform(0.5, 1.35),
        bend=rng.uniform(-0.4, 1.0),
        site_spacing=_log_uniform(rng, 5, 35),
        domains=strength(0.95, 0.4, 1.6),
        blur=_log_uniform(rng, 0.3, 2.0),
        loops=strength(0.75, 0.6, 4.0),
        loop_share=rng.uniform(0.2, 1.3),
        loop_radius=_log_uniform(rng, 0.6, 2.0),
        stripes=strength(0.8, 0.1, 0.9),
        compartments=strength(0.9, 0.1, 0.7),
        roughness=strength(0.8, 0.03, 0.2),
        pixel_noise=strength(0.6, 0.03, 0.35),
        coverage_spread=_log_uniform(rng, 0.1, 0.7) * (rng.random() > 0.03),
        fragment_noise=strength(0.9, 0.03, 0.3),
        gaps=strength(0.6, 0.005, 0.1),
    )
    rates = simulate(recipe, rng).rates
    return rng.poisson(rates), rates


def _example(
    counts: np.ndarray, target: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Fit the expected model, weigh the diagonals and pad to the size of a window."""
    expected = fit_band(counts)
    distance = np.arange(WINDOW_WIDTH)
    pixels = (expected.band(len(counts)) > 0).sum(axis=0)
    # Each octave of distance counts about alike. The deviance of a good estimate grows about as
    # the square root of the depth, so dividing by that makes every depth count alike too.
    weight = (distance + 6.0) ** -0.8
    weight /= max(weight @ pixels, 1) * np.sqrt(expected.decay + 0.01)
    weight *= min(len(counts) / 100, 1)
    # In use, the decay is the whole chromosome's and fits a window only roughly.
    shift, tilt, level = rng.normal(0, [0.05, 0.08, 0.2])
    decay = expected.decay * np.exp(shift + tilt * np.log((distance + 4) / 20) - 2 * level)
    start = -rng.integers(WINDOW_BINS - len(counts) + 1)
    stop = start + WINDOW_BINS
    coverage = expected.rows(start, stop).coverage * np.exp(level)
    return window(counts, start, stop), coverage, decay, window(target, start, stop), weight
