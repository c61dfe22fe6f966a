"""The stand-in for an array or a number: it behaves like one, and records what is done to it."""

import copy
import inspect
import operator
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gradparity.shared.autodiff.operations import CALL, INPUT, OPERATIONS
from gradparity.shared.autodiff.operations.moving import ASSIGN, INDEX
from gradparity.shared.autodiff.program import Node, find, substitute
from gradparity.shared.tracing import facts, naming
from gradparity.shared.tracing.tape import Tape
from gradparity.shared.types import Array, Function, Tensor

Args: TypeAlias = Sequence[Tensor]
Dtype: TypeAlias = DTypeLike | None
Options: TypeAlias = dict[str, Any]

SHAPE_ONLY = {np.shape, np.size, len, np.zeros_like, np.ones_like, np.empty_like}
FLAT = {np.ceil, np.round, np.around, np.rint, np.trunc, np.heaviside, np.floor_divide}  # real results with no slope
SQUEEZING = {np.squeeze, np.cov, np.corrcoef}  # how many axes the result has depends on the lengths
OWN_DTYPE = {np.zeros, np.ones, np.empty, np.eye}  # the result's dtype does not come from the data
# These share memory with their argument or write to it, so they are followed even on data alone.
VIEWS = {np.asarray, np.array, np.asmatrix, np.reshape, np.ravel, np.transpose, np.fill_diagonal, np.add.at, np.copyto}


