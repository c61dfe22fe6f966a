"""A vector type for Numba, because its automatic vectoriser cannot keep a matrix product in registers.

A Vector is 128 bytes, which LLVM spreads over several registers, so that a long formula keeps the processor busy.
"""

import inspect
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

BYTES = 128
I32 = ir.IntType(32)

# These exist only while compiling, so Python has no classes for them.
Lanes: TypeAlias = Any  # a value of the type Vector
Ptr: TypeAlias = Any  # to an array's first number
Matrix: TypeAlias = Any  # a Ptr, and how many numbers lie from one row's start to the next
Value: TypeAlias = Any  # the result of an LLVM instruction


def registers(triple: str, features: str) -> tuple[int, int]:
    """How many vector registers a processor has, and the bytes in each."""
    if "+avx512f" in features.split(","):
        return 32, 64
    if "+avx" in features.split(","):
        return 16, 32
    return 16 if triple.startswith("x86") else 32, 16  # SSE, or NEON


# Numba files its cache under the same description, so code is never loaded for other registers.
_triple, _, _features = cpu_target.target_context.codegen().magic_tuple()
REGISTERS, REGISTER_BYTES = registers(_triple, _features)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


class Emitter:
    """Writes LLVM instructions for one call."""

    def __init__(self, context: Any, builder: Any, vector: Vector) -> None:
        self.context, self.b, self.vector = context, builder, vector
        self.lanes, self.itemsize = vector.lanes, vector.dtype.bitwidth // 8
        self.width = REGISTER_BYTES // self.itemsize  # the lanes of one register
        self.scalar = context.get_value_type(vector.dtype)

    def whole(self, n: Value | int) -> Value:
        return self.context.get_constant(types.intp, n) if isinstance(n, int) else n

    @contextmanager
    def loop(self, start: Value | int, stop: Value, step: int) -> Iterator[Value]:
        """for i in range(start, stop, step)"""
        self.b.function.attributes.add("optsize")  # or LLVM unrolls it, which only takes longer to compile
        with cgutils.for_range_slice(self.b, self.whole(start), stop, self.whole(step)) as (i, _):
            yield i

    def entry(self, matrix: Matrix, row: Value | int, column: Value | int) -> Ptr:
        """The address of matrix[row, column]."""
        p, stride = cgutils.unpack_tuple(self.b, matrix)
        return self.b.gep(self.b.gep(p, [self.b.mul(self.whole(row), stride)]), [self.whole(column)])

    def corner(self, matrix: Matrix, row: Value | int, column: Value | int) -> Matrix:
        """matrix[row:, column:]"""
        return self.b.insert_value(matrix, self.entry(matrix, row, column), 0)

    def shuffle(self, a: Value, order: Iterable[int], b: Value = None) -> Value:
        """The lanes that `order` names, of a followed by b."""
        order = list(order)
        return self.b.shuffle_vector(a, b or a, ir.Constant(ir.VectorType(I32, len(order)), order))

    def repeat(self, value: Value, lanes: int) -> Value:
        return self.shuffle(self.b.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0)), [0] * lanes)

    def join(self, pieces: list[Value]) -> Value:
        if len(pieces) == 1:
            return pieces[0]
        half = len(pieces) // 2
        left, right = self.join(pieces[:half]), self.join(pieces[half:])
        return self.shuffle(left, range(2 * left.type.count), right)

    def folded(self, v: Value, lanes: int) -> Value:
        """Add one half to the other, until this many lanes are left."""
        while v.type.count > lanes:
            half = v.type.count // 2
            v = self.b.fadd(self.shuffle(v, range(half)), self.shuffle(v, range(half, 2 * half)))
        return v

    def call(self, name: str, result: Any, *args: Value) -> Value:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.b.call(cgutils.get_or_insert_function(self.b.module, kind, name), args)

    def math(self, name: str, *args: Value) -> Value:
        """One of LLVM's own functions, on each lane."""
        return self.call(f"llvm.{name}.v{args[0].type.count}f{8 * self.itemsize}", args[0].type, *args)

    def load(self, p: Value, lanes: int) -> Value:
        return self.b.load(self.b.bitcast(p, ir.VectorType(self.scalar, lanes).as_pointer()), align=1)

    def store(self, p: Value, v: Value) -> None:
        self.b.store(v, self.b.bitcast(p, v.type.as_pointer()), align=1)

    def prefetch(self, p: Ptr) -> None:
        """Start fetching p[0] from memory. Any address is safe."""
        self.call("llvm.prefetch.p0", ir.VoidType(), self.b.bitcast(p, cgutils.voidptr_t), I32(0), I32(3), I32(1))

    def bits(self) -> tuple[Any, int, int]:
        """The integer vector type of the same width, the mantissa's length and the exponent's bias."""
        mantissa, bias = (52, 1023) if self.itemsize == 8 else (23, 127)
        return ir.VectorType(ir.IntType(8 * self.itemsize), self.lanes), mantissa, bias


def _vector_for(args: Any) -> Vector:
    """Of the same numbers as the first Vector, Ptr or Matrix."""
    kinds = [arg[0] if isinstance(arg, types.Tuple) else arg for arg in args]
    return next(Vector(kind.dtype) for kind in kinds if isinstance(kind, Vector | types.CPointer))


