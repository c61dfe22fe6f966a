"""What a writer gives: the function's source, and what it takes to run, test and typeset it."""

import ast
import textwrap
from collections.abc import Mapping, Set
from dataclasses import dataclass

from gradparity.checking.objective import Objective
from gradparity.shared import trees
from gradparity.shared.autodiff.program import Node
from gradparity.shared.types import Tensor
from gradparity.teaching.derive import copied
from gradparity.teaching.derive.inputs import Inputs


@dataclass(frozen=True)
class Written:
    objective: Objective
    inputs: Inputs
    function: str
    notes: list[str]
    adjoints: Mapping[str, str]  # each slope's variable, and the value that it is for
    scalars: Set[str]  # the variables that hold one number

    @property
    def left_out(self) -> dict[str, Tensor]:
        """The loss's global arrays that the function takes by name, and that the module does not carry."""
        needed = names_used([self.function])
        return {
            name: value
            for name, value in self.inputs.data.items()
            if name in needed and name not in self.inputs.constants
        }

    def module(self, carried: Mapping[str, str] | None = None) -> str:
        """`carried` has source for defaults of what is `left_out`."""
        needed, function = names_used([self.function]), self.function
        signature, _, body = function.partition("):\n")
        before, star, keywords = signature.rpartition("*, ") if "*, " in signature else signature.partition("*")
        with_defaults = [f"{part}={part}" if part in (carried or {}) else part for part in keywords.split(", ")]
        function = f"{before}{star}{', '.join(with_defaults)}):\n{body}"
        constants = {**self.inputs.constants, **(carried or {})}
        lines = [f"{name} = {_wrapped(text)}" for name, text in constants.items() if name in needed]
        return copied.module("\n".join(lines), function, self.inputs.arguments.values())


def _wrapped(numbers: str) -> str:
    if "<U" in numbers:  # text must not be broken across lines
        return numbers
    return textwrap.fill(numbers, 100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)


def names_used(lines: list[str]) -> set[str]:
    """Comments and messages do not count."""
    return {node.id for node in ast.walk(ast.parse("\n".join(lines))) if isinstance(node, ast.Name)}


class _Source(str):
    """Text that shows as itself inside a container's repr."""

    __repr__ = str.__str__


def result_source(objective: Objective, inputs: Inputs, adjoint: Mapping[Node, str]) -> str:
    """The parameters' slopes, in the parameters' own containers."""
    leaves = []
    for block, nodes in zip(objective.layout.blocks, inputs.leaves, strict=True):
        parts = [_Source(adjoint.get(node) or f"np.zeros_like({inputs.variables[node]})") for node in nodes]
        leaves.append(_Source(f"np.reshape({parts}, {block.shape})") if type(block.original) is list else parts[0])
    return ", ".join(repr(_builtin(tree)) for tree in objective.layout.assemble(leaves).values())


def _holds_source(tree: object) -> bool:
    return isinstance(tree, _Source) or any(map(_holds_source, trees.items(tree).values()))


def _builtin(tree: object) -> object:
    """The same containers in Python's own types, which standalone source can name."""
    if trees.is_record(tree):  # its fields are source by now, or were never parameters
        fields = {key: item for key, item in trees.items(tree).items() if _holds_source(item)}
        return _builtin(fields)
    if isinstance(tree, dict):
        return {key: _builtin(item) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        items = [_builtin(item) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    return tree
