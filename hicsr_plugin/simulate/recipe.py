"""The settings of a simulated chromosome, and of a condition that changes it."""

from dataclasses import dataclass

from hicsr_plugin.core.errors import InputError, require_between

MOST_PIXELS = 100_000_000
# How error messages name the settings whose field names would not be clear to a user.
WORDS = {
    "n_bins": "the number of bins",
    "site_spacing": "the domain size (site spacing)",
    "pixel_noise": "overdispersion (pixel noise)",
    "captured": "the captured share",
    "cells": "the number of cells",
}
LIMITS = {
    "n_bins": (3, 1e7),
    "width": (2, 1e4),
    "depth": (1e-6, 1e5),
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
    "peaks": (0, 0.5),
    "peak_height": (1, 1000),
    "peak_width": (0, 20),
    "peak_additivity": (0, 1),
    "captured": (0, 1),
    "amplicons": (0, 50),
    "amplification": (1, 100),
    "deletions": (0, 25),
    "inversions": (0, 25),
    "duplications": (0, 25),
    "misjoins": (0, 25),
    "rearranged_share": (0.01, 1),
    "fine_compartments": (0, 2),
    "empty_bins": (0, 0.9),
    "circular": (0, 1),
    "duplicates": (0, 100),
    "cells": (0, 1e6),
    "count_factor": (1, 1e4),
    "changed_loops": (0, 1),
    "changed_boundaries": (0, 1),
    "changed_domains": (0, 1),
    "loop_fold": (1, 100),
    "domain_fold": (1, 10),
    "loop_scale": (0.001, 100),
    "copy_changes": (0, 25),
    "replicate_spread": (0, 1),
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
    peaks: float = 0.0
    """Share of bins that are the summit of a HiChIP or PLAC-seq peak, or a capture bait."""
    peak_height: float = 10.0
    """Median enrichment of a summit."""
    peak_width: float = 0.7
    """Standard deviation of a peak's profile; 0 for baits of a single bin."""
    peak_additivity: float = 1.0
    """At 1 the enrichments of a pixel's two ends add, and at 0 they multiply."""
    captured: float = 0.0
    """Share of the chromosome that is one captured region. ``depth`` is then that region's."""
    amplicons: float = 0.0
    """Amplified regions in 1,000 bins. ``depth`` is that of the map without them."""
    amplification: float = 5.0
    """Median fold of an amplicon's coverage, which applies to each end of a pixel."""
    deletions: float = 0.0
    """Deletions in 1,000 bins. The next three are counted in the same way."""
    inversions: float = 0.0
    duplications: float = 0.0
    """Tandem duplications."""
    misjoins: float = 0.0
    """Places where the reference has two neighbouring pieces in the wrong order."""
    rearranged_share: float = 1.0
    """Share of the chromosome's copies that are rearranged: 1 for both, 0.5 for one."""
    fine_compartments: float = 0.0
    """Strength of a checkerboard whose squares are a few bins wide."""
    empty_bins: float = 0.0
    """Share of single bins that are empty, as they are where bins are near the fragments' size."""
    circular: bool = False
    """Whether the last bin is the neighbour of the first."""
    duplicates: float = 0.0
    """Mean extra copies of each read. ``depth`` includes the copies."""
    cells: int = 0
    """The number of single cells that the reads come from; 0 for a bulk library."""
    count_factor: int = 1
    """A whole number that every count is multiplied by, after ``depth`` is reached."""

    @property
    def has_rearrangements(self) -> bool:
        """Whether the recipe asks for any deletion, inversion, duplication or misjoin."""
        return any((self.deletions, self.inversions, self.duplications, self.misjoins))

    def __post_init__(self) -> None:
        """Refuse settings that describe no map, or one too large to hold."""
        _require_limits(self)
        if self.n_bins * self.width > MOST_PIXELS:
            raise InputError(f"bins times width may be at most {MOST_PIXELS:,} for a chromosome")


@dataclass(frozen=True)
class Condition:
    """What a treatment changes, and how its replicates vary. By default it is the control."""

    changed_loops: float = 0.0
    """Share of loops whose height is multiplied or divided by about ``loop_fold``."""
    loop_fold: float = 4.0
    loop_scale: float = 1.0
    """What every loop's height is multiplied by: well below 1 for a loss of cohesin."""
    changed_boundaries: float = 0.0
    """Share of boundaries across which contacts change by about ``domain_fold``."""
    changed_domains: float = 0.0
    """Share of domains within which contacts change by about ``domain_fold``, loops and all."""
    domain_fold: float = 1.8
    copy_changes: float = 0.0
    """Segments in 1,000 bins that have from half to three times the usual copies."""
    replicate_spread: float = 0.0
    """Standard deviation of a loop's log height between replicates. Boundaries, coverage and the
    decay then vary too."""

    @property
    def has_changes(self) -> bool:
        """Whether this differs from the control."""
        shares = self.changed_loops, self.changed_boundaries, self.changed_domains
        return any((*shares, self.copy_changes, self.loop_scale != 1))

    def __post_init__(self) -> None:
        """Refuse settings outside their limits."""
        _require_limits(self)


def _require_limits(settings: Recipe | Condition) -> None:
    for name, value in vars(settings).items():
        words = WORDS.get(name, name.replace("_", " "))
        require_between(words, value, *LIMITS.get(name, (0, 10)))
        if name in ("cells", "count_factor") and value != int(value):
            raise InputError(f"{words} must be a whole number, not {value}")
