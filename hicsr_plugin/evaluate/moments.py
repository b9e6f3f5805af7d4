"""Compare two bands diagonal by diagonal, from sums that add up across chromosomes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin.evaluate.gain import ratio, stratum_means

# Below this relative squared error, the noise of the unseen reads decides the figure.
ERROR_FLOOR = 1e-3
# Chromosomes' depths are compared on diagonals that even short ones have.
DEPTH_DIAGONALS = 20


@dataclass(frozen=True)
class Moments:
    """Per diagonal, the rows ``n``, and the sums of ``a``, ``b``, ``a^2``, ``b^2`` and ``ab``.

    A last row has the variance that counting gives the sum of ``b``.
    """

    sums: np.ndarray

    @classmethod
    def of(cls, a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> "Moments":
        """Sum over the masked pixels."""
        a, b = (np.multiply(band, mask, dtype=float) for band in (a, b))
        products = [np.einsum("id,id->d", x, y) for x, y in ((a, a), (b, b), (a, b))]
        reads = b.sum(axis=0)
        return cls(np.array([mask.sum(axis=0), a.sum(axis=0), reads, *products, reads]))

    @classmethod
    def pooled(cls, parts: "Sequence[Moments]") -> "Moments":
        """Add chromosomes up, with those deeper than the median bin's scaled down to it.

        Errors are squares, so a few mitochondrial bins would otherwise outweigh a genome.
        """
        sums = np.array([part.sums for part in parts])
        bins = sums[:, 0, 0]
        pixels, reads = sums[:, [0, 2], :DEPTH_DIAGONALS].sum(axis=2).T
        depths = (reads + 1) / pixels
        factors = np.minimum(np.median(np.repeat(depths, bins.astype(int))) / depths, 1)
        powers = factors[:, None] ** np.array([0, 1, 1, 2, 2, 2, 2])
        return cls(np.einsum("cr,crd->rd", powers, sums))

    def pearson(self) -> np.ndarray:
        """Return each diagonal's correlation: NaN where ``b`` is flat, and 0 where only ``a`` is.

        An estimate must not gain by leaving the hard diagonals empty.
        """
        n, a, b, aa, bb, ab, _ = self.sums
        spread_a, spread_b = np.maximum(n * aa - a**2, 0), np.maximum(n * bb - b**2, 0)
        correlation = np.nan_to_num(ratio(n * ab - a * b, np.sqrt(spread_a * spread_b)))
        return np.where(spread_b > 0, correlation, np.nan)

    def errors(self) -> np.ndarray:
        """Return, by stratum, the relative squared error of ``a`` against reads ``b`` it never saw.

        Each diagonal of ``a`` is scaled to ``b``, and the reads' Poisson noise is taken off:
        ``mean((b - a)^2 - b) / mean(b)^2``.
        """
        n, a, b, aa, bb, ab, noise = self.sums
        scale = b / np.maximum(a, 1e-30)
        errors = ratio(n * (bb - 2 * scale * ab + scale**2 * aa - noise), b**2)
        return np.maximum(stratum_means(errors), ERROR_FLOOR)
