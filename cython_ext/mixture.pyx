"""The passes over pixels that the mixture's likelihood needs, each for several chains.

Pixels are flat, and ``design`` has a row for each term. Component ``k`` has the mean
``m = baseline * exp(beta[k] @ design)``. Counts are negative binomial, or Poisson if ``phi`` is 0.
"""

import numpy as np

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from vector cimport CHUNK, COMPONENTS, advance, dispatched, exp, log, uniform

cdef enum:
    NOISE = 0
    LANES = 16  # floats in the widest vector register, and in one line of the cache
    # These keep exponentials finite, and clear of subnormal numbers, which are slow.
    LOG_FOLD_LIMIT = 30
    LEAST_LOG_LIKELIHOOD = -40

LARGEST_LOG_FOLD = <double>LOG_FOLD_LIMIT

cdef struct Chain:
    Py_ssize_t pixels
    Py_ssize_t terms
    int components
    const float* counts
    const float* baseline
    const float* design
    const double* beta
    double phi


cdef class Likelihood:
    """A lattice's pixels, with what their regression reuses at every pass."""

    cdef const float[::1] counts, baseline
    cdef const float[:, ::1] design
    cdef const float[:, :, ::1] products

    def __init__(self, counts, baseline, design):
        """Take float32 arrays. The first term must be 1 wherever the baseline is not 0."""
        self.counts, self.baseline = counts.ravel(), baseline.ravel()
        self.design, self.products = design.reshape(len(design), -1), None
        if not self.counts.shape[0] == self.baseline.shape[0] == self.design.shape[1]:
            raise ValueError("the arrays differ in shape")

    cdef Chain describe(self, const double[:, :, ::1] beta, Py_ssize_t chains) except *:
        """Check the coefficients' shape, and return a `Chain` whose beta and phi are yet unset."""
        if not 1 <= beta.shape[1] <= COMPONENTS:
            raise ValueError(f"between 1 and {COMPONENTS} components are supported")
        if beta.shape[0] != chains or beta.shape[2] != self.design.shape[0]:
            raise ValueError("the arrays differ in shape")
        return Chain(
            self.counts.shape[0], beta.shape[2], beta.shape[1],
            &self.counts[0], &self.baseline[0], &self.design[0, 0], NULL, 0,
        )

    def weigh(
        self,
        const double[:, :, ::1] beta,  # IN: chain, component, term
        const double[:] tau,  # IN: chain
        const double[:] phi,  # IN: chain
        double[:, ::1] log_scale=None,  # OUT: chain, pixel
    ):
        """Return each component's likelihood as ``[chain, component, pixel]``.

        Noise alone is zero-inflated: ``tau * [y = 0] + (1 - tau) * f_0(y)``. To avoid underflow,
        a pixel's likelihoods are divided by a common scale, which is 1 where ``y = 0``.
        ``log_scale`` gets its logarithm, less the terms that do not involve ``beta``.
        """
        cdef Chain chain = self.describe(beta, phi.shape[0])
        cdef Py_ssize_t c
        cdef bint scaled = log_scale is not None
        if len(tau) != len(phi) or (scaled and np.shape(log_scale) != (len(phi), chain.pixels)):
            raise ValueError("the arrays differ in shape")
        result = np.empty((len(phi), chain.components, chain.pixels), np.float32)
        cdef float[:, :, ::1] likelihoods = result
        with nogil:
            for c in range(phi.shape[0]):
                chain.beta, chain.phi = &beta[c, 0, 0], phi[c]
                weigh(chain, tau[c], &likelihoods[c, 0, 0], &log_scale[c, 0] if scaled else NULL)
        return result

    def tau_log_ratio(
        self,
        const float[:, :, ::1] likelihoods,  # IN: from `weigh`
        const uint8_t[:, ::1] labels,  # IN: chain, pixel
        const double[:] shrink,  # IN: chain
    ):
        """Return the log likelihood ratio of a new tau, with the structural zeros summed out.

        ``shrink`` is ``(1 - new tau) / (1 - old tau)``.
        """
        self.check(likelihoods, labels, shrink)
        cdef Py_ssize_t c, n = labels.shape[1]
        result = np.empty(len(shrink))
        cdef double[::1] ratios = result
        with nogil:
            for c in range(shrink.shape[0]):
                tau_log_ratio(
                    &self.counts[0], &likelihoods[c, NOISE, 0], &labels[c, 0], n,
                    shrink[c], &ratios[c],
                )
        return result

    def draw_zeros(
        self,
        const float[:, :, ::1] likelihoods,  # IN: from `weigh`, at the old tau
        const uint8_t[:, ::1] labels,  # IN: chain, pixel
        const double[:] old_tau,  # IN: chain
        const double[:] tau,  # IN: chain
        uint64_t key,
        Py_ssize_t index,
    ):
        """Return the labels with the structural zeros made absent, and the number of those.

        A zero of the noise is structural with probability ``tau / (tau + (1 - tau) * f(0))``.
        """
        self.check(likelihoods, labels, tau)
        self.check(likelihoods, labels, old_tau)
        cdef Py_ssize_t c, n = labels.shape[1]
        result = np.empty((len(tau), n), np.uint8), np.empty(len(tau), np.intc)
        cdef uint8_t[:, ::1] kept = result[0]
        cdef int[::1] structural = result[1]
        with nogil:
            for c in range(tau.shape[0]):
                structural[c] = draw_zeros(
                    &self.counts[0], &likelihoods[c, NOISE, 0], &labels[c, 0], &kept[c, 0], n,
                    old_tau[c], tau[c], advance(advance(key, c), index),
                )
        return result

    def regression_sums(
        self,
        const uint8_t[:, ::1] labels,  # IN: from `draw_zeros`
        const double[:, :, ::1] beta,  # IN: chain, component, term
        const double[:] phi,  # IN: chain
    ):
        """Evaluate each component's regression on its pixels, as the fields of `RegressionSums`."""
        cdef Chain chain = self.describe(beta, phi.shape[0])
        if labels.shape[0] != phi.shape[0] or labels.shape[1] != chain.pixels:
            raise ValueError("the arrays differ in shape")
        if self.products is None:
            self.products = _products(np.asarray(self.design))
        cdef Py_ssize_t c, pairs_of_terms = self.products.shape[1]
        shape = len(phi), chain.components, chain.terms + pairs_of_terms, LANES
        by_lane, totals = np.zeros(shape, np.float32), np.empty((len(phi), 3))
        cdef float[:, :, :, ::1] lanes = by_lane
        cdef double[:, ::1] scalars = totals
        with nogil:
            for c in range(phi.shape[0]):
                chain.beta, chain.phi = &beta[c, 0, 0], phi[c]
                regression_sums(
                    chain, &labels[c, 0], &self.products[0, 0, 0], pairs_of_terms,
                    &lanes[c, 0, 0, 0], &scalars[c, 0],
                )
        sums = by_lane.sum(axis=3, dtype=float)
        return totals[:, 0], sums[..., : chain.terms], sums[..., chain.terms :], totals[:, 1:]

    cdef int check(
        self,
        const float[:, :, ::1] likelihoods,
        const uint8_t[:, ::1] labels,
        const double[:] values,
    ) except -1:
        if not (
            likelihoods.shape[0] == labels.shape[0] == values.shape[0]
            and likelihoods.shape[2] == labels.shape[1] == self.counts.shape[0]
        ):
            raise ValueError("the arrays differ in shape")
        return 0


