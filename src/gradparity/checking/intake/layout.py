"""Numbers, arrays and nested containers of them, as one flat float64 vector and back."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optree

from gradparity.shared.errors import InputError
from gradparity.shared.inputs import finite_array
from gradparity.shared.text import entry_name
from gradparity.shared.types import Array

MAX_NESTING = 32


def is_array(thing: Any) -> bool:
    """A number, or an array of any library."""
    if isinstance(thing, bool | type) or not (isinstance(thing, int | float) or hasattr(thing, "__array__")):
        return False
    return not isinstance(thing, np.ndarray | np.generic) or thing.dtype.kind in "iuf"


def is_numeric(thing: Any, depth: int = 0) -> bool:
    if isinstance(thing, dict | list | tuple):
        items = thing.values() if isinstance(thing, dict) else thing
        return depth < MAX_NESTING and len(thing) > 0 and all(is_numeric(item, depth + 1) for item in items)
    return is_array(thing)


def require_numeric(name: str, value: Any) -> None:
    if not is_numeric(value):
        got = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else reprlib.repr(value)
        raise InputError(
            f"{name} must be a real number, an array, or tuples, lists and dicts of them "
            f"(at most {MAX_NESTING} deep); got {got}."
        )


def to_numpy(thing: Any) -> Array:
    return np.asarray(thing.detach() if hasattr(thing, "detach") else thing)


def _is_leaf(thing: Any) -> bool:
    """A list of numbers, or of equally long such lists, is an array by another name."""
    if type(thing) is not list or not thing:
        return False
    if all(type(row) is list and len(row) == len(thing[0]) for row in thing):
        return all(map(_is_leaf, thing))
    return all(isinstance(item, int | float | np.number) for item in thing)


@dataclass(frozen=True)
class Block:
    """One number or array among the parameters, and its stretch of the flat vector."""

    name: str
    original: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    span: slice
    path: tuple[Any, ...]
    order: tuple[Any, ...]  # the keys of the dict that it came in, if any; optree sorts them

    @property
    def size(self) -> int:
        return int(self.span.stop - self.span.start)

    def entry(self, position: int) -> str:
        return entry_name(self.name, tuple(map(int, np.unravel_index(position - self.span.start, self.shape))))

    def build(self, x: Array, dtype: Any) -> Any:
        """A fresh value of the kind that the user gave."""
        array = x[self.span].reshape(self.shape).astype(dtype)
        if isinstance(self.original, np.matrix):
            return array.view(np.matrix)
        if isinstance(self.original, np.generic):
            return array[()]
        if isinstance(self.original, list | int | float):
            return array.tolist()
        if hasattr(self.original, "iloc"):  # pandas: the same labels
            return type(self.original)(array, *self.original.axes)
        return array


class Layout:
    def __init__(self, values: dict[str, Any], part_names: dict[str, list[str]]) -> None:
        self.trees: dict[str, Any] = {}
        self.blocks: list[Block] = []
        self.blocks_of: dict[str, list[Block]] = {}
        arrays, start = [], 0
        for owner, value in values.items():
            require_numeric(owner, value)
            paths, leaves, self.trees[owner] = optree.tree_flatten_with_path(value, _is_leaf)
            for path, leaf in zip(paths, leaves, strict=True):
                name = _name(owner, path, part_names.get(owner, []), len(values) == 1)
                given = to_numpy(leaf)
                arrays.append(finite_array(name, given, float).ravel())
                span, order = slice(start, start + given.size), tuple(value) if isinstance(value, dict) else ()
                self.blocks.append(Block(name, leaf, given.shape, given.dtype, span, path, order))
                start += given.size
            self.blocks_of[owner] = self.blocks[-len(leaves) :]
        self.x = np.concatenate(arrays)
        if not len(self.x):
            raise InputError("The parameters are empty, so there is nothing to check.")
        # An empty array has no gradient to get wrong.
        self.filled = [block for block in self.blocks if block.size]

    def assemble(self, leaves: Sequence[Any]) -> dict[str, Any]:
        """One value for each block, put back into the user's containers."""
        supply = iter(leaves)
        return {
            owner: tree.unflatten([next(supply) for _ in range(tree.num_leaves)]) for owner, tree in self.trees.items()
        }

    def shaped(self, x: Array) -> Any:
        """`x` shaped like the parameters: one container, or a tuple of them if there are several."""
        values = list(self.assemble([x[block.span].reshape(block.shape)[()] for block in self.blocks]).values())
        return values[0] if len(values) == 1 else tuple(values)

    def block_at(self, position: int) -> Block:
        return next(block for block in self.blocks if position < block.span.stop)


def _name(owner: str, path: tuple[Any, ...], parts: list[str], alone: bool) -> str:
    if path and parts and isinstance(path[0], int):
        owner, path = parts[path[0]], path[1:]
    elif path and alone and isinstance(path[0], str):
        owner, path = path[0], path[1:]
    return owner + "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path)
