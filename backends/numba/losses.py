"""The three losses of numpy_backend.py, on one Vector of rows. Each turns z into dz in place, and returns the loss."""

import math

from gradparity.backends.numba import simd
from gradparity.backends.numba.compiling import inner
from gradparity.backends.numba.simd import Lanes, Ptr, fma, if_equal, if_less, keep, lanes, load, store, zeros

DOUBLES = simd.BYTES // 8  # the lanes of a float64 Vector
LN2_HIGH = 0.693359375  # so few bits that its product with a whole number is exact
LN2_LOW = -2.1219444005469058e-4
EXP_SERIES = tuple(1 / math.factorial(n) for n in range(14))
ATANH_SERIES = tuple(2 / (2 * n + 1) for n in range(17))


@inner
def exp(x: Lanes) -> Lanes:
    """For x <= 0: 2**n * exp(r), with n whole and |r| <= ln(2) / 2."""
    terms, least = (14, -700.0) if lanes(x) == DOUBLES else (8, -80.0)  # float64, or float32
    clipped = if_less(x, least, least, x)
    n = simd.nearest_whole(clipped * (1 / math.log(2)))
    r = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, clipped))
    series = zeros(x)
    for i in range(terms):
        series = fma(series, r, EXP_SERIES[terms - 1 - i])
    return if_less(x, least, 0.0, series * simd.power_of_two(n))


@inner
def log1p(s: Lanes) -> Lanes:
    """For 0 <= s <= 1: 2 atanh(s / (2 + s))."""
    terms = 17 if lanes(s) == DOUBLES else 8
    u = s / (s + 2.0)
    series, square = zeros(s), u * u
    for i in range(terms):
        series = fma(series, square, ATANH_SERIES[terms - 1 - i])
    return u * series


@inner
def linear(z: Ptr, y: Ptr, i: int, k: int, tall: int, rows: int) -> Lanes:
    loss = zeros(z)
    for c in range(k):
        residual = keep(load(z, c * tall + i) - load(y, c * tall + i), rows)
        loss = fma(residual, residual, loss)
        store(z, c * tall + i, residual * 2.0)
    return loss


@inner
def logistic(z: Ptr, y: Ptr, i: int, rows: int) -> Lanes:
    sign = 1.0 - load(y, i) * 2.0
    u = sign * load(z, i)
    small = exp(if_less(u, 0.0, u, 0.0 - u))
    store(z, i, keep(sign * if_less(u, 0.0, small, 1.0) / (small + 1.0), rows))
    return keep(if_less(u, 0.0, 0.0, u) + log1p(small), rows)


@inner
def softmax(z: Ptr, y: Ptr, i: int, k: int, tall: int, rows: int) -> Lanes:
    label, largest = load(y, i), load(z, i)
    for c in range(1, k):
        logit = load(z, c * tall + i)
        largest = if_less(largest, logit, logit, largest)
    total = chosen = zeros(z)
    for c in range(k):
        shifted = load(z, c * tall + i) - largest
        chosen = if_equal(label, c, shifted, chosen)
        e = exp(shifted)
        total = total + e
        store(z, c * tall + i, e)
    share = 1.0 / total
    for c in range(k):
        store(z, c * tall + i, keep(load(z, c * tall + i) * share - if_equal(label, c, 1.0, 0.0), rows))
    n = simd.exponent(total)  # total = 2**n * (1 + s)
    return keep(n * math.log(2) + log1p(total * simd.power_of_two(0.0 - n) - 1.0) - chosen, rows)
