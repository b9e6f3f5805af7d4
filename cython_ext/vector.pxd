"""What the kernels share: arithmetic without branches or calls, which compilers can vectorise."""

from libc.stdint cimport uint32_t, uint64_t

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && __GNUC__ >= 12
    #define FOR_EACH_CPU \
        __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
    #pragma GCC diagnostic ignored "-Wattributes"
    #else
    #define FOR_EACH_CPU
    #endif
    """
    # A function of this type is compiled for several vector units, and one is chosen on loading.
    ctypedef int dispatched "FOR_EACH_CPU int"

cdef enum:
    COMPONENTS = 6  # the most components; also the label of an absent pixel
    CHUNK = 256  # the pixels worked on at once, in buffers on the stack

cdef union Bits:
    double number
    uint64_t bits


cdef inline uint64_t advance(uint64_t stream, Py_ssize_t index) noexcept nogil:
    """Derive a stream of random numbers from another (SplitMix64)."""
    cdef uint64_t value = stream + <uint64_t>(index + 1) * 0x9E3779B97F4A7C15ULL
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBULL
    return value ^ (value >> 31)


cdef inline float uniform(uint64_t stream, uint32_t index) noexcept nogil:
    """Hash a stream and an index to [0, 1), after MurmurHash3's finaliser.

    It works in 32 bits, because not every vector unit can multiply in 64.
    """
    cdef uint32_t value = <uint32_t>stream + index * 0x9E3779B9U
    value = (value ^ (value >> 16) ^ <uint32_t>(stream >> 32)) * 0x85EBCA6BU
    value = (value ^ (value >> 13)) * 0xC2B2AE35U
    return <int>(value >> 8) * <float>(1.0 / 16777216)


cdef inline double exp(double x) noexcept nogil:
    """Return ``e^x`` as ``2^k * e^r``, by Taylor's series in r: within 1e-12 if ``|x| < 700``."""
    cdef Bits k, result
    # Adding 1.5 * 2^52 rounds to a whole number, and leaves that in the low bits.
    k.number = x * 1.4426950408889634 + 6755399441055744.0
    cdef double r = x - (k.number - 6755399441055744.0) * 0.6931471805599453
    cdef double tail = 1.0 / 5040 + r * (1.0 / 40320 + r * (1.0 / 362880 + r * (1.0 / 3628800)))
    tail = 1.0 / 6 + r * (1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r * tail)))
    result.number = 1 + r * (1 + r * (0.5 + r * tail))
    result.bits += k.bits << 52
    return result.number


cdef inline double log(double x) noexcept nogil:
    """Return the logarithm of a positive ``x = 2^k * m``, within 1e-12.

    It is ``k * log(2) + 2 * atanh((m - 1) / (m + 1))``, with a series for atanh.
    """
    cdef Bits m, k
    m.number = x
    # With this added, the exponent steps up at the square root of 2, so that m stays near 1.
    k.bits = (m.bits + 0x00095F619980C433ULL) >> 52
    m.bits -= (k.bits - 1023) << 52
    k.bits |= 0x4330000000000000ULL  # 2^52
    cdef double s = (m.number - 1) / (m.number + 1), z = s * s
    cdef double tail = 2.0 / 9 + z * (2.0 / 11 + z * (2.0 / 13 + z * (2.0 / 15)))
    tail = s * (2 + z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * tail))))
    return (k.number - (4503599627370496.0 + 1023)) * 0.6931471805599453 + tail
