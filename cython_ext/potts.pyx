"""Gibbs steps for a zero-inflated Poisson mixture with a Potts prior, on a band.

Label 0 is noise. A pixel with no background is held at noise, as is all outside the band.
Each random number is a hash of the key, the sweep and the pixel's place on its chromosome, so
a result does not depend on threads or on the order of work.
"""

import numpy as np

from libc.math cimport expf, log
from libc.stdint cimport uint8_t, uint64_t

cdef enum:
    MAX_COMPONENTS = 8
    NEIGHBOURS = 4

cdef struct Row:
    const float* weights
    const float* calm
    uint8_t* labels
    int* calm_visits
    float* totals
    Py_ssize_t start
    Py_ssize_t stop


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    """Scramble 64 bits (the SplitMix64 finaliser)."""
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBULL
    return value ^ (value >> 31)


cdef inline uint64_t advance(uint64_t stream, Py_ssize_t index) noexcept nogil:
    return mix(stream + <uint64_t>(index + 1) * 0x9E3779B97F4A7C15ULL)


cdef inline float uniform(uint64_t stream, Py_ssize_t index) noexcept nogil:
    return <int>(advance(stream, index) >> 40) * <float>(1.0 / 16777216)


cdef int check_shapes(pixels, labels, Py_ssize_t components) except -1:
    if not 1 <= components <= MAX_COMPONENTS:
        raise ValueError(f"between 1 and {MAX_COMPONENTS} components are supported")
    if labels.shape != (pixels[0] + 2, pixels[1] + 2):
        raise ValueError("labels must be the band's shape with a border of one pixel")
    if labels.max() >= components:
        raise ValueError("a label names no component")
    return 0


def evidence(
    const float[:, ::1] counts,  # IN
    const float[:, ::1] background,  # IN
    const double[::1] rates,  # IN
    const double[::1] alpha,  # IN
    double tau,
):
    """Return ``alpha[k] * f_k(y)`` for each pixel and component, up to a factor per pixel.

    ``f_k`` is Poisson with mean ``rates[k] * background``. Noise alone is zero-inflated:
    ``f_0(y) = tau * [y = 0] + (1 - tau) * Poisson(y)``.
    """
    cdef Py_ssize_t rows = counts.shape[0], width = counts.shape[1]
    cdef Py_ssize_t components = rates.shape[0], i, d, k
    if not 1 <= components <= MAX_COMPONENTS or alpha.shape[0] != components:
        raise ValueError(f"rates and alpha must name the same 1 to {MAX_COMPONENTS} components")
    if background.shape[0] != rows or background.shape[1] != width:
        raise ValueError("counts and background differ in shape")
    result = np.zeros((rows, width, components), np.float32)
    cdef float[:, :, ::1] out = result
    cdef double log_rate[MAX_COMPONENTS]
    cdef double log_alpha[MAX_COMPONENTS]
    cdef double score[MAX_COMPONENTS]
    cdef double top, log_structural = log(alpha[0] * tau + 1e-300)
    cdef bint zero
    for k in range(components):
        log_rate[k] = log(rates[k])
        log_alpha[k] = log(alpha[k] * (1 - tau if k == 0 else 1))

    with nogil:
        for i in range(rows):
            for d in range(width):
                if background[i, d] <= 0:
                    out[i, d, 0] = 1
                    continue
                zero = counts[i, d] == 0
                top = log_structural if zero else -1e300
                for k in range(components):
                    score[k] = (
                        log_alpha[k] + counts[i, d] * log_rate[k] - background[i, d] * rates[k]
                    )
                    top = max(top, score[k])
                # The floor keeps the sweeps clear of subnormal numbers, which are slow.
                for k in range(components):
                    out[i, d, k] = expf(<float>max(score[k] - top, -50))
                if zero:
                    out[i, d, 0] += expf(<float>max(log_structural - top, -50))
    return result


