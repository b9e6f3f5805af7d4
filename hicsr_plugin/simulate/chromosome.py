"""Simulated chromosomes whose true contact rates, domains and loops are known."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from hicsr_plugin.core.limits import SHORTEST_LOOP
from hicsr_plugin.simulate import library
from hicsr_plugin.simulate.condition import Variation, vary
from hicsr_plugin.simulate.rearrangements import draw_rearranged
from hicsr_plugin.simulate.recipe import Recipe
from hicsr_plugin.simulate.tracks import at_both_ends, blurred, ends, log_uniform, wrapped

__all__ = ["REFERENCE_DISTANCE", "SHORTEST_LOOP", "Truth", "log_uniform", "simulate"]

# A map's depth is its mean count this many bins from the diagonal.
REFERENCE_DISTANCE = 10


@dataclass(frozen=True)
class Truth:
    """A simulated chromosome: the band of rates, domain boundaries, loops and junctions.

    Loops and junctions are pairs of bins, the lower first. On a circular chromosome of ``n`` bins,
    ``rates[i, d]`` is the pixel ``(i, (i + d) % n)``. Each pair of bins is held once, at its
    shorter distance.
    """

    rates: np.ndarray
    boundaries: np.ndarray
    loops: np.ndarray
    junctions: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))
    changes: pd.DataFrame | None = None
    """What a condition has changed, as `condition.vary` lists it."""


@dataclass(frozen=True)
class _Sites:
    """Positions that insulate, and that hold a loop or stripe to their right or left."""

    position: np.ndarray
    insulation: np.ndarray
    rightward: np.ndarray
    leftward: np.ndarray


@dataclass(frozen=True)
class _Focus:
    """A loop's dot. Across the origin of a circle, its second anchor lies beyond the last bin."""

    centre: np.ndarray
    height: float
    radii: np.ndarray


def simulate(recipe: Recipe, rng: np.random.Generator, variation: Variation | None = None) -> Truth:
    """Draw a chromosome's true rates. `reads.draw_reads` draws a map from them.

    Rearrangements and the effects of the library are drawn last, so one seed gives the same
    domains and loops with and without them.
    """
    sites = _draw_sites(recipe, rng)
    rates = np.exp(_structure(recipe, sites, rng))
    coverage = _coverage(recipe, rng)
    decay = _draw_decay(recipe, rng)
    rates = rates * decay(np.arange(recipe.width)) * at_both_ends(recipe, coverage)
    foci = _draw_foci(recipe, sites, rng)
    loops = np.array([np.round(focus.centre) for focus in foci], int).reshape(-1, 2)
    boundaries = np.round(sites.position[sites.insulation * recipe.domains > 0.3]).astype(int)
    junctions = np.zeros((0, 2), int)
    if recipe.fine_compartments:
        rates *= np.exp(_fine_compartments(recipe, rng))
    if recipe.has_rearrangements:
        sample = draw_rearranged(recipe, rng)
        rates *= sample.fold_change(decay)
        junctions, intact = sample.junctions(), sample.intact(loops[:, 0], loops[:, 1])
        foci, loops = [foci[index] for index in np.flatnonzero(intact)], loops[intact]
        boundaries = boundaries[sample.intact(boundaries, boundaries)]
    changes = None
    if variation:
        factors, heights, changes = vary(recipe, variation, loops, np.unique(boundaries))
        rates *= factors
        foci = [replace(one, height=one.height * h) for one, h in zip(foci, heights, strict=True)]
    for focus in foci:
        _add_focus(rates, recipe, focus)
    if recipe.circular:
        _hold_pairs_once(rates)
        loops, boundaries = np.sort(loops % recipe.n_bins, axis=1), boundaries % recipe.n_bins
    captured, filled = _make_library(rates, recipe, loops, rng)
    # A loop's dot is several bins wide, so it still shows where only its central bin is empty.
    visible = (coverage > 0) & captured & (filled | np.roll(filled, 1) | np.roll(filled, -1))
    loops = loops[visible[loops].all(axis=1)]
    return Truth(rates, boundaries[captured[boundaries]], loops, junctions, changes)


def _structure(recipe: Recipe, sites: _Sites, rng: np.random.Generator) -> np.ndarray:
    """Return the log rates without distance decay, coverage and loops."""
    crossed = _crossed_insulation(recipe, sites)
    structure = _domains(recipe, sites, crossed, rng) + _compartments(recipe, rng)
    structure += _stripes(recipe, sites, crossed, rng) + _roughness(recipe, rng)
    # Adjacent bins touch however the chromatin folds, so contrast fades near the diagonal.
    distance = np.arange(recipe.width, dtype=np.float32)
    structure -= structure.mean(axis=0)
    structure *= (distance + 0.3) / (distance + rng.uniform(1, 5))
    structure += _fragment_effects(recipe, rng)
    if recipe.blocks:
        structure += _blocks(recipe, rng)
    if recipe.pixel_noise:
        structure += recipe.pixel_noise * rng.standard_normal(structure.shape, np.float32)
    return structure


