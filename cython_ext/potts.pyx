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
    cdef Py_ssize_t components = weights.shape[2], index, i, colour
    check_shapes((rows, width), np.asarray(labels), components)
    cdef bint keep = totals is not None
    if keep and np.shape(totals) != np.shape(weights):
        raise ValueError("totals and weights differ in shape")
    cdef float[::1] pull = np.exp(gamma * np.arange(NEIGHBOURS + 1)).astype(np.float32)
    cdef uint64_t stream

    with nogil:
        for index in range(first_sweep, first_sweep + n_sweeps):
            stream = advance(key, index)
            for colour in range(2):
                for i in range(rows):
                    redraw_row(
                        &weights[i, 0, 0],
                        &labels[i + 1, 1],
                        &totals[i, 0, 0] if keep else NULL,
                        &pull[0],
                        width,
                        components,
                        colour,
                        advance(stream, first_row + i),
                    )


cdef inline void redraw_row(
    const float* weights,
    uint8_t* labels,
    float* totals,
    const float* pull,
    Py_ssize_t width,
    Py_ssize_t components,
    Py_ssize_t colour,
    uint64_t stream,
) noexcept nogil:
    # Pixel (i, d) touches (i, d - 1), (i, d + 1), (i + 1, d - 1) and (i - 1, d + 1).
    cdef Py_ssize_t below = width + 1, d, k
    cdef float mass[MAX_COMPONENTS]
    cdef float total, draw
    cdef uint8_t label
    for d in range(colour, width, 2):
        total = 0
        for k in range(components):
            mass[k] = weights[d * components + k] * pull[
                (labels[d - 1] == k) + (labels[d + 1] == k)
                + (labels[d + below] == k) + (labels[d - below] == k)
            ]
            total += mass[k]
        draw = uniform(stream, d) * total
        label = 0
        while label < components - 1 and draw >= mass[label]:
            draw -= mass[label]
            label += 1
        labels[d] = label
        if totals != NULL:
            for k in range(components):
                totals[d * components + k] += mass[k] / total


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