class Traced:
    """Nodes never change. Writing to a Traced makes it point to a new one, as it does any array it is a view of."""

    __pandas_priority__ = __array_priority__ = 10_000
    _hollow = False  # empty, so that nothing shows whether it is a view

    def __init__(self, tape: Tape, node: Node, matrix: bool = False) -> None:
        self.tape, self._node, self.matrix = tape, node, matrix
        self._view: tuple[Traced, Node, Function, Function] | None = None  # see view_by

    @property
    def node(self) -> Node:
        if self._view is not None:
            base, seen, look, restore = self._view
            if base.node is not seen:
                self._node, self._view = look(base).node, (base, base.node, look, restore)
        return self._node

    def view_by(self, look: Function, restore: Function) -> Tensor:
        """`look(self)`. If NumPy would share memory, `restore` makes the whole from a changed view."""
        result = look(self)
        if type(result.node.value) is np.ndarray:
            if np.may_share_memory(result.node.value, self.node.value):
                result._view = (self, self.node, look, restore)
            elif result.node.value.size == 0:  # it shares nothing now, but may at another length
                result._hollow = True
        return result

    def become(self, new: Tensor) -> "Traced":
        if self._hollow:
            self.tape.assume(facts.SHAPE, self.node)
        if _takes_dtype_from_data(self.node):  # an array of integers would round what is written to it
            self.tape.assume(facts.KIND, self.node)
        if self._view is not None:
            base, _, look, restore = self._view
            self._view = (base, base.become(restore(new)).node, look, restore)
        self._node = new.node
        return self

    def overwrite(self, new: Tensor) -> "Traced":
        """self[...] = new."""
        return self.become(apply("assign", self, new, ...))

    def update(self, new: Tensor) -> "Traced":
        """The same, for a `new` that was computed from self, so that it needs no broadcasting at any length."""
        now = new.node.value if type(new) is Traced else None
        then = self.node.value
        if type(now) is np.ndarray and now.shape == then.shape and now.dtype == then.dtype:
            return self.become(new)
        return self.overwrite(new)

    def _escape(self, how: str) -> Tensor:
        if self.node.active:
            library = naming.library_call(naming.outwards(sys._getframe()), self.tape.site())
            if library:
                self.tape.refuse(naming.no_rule(library))
            self.tape.refuse(f"{naming.quoted(self.tape.site())} turns a traced value into {how}")
        return self.tape.reveal(self.node)

    def __array__(self, dtype: Dtype = None, copy: bool | None = None) -> Array:
        return np.array(self._escape("a plain array"), dtype)

    def __float__(self) -> float:
        return float(self._escape("a plain float"))

    def __hash__(self) -> int:
        return hash(self._escape("a key"))

    def __int__(self) -> int:
        return int(self.tape.reveal(self.node))

    def __index__(self) -> int:
        return operator.index(self.tape.reveal(self.node))

    def __bool__(self) -> bool:
        if np.asarray(self.node.value).dtype != bool:  # only whether it is zero decides anything
            return bool(apply("not_equal", self, 0))
        return bool(self.tape.reveal(self.node))

    def __format__(self, spec: str) -> str:
        return format(self._for_text(), spec)

    def __repr__(self) -> str:
        return str(self._for_text())

    def _for_text(self) -> Tensor:
        """Text made from a setting may be a key, as in params[f"W{depth}"]. Text made from a result is a message."""
        return self.node.value if self.node.varies else self.tape.reveal(self.node)

    def __len__(self) -> int:
        self.tape.assume(facts.LENGTH, self.node)
        return len(self.node.value)

    def __iter__(self) -> Iterator[Tensor]:
        self.tape.fixed |= not self.node.active or self.node.op is not INPUT
        return (self[i] for i in range(len(self)))

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that isinstance(x, np.ndarray) is answered as it would be
        return np.matrix if self.matrix else type(self.node.value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Tensor, **kwargs: object) -> Tensor:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs, self.tape)

    def __array_function__(self, function: Function, types: object, args: Args, kwargs: Options) -> Tensor:
        return call(function, args, kwargs, self.tape)

    def __getitem__(self, index: Any) -> Tensor:
        index = _index(index)
        if not self.node.varies and not find(index, Traced) and np.ndim(self.node.value[index]) == 0:
            self.tape.fixed = True
            self.tape.read.add(self.node)
            return self.node.value[index]  # a loop over the data need not fill the tape
        result = self.view_by(lambda x: apply("index", x, index), lambda part: apply("assign", self, part, index))
        if self.matrix and result.ndim == 1:
            column = type(index) is tuple and len(index) == 2 and isinstance(index[1], int | np.integer)
            result = self.tape.follow[np.reshape](result, (-1, 1) if column else (1, -1))
        result.matrix = self.matrix and result.ndim == 2
        return result

    def __setitem__(self, index: object, value: Tensor) -> None:
        self.become(apply("assign", self, value, _index(index)))

    def __getattr__(self, name: str) -> Any:
        """An array's methods and attributes are the NumPy functions of the same names."""
        if name.startswith("_") or not hasattr(np.matrix if self.matrix else self.node.value, name):
            raise AttributeError(name)
        if name in ("dtype", "itemsize") and not self.node.active:
            self.tape.assume(facts.DTYPE, self.node)
        if name in ("dtype", "ndim", "flags", "itemsize"):
            return getattr(self.node.value, name)
        if name in self.tape.attributes:
            return self.tape.attributes[name](self)
        if not hasattr(np, name) or name in ("sort", "partition", "put", "resize"):
            return getattr(self._escape(f"a plain array by .{name}"), name)
        return lambda *args, **kwargs: call(getattr(np, name), (self, *args), kwargs, self.tape)

    @property
    def flat(self) -> Tensor:
        return self.tape.attributes["flat"](self)

    @flat.setter
    def flat(self, value: Tensor) -> None:
        self.flat[:] = value

    def __copy__(self) -> "Traced":
        return Traced(self.tape, self.node, self.matrix)

    def __deepcopy__(self, memo: object) -> "Traced":
        return self.__copy__()


class Range:
    """range(n) for a traced n. As an index it stands for np.arange(n), so it follows the number of rows."""

    def __init__(self, *bounds: Tensor) -> None:
        self.bounds = bounds

    def _range(self) -> range:
        return range(*self.bounds)

    def __iter__(self) -> Iterator[int]:
        return iter(self._range())

    def __len__(self) -> int:
        return len(self._range())

    def __getitem__(self, index: int | slice) -> int | range:
        return self._range()[index]


def _takes_dtype_from_data(node: Node) -> bool:
    if node.active or node.op is ASSIGN:  # floats, or as it was before the last write
        return False
    return node.op is not CALL or node.args[0] not in OWN_DTYPE


