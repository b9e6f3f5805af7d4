"""The steps of loop calling on bands: fit a sample of the map, then scan every stretch."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from hicsr_plugin.call import shapes
from hicsr_plugin.call.background import REACH, Landscape
from hicsr_plugin.call.dispersion import Dispersion, fit_dispersion
from hicsr_plugin.call.foci import SEPARATION, find_foci
from hicsr_plugin.call.mixture import (
    SIGNAL,
    Lattice,
    Parameters,
    draw_parameters,
    label_probabilities,
)

SHORTEST_LOOP = 5
# Labels are sampled a little past the distances tested, so that a focus there is whole.
LATTICE_MARGIN = 2
EXTRA_DIAGONALS = 2 * REACH + LATTICE_MARGIN
# Rows for the background, and as many again over which a cut's effect on labels dies away.
HALO = 2 * REACH + SEPARATION
FIT_BURN_IN, FIT_DRAWS = 50, 100
LABEL_BURN_IN, LABEL_SWEEPS = 30, 50
LEAST_PROBABILITY = 0.15
# Unbounded, the signal would fit a few bright artefacts, and leave every loop as noise.
STRONGEST_SIGNAL = 2.0


@dataclass(frozen=True)
class Fit:
    """What is estimated once for a whole map."""

    dispersion: Dispersion
    draws: tuple[Parameters, ...]

    @property
    def parameters(self) -> Parameters:
        """The posterior means."""
        rates = np.mean([draw.rates for draw in self.draws], axis=0)
        tau = np.mean([draw.tau for draw in self.draws])
        return replace(self.draws[0], rates=tuple(rates.tolist()), tau=float(tau))


@dataclass(frozen=True)
class Scan:
    """The results for a stretch's own rows: foci, pixels' probabilities, and bins searched."""

    foci: np.ndarray
    probability: np.ndarray
    n_bins: int


def random_key(seed: int, name: str) -> int:
    """Derive the sampler's 64-bit key for one named use of a seed."""
    return int.from_bytes(hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8).digest())


def sample_dispersion(sample: Sequence[Landscape]) -> Dispersion:
    """Measure the dispersion of the pixels that are searched for loops."""
    return fit_dispersion((land, _tested(land)) for land in sample)


def fit_sample(sample: Sequence[Landscape], seed: int) -> Fit:
    """Fit the dispersion and the mixture to stretches that each have a `HALO` at both ends."""
    dispersion = sample_dispersion(sample)
    lattices = [_lattice(land, dispersion) for land in sample]
    # One row of each halo is kept and emptied, to part the stretches.
    for lattice in lattices:
        lattice.background[-HALO] = 0
    joined = Lattice(
        np.concatenate([lattice.counts[HALO : 1 - HALO] for lattice in lattices]),
        np.concatenate([lattice.background[HALO : 1 - HALO] for lattice in lattices]),
    )
    chain = draw_parameters(joined, Parameters(), random_key(seed, "fit"), STRONGEST_SIGNAL)
    return Fit(dispersion, tuple(islice(chain, FIT_BURN_IN, FIT_BURN_IN + FIT_DRAWS)))


def propose(land: Landscape, fit: Fit, key: int, start: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a stretch's probabilities of signal, and the foci in its own rows.

    Those rows begin at bin ``start`` of the chromosome, after a `HALO`.
    """
    lattice = _lattice(land, fit.dispersion)
    probability = np.zeros(land.counts.shape, np.float32)
    probability[:, : lattice.counts.shape[1]] = label_probabilities(
        lattice, fit.parameters, LABEL_BURN_IN, LABEL_SWEEPS, key, start - HALO
    )[..., SIGNAL]
    eligible = _between(land, 0) & (probability >= LEAST_PROBABILITY)
    # Beside diagonals that the file lacks, a focus cannot be told from the rise toward them.
    eligible &= np.roll(land.expected.any(axis=0), SEPARATION + 1)
    foci = find_foci(land, eligible, fit.dispersion)
    return probability, foci[(foci["bin"] >= HALO) & (foci["bin"] < len(probability) - HALO)]


def scan(land: Landscape, fit: Fit, key: int, start: int) -> Scan:
    """Propose a stretch's foci, and weigh each one's shape."""
    probability, foci = propose(land, fit, key, start)
    foci["log_odds"] = shapes.log_odds(shapes.describe(land, foci, fit.dispersion))
    foci["bin"] += start - HALO
    tested = _tested(land)
    return Scan(foci, (probability * tested)[HALO:-HALO], int(tested.any(axis=1).sum()))


def _between(land: Landscape, margin: int) -> np.ndarray:
    """Mask the covered pixels at a loop's distances, widened by a margin."""
    distance = np.arange(land.counts.shape[1])
    inside = (distance >= SHORTEST_LOOP - margin) & (
        distance < len(distance) - EXTRA_DIAGONALS + margin
    )
    return inside & (land.surround > 0)


def _tested(land: Landscape) -> np.ndarray:
    mask = _between(land, 0)
    mask[:HALO] = mask[-HALO:] = False
    return mask


def _lattice(land: Landscape, dispersion: Dispersion) -> Lattice:
    """Divide counts and backgrounds by the dispersion, which gives them Poisson's variance."""
    columns = np.s_[:, : land.counts.shape[1] - EXTRA_DIAGONALS + LATTICE_MARGIN]
    scale = _between(land, LATTICE_MARGIN)[columns] / dispersion.at(land.background[columns])
    return Lattice(land.counts[columns] * scale, land.background[columns] * scale)
