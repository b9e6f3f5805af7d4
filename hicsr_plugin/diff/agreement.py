"""How alike the maps are at the loops and boundaries, which shows a swapped sample."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from hicsr_plugin.diff.counts import Counts
from hicsr_plugin.diff.loops import USUAL_CHANGE
from hicsr_plugin.diff.samples import SIDES, Design

# A map looks swapped if it is nearer to the other side by this many standard errors, and its mean
# squared difference from that side is at most this share of that from its own.
SWAPPED_Z, SWAPPED_SHARE = 4, 0.5
# Its root mean square log difference from its own side must be at least this, too.
SWAPPED_DIFFERENCE = 0.07
FEWEST_PLACES = 20


class Agreement:
    """The squared differences in log strength between maps, less what counting noise explains.

    A correlation would mostly show which maps are deep. This does not depend on depth.
    """

    def __init__(self, parts: Sequence[Counts], design: Design) -> None:
        """Take the counts of the loops and of the boundaries."""
        self._design = design
        self._reads, background, self._copies, around = (
            np.hstack([getattr(one, name) for one in parts])
            for name in ("centre", "background", "copies", "around")
        )
        # The background's own noise is allowed for as a further dispersion of the centre's count.
        self._copies = self._copies * (1 + self._reads.sum(axis=0) / (around.sum(axis=0) + 1))
        self._background = background

    def differences(self) -> np.ndarray:
        """Return the root mean square log2 fold between each pair of maps."""
        squares = np.zeros((len(self._reads),) * 2)
        for one, other in combinations(range(len(squares)), 2):
            squares[one, other] = squares[other, one] = self._terms(one, other).sum()
        return np.sqrt(squares.clip(0)) / np.log(2)

    def warnings(self, names: Sequence[str]) -> Iterator[str]:
        """Name the maps that are copies of each other, and those that fit the other side."""
        if self._reads.shape[1] < FEWEST_PLACES:
            return
        for one, other in combinations(range(len(names)), 2):
            if np.array_equal(self._reads[one], self._reads[other]):
                yield (
                    f"{names[one]} and {names[other]} hold the same reads, so they are not the "
                    "separate libraries that the test takes them for"
                )
        sides = self._design.by_map(np.arange(2))
        for one, side in enumerate(sides):
            own = [k for k in np.flatnonzero(sides == side).tolist() if k != one]
            # The maps of a pair share their batch, so they may well be alike.
            partner = (one + self._design.n_target) % len(sides) if self._design.paired else None
            across = [k for k in np.flatnonzero(sides != side).tolist() if k != partner]
            if not own:
                continue
            near, far = (np.mean([self._terms(one, k) for k in ks], axis=0) for ks in (across, own))
            error = (far - near).std() * np.sqrt(len(far))
            least = max(SWAPPED_Z * error, (1 - SWAPPED_SHARE) * far.sum(), SWAPPED_DIFFERENCE**2)
            if far.sum() - max(near.sum(), 0) > least:
                yield (
                    f"{names[one]} is given as {SIDES[side]}, but is more like the "
                    f"{SIDES[1 - side]}; check that no samples were swapped"
                )

    def _terms(self, one: int, other: int) -> np.ndarray:
        """Return each place's part of the weighted mean squared difference of two maps."""
        copies = self._copies[[one, other]]
        reads, background = (
            self._reads[[one, other]] / copies,
            self._background[[one, other]] / copies,
        )
        shares = background / background.sum(axis=0)
        variance = reads.sum(axis=0) * shares.prod(axis=0)
        # Given their sum, the square of this error has the mean `variance + (variance * fold)^2`.
        error = reads[0] - reads.sum(axis=0) * shares[0]
        weights = (variance + 1 / USUAL_CHANGE**2) ** -2
        return weights * (error**2 - variance) / (weights @ variance**2 + 1e-12)
