"""The pixels that parameters are fitted to, with their covariates standardised."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.mixture.model import Lattice

# Lattices are joined into blocks of about this many pixels, which fit a processor's cache.
BLOCK_PIXELS = 8000
# Below these, a covariate counts as constant, and the standardised covariates as collinear.
LEAST_RELATIVE_SD, LEAST_EIGENVALUE = 1e-5, 1e-4
NEWTON_STEPS = 50
# A map has patches if the z score of its residuals' spatial autocorrelation is above this.
PATCHY_Z = 4.0


@dataclass(frozen=True)
class Sample:
    """Blocks of pixels whose covariates have mean 0 and standard deviation 1."""

    blocks: list[Lattice]
    names: tuple[str, ...]
    """The name of each coefficient, the intercept first."""
    to_raw: np.ndarray
    """``beta @ to_raw`` gives coefficients on the covariates as they were."""
    counts: np.ndarray
    pooled: np.ndarray
    """The coefficients of one Poisson regression for all pixels."""
    residual_sd: float
    """The standard deviation of the log rate around that regression, roughly."""
    is_patchy: bool
    """Whether neighbours clearly depart from that regression in the same direction."""

    @classmethod
    def of(cls, lattices: Sequence[Lattice], covariates: Sequence[str]) -> "Sample":
        """Gather lattices, or raise `InputError` if a covariate is constant or collinear."""
        whole = Lattice.joined(lattices)
        counts, baseline, design = (
            v[..., whole.present].astype(float) for v in vars(whole).values()
        )
        to_raw = standardiser(design, covariates)
        design = to_raw @ design
        pooled = poisson_regression(counts, baseline, design)
        residuals = np.log((counts + 1) / (baseline * np.exp(pooled @ design) + 1))
        blocks = [
            replace(block, design=np.tensordot(to_raw, block.design, 1).astype(block.counts.dtype))
            for block in _joined_into_blocks(lattices)
        ]
        names, is_patchy = ("intercept", *covariates), _autocorrelation_z(blocks, pooled) > PATCHY_Z
        return cls(blocks, names, to_raw, counts, pooled, residuals.std(), is_patchy)


def standardiser(design: np.ndarray, covariates: Sequence[str]) -> np.ndarray:
    """Return the matrix that centres and scales the rows of ``[term, pixel]`` after the first."""
    centre, spread = design[1:].mean(axis=1), design[1:].std(axis=1)
    for name, value in zip(covariates, spread / (np.abs(centre) + 1e-30), strict=True):
        if value < LEAST_RELATIVE_SD:
            raise InputError(f"{name} has one value all over the part searched; leave it out")
    matrix = np.diag(np.r_[1, 1 / spread])
    matrix[1:, 0] = -centre / spread
    scaled = matrix @ design
    sizes, axes = np.linalg.eigh(scaled @ scaled.T / scaled.shape[1])
    if sizes[0] < LEAST_EIGENVALUE:
        alike = [
            name for name, part in zip(covariates, axes[1:, 0], strict=True) if abs(part) > 0.2
        ]
        raise InputError(f"{' and '.join(alike)} say the same in the part searched; leave one out")
    return matrix


def poisson_regression(counts: np.ndarray, baseline: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Fit ``counts ~ Poisson(baseline * exp(beta @ design))`` by Newton's method."""
    beta = np.zeros(len(design))
    beta[0] = np.log((counts.sum() + 1e-3) / baseline.sum())
    for _ in range(NEWTON_STEPS):
        mean = baseline * np.exp(beta @ design)
        curvature = (design * mean) @ design.T + 1e-3 * np.eye(len(beta))
        step = np.linalg.solve(curvature, design @ (counts - mean))
        beta += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-6:
            break
    return beta


def _autocorrelation_z(blocks: Sequence[Lattice], beta: np.ndarray) -> float:
    """Return the z score of the summed products of neighbours' residuals."""
    pairs = []
    for block in blocks:
        mean = block.baseline * np.exp(np.tensordot(beta, block.design, 1))
        residual = (block.counts - mean) / (mean + 3)
        pairs += [residual[:-1] * residual[1:], residual[:-1, 1:] * residual[1:, :-1]]
    products = np.concatenate(pairs, axis=None)
    return float(products.sum() / (np.linalg.norm(products) + 1e-30))


def _joined_into_blocks(lattices: Sequence[Lattice]) -> list[Lattice]:
    """Join lattices with similar numbers of diagonals, so that they need little padding."""
    groups: list[list[Lattice]] = [[]]
    for lattice in sorted(lattices, key=lambda lattice: len(lattice.counts)):
        if sum(part.counts.size for part in groups[-1]) >= BLOCK_PIXELS:
            groups.append([])
        groups[-1].append(lattice)
    return [Lattice.joined(group) for group in groups]
