"""Write a traced loss's gradient out as a standalone NumPy module, from the rules in the operation table."""

import inspect
import itertools
import re
import textwrap
from collections import Counter
from typing import Any

import numpy as np
import optree

from gradparity.checking.intake.layout import is_numeric
from gradparity.checking.intake.subject import Objective
from gradparity.shared.errors import InputError
from gradparity.shared.text import printable
from gradparity.shared.tracing import kernels
from gradparity.shared.tracing.operations import CALL, INPUT
from gradparity.shared.tracing.program import Node, Program, find
from gradparity.teaching import spelling
from gradparity.teaching.spelling import filled, literal

MAX_EMBEDDED = 50_000  # numbers in one array that the source carries with it
NOUNS = {"add": "added", "subtract": "gap", "multiply": "product", "divide": "ratio", "negative": "negated",
         "sum": "total", "abs": "size", "max": "largest", "min": "smallest", "index": "picked", "assign": "written",
         "inner": "product", "matvec": "product", "vecmat": "product", "matmul": "product"}  # fmt: skip


class _Source(str):
    """Text that shows as itself inside a container's repr."""

    __repr__ = str.__str__


class Writer:
    def __init__(self, objective: Objective, program: Program, masked: bool) -> None:
        """With `masked`, a branch that `where` did not choose passes on 0 even if its own slope is NaN."""
        self.objective, self.program, self.masked = objective, program, masked
        code = objective.code
        self.names = spelling.Names(code.loss.sources)
        # The loss's own arguments, then any parameters that live elsewhere
        self.arguments = {name: name for name in code.loss.sources}
        self.arguments |= {p.name: self.names.fresh(p.name) for p in objective.places if not p.is_argument}
        self.variables: dict[Node, str] = {}
        self.constants: dict[str, str] = {}
        self.data: dict[str, Any] = {}  # globals that the loss read; they become keyword arguments
        self.fixed = program.fixed
        self.tests = [branch.args[0] for branch in program.branches if branch.op is CALL and branch.value is None]
        self.opening: list[str] = []
        self._inputs()
        self._name_results()

    def _inputs(self) -> None:
        layout, values, nodes = self.objective.layout, self.objective.code.values, iter(self.program.params)
        self.leaves = []
        for owner, blocks in layout.blocks_of.items():
            for block in blocks:
                access = self.arguments[owner] + "".join(f"[{key!r}]" for key in block.path)
                indices = list(np.ndindex(block.shape)) if type(block.original) is list else [()]
                self.leaves.append([next(nodes) for _ in indices])
                for node, index in zip(self.leaves[-1], indices, strict=True):
                    source = access + "".join(f"[{i}]" for i in index)
                    self.variables[node] = source if source.isidentifier() else self.names.fresh(node.name or "")
                    self.opening.append(f"{self.variables[node]} = np.asarray({source}, float)")
        self.given = {name: values[name] for name in self.objective.code.loss.sources if name not in layout.trees}
        paths = {}
        for name, value in self.given.items():
            for path, leaf in zip(*optree.tree_flatten_with_path(value, _is_list)[:2], strict=True):
                self.fixed |= not isinstance(leaf, np.ndarray | int | float) or (bool(path) and np.isscalar(leaf))
                paths[id(leaf)] = name + "".join(f"[{key!r}]" for key in path)
        shared: dict[tuple[str | None, int], str] = {}
        for node in self.program.nodes:
            if node.op is not INPUT or node.varies:
                continue
            if id(node.origin) in paths and (np.ndim(node.value) or node.name in self.given):
                source = paths[id(node.origin)]
                self.variables[node] = f"np.asarray({source})" if isinstance(node.origin, np.matrix) else source
            elif (key := (node.name, id(node.origin))) in shared:
                self.variables[node] = shared[key]
            else:
                self.variables[node] = shared[key] = self._embed(node.name or "constant", node.value, bool(node.name))

    def _embed(self, wish: str, value: Any, replaceable: bool = False) -> str:
        name = self.names.fresh(wish)
        if replaceable:
            self.data[name] = value
        if np.size(value) <= MAX_EMBEDDED:
            self.constants[name] = literal(value, repr)
        elif not replaceable or self.fixed:
            raise InputError(
                f"The source would have to carry {wish}, which has over {MAX_EMBEDDED:,} numbers. Use fewer rows."
            )
        return name

    def _name_results(self) -> None:
        """Whatever has a slope gets a variable. Anything else does if it is named or used twice."""
        nodes = [node for node in self.program.nodes if node.op is not INPUT]
        uses = Counter(parent for node in nodes for parent in find(node.args, Node))
        # One expression can make several nodes, and its name belongs to the last.
        following = dict(itertools.pairwise(nodes))
        for node in nodes:
            last = node not in following or following[node].site != node.site
            wish = node.site.variable if node.site and last else None
            if node.op is CALL and spelling.function_name(node.args[0]) is None:
                if node.varies:
                    raise InputError(f"Standalone source cannot call {node.quote()}.")
                self.variables[node], self.fixed = self._embed(wish or "constant", node.value), True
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

    def _backward(self) -> tuple[list[str], dict[Node, str]]:
        lines, adjoint = [], {self.program.output: self.names.fresh("d" + self._spell(self.program.output))}
        lines.append(
            f"{adjoint[self.program.output]} = np.ones_like({self._spell(self.program.output)}, float)"
            if np.ndim(self.program.output.value)
            else f"{adjoint[self.program.output]} = 1.0"
        )
        for node in reversed(self.program.varying):
            if node not in adjoint or not node.active:
                continue
            names = spelling.operands(node, self._spell) | {"g": adjoint[node], "out": self.variables[node]}
            lines.append(f"# {printable(node.quote().replace('`', ''))}")
            for arg, rule in zip(node.args, node.op.backward, strict=False):
                for i, part in enumerate(arg if type(arg) is list else [arg]):
                    if type(part) is not Node or not part.active:
                        continue
                    share = filled(f"({rule})[{i}]" if type(arg) is list else rule, names)
                    if node.op.elementwise:
                        if self.masked and re.search(r"\b(x|y|out)\b", rule):
                            share = f"np.where({adjoint[node]} == 0, 0, {share})"
                        share = spelling.summed_to(share, node.value.shape, part.value.shape)
                    if part in adjoint:
                        share = filled("a + b", {"a": adjoint[part], "b": share})
                    else:
                        adjoint[part] = self.names.fresh(f"d{self.variables[part]}")
                    lines.append(f"{adjoint[part]} = {share}")
        return lines, adjoint

    def _result(self, adjoint: dict[Node, str]) -> str:
        leaves = []
        for block, nodes in zip(self.objective.layout.blocks, self.leaves, strict=True):
            parts = [_Source(adjoint.get(node) or f"np.zeros_like({self.variables[node]})") for node in nodes]
            leaves.append(_Source(f"np.reshape({parts}, {block.shape})") if type(block.original) is list else parts[0])
        return ", ".join(repr(_builtin(tree)) for tree in self.objective.layout.assemble(leaves).values())

    def _guards(self) -> list[str]:
        """Source that is right only on one branch, or for one data set, refuses to run on another."""
        lines = []
        for name, value in self.given.items() if self.fixed else ():
            if is_numeric(value):
                traced = self._embed(f"traced_{name}", np.concatenate([np.ravel(x) for x in optree.tree_leaves(value)]))
                flat = (
                    f"np.ravel({name})"
                    if not isinstance(value, dict)
                    else f"np.concatenate([np.ravel({name}[k]) for k in sorted({name})])"
                )
                lines += [
                    f"if not np.array_equal({flat}, {traced}):",
                    f'    raise ValueError("This source holds only for the {name} that was traced.")',
                ]
        if self.tests:
            taken = ", ".join(literal(test.value, repr) for test in self.tests)
            tests = "".join(f"    {filled('x', {'x': self._spell(test)})},\n" for test in self.tests)
            name = self.names.fresh("branch")
            lines += f"{name} = [\n{tests}]".splitlines()
            self.constants[traced := self.names.fresh("traced_branch")] = f"[{taken}]"
            lines += [
                f"if not all(map(np.array_equal, {name}, {traced})):",
                '    raise ValueError("This source holds only on the branch that was traced.")',
            ]
        return lines

    def notes(self) -> list[str]:
        notes = []
        if self.tests:
            place = next(branch.place for branch in self.program.branches if branch.op is CALL and branch.value is None)
            notes.append(
                f"The loss branches on the parameters ({place}), so this holds only on the branch that was traced."
            )
        if self.fixed:
            notes.append("Python looped over the data or read it, so this holds only for the data that was traced.")
        return notes

    def source(self, title: str, notes: list[str]) -> str:
        backward, adjoint = self._backward()
        closing = [
            *self._guards(),
            "",
            "# Backward: dx is the slope of the loss with respect to x",
            *backward,
            f"return {self._result(adjoint)}",
        ]
        # Keep only the forward steps that the backward pass reads.
        needed = set(re.findall(r"\w+", "\n".join(line for line in closing if not line.startswith("#"))))
        forward: list[str] = []
        for node in reversed(self.program.nodes):
            if (
                node.op is not INPUT
                and self.variables.get(node) in needed
                and self.variables[node] not in self.constants
            ):
                forward.append(f"{self.variables[node]} = {self._expression(node)}")
                needed |= set(re.findall(r"\w+", forward[-1]))
        body = "\n".join([*self.opening, "", "# Forward", *reversed(forward), *closing])

        keywords = [f"{name}={name}" if name in self.constants else name for name in self.data if name in needed]
        signature = [*self.arguments.values(), *(["*", *keywords] if keywords and not self.fixed else [])]
        about = printable("\n\n".join([title, *map(textwrap.fill, notes)])).replace("\\", "\\\\").replace('"', "'")
        helpers: dict[str, str] = {}
        for name in reversed(spelling.HELPERS * 2):  # twice, since helpers use each other
            if re.search(rf"\b{name}\(", body + "".join(helpers.values())):
                helpers[name] = re.sub(r": Any| -> Any", "", inspect.getsource(getattr(kernels, name))).strip()
        constants = [
            "\n".join(
                textwrap.wrap(
                    f"{name} = {text}", 116, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
                )
            )
            for name, text in self.constants.items()
            if name in needed
        ]
        parts = [
            "import numpy as np" + "\nfrom scipy import special" * ("special." in body),
            *["\n".join(["# The data, as it was traced", *constants])] * bool(constants),
            f"def gradient({', '.join(signature)}):\n"
            + textwrap.indent(f'"""{about}{chr(10) * bool(notes)}"""\n{body}', "    "),
            *helpers.values(),
        ]
        return "\n\n\n".join(parts) + "\n"


def _is_list(thing: Any) -> bool:
    return type(thing) is list


def _builtin(tree: Any) -> Any:
    """The same containers in Python's own types, which standalone source can name."""
    if isinstance(tree, dict):
        return {key: _builtin(item) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return (list if isinstance(tree, list) else tuple)(map(_builtin, tree))
    return tree
