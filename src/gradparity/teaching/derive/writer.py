"""Write any traced loss's gradient out step by step, from the rules in the operation table, with all its tests."""

import itertools
import textwrap
from collections import Counter
from collections.abc import Iterator

import numpy as np

from gradparity.checking.objective import Objective
from gradparity.shared.autodiff.operations import CALL, INPUT
from gradparity.shared.autodiff.program import Node, Program, ancestors, find
from gradparity.shared.autodiff.splicing import filled
from gradparity.shared.errors import InputError
from gradparity.shared.text import listed, printable
from gradparity.teaching.derive import requirements, spelling
from gradparity.teaching.derive.assumptions import Assumptions
from gradparity.teaching.derive.broadcasts import Broadcasts
from gradparity.teaching.derive.inputs import Inputs
from gradparity.teaching.derive.written import Written, names_used, result_source


class Writer:
    def __init__(self, objective: Objective, program: Program, masked: bool, kinks: set[Node]) -> None:
        """With `masked`, a branch that `where` did not choose passes on 0 even if its own slope is NaN.

        On the `kinks`, the source raises.
        """
        self.objective, self.program = objective, program
        self.masked, self.kinks = masked, kinks
        self.assumptions = Assumptions(program, objective)
        self.broadcasts = Broadcasts(program)
        # Source cannot make these calls, so it carries their results, which hold only for what went in.
        self.carried = {node for node in program.nodes if node.op is CALL and not spelling.can_call(node)}
        frozen = {node for node in ancestors([*program.read, *self.carried]) if node.op is INPUT}
        self.inputs = Inputs(objective, program, frozen)
        self.names, self.variables = self.inputs.names, self.inputs.variables
        self._name_results()

    def _name_results(self) -> None:
        """Whatever has a slope gets a variable. Anything else does if it is named or used twice."""
        nodes = [node for node in self.program.nodes if node.op is not INPUT]
        uses = Counter(parent for node in nodes for parent in find(node.args, Node))
        for node, following in itertools.zip_longest(nodes, nodes[1:]):
            wish = spelling.users_name(node, following)
            if node in self.carried:
                if node.varies:
                    raise InputError(f"Standalone source cannot call {node.quote()}.")
                self.variables[node] = self.inputs.embed(wish or "constant", node.value)
            elif node.active or wish or (uses[node] > 1 and isinstance(node.value, np.ndarray)):
                self.variables[node] = self.names.fresh(wish or self._noun(node))

    def _noun(self, node: Node) -> str:
        if node.op is CALL:
            return "value"
        if node is self.assumptions.result:
            return "loss"
        return node.op.noun or node.op.name

    def _spell(self, node: Node) -> str:
        return self.variables.get(node) or f"({spelling.expression(node, self._spell)})"

    def _forward(self, needed: set[str]) -> list[str]:
        """The steps that lead to the `needed` names, which it adds to, and a guard for each assumption."""
        lines: list[str] = []
        for node in reversed(self.program.nodes):
            step = self._guards(node)
            needed |= names_used(step)
            name = self.variables.get(node)
            if node.op is not INPUT and name in needed and name not in self.inputs.constants:
                step.insert(0, f"{name} = {spelling.expression(node, self._spell)}")
                needed |= names_used(step[:1])
            lines += reversed(step)
        return lines[::-1]

    def _guards(self, node: Node) -> list[str]:
        guards = self.assumptions.guards(node, self._spell(node)) if node in self.assumptions.about else []
        if node in self.kinks:
            what = f"points off the kink of {node.quote()}, where the chain rule fails"
            guards.append(requirements.require(spelling.off_kink(node, self._spell), what))
        return guards

    def _shares(self, node: Node, g: str) -> Iterator[tuple[Node, str]]:
        """Each argument that has a slope, with source for its share of the node's slope `g`."""
        names = spelling.operands(node, self._spell)
        for arg, rule in zip(node.args, node.op.backward, strict=False):
            items = enumerate(arg) if type(arg) is list else [(None, arg)]
            for item, part in items:
                if type(part) is not Node or not part.active:
                    continue
                share = spelling.backward(rule, names, g, self.variables[node], item)
                if node.op.elementwise and self.masked and spelling.reads_values(rule):
                    share = f"np.where({g} == 0, 0, {share})"
                if node.op.elementwise and self.broadcasts.may_stretch(part, node):
                    target = self.variables[part]
                    share = f"unbroadcast({share}, {target})" if np.ndim(part.value) else f"np.sum({share})"
                yield part, share

    def _backward(self) -> list[str]:
        output = self.assumptions.result
        adjoint = {output: self.names.fresh(f"d{self.variables.get(output, 'loss')}")}
        seed = f"np.ones(np.shape({self._spell(output)}))" if np.ndim(output.value) else "1.0"
        lines = [f"{adjoint[output]} = {seed}"]
        for node in reversed(self.program.varying):
            if node not in adjoint or not node.active:
                continue
            lines.append(f"# {printable(node.quote().replace('`', ''))}")
            for part, share in self._shares(node, adjoint[node]):
                if part in adjoint:
                    share = filled("a + b", {"a": adjoint[part], "b": share})
                else:
                    adjoint[part] = self.names.fresh(f"d{self.variables[part]}")
                lines.append(f"{adjoint[part]} = {share}")
        self.adjoints = {name: self.variables.get(node, "loss") for node, name in adjoint.items()}
        slopes = [adjoint[node] for node in self.program.params if node in adjoint]
        return [
            *lines,
            "",
            f"require_slopes({', '.join(slopes)})",
            f"return {result_source(self.objective, self.inputs, adjoint)}",
        ]

    def notes(self) -> list[str]:
        notes = list(self.assumptions.notes)
        if self.kinks:
            places = sorted({node.place for node in self.kinks})
            notes.append(f"The chain rule fails exactly on a kink ({listed(places, 3)}), so this raises there.")
        if self.program.read:
            notes.append("Python read the data a row or a number at a time, so this holds only for that data.")
        if self.carried:
            places = sorted({node.place for node in self.carried})
            notes.append(f"This carries the result of a call that it cannot repeat ({listed(places, 3)}).")
        if self.inputs.pinned:
            notes.append(f"This holds only for the {listed(self.inputs.pinned)} that it was traced with.")
        if self.inputs.shared:
            notes.append(
                f"The loss also reaches {listed(self.inputs.shared)} another way, such as by a global, so this holds "
                "only for the traced values. Derive it with a copy as the argument to lift that."
            )
        return notes

    def written(self, title: str) -> Written:
        backward = self._backward()
        needed = names_used([*self.inputs.opening, *self.inputs.default_sources.values(), *backward])
        forward = self._forward(needed)
        lines = [
            _docstring(title, self.notes()),
            *self.inputs.opening,
            *(requirements.same_form(name, value) for name, value in self.inputs.data.items() if name in needed),
            "",
            "# Forward",
            *forward,
            "",
            "# Backward: dx is the slope of the loss with respect to x",
            *backward,
        ]
        function = f"def gradient({self.inputs.signature(needed)}):\n" + textwrap.indent("\n".join(lines), "    ")
        scalars = {name for node, name in self.variables.items() if np.isscalar(node.value)}
        scalars |= {name for name, of in self.adjoints.items() if of in scalars}
        return Written(self.objective, self.inputs, function, self.notes(), self.adjoints, scalars)


def _docstring(title: str, notes: list[str]) -> str:
    text = printable("\n\n".join([title, *map(textwrap.fill, notes)])).replace("\\", "\\\\").replace('"', "'")
    return f'"""{text}\n"""' if notes else f'"""{text}"""'
