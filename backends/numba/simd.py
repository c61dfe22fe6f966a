"""A vector type for Numba, because its automatic vectoriser cannot keep a matrix product in registers.

A Vector is 128 bytes: four 256-bit registers, or whatever LLVM makes of that on another processor.
It is used either as one long run of numbers, or as four *quarters* that belong to four rows.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

BYTES = 128
I32 = ir.IntType(32)

# These exist only while compiling, so Python has no classes for them.
Lanes: TypeAlias = Any  # a value of the type Vector
Ptr: TypeAlias = Any  # to an array's first number


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


class _Emitter:
    """Writes LLVM instructions for one call. Plain numbers among Vectors are repeated across the lanes."""

    def __init__(self, context: Any, builder: Any, vector: Vector) -> None:
        self.context, self.b, self.vector = context, builder, vector
        self.lanes, self.quarter = vector.lanes, vector.lanes // 4
        self.scalar = context.get_value_type(vector.dtype)

    def shuffle(self, a: Any, order: Any, b: Any = None) -> Any:
        order = list(order)
        return self.b.shuffle_vector(a, b or a, ir.Constant(ir.VectorType(I32, len(order)), order))

    def repeat(self, value: Any, lanes: int) -> Any:
        return self.shuffle(self.b.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0)), [0] * lanes)

    def join(self, quarters: list[Any]) -> Any:
        halves = [self.shuffle(a, range(2 * self.quarter), b) for a, b in (quarters[:2], quarters[2:])]
        return self.shuffle(halves[0], range(self.lanes), halves[1])

    def folded(self, v: Any, lanes: int) -> Any:
        """Add one half to the other, until this many lanes are left."""
        while v.type.count > lanes:
            half = v.type.count // 2
            v = self.b.fadd(self.shuffle(v, range(half)), self.shuffle(v, range(half, 2 * half)))
        return v

    def call(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.b.call(cgutils.get_or_insert_function(self.b.module, kind, name), args)

    def address(self, p: Any, i: Any, lanes: int) -> Any:
        return self.b.bitcast(self.b.gep(p, [i]), ir.VectorType(self.scalar, lanes).as_pointer())

    def first(self, count: Any, lanes: int) -> Any:
        """A mask of the first `count` lanes."""
        lane = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
        return self.b.icmp_signed("<", lane, self.repeat(self.b.trunc(count, I32), lanes))

    def load(self, p: Any, i: Any, lanes: int, count: Any = None) -> Any:
        address = self.address(p, i, lanes)
        if count is None:
            return self.b.load(address, align=1)
        kind = ir.VectorType(self.scalar, lanes)
        name = f"llvm.masked.load.v{lanes}f{self.vector.dtype.bitwidth}.p0"
        return self.call(name, kind, address, I32(1), self.first(count, lanes), kind(None))

    def bits(self) -> tuple[Any, Any, Any]:
        """The integer vector type of the same width, the mantissa's length and the exponent's bias."""
        whole = ir.VectorType(ir.IntType(self.vector.dtype.bitwidth), self.lanes)
        mantissa, bias = (52, 1023) if self.vector.dtype.bitwidth == 64 else (23, 127)
        return whole, whole([mantissa] * self.lanes), whole([bias] * self.lanes)


def _vector_for(args: Any) -> Vector:
    return next(Vector(arg.dtype) for arg in args if isinstance(arg, Vector | types.CPointer))


def instruction(result: str = "vector", numbers_are_lanes: bool = False, name: Any = None) -> Callable[[Any], Any]:
    """Make `emit(emitter, *values)` callable from compiled code, by its own name or as the operator `name`."""

    def register(emit: Any) -> Any:
        def typer(*args: Any) -> Any:
            if not any(isinstance(arg, Vector if name else Vector | types.CPointer) for arg in args):
                return None
            vector = _vector_for(args)
            return {"vector": vector, "number": vector.dtype, "count": types.intp, "nothing": types.none}[result]

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = _vector_for(signature.args)
            emitter = _Emitter(context, builder, vector)
            values = [
                emitter.repeat(context.cast(builder, value, kind, vector.dtype), vector.lanes)
                if numbers_are_lanes and isinstance(kind, types.Number)
                else value
                for value, kind in zip(values, signature.args, strict=True)
            ]
            made = emit(emitter, *values)
            return context.get_dummy_value() if result == "nothing" else made

        by_count = {1: lambda a: typer(a), 2: lambda a, b: typer(a, b), 3: lambda a, b, c: typer(a, b, c),
                    4: lambda a, b, c, d: typer(a, b, c, d)}  # fmt: skip
        count = emit.__code__.co_argcount - 1
        type_callable(name or emit)(lambda context: by_count[count])
        patterns = [(Vector, types.Any), (types.Number, Vector)] if name else [(types.Any,) * count]
        for pattern in patterns:
            lower_builtin(name or emit, *pattern)(lower)
        return emit

    return register


@intrinsic
def pointer(context: Any, array: Any) -> Any:
    """An array's memory, with no shape to carry about and no references to count."""
    return types.CPointer(array.dtype)(array), lambda c, b, signature, args: c.make_array(array)(c, b, args[0]).data


instruction(numbers_are_lanes=True, name=operator.add)(lambda e, a, b: e.b.fadd(a, b))
instruction(numbers_are_lanes=True, name=operator.sub)(lambda e, a, b: e.b.fsub(a, b))
instruction(numbers_are_lanes=True, name=operator.mul)(lambda e, a, b: e.b.fmul(a, b))
instruction(numbers_are_lanes=True, name=operator.truediv)(lambda e, a, b: e.b.fdiv(a, b))


