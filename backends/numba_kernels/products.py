"""The two matrix products for one block of rows, three classes at a time so that twelve registers accumulate.

Everything is a flat pointer. `starts[i]` is where the block's row i begins in X. W, dW and z have one row
for each class: `wide` numbers long in W and dW, and `tall` in z.
"""

from typing import Any

from gradparity.backends.numba_kernels.compiling import inner
from gradparity.backends.numba_kernels.simd import (
    add_quarters_to,
    fma,
    lanes,
    load,
    load_repeated,
    load_row_ends,
    load_rows,
    load_stretched,
    prefetch,
    store,
    store_quarter_totals,
    zeros,
)


def _forward_tile(classes: int) -> Any:
    @inner
    def tile(X: Any, rows: Any, d: int, W: Any, w: int, wide: int, z: Any, at: int, tall: int) -> None:
        """Four rows' dot products with 1, 2 or 3 classes."""
        quarter = lanes(X) // 4
        a = b = c = zeros(X)
        for j in range(0, d, quarter):
            x = load_rows(X, rows, j) if j + quarter <= d else load_row_ends(X, rows, j, d - j)
            a = fma(x, load_repeated(W, w + j), a)
            if classes > 1:
                b = fma(x, load_repeated(W, w + wide + j), b)
            if classes > 2:
                c = fma(x, load_repeated(W, w + 2 * wide + j), c)
        store_quarter_totals(z, at, a)
        if classes > 1:
            store_quarter_totals(z, at + tall, b)
        if classes > 2:
            store_quarter_totals(z, at + 2 * tall, c)

    return tile


def _backward_tile(classes: int) -> Any:
    @inner
    def tile(
        X: Any, starts: Any, n: int, j: int, d: int, dz: Any, at: int, tall: int, dW: Any, w: int, wide: int, ahead: int
    ) -> None:
        """Add the block's share to dW for 1, 2 or 3 classes, and one Vector of columns from j or the rest."""
        if j + lanes(X) <= d:
            a = b = c = zeros(X)
            for i in range(n):
                x = load(X, starts[i] + j)
                prefetch(X, starts[i] + j + ahead)
                a = fma(x, dz[at + i], a)
                if classes > 1:
                    b = fma(x, dz[at + tall + i], b)
                if classes > 2:
                    c = fma(x, dz[at + 2 * tall + i], c)
            store(dW, w + j, load(dW, w + j) + a)
            if classes > 1:
                store(dW, w + wide + j, load(dW, w + wide + j) + b)
            if classes > 2:
                store(dW, w + 2 * wide + j, load(dW, w + 2 * wide + j) + c)
            return
        for column in range(j, d, lanes(X) // 4):  # too few columns to fill a Vector, so four rows fill it
            a = b = c = zeros(X)
            for i in range(0, n, 4):
                x = load_row_ends(X, (starts[i], starts[i + 1], starts[i + 2], starts[i + 3]), column, d - column)
                a = fma(x, load_stretched(dz, at + i), a)
                if classes > 1:
                    b = fma(x, load_stretched(dz, at + tall + i), b)
                if classes > 2:
                    c = fma(x, load_stretched(dz, at + 2 * tall + i), c)
            add_quarters_to(dW, w + column, a)
            if classes > 1:
                add_quarters_to(dW, w + wide + column, b)
            if classes > 2:
                add_quarters_to(dW, w + 2 * wide + column, c)

    return tile


_forward1, _forward2, _forward3 = map(_forward_tile, (1, 2, 3))
_backward1, _backward2, _backward3 = map(_backward_tile, (1, 2, 3))


@inner
def forward(X: Any, starts: Any, n: int, d: int, k: int, W: Any, wide: int, z: Any, tall: int) -> None:
    """z = W @ X.T"""
    for i in range(0, n, 4):
        rows = (starts[i], starts[i + 1], starts[i + 2], starts[i + 3])
        c = 0
        while c < k:
            if k - c == 1:
                _forward1(X, rows, d, W, c * wide, wide, z, c * tall + i, tall)
                c += 1
            elif k - c in (2, 4):  # two and two is quicker than three and one
                _forward2(X, rows, d, W, c * wide, wide, z, c * tall + i, tall)
                c += 2
            else:
                _forward3(X, rows, d, W, c * wide, wide, z, c * tall + i, tall)
                c += 3


@inner
def backward(X: Any, starts: Any, n: int, d: int, k: int, dz: Any, tall: int, dW: Any, wide: int) -> None:
    """dW += dz @ X. The block is in the cache by now, so the memory bus is free to fetch the next one."""
    for j in range(0, d, lanes(X)):
        c = 0
        while c < k:
            ahead = n * d + (lanes(X) // 2 if c else 0)  # a Vector is two cache lines
            if k - c == 1:
                _backward1(X, starts, n, j, d, dz, c * tall, tall, dW, c * wide, wide, ahead)
                c += 1
            elif k - c in (2, 4):
                _backward2(X, starts, n, j, d, dz, c * tall, tall, dW, c * wide, wide, ahead)
                c += 2
            else:
                _backward3(X, starts, n, j, d, dz, c * tall, tall, dW, c * wide, wide, ahead)
                c += 3
