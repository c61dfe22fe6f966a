"""Shapes in letters, such as (n, d). Two axes get one letter when an operation needs them to be equally long.

Where no rule gives a shape, its axes get new letters, and the source will test that shape when it runs.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gradparity.shared.autodiff.operations import CALL, INPUT, fused
from gradparity.shared.autodiff.operations.linear_algebra import INNER, MATMUL, MATVEC, VECMAT
from gradparity.shared.autodiff.operations.moving import ASSIGN, CAST, INDEX, PERMUTE, RESHAPE, TRANSPOSE
from gradparity.shared.autodiff.program import Node, find
from gradparity.teaching.derive.board.known_forms import PICK


@dataclass(eq=False)
class Letter:
    source: Node
    axis: int


Dim: TypeAlias = Letter | int  # an axis of length 1, or of a constant, keeps its number
Dims: TypeAlias = tuple[Dim, ...]
PRODUCTS = (INNER, MATVEC, VECMAT, MATMUL)


class Dimensions:
    def __init__(self) -> None:
        self.tested: list[Node] = []
        self._of: dict[Node, Dims] = {}
        self._same_as: dict[Letter, Dim] = {}

    def of(self, arg: Any) -> Dims:
        if type(arg) is not Node:
            return tuple(np.shape(arg))
        if arg not in self._of:
            found = self._by_rule(arg) if np.ndim(arg.value) or arg.active else ()
            self._of[arg] = self._lettered(arg) if found is None else found
        return tuple(map(self.settled, self._of[arg]))

    def knows(self, node: Node) -> bool:
        return node in self._of

    def settled(self, dim: Dim) -> Dim:
        while isinstance(dim, Letter) and dim in self._same_as:
            dim = self._same_as[dim]
        return dim

    def equate(self, a: Dim, b: Dim) -> None:
        a, b = self.settled(a), self.settled(b)
        if isinstance(b, Letter) and b is not a:
            self._same_as[b] = a
        elif isinstance(a, Letter) and a is not b:
            self._same_as[a] = b

    def _lettered(self, node: Node) -> Dims:
        shape = tuple(np.shape(node.value))
        if not shape or (node.op is INPUT and node.name is None):
            return shape
        self.tested.append(node)
        return tuple(1 if length == 1 else Letter(node, axis) for axis, length in enumerate(shape))

    def _by_rule(self, node: Node) -> Dims | None:
        op, args = node.op, node.args
        if op.elementwise:
            return self._broadcast([self.of(arg) for arg in args])
        if op is CALL and isinstance(args[0], np.ufunc) and args[0].signature is None and not args[2]:
            return self._broadcast([self.of(arg) for arg in args[1]])
        if op in (CAST, fused.SOFTMAX, fused.LOG_SOFTMAX) or writes_a_number(node):
            return self.of(args[0])
        if op in PRODUCTS:
            x, y = self.of(args[0]), self.of(args[1])
            self.equate(x[-1], y[0])
            return x[:-1] + y[1:]
        if op.reduces:
            x, axes = self.of(args[0]), reduced_axes(node)
            return tuple(1 if i in axes else dim for i, dim in enumerate(x) if args[2] or i not in axes)
        if op in (TRANSPOSE, PERMUTE):
            x = self.of(args[0])
            return x[::-1] if op is TRANSPOSE else tuple(x[i] for i in args[1])
        if op is PICK:
            self.equate(self.of(args[0])[0], self.of(args[1])[0])
            return self.of(args[1])
        if op is fused.TAKE:
            return self.of(args[1]) + self.of(args[0])[1:]
        if op is INDEX and isinstance(args[0].value, np.ndarray):
            return self._sliced(args[0], args[1] if type(args[1]) is tuple else (args[1],))
        if op is RESHAPE and np.size(node.value) == 1 and set(self.of(args[0])) <= {1}:
            return (1,) * np.ndim(node.value)
        if op is RESHAPE and not find(args[1], Node) and set(args[1]) <= {1, -1}:
            long = [dim for dim in self.of(args[0]) if dim != 1] or [1]
            return tuple(1 if length == 1 else long[0] for length in args[1]) if len(long) == 1 else None
        return None

    def _broadcast(self, shapes: list[Dims]) -> Dims:
        for shape in shapes:
            for a, b in zip(joined(shapes)[::-1], shape[::-1], strict=False):
                if b != 1:
                    self.equate(a, b)
        return joined(shapes)

    def _sliced(self, x: Node, index: tuple[Any, ...]) -> Dims | None:
        """For an index of whole axes, single positions and new axes."""
        if not all(
            part is None or type(part) is int or (type(part) is slice and part == slice(None)) for part in index
        ):
            return None
        rest, dims = list(self.of(x)), []
        for part in index:
            dim = 1 if part is None else rest.pop(0)
            if type(part) is not int:
                dims.append(dim)
        return (*dims, *rest)

    def length_in(self, node: Node) -> tuple[Node, int] | None:
        """The array and the axis, if `node` is len(array) or array.shape[axis]."""
        call, axis = (node.args[0], node.args[1]) if node.op is INDEX else (node, 0)
        if call.op is not CALL or type(axis) is not int or len(call.args[1]) != 1 or type(call.args[1][0]) is not Node:
            return None
        function, (array,), _ = call.args
        if node.op is INDEX:
            return (array, axis) if function is np.shape else None
        return (array, 0) if function is len or (function is np.size and np.ndim(array.value) == 1) else None


def writes_a_number(node: Node) -> bool:
    """Such as margins[rows, y] = 0."""
    return node.op is ASSIGN and node.active and isinstance(node.args[1], int | float)


def joined(shapes: list[Dims]) -> Dims:
    """The shape that these broadcast to."""
    rank = max(map(len, shapes), default=0)
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(next((dim for dim in column if dim != 1), 1) for column in zip(*padded, strict=True))


def reduced_axes(node: Node) -> tuple[int, ...]:
    rank, axis = np.ndim(node.args[0].value), node.args[1]
    if axis is None or not rank:
        return tuple(range(rank))
    return tuple(sorted(int(each) % rank for each in np.atleast_1d(axis)))
