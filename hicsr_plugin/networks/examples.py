"""Training examples: shallow windows of real and simulated maps, each with a target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hicsr_plugin.core.band import coarsen, crop, flip, gaussian, outer, window
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.expected import fit_band
from hicsr_plugin.core.tiles import Scale
from hicsr_plugin.networks.enhancer import WINDOW_WIDTH, Inputs
from hicsr_plugin.simulate.chromosome import REFERENCE_DISTANCE, log_uniform, simulate
from hicsr_plugin.simulate.reads import draw_reads
from hicsr_plugin.simulate.recipe import Recipe

# The rows of a window, and of the shortest piece of a map that windows are drawn from.
WINDOW_BINS, FEWEST_BINS = 384, 30
# Real maps are also used with their bins merged by these factors, so they are read that much wider.
COARSENING = (1, 2, 3, 4)
SOURCE_WIDTH = WINDOW_WIDTH * max(COARSENING)
# Inputs span these mean counts at the reference distance, from single cells to the deepest maps.
SHALLOWEST, DEEPEST = 0.03, 1000.0
# A few simulated inputs go down to this, which is a single cell in fine bins.
SINGLE_CELL = 0.0005
# An input takes at most this share of a deep window's reads, as the rest must form its target.
MOST_KEPT = 0.7
# A window with no reads away from the diagonal is drawn again, up to this many times on average.
TRIES_PER_EXAMPLE = 200

Batch = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Piece:
    """All or part of a chromosome's band in a deep map, and in a shallow one if it is paired."""

    deep: np.ndarray
    low: np.ndarray | None = None
    deep_scale: Scale = Scale()
    low_scale: Scale = Scale()

    def apply(self, change: Callable[..., np.ndarray], *arguments: int) -> "Piece":
        """Return the piece with ``change(band, *arguments)`` for each of its bands."""
        low = None if self.low is None else change(self.low, *arguments)
        return replace(self, deep=change(self.deep, *arguments), low=low)

    def trimmed(self) -> "Piece":
        """Return the piece from its first row with reads to its last."""
        occupied = np.flatnonzero(self.deep.any(axis=1))
        return self.apply(crop, occupied[0], occupied[-1] + 1)


@dataclass(frozen=True)
class TrainingSet:
    """Pieces at several bin sizes, and the chance of drawing each."""

    pieces: list[Piece]
    chances: np.ndarray

    @classmethod
    def from_maps(
        cls, maps: Sequence[Sequence[Piece]], factors: Sequence[int] = COARSENING
    ) -> "TrainingSet":
        """Pool maps, each also with its bins merged by these factors.

        A map's chance grows as the square root of its size, so that large maps do not dominate.
        """
        pieces, chances = [], []
        for chromosomes in maps:
            trimmed = [piece.trimmed() for piece in chromosomes if piece.deep.any()]
            for factor in factors:
                merged = [piece.apply(coarsen, factor, WINDOW_WIDTH) for piece in trimmed]
                merged = [piece for piece in merged if len(piece.deep) >= FEWEST_BINS]
                n_bins = sum(len(piece.deep) for piece in merged)
                pieces += merged
                chances += [len(piece.deep) / n_bins**0.5 / factor for piece in merged]
        return cls(pieces, np.array(chances) / max(sum(chances), 1e-30))


class _Window(NamedTuple):
    """Input counts, and a target free of their noise. ``target * scale`` has their rate as mean."""

    counts: np.ndarray
    target: np.ndarray
    scale: np.ndarray | float
    reads_per_contact: float = 1.0


