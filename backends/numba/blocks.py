"""A block of rows of X or y, in the form that the products and the losses read.

They read a little past a block's end, which must not be past the array's. So the last rows are read from a copy
that has zeros after it.
"""

import numpy as np

from gradparity.backends.numba.compiling import inner
from gradparity.backends.numba.simd import BYTES, Emitter, Matrix, Ptr, Value, at, instruction, pointer
from gradparity.shared.types import Array

Table = tuple[Array, Array, int]  # all the rows, the copy of the last ones, and the row where that copy starts


def table(data: Array, tall: int) -> Table:
    """`data`, for blocks of up to `tall` rows."""
    margin = BYTES // data.itemsize  # rows: no read goes further than this
    last = data[-(tall + margin) :]
    padded = np.zeros((len(last) + margin, data.shape[1]), data.dtype)
    padded[: len(last)] = last
    data = data.view()
    data.flags.writeable = False  # always, or Numba would compile once for each case
    return data, padded, len(data) - len(last)


@inner
def _row(source: Table, i: int) -> Ptr:
    data, padded, start = source
    return pointer(data, i) if i < start else pointer(padded, i - start)


@instruction("nothing")
def _copy(e: Emitter, target: Ptr, source: Ptr, count: Value, later: Ptr) -> None:
    """Copy a row in whole registers, and start fetching a `later` one, which the processor cannot foresee."""
    with e.loop(0, count, e.width) as j:
        e.prefetch(e.b.gep(later, [j]))
        e.store(e.b.gep(target, [j]), e.load(e.b.gep(source, [j]), e.width))


@inner
def take(source: Table, rows: Array, first: int, count: int, spare: Ptr) -> Ptr:
    """`count` of the `rows`, gathered in `spare`. No rows stands for all, which are in order already."""
    if not len(rows):
        return _row(source, first)
    d = source[0].shape[1]
    for i in range(count):
        row = _row(source, rows[first + i])
        if d == 1:  # as y mostly is
            spare[i] = row[0]
        else:
            later = _row(source, rows[first + min(i + 4, count - 1)])
            _copy(at(spare, i * d), row, d, later)
    return spare


@instruction("nothing")
def transpose(e: Emitter, out: Matrix, block: Matrix, rows: Value, columns: Value) -> None:
    """out = block.T, for a register of rows and 16 bytes of columns at a time."""
    side = 16 // e.itemsize
    # In this order, each square of side x side turns within its own 16 bytes, where shuffles are quickest.
    order = [square + row for row in range(side) for square in range(0, e.width, side)]
    with e.loop(0, rows, e.width) as i, e.loop(0, columns, side) as j:
        source, target = e.corner(block, i, j), e.corner(out, j, i)
        tile = e.join([e.load(e.entry(source, row, 0), side) for row in order])
        for column in range(side):
            turned = e.shuffle(tile, [order.index(row) * side + column for row in range(e.width)])
            e.store(e.entry(target, column, 0), turned)
