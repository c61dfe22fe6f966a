"""Numbers and arrays inside tuples, lists, dicts and dataclasses."""

import copy
import dataclasses
import reprlib
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from gradparity.shared.errors import InputError
from gradparity.shared.types import Array, Function

MAX_NESTING = 32
Path: TypeAlias = tuple[Any, ...]  # keys, positions and attribute names, from the outside in
Shape: TypeAlias = tuple[int, ...]


def is_array(thing: object) -> bool:
    """A real number, or an array of any library."""
    if isinstance(thing, np.ndarray | np.generic):
        return bool(thing.dtype.kind in "iuf")
    if isinstance(thing, bool | type):
        return False
    return isinstance(thing, int | float) or hasattr(thing, "__array__")


def is_record(thing: object) -> bool:
    return type(thing) is SimpleNamespace or dataclasses.is_dataclass(type(thing))


def items(thing: Any) -> dict[Any, Any]:
    """What a container holds, by key. Nothing, if it is no container."""
    if isinstance(thing, dict):
        return dict(thing)
    if isinstance(thing, tuple | list):
        return dict(enumerate(thing))
    if dataclasses.is_dataclass(type(thing)):  # a field that is declared an int is a count
        fields = [field for field in dataclasses.fields(thing) if field.type not in (int, "int")]
        return {field.name: getattr(thing, field.name, None) for field in fields}
    return dict(vars(thing)) if is_record(thing) else {}


def _is_table(thing: object) -> bool:
    """A list of numbers, or of equally long such lists, is an array by another name."""
    if type(thing) is not list or not thing:
        return False
    if all(type(row) is list and len(row) == len(thing[0]) for row in thing):
        return all(map(_is_table, thing))
    return all(isinstance(item, int | float | np.number) for item in thing)


def branches(tree: object, depth: int = 0) -> dict[Any, Any]:
    """The parts of a numeric tree. A record's other fields, such as a name, are only carried along."""
    if type(tree) is np.ndarray:  # by far the commonest, and asked for each array at each call
        return {}
    if is_record(tree):
        return {key: item for key, item in items(tree).items() if is_numeric(item, depth + 1)}
    return {} if _is_table(tree) else items(tree)


def is_numeric(thing: object, depth: int = 0) -> bool:
    if depth > MAX_NESTING:
        return False
    if is_record(thing):
        return bool(branches(thing, depth))
    inside = items(thing).values()
    return all(is_numeric(item, depth + 1) for item in inside) if inside else is_array(thing)


def is_real(tree: object) -> bool:
    """Does it hold floating-point numbers? Whole numbers may be labels or positions."""
    return is_numeric(tree) and any(to_numpy(leaf).dtype.kind == "f" for leaf in leaves(tree).values())


def require_numeric(name: str, value: object) -> None:
    if not is_numeric(value):
        got = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else reprlib.repr(value)
        raise InputError(
            f"{name} must be a real number, an array, or tuples, lists, dicts and dataclasses of them "
            f"(at most {MAX_NESTING} deep); got {got}."
        )


def leaves(tree: object) -> dict[Path, Any]:
    parts = branches(tree)
    if not parts:
        return {(): tree}
    return {(key, *path): leaf for key, part in parts.items() for path, leaf in leaves(part).items()}


def rebuilt(tree: object, supply: Iterator[object]) -> Any:
    """New containers like `tree`'s, with leaves taken from `supply`."""
    parts = {key: rebuilt(part, supply) for key, part in branches(tree).items()}
    if not parts:
        return next(supply)
    return changed(copy.copy(tree), parts)


def mapped(function: Function, tree: object) -> Any:
    return rebuilt(tree, map(function, leaves(tree).values()))


def own_copy(leaf: object) -> object:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def changed(holder: object, parts: dict[Any, Any]) -> Any:
    """`holder` with these parts put in. A tuple cannot change, so a new one is made."""
    if isinstance(holder, tuple):
        make = getattr(holder, "_make", tuple)
        return make(parts.get(i, item) for i, item in enumerate(holder))
    for key, part in parts.items():
        if isinstance(holder, dict | list):
            holder[key] = part
        else:
            object.__setattr__(holder, key, part)  # even if it is frozen
    return holder


def at(tree: Any, path: Path) -> Any:
    for key in path:
        is_attribute = isinstance(key, str) and not isinstance(tree, Mapping)
        tree = getattr(tree, key) if is_attribute else tree[key]
    return tree


def to_numpy(thing: object) -> Array:
    return np.asarray(thing.detach() if hasattr(thing, "detach") else thing)


def as_array(value: Any) -> Array | None:
    """`value` as one real array, if it is one. Sparse matrices, operators and lists of rows count."""
    if hasattr(value, "toarray"):
        value = value.toarray()
    elif hasattr(value, "matmat"):
        value = value.matmat(np.eye(value.shape[1]))
    elif isinstance(value, tuple | list):
        rows = [as_array(item) for item in value]
        squeezed = [np.squeeze(row) for row in rows if row is not None]
        if len(squeezed) < len(rows) or len({row.shape for row in squeezed}) != 1:
            return None
        value = np.array(squeezed)
    if not isinstance(value, int | float) and not hasattr(value, "__array__"):
        return None
    array = to_numpy(value)
    if array.dtype == bool:  # z > 0 is a slope of 0 or 1
        return array.astype(float)
    return array if array.dtype.kind in "iuf" else None


def shape_of(value: Any) -> Shape | None:
    """The shape that `as_array` would give, without making a sparse matrix or an operator dense."""
    array = value if hasattr(value, "toarray") or hasattr(value, "matmat") else as_array(value)
    return None if array is None else tuple(array.shape)


def is_plain_zero(value: object) -> bool:
    """`return 0` stands for zeros of whatever shape is needed."""
    return type(value) in (int, float) and value == 0


def same_shape(shape: Shape, wanted: Shape) -> bool:
    """Equal but for axes of length 1, or flattened."""
    lengths = [n for n in shape if n != 1]
    return lengths == [n for n in wanted if n != 1] or lengths == [np.prod(wanted)]