def _hold_pairs_once(rates: np.ndarray) -> None:
    """Empty the pixels of a circular band whose bins are nearer the other way round."""
    half = len(rates) // 2
    rates[:, half + 1 :] = 0
    if len(rates) % 2 == 0:
        rates[half:, half:] = 0


def _make_library(
    rates: np.ndarray, recipe: Recipe, loops: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Turn ``rates`` into the library's, at its depth. Return the captured and the filled bins."""
    if recipe.peaks:
        rates *= library.pair_enrichment(recipe, library.draw_peaks(recipe, loops, rng))
    captured, filled = library.draw_captured(recipe, rng), np.ones(recipe.n_bins, bool)
    if recipe.empty_bins:
        filled = rng.random(recipe.n_bins) >= recipe.empty_bins
    if recipe.captured or recipe.empty_bins:
        kept = filled * np.where(captured, 1, library.OFF_TARGET)
        rates *= at_both_ends(recipe, kept.astype(np.float32))
    rates *= recipe.depth / _depth(rates, recipe, captured)
    # Amplicons come last, because one of them can hold more reads than the rest of the map.
    if recipe.amplicons:
        rates *= at_both_ends(recipe, library.draw_amplicons(recipe, rng))
    return captured, filled


def _depth(rates: np.ndarray, recipe: Recipe, captured: np.ndarray) -> float:
    """Return the mean rate of the captured pixels at the reference distance that are not empty."""
    distance = min(REFERENCE_DISTANCE, recipe.width - 1, recipe.n_bins // 2)
    reference = rates[:, distance]
    # A tiny or nearly empty chromosome may have no such pixel, and then other pixels stand in.
    for pixels in (reference[captured & np.roll(captured, -distance)], rates):
        if pixels.any():
            return pixels[pixels > 0].mean()
    return 1.0


def _draw_sites(recipe: Recipe, rng: np.random.Generator) -> _Sites:
    steps = 2 + rng.gamma(1.5, max(recipe.site_spacing - 2, 1) / 1.5, recipe.n_bins)
    position = np.cumsum(steps) - rng.uniform(0, steps[0])
    position = position[position < recipe.n_bins - (0 if recipe.circular else 1)]
    insulation = rng.gamma(1.0, recipe.insulation, len(position))
    rightward, leftward = rng.beta(0.7, 0.7, (2, len(position))) * np.tanh(0.5 + 2 * insulation)
    return _Sites(position, insulation, rightward, leftward)


def _site_track(
    recipe: Recipe, position: np.ndarray, values: np.ndarray, radius: float
) -> np.ndarray:
    """Share each site's value between its two nearest bins, then blur the track."""
    left = position.astype(int)
    share = position - left
    track = np.zeros(recipe.n_bins + recipe.width, np.float32)
    np.add.at(track, left, values * (1 - share))
    np.add.at(track, (left + 1) % recipe.n_bins, values * share)
    return blurred(recipe, track, max(radius, 0.1))


def _crossed_insulation(recipe: Recipe, sites: _Sites) -> np.ndarray:
    """Return the summed insulation of the sites between each pixel's two bins."""
    track = _site_track(recipe, sites.position, sites.insulation, recipe.blur)
    first, second = ends(recipe, np.cumsum(track) - track / 2)
    return second - first


def _smooth_noise(recipe: Recipe, scale: float, rng: np.random.Generator) -> np.ndarray:
    noise = blurred(recipe, rng.standard_normal(recipe.n_bins + recipe.width), scale)
    # A short track is nearly constant, so dividing by its tiny spread would make it huge.
    length = recipe.n_bins if recipe.circular else len(noise)
    spread = noise.std() if length > 4 * scale else length**-0.5
    return (noise / spread).astype(np.float32)


def _segments(recipe: Recipe, edges: np.ndarray) -> np.ndarray:
    """Return a track that numbers the segments between edges. A circle's origin is no edge."""
    segment = np.searchsorted(edges, np.arange(recipe.n_bins + recipe.width))
    if recipe.circular:
        segment[segment == segment[recipe.n_bins]] = segment[0]
    return wrapped(recipe, segment)


def _site_states(recipe: Recipe, position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a track that takes a new standard normal value at each position."""
    segment = _segments(recipe, position)
    states = rng.standard_normal(len(position) + 1, np.float32)[segment]
    return blurred(recipe, states, max(recipe.blur, 0.1))


def _domains(
    recipe: Recipe, sites: _Sites, crossed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Nest domains: weak sites split small ones, and only strong sites split large ones."""
    result = np.zeros_like(crossed)
    for weakest, steepness in ((0.0, 2.0), (0.5, 0.6)):
        states = _site_states(recipe, sites.position[sites.insulation > weakest], rng)
        first, second = ends(recipe, 0.5 * np.exp(0.4 * states))
        result += (first + second) * np.exp(-steepness * crossed) * rng.uniform(0.4, 1.1)
    first, second = ends(recipe, _site_states(recipe, sites.position, rng))
    return recipe.domains * (result + rng.uniform(0, 0.15) * first * second)


def _compartments(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    result = np.zeros((recipe.n_bins, recipe.width), np.float32)
    for scale, weight in ((rng.uniform(1, 3), 1.0), (rng.uniform(0.2, 0.8), 0.35)):
        track = np.tanh(rng.uniform(1, 3) * _smooth_noise(recipe, scale * recipe.site_spacing, rng))
        first, second = ends(recipe, track)
        # One kind of chromatin is also more compact than the other, so its decay differs.
        tilt = rng.normal(0, 0.12) * np.log1p(np.arange(recipe.width, dtype=np.float32) / 8)
        result += weight * (first * second + (first + second) * tilt)
    return recipe.compartments * result


def _fine_compartments(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Return a checkerboard of log factors, whose squares are two to about ten bins wide."""
    edges = np.cumsum(2 + rng.gamma(2, rng.uniform(0.7, 2.5), recipe.n_bins + recipe.width))
    segment = _segments(recipe, edges)
    states = (-1.0) ** np.arange(segment.max() + 1) * rng.uniform(0.6, 1.3, segment.max() + 1)
    first, second = ends(recipe, blurred(recipe, states[segment].astype(np.float32), 0.5))
    distance = np.arange(recipe.width, dtype=np.float32)
    return first * second * (recipe.fine_compartments * distance / (distance + 2))


def _blocks(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Return two levels of flat domains, and a checkerboard that may share their edges."""
    n_bins = recipe.n_bins + recipe.width
    edges = np.cumsum(4 + rng.gamma(2, recipe.site_spacing * rng.uniform(0.2, 1.2), n_bins))
    if recipe.circular:
        # If a domain began at the origin, joining it to the last one would make it unusually long.
        edges -= rng.uniform(0.25, 0.5) * edges[-1]
    result = np.zeros((recipe.n_bins, recipe.width), np.float32)
    for kept in (edges, edges[rng.random(n_bins) < 0.35]):
        domain = _segments(recipe, kept)
        heights = rng.uniform(0, 1) * rng.uniform(0.4, 1.6, n_bins + 1)[domain]
        result += np.equal(*ends(recipe, domain)) * ends(recipe, heights)[0]
    segment = _segments(recipe, edges * rng.choice([1, 1.7]))
    first, second = ends(recipe, rng.choice([-1.0, 1.0], n_bins + 1)[segment])
    return recipe.blocks * (result + rng.uniform(0, 0.45) * first * second)


def _stripes(
    recipe: Recipe, sites: _Sites, crossed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    heights = np.stack([sites.rightward, sites.leftward]) ** 2
    heights *= rng.gamma(2, 1.2 * recipe.loop_radius, heights.shape)
    right, left = (
        _site_track(recipe, sites.position, h, 0.8 * recipe.loop_radius) for h in heights
    )
    distance = np.arange(recipe.width, dtype=np.float32)
    reach = np.exp(-rng.uniform(0.2, 0.8) * crossed) * (distance / (distance + 6))
    return np.log1p(2 * recipe.stripes * (ends(recipe, right)[0] + ends(recipe, left)[1]) * reach)


def _roughness(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Sum products of random tracks, which makes blotches and streaks along rows and columns."""
    result = np.zeros((recipe.n_bins, recipe.width), np.float32)
    terms = 8 if recipe.roughness else 0
    for _ in range(terms):
        across, along = (_smooth_noise(recipe, s, rng) for s in np.exp(rng.uniform(0, 3, 2)))
        result += ends(recipe, across)[0] * ends(recipe, along)[1]
    return recipe.roughness / max(terms, 1) ** 0.5 * result


def _fragment_effects(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Return log factors for off-centre fragments, self-ligation and random ligation."""
    distance = np.arange(recipe.width, dtype=np.float32)
    noise = rng.standard_normal((3, recipe.n_bins + recipe.width), np.float32)
    centre, far, self_ligation = (wrapped(recipe, track) for track in recipe.fragment_noise * noise)
    first, second = ends(recipe, centre)
    result = (first - second) * (np.minimum(distance, 1) / np.maximum(distance, 1))
    first, second = ends(recipe, far)
    result += (first + second) * (0.15 * np.log1p(distance / 4))
    result[:, 0] += 2 * self_ligation[: recipe.n_bins]
    return result


def _coverage(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    n_bins = recipe.n_bins
    log_coverage = 0.8 * rng.standard_normal(n_bins)
    log_coverage += rng.uniform(0.2, 1) * _smooth_noise(recipe, rng.uniform(1, 15), rng)[:n_bins]
    log_coverage -= rng.exponential(3, n_bins) * (rng.random(n_bins) < 0.04)
    coverage = np.exp(recipe.coverage_spread * log_coverage).astype(np.float32)
    for start in np.flatnonzero(rng.random(n_bins) < recipe.gaps / 4):
        coverage[start : start + min(int(rng.pareto(1.2)) + 1, n_bins // 8)] = 0
    return coverage


def _draw_decay(recipe: Recipe, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that gives the rate at any distances, up to a constant."""
    shortest = rng.uniform(0.3, 0.9)
    knee = recipe.site_spacing * rng.uniform(1.5, 4)
    ligation = np.exp(recipe.fragment_noise * rng.standard_normal() * np.array([8, 2, 0]))

    def decay(bins_apart: np.ndarray) -> np.ndarray:
        distance = np.maximum(bins_apart, shortest)
        rate = distance**-recipe.slope * (1 + (distance / knee) ** 2) ** (-recipe.bend / 2)
        return (rate * ligation[np.minimum(bins_apart, 2)]).astype(np.float32)

    return decay


def _draw_foci(recipe: Recipe, sites: _Sites, rng: np.random.Generator) -> list[_Focus]:
    """Draw a loop for some pairs of facing sites."""
    foci, n_sites, partners = [], len(sites.position), round(3 / recipe.insulation)
    widths = np.ones(n_sites)
    if recipe.anchor_spread:
        widths = rng.lognormal(0, recipe.anchor_spread, n_sites)
    position, insulation, leftward = sites.position, sites.insulation, sites.leftward
    longest = recipe.width
    if recipe.circular:
        # The sites are listed for a second lap, so that a loop can span the origin.
        position = np.concatenate([position, position + recipe.n_bins])
        insulation, leftward, widths = (np.tile(one, 2) for one in (insulation, leftward, widths))
        longest = min(longest, recipe.n_bins // 2)
    cumulative = np.cumsum(insulation)
    for left in range(n_sites if recipe.loops else 0):
        for right in range(left + 1, min(left + 1 + partners, len(cumulative))):
            affinity = np.sqrt(sites.rightward[left] * leftward[right])
            chance = recipe.loop_share * affinity * np.exp(cumulative[left] - cumulative[right - 1])
            centre = position[[left, right]]
            span = int(np.diff(np.round(centre))[0])
            if not (SHORTEST_LOOP <= span < longest and rng.random() < chance):
                continue
            if recipe.stray_loops and rng.random() < recipe.stray_loops:
                centre += rng.integers(recipe.n_bins - span) - np.round(centre[0])
            height = rng.lognormal(0, recipe.loop_spread) * (span / 30) ** recipe.loop_growth
            radii = recipe.loop_radius * rng.lognormal(0, 0.2) * widths[[left, right]]
            foci.append(_Focus(centre, recipe.loops * height, radii))
    return foci


def _add_focus(rates: np.ndarray, recipe: Recipe, focus: _Focus) -> None:
    centre, height, radii, halo = focus.centre, focus.height, focus.radii, recipe.loop_halo
    reach = int((8 if halo else 5) * radii.max()) + 1
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    first, second = np.round(centre).astype(int)[:, None] + offsets
    inside = (first <= second) & (second - first < rates.shape[1])
    if not recipe.circular:
        inside &= (first >= 0) & (second < len(rates))
    first, second = first[inside], second[inside]
    squared = ((first - centre[0]) / radii[0]) ** 2 + ((second - centre[1]) / radii[1]) ** 2
    profile = (1 + squared / 3.5) ** -2.5 + halo * np.exp(-squared / 18)
    rates[first % len(rates), second - first] *= 1 + height * profile / (1 + halo)