def sweep(
    const float[:, :, ::1] weights,  # IN
    uint8_t[:, ::1] labels,  # IN and OUT
    double gamma,
    uint64_t key,
    Py_ssize_t first_sweep,
    Py_ssize_t n_sweeps,
    Py_ssize_t first_row=0,
    float[:, :, ::1] totals=None,  # IN and OUT
):
    """Redraw every label ``n_sweeps`` times, one colour of the checkerboard after the other.

    ``P(z = k | rest)`` is proportional to ``weights[k] * exp(gamma * neighbours labelled k)``.
    ``labels`` has a border of noise one pixel wide. ``totals`` gains each of these conditional
    probabilities, whose mean estimates the marginals with less noise than the labels would.
    """
    cdef Py_ssize_t rows = weights.shape[0], width = weights.shape[1]
    cdef Py_ssize_t components = weights.shape[2], index, i, d, k, colour
    check_shapes((rows, width), np.asarray(labels), components)
    cdef bint keep = totals is not None
    if keep and np.shape(totals) != np.shape(weights):
        raise ValueError("totals and weights differ in shape")
    cdef float[::1] pull = np.exp(gamma * np.arange(NEIGHBOURS + 1)).astype(np.float32)
    # Most pixels have only noise around them. Their chance of noise is worked out once, and
    # such visits are counted, then added to the totals at the end.
    cdef float[:, ::1] calm = np.empty((rows, width), np.float32)
    cdef int[:, ::1] calm_visits = np.zeros((rows, width), np.intc)
    cdef Py_ssize_t[::1] ends = np.zeros(rows, np.intp)
    cdef uint8_t[4] all_noise = [0, 0, 0, 0]
    cdef float[MAX_COMPONENTS] mass
    cdef uint64_t stream
    cdef Row row
    row.totals = NULL

    with nogil:
        for i in range(rows):
            for d in range(width):
                conditional(&weights[i, d, 0], all_noise, &pull[0], components, mass)
                calm[i, d] = mass[0]
                # Past its last pixel that can be signal, a row needs no visits.
                for k in range(1, components):
                    if weights[i, d, k] > 0 or labels[i + 1, d + 1] != 0:
                        ends[i] = d + 1
            calm_visits[i, ends[i]:] = n_sweeps

        for index in range(first_sweep, first_sweep + n_sweeps):
            stream = advance(key, index)
            for colour in range(2):
                for i in range(rows):
                    row.weights, row.calm = &weights[i, 0, 0], &calm[i, 0]
                    row.labels, row.calm_visits = &labels[i + 1, 1], &calm_visits[i, 0]
                    row.start, row.stop = colour, ends[i]
                    if keep:
                        row.totals = &totals[i, 0, 0]
                    redraw_row(row, &pull[0], width, components, advance(stream, first_row + i))

        for i in range(rows if keep else 0):
            for d in range(width):
                conditional(&weights[i, d, 0], all_noise, &pull[0], components, mass)
                for k in range(components):
                    totals[i, d, k] += calm_visits[i, d] * mass[k]


cdef inline void conditional(
    const float* weights,  # IN
    const uint8_t* neighbours,  # IN
    const float* pull,  # IN
    Py_ssize_t components,
    float* mass,  # OUT
) noexcept nogil:
    cdef Py_ssize_t k
    cdef float total = 0
    for k in range(components):
        mass[k] = weights[k] * pull[
            (neighbours[0] == k) + (neighbours[1] == k)
            + (neighbours[2] == k) + (neighbours[3] == k)
        ]
        total += mass[k]
    for k in range(components):
        mass[k] /= total


cdef inline void redraw_row(
    Row row, const float* pull, Py_ssize_t width, Py_ssize_t components, uint64_t stream
) noexcept nogil:
    # Pixel (i, d) touches (i, d - 1), (i, d + 1), (i + 1, d - 1) and (i - 1, d + 1).
    cdef Py_ssize_t below = width + 1, d, k
    cdef uint8_t* labels = row.labels
    cdef uint8_t[NEIGHBOURS] around
    cdef float[MAX_COMPONENTS] mass
    cdef float draw
    cdef uint8_t label
    cdef bint is_calm
    for d in range(row.start, row.stop, 2):
        draw = uniform(stream, d)
        is_calm = (labels[d - 1] | labels[d + 1] | labels[d + below] | labels[d - below]) == 0
        row.calm_visits[d] += is_calm
        label = 0
        if not (is_calm and draw < row.calm[d]):
            around[:] = [labels[d - 1], labels[d + 1], labels[d + below], labels[d - below]]
            conditional(&row.weights[d * components], around, pull, components, mass)
            while label < components - 1 and draw >= mass[label]:
                draw -= mass[label]
                label += 1
            if row.totals != NULL and not is_calm:
                for k in range(components):
                    row.totals[d * components + k] += mass[k]
        labels[d] = label


def tally(
    const float[:, ::1] counts,  # IN
    const float[:, ::1] background,  # IN
    const uint8_t[:, ::1] labels,  # IN
    const double[::1] rates,  # IN
    double tau,
    uint64_t key,
    Py_ssize_t sweep_index,
):
    """Draw which zeros of the noise are structural, and sum what the parameters depend on.

    A zero is structural with probability ``tau / (tau + (1 - tau) * exp(-mean))``. Returns the
    number of those, and each component's pixels, counts and background without them.
    """
    cdef Py_ssize_t rows = counts.shape[0], width = counts.shape[1], i, d, structural = 0
    check_shapes((rows, width), np.asarray(labels), rates.shape[0])
    if background.shape[0] != rows or background.shape[1] != width:
        raise ValueError("counts and background differ in shape")
    result = np.zeros((3, rates.shape[0]))
    cdef double[:, ::1] sums = result
    cdef uint64_t stream
    cdef uint8_t label
    cdef float chance

    with nogil:
        for i in range(rows):
            stream = advance(advance(~key, sweep_index), i)
            for d in range(width):
                if background[i, d] <= 0:
                    continue
                label = labels[i + 1, d + 1]
                if label == 0 and counts[i, d] == 0:
                    chance = tau + (1 - tau) * expf(<float>(-rates[0] * background[i, d]))
                    if uniform(stream, d) * chance < tau:
                        structural += 1
                        continue
                sums[0, label] += 1
                sums[1, label] += counts[i, d]
                sums[2, label] += background[i, d]
    return structural, result
