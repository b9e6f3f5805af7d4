"""Published measures of how alike two maps are: hicGAN's for tiles, and HiCRep's SCC."""

import numpy as np

from hicsr_plugin.evaluate.gain import ratio
from hicsr_plugin.evaluate.moments import Moments
from hicsr_plugin.maps.band import crop, outer, smooth

# HiCRep's authors smooth over 20 bins each way at 10 kb, and over fewer as bins grow.
SCC_REACH_BP, SCC_MOST_BINS = 200_000, 20


def tile_scores(tiles: np.ndarray, deep: np.ndarray) -> dict[str, np.ndarray]:
    """Return each tile's MSE, PSNR and SSIM, with the deep tile's range as the range of values.

    ``PSNR = 20 log10(range / sqrt(MSE))``. SSIM is taken over the whole tile, with
    ``C1 = (0.01 range)^2`` and ``C2 = (0.02 range)^2``.
    """
    a, b = (part.reshape(-1, part.shape[1] * part.shape[2]).astype(float) for part in (tiles, deep))
    span, mse = np.ptp(b, axis=1), ((a - b) ** 2).mean(axis=1)
    mean_a, mean_b = a.mean(axis=1), b.mean(axis=1)
    covariance = (a * b).mean(axis=1) - mean_a * mean_b
    c1, c2 = (0.01 * span) ** 2, (0.02 * span) ** 2
    ssim = ratio(
        (2 * mean_a * mean_b + c1) * (2 * covariance + c2),
        (mean_a**2 + mean_b**2 + c1) * (a.var(axis=1) + b.var(axis=1) + c2),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return {"mse": mse, "psnr": 20 * np.log10(span / np.sqrt(mse)), "ssim": ssim}


def scc_smoothed(band: np.ndarray, bin_size: int) -> np.ndarray:
    """Apply HiCRep's mean filter to a chromosome, leaving out the main diagonal."""
    reach = min(round(SCC_REACH_BP / bin_size), SCC_MOST_BINS)
    kernel = np.ones(2 * reach + 1)
    sums = smooth(band * (np.arange(band.shape[1]) > 0), kernel)
    # A window that runs off the chromosome is averaged over the part that lies on it.
    inside = np.convolve(np.ones(len(band)), kernel)[reach : reach + len(band)]
    areas = outer(inside, *band.shape)
    return crop(sums / np.maximum(areas, 1), 0, len(band))


def scc(a: np.ndarray, b: np.ndarray) -> float:
    """Return the stratum-adjusted correlation (Yang et al. 2017) of two smoothed bands.

    Each diagonal's correlation, over the ``n`` pixels that are not zero in both, is weighted by
    ``n`` times the variance of ranks scaled to 1, which is ``(n + 1) / 12``.
    """
    moments = Moments.of(a, b, (a > 0) | (b > 0))
    correlation, n = moments.pearson()[1:], moments.sums[0, 1:]
    known = np.isfinite(correlation) & (n > 2)
    return float(np.average(correlation[known], weights=n[known] + 1)) if known.any() else np.nan