def _index(index: object) -> Any:
    index = substitute(index, Range, lambda r: call(np.arange, r.bounds, {}, find(r.bounds, Traced)[0].tape))
    for part in find(index, Traced):
        if part.node.varies:  # which entries are picked, and even how many, depends on the parameters
            part.tape.reveal(part.node, INDEX)
        elif np.ndim(part.node.value) > 1 and (part.node.op is INPUT or part.node.value.dtype == bool):
            part.tape.assume(facts.KIND, part.node)  # a mask gives one axis, where positions give several
    return substitute(index, range, np.array)


def _nodes_of(args: Args) -> Any:
    return substitute(args, Traced, lambda x: x.node)


def value_of(x: Tensor) -> Tensor:
    """For the tracer's own eyes: nothing is noted."""
    return substitute(x, Traced, lambda part: part.node.value)


def operand(x: Tensor, tape: Tape) -> Tensor:
    """Anything that NumPy would take for an array, as a Traced or a plain number."""
    if type(x) is Traced or isinstance(x, int | float | np.generic):
        return x
    if isinstance(x, list | tuple) and find(x, Traced):
        return apply("stack", [operand(item, tape) for item in x], 0)
    if np.ma.isMaskedArray(x) or hasattr(x, "toarray") or np.asarray(x).dtype.kind not in "biuf":
        tape.refuse(f"it computes with a {type(x).__name__}")
    return Traced(tape, tape.input(np.array(x), None), isinstance(x, np.matrix))


def apply(name: str, *args: Tensor) -> Tensor:
    """Record one operation of the table."""
    op, traced = OPERATIONS[name], find(args, Traced)
    if not traced:
        return op.value(*args)
    tape = traced[0].tape
    if not op.joins:
        arrays, options = args[: op.array_count], args[op.array_count :]
        args = (*(operand(array, tape) for array in arrays), *options)
    matrix = any(type(arg) is Traced and arg.matrix for arg in args)
    node = tape.record(op, _nodes_of(args))
    return Traced(tape, node, matrix and np.ndim(node.value) == 2)


def call(function: Function, args: Args, kwargs: Options, tape: Tape) -> Tensor:
    """Follow a NumPy or SciPy function: by the table if a slope may flow through it, else as it is."""
    out = kwargs.pop("out", None)
    if out is not None:
        target = out[0] if type(out) is tuple else out
        if type(target) is not Traced:
            tape.refuse("it writes into an array that the tracer does not hold")
        if isinstance(function, np.ufunc) and "where" in kwargs:
            return target.overwrite(_only_where(function, args, kwargs, target))
        result = call(function, args, kwargs, tape)
        return target.update(result) if any(arg is target for arg in args) else target.overwrite(result)
    traced = find((args, kwargs), Traced)
    if function in tape.follow and (function in VIEWS or any(x.node.varies or x.matrix for x in traced)):
        if function in VIEWS and type(args[0]) is not Traced:
            args = (operand(args[0], tape), *args[1:])
        return by_rule(tape.follow[function], function, args, kwargs, tape)
    return as_it_is(function, args, kwargs, tape)


def by_rule(rule: Function, function: object, args: Args, kwargs: Options, tape: Tape) -> Tensor:
    """Follow `function`, which may be given by its name. An option that the rule does not list is refused."""
    try:
        return rule(*args, **kwargs)
    except Exception as error:  # it goes on as it is, since the user's code may expect it
        tape.raised[error] = function
        if isinstance(error, TypeError):
            listed = inspect.signature(rule).parameters
            unlisted = [name for name in kwargs if name not in listed and repr(name) in str(error)]
            if unlisted:
                tape.refuse(naming.no_rule(f"{naming.public_name(function)} with {unlisted[0]}="))
        raise


def unfollowed(tape: Tape, name: str, function: Function, /, *args: Tensor, **kwargs: object) -> Tensor:
    """Call a function that has no rule on plain values, which is sound only if no slope flows through it."""
    if any(x.node.active for x in find((args, kwargs), Traced)):
        tape.refuse(naming.no_rule(name))
    args, kwargs = substitute((args, kwargs), Traced, lambda x: copy.copy(tape.reveal(x.node)))
    return function(*args, **kwargs)


