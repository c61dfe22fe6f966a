"""The two matrix products for one block of rows. In both, A and out have a row for each class.

A tile of out stays in registers while it is summed, so that each load serves several multiplications. The tile's
size depends on the processor, so its loops are written as LLVM instructions: there `range` runs while compiling,
and `e.loop` is a loop of the compiled code.

Nothing is ragged. Sizes are rounded up to whole registers and tiles, so B is read and out is written a little past
their ends. What is extra in a sum meets zeros in A, and the caller ignores what is extra in out.
"""

from collections.abc import Iterator
from functools import partial

from llvmlite import ir
from numba.core import cgutils

from gradparity.backends.numba import simd
from gradparity.backends.numba.compiling import inner
from gradparity.backends.numba.simd import Emitter, Matrix, Ptr, Value, corner, instruction

TILE = 4  # registers of sums for each class
CLASSES = min(5, (simd.REGISTERS - 1) // (TILE + 1))  # in a tile: each needs a register for A, and all share one for B
CHUNK = 16  # Vectors of B's columns at a time, so that what is used again is still in the cache
CACHE_LINE = 64


class _Tile:
    """Registers of sums that start at zero."""

    def __init__(self, e: Emitter, classes: int, across: int) -> None:
        zero = ir.VectorType(e.scalar, e.width)(None)
        self.e = e
        self.variables = [[cgutils.alloca_once_value(e.b, zero) for _ in range(across)] for _ in range(classes)]

    def add_products(self, left: list[Value], right: list[Value]) -> None:
        """sums[c][r] += left[c] * right[r]"""
        e = self.e
        for r, factor in enumerate(right):
            for c, row in enumerate(self.variables):
                e.b.store(e.math("fmuladd", left[c], factor, e.b.load(row[r])), row[r])

    def sums(self, c: int) -> list[Value]:
        return [self.e.b.load(variable) for variable in self.variables[c]]


class _Fetcher:
    """Brings the next block from memory while this one is multiplied, a little for each register of B."""

    def __init__(self, e: Emitter, ahead: Ptr, pace: Value) -> None:
        self.e, self.variable, self.pace = e, cgutils.alloca_once_value(e.b, ahead), pace

    def ahead(self) -> Ptr:
        return self.e.b.load(self.variable)

    def fetch(self, registers: int) -> None:
        e, ahead = self.e, self.ahead()
        for line in range(0, registers * simd.REGISTER_BYTES // 2, CACHE_LINE):
            e.prefetch(cgutils.pointer_add(e.b, ahead, line))
        e.b.store(cgutils.pointer_add(e.b, ahead, e.b.mul(self.pace, e.whole(registers))), self.variable)


def _each_count(e: Emitter, classes: Value) -> Iterator[int]:
    """The caller's code is emitted for each count of classes, and runs for the count that there is."""
    for count in range(1, CLASSES + 1):
        with e.b.if_then(e.b.icmp_signed("==", classes, e.whole(count))):
            yield count


def _totals(e: Emitter, a: Value, b: Value, c: Value, d: Value) -> Value:
    """The total of each of four registers."""

    def merged(x: Value, y: Value, gap: int) -> Value:
        """Add the lanes that are `gap` apart, so that x and y fit in one register, taking turns."""
        own = [i + e.width if i & gap else i for i in range(e.width)]
        return e.b.fadd(e.shuffle(x, own, y), e.shuffle(x, [i ^ gap for i in own], y))

    ab, cd = merged(a, b, 1), merged(c, d, 1)
    return e.join([ab, cd]) if e.width == 2 else e.folded(merged(ab, cd, 2), 4)


def _add_to(e: Emitter, p: Ptr, v: Value) -> None:
    e.store(p, e.b.fadd(e.load(p, v.type.count), v))


@instruction("pointer")
def _dots(
    e: Emitter, out: Matrix, A: Matrix, B: Matrix, classes: Value, rows: Value, columns: Value, ahead: Ptr, pace: Value
) -> Ptr:
    """out += A @ B.T, as the dot products of A's rows with four of B's at a time."""
    fetcher = _Fetcher(e, ahead, pace)
    for count in _each_count(e, classes):
        with e.loop(0, rows, TILE) as i:
            tile = _Tile(e, count, TILE)
            with e.loop(0, columns, e.width) as j:
                left = [e.load(e.entry(A, c, j), e.width) for c in range(count)]
                right = [e.load(e.entry(e.corner(B, i, j), r, 0), e.width) for r in range(TILE)]
                tile.add_products(left, right)
                fetcher.fetch(TILE)
            for c in range(count):
                _add_to(e, e.entry(out, c, i), _totals(e, *tile.sums(c)))
    return fetcher.ahead()


@instruction("pointer")
def _multiples(
    e: Emitter, out: Matrix, A: Matrix, B: Matrix, classes: Value, rows: Value, columns: Value, ahead: Ptr, pace: Value
) -> Ptr:
    """out += A @ B, as sums of multiples of B's rows. A narrower tile takes the columns that are left over."""
    fetcher = _Fetcher(e, ahead, pace)
    padded = e.b.add(columns, e.whole(e.width - 1))
    for count in _each_count(e, classes):
        start = e.whole(0)
        for across in range(TILE, 0, -1):
            step = across * e.width
            stop = e.b.sub(padded, e.b.urem(e.b.sub(padded, start), e.whole(step)))
            with e.loop(start, stop, step) as j:
                tile = _Tile(e, count, across)
                with e.loop(0, rows, 1) as i:
                    left = [e.repeat(e.b.load(e.entry(A, c, i)), e.width) for c in range(count)]
                    right = [e.load(e.entry(e.corner(B, i, j), 0, r * e.width), e.width) for r in range(across)]
                    tile.add_products(left, right)
                    fetcher.fetch(across)
                for c in range(count):
                    for r, register in enumerate(tile.sums(c)):
                        _add_to(e, e.entry(e.corner(out, c, j), 0, r * e.width), register)
            start = stop
    return fetcher.ahead()


@partial(inner, forceinline=False)
def multiply(dots: bool, out: Matrix, A: Matrix, B: Matrix, k: int, rows: int, columns: int, ahead: Ptr) -> Ptr:
    """out += A @ B.T if `dots`, or else A @ B, where A has k rows, and B is `rows` x `columns`.

    Half of B's size is fetched from `ahead`, since a block has two products. The result is where that stopped.
    """
    groups = (k + CLASSES - 1) // CLASSES
    pace, chunk = simd.REGISTER_BYTES // 2 // groups, CHUNK * simd.lanes(ahead)
    for j in range(0, columns, chunk):
        piece, length, c = corner(B, 0, j), min(chunk, columns - j), 0
        for group in range(groups):
            classes = (k + group) // groups  # as even as can be, because a low tile is slow
            if dots:
                ahead = _dots(corner(out, c, 0), corner(A, c, j), piece, classes, rows, length, ahead, pace)
            else:
                ahead = _multiples(corner(out, c, j), corner(A, c, 0), piece, classes, rows, length, ahead, pace)
            c += classes
    return ahead
