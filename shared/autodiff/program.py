"""A traced loss: a list of operations, each using only results from earlier in the list."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from gradparity.shared.autodiff.operations import INPUT, Operation
from gradparity.shared.sites import Site


@dataclass(eq=False, slots=True, repr=False)
class Node:
    op: Operation
    args: tuple[Any, ...]  # earlier nodes and plain values, perhaps inside tuples, lists and slices
    value: Any  # at the point that was traced
    varies: bool  # it depends on the parameters
    active: bool  # and a slope flows back through it
    site: Site | None = None
    name: str | None = None  # of an input
    origin: Any = None  # the user's own object behind an input

    @property
    def place(self) -> str:
        return self.site.place if self.site else "the loss"

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for the same operation on each turn of a loop, and in each trace of one function."""
        return self.op.name, self.site

    def quote(self) -> str:
        """Such as `X @ w` (loss.py:4)."""
        text = self.site.text if self.site else ""
        return f"`{text if 0 < len(text) <= 90 else self.name or self.op.name}` ({self.place})"


Values: TypeAlias = dict[Node, Any]


def substitute(arg: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """`arg` with everything of this `kind` in it replaced."""
    form = type(arg)
    if issubclass(form, kind):
        return replace(arg)
    if form is tuple or form is list:
        return form([substitute(item, kind, replace) for item in arg])
    if form is slice:
        return slice(*substitute((arg.start, arg.stop, arg.step), kind, replace))
    if form is dict:
        return {key: substitute(item, kind, replace) for key, item in arg.items()}
    return arg


def find(arg: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    substitute(arg, kind, found.append)
    return found


def arguments(node: Node, values: Values) -> list[Any]:
    """The node's arguments as values. What does not vary keeps the value it was traced with."""
    return [
        values.get(arg, arg.value) if type(arg) is Node else substitute(arg, Node, lambda n: values.get(n, n.value))
        for arg in node.args
    ]


def compute(node: Node, args: list[Any]) -> Any:
    return node.op.value(*args)


@dataclass(eq=False)
class Program:
    nodes: list[Node]
    params: list[Node]
    output: Node
    branches: list[Node] = field(default_factory=list)  # where Python chose a path by the parameters' values
    conditions: list[Node] = field(default_factory=list)  # and where by the data, or by one of facts.py
    fixed: bool = False  # Python read the data piece by piece, so the list suits this data only
    read: list[Node] = field(default_factory=list)  # arrays whose entries stand in the list as plain numbers
    aside: list[Node] = field(default_factory=list)  # the steps that only `read` comes from, in order after `nodes`
    known: Values = field(default_factory=dict)  # for other data: new values of nodes that do not vary

    @cached_property
    def varying(self) -> list[Node]:
        return [node for node in self.nodes if node.varies and node.op is not INPUT]

    def traced_values(self) -> Values:
        return {node: node.value for node in (*self.params, *self.varying)}

    def run(self, params: Sequence[Any], step: Callable[[Node, list[Any]], Any] = compute) -> Values:
        """The forward pass: every varying node's value at other parameters."""
        values = self.known | dict(zip(self.params, params, strict=True))
        for node in self.varying:
            values[node] = step(node, arguments(node, values))
        return values

    def edited(self, changes: dict[Node, tuple[Operation, tuple[Any, ...]]]) -> "Program":
        """A copy in which these nodes have another operation and arguments. Its values come from `run`."""
        copies: dict[Node, Node] = {}
        for node in self.varying:
            op, args = changes.get(node, (node.op, node.args))
            copies[node] = replace(node, op=op, args=substitute(args, Node, lambda n: copies.get(n, n)))
        return replace(self, nodes=[copies.get(node, node) for node in self.nodes], output=copies[self.output])

    def kinks(self, values: Values) -> Iterator[Node]:
        """The nodes that sit exactly on a kink, or on the edge between two branches."""
        for node in self.varying:
            smooth_inputs = node.op.kink and any(type(arg) is Node and arg.active for arg in node.args)
            if smooth_inputs and np.any(node.op.at_kink(values[node], *arguments(node, values))):
                yield node


def ancestors(roots: Sequence[Node], through: Callable[[Node], bool] = lambda node: True) -> set[Node]:
    """`roots` and all that they were computed from, looking behind only the nodes that `through` allows."""
    seen, waiting = set(roots), list(roots)
    while waiting:
        node = waiting.pop()
        for parent in find(node.args, Node) if through(node) else ():
            if parent not in seen:
                seen.add(parent)
                waiting.append(parent)
    return seen
