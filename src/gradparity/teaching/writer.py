"""Write a traced loss's gradient out as a standalone NumPy module, from the rules in the operation table."""

import inspect
import itertools
import re
import textwrap
from collections import Counter
from typing import Any

import numpy as np

from gradparity.checking.intake.subject import Objective
from gradparity.shared.errors import InputError
from gradparity.shared.text import listed, printable
from gradparity.shared.tracing import kernels
from gradparity.shared.tracing.operations import CALL, INPUT
from gradparity.shared.tracing.program import Node, Program, find
from gradparity.teaching import spelling
from gradparity.teaching.inputs import Inputs, guard
from gradparity.teaching.spelling import NOUNS, filled, literal

BRANCH = "the branch that was traced"


class _Source(str):
    """Text that shows as itself inside a container's repr."""

    __repr__ = str.__str__


class Writer:
    def __init__(self, objective: Objective, program: Program, masked: bool) -> None:
        """With `masked`, a branch that `where` did not choose passes on 0 even if its own slope is NaN."""
        self.objective, self.program, self.masked = objective, program, masked
        self.inputs = Inputs(objective, program)
        self.names, self.variables = self.inputs.names, self.inputs.variables
        # Values that Python decided something by. An index needs no guard, since the source works it out afresh.
        decisions = [*program.branches, *program.conditions]
        self.decided = {d.args[0]: d.place for d in decisions if d.op is CALL and d.value is None}
        self.fixed = program.fixed
        self._name_results()

    def _name_results(self) -> None:
        """Whatever has a slope gets a variable. Anything else does if it is named or used twice."""
        nodes = [node for node in self.program.nodes if node.op is not INPUT]
        uses = Counter(parent for node in nodes for parent in find(node.args, Node))
        following = dict(itertools.pairwise(nodes))
        for node in nodes:
            # One expression can make several nodes, and its name belongs to the last.
            last = node not in following or following[node].site != node.site
            wish = node.site.variable if node.site and last else None
            if node.op is CALL and spelling.function_name(node.args[0]) is None:
                if node.varies or any(np.ndim(parent.value) for parent in find(node.args, Node)):
                    raise InputError(f"Standalone source cannot call {node.quote()}.")
                self.variables[node], self.fixed = self.inputs.embed(wish or "constant", node.value), True
            elif node.active or wish or (uses[node] > 1 and np.ndim(node.value)):
                usual = "loss" if node is self.program.output else NOUNS.get(node.op.name, node.op.name)
                self.variables[node] = self.names.fresh(wish or ("value" if node.op is CALL else usual))

    def _spell(self, node: Node) -> str:
        return self.variables.get(node) or f"({self._expression(node)})"

    def _expression(self, node: Node) -> str:
        if node.op is not CALL:
            return filled(node.op.forward, spelling.operands(node, self._spell))
        function, args, kwargs = node.args
        parts = [literal(arg, self._spell) for arg in args] + [
            f"{k}={literal(v, self._spell)}" for k, v in kwargs.items()
        ]
        return filled(f"{spelling.function_name(function)}({', '.join(parts)})", {})

    def _forward(self, needed: set[str]) -> list[str]:
        """The steps that lead to the `needed` names, which it adds to, and a guard where Python made a decision."""
        steps = []
        for node in reversed(self.program.nodes):
            if node in self.decided:
                value = self.inputs.embed("traced", node.value) if np.ndim(node.value) else literal(node.value, repr)
                steps.append(guard(filled(self._spell(node), {}), value, f"{BRANCH} ({self.decided[node]})"))
                needed |= _words(steps[-1][:1])
            name = self.variables.get(node)
            if node.op is not INPUT and name in needed and name not in self.inputs.constants:
                steps.append([f"{name} = {self._expression(node)}"])
                needed |= _words(steps[-1])
        return [line for step in reversed(steps) for line in step]

    def _share(self, node: Node, part: Node, rule: str, g: str) -> str:
        share = filled(rule, spelling.operands(node, self._spell) | {"g": g, "out": self.variables[node]})
        if not node.op.elementwise:
            return share
        if self.masked and re.search(r"\b(x|y|out)\b", rule):
            share = f"np.where({g} == 0, 0, {share})"
        others = [arg for arg in find(node.args, Node) if arg is not part and np.ndim(arg.value)]
        if others and np.ndim(part.value) and 1 in node.value.shape:  # an axis of 1 may or may not be a broadcast
            return f"unbroadcast({share}, {self.variables[part]})"
        return spelling.summed_to(share, node.value.shape, part.value.shape)

    def _backward(self) -> list[str]:
        output = self.program.output
        adjoint = {output: self.names.fresh(f"d{self._spell(output)}")}
        lines = [f"{adjoint[output]} = {f'np.ones({output.value.shape})' if np.ndim(output.value) else 1.0}"]
        for node in reversed(self.program.varying):
            if node not in adjoint or not node.active:
                continue
            lines.append(f"# {printable(node.quote().replace('`', ''))}")
            for arg, rule in zip(node.args, node.op.backward, strict=False):
                for i, part in enumerate(arg if type(arg) is list else [arg]):
                    if type(part) is Node and part.active:
                        share = self._share(node, part, f"({rule})[{i}]" if type(arg) is list else rule, adjoint[node])
                        if part in adjoint:
                            share = filled("a + b", {"a": adjoint[part], "b": share})
                        else:
                            adjoint[part] = self.names.fresh(f"d{self.variables[part]}")
                        lines.append(f"{adjoint[part]} = {share}")
        return [*lines, f"return {self._result(adjoint)}"]

    def _result(self, adjoint: dict[Node, str]) -> str:
        leaves = []
        for block, nodes in zip(self.objective.layout.blocks, self.inputs.leaves, strict=True):
            parts = [_Source(adjoint.get(node) or f"np.zeros_like({self.variables[node]})") for node in nodes]
            leaves.append(_Source(f"np.reshape({parts}, {block.shape})") if type(block.original) is list else parts[0])
        return ", ".join(repr(_builtin(tree)) for tree in self.objective.layout.assemble(leaves).values())

    def notes(self) -> list[str]:
        notes = []
        if places := list(dict.fromkeys(self.decided.values())):
            notes.append(f"Python chose a path by a value ({listed(places, 3)}), so this holds only on {BRANCH}.")
        if self.fixed:
            notes.append("Python read the data a row or a number at a time, so this holds only for that data.")
        if self.inputs.pinned:
            notes.append(f"This holds only for the {listed(list(self.inputs.pinned))} that it was traced with.")
        return notes

    def source(self, title: str) -> str:
        backward, notes = self._backward(), self.notes()
        needed = _words([*self.inputs.opening, *backward])
        lines = [*self.inputs.opening, "", "# Forward", *self._forward(needed)]
        body = "\n".join([*lines, "", "# Backward: dx is the slope of the loss with respect to x", *backward])
        about = printable("\n\n".join([title, *map(textwrap.fill, notes)])).replace("\\", "\\\\").replace('"', "'")
        helpers: dict[str, str] = {}
        for name in reversed(spelling.HELPERS * 2):  # twice, since helpers use each other
            if re.search(rf"\b{name}\(", body + "".join(helpers.values())):
                helpers[name] = re.sub(r": Any| -> Any", "", inspect.getsource(getattr(kernels, name))).strip()
        constants = [f"{name} = {_wrapped(text)}" for name, text in self.inputs.constants.items() if name in needed]
        parts = [
            "import numpy as np" + "\nfrom scipy import special" * ("special." in body),
            *["\n".join(["# The data, as it was traced", *constants])] * bool(constants),
            f"def gradient({self.inputs.signature(needed)}):\n"
            + textwrap.indent(f'"""{about}{chr(10) * bool(notes)}"""\n{body}', "    "),
            *helpers.values(),
        ]
        return "\n\n\n".join(parts) + "\n"


def _words(lines: list[str]) -> set[str]:
    return {word for line in lines if not line.startswith("#") for word in re.findall(r"\w+", line)}


def _wrapped(numbers: str) -> str:
    if "<U" in numbers:  # text must not be broken across lines
        return numbers
    return textwrap.fill(numbers, 100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)


def _builtin(tree: Any) -> Any:
    """The same containers in Python's own types, which standalone source can name."""
    if isinstance(tree, dict):
        return {key: _builtin(item) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return (list if isinstance(tree, list) else tuple)(map(_builtin, tree))
    return tree
