"""The whole training loop as one compiled function: a single pass over the rows for each step."""

from functools import partial

from gradparity.backends.numba import handover, losses, products
from gradparity.backends.numba.compiling import cached, inner
from gradparity.backends.numba.simd import Ptr, lanes, load, pointer, store, total, zeros
from gradparity.shared.training import updates
from gradparity.shared.types import Array

Space = tuple[Array, ...]  # scratch arrays, with a part of each for every thread

LINEAR, LOGISTIC, SOFTMAX = range(3)
KERNELS = {"linear": LINEAR, "logistic": LOGISTIC, "softmax": SOFTMAX}
UPDATES = (updates.descent, updates.momentum, updates.nesterov, updates.scaled_by_squares, updates.adam)
GRADIENT_ONLY, LOSS_ONLY = -1, -2  # in place of a position in UPDATES

# The optimisers' own formulas, here on one number at a time. These flags only let x**0.5 become a square root.
_descent, _momentum, _nesterov, _scaled, _adam = (inner(f, fastmath={"afn", "nsz", "ninf"}) for f in UPDATES)


@partial(inner, forceinline=False)
def _share(
    part: int, X: Array, y: Array, rows: Array, n: int, model: int, backward: bool, W: Array, space: Space
) -> None:
    """One thread's rows: their summed loss, and their summed gradient. The intercept is W's last column."""
    dWs, zs, targets, offsets, sums = space
    (parts, k, wide), d, tall, outputs = dWs.shape, X.shape[1], zs.shape[2], y.shape[1]
    x, labels, w = pointer(X), pointer(y), pointer(W)
    dW, z, target, starts = pointer(dWs[part]), pointer(zs[part]), pointer(targets[part]), pointer(offsets[part])
    for j in range(k * wide):
        dW[j] = 0
    loss, end = 0.0, n * (part + 1) // parts
    for first in range(n * part // parts, end, tall):
        count = min(tall, end - first)
        for i in range(count):
            starts[i] = rows[first + i] if len(rows) else first + i
        for c in range(outputs):
            for i in range(count):
                target[c * tall + i] = labels[starts[i] * outputs + c]
        for i in range(count):
            starts[i] *= d
        for i in range(count, (count + 3) & -4):  # rows go in fours, and these spare ones get dz = 0
            starts[i] = starts[0]
        products.forward(x, starts, count, d, k, w, wide, z, tall)
        block = zeros(z)
        for i in range(0, count, lanes(z)):
            for c in range(k):
                store(z, c * tall + i, load(z, c * tall + i) + w[c * wide + wide - 1])
            if model == LINEAR:
                block = block + losses.linear(z, target, i, k, tall, count - i)
            elif model == LOGISTIC:
                block = block + losses.logistic(z, target, i, count - i)
            else:
                block = block + losses.softmax(z, target, i, k, tall, count - i)
        loss += total(block)
        if backward:
            products.backward(x, starts, count, d, k, z, tall, dW, wide)
            for c in range(k):
                db = zeros(z)
                for i in range(0, count, lanes(z)):
                    db = db + load(z, c * tall + i)
                dW[c * wide + wide - 1] += total(db)
    sums[part] = loss


@inner
def _batch(batches: Array, t: int, all_rows: int) -> tuple[Array, int]:
    """The rows of step t (none stands for all), and how many they are."""
    rows = batches[t if batches.shape[1] else 0]
    n = len(rows) or all_rows
    while len(rows) and rows[n - 1] < 0:
        n -= 1
    return rows, n


@inner
def _update(kind: int, size: int, w: Ptr, g: Ptr, m: Ptr, v: Ptr, c: Ptr) -> None:
    if kind == 0:
        one = (c[0],)
        for j in range(size):
            w[j] = _descent(w[j], g[j], (), one)[0]
    elif kind <= 2:
        two = (c[0], c[1])
        for j in range(size):
            w[j], (m[j],) = _momentum(w[j], g[j], (m[j],), two) if kind == 1 else _nesterov(w[j], g[j], (m[j],), two)
    elif kind == 3:
        four = (c[0], c[1], c[2], c[3])
        for j in range(size):
            w[j], (m[j],) = _scaled(w[j], g[j], (m[j],), four)
    else:
        eight = (c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7])
        for j in range(size):
            w[j], (m[j], v[j]) = _adam(w[j], g[j], (m[j], v[j]), eight)


@cached
def train(
    thread: int,
    board: Array,
    X: Array,
    y: Array,
    model: int,
    mean: bool,
    l2: float,
    intercept: bool,
    kind: int,
    state: Array,
    table: Array,
    batches: Array,
    space: Space,
    curve: Array,
) -> None:
    """A step for each entry of `curve`. state[0] is W, and the rest is the optimiser's memory.

    Thread 0 leads. Any other helps: it takes its own part of each step's rows, until the board is closed.
    """
    dWs, sums = space[0], space[4]
    parts, k, wide = dWs.shape
    W, size = state[0], k * wide
    w, g, m, v = pointer(W), pointer(dWs), pointer(state[1]), pointer(state[2])
    backward = kind != LOSS_ONLY
    if thread > 0:
        while handover.take_next(board, thread):
            rows, n = _batch(batches, board[thread, handover.STEP], len(X))
            _share(thread, X, y, rows, n, model, backward, W, space)
            handover.finish(board, thread)
        return

    for t in range(len(curve)):
        rows, n = _batch(batches, t, len(X))
        for part in range(1, parts):
            handover.offer(board, part, t)
        for part in range(parts):
            if part == 0 or handover.take(board, part):  # a helper that is late, or absent, is not waited for
                _share(part, X, y, rows, n, model, backward, W, space)
                handover.finish(board, part)
        for part in range(1, parts):
            handover.wait(board, part)

        loss, squares = sums[0], 0.0
        for part in range(1, parts):
            loss += sums[part]
            for j in range(size):
                g[j] += g[part * size + j]
        weight = X.dtype.type(1 / n if mean else 1.0)
        for j in range(size):
            g[j] *= weight
        for c in range(k):
            if not intercept:
                g[c * wide + wide - 1] = 0
            for j in range(c * wide, c * wide + wide - 1 if l2 else 0):
                squares += w[j] * w[j]
                g[j] += l2 * w[j]
        curve[t] = loss * weight + l2 / 2 * squares
        if kind >= 0:
            _update(kind, size, w, g, m, v, pointer(table[t]))
