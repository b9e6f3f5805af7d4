"""Score maps against a deep one: gain, correlations, and hicGAN's figures for tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hicsr_plugin.core.band import crop, entries, gaussian, outer, smooth
from hicsr_plugin.core.gain import gain, ratio, stratum_means
from hicsr_plugin.core.tiles import TILE, TILE_REACH, Scale, normalise, tile_corners, tiles_at

RAW, GAUSSIAN, DEEP = "raw", "Gaussian", "deep"
# The farthest tile's corner, and the mean filter, reach this far past the last diagonal scored.
WIDTH = TILE_REACH + TILE + 1
# The spread of counts is given as these percentiles, at these distances in bins.
QUANTILES = (5, 25, 50, 75, 95)
COUNT_DISTANCES = (2, 5, 10, 20, 50, 100, 150, 200)

# Below this relative squared error, the noise of the unseen reads decides the figure.
ERROR_FLOOR = 1e-3
# Chromosomes' depths are compared on diagonals that even short ones have.
DEPTH_DIAGONALS = 20

# HiCRep's authors smooth over 20 bins each way at 10 kb, and over fewer as bins grow.
SCC_REACH_BP, SCC_MOST_BINS = 200_000, 20


def gaussian_baseline(raw: np.ndarray) -> np.ndarray:
    """Return the hicGAN paper's baseline: the raw map under a Gaussian filter of one bin."""
    return crop(gaussian(raw, 1), 0, len(raw))


def covered_bins(band: np.ndarray) -> np.ndarray:
    """Mask the bins that hold reads."""
    rows, distances, _ = entries(band)
    covered = np.zeros(len(band), bool)
    covered[rows] = covered[rows + distances] = True
    return covered


@dataclass(frozen=True)
class Moments:
    """Per diagonal, the rows ``n``, and the sums of ``a``, ``b``, ``a^2``, ``b^2`` and ``ab``.

    ``a`` is an estimate and ``b`` the deep map. A last row holds the Poisson variance of the sum
    of ``b``, which equals that sum until `pooled` rescales it.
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
        """Add chromosomes up, scaling any that is deeper than the median bin down to that depth.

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


@dataclass(frozen=True)
class MapScores:
    """One map's figures on one chromosome. ``counts`` are its pixels at `COUNT_DISTANCES`."""

    moments: Moments
    scc: float
    tiles: pd.DataFrame
    counts: np.ndarray


@dataclass(frozen=True)
class ChromosomeScores:
    """The figures of each map, one of which is `RAW`, on the bins that the deep map covers."""

    name: str
    n_covered: int
    deep_counts: np.ndarray
    maps: dict[str, MapScores]


def score_chromosome(
    name: str, deep: np.ndarray, bands: Mapping[str, np.ndarray], scale: Scale, bin_size: int
) -> ChromosomeScores:
    """Score one chromosome's bands, each `WIDTH` wide, after scaling them to the deep total."""
    near, covered = np.s_[:, : TILE_REACH + 1], covered_bins(deep)
    mask = outer(covered, len(deep), TILE_REACH + 1)
    corners = tile_corners(len(deep) // TILE, TILE_REACH // TILE)
    deep_tiles = tiles_at(deep, corners)
    used = deep_tiles.any(axis=(1, 2))
    corners, deep_tiles = corners[used], normalise(deep_tiles[used], scale)
    total, sampled = deep.sum(dtype=float), np.s_[:, COUNT_DISTANCES]
    deep_smoothed = scc_smoothed(deep, bin_size)[near]
    maps = {}
    for label, band in bands.items():
        band = band * np.float32(total / max(band.sum(dtype=float), 1e-9))
        tiles = tile_scores(normalise(tiles_at(band, corners), scale), deep_tiles)
        maps[label] = MapScores(
            Moments.of(band[near], deep[near], mask),
            scc(scc_smoothed(band, bin_size)[near], deep_smoothed),
            pd.DataFrame({"map": label, "bins": np.diff(corners)[:, 0], **tiles}),
            np.where(mask[sampled], band[sampled], np.nan),
        )
    deep_counts = np.where(mask[sampled], deep[sampled], np.nan)
    return ChromosomeScores(name, int(covered.sum()), deep_counts, maps)


def summary_table(chromosomes: Sequence[ChromosomeScores]) -> pd.DataFrame:
    """Return a row of figures for each map."""
    pooled, rows = _pooled_moments(chromosomes), {}
    for label, moments in pooled.items():
        sccs, weights = np.array([(one.maps[label].scc, one.n_covered) for one in chromosomes]).T
        known = np.isfinite(sccs)
        rows[label] = {
            "gain": gain(pooled[RAW].errors(), moments.errors()),
            "pearson": pd.Series(moments.pearson()[2:]).mean(),
            "scc": np.average(sccs[known], weights=weights[known]) if known.any() else np.nan,
        }
    tiles = _all_tiles(chromosomes).drop(columns="bins").groupby("map").mean()
    return pd.DataFrame.from_dict(rows, orient="index").join(tiles).rename_axis("map")


def distance_table(chromosomes: Sequence[ChromosomeScores], bin_size: int) -> pd.DataFrame:
    """Return the figures by distance, as rows of map, figure, distance in bp and value."""
    means = _all_tiles(chromosomes).groupby(["map", "bins"], sort=False).mean().reset_index()
    parts = [means.melt(["map", "bins"], var_name="figure")]
    counts = {DEEP: [one.deep_counts for one in chromosomes]}
    for label, moments in _pooled_moments(chromosomes).items():
        value = moments.pearson()
        columns = {"map": label, "bins": range(len(value)), "figure": "pearson", "value": value}
        parts.append(pd.DataFrame(columns))
        counts[label] = [one.maps[label].counts for one in chromosomes]
    for label, pixels in counts.items():
        table = pd.DataFrame(np.concatenate(pixels), columns=pd.Index(COUNT_DISTANCES, name="bins"))
        quantiles = table.quantile(np.array(QUANTILES) / 100)
        quantiles["figure"] = [f"count_q{share}" for share in QUANTILES]
        parts.append(quantiles.melt("figure").assign(map=label))
    result = pd.concat([part.dropna() for part in parts if part["value"].notna().any()])
    result["distance"] = result.pop("bins").astype(int) * bin_size
    return result[["map", "figure", "distance", "value"]].reset_index(drop=True)


def chromosome_table(chromosomes: Sequence[ChromosomeScores]) -> pd.DataFrame:
    """Return each map's gain on each chromosome."""
    rows = [
        (label, one.name, gain(one.maps[RAW].moments.errors(), one.maps[label].moments.errors()))
        for label in chromosomes[0].maps
        for one in chromosomes
    ]
    return pd.DataFrame(rows, columns=["map", "chromosome", "gain"])


def _pooled_moments(chromosomes: Sequence[ChromosomeScores]) -> dict[str, Moments]:
    return {
        label: Moments.pooled([one.maps[label].moments for one in chromosomes])
        for label in chromosomes[0].maps
    }


def _all_tiles(chromosomes: Sequence[ChromosomeScores]) -> pd.DataFrame:
    return pd.concat([scores.tiles for one in chromosomes for scores in one.maps.values()])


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