def instruction(result: str = "vector", numbers_are_lanes: bool = False, name: Any = None) -> Callable[[Any], Any]:
    """Make `emit(emitter, *values)` callable from compiled code, by its own name or as the operator `name`.

    With `numbers_are_lanes`, a plain number among Vectors is repeated across the lanes.
    """

    def register(emit: Any) -> Any:
        def typer(*args: Any) -> Any:
            if name and not any(isinstance(arg, Vector) for arg in args):
                return None  # an operator on plain numbers is Numba's own
            vector = _vector_for(args)
            place = types.CPointer(vector.dtype)
            return {"vector": vector, "number": vector.dtype, "count": types.intp, "nothing": types.none,
                    "pointer": place, "matrix": types.Tuple((place, types.intp))}[result]  # fmt: skip

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = _vector_for(signature.args)
            emitter = Emitter(context, builder, vector)
            values = [
                emitter.repeat(context.cast(builder, value, kind, vector.dtype), vector.lanes)
                if numbers_are_lanes and isinstance(kind, types.Number)
                else value
                for value, kind in zip(values, signature.args, strict=True)
            ]
            made = emit(emitter, *values)
            return context.get_dummy_value() if result == "nothing" else made

        parameters = list(inspect.signature(emit).parameters.values())[1:]
        typer.__signature__ = inspect.Signature(parameters)  # Numba matches a call's arguments against it
        type_callable(name or emit)(lambda context: typer)
        patterns = [(Vector, types.Any), (types.Number, Vector)] if name else [(types.Any,) * len(parameters)]
        for pattern in patterns:
            lower_builtin(name or emit, *pattern)(lower)
        return emit

    return register


@intrinsic
def pointer(context: Any, array: Any, row: Any) -> Any:
    """The memory of array[row], with no shape to carry about and no references to count."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = context.make_array(array)(context, builder, args[0])
        return cgutils.pointer_add(builder, parts.data, builder.mul(args[1], builder.extract_value(parts.strides, 0)))

    return types.CPointer(array.dtype)(array, types.intp), emit


instruction(numbers_are_lanes=True, name=operator.add)(lambda e, a, b: e.b.fadd(a, b))
instruction(numbers_are_lanes=True, name=operator.sub)(lambda e, a, b: e.b.fsub(a, b))
instruction(numbers_are_lanes=True, name=operator.mul)(lambda e, a, b: e.b.fmul(a, b))
instruction(numbers_are_lanes=True, name=operator.truediv)(lambda e, a, b: e.b.fdiv(a, b))


@instruction(numbers_are_lanes=True, name=operator.pow)
def _power(e: Emitter, a: Lanes, b: Lanes) -> Any:
    power = e.math("pow", a, b)
    power.fastmath.update(("afn", "nsz", "ninf"))  # these only let x**0.5 become a square root
    return power


@instruction(numbers_are_lanes=True)
def fma(e: Emitter, a: Lanes, b: Lanes, c: Lanes) -> Any:
    """a * b + c, in one instruction where the processor has it."""
    return e.math("fmuladd", a, b, c)


@instruction(numbers_are_lanes=True)
def if_less(e: Emitter, a: Lanes, b: Lanes, yes: Lanes, no: Lanes) -> Any:
    return e.b.select(e.b.fcmp_ordered("<", a, b), yes, no)


@instruction(numbers_are_lanes=True)
def if_equal(e: Emitter, a: Lanes, b: Lanes, yes: Lanes, no: Lanes) -> Any:
    return e.b.select(e.b.fcmp_ordered("==", a, b), yes, no)


@instruction()
def keep(e: Emitter, v: Lanes, count: Any) -> Any:
    """The first `count` lanes, and zeros."""
    lane = ir.Constant(ir.VectorType(I32, e.lanes), list(range(e.lanes)))
    return e.b.select(e.b.icmp_signed("<", lane, e.repeat(e.b.trunc(count, I32), e.lanes)), v, v.type(None))


@instruction()
def nearest_whole(e: Emitter, v: Lanes) -> Any:
    return e.math("rint", v)


@instruction()
def power_of_two(e: Emitter, n: Lanes) -> Any:
    """2**n for whole n, written straight into the exponent's bits."""
    whole, mantissa, bias = e.bits()
    low = e.b.fadd(n, n.type(2.0**mantissa + bias))  # so large that its lowest bits are n + bias
    return e.b.bitcast(e.b.shl(e.b.bitcast(low, whole), whole(mantissa)), n.type)


@instruction()
def exponent(e: Emitter, v: Lanes) -> Any:
    """floor(log2(v)) for positive v, read from the exponent's bits."""
    whole, mantissa, bias = e.bits()
    n, small = e.b.sub(e.b.lshr(e.b.bitcast(v, whole), whole(mantissa)), whole(bias)), ir.VectorType(I32, e.lanes)
    return e.b.sitofp(n if whole == small else e.b.trunc(n, small), v.type)


@instruction("count")
def lanes(e: Emitter, like: Lanes | Ptr) -> Any:
    return e.context.get_constant(types.intp, e.lanes)


@instruction()
def zeros(e: Emitter, like: Lanes | Ptr) -> Any:
    return ir.VectorType(e.scalar, e.lanes)(None)


@instruction()
def load(e: Emitter, p: Ptr, i: Any) -> Any:
    return e.load(e.b.gep(p, [i]), e.lanes)


@instruction("nothing")
def store(e: Emitter, p: Ptr, i: Any, v: Lanes) -> Any:
    e.store(e.b.gep(p, [i]), v)


@instruction("pointer")
def at(e: Emitter, p: Ptr, i: Any) -> Any:
    """The address of p[i]."""
    return e.b.gep(p, [i])


@instruction("matrix")
def corner(e: Emitter, matrix: Matrix, row: Any, column: Any) -> Any:
    return e.corner(matrix, row, column)


@instruction("number")
def total(e: Emitter, v: Lanes) -> Any:
    return e.b.extract_element(e.folded(v, 1), I32(0))
