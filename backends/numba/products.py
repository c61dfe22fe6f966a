"""The two matrix products for one block of rows, two classes at a time so that eight registers accumulate.

Everything is a flat pointer. `starts[i]` is where the block's row i begins in X. W, dW and z have one row
for each class: `wide` numbers long in W and dW, and `tall` in z. Each function is inlined with `pair`
known, so its tests cost nothing.
"""

from gradparity.backends.numba import simd
from gradparity.backends.numba.compiling import inner
from gradparity.backends.numba.simd import Ptr, fma, lanes, load, store, zeros

Four = tuple[int, int, int, int]  # where four rows begin


@inner
def _dots(pair: bool, X: Ptr, rows: Four, d: int, W: Ptr, w: int, wide: int, z: Ptr, at: int, tall: int) -> None:
    """Four rows' dot products with one class, or with a pair."""
    quarter = lanes(X) // 4
    end = (d - 1) & -quarter  # the rows' ragged ends come first, so that the loop needs no test
    x = simd.load_row_ends(X, rows, end, d - end)
    a = x * simd.load_repeated(W, w + end)
    b = x * simd.load_repeated(W, w + wide + end) if pair else a
    j = 0
    while j < end:
        x = simd.load_rows(X, rows, j)
        a = fma(x, simd.load_repeated(W, w + j), a)
        if pair:
            b = fma(x, simd.load_repeated(W, w + wide + j), b)
        j += quarter
    simd.store_quarter_totals(z, at, a)
    if pair:
        simd.store_quarter_totals(z, at + tall, b)


@inner
def forward(X: Ptr, starts: Ptr, n: int, d: int, k: int, W: Ptr, wide: int, z: Ptr, tall: int) -> None:
    """z = W @ X.T"""
    for i in range(0, n, 4):
        rows = (starts[i], starts[i + 1], starts[i + 2], starts[i + 3])
        for c in range(0, k - 1, 2):
            _dots(True, X, rows, d, W, c * wide, wide, z, c * tall + i, tall)
        if k % 2:
            _dots(False, X, rows, d, W, (k - 1) * wide, wide, z, (k - 1) * tall + i, tall)


@inner
def _strip(
    pair: bool, c: int, j: int, X: Ptr, starts: Ptr, n: int, d: int, dz: Ptr, tall: int, dW: Ptr, wide: int
) -> None:
    """Add the block's share to dW for class c (and the next), and one Vector of columns from j or the rest."""
    at, w = c * tall, c * wide
    if j + lanes(X) <= d:
        # The block is in the cache by now, so the memory bus is free to fetch the next one, a line at a time.
        line = lanes(X) // 2
        ahead = starts[0] + n * (d + j + (line if c else 0))
        a = b = zeros(X)
        for i in range(n):
            x = load(X, starts[i] + j)
            simd.prefetch(X, ahead + i * line)
            a = fma(x, dz[at + i], a)
            if pair:
                b = fma(x, dz[at + tall + i], b)
        store(dW, w + j, load(dW, w + j) + a)
        if pair:
            store(dW, w + wide + j, load(dW, w + wide + j) + b)
        return
    for column in range(j, d, lanes(X) // 4):  # too few columns to fill a Vector, so four rows fill it
        a = b = zeros(X)
        for i in range(0, n, 4):
            x = simd.load_row_ends(X, (starts[i], starts[i + 1], starts[i + 2], starts[i + 3]), column, d - column)
            a = fma(x, simd.load_stretched(dz, at + i), a)
            if pair:
                b = fma(x, simd.load_stretched(dz, at + tall + i), b)
        simd.add_quarters_to(dW, w + column, a)
        if pair:
            simd.add_quarters_to(dW, w + wide + column, b)


@inner
def backward(X: Ptr, starts: Ptr, n: int, d: int, k: int, dz: Ptr, tall: int, dW: Ptr, wide: int) -> None:
    """dW += dz @ X"""
    for j in range(0, d, lanes(X)):
        for c in range(0, k - 1, 2):
            _strip(True, c, j, X, starts, n, d, dz, tall, dW, wide)
        if k % 2:
            _strip(False, k - 1, j, X, starts, n, d, dz, tall, dW, wide)
