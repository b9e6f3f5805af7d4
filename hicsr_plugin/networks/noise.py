"""The random fields that a draw is made of, and how they turn an estimate into a draw.

Every value is a hash of the draw's key and of its place in the genome. So it is the same whichever
rows are asked for, and stretches that are drawn apart meet without a seam.
"""

from functools import cache

import numpy as np
from scipy.ndimage import correlate1d
from scipy.special import ndtri

from hicsr_plugin.core.band import at_second_bin, smooth

# Noise of pixels, and noise of bins, is smoothed by Gaussians of these widths in bins. One hash
# gives four values, and the fourth of a bin's goes to the field of spans.
PIXEL_WIDTHS, BIN_WIDTHS = (0, 1, 2.5, 6), (0, 1.5, 6)
# The field of spans follows those of pixels. Then each field of bins appears twice: at a pixel's
# first bin, and at its second.
FIRST_BIN_FIELD = len(PIXEL_WIDTHS) + 1
N_FIELDS = FIRST_BIN_FIELD + 2 * len(BIN_WIDTHS)
# Noise of bins is hashed as the pixels of this row, which no map has.
ROW_OF_BINS = -(2**30)


def draw_key(seed: int, number: int) -> np.uint64:
    """Return the key from which all the noise of one draw follows."""
    return np.random.SeedSequence([seed, number]).generate_state(1, np.uint64)[0]


def white_noise(key: np.uint64, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return four independent standard normal values for each pixel, along a new first axis."""
    place = (rows.astype(np.int64) << 32) + columns
    # This is the generator SplitMix64, taken at the step that the place gives.
    bits = place.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + key
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return np.moveaxis(_normal_quantiles()[bits[..., None].view(np.uint16)], -1, 0)


def unit_fields(key: np.uint64, first: int, n_rows: int, width: int) -> np.ndarray:
    """Return `N_FIELDS` standard normal bands, whose first row is the genome's bin ``first``."""
    margin = len(_kernel(max(*PIXEL_WIDTHS, *BIN_WIDTHS))) // 2
    rows = np.arange(first - margin, first + n_rows + margin)[:, None]
    of_pixels = white_noise(key, rows, rows + np.arange(-2 * margin, width + 2 * margin))
    fields = [
        (smooth(noise, _kernel(sigma)) if sigma else noise)[margin:, 2 * margin :][:n_rows, :width]
        for noise, sigma in zip(of_pixels, PIXEL_WIDTHS, strict=False)
    ]
    bins = np.arange(first - margin, first + n_rows + width + margin)
    *of_bins, of_spans = white_noise(key, np.array([ROW_OF_BINS]), bins)
    of_bins = [
        correlate1d(noise, _kernel(sigma))[margin:]
        for noise, sigma in zip(of_bins, BIN_WIDTHS, strict=True)
    ]
    fields.append(_spans(of_spans[margin:], n_rows, width))
    fields += [np.broadcast_to(noise[:n_rows, None], (n_rows, width)) for noise in of_bins]
    return np.stack(fields + [at_second_bin(noise, n_rows, width) for noise in of_bins])


def end_correlations(width: int) -> np.ndarray:
    """Return the correlation between a pixel's two ends, by distance and for each field of bins."""
    lags = [np.correlate(k, k, "full")[len(k) - 1 :] for k in map(_kernel, BIN_WIDTHS)]
    return np.stack([np.pad(lag, (0, width))[:width] for lag in lags], -1).astype(np.float32)


def mixed_noise(amplitudes: np.ndarray, key: np.uint64, first: int) -> np.ndarray:
    """Return the band of a draw's noise, from the amplitudes of rows that start at ``first``."""
    _, n_rows, width = amplitudes.shape
    return (amplitudes * unit_fields(key, first, n_rows, width)).sum(axis=0)


def drawn_rates(mean: np.ndarray, sd: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return log-normal rates with this mean and sd, from standard normal noise."""
    relative = np.divide(sd, mean, np.zeros_like(sd), where=mean > 0)
    return mean * np.exp(log_fold(np.log1p(relative**2), noise))


def log_fold(log_variance: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the log of a draw over its mean, ``s * z - s^2 / 2``, for standard normal noise ``z``.

    With ``s^2 = log(1 + (sd / mean)^2)``, draws have exactly that mean and that standard deviation.
    Training calls this with tensors.
    """
    return log_variance**0.5 * noise - log_variance / 2


def _spans(noise: np.ndarray, n_rows: int, width: int) -> np.ndarray:
    """Sum the noise from each pixel's first bin to its second, and scale that to variance 1.

    An error in the strength of a boundary acts in this way, on every pixel that spans it.
    """
    sums = np.cumsum(at_second_bin(noise, n_rows, width), axis=1)
    return sums / np.sqrt(np.arange(1, width + 1, dtype=np.float32))


def _kernel(sigma: float) -> np.ndarray:
    """Return a Gaussian whose squares add up to 1, so that smoothing keeps the variance."""
    reach = round(3 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (sigma or 1)) ** 2)
    return kernel / np.linalg.norm(kernel)


@cache
def _normal_quantiles() -> np.ndarray:
    return ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)