@dataclass(frozen=True)
class Examples:
    """A stream of batches, each of which depends only on the seed and its index."""

    source: TrainingSet
    batch_size: int
    simulated_share: float
    seed: int
    least_kept: float = 0.003
    """The smallest share of a deep window's reads that an input may take."""

    def draw(self, index: int) -> Batch:
        """Return the generator's `Inputs`, each pixel's weight, its target, and the target's noise.

        The noise is what one held-back read adds to the target, and is 0 for a true rate.
        """
        rng = np.random.default_rng([self.seed, index])
        examples = []
        for _ in range(TRIES_PER_EXAMPLE * self.batch_size):
            is_simulated = rng.random() < self.simulated_share
            counts, target, scale, copies = _simulated(rng) if is_simulated else self._real(rng)
            if not counts[:, REFERENCE_DISTANCE:].any():
                continue
            scale = scale / copies
            targets = [target * scale, np.broadcast_to(0 if is_simulated else scale, target.shape)]
            examples.append(_example(counts, copies, targets, rng))
            if len(examples) == self.batch_size:
                return tuple(np.stack(part, dtype="f4") for part in zip(*examples, strict=True))
        raise InputError("the maps have too few reads away from the diagonal to train on")

    def _real(self, rng: np.random.Generator) -> _Window:
        piece = self.source.pieces[rng.choice(len(self.source.pieces), p=self.source.chances)]
        last = max(len(piece.deep) - WINDOW_BINS, 0)
        start = int(rng.integers(-FEWEST_BINS // 4, last + FEWEST_BINS // 4))
        piece = piece.apply(crop, max(start, 0), start + WINDOW_BINS)
        if rng.random() < 0.5:
            piece = piece.apply(flip)
        if piece.low is None:
            return _thinned(piece.deep, self.least_kept, rng)
        return _paired(piece, rng)


def _thinned(deep: np.ndarray, least_kept: float, rng: np.random.Generator) -> _Window:
    """Keep each read with probability ``p``; the rest estimate the rate of those kept.

    The reads left over are independent of those kept, with mean ``rate * (1 - p) / p``.
    """
    depth = max(deep[:, REFERENCE_DISTANCE].mean(), SHALLOWEST)
    lowest = np.clip(SHALLOWEST / depth, least_kept, MOST_KEPT / 2)
    # Thinning bin by bin gives the same structure a coverage that the network has not seen.
    coverage = np.exp(-rng.uniform(0, 0.4) * rng.gamma(2, 0.7, len(deep)))
    kept = log_uniform(rng, lowest, MOST_KEPT) * outer(coverage, *deep.shape)
    counts = rng.binomial(deep, kept)
    return _Window(counts, deep - counts, kept / (1 - kept))


def _paired(piece: Piece, rng: np.random.Generator) -> _Window:
    """Take a real shallow window, sometimes thinned, and scale the deep one to its decay."""
    assert piece.low is not None
    counts = rng.binomial(piece.low, min(log_uniform(rng, 0.25, 2), 1))
    low, deep = (fit_band(band).band(len(band)).sum(axis=0) for band in (counts, piece.deep))
    return _Window(counts, piece.deep, np.divide(low, deep, np.zeros_like(low), where=deep > 0))


def _simulated(rng: np.random.Generator) -> _Window:
    """Simulate a random recipe. Some have no features, so the network learns not to invent any."""
    featured = rng.random() > 0.06

    def strength(chance: float, low: float, high: float) -> float:
        return log_uniform(rng, low, high) if featured and rng.random() < chance else 0.0

    depths = [(0.3, 60.0), (SHALLOWEST, DEEPEST), (SINGLE_CELL, SHALLOWEST)]
    depth_range = depths[rng.choice(3, p=[0.5, 0.42, 0.08])]
    recipe = Recipe(
        n_bins=WINDOW_BINS,
        width=WINDOW_WIDTH,
        depth=log_uniform(rng, *depth_range),
        slope=rng.uniform(0.5, 1.35),
        bend=rng.uniform(-0.4, 1.0),
        site_spacing=log_uniform(rng, 5, 35),
        domains=strength(0.95, 0.4, 1.6),
        blur=log_uniform(rng, 0.3, 2.0),
        loops=strength(0.75, 0.6, 4.0),
        loop_share=rng.uniform(0.2, 1.3),
        loop_radius=log_uniform(rng, 0.6, 2.0),
        stripes=strength(0.8, 0.1, 0.9),
        compartments=strength(0.9, 0.1, 0.7),
        roughness=strength(0.8, 0.03, 0.2),
        pixel_noise=strength(0.6, 0.03, 0.35),
        coverage_spread=log_uniform(rng, 0.1, 0.7) * (rng.random() > 0.03),
        fragment_noise=strength(0.9, 0.03, 0.3),
        gaps=strength(0.6, 0.005, 0.1),
    )
    recipe = replace(recipe, **_library(rng)) if featured else recipe
    rates = simulate(recipe, rng).rates
    return _Window(draw_reads(rates, recipe, rng), rates, 1.0, 1 + 2 * recipe.duplicates)


def _library(rng: np.random.Generator) -> dict[str, Any]:
    """Draw what sets a library apart from plain Hi-C. About half of them get nothing."""
    rearrangement = str(rng.choice(["deletions", "inversions", "duplications", "misjoins"]))
    peaks = {
        "peaks": log_uniform(rng, 0.01, 0.1),
        "peak_height": log_uniform(rng, 3, 80),
        "peak_width": rng.choice([0, rng.uniform(0.4, 1.5)]),
        "peak_additivity": min(rng.uniform(0.5, 1.5), 1),
    }
    kinds: list[tuple[float, dict[str, Any]]] = [
        (0.2, peaks),
        (0.03, {"captured": rng.uniform(0.2, 0.8)}),
        (0.05, {"amplicons": 3, "amplification": log_uniform(rng, 2, 30)}),
        (0.12, {rearrangement: 4, "rearranged_share": rng.choice([0.5, 1])}),
        (0.1, {"fine_compartments": rng.uniform(0.2, 1)}),
        (0.08, {"empty_bins": rng.uniform(0.05, 0.6)}),
        (0.1, {"duplicates": log_uniform(rng, 0.05, 1.5)}),
    ]
    return {k: v for chance, kind in kinds if rng.random() < chance for k, v in kind.items()}


def _example(
    counts: np.ndarray,
    reads_per_contact: float,
    targets: list[np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    """Fit the expected model, weigh the diagonals and pad to the size of a window."""
    expected = fit_band(counts)
    distance = np.arange(WINDOW_WIDTH)
    pixels = (expected.band(len(counts)) > 0).sum(axis=0)
    # Each octave of distance counts about alike. The deviance of a good estimate grows about as
    # the square root of the depth, so dividing by that makes every depth count alike too.
    weight = (distance + 6.0) ** -0.8
    weight /= max(weight @ pixels, 1) * np.sqrt(expected.decay / reads_per_contact + 0.001)
    weight *= min(len(counts) / 100, 1)
    # The decay is perturbed, since in use it is the chromosome's and fits a window only roughly.
    shift, tilt, level = rng.normal(0, [0.05, 0.08, 0.2])
    decay = expected.decay * np.exp(shift + tilt * np.log((distance + 4) / 20))
    start = -int(rng.integers(WINDOW_BINS - len(counts) + 1))
    stop = start + WINDOW_BINS
    model = replace(expected, decay=decay).rows(start, stop)
    inputs = Inputs.of(window(counts, start, stop), model, reads_per_contact)
    inputs = inputs._replace(coverage=inputs.coverage * np.exp(level))
    # Users look at the bright pixels, and squared error is mostly theirs, so they count for more.
    smooth = gaussian(counts, 1.5) + 1, gaussian(expected.band(len(counts)), 1.5) + 1
    weight = weight * window(np.clip(smooth[0] / smooth[1], 0.25, 4) ** 0.5, start, stop)
    return *inputs, weight, *(window(band, start, stop) for band in targets)