def _products(design):
    """Multiply each pair of terms, as ``[chunk, pair, pixel]``. The first pairs are the terms."""
    padded = np.pad(design, ((0, 0), (0, -design.shape[1] % CHUNK)))
    terms = padded.reshape(len(design), -1, CHUNK).swapaxes(0, 1)
    first, second = np.triu_indices(len(design))
    size = padded.shape[1] * len(first)
    # The result starts on a cache line, as a vector that straddles two takes twice as long to load.
    room = np.empty(size + LANES, np.float32)
    aligned = room[-room.ctypes.data // 4 % LANES :][:size].reshape(-1, len(first), CHUNK)
    return np.multiply(terms[:, first], terms[:, second], out=aligned)


cdef inline void log_folds(
    const Chain* chain, int k, Py_ssize_t start, int n, double* result
) noexcept nogil:
    """Write ``beta[k] @ design`` for ``n`` pixels."""
    cdef const double* beta = chain.beta + k * chain.terms
    cdef const float* plane
    cdef double coefficient = beta[0]
    cdef Py_ssize_t term
    cdef int i
    for i in range(n):
        result[i] = coefficient
    for term in range(1, chain.terms):
        plane, coefficient = chain.design + term * chain.pixels + start, beta[term]
        for i in range(n):
            result[i] += coefficient * plane[i]


cdef inline double bounded(double log_fold) noexcept nogil:
    return min(max(log_fold, <double>-LOG_FOLD_LIMIT), <double>LOG_FOLD_LIMIT)


cdef inline double total(const double* values) noexcept nogil:
    cdef double result = 0
    cdef int i
    for i in range(CHUNK):
        result += values[i]
    return result


cdef dispatched weigh(
    Chain chain, double tau, float* likelihoods, double* log_scale
) noexcept nogil:
    cdef double[COMPONENTS][CHUNK] density
    cdef double[CHUNK] mean, largest
    cdef const float* counts
    cdef float* out
    cdef double phi = chain.phi, shape = 1 / phi if phi else 0, share, extra
    cdef Py_ssize_t chunk, start
    cdef int i, k, n
    for chunk in range((chain.pixels + CHUNK - 1) // CHUNK):
        start = chunk * CHUNK
        n, counts = min(CHUNK, chain.pixels - start), chain.counts + start
        for k in range(chain.components):
            log_folds(&chain, k, start, n, density[k])
            for i in range(n):
                mean[i] = chain.baseline[start + i] * exp(bounded(density[k][i]))
            if phi:
                for i in range(n):
                    mean[i] = (counts[i] + shape) * log(1 + phi * mean[i])
            for i in range(n):
                density[k][i] = counts[i] * bounded(density[k][i]) - mean[i]
        for i in range(n):
            largest[i] = density[0][i]
        for k in range(1, chain.components):
            for i in range(n):
                largest[i] = max(largest[i], density[k][i])
        for i in range(n):
            largest[i] = largest[i] if counts[i] else 0
        for k in range(chain.components):
            out, extra = likelihoods + k * chain.pixels + start, tau if k == NOISE else 0
            share = 1 - extra
            for i in range(n):
                out[i] = share * exp(
                    max(density[k][i] - largest[i], <double>LEAST_LOG_LIKELIHOOD)
                ) + (0 if counts[i] else extra)
        if log_scale != NULL:
            for i in range(n):
                log_scale[start + i] = largest[i]
    return 0


cdef dispatched tau_log_ratio(
    const float* counts,
    const float* likelihoods,
    const uint8_t* labels,
    Py_ssize_t pixels,
    double shrink,
    double* result,
) noexcept nogil:
    """Sum the log ratios of the noise pixels.

    A zero's likelihood ``w`` becomes ``1 - shrink * (1 - w)``, and any other's ``shrink * w``.
    """
    cdef double[CHUNK] sums
    cdef double ratio
    cdef Py_ssize_t chunk, start
    cdef int i
    for i in range(CHUNK):
        sums[i] = 0
    for chunk in range((pixels + CHUNK - 1) // CHUNK):
        start = chunk * CHUNK
        for i in range(<int>min(CHUNK, pixels - start)):
            # Rounding in float32 could otherwise make the ratio zero or negative.
            ratio = max((1 - shrink) / likelihoods[start + i] + shrink, 1e-7 * shrink)
            ratio = shrink if counts[start + i] else ratio
            sums[i] += log(ratio if labels[start + i] == NOISE else 1)
    result[0] = total(sums)
    return 0


cdef dispatched draw_zeros(
    const float* counts,
    const float* likelihoods,
    const uint8_t* labels,
    uint8_t* kept,
    Py_ssize_t pixels,
    float old_tau,
    float tau,
    uint64_t stream,
) noexcept nogil:
    cdef float shrink = (1.0 - tau) / (1.0 - old_tau), weight
    cdef int i, is_structural, structural = 0
    for i in range(<int>pixels):
        weight = tau + (likelihoods[i] - old_tau) * shrink
        is_structural = (
            (labels[i] == NOISE) & (counts[i] == 0) & (uniform(stream, <uint32_t>i) * weight < tau)
        )
        kept[i] = labels[i] + is_structural * (COMPONENTS - NOISE)
        structural += is_structural
    return structural


cdef inline void add_products(const float* values, const float* plane, float* lanes) noexcept nogil:
    """Add one chunk's dot product to ``lanes``, as `LANES` partial sums.

    A compiler may not reorder a single sum of floats, and so could not vectorise it.
    """
    cdef float[LANES] sums
    cdef int i, j
    for j in range(LANES):
        sums[j] = 0
    for i in range(CHUNK // LANES):
        for j in range(LANES):
            sums[j] += values[i * LANES + j] * plane[i * LANES + j]
    for j in range(LANES):
        lanes[j] += sums[j]


cdef dispatched regression_sums(
    Chain chain,
    const uint8_t* labels,  # IN
    const float* products,  # IN
    Py_ssize_t pairs,
    float* lanes,  # IN and OUT: for each component, the gradient and then the information
    double* scalars,  # OUT: the log likelihood; the gradient and the information of log phi
) noexcept nogil:
    cdef double[CHUNK] own, other, mean, values, slopes, squares
    cdef float[CHUNK] score, weight, masked
    cdef int[CHUNK] label
    cdef const float* counts
    cdef const float* source
    cdef float* sums
    cdef double phi = chain.phi, shape = 1 / phi if phi else 0
    cdef double inflation, log_inflation, residual, information
    cdef Py_ssize_t chunk, start, pair
    cdef int i, k, n, part
    for i in range(CHUNK):
        values[i] = slopes[i] = squares[i] = own[i] = score[i] = weight[i] = label[i] = 0
    for chunk in range((chain.pixels + CHUNK - 1) // CHUNK):
        start = chunk * CHUNK
        n, counts = min(CHUNK, chain.pixels - start), chain.counts + start
        for i in range(n):
            label[i] = labels[start + i]
        for i in range(n, CHUNK):
            label[i] = COMPONENTS
        for k in range(chain.components):
            log_folds(&chain, k, start, n, other)
            for i in range(n):
                own[i] = other[i] if label[i] == k else own[i]
        # An absent pixel has no reads, so with a mean of zero it adds nothing.
        for i in range(n):
            mean[i] = chain.baseline[start + i] * exp(bounded(own[i])) * (label[i] != COMPONENTS)
            values[i] += counts[i] * bounded(own[i])
        if phi:
            for i in range(n):
                inflation = 1 + phi * mean[i]  # the variance over the mean
                log_inflation, inflation = log(inflation), 1 / inflation
                residual, information = (counts[i] - mean[i]) * inflation, mean[i] * inflation
                values[i] -= (counts[i] + shape) * log_inflation
                slopes[i] += shape * log_inflation + residual
                squares[i] += information * information
                score[i], weight[i] = residual, information
        else:
            for i in range(n):
                values[i] -= mean[i]
                score[i], weight[i] = counts[i] - mean[i], mean[i]
        sums = lanes
        for k in range(chain.components):
            for part in range(2):
                source = &weight[0] if part else &score[0]
                for i in range(CHUNK):
                    masked[i] = source[i] * (label[i] == k)
                for pair in range(pairs if part else chain.terms):
                    add_products(masked, products + (chunk * pairs + pair) * CHUNK, sums)
                    sums += LANES
    scalars[0], scalars[1] = total(values), total(slopes)
    scalars[2] = phi * phi / (2 + phi) * total(squares)
    return 0
