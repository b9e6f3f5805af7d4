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
    float exp_gamma
    float[COMPONENTS] alpha

# A pixel's neighbourhood is its number of neighbours with each label. It is coded in base 5, with
# one digit for each label, so that the code is a sum over the four neighbours.
_NEIGHBOURHOODS = np.array(
    [n[::-1] for n in itertools.product(range(5), repeat=COMPONENTS) if sum(n) <= NEIGHBOURS]
)
cdef int[COMPONENTS + 1] PLACE_VALUE = [1, 5, 25, 125, 625, 3125, 0]
cdef uint8_t[CODES] INDEX_OF_CODE
for _index, _code in enumerate(_NEIGHBOURHOODS @ 5 ** np.arange(COMPONENTS)):
    INDEX_OF_CODE[_code] = _index


def sweep(
    const float[:, :, :, ::1] likelihoods,  # IN: chain, component, diagonal, row
    uint8_t[:, :, ::1] labels,  # IN and OUT: chain, diagonal, row
    const double[:] gamma,  # IN: chain
    const double[:, :] log_alpha,  # IN: chain, component
    uint64_t key,
    Py_ssize_t first_sweep,
    Py_ssize_t n_sweeps,
    Py_ssize_t first_row=0,
    float[:, :, :, ::1] totals=None,  # IN and OUT: as likelihoods
):
    """Redraw every label ``n_sweeps`` times, one colour of the checkerboard after the other.

    ``P(z = k | rest)`` is proportional to ``likelihoods[k] * alpha[k] * exp(gamma * neighbours
    labelled k)``. ``totals`` gains each of these conditional probabilities, whose mean estimates
    the marginals with less noise than the labels would.
    """
    cdef Py_ssize_t chains = likelihoods.shape[0], depth = likelihoods.shape[2]
    cdef Py_ssize_t chain, index, colour, d, k, chunk, start
    cdef uint64_t stream
    cdef bint keep = totals is not None
    cdef Field field
    field.components, field.length = likelihoods.shape[1], likelihoods.shape[3]
    field.plane = depth * field.length
    check_components(field.components)
    if (
        labels.shape[0] != chains or labels.shape[1] != depth or labels.shape[2] != field.length
        or gamma.shape[0] != chains
        or log_alpha.shape[0] != chains or log_alpha.shape[1] != field.components
        or (keep and np.shape(totals) != np.shape(likelihoods))
    ):
        raise ValueError("the arrays differ in shape")

    with nogil:
        for chain in range(chains):
            field.exp_gamma = exp(gamma[chain])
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
                                &likelihoods[chain, 0, d, start],
                                &labels[chain, d, start],
                                &totals[chain, 0, d, start] if keep else NULL,
                                min(CHUNK, field.length - 1 - start),
                                advance(stream, d),
                                first_row + start,
                            )


cdef dispatched redraw(
    Field field,
    const float* likelihoods,  # IN
    uint8_t* labels,  # IN and OUT
    float* totals,  # IN and OUT
    int n,
    uint64_t stream,
    uint32_t first_row,
) noexcept nogil:
    """Redraw ``n`` pixels along one diagonal."""
    cdef const uint8_t* inner = labels - field.length
    cdef const uint8_t* outer = labels + field.length
    cdef float[COMPONENTS + 1][CHUNK] cumulative  # [k]: the summed mass of the labels under k
    cdef float[CHUNK] draw
    cdef uint8_t[CHUNK] drawn
    cdef float one = 1, once = field.exp_gamma, twice = once * once, four_times = twice * twice
    cdef float alpha, interaction
    cdef uint8_t k, alike, last = field.components
    cdef int i

    for i in range(n):
        cumulative[0][i] = 0
        drawn[i] = 0
    for k in range(last):
        alpha = field.alpha[k]
        for i in range(n):
            alike = (inner[i] == k) + (inner[i + 1] == k) + (outer[i] == k) + (outer[i - 1] == k)
            # This is exp(gamma) ** alike, from the bits of alike, so that the loop vectorises.
            interaction = (once if alike & 1 else one) * (twice if alike & 2 else one)
            interaction = four_times if alike == NEIGHBOURS else interaction
            cumulative[k + 1][i] = (
                cumulative[k][i] + likelihoods[k * field.plane + i] * alpha * interaction
            )
    for i in range(n):
        draw[i] = uniform(stream, first_row + i) * cumulative[last][i]
    for k in range(1, last):
        for i in range(n):
            drawn[i] += draw[i] >= cumulative[k][i]
    for i in range(n):
        labels[i] = COMPONENTS if labels[i] == COMPONENTS else drawn[i]
    if totals != NULL:
        for i in range(n):
            draw[i] = one / cumulative[last][i]
        for k in range(last):
            for i in range(n):
                totals[k * field.plane + i] += (cumulative[k + 1][i] - cumulative[k][i]) * draw[i]
    return 0


def neighbourhoods(Py_ssize_t components):
    """Return every possible neighbourhood, as the number of neighbours with each label."""
    check_components(components)
    return _NEIGHBOURHOODS[~_NEIGHBOURHOODS[:, components:].any(axis=1), :components]


def neighbour_counts(const uint8_t[:, :, ::1] labels, Py_ssize_t components):
    """Count each chain's pixels as ``[chain, index among neighbourhoods, own label]``."""
    check_components(components)
    if np.asarray(labels).max() > ABSENT:
        raise ValueError("a label names no component")
    cdef Py_ssize_t length = labels.shape[2], chain, d, i
    cdef Py_ssize_t last = INDEX_OF_CODE[NEIGHBOURS * PLACE_VALUE[components - 1]]
    cdef const uint8_t* at
    result = np.zeros((labels.shape[0], len(_NEIGHBOURHOODS), COMPONENTS + 1), np.intc)
    cdef int[:, :, ::1] counts = result
    with nogil:
        for chain in range(labels.shape[0]):
            for d in range(1, labels.shape[1] - 1):
                at = &labels[chain, d, 0]
                for i in range(1, length - 1):
                    counts[
                        chain,
                        INDEX_OF_CODE[
                            PLACE_VALUE[at[i - length]] + PLACE_VALUE[at[i - length + 1]]
                            + PLACE_VALUE[at[i + length]] + PLACE_VALUE[at[i + length - 1]]
                        ],
                        at[i],
                    ] += 1
    return result[:, : last + 1, :components]


cdef int check_components(Py_ssize_t components) except -1:
    if not 1 <= components <= COMPONENTS:
        raise ValueError(f"between 1 and {COMPONENTS} components are supported")
    return 0
