"""NumPy's functions and methods that build, convert and rearrange arrays, in the operations of the table."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradparity.shared.autodiff import kernels
from gradparity.shared.autodiff.operations import CALL, INPUT
from gradparity.shared.autodiff.program import Node, find
from gradparity.shared.tracing import facts
from gradparity.shared.tracing.functions import arrays, as_option, ndim, refuse_options
from gradparity.shared.tracing.traced import Dtype, Traced, apply, as_it_is, call
from gradparity.shared.types import Array, Function, Tensor


def _cast(x: Tensor, dtype: Dtype) -> Tensor:
    return apply("cast", x, None if dtype is None else np.dtype(dtype).name)


def _needs_cast(node: Node, dtype: Dtype) -> bool:
    if not isinstance(node.value, np.ndarray | np.generic):
        return True
    if dtype is None:
        return False
    # Data that has this dtype now may have another when derived source is called.
    is_literal = node.op is INPUT and node.name is None
    return np.dtype(dtype) != node.value.dtype or not (node.active or is_literal)


def _array(x: Tensor, dtype: Dtype = None, *, copy: bool | None = True, ndmin: int = 0, order: str = "K") -> Tensor:
    if type(x) is not Traced and not isinstance(x, list | tuple):
        return np.array(x, dtype, ndmin=ndmin)
    (x,) = arrays(x)
    if _needs_cast(x.node, dtype):
        cast = partial(_cast, dtype=dtype)
        x = cast(x) if copy else x.view_by(cast, lambda changed: changed)
    elif copy:
        x = x.__copy__()
    elif x.matrix:
        x = x.view_by(Traced.__copy__, lambda changed: changed)
    x.matrix = False
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def _matrix(x: Tensor, dtype: Dtype = None, copy: bool = False) -> Tensor:
    x = _array(x, dtype, copy=copy, ndmin=2).view_by(Traced.__copy__, lambda changed: changed)
    x.matrix = True
    return x


def _reshape(x: Tensor, shape: Tensor, order: str = "C") -> Tensor:
    if order not in ("C", "F"):
        x.tape.refuse(f"the tracer has no rule for order={order!r}")
    if order == "F":
        return _transpose(_reshape(_transpose(x), tuple(shape)[::-1] if isinstance(shape, tuple | list) else shape))
    shape = tuple(shape) if isinstance(shape, tuple | list) or ndim(shape) else (shape,)
    return x.view_by(lambda a: apply("reshape", a, shape), lambda changed: apply("reshape", changed, x.shape))


def _ravel(x: Tensor, order: str = "C") -> Tensor:
    return _reshape(x, -1, order)


def _transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    if x.ndim < 2:
        return x
    order = tuple(range(x.ndim))[::-1] if axes is None else tuple(int(axis) % x.ndim for axis in axes)
    if order == (1, 0):
        return x.view_by(partial(apply, "transpose"), partial(apply, "transpose"))
    back = tuple(np.argsort(order).tolist())
    return x.view_by(lambda a: apply("permute", a, order), lambda changed: apply("permute", changed, back))


def _positions(x: Tensor) -> Tensor:
    return Traced(x.tape, x.tape.record(CALL, (kernels.positions, (x.node,), {}), shape_only=True))


def _reshaped_by(function: Function, x: Tensor, *args: Tensor, **options: object) -> Tensor:
    """For a function that changes only the shape: see what it does to an array of that shape."""
    (x,) = arrays(x)
    return _reshape(x, function(np.zeros_like(x), *args, **options).shape)


def _rearranged_by(function: Function, x: Tensor, *args: Tensor, **options: object) -> Tensor:
    """For a function that only moves entries about: see where it sends each position."""
    (x,) = arrays(x)
    flat, moved = _ravel(_array(x)), as_it_is(function, (_positions(x), *args), options, x.tape)
    return [flat[part] for part in moved] if isinstance(moved, list) else flat[moved]


def _padded_by(function: Function, x: Tensor, *args: Tensor, **options: object) -> Tensor:
    """The same, for a function that also puts in zeros."""
    modes = {*args[1:], options.get("mode", "constant")}
    makes_new_values = options.get("constant_values") or options.get("reflect_type") == "odd"
    if makes_new_values or not modes <= {"constant", "edge", "wrap", "reflect", "symmetric"}:
        x.tape.refuse("the tracer has no rule for this padding")
    zero_first = apply("concatenate", [np.zeros(1, x.node.value.dtype), _ravel(x)], 0)
    return zero_first[function(_positions(x) + 1, *args, **options)]


def _at_least(function: Function, *items: Tensor) -> Tensor:
    """np.atleast_1d and np.atleast_2d, which give a tuple for several arrays."""
    shaped = [_reshaped_by(function, x) if find(x, Traced) else function(x) for x in items]
    return shaped[0] if len(shaped) == 1 else tuple(shaped)


def _windows(
    x: Tensor, window_shape: Tensor, axis: Tensor = None, *, subok: bool = False, writeable: bool = False
) -> Tensor:
    refuse_options(x, "sliding_window_view", subok=subok, writeable=writeable)
    return _rearranged_by(sliding_window_view, x, window_shape, axis)


class _Flat:
    """x.flat. What is read from it is a copy, and what is written to it goes into x."""

    def __init__(self, x: Traced) -> None:
        self._x = x

    def copy(self) -> Tensor:
        return _ravel(_array(self._x))

    def __getitem__(self, index: object) -> Tensor:
        return self.copy()[index]

    def __setitem__(self, index: object, value: Tensor) -> None:
        entries = self.copy()
        (value,) = arrays(entries, value)[1:]
        if ndim(value):  # NumPy takes the values in order, and starts again when they run out
            index = np.ravel(_positions(entries)[index])
            value = np.ravel(value)[_positions(index) % value.size]
        entries[index] = value
        self._x.update(apply("reshape", entries, self._x.shape))

    def __len__(self) -> int:
        return len(self.copy())

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: Dtype = None, copy: bool | None = None) -> Array:
        return np.array(self.copy(), dtype)

    def __eq__(self, other: object) -> Tensor:
        return self.copy() == other

    def __ne__(self, other: object) -> Tensor:
        return self.copy() != other


def _join(name: str, parts: Sequence[Tensor], axis: int | None = 0) -> Tensor:
    parts = arrays(*parts)
    if axis is None:
        parts, axis = [np.ravel(part) for part in parts], 0
    return apply(name, parts, as_option(axis))


def _hstack(parts: Sequence[Tensor]) -> Tensor:
    parts = [np.atleast_1d(part) for part in arrays(*parts)]
    return _join("concatenate", parts, min(parts[0].ndim - 1, 1))


def _column_stack(parts: Sequence[Tensor]) -> Tensor:
    return _join("concatenate", [part if ndim(part) == 2 else np.reshape(part, (-1, 1)) for part in arrays(*parts)], 1)


def _item(x: Tensor, *index: Tensor) -> Tensor:
    if not index and x.ndim:
        x.tape.assume(facts.SHAPE, x.node)
    if len(index) > 1:
        return x[index]
    return _ravel(_array(x))[index[0] if index else 0]


def _tolist(x: Tensor) -> Tensor:
    return [_tolist(row) for row in _array(x)] if x.ndim else x


def _fill_diagonal(x: Tensor, value: Tensor) -> None:
    shortest = call(np.min, (x.shape,), {}, x.tape)
    x[(call(np.arange, (shortest,), {}, x.tape),) * x.ndim] = value


def _full(shape: Tensor, value: Tensor, dtype: Dtype = None) -> Tensor:
    (value,) = arrays(value)
    zeros = call(np.zeros, (shape, dtype or value.node.value.dtype), {}, value.tape)
    return zeros + (value if dtype is None else _cast(value, dtype))


def _method(function: Function) -> Function:
    return lambda x: partial(function, x)


def _flatten(x: Tensor, order: str = "C") -> Tensor:
    return _reshape(x.__copy__(), (1, -1) if x.matrix else -1, order)


def _compress(x: Tensor, condition: Tensor, *args: Tensor, **options: object) -> Tensor:
    """np.compress takes the condition first."""
    return call(np.compress, (condition, x, *args), options, x.tape)


def _clip(x: Tensor, min: Tensor = None, max: Tensor = None, *args: Tensor, **options: object) -> Tensor:
    """x.clip(0) may leave out the upper bound, where np.clip(x, 0) may not."""
    return call(np.clip, (x, min, max, *args), options, x.tape)


def _one(items: tuple[object, ...]) -> Any:
    """x.reshape(2, 3) and x.reshape((2, 3)) are the same."""
    if not items:
        return None
    return items[0] if len(items) == 1 else items


RESHAPING = ("squeeze", "expand_dims")
REARRANGING = (
    "swapaxes", "moveaxis", "flip", "fliplr", "flipud", "roll", "rot90", "tile", "repeat", "broadcast_to",
    "take", "take_along_axis", "delete", "diagonal", "split", "array_split", "hsplit", "vsplit",
)  # fmt: skip
PADDING = ("diag", "triu", "tril", "pad")

NUMPY: dict[str, Function] = {
    **{name: partial(_reshaped_by, getattr(np, name)) for name in RESHAPING},
    **{name: partial(_rearranged_by, getattr(np, name)) for name in REARRANGING},
    **{name: partial(_padded_by, getattr(np, name)) for name in PADDING},
    **dict.fromkeys(("asarray", "asanyarray", "ascontiguousarray"), partial(_array, copy=False)),
    "atleast_1d": partial(_at_least, np.atleast_1d),
    "atleast_2d": partial(_at_least, np.atleast_2d),
    "array": _array,
    "copy": _array,
    "asmatrix": _matrix,
    "matrix": partial(_matrix, copy=True),
    "reshape": _reshape,
    "ravel": _ravel,
    "transpose": _transpose,
    "stack": partial(_join, "stack"),
    "concatenate": partial(_join, "concatenate"),
    "append": lambda x, y, axis=None: _join("concatenate", (x, y), axis),
    "hstack": _hstack,
    "vstack": lambda parts: _join("concatenate", [np.atleast_2d(part) for part in arrays(*parts)]),
    "column_stack": _column_stack,
    "sort": lambda x, axis=-1: np.take_along_axis(x, np.argsort(x, axis), axis),
    "full": _full,
    "fill_diagonal": _fill_diagonal,
    "add.at": lambda x, *args: x.become(as_it_is(kernels.added_at, (x, *args), {}, x.tape)),
    "copyto": lambda x, y: x.overwrite(y),
}
LINALG: dict[str, Function] = {"diagonal": partial(_rearranged_by, np.linalg.diagonal)}
STRIDE_TRICKS: dict[str, Function] = {"sliding_window_view": _windows}
ATTRIBUTES: dict[str, Function] = {
    "shape": lambda x: call(np.shape, (x,), {}, x.tape),
    "size": lambda x: call(np.size, (x,), {}, x.tape),
    "flat": _Flat,
    "T": _transpose,
    "real": lambda x: x,
    "imag": lambda x: call(np.zeros_like, (x,), {}, x.tape),
    "A": partial(_array, copy=False),
    "A1": lambda x: _ravel(_array(x)),
    "I": partial(apply, "inv"),
    "copy": _method(lambda x, order=None: x.__copy__()),
    "astype": _method(lambda x, dtype, copy=True: _cast(x, np.dtype(dtype))),
    "reshape": _method(lambda x, *shape, order="C": _reshape(x, _one(shape), order)),
    "transpose": _method(lambda x, *axes: _transpose(x, _one(axes))),
    "ravel": _method(lambda x, order="C": _flatten(x, order) if x.matrix else _ravel(x, order)),
    "flatten": _method(_flatten),
    "compress": _method(_compress),
    "clip": _method(_clip),
    "item": _method(_item),
    "tolist": _method(_tolist),
    "fill": _method(Traced.overwrite),
}
