"""Turn a region of a map into the square matrices that a figure shows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from hicsr_plugin.core.band import Entries, crop, entries, window
from hicsr_plugin.core.expected import IGNORED_DIAGONALS, fit_band
from hicsr_plugin.core.genome import Genome, Stretch, plain_name
from hicsr_plugin.core.insulation import KEPT_DIAGONALS, LEAST_USABLE, insulation_score
from hicsr_plugin.core.limits import DEFAULT_DISTANCE_BINS
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.store import METADATA_KEY

# Takes ``start``, ``stop`` and ``width``, and returns those rows of one chromosome's band.
BandReader = Callable[[int, int, int], np.ndarray]

# A region of more bins than this is drawn with several bins to a pixel.
MOST_SIDE = 1000
# A region is read from its file this many pixels at a time.
PIXELS_PER_READ = 4_000_000
# Coverage and insulation are measured on the region and on this many bins on either side of it.
MARGIN_BINS = 400
# A bin with less than this share of the median coverage would show only magnified noise.
LEAST_COVERAGE = 0.125
# A file was cut off at some distance if its last diagonals hold this many reads, and the next none.
LAST_DIAGONALS, LAST_READS = 10, 20
# Both sides of a ratio gain this many reads, which holds the standard deviation that counting
# gives to its log2 under 1.44 / sqrt(2 * 20), or 0.23.
RATIO_PRIOR_READS = 20


@dataclass(frozen=True)
class Frame:
    """A region with the positions in bp that its square matrices span."""

    region: Stretch
    start: int
    bin_size: int

    @classmethod
    def of(cls, genome: Genome, region: Stretch) -> "Frame":
        """Frame a region of a map's bins."""
        return cls(region, genome.positions(region)[0], genome.bin_size)

    @property
    def chromosome(self) -> str:
        """The name of the chromosome."""
        return self.region.chromosome.name

    @property
    def factor(self) -> int:
        """The number of bins along each side of a pixel."""
        return -(-self.region.n_bins // MOST_SIDE)

    @property
    def side(self) -> int:
        """The number of pixels along each side of a matrix."""
        return -(-self.region.n_bins // self.factor)

    @property
    def pixel_size(self) -> int:
        """The side of a pixel in bp."""
        return self.factor * self.bin_size

    @property
    def end(self) -> int:
        """The position at which the last pixel ends."""
        return self.start + self.side * self.pixel_size

    @property
    def distances(self) -> np.ndarray:
        """How many pixels from the diagonal each pixel of a matrix lies."""
        return np.abs(np.subtract.outer(*[np.arange(self.side)] * 2))

    def on_chromosome(self, table: pd.DataFrame) -> pd.DataFrame:
        """Keep the rows of a BED or BEDPE table that lie on this chromosome, in any spelling."""
        for column in table.columns.intersection(["chrom", "chrom1", "chrom2"]):
            own = plain_name(self.chromosome)
            names = [name for name in table[column].unique() if plain_name(str(name)) == own]
            table = table[table[column].isin(names)]
        return table

    def read(self, read: BandReader) -> Iterator[Entries]:
        """Yield the region's non-zero pixels, a few rows at a time, counted from its first bin."""
        region = self.region
        for part in region.split(max(PIXELS_PER_READ // region.n_bins, 1)):
            rows, distances, values = entries(read(part.start, part.stop, region.stop - part.start))
            rows = rows + part.start - region.start
            inside = rows + distances < region.n_bins
            yield Entries(rows[inside], distances[inside], values[inside])


@dataclass(frozen=True)
class Balanced:
    """One map in a frame, with each count divided by the coverage of its two bins."""

    matrix: np.ndarray
    """The mean in each pixel. It is NaN in bins without enough reads, and beyond `reach`."""
    insulation: np.ndarray
    """The log2 insulation score of each of the region's bins."""
    weights: np.ndarray
    """What multiplies each of the bins in and around the region, or NaN."""
    reach: int | None = None
    """The distance in bp at which the map ends, if that lies inside the frame."""


def balance(
    frame: Frame,
    read: BandReader,
    *,
    like: Balanced | None = None,
    left_out: np.ndarray | None = None,
    max_distance: int | None = None,
) -> Balanced:
    """Read and balance a region.

    Coverage comes from the expected model. Unlike iterative correction, that stays sound in a
    shallow map, and at the ends of a chromosome or of a captured region.

    Args:
        frame: The region.
        read: Reads the chromosome's band. For replicates, let it return their sum.
        like: A map whose weights to take, as an estimate takes those of its reads.
        left_out: Masks the chromosome's bins that are not to be shown, as a blacklist does.
        max_distance: The distance in bp beyond which the map is not to be shown.
    """
    region = frame.region
    first = max(region.start - MARGIN_BINS, 0)
    stop = min(region.stop + MARGIN_BINS, region.chromosome.n_bins)
    width = np.clip(PIXELS_PER_READ // (stop - first), KEPT_DIAGONALS, DEFAULT_DISTANCE_BINS)
    band = crop(read(first, stop, int(width)), 0, stop - first)
    weights = _weights(band) if like is None else like.weights
    if left_out is not None:
        weights = np.where(left_out[first:stop], np.nan, weights)
    own = slice(region.start - first, region.stop - first)

    table = insulation_score(band, weights)
    is_scored = np.isfinite(weights) & (table["pixels"] >= LEAST_USABLE * table["pixels"].max())
    matrix, last = _means(frame, frame.read(read), weights[own])
    if max_distance is not None:
        last = min(last, max_distance // frame.bin_size)
    reach = None
    if last < region.n_bins - 1:
        # A pixel of several bins is shown only if all of its pairs of bins are within reach.
        reach = last * frame.bin_size
        matrix[(frame.distances + 1) * frame.factor - 1 > max(last, frame.factor - 1)] = np.nan
    return Balanced(matrix, table["score"].where(is_scored).to_numpy()[own], weights, reach)


def balance_estimates(frame: Frame, enhanced: ContactMap, reads: Balanced) -> Balanced | None:
    """Balance an enhanced map as its reads were, on their scale, or return None if it was copied.

    Beyond the distance that was enhanced the file holds raw reads, and the step from smooth to
    grainy would look like a feature of the genome. So nothing is shown there.
    """
    record, chromosome = enhanced.metadata[METADATA_KEY], frame.region.chromosome
    if chromosome.name not in (record["chromosomes"] or [chromosome.name]):
        return None

    def read(start: int, stop: int, width: int) -> np.ndarray:
        return enhanced.band(chromosome, start, stop, width) / record["scale"]

    reach = min(record["max_distance"], reads.reach or record["max_distance"])
    return balance(frame, read, like=reads, max_distance=reach)


def _weights(band: np.ndarray) -> np.ndarray:
    expected = fit_band(band)
    # The model is of the reads after those of bright bins were weighted down.
    coverage = expected.coverage / (1 if expected.weights is None else expected.weights)
    return 1 / np.where(coverage >= LEAST_COVERAGE, coverage, np.nan)


def _means(frame: Frame, parts: Iterable[Entries], weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the symmetric matrix of balanced means, and the last diagonal that the file holds."""
    side, factor, n_bins = frame.side, frame.factor, frame.region.n_bins
    sums, by_distance, usable = np.zeros(side * side), np.zeros(n_bins), np.nan_to_num(weights)
    for rows, distances, values in parts:
        places = rows // factor * side + (rows + distances) // factor
        sums += np.bincount(places, values * usable[rows] * usable[rows + distances], len(sums))
        by_distance += np.bincount(distances, values, n_bins)
    bins = window(usable > 0, 0, side * factor).reshape(side, factor).sum(axis=1)
    pairs = np.outer(bins, bins).astype(float)
    np.fill_diagonal(pairs, bins * (bins + 1) / 2)
    upper = sums.reshape(side, side)
    last = int(np.flatnonzero(by_distance).max(initial=0))
    is_cut = by_distance[: last + 1][-LAST_DIAGONALS:].sum() >= LAST_READS
    is_cut &= last + LAST_DIAGONALS < np.ptp(np.flatnonzero(usable)) if usable.any() else False
    return (upper + np.triu(upper, 1).T) / np.where(
        pairs, pairs, np.nan
    ), last if is_cut else n_bins


def at_equal_depth(
    frame: Frame, maps: Mapping[str, Balanced], like: str | None = None
) -> dict[str, Balanced]:
    """Scale maps to the reads of the one titled ``like``, by default the shallowest.

    Reads are counted in the pixels that all the maps show.
    """
    common = np.logical_and.reduce([np.isfinite(one.matrix) for one in maps.values()])
    common &= frame.distances * frame.factor >= IGNORED_DIAGONALS
    totals = {title: one.matrix[common].sum() for title, one in maps.items()}
    depth = (like and totals[like]) or min(filter(None, totals.values()), default=1)
    return {
        title: replace(one, matrix=one.matrix * depth / (totals[title] or depth))
        for title, one in maps.items()
    }


def log2_ratio(frame: Frame, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Return log2 of the first matrix over the second, which must be of equal depth.

    The ratio of two single pixels is mostly noise. So both maps are smoothed by a Gaussian of one
    pixel, and gain `RATIO_PRIOR_READS`, which draws the ratio to zero where reads are few.
    """
    known = np.isfinite(matrices).all(axis=0)
    # That Gaussian averages as many reads as 4 pi pixels hold.
    pairs_of_bins = 4 * np.pi * frame.factor**2
    first, second = (
        gaussian_filter(np.where(known, matrix, 0), 1, mode="constant") * pairs_of_bins
        + RATIO_PRIOR_READS
        for matrix in matrices
    )
    return np.where(known, np.log2(first / second), np.nan)


def midpoints(frame: Frame, calls: pd.DataFrame) -> pd.DataFrame:
    """Keep the calls inside the frame, and add their anchors' middles: ``left`` and ``right``."""
    calls = frame.on_chromosome(calls)
    middles = [(calls[f"start{side}"] + calls[f"end{side}"]).to_numpy(float) / 2 for side in "12"]
    left, right = np.sort(middles, axis=0)
    return calls.assign(left=left, right=right)[(left >= frame.start) & (right < frame.end)]


def listed_pixels(frame: Frame, parts: Iterable[pd.DataFrame]) -> np.ndarray:
    """Return the share of each pixel's pairs of bins that are calls. These may be millions."""
    counts = np.zeros((frame.side, frame.side))
    for calls in parts:
        places = (midpoints(frame, calls)[["left", "right"]] - frame.start) // frame.pixel_size
        np.add.at(counts, tuple(places.to_numpy(int).T), 1)
    return np.maximum(counts, counts.T) / frame.factor**2
