"""Passes over a map's pixels. Sparse rows are as in `Rows`: pointers, columns and values."""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from vector cimport dispatched

ctypedef fused count_t:
    int32_t
    int64_t
    float


def fill_band(
    const int64_t[::1] pointers,  # IN
    const int32_t[::1] columns,  # IN
    const count_t[::1] values,  # IN
    Py_ssize_t first,
    Py_ssize_t end,
    count_t[:, ::1] band,  # IN and OUT
):
    """Copy rows from ``first`` on into their band, leaving out columns from ``end`` on."""
    cdef Py_ssize_t row, at, limit
    check_rows(pointers, columns.shape[0], values.shape[0], band.shape[0])
    with nogil:
        for row in range(band.shape[0]):
            limit = min(first + row + band.shape[1], end)
            for at in range(pointers[row], pointers[row + 1]):
                if not first + row <= columns[at] < limit:
                    break
                band[row, columns[at] - first - row] = values[at]


def overlay(
    const int64_t[::1] pointers,  # IN
    const int32_t[::1] columns,  # IN
    const count_t[::1] values,  # IN
    Py_ssize_t first,
    const float[:, ::1] rates,  # IN: the band of the same rows
    const float[:, ::1] sd=None,  # IN: as rates
    float reads_per_contact=1,
):
    """Return both bins, the estimate and the count of each pixel with a rate or a count.

    The estimate is the rate where that is positive, and the count elsewhere. Given ``sd``, a fifth
    column has it, or else the sampling error of the count.
    """
    cdef Py_ssize_t row, at, d, n = 0, capacity = values.shape[0] + rates.shape[0] * rates.shape[1]
    cdef count_t count
    check_rows(pointers, columns.shape[0], values.shape[0], rates.shape[0])
    result = [np.empty(capacity, dtype) for dtype in ("i4", "i4", "f4", np.asarray(values).dtype)]
    cdef int32_t[::1] bin1 = result[0], bin2 = result[1]
    cdef float[::1] estimates = result[2]
    cdef count_t[::1] counts = result[3]
    cdef bint has_sd = sd is not None
    cdef float[::1] errors
    if has_sd:
        if sd.shape[0] != rates.shape[0] or sd.shape[1] != rates.shape[1]:
            raise ValueError("the arrays differ in shape")
        result.append(np.empty(capacity, "f4"))
        errors = result[4]
    with nogil:
        for row in range(rates.shape[0]):
            at = pointers[row]
            for d in range(rates.shape[1]):
                count = 0
                if at < pointers[row + 1]:
                    count = values[at] * (columns[at] == first + row + d)
                    at += count != 0
                bin1[n], bin2[n], counts[n] = first + row, first + row + d, count
                estimates[n] = rates[row, d] if rates[row, d] > 0 else count
                if has_sd:
                    errors[n] = sd[row, d] if rates[row, d] > 0 else sqrt(count * reads_per_contact)
                n += estimates[n] > 0
            for at in range(at, pointers[row + 1]):
                bin1[n], bin2[n] = first + row, columns[at]
                estimates[n], counts[n] = values[at], values[at]
                if has_sd:
                    errors[n] = sqrt(values[at] * reads_per_contact)
                n += 1
    return [column[:n] for column in result]


def tally(const count_t[:, ::1] band, Py_ssize_t ignored):
    """Return a band's marginal sums.

    They are each bin's reads on the first ``ignored`` diagonals, each bin's reads on the other
    diagonals, and each diagonal's reads.
    """
    cdef Py_ssize_t n_rows = band.shape[0], width = band.shape[1], row, d
    cdef double* sums
    result = np.zeros((2, n_rows + width)), np.zeros(width)
    cdef double[:, ::1] bins = result[0]
    cdef double[::1] diagonals = result[1]
    ignored = min(ignored, width)
    with nogil:
        for row in range(n_rows):
            sums = &bins[0, row]
            for d in range(ignored):
                sums[d] += band[row, d]
            sums = &bins[1, row]
            for d in range(ignored, width):
                sums[d] += band[row, d]
            for d in range(width):
                diagonals[d] += band[row, d]
    for part, diagonals_of_part in zip(result[0], (slice(ignored), slice(ignored, None))):
        part[:n_rows] += np.asarray(band)[:, diagonals_of_part].sum(axis=1, dtype=float)
    return *result[0], result[1]


