"""Copy a program step by step, letting each step be replaced by others with the same value."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from gradparity.shared.autodiff.operations import Operation
from gradparity.shared.autodiff.program import Node, Program, ancestors, arguments, compute, find, substitute

# It looks at a step whose arguments are already rewritten, and gives the node to use instead, or None.
Idiom: TypeAlias = Callable[[Node, "Rewriter"], Node | None]


class Rewriter:
    def __init__(self, program: Program, idioms: Sequence[Idiom]) -> None:
        self.program, self.idioms = program, idioms
        self.made: list[Node] = []
        self.shared: set[Node] = set()  # new nodes that more than one step uses
        self.new: dict[Node, Node] = {}  # what stands for each of the program's steps
        self._known: dict[tuple[object, ...], Node] = {}

    def rewritten(self) -> Program:
        """What does not vary stays as it is, the very same nodes."""
        program = self.program
        uses = Counter(parent for node in program.varying for parent in find(node.args, Node))
        new = self.new
        for node in program.varying:
            self._site = node.site
            new[node] = self._settled(replace(node, args=substitute(node.args, Node, lambda n: new.get(n, n))))
            if uses[node] > 1:
                self.shared.add(new[node])
        output = new.get(program.output, program.output)
        used = ancestors([output])
        kept = [node for node in program.nodes if node not in new]
        return replace(program, nodes=kept + [node for node in self.made if node in used], output=output)

    def make(self, op: Operation, *args: Any) -> Node:
        """A new step, which the idioms look at in its turn."""
        node = Node(op, args, None, True, True, self._site)
        node.value = compute(node, arguments(node, {}))
        return self._settled(node)

    def _settled(self, node: Node) -> Node:
        """The same step taken twice, as in exp(z) / sum(exp(z)), becomes one node."""
        key = (node.op, *map(_identity, node.args))
        if key in self._known:
            self.shared.add(self._known[key])
            return self._known[key]
        for idiom in self.idioms if node.active else ():
            other = idiom(node, self)
            if other is not None:
                self._known[key] = other
                return other
        self.made.append(node)
        self._known[key] = node
        return node


def _identity(arg: object) -> object:
    """Equal only for arguments that are surely the same."""
    if type(arg) is Node or arg is None:
        return arg
    return (type(arg), arg) if type(arg) in (int, float, bool, str) else object()
