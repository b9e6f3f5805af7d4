"""Score maps against a deep one, a chromosome at a time."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from hicsr_plugin.evaluate.gain import gain
from hicsr_plugin.evaluate.moments import Moments
from hicsr_plugin.evaluate.similarity import scc, scc_smoothed, tile_scores
from hicsr_plugin.maps.band import TILE, crop, entries, gaussian, outer, tile_corners, tiles_at
from hicsr_plugin.maps.scale import REACH, Scale, normalise

RAW, GAUSSIAN, DEEP = "raw", "Gaussian", "deep"
# The farthest tile's corner, and the mean filter, reach this far past the last diagonal scored.
WIDTH = REACH + TILE + 1
QUANTILES = (5, 25, 50, 75, 95)
COUNT_DISTANCES = (2, 5, 10, 20, 50, 100, 150, 200)


def gaussian_baseline(raw: np.ndarray) -> np.ndarray:
    """Return the paper's baseline: the raw map under a Gaussian filter of one bin."""
    return crop(gaussian(raw, 1), 0, len(raw))


def covered_bins(band: np.ndarray) -> np.ndarray:
    """Mask the bins that hold reads."""
    rows, distances, _ = entries(band)
    covered = np.zeros(len(band), bool)
    covered[rows] = covered[rows + distances] = True
    return covered


class Comparison:
    """Gathers the figures of several maps, one of which is `RAW`, over the deep map's bins."""

    def __init__(self, bin_size: int) -> None:
        """Start with no chromosomes."""
        self._bin_size = bin_size
        self._tiles: list[pd.DataFrame] = []
        self._moments: dict[str, dict[str, Moments]] = defaultdict(dict)
        self._scc: dict[str, list[tuple[float, int]]] = defaultdict(list)
        self._counts: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(
        self, name: str, deep: np.ndarray, scale: Scale, bands: Mapping[str, np.ndarray]
    ) -> None:
        """Add one chromosome's bands, each `WIDTH` wide, scaled to the deep map's total."""
        near, covered = np.s_[:, : REACH + 1], covered_bins(deep)
        mask = outer(covered, len(deep), REACH + 1)
        corners = tile_corners(len(deep) // TILE, REACH // TILE)
        deep_tiles = tiles_at(deep, corners)
        used = deep_tiles.any(axis=(1, 2))
        corners, deep_tiles = corners[used], normalise(deep_tiles[used], scale)
        total, sampled = deep.sum(dtype=float), np.s_[:, COUNT_DISTANCES]
        deep_smoothed = scc_smoothed(deep, self._bin_size)[near]
        self._counts[DEEP].append(np.where(mask[sampled], deep[sampled], np.nan))
        for label, band in bands.items():
            band = band * np.float32(total / max(band.sum(dtype=float), 1e-9))
            self._moments[label][name] = Moments.of(band[near], deep[near], mask)
            scores = tile_scores(normalise(tiles_at(band, corners), scale), deep_tiles)
            self._tiles.append(
                pd.DataFrame({"map": label, "bins": np.diff(corners)[:, 0], **scores})
            )
            similarity = scc(scc_smoothed(band, self._bin_size)[near], deep_smoothed)
            self._scc[label].append((similarity, int(covered.sum())))
            self._counts[label].append(np.where(mask[sampled], band[sampled], np.nan))

    def merge(self, other: "Comparison") -> None:
        """Take in the chromosomes of another comparison of the same maps."""
        self._tiles += other._tiles
        for key, sums in other._moments.items():
            self._moments[key] |= sums
        for label, counts in other._counts.items():
            self._counts[label] += counts
        for label, values in other._scc.items():
            self._scc[label] += values

    def summary(self) -> pd.DataFrame:
        """Return a row of figures for each map."""
        raw_errors, rows = self._total(RAW).errors(), {}
        for label, values in self._scc.items():
            similarity, weights = np.array(values).T
            known = np.isfinite(similarity)
            rows[label] = {
                "gain": gain(raw_errors, self._total(label).errors()),
                "pearson": pd.Series(self._total(label).pearson()[2:]).mean(),
                "scc": np.average(similarity[known], weights=weights[known])
                if known.any()
                else np.nan,
            }
        tiles = pd.concat(self._tiles).drop(columns="bins").groupby("map").mean()
        return pd.DataFrame.from_dict(rows, orient="index").join(tiles).rename_axis("map")

    def by_distance(self) -> pd.DataFrame:
        """Return the figures by distance, as rows of map, figure, distance in bp and value."""
        means = pd.concat(self._tiles).groupby(["map", "bins"], sort=False).mean().reset_index()
        parts = [means.melt(["map", "bins"], var_name="figure")]
        for label in self._scc:
            value = self._total(label).pearson()
            columns = {"map": label, "bins": range(len(value)), "figure": "pearson", "value": value}
            parts.append(pd.DataFrame(columns))
        for label, counts in self._counts.items():
            table = pd.DataFrame(
                np.concatenate(counts), columns=pd.Index(COUNT_DISTANCES, name="bins")
            )
            quantiles = table.quantile(np.array(QUANTILES) / 100)
            quantiles["figure"] = [f"count_q{share}" for share in QUANTILES]
            parts.append(quantiles.melt("figure").assign(map=label))
        result = pd.concat([part.dropna() for part in parts if part["value"].notna().any()])
        result["distance"] = result.pop("bins").astype(int) * self._bin_size
        return result[["map", "figure", "distance", "value"]].reset_index(drop=True)

    def by_chromosome(self) -> pd.DataFrame:
        """Return each map's gain on each chromosome."""
        rows = [
            (label, name, gain(self._moments[RAW][name].errors(), moments.errors()))
            for label, parts in self._moments.items()
            for name, moments in parts.items()
        ]
        return pd.DataFrame(rows, columns=["map", "chromosome", "gain"])

    def _total(self, label: str) -> Moments:
        return Moments.pooled(list(self._moments[label].values()))
