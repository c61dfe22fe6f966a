"""A traced loss as steps to show: forward through its operations, and then back."""

import linecache
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradparity.shared.autodiff.operations import CALL, INPUT, OPERATIONS
from gradparity.shared.autodiff.program import Node, Program, Values, ancestors, find
from gradparity.shared.errors import InputError
from gradparity.teaching.derive import spelling

MAX_BOXES = 250  # after loops are folded
CORNER = 4  # rows and columns of an array that are shown
DISTINCT_IN_ONE_CALL = 6  # np.var makes several operations on one line; a builtin sum makes as many as it has terms


@dataclass(eq=False)
class Box:
    """One input or operation in the graph. For an operation in a loop, `node` is its first turn."""

    number: int
    node: Node
    name: str
    turns: int = 1
    sources: list["Box"] = field(default_factory=list)
    blamed: str = ""

    @property
    def is_input(self) -> bool:
        return not self.node.varies or self.node.op is INPUT

    @property
    def shape(self) -> str:
        return "\N{MULTIPLICATION SIGN}".join(map(str, np.shape(self.node.value))) or "number"


@dataclass(frozen=True)
class Numbers:
    """One oracle's view of a value: a corner of it as text, and how far all of it is from NumPy's."""

    rows: list[list[str]]
    gap: float


def numbers(value: Any, reference: Any) -> Numbers:
    array = np.asarray(value, float)
    gap = float(np.abs(array - np.asarray(reference, float)).max(initial=0))
    table = array.reshape(-1, array.shape[-1]) if array.ndim > 1 and array.size else array.reshape(-1, 1)
    more = ["\N{MIDLINE HORIZONTAL ELLIPSIS}"] * (table.shape[1] > CORNER)
    rows = [[f"{entry + 0:.4g}" for entry in row[:CORNER]] + more for row in table[:CORNER]]
    return Numbers(rows + [["\N{VERTICAL ELLIPSIS}"] * len(rows[0])] * (len(table) > CORNER) if rows else [], gap)


@dataclass(frozen=True)
class Step:
    direction: str  # forward or backward
    box: Box
    line: tuple[str, str, str]  # the source line: before, at and after the expression
    formulas: list[str]
    tex: str
    legend: str
    shown: dict[str, dict[str, Numbers]]  # caption -> oracle -> numbers


class Walk:
    def __init__(self, program: Program, values: Mapping[str, Values], adjoints: Mapping[str, Values]) -> None:
        """`values` and `adjoints` are by oracle, NumPy first."""
        self.values, self.adjoints = values, adjoints
        self.box_of: dict[Node, Box] = {}
        self.boxes: list[Box] = []
        self._fold(program)
        operations = [box for box in self.boxes if not box.is_input]
        flowing = [box for box in operations if box.node in adjoints["NumPy"]]
        parameters = [box for box in self.boxes if box.node in program.params and box.node in adjoints["NumPy"]]
        self.steps = [
            *map(self._forward, operations),
            *map(self._backward, flowing[::-1]),
            *map(self._arrival, parameters),
        ]

    def _fold(self, program: Program) -> None:
        shown = ancestors([program.output], lambda node: node.varies)
        names, by_key, run = spelling.Names(), dict[Any, Box](), 0
        nodes = [node for node in program.nodes if node in shown]
        for before, node, after in zip([None, *nodes], nodes, [*nodes[1:], None], strict=False):
            if not node.varies and not node.name and np.ndim(node.value) == 0:
                continue  # a plain number is written into the formula
            run = run + 1 if before is not None and before.site == node.site else 0
            key = (node.name or id(node)) if node.op is INPUT else (node.key, min(run, DISTINCT_IN_ONE_CALL))
            if key in by_key:
                by_key[key].turns += node.op is not INPUT
            else:
                last = after is None or after.site != node.site
                wish = node.name or (node.site.variable if node.site and last else None)
                usual = "loss" if node is program.output else _noun(node)
                by_key[key] = Box(len(self.boxes), node, names.fresh(wish or usual))
                self.boxes.append(by_key[key])
            box = self.box_of[node] = by_key[key]
            parents = [self.box_of.get(parent) for parent in find(node.args, Node)] if node.varies else []
            box.sources += [p for p in dict.fromkeys(parents) if p and p is not box and p not in box.sources]
        if len(self.boxes) > MAX_BOXES:
            raise InputError(f"The loss has {len(self.boxes)} distinct steps, and a page shows at most {MAX_BOXES}.")

    def _spell(self, node: Node) -> str:
        return self.box_of[node].name if node in self.box_of else spelling.literal(node.value, repr)

    def _operands(self, node: Node) -> dict[str, str]:
        return {name: text if len(text) < 200 else "..." for name, text in spelling.operands(node, self._spell).items()}

    def _compare(self, table: Mapping[str, Values], node: Node) -> dict[str, Numbers]:
        return {name: numbers(found[node], table["NumPy"][node]) for name, found in table.items() if node in found}

    def _forward(self, box: Box) -> Step:
        node = box.node
        right = (
            (node.site.text if node.site else "")
            if node.op is CALL
            else spelling.filled(node.op.forward, self._operands(node))
        )
        legend = ", ".join(f"{source.name} has shape {np.shape(source.node.value)}" for source in box.sources[:6])
        return Step(
            "forward",
            box,
            _line(node),
            [f"{box.name} = {right}"],
            "",
            legend,
            {f"{box.name} ({box.shape})": self._compare(self.values, node)},
        )

    def _backward(self, box: Box) -> Step:
        node, formulas = box.node, []
        names = self._operands(node)
        shown = {f"d{box.name}, the adjoint that arrives ({box.shape})": self._compare(self.adjoints, node)}
        shown[f"{box.name}, its value from the forward pass"] = self._compare(self.values, node)
        for arg, rule in zip(node.args, node.op.backward, strict=False):
            for part in [part for part in find(arg, Node) if part.active][:CORNER]:
                share = spelling.filled(rule, names | {"g": f"d{box.name}", "out": box.name})
                if node.op.elementwise:
                    share = spelling.summed_to(share, node.value.shape, part.value.shape)
                formulas.append(f"d{self._spell(part)} += {'its part of ' * (type(arg) is list)}{share}")
        letters = {"u": box.name} | {letter: names[letter].strip("()") for letter in "xy" if letter in names}
        legend = (
            "Here " + ", ".join(f"{letter} is {name}" for letter, name in letters.items()) + "; a bar marks an adjoint"
        )
        return Step("backward", box, _line(node), formulas, node.op.tex, legend, shown)

    def _arrival(self, box: Box) -> Step:
        shown = {f"d{box.name}, the gradient ({box.shape})": self._compare(self.adjoints, box.node)}
        return Step(
            "backward",
            box,
            ("", "", ""),
            [],
            "",
            f"{box.name} is a parameter, so all that has arrived here is its gradient",
            shown,
        )


def _line(node: Node) -> tuple[str, str, str]:
    if node.site is None:
        return "", "", ""
    first, last, start, end = node.site.span
    text = linecache.getline(node.site.code.co_filename, node.site.line).rstrip().encode()  # columns count bytes
    end = end if last == first else None
    before, at, after = (
        part.decode(errors="replace") for part in (text[: start or 0], text[start:end], text[end:] if end else b"")
    )
    return before.lstrip(), at, after


def _noun(node: Node) -> str:
    """What to call a result that the user did not name. A sum of data is called as a sum of parameters is."""
    name = getattr(node.args[0], "__name__", "") if node.op is CALL else node.op.name
    return (name in OPERATIONS and OPERATIONS[name].noun) or name