def links(
    const int32_t[::1] bin1,  # IN: sorted
    const int32_t[::1] bin2,  # IN
    const float[::1] counts,  # IN
    Py_ssize_t ignored,
    int64_t[::1] nonzeros,  # IN and OUT: each bin's number of pixels that are kept
):
    """Return the positive pixels past the ``ignored`` diagonals, as sparse rows from bin1[0] on."""
    cdef Py_ssize_t at, n = 0, size = bin1.shape[0], first = bin1[0], last = bin1[size - 1]
    if not size == bin2.shape[0] == counts.shape[0]:
        raise ValueError("the arrays differ in shape")
    result = np.zeros(last - first + 2, np.int64), np.empty(size, "i4"), np.empty(size, "f4")
    cdef int64_t[::1] ends = result[0]
    cdef int32_t[::1] columns = result[1]
    cdef float[::1] values = result[2]
    with nogil:
        for at in range(size):
            if not (0 <= first <= bin1[at] <= last and bin2[at] < nonzeros.shape[0]):
                raise ValueError("a pixel is out of order, or off the map")
            if bin2[at] - bin1[at] >= ignored and counts[at] > 0:
                columns[n], values[n] = bin2[at], counts[at]
                nonzeros[bin2[at]] += 1
                n += 1
                ends[bin1[at] - first + 1] = n
    pointers = np.maximum.accumulate(result[0])
    np.asarray(nonzeros)[first : last + 1] += np.diff(pointers)
    return pointers, result[1][:n], result[2][:n]


def add_product(
    const int64_t[::1] pointers,  # IN: from `links`, as are the next two
    const int32_t[::1] columns,  # IN
    const float[::1] values,  # IN
    Py_ssize_t first,
    const float[::1] vector,  # IN
    double[::1] result,  # IN and OUT
):
    """Add ``(U + U.T) @ vector`` to ``result``, where U holds these rows of an upper triangle."""
    cdef Py_ssize_t row, at
    cdef double own, total
    check_rows(pointers, columns.shape[0], values.shape[0], pointers.shape[0] - 1)
    with nogil:
        for row in range(pointers.shape[0] - 1):
            own, total = vector[first + row], 0
            for at in range(pointers[row], pointers[row + 1]):
                total += values[at] * vector[columns[at]]
                result[columns[at]] += values[at] * own
            result[first + row] += total


def shuffled(numbers):
    """Return all the numbers' first bytes, then their second bytes and so on: HDF5's shuffle."""
    result = np.empty(numbers.nbytes, np.uint8)
    cdef const uint8_t[::1] source = numbers.view(np.uint8)
    cdef uint8_t[::1] planes = result
    cdef int size = numbers.itemsize
    with nogil:
        shuffle(&source[0], &planes[0], source.shape[0] // size, size)
    return result


cdef dispatched shuffle(const uint8_t* source, uint8_t* planes, int n, int size) noexcept nogil:
    cdef int byte, i
    # Shifts vectorise far better than strided bytes. They assume a little-endian machine.
    for byte in range(size):
        if size == 8:
            for i in range(n):
                planes[i] = (<const uint64_t*>source)[i] >> 8 * byte
        elif size == 4:
            for i in range(n):
                planes[i] = (<const uint32_t*>source)[i] >> 8 * byte
        else:
            for i in range(n):
                planes[i] = source[i * size + byte]
        planes += n
    return 0


def unshuffle(const uint8_t[::1] planes, numbers):
    """Fill an array of 4-byte or 8-byte numbers from their shuffled bytes."""
    cdef uint8_t[::1] target = numbers.view(np.uint8)
    cdef int size = numbers.itemsize
    if planes.shape[0] != target.shape[0] or size not in (4, 8):
        raise ValueError("a chunk has the wrong length")
    with nogil:
        join_planes(&planes[0], &target[0], target.shape[0] // size, size)


cdef dispatched join_planes(const uint8_t* planes, uint8_t* target, int n, int size) noexcept nogil:
    cdef int byte, i
    cdef uint64_t number
    if size == 8:
        for i in range(n):
            number = 0
            for byte in range(8):
                number |= <uint64_t>planes[<Py_ssize_t>byte * n + i] << 8 * byte
            (<uint64_t*>target)[i] = number
    else:
        for i in range(n):
            number = 0
            for byte in range(4):
                number |= <uint64_t>planes[<Py_ssize_t>byte * n + i] << 8 * byte
            (<uint32_t*>target)[i] = <uint32_t>number
    return 0


cdef int check_rows(
    const int64_t[::1] pointers, Py_ssize_t columns, Py_ssize_t values, Py_ssize_t n_rows
) except -1:
    if pointers.shape[0] != n_rows + 1 or not pointers[n_rows] == columns == values:
        raise ValueError("the arrays differ in shape")
    return 0
