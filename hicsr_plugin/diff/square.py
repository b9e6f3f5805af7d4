"""The parts of the square of pixels around a loop, as masks."""

import numpy as np

# A loop's square reaches this many bins from it, and its ring lies between the next two distances.
# Chosen on the real training maps.
REACH, RING_START, RING_END = 7, 3, 6
_DOWN, _ACROSS = np.abs(np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1])
_APART = np.maximum(_DOWN, _ACROSS)
CENTRE, OUTSIDE = _APART <= 1, _APART >= RING_START
RING, HALO = OUTSIDE & (_APART <= RING_END), ~CENTRE & ~OUTSIDE
PEAK = _APART == 0
STRIPES = OUTSIDE & (np.minimum(_DOWN, _ACROSS) <= 1)
