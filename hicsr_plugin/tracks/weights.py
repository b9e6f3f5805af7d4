"""Balancing weights for a band in memory, whatever weights its file holds."""

import tempfile

import numpy as np

from hicsr_plugin.core.band import band_pixels, crop
from hicsr_plugin.io.balance import Balancer


def band_weights(band: np.ndarray) -> np.ndarray:
    """Return weights of mean 1 that equalise the bins' sums, and NaN for bins with few reads."""
    with tempfile.TemporaryFile() as scratch:
        balancer = Balancer(np.zeros(len(band), int), scratch)
        balancer.add(band_pixels(crop(band, 0, len(band)), 0))
        return balancer.weights()[0]
