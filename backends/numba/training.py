"""The whole training loop as one compiled function: a single pass over the rows for each step.

The rows go in blocks. W and dW have a row of `wide` numbers for each class, and then the intercepts.
z has a row of `tall` numbers for each class, which is at least a block's rows.
"""

from functools import partial

from gradparity.backends.numba import blocks, handover, losses, products
from gradparity.backends.numba.blocks import Table
from gradparity.backends.numba.compiling import cached, inner
from gradparity.backends.numba.simd import Lanes, Ptr, at, if_equal, lanes, load, pointer, store, total, zeros
from gradparity.shared.training import updates
from gradparity.shared.types import Array

# The model, its outputs, `wide`, `tall`, a block's rows, whether X's are transposed, and where the scratch's pieces end
Layout = tuple[int, int, int, int, int, bool, tuple[int, ...]]

LINEAR, LOGISTIC, SOFTMAX = range(3)
KERNELS = {"linear": LINEAR, "logistic": LOGISTIC, "softmax": SOFTMAX}
UPDATES = (updates.descent, updates.momentum, updates.nesterov, updates.scaled_by_squares, updates.adam)
GRADIENT_ONLY, LOSS_ONLY = -1, -2  # in place of a position in UPDATES
PADDING, INTERCEPT, WEIGHT = range(3)  # the roles of the packed parameters; an absent intercept is padding

_descent, _momentum, _nesterov, _scaled, _adam = map(inner, UPDATES)  # the optimisers' own formulas, on Vectors


@inner
def _batch_size(batches: Array, t: int, all_rows: int) -> int:
    """How many rows step t has. A short batch is padded with -1, and a table with no columns stands for all rows."""
    n = batches.shape[1]
    while n and batches[t, n - 1] < 0:
        n -= 1
    return n or all_rows


@partial(inner, forceinline=False)
def _share(
    part: int, X: Table, y: Table, batches: Array, t: int, layout: Layout, backward: bool, W: Ptr, scratch: Array
) -> float:
    """One part of the rows: their summed loss, and their summed gradient at the start of scratch[part]."""
    model, k, wide, tall, block_rows, transposed, places = layout
    parts, size, d, outputs = len(scratch), places[0], X[0].shape[1], y[0].shape[1]
    dW = pointer(scratch, part)
    z, x_rows, x_columns = at(dW, places[0]), at(dW, places[1]), at(dW, places[2])
    y_rows, y_columns = at(dW, places[3]), at(dW, places[4])
    rows, n = batches[t if batches.shape[1] else 0], _batch_size(batches, t, len(X[0]))
    b, db = at(W, k * wide), at(dW, k * wide)
    for j in range(0, size, lanes(z)):
        store(dW, j, zeros(z))
    loss, end = 0.0, n * (part + 1) // parts
    for first in range(n * part // parts, end, block_rows):
        count = min(block_rows, end - first)
        x, height, length = (blocks.take(X, rows, first, count, x_rows), d), count, d
        ahead = at(x[0], 0 if len(rows) else count * d)  # a batch's next rows could be anywhere
        if transposed:
            blocks.transpose((x_columns, tall), x, count, d)
            x, height, length = (x_columns, tall), d, count
        target = blocks.take(y, rows, first, count, y_rows)
        if outputs > 1:
            blocks.transpose((y_columns, tall), (target, outputs), count, outputs)
            target = y_columns

        for c in range(k):
            for i in range(0, count, lanes(z)):
                store(z, c * tall + i, zeros(z) + b[c])
        ahead = products.multiply(not transposed, (z, tall), (W, wide), x, k, height, length, ahead)  # z += W @ X.T
        block = zeros(z)
        for i in range(0, count, lanes(z)):
            if model == LINEAR:
                block = block + losses.linear(z, target, i, k, tall, count - i)
            elif model == LOGISTIC:
                block = block + losses.logistic(z, target, i, count - i)
            else:
                block = block + losses.softmax(z, target, i, k, tall, count - i)
        loss += total(block)

        if backward:
            products.multiply(transposed, (dW, wide), (z, tall), x, k, height, length, ahead)  # dW += dz @ X
            for c in range(k):
                block = zeros(z)
                for i in range(0, count, lanes(z)):
                    block = block + load(z, c * tall + i)
                db[c] += total(block)
    return loss


@inner
def _update(kind: int, w: Lanes, g: Lanes, M: Ptr, V: Ptr, j: int, c: Ptr) -> Lanes:
    """A Vector of parameters after the step. The optimiser's memory of them, at M[j] and V[j], is updated in place."""
    if kind == 0:
        return _descent(w, g, (), (c[0],))[0]
    m, v = load(M, j), load(V, j)
    if kind == 1:
        w, (m,) = _momentum(w, g, (m,), (c[0], c[1]))
    elif kind == 2:
        w, (m,) = _nesterov(w, g, (m,), (c[0], c[1]))
    elif kind == 3:
        w, (m,) = _scaled(w, g, (m,), (c[0], c[1], c[2], c[3]))
    else:
        w, (m, v) = _adam(w, g, (m, v), (c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]))
    store(M, j, m)
    store(V, j, v)
    return w


@cached
def train(
    thread: int,
    board: Array,
    X: Table,
    y: Table,
    layout: Layout,
    mean: bool,
    l2: float,
    roles: Array,
    kind: int,
    state: Array,
    table: Array,
    batches: Array,
    scratch: Array,
    sums: Array,
    curve: Array,
) -> None:
    """A step for each entry of `curve`. state[0] is the parameters, and the rest is the optimiser's memory.

    Thread 0 leads. Any other helps: it takes its own part of each step's rows, until the board is closed.
    """
    parts, size = len(sums), len(roles)
    W, M, V, gradient = pointer(state, 0), pointer(state, 1), pointer(state, 2), pointer(scratch, 0)
    backward = kind != LOSS_ONLY
    if thread > 0:
        while handover.take_next(board, thread):
            sums[thread] = _share(thread, X, y, batches, board[thread, handover.STEP], layout, backward, W, scratch)
            handover.finish(board, thread)
        return

    for t in range(len(curve)):
        for part in range(1, parts):
            handover.offer(board, part, t)
        for part in range(parts):
            if part == 0 or handover.take(board, part):  # a helper that is late, or absent, is not waited for
                sums[part] = _share(part, X, y, batches, t, layout, backward, W, scratch)
                handover.finish(board, part)
        loss, squares, weight = 0.0, 0.0, 1 / _batch_size(batches, t, len(X[0])) if mean else 1.0
        for part in range(parts):
            handover.wait(board, part)
            loss += sums[part]

        for j in range(0, size, lanes(W)):
            w, g, role = load(W, j), load(gradient, j), load(pointer(roles, 0), j)
            for part in range(1, parts):
                g = g + load(pointer(scratch, part), j)
            g = g * weight
            if l2:
                penalised = if_equal(role, WEIGHT, w, 0.0)
                squares += total(penalised * penalised)
                g = g + l2 * penalised
            if kind >= 0:
                w = _update(kind, w, g, M, V, j, pointer(table, t))
                store(W, j, if_equal(role, PADDING, 0.0, w))  # the products rely on these zeros
            else:
                store(gradient, j, g)
        curve[t] = loss * weight + l2 / 2 * squares
