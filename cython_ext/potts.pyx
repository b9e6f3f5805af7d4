"""Gibbs sweeps of a Potts field on a band, and the counts that its parameters depend on.

Arrays hold a band by diagonal: ``[d, i]`` touches ``[d - 1, i]``, ``[d - 1, i + 1]``,
``[d + 1, i]`` and ``[d + 1, i - 1]``. Each diagonal is one colour of the checkerboard, so its
pixels are independent of each other and the compiler can vectorise over them. The outermost
pixels are never redrawn, and a pixel labelled `ABSENT` is no one's neighbour.

Each random number is a hash of the key, the chain, the sweep and the pixel's place, so a result
does not depend on threads or on the order of work.
"""

import itertools

import numpy as np

from libc.math cimport exp
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from vector cimport CHUNK, COMPONENTS, advance, dispatched, uniform

cdef enum:
    NEIGHBOURS = 4
    CODES = 15625  # (NEIGHBOURS + 1) ** COMPONENTS

ABSENT = COMPONENTS

cdef struct Field:
    Py_ssize_t components
    Py_ssize_t length  # of a diagonal
    Py_ssize_t plane  # from one component's values to the next one's
    float pull  # exp(gamma)
    float[COMPONENTS] alpha

# A pixel's surroundings are coded in base 5, with a digit for each label's number of neighbours.
_SURROUNDINGS = np.array(
    [n[::-1] for n in itertools.product(range(5), repeat=COMPONENTS) if sum(n) <= NEIGHBOURS]
)
cdef int[COMPONENTS + 1] DIGIT = [1, 5, 25, 125, 625, 3125, 0]
cdef uint8_t[CODES] KIND
for _kind, _code in enumerate(_SURROUNDINGS @ 5 ** np.arange(COMPONENTS)):
    KIND[_code] = _kind


def sweep(
    const float[:, :, :, ::1] weights,  # IN: chain, component, diagonal, row
    uint8_t[:, :, ::1] labels,  # IN and OUT: chain, diagonal, row
    const double[:] gamma,  # IN: chain
    const double[:, :] log_alpha,  # IN: chain, component
    uint64_t key,
    Py_ssize_t first_sweep,
    Py_ssize_t n_sweeps,
    Py_ssize_t first_row=0,
    float[:, :, :, ::1] totals=None,  # IN and OUT: as weights
):
    """Redraw every label ``n_sweeps`` times, one colour of the checkerboard after the other.

    ``P(z = k | rest)`` is proportional to ``weights[k] * alpha[k] * exp(gamma * neighbours
    labelled k)``. ``totals`` gains each of these conditional probabilities, whose mean estimates
    the marginals with less noise than the labels would.
    """
    cdef Py_ssize_t chains = weights.shape[0], depth = weights.shape[2]
    cdef Py_ssize_t chain, index, colour, d, k, chunk, start
    cdef uint64_t stream
    cdef bint keep = totals is not None
    cdef Field field
    field.components, field.length = weights.shape[1], weights.shape[3]
    field.plane = depth * field.length
    check_components(field.components)
    if (
        labels.shape[0] != chains or labels.shape[1] != depth or labels.shape[2] != field.length
        or gamma.shape[0] != chains
        or log_alpha.shape[0] != chains or log_alpha.shape[1] != field.components
        or (keep and np.shape(totals) != np.shape(weights))
    ):
        raise ValueError("the arrays differ in shape")

    with nogil:
        for chain in range(chains):
            field.pull = exp(gamma[chain])
            for k in range(field.components):
                field.alpha[k] = exp(log_alpha[chain, k])
            for index in range(first_sweep, first_sweep + n_sweeps):
                stream = advance(advance(key, chain), index)
                for colour in range(1, 3):
                    for d in range(colour, depth - 1, 2):
                        for chunk in range((field.length - 2 + CHUNK - 1) // CHUNK):
                            start = 1 + chunk * CHUNK
                            redraw(
                                field,
                                &weights[chain, 0, d, start],
                                &labels[chain, d, start],
                                &totals[chain, 0, d, start] if keep else NULL,
                                min(CHUNK, field.length - 1 - start),
                                advance(stream, d),
                                first_row + start,
                            )


cdef dispatched redraw(
    Field field,
    const float* weights,  # IN
    uint8_t* labels,  # IN and OUT
    float* totals,  # IN and OUT
    int n,
    uint64_t stream,
    uint32_t first_row,
) noexcept nogil:
    """Redraw ``n`` pixels along one diagonal."""
    cdef const uint8_t* inner = labels - field.length
    cdef const uint8_t* outer = labels + field.length
    cdef float[COMPONENTS + 1][CHUNK] below  # the mass of the labels below each one
    cdef float[CHUNK] draw
    cdef uint8_t[CHUNK] drawn
    cdef float one = 1, once = field.pull, twice = once * once, four_times = twice * twice
    cdef float alpha, pull
    cdef uint8_t k, alike, last = field.components
    cdef int i

    for i in range(n):
        below[0][i] = 0
        drawn[i] = 0
    for k in range(last):
        alpha = field.alpha[k]
        for i in range(n):
            alike = (inner[i] == k) + (inner[i + 1] == k) + (outer[i] == k) + (outer[i - 1] == k)
            pull = (once if alike & 1 else one) * (twice if alike & 2 else one)
            pull = four_times if alike == NEIGHBOURS else pull
            below[k + 1][i] = below[k][i] + weights[k * field.plane + i] * alpha * pull
    for i in range(n):
        draw[i] = uniform(stream, first_row + i) * below[last][i]
    for k in range(1, last):
        for i in range(n):
            drawn[i] += draw[i] >= below[k][i]
    for i in range(n):
        labels[i] = COMPONENTS if labels[i] == COMPONENTS else drawn[i]
    if totals != NULL:
        for i in range(n):
            draw[i] = one / below[last][i]
        for k in range(last):
            for i in range(n):
                totals[k * field.plane + i] += (below[k + 1][i] - below[k][i]) * draw[i]
    return 0


def surroundings(Py_ssize_t components):
    """Return every kind of surroundings, as the number of neighbours with each label."""
    check_components(components)
    return _SURROUNDINGS[~_SURROUNDINGS[:, components:].any(axis=1), :components]


def census(const uint8_t[:, :, ::1] labels, Py_ssize_t components):
    """Count each chain's pixels by their kind of `surroundings` and their own label."""
    check_components(components)
    if np.asarray(labels).max() > ABSENT:
        raise ValueError("a label names no component")
    cdef Py_ssize_t length = labels.shape[2], chain, d, i, kinds = KIND[4 * DIGIT[components - 1]]
    cdef const uint8_t* at
    result = np.zeros((labels.shape[0], len(_SURROUNDINGS), COMPONENTS + 1), np.intc)
    cdef int[:, :, ::1] counts = result
    with nogil:
        for chain in range(labels.shape[0]):
            for d in range(1, labels.shape[1] - 1):
                at = &labels[chain, d, 0]
                for i in range(1, length - 1):
                    counts[
                        chain,
                        KIND[
                            DIGIT[at[i - length]] + DIGIT[at[i - length + 1]]
                            + DIGIT[at[i + length]] + DIGIT[at[i + length - 1]]
                        ],
                        at[i],
                    ] += 1
    return result[:, : kinds + 1, :components]


cdef int check_components(Py_ssize_t components) except -1:
    if not 1 <= components <= COMPONENTS:
        raise ValueError(f"between 1 and {COMPONENTS} components are supported")
    return 0
