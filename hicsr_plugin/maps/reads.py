"""Tell whole numbers that are reads from those that are rounded estimates."""

import numpy as np

from hicsr_plugin.maps.band import Neighbourhood

FEWEST_READS, FEWEST_SQUARES = 4, 200


def roughness(band: np.ndarray) -> float:
    """Return how rough a band is beside reads, for which this is 1 or more; or NaN if too sparse.

    It is the mean chi-square for independence of the rows and columns of 2 x 2 squares. Coverage
    and slow structure cancel in that, and the chance in counting does not.
    """
    around = Neighbourhood(band, 1, float)
    a, b, c, d = (around.at(*shift)[::2, 4:-1:2] for shift in ((0, 0), (0, 1), (1, 0), (1, 1)))
    reads, margins = a + b + c + d, (a + b) * (c + d) * (a + c) * (b + d)
    used = (reads >= FEWEST_READS) & (margins > 0)
    if used.sum() < FEWEST_SQUARES:
        return np.nan
    return float((((reads - 1) * (a * d - b * c) ** 2)[used] / margins[used]).mean())