def _only_where(function: Function, args: Args, kwargs: Options, target: Traced) -> Tensor:
    """A ufunc with `where=` leaves the other entries of `out` alone. It is given 1 there, which does no harm."""
    tape = target.tape
    mask = operand(kwargs.pop("where"), tape)
    harmless = [apply("where", arg, True, mask) if type(arg) is Traced or np.ndim(arg) else arg for arg in args]
    return apply("where", call(function, harmless, kwargs, tape), target, mask)


def as_it_is(function: Function, args: Args, kwargs: Options, tape: Tape) -> Tensor:
    """Record a call whose result has no slope: it is made from data alone, or is a shape, a count or a position."""
    traced = find((args, kwargs), Traced)
    node = tape.record(CALL, (function, *_nodes_of((tuple(args), kwargs))), function in SHAPE_ONLY)
    result = node.value
    parts = result if isinstance(result, tuple | list) else [result]
    numbers = [part for part in parts if not isinstance(part, str | np.dtype)]
    sloped = function not in SHAPE_ONLY and function not in FLAT and any(x.node.active for x in traced)
    if sloped and any(np.asarray(part).dtype.kind not in "biu" for part in numbers):
        if any(map(np.iscomplexobj, numbers)):
            tape.refuse("it computes with complex numbers")
        tape.unruled[node] = tape.placed(naming.no_rule(naming.public_name(function)))
    if function in SQUEEZING:
        tape.assume(facts.RANK, node)
    return _handed_back(node, tape)


def _handed_back(node: Node, tape: Tape) -> Tensor:
    """A call's result as the user's code gets it: traced if it is numbers, and otherwise noted as seen."""
    result = node.value
    if isinstance(result, tuple | list):
        if isinstance(result, list):  # np.split may give another number of parts
            tape.assume(facts.LENGTH, node)
        parts = [Traced(tape, tape.record(INDEX, (node, i))) for i in range(len(result))]
        return getattr(type(result), "_make", type(result))(parts)
    if type(result) in (int, float) or (isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "biuf"):
        return Traced(tape, node)
    if type(result) is bool:
        return tape.reveal(node)
    tape.read.update(parent for parent in find(node.args, Node) if not parent.varies)
    return result


def _operate(function: np.ufunc, x: Tensor, y: Tensor) -> Tensor:
    """A binary operator, of which at least one side is traced."""
    tape = (x if type(x) is Traced else y).tape
    if getattr(type(y), "__array_ufunc__", True) is None:  # NumPy's sign that y has operators of its own
        return NotImplemented
    has_matrix = isinstance(x, np.matrix) or isinstance(y, np.matrix)
    if function is np.multiply:
        for sequence, n in ((x, y), (y, x)):
            if type(sequence) in (list, tuple, str) and type(n.node.value) is int:
                return sequence * int(n)
        if has_matrix and np.ndim(value_of(x)) and np.ndim(value_of(y)):
            function = np.matmul
    if y is None or isinstance(y, str):
        return NotImplemented
    if function is np.power and isinstance(x, np.matrix):
        tape.refuse("it raises a matrix to a power")
    if function in tape.follow:
        return tape.follow[function](x, y)
    return call(function, (x, y), {}, tape)


def _operate_in_place(function: np.ufunc, x: Traced, y: Tensor) -> Tensor:
    result = _operate(function, x, y)
    return x.update(result) if type(x.node.value) is np.ndarray and result is not NotImplemented else result


ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power, "matmul": np.matmul,
    "floordiv": np.floor_divide, "mod": np.remainder, "and": np.bitwise_and, "or": np.bitwise_or,
}  # fmt: skip
COMPARISONS = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip
for _symbol, _function in (ARITHMETIC | COMPARISONS).items():
    setattr(Traced, f"__{_symbol}__", lambda x, y, function=_function: _operate(function, x, y))
for _symbol, _function in ARITHMETIC.items():
    setattr(Traced, f"__r{_symbol}__", lambda x, y, function=_function: _operate(function, y, x))
    setattr(Traced, f"__i{_symbol}__", lambda x, y, function=_function: _operate_in_place(function, x, y))
for _symbol, _function in {"neg": np.negative, "pos": np.positive, "abs": np.abs, "invert": np.invert}.items():
    setattr(Traced, f"__{_symbol}__", lambda x, function=_function: x.tape.follow[function](x))
