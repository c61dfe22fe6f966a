"""What a traced function sees in the place of NumPy, SciPy, math, its data and a few builtins."""

import builtins
import math
from functools import partial, reduce
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from gradparity.shared.autodiff.program import find, substitute
from gradparity.shared.sites import is_within
from gradparity.shared.tracing import distributions, facts, functions, naming, sparse
from gradparity.shared.tracing.copying import KEEP, Copier
from gradparity.shared.tracing.tape import Tape
from gradparity.shared.tracing.traced import Range, Traced, apply, call, operand
from gradparity.shared.types import Function, Tensor

MODULES = (
    "math", "numpy", "numpy.linalg", "numpy.random", "scipy", "scipy.special", "scipy.linalg", "scipy.signal",
    "scipy.spatial", "scipy.spatial.distance", "scipy.stats", "scipy.sparse", "scipy.sparse.linalg",
    "scipy.sparse.csgraph",
)  # fmt: skip
MATH_NAMES = {"pow": "power", "atan": "arctan", "asin": "arcsin", "acos": "arccos", "lgamma": "gammaln", "fsum": "sum"}


class _Library:
    """A module whose functions record their calls."""

    def __init__(self, copier: "StandIns", module: Any) -> None:
        self._copier, self._module = copier, module

    def __getattr__(self, name: str) -> object:
        thing = getattr(self._module, name)
        swapped = self._copier.swap(thing, None)
        setattr(self, name, thing if swapped is KEEP else swapped)
        return getattr(self, name)


class _Function(_Library):
    def __call__(self, *args: Tensor, **kwargs: object) -> Tensor:
        args, kwargs = substitute((args, kwargs), _Type, lambda stand_in: stand_in.real)
        return call(self._module, substitute(args, Range, list), kwargs, self._copier.tape)


class _Type(type):
    """A stand-in for a type such as float: calling it keeps a value traced, and isinstance still works."""

    real: type
    convert: Function

    def __call__(cls, *args: Tensor, **kwargs: object) -> Tensor:
        return cls.convert(*args, **kwargs)

    def __instancecheck__(cls, thing: object) -> bool:
        return isinstance(thing, cls.real)


def _type(real: type, convert: Function) -> _Type:
    members: dict[str, object] = {"real": real, "convert": staticmethod(convert)}
    if issubclass(real, float | np.number):  # so that NumPy takes it as a dtype
        members["dtype"] = np.dtype(real)
    return _Type(real.__name__, (), members)


def _number(real: type, x: Tensor = 0.0) -> Tensor:
    if type(x) is not Traced:
        return real(x)
    x = x.tape.follow[np.asarray](x, real)
    return x.item() if real is float and x.ndim else x


def _math(function: Function, *args: Tensor, **kwargs: object) -> Tensor:
    name = MATH_NAMES.get(function.__name__, function.__name__)
    if name in ("sum", "prod"):
        args = (list(args[0]),)
    if not find(args, Traced):
        return function(*args, **kwargs)
    if name == "log" and len(args) == 2:
        return apply("log", args[0]) / apply("log", args[1])
    if function is math.isclose:
        return _isclose(*args, **kwargs)
    rule = functions.NUMPY.get(name)
    if rule is not None and name not in ("floor", "remainder"):  # these two differ from NumPy's
        return rule(*args)
    return getattr(np, name)(*args) if name.startswith("is") else function(*args, **kwargs)


def _isclose(a: Tensor, b: Tensor, *, rel_tol: Tensor = 1e-9, abs_tol: Tensor = 0.0) -> Tensor:
    """math.isclose, which unlike NumPy's is symmetric, and takes the larger of its tolerances, not their sum."""
    return np.isclose(a, b, rel_tol, 0) | np.isclose(b, a, rel_tol, 0) | np.isclose(a, b, 0, abs_tol)


def _extreme(real: Function, name: str, *args: Tensor, **kwargs: object) -> Tensor:
    """max and min as operations, where Python's own would compare and branch."""
    items = list(args[0]) if len(args) == 1 else list(args)
    are_numbers = all(isinstance(x, int | float | np.number) for x in items)
    if kwargs or not are_numbers or not any(x.node.active for x in find(items, Traced)):
        return real(items, **kwargs)
    return reduce(partial(apply, name), items)


