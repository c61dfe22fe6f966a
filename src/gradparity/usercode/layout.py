"""Named trees of numbers and arrays, as one flat float64 vector and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gradparity.shared import trees
from gradparity.shared.text import entry_name
from gradparity.shared.types import Array


@dataclass(frozen=True)
class Block:
    """One number or array, and its stretch of the flat vector."""

    name: str
    original: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    span: slice
    path: trees.Path

    @property
    def size(self) -> int:
        return int(self.span.stop - self.span.start)

    @property
    def float_type(self) -> np.dtype[Any]:
        return self.dtype if self.dtype.kind == "f" else np.dtype(float)

    def entry(self, position: int) -> str:
        return entry_name(self.name, tuple(map(int, np.unravel_index(position - self.span.start, self.shape))))

    def of(self, x: Array) -> Array:
        """Its stretch of the flat vector `x`, in its own shape."""
        return x[self.span].reshape(self.shape)

    def build(self, x: Array, dtype: DTypeLike) -> Any:
        """A fresh value of the kind that the user gave."""
        array = self.of(x).astype(dtype)
        if isinstance(self.original, np.matrix | np.memmap):
            return array.view(type(self.original))
        if isinstance(self.original, np.generic):
            return array[()]
        if isinstance(self.original, list | int | float):
            return array.tolist()
        if hasattr(self.original, "iloc"):  # pandas: the same labels
            return type(self.original)(array, *self.original.axes)
        return array


class Layout:
    def __init__(self, values: Mapping[Any, Any], part_names: Mapping[str, Sequence[str]] | None = None) -> None:
        """`part_names` has what the user calls the items of a tuple, as in `W, b = params`."""
        self.trees = dict(values)
        self.blocks: list[Block] = []
        self.blocks_of: dict[Any, list[Block]] = {}
        arrays, start = [], 0
        for owner, value in values.items():
            trees.require_numeric(owner, value)
            self.blocks_of[owner] = []
            for path, leaf in trees.leaves(value).items():
                name = _name(str(owner), path, (part_names or {}).get(owner, ()), len(values) == 1)
                array = trees.to_numpy(leaf)
                span = slice(start, start + array.size)
                self.blocks_of[owner].append(Block(name, leaf, array.shape, array.dtype, span, path))
                arrays.append(array.ravel())
                start += array.size
            self.blocks += self.blocks_of[owner]
        self.x: Array = np.concatenate(arrays, dtype=float, casting="unsafe")

    @property
    def shape(self) -> trees.Shape:
        """That of its only array, or else of the flat vector."""
        return self.blocks[0].shape if len(self.blocks) == 1 else self.x.shape

    def assemble(self, leaves: Sequence[object]) -> dict[Any, Any]:
        """One value for each block, put back into the user's containers."""
        supply = iter(leaves)
        return {owner: trees.rebuilt(tree, supply) for owner, tree in self.trees.items()}

    def build(self, x: Array) -> dict[Any, Any]:
        """`x` as fresh values of the user's own kinds and float types."""
        return self.assemble([block.build(x, block.float_type) for block in self.blocks])

    def shaped(self, x: Array) -> Any:
        """`x` as arrays in the user's containers: one container, or a tuple of them if there are several."""
        values = list(self.assemble([block.of(x)[()] for block in self.blocks]).values())
        return values[0] if len(values) == 1 else tuple(values)


def _name(owner: str, path: trees.Path, parts: Sequence[str], alone: bool) -> str:
    if path and parts and isinstance(path[0], int):
        owner, path = parts[path[0]], path[1:]
    elif path and alone and isinstance(path[0], str):
        owner, path = path[0], path[1:]
    return owner + "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path)
