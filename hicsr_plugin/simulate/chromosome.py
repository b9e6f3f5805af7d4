"""Simulated chromosomes whose true contact rates, domains and loops are known."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hicsr_plugin.core.band import at_second_bin, outer
from hicsr_plugin.simulate.recipe import Recipe

# A map's depth is its mean count this many bins from the diagonal.
REFERENCE_DISTANCE = 10
# No loop is planted between anchors fewer than this many bins apart.
SHORTEST_LOOP = 5


@dataclass(frozen=True)
class Truth:
    """A simulated chromosome: the band of rates, domain boundaries, and loops as bin pairs."""

    rates: np.ndarray
    boundaries: np.ndarray
    loops: np.ndarray


@dataclass(frozen=True)
class _Sites:
    """Positions that insulate, and that hold a loop or stripe to their right or left."""

    position: np.ndarray
    insulation: np.ndarray
    rightward: np.ndarray
    leftward: np.ndarray


def simulate(recipe: Recipe, rng: np.random.Generator) -> Truth:
    """Draw a chromosome's true rates. ``rng.poisson(truth.rates)`` is a map of it."""
    sites = _draw_sites(recipe, rng)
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

    coverage = _coverage(recipe, rng)
    rates = np.exp(structure) * _decay(recipe, rng) * outer(coverage, *structure.shape)
    loops = _plant_loops(rates, recipe, sites, rng)
    reference = rates[:, min(REFERENCE_DISTANCE, recipe.width - 1, recipe.n_bins // 2)]
    rates *= recipe.depth / reference[reference > 0].mean()
    boundaries = np.round(sites.position[sites.insulation * recipe.domains > 0.3]).astype(int)
    return Truth(rates, boundaries, loops[(coverage[loops] > 0).all(axis=1)])


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform, as the settings of random recipes are."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_sites(recipe: Recipe, rng: np.random.Generator) -> _Sites:
    steps = 2 + rng.gamma(1.5, max(recipe.site_spacing - 2, 1) / 1.5, recipe.n_bins)
    position = np.cumsum(steps) - rng.uniform(0, steps[0])
    position = position[position < recipe.n_bins - 1]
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
    np.add.at(track, left + 1, values * share)
    return gaussian_filter1d(track, max(radius, 0.1))


def _ends(recipe: Recipe, track: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a track's values at each pixel's first and second bin."""
    return track[: recipe.n_bins, None], at_second_bin(track, recipe.n_bins, recipe.width)


def _crossed_insulation(recipe: Recipe, sites: _Sites) -> np.ndarray:
    """Return the summed insulation of the sites between each pixel's two bins."""
    track = _site_track(recipe, sites.position, sites.insulation, recipe.blur)
    first, second = _ends(recipe, np.cumsum(track) - track / 2)
    return second - first


def _smooth_noise(recipe: Recipe, scale: float, rng: np.random.Generator) -> np.ndarray:
    noise = gaussian_filter1d(rng.standard_normal(recipe.n_bins + recipe.width), scale)
    # A short track is nearly constant, so dividing by its tiny spread would make it huge.
    spread = noise.std() if len(noise) > 4 * scale else len(noise) ** -0.5
    return (noise / spread).astype(np.float32)


def _site_states(recipe: Recipe, position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a track that takes a new standard normal value at each position."""
    segment = np.searchsorted(position, np.arange(recipe.n_bins + recipe.width))
    states = rng.standard_normal(len(position) + 1, np.float32)[segment]
    return gaussian_filter1d(states, max(recipe.blur, 0.1))


def _domains(
    recipe: Recipe, sites: _Sites, crossed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Nest domains: weak sites split small ones, and only strong sites split large ones."""
    result = np.zeros_like(crossed)
    for weakest, steepness in ((0.0, 2.0), (0.5, 0.6)):
        states = _site_states(recipe, sites.position[sites.insulation > weakest], rng)
        first, second = _ends(recipe, 0.5 * np.exp(0.4 * states))
        result += (first + second) * np.exp(-steepness * crossed) * rng.uniform(0.4, 1.1)
    first, second = _ends(recipe, _site_states(recipe, sites.position, rng))
    return recipe.domains * (result + rng.uniform(0, 0.15) * first * second)


def _compartments(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    result = np.zeros((recipe.n_bins, recipe.width), np.float32)
    for scale, weight in ((rng.uniform(1, 3), 1.0), (rng.uniform(0.2, 0.8), 0.35)):
        track = np.tanh(rng.uniform(1, 3) * _smooth_noise(recipe, scale * recipe.site_spacing, rng))
        first, second = _ends(recipe, track)
        # One kind of chromatin is also more compact than the other, so its decay differs.
        tilt = rng.normal(0, 0.12) * np.log1p(np.arange(recipe.width, dtype=np.float32) / 8)
        result += weight * (first * second + (first + second) * tilt)
    return recipe.compartments * result


def _blocks(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Return two levels of flat domains, and a checkerboard that may share their edges."""
    n_bins = recipe.n_bins + recipe.width
    edges = np.cumsum(4 + rng.gamma(2, recipe.site_spacing * rng.uniform(0.2, 1.2), n_bins))
    result = np.zeros((recipe.n_bins, recipe.width), np.float32)
    for kept in (edges, edges[rng.random(n_bins) < 0.35]):
        domain = np.searchsorted(kept, np.arange(n_bins))
        heights = rng.uniform(0, 1) * rng.uniform(0.4, 1.6, n_bins + 1)[domain]
        result += np.equal(*_ends(recipe, domain)) * _ends(recipe, heights)[0]
    segment = np.searchsorted(edges * rng.choice([1, 1.7]), np.arange(n_bins))
    first, second = _ends(recipe, rng.choice([-1.0, 1.0], n_bins + 1)[segment])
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
    return np.log1p(2 * recipe.stripes * (_ends(recipe, right)[0] + _ends(recipe, left)[1]) * reach)


def _roughness(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Sum products of random tracks, which makes blotches and streaks along rows and columns."""
    result = np.zeros((recipe.n_bins, recipe.width), np.float32)
    terms = 8 if recipe.roughness else 0
    for _ in range(terms):
        across, along = (_smooth_noise(recipe, s, rng) for s in np.exp(rng.uniform(0, 3, 2)))
        result += _ends(recipe, across)[0] * _ends(recipe, along)[1]
    return recipe.roughness / max(terms, 1) ** 0.5 * result


def _fragment_effects(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Return log factors for off-centre fragments, self-ligation and random ligation."""
    distance = np.arange(recipe.width, dtype=np.float32)
    noise = rng.standard_normal((3, recipe.n_bins + recipe.width), np.float32)
    centre, far, self_ligation = recipe.fragment_noise * noise
    first, second = _ends(recipe, centre)
    result = (first - second) * (np.minimum(distance, 1) / np.maximum(distance, 1))
    first, second = _ends(recipe, far)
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


def _decay(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    distance = np.maximum(np.arange(recipe.width), rng.uniform(0.3, 0.9))
    knee = recipe.site_spacing * rng.uniform(1.5, 4)
    decay = distance**-recipe.slope * (1 + (distance / knee) ** 2) ** (-recipe.bend / 2)
    decay[:2] *= np.exp(recipe.fragment_noise * rng.standard_normal() * np.array([8, 2]))
    return decay.astype(np.float32)


def _plant_loops(
    rates: np.ndarray, recipe: Recipe, sites: _Sites, rng: np.random.Generator
) -> np.ndarray:
    """Multiply a focus into ``rates`` for some pairs of facing sites, and return their bins."""
    loops = []
    cumulative, partners = np.cumsum(sites.insulation), round(3 / recipe.insulation)
    widths = np.ones(len(cumulative))
    if recipe.anchor_spread:
        widths = rng.lognormal(0, recipe.anchor_spread, len(cumulative))
    for left in range(len(cumulative) if recipe.loops else 0):
        for right in range(left + 1, min(left + 1 + partners, len(cumulative))):
            affinity = np.sqrt(sites.rightward[left] * sites.leftward[right])
            chance = recipe.loop_share * affinity * np.exp(cumulative[left] - cumulative[right - 1])
            centre = sites.position[[left, right]]
            span = int(np.diff(np.round(centre))[0])
            if not (SHORTEST_LOOP <= span < recipe.width and rng.random() < chance):
                continue
            if recipe.stray_loops and rng.random() < recipe.stray_loops:
                centre += rng.integers(recipe.n_bins - span) - np.round(centre[0])
            height = rng.lognormal(0, recipe.loop_spread) * (span / 30) ** recipe.loop_growth
            radii = recipe.loop_radius * rng.lognormal(0, 0.2) * widths[[left, right]]
            _add_focus(rates, centre, recipe.loops * height, radii, recipe.loop_halo)
            loops.append(np.round(centre))
    return np.array(loops, int).reshape(-1, 2)


def _add_focus(
    rates: np.ndarray, centre: np.ndarray, height: float, radii: np.ndarray, halo: float
) -> None:
    reach = int((8 if halo else 5) * radii.max()) + 1
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    first, second = np.round(centre).astype(int)[:, None] + offsets
    inside = (first >= 0) & (first <= second) & (second < len(rates))
    inside &= second - first < rates.shape[1]
    first, second = first[inside], second[inside]
    squared = ((first - centre[0]) / radii[0]) ** 2 + ((second - centre[1]) / radii[1]) ** 2
    profile = (1 + squared / 3.5) ** -2.5 + halo * np.exp(-squared / 18)
    rates[first, second - first] *= 1 + height * profile / (1 + halo)