@instruction(numbers_are_lanes=True)
def fma(e: _Emitter, a: Lanes, b: Lanes, c: Lanes) -> Any:
    """a * b + c, in one instruction where the processor has it."""
    return e.call(f"llvm.fmuladd.v{e.lanes}f{e.vector.dtype.bitwidth}", a.type, a, b, c)


@instruction(numbers_are_lanes=True)
def if_less(e: _Emitter, a: Lanes, b: Lanes, yes: Lanes, no: Lanes) -> Any:
    return e.b.select(e.b.fcmp_ordered("<", a, b), yes, no)


@instruction(numbers_are_lanes=True)
def if_equal(e: _Emitter, a: Lanes, b: Lanes, yes: Lanes, no: Lanes) -> Any:
    return e.b.select(e.b.fcmp_ordered("==", a, b), yes, no)


@instruction()
def keep(e: _Emitter, v: Lanes, count: Any) -> Any:
    """The first `count` lanes, and zeros."""
    return e.b.select(e.first(count, e.lanes), v, v.type(None))


@instruction()
def nearest_whole(e: _Emitter, v: Lanes) -> Any:
    return e.call(f"llvm.rint.v{e.lanes}f{e.vector.dtype.bitwidth}", v.type, v)


@instruction()
def power_of_two(e: _Emitter, n: Lanes) -> Any:
    """2**n for whole n, written straight into the exponent's bits."""
    whole, mantissa, bias = e.bits()
    n = e.b.fptosi(n, ir.VectorType(I32, e.lanes))
    wide = n if n.type == whole else e.b.sext(n, whole)
    return e.b.bitcast(e.b.shl(e.b.add(wide, bias), mantissa), ir.VectorType(e.scalar, e.lanes))


@instruction()
def exponent(e: _Emitter, v: Lanes) -> Any:
    """floor(log2(v)) for positive v, read from the exponent's bits."""
    whole, mantissa, bias = e.bits()
    n, small = e.b.sub(e.b.lshr(e.b.bitcast(v, whole), mantissa), bias), ir.VectorType(I32, e.lanes)
    return e.b.sitofp(n if whole == small else e.b.trunc(n, small), v.type)


@instruction("count")
def lanes(e: _Emitter, like: _Emitter) -> Any:
    return e.context.get_constant(types.intp, e.lanes)


@instruction()
def zeros(e: _Emitter, like: _Emitter) -> Any:
    return ir.VectorType(e.scalar, e.lanes)(None)


@instruction()
def load(e: _Emitter, p: Ptr, i: Any) -> Any:
    return e.load(p, i, e.lanes)


@instruction("nothing")
def store(e: _Emitter, p: Ptr, i: Any, v: Lanes) -> Any:
    e.b.store(v, e.address(p, i, e.lanes), align=1)


@instruction("nothing")
def prefetch(e: _Emitter, p: Ptr, i: Any) -> Any:
    """Start fetching p[i] from memory. Any address is safe."""
    e.call("llvm.prefetch.p0", ir.VoidType(), e.b.bitcast(e.b.gep(p, [i]), cgutils.voidptr_t), I32(0), I32(2), I32(1))


@instruction("number")
def total(e: _Emitter, v: Lanes) -> Any:
    return e.b.extract_element(e.folded(v, 1), I32(0))


# The same 128 bytes as four quarters


def _rows(e: _Emitter, p: Ptr, starts: Any, j: Any, count: Any) -> Any:
    return e.join([e.load(p, e.b.add(start, j), e.quarter, count) for start in cgutils.unpack_tuple(e.b, starts)])


@instruction()
def load_rows(e: _Emitter, p: Ptr, starts: Any, j: Any) -> Any:
    """A quarter from each of four rows, at column j."""
    return _rows(e, p, starts, j, None)


@instruction()
def load_row_ends(e: _Emitter, p: Ptr, starts: Any, j: Any, count: Any) -> Any:
    """The same, reading at most `count` numbers of each row."""
    return _rows(e, p, starts, j, count)


@instruction()
def load_repeated(e: _Emitter, p: Ptr, i: Any) -> Any:
    """One quarter, four times."""
    return e.join([e.load(p, i, e.quarter)] * 4)


@instruction()
def load_stretched(e: _Emitter, p: Ptr, i: Any) -> Any:
    """Four numbers, each filling a quarter."""
    return e.join([e.repeat(e.b.load(e.b.gep(p, [e.b.add(i, i.type(r))])), e.quarter) for r in range(4)])


@instruction("nothing")
def store_quarter_totals(e: _Emitter, p: Ptr, i: Any, v: Lanes) -> Any:
    """p[i + r] = the total of quarter r."""
    q = e.quarter
    parts = [e.shuffle(v, range(r * q, (r + 1) * q)) for r in range(4)]
    if q == 8:
        parts = [e.b.fadd(e.shuffle(part, range(4)), e.shuffle(part, range(4, 8))) for part in parts]

    def merged(a: Lanes, b: Lanes, left: list[int], right: list[int]) -> Any:
        return e.b.fadd(e.shuffle(a, left, b), e.shuffle(a, right, b))

    pairs = [merged(a, b, [0, 4, 2, 6], [1, 5, 3, 7]) for a, b in (parts[:2], parts[2:])]
    e.b.store(merged(pairs[0], pairs[1], [0, 1, 4, 5], [2, 3, 6, 7]), e.address(p, i, 4), align=1)


@instruction("nothing")
def add_quarters_to(e: _Emitter, p: Ptr, i: Any, v: Lanes) -> Any:
    """p[i : i + quarter] += the sum of the four quarters."""
    e.b.store(e.b.fadd(e.folded(v, e.quarter), e.load(p, i, e.quarter)), e.address(p, i, e.quarter), align=1)