def _note_type(x: Tensor) -> None:
    """Code may treat 2 and 2.0 differently: a count, or a fraction."""
    if type(x) is Traced and not x.node.varies and not np.ndim(x.node.value):
        x.tape.assume(facts.TYPE, x.node)


def _isinstance(x: Tensor, kinds: type | tuple[type, ...]) -> bool:
    _note_type(x)
    return isinstance(x, kinds)


def _type_of(x: Tensor, *more: Any) -> object:
    _note_type(x)
    return x.__class__ if type(x) is Traced else type(x, *more)


class _Stacker:
    """np.r_ and np.c_."""

    def __init__(self, real: Any, join: Function) -> None:
        self.real, self.join = real, join

    def __getitem__(self, parts: object) -> Tensor:
        are_arrays = type(parts) is tuple and not any(isinstance(part, slice | str) for part in parts)
        return self.join(parts) if are_arrays and find(parts, Traced) else self.real[parts]


class StandIns(Copier):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape = tape

    def swap(self, thing: Any, name: str | None) -> object:
        kind, tape = type(thing), self.tape
        if kind in (np.ndarray, np.matrix, np.memmap) and thing.dtype.kind in "biuf":
            return Traced(tape, tape.input(thing, name), kind is np.matrix)
        if kind in (int, float, np.float64):
            return Traced(tape, tape.input(thing, name)) if name else KEEP
        if kind is ModuleType:
            return _Library(self, thing) if thing.__name__ in MODULES else KEEP
        if thing is np.float64 or thing is np.float32:
            return _type(thing, partial(_number, thing))
        if thing is np.matrix:
            return _type(thing, lambda x, *args, **kwargs: tape.follow[np.matrix](operand(x, tape), *args, **kwargs))
        if thing is np.r_ or thing is np.c_:
            return _Stacker(thing, tape.follow[np.hstack if thing is np.r_ else np.column_stack])
        if kind is BuiltinFunctionType and thing.__self__ is math:
            return partial(_math, thing)
        if callable(thing) and not isinstance(thing, type) and hasattr(thing, "__name__"):
            module = getattr(thing, "__module__", None) or type(getattr(thing, "__self__", None)).__module__
            if kind is np.ufunc or is_within(module, "numpy", "scipy.special", "scipy.linalg"):
                return _Function(self, thing)
        return self._swap_scipys(thing)

    def _swap_scipys(self, thing: Any) -> object:
        """The rest of SciPy runs as it is, and is refused only if it takes the numbers out of a traced value."""
        kind, tape = type(thing), self.tape
        if kind is FunctionType and thing in tape.follow:
            return _Function(self, thing)
        if kind is FunctionType and is_within(thing.__module__, "scipy.sparse"):
            return partial(sparse.by_scipy, tape, naming.public_name(thing), thing)
        if isinstance(thing, type) and sparse.is_sparse_type(thing) and is_within(thing.__module__, "scipy.sparse"):
            return _type(thing, partial(sparse.by_scipy, tape, naming.public_name(thing), thing))
        if sparse.is_sparse_type(kind):
            return sparse.Sparse(tape, thing)
        return distributions.stand_in(thing, tape)

    def builtins(self) -> dict[str, Any]:
        def length(x: Tensor) -> Tensor:
            return call(len, (x,), {}, self.tape) if type(x) is Traced else len(x)

        return vars(builtins) | {
            "float": _type(float, partial(_number, float)),
            "isinstance": _isinstance,
            "type": _type(type, _type_of),
            "len": length,
            "range": lambda *bounds: Range(*bounds) if find(bounds, Traced) else range(*bounds),
            "max": partial(_extreme, max, "maximum"),
            "min": partial(_extreme, min, "minimum"),
            "round": lambda x, *digits: round(x.tape.reveal(x.node) if type(x) is Traced else x, *digits),
            "print": lambda *args, **kwargs: None,
            "__import__": lambda *args, **kwargs: self.copy(builtins.__import__(*args, **kwargs)),
        }
