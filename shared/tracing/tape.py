"""The recording in progress."""

import sys
from collections.abc import Mapping
from types import FrameType
from typing import NoReturn

import numpy as np

from gradparity.shared.autodiff.operations import CALL, INPUT, Operation
from gradparity.shared.autodiff.operations.moving import INDEX
from gradparity.shared.autodiff.program import Node, arguments, find
from gradparity.shared.sites import Site
from gradparity.shared.types import Function, Tensor

MAX_OPERATIONS = 20_000
MAX_BYTES = 400_000_000


class UntraceableError(Exception):
    """The loss does something that the tracer cannot follow. The message says what and where."""


class Tape:
    def __init__(
        self, root: FrameType, follow: Mapping[object, Function], attributes: Mapping[str, Function], room: int | None
    ) -> None:
        """The tables say how to record each library function, and each attribute of an array, as operations."""
        self.follow, self.attributes = follow, attributes
        self.root: FrameType | None = root
        self.nodes: list[Node] = []
        self.branches: list[Node] = []
        self.conditions: list[Node] = []
        self.unruled: dict[Node, str] = {}  # harmless, unless the loss turns out to depend on one
        self.assumed: set[tuple[Operation, Node]] = set()
        self.read: set[Node] = set()
        self.fixed = False  # this and `read` are as in Program
        self.bytes, self.room = 0, room or MAX_BYTES
        self.raised: dict[Exception, object] = {}  # errors, and the followed function that each came out of
        self.nan_reason: str | None = None
        self.refusal: str | None = None  # kept, in case the user's code swallows the exception

    def site(self) -> Site | None:
        return Site.here(self.root, sys._getframe())

    def placed(self, reason: str) -> str:
        site = self.site()
        return f"{reason} ({site.place})" if site else reason

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or self.placed(reason)
        raise UntraceableError(self.refusal)

    def explain_nan(self, reason: str) -> None:
        """A rule has marked entries that it cannot follow as NaN. That is harmless, unless they reach the loss."""
        self.nan_reason = self.nan_reason or self.placed(reason)

    def afford(self, more: int) -> None:
        """Refuse, unless there is room for this many more bytes."""
        if self.bytes + more > self.room:
            self.refuse(f"its intermediate values take more than {self.room // 10**6} MB")

    def input(self, value: Tensor, name: str | None, parameter: bool = False) -> Node:
        node = Node(INPUT, (), _read_only(value), parameter, parameter, None, name, value)
        self.nodes.append(node)
        return node

    def record(self, op: Operation, args: tuple[object, ...], shape_only: bool = False) -> Node:
        """Compute the operation, and remember it. A `shape_only` call ignores its arguments' values."""
        node = Node(op, args, None, False, False, Site.here(self.root, sys._getframe()))
        try:
            node.value = _read_only(op.value(*arguments(node, {})))
        except Exception:  # if the user's code catches this, these values have chosen its path
            for parent in find(args, Node):
                self.reveal(parent)
            raise
        if not shape_only:
            node.varies = any(parent.varies for parent in find(args, Node))
            sloped = node.varies and any(parent.active for parent in find(args[: len(op.backward)], Node))
            if sloped and np.iscomplexobj(node.value):
                self.refuse("it computes with complex numbers")
            node.active = sloped and node.value.dtype.kind == "f"
            if op is CALL and node.varies:
                self.branches.append(node)
        self.nodes.append(node)
        self.bytes += _cost(node)
        if len(self.nodes) > MAX_OPERATIONS:
            self.refuse(f"it runs more than {MAX_OPERATIONS:,} operations")
        self.afford(0)
        return node

    def reveal(self, node: Node, use: Operation = CALL) -> Tensor:
        """Hand a value over to Python. What Python does with it cannot be recorded, only noted."""
        noted = self.branches if node.varies else self.conditions
        noted.append(Node(use, (node,), None, node.varies, False, Site.here(self.root, sys._getframe())))
        return node.value

    def assume(self, fact: Operation, node: Node) -> None:
        """Note that what is recorded next holds only while this fact about the node does."""
        if (fact, node) not in self.assumed:
            self.assumed.add((fact, node))
            self.conditions.append(Node(fact, (node,), None, False, False, Site.here(self.root, sys._getframe())))


def _cost(node: Node) -> int:
    """In bytes. Indexing is small going forward, but for a moment its slope is as large as the array indexed."""
    if node.op is not INDEX:
        return getattr(node.value, "nbytes", 0)
    held = node.args[0].value if node.active else node.value
    return getattr(held, "nbytes", 0) // 8


def _read_only(value: Tensor) -> Tensor:
    """Recorded values must never change, and an input's memory is still the user's."""
    if isinstance(value, np.ndarray):
        value = value.view(np.ndarray)
        value.flags.writeable = False
    return value
