"""The settings of a simulated chromosome."""

from dataclasses import dataclass

from hicsr_plugin.core.errors import InputError, require_between

MOST_PIXELS = 100_000_000
# How error messages name the settings whose field names would not be clear to a user.
WORDS = {
    "n_bins": "the number of bins",
    "site_spacing": "the domain size (site spacing)",
    "pixel_noise": "overdispersion (pixel noise)",
}
LIMITS = {
    "n_bins": (3, 1e7),
    "width": (2, 1e4),
    "depth": (1e-4, 1e5),
    "slope": (0, 2),
    "bend": (-1, 2),
    "site_spacing": (3, 1000),
    "insulation": (0.05, 2),
    "loops": (0, 100),
    "loop_spread": (0, 1.5),
    "loop_growth": (0, 1),
    "anchor_spread": (0, 1),
    "stray_loops": (0, 1),
    "blocks": (0, 2),
    "loop_radius": (0.1, 20),
    "domains": (0, 3),
    "compartments": (0, 2),
    "roughness": (0, 1),
    "pixel_noise": (0, 1),
    "coverage_spread": (0, 1.5),
    "fragment_noise": (0, 0.5),
    "gaps": (0, 0.5),
}


@dataclass(frozen=True)
class Recipe:
    """What a simulated chromosome holds. Lengths are in bins; a strength of 0 omits a feature.

    The defaults resemble a shallow mammalian map at 10 kb.
    """

    n_bins: int = 1000
    width: int = 256
    depth: float = 8.0
    """Mean reads in a pixel ten bins from the diagonal."""
    slope: float = 0.9
    """The exponent of the distance decay."""
    bend: float = 0.4
    """How much that exponent grows beyond the size of domains."""
    site_spacing: float = 18.0
    """Mean distance between the sites that bound domains and anchor loops and stripes."""
    insulation: float = 0.5
    """A site's mean insulation. Where it is low, domains and loops span many sites."""
    domains: float = 1.0
    blur: float = 0.7
    """Standard deviation of a domain's edge."""
    loops: float = 2.5
    """Median height of a loop over its background, as a multiple of that background."""
    loop_share: float = 0.7
    """Chance of a loop between two strong neighbouring sites."""
    loop_radius: float = 1.0
    loop_spread: float = 0.4
    """Standard deviation of a loop's log height."""
    loop_growth: float = 0.3
    """The exponent with which height grows with a loop's length."""
    loop_halo: float = 0.0
    """Height of a glow three times as wide as the loop, as a share of the loop's own."""
    anchor_spread: float = 0.0
    """Standard deviation of an anchor's log width, which makes its loops elongated."""
    stray_loops: float = 0.0
    """Share of loops that lie anywhere, and not between sites."""
    stripes: float = 0.4
    compartments: float = 0.4
    blocks: float = 0.0
    """Strength of further domains and compartments that are flat, with sharp edges and no loops."""
    roughness: float = 0.0
    """Standard deviation of the log rate, in blotches and streaks of several sizes."""
    pixel_noise: float = 0.0
    """Standard deviation of the log rate, pixel by pixel: variation beyond Poisson."""
    coverage_spread: float = 0.25
    fragment_noise: float = 0.0
    """How much a bin's coverage varies with distance, as it does where fragments are long."""
    gaps: float = 0.01
    """Share of bins that hold no reads."""

    def __post_init__(self) -> None:
        """Refuse settings that describe no map, or one too large to hold."""
        for name, value in vars(self).items():
            words = WORDS.get(name, name.replace("_", " "))
            require_between(words, value, *LIMITS.get(name, (0, 10)))
        if self.n_bins * self.width > MOST_PIXELS:
            raise InputError(f"bins times width may be at most {MOST_PIXELS:,} for a chromosome")
