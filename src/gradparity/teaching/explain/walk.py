"""A traced loss as steps to show: forward through its operations, and then back."""

import linecache
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gradparity.shared.autodiff.operations import CALL, INPUT, OPERATIONS
from gradparity.shared.autodiff.program import Node, Program, Values, ancestors, find
from gradparity.shared.autodiff.splicing import summed_to
from gradparity.shared.errors import InputError
from gradparity.shared.types import Tensor
from gradparity.teaching.derive import spelling

MAX_OPERAND = 200  # characters of one argument in a formula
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


def _numbers(value: Tensor, reference: Tensor) -> Numbers:
    array = np.asarray(value, float)
    gap = float(np.abs(array - np.asarray(reference, float)).max(initial=0))
    table = array.reshape(-1, array.shape[-1]) if array.ndim > 1 and array.size else array.reshape(-1, 1)
    rows = [[f"{entry + 0:.4g}" for entry in row[:CORNER]] for row in table[:CORNER]]
    if table.shape[1] > CORNER:
        rows = [[*row, "\N{MIDLINE HORIZONTAL ELLIPSIS}"] for row in rows]
    if len(table) > CORNER:
        rows.append(["\N{VERTICAL ELLIPSIS}"] * len(rows[0]))
    return Numbers(rows, gap)


@dataclass(frozen=True)
class Step:
    direction: str  # forward or backward
    box: Box
    legend: str
    shown: dict[str, dict[str, Numbers]]  # caption -> oracle -> numbers
    formulas: list[str] = field(default_factory=list)
    tex: str = ""

    @property
    def line(self) -> tuple[str, ...]:
        """The source line: before, at and after the expression."""
        site = self.box.node.site
        if site is None:
            return "", "", ""
        first, last, start, end = site.span
        text = linecache.getline(site.code.co_filename, site.line).rstrip().encode()  # columns count bytes
        if last != first or end is None:
            end = len(text)
        parts = text[: start or 0], text[start:end], text[end:]
        before, at, after = (part.decode(errors="replace") for part in parts)
        return before.lstrip(), at, after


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
        self.steps = [self._forward(box) for box in operations]
        self.steps += [self._backward(box) for box in reversed(flowing)]
        self.steps += [self._arrival(box) for box in parameters]

    def _fold(self, program: Program) -> None:
        """Give each node a box. All the turns of a loop share the boxes of the first."""
        shown = ancestors([program.output], lambda node: node.varies)
        nodes = [node for node in program.nodes if node in shown]
        names = spelling.Names()
        by_key: dict[object, Box] = {}
        run = 0  # how many nodes just before this one came from the same expression
        for before, node, after in zip([None, *nodes], nodes, [*nodes[1:], None], strict=False):
            if not node.varies and not node.name and np.ndim(node.value) == 0:
                continue  # a plain number is written into the formula
            run = run + 1 if before is not None and before.site == node.site else 0
            key = (node.name or id(node)) if node.op is INPUT else (node.key, min(run, DISTINCT_IN_ONE_CALL))
            if key not in by_key:
                usual = "loss" if node is program.output else _noun(node)
                name = names.fresh(node.name or spelling.users_name(node, after) or usual)
                by_key[key] = Box(len(self.boxes), node, name)
                self.boxes.append(by_key[key])
            elif node.op is not INPUT:
                by_key[key].turns += 1
            box = self.box_of[node] = by_key[key]
            for parent in find(node.args, Node) if node.varies else ():
                source = self.box_of.get(parent)
                if source and source is not box and source not in box.sources:
                    box.sources.append(source)
        if len(self.boxes) > MAX_BOXES:
            raise InputError(f"The loss has {len(self.boxes)} distinct steps, and a page shows at most {MAX_BOXES}.")

    def _spell(self, node: Node) -> str:
        return self.box_of[node].name if node in self.box_of else spelling.literal(node.value)

    def _operands(self, node: Node) -> dict[str, str]:
        operands = spelling.operands(node, self._spell)
        return {name: text if len(text) < MAX_OPERAND else "..." for name, text in operands.items()}

    def _compare(self, table: Mapping[str, Values], node: Node) -> dict[str, Numbers]:
        return {name: _numbers(found[node], table["NumPy"][node]) for name, found in table.items() if node in found}

    def _forward(self, box: Box) -> Step:
        node = box.node
        if node.op is CALL:
            right = node.site.text if node.site else ""
        else:
            right = spelling.forward(node.op, self._operands(node))
        legend = ", ".join(f"{source.name} has shape {np.shape(source.node.value)}" for source in box.sources[:6])
        shown = {f"{box.name} ({box.shape})": self._compare(self.values, node)}
        return Step("forward", box, legend, shown, [f"{box.name} = {right}"])

    def _backward(self, box: Box) -> Step:
        node, formulas = box.node, []
        names = self._operands(node)
        shown = {f"d{box.name}, the adjoint that arrives ({box.shape})": self._compare(self.adjoints, node)}
        shown[f"{box.name}, its value from the forward pass"] = self._compare(self.values, node)
        for arg, rule in zip(node.args, node.op.backward, strict=False):
            sloped = [part for part in find(arg, Node) if part.active]
            for part in sloped[:CORNER]:
                share = spelling.backward(rule, names, f"d{box.name}", box.name)
                if node.op.elementwise:
                    share = summed_to(share, node.value.shape, part.value.shape)
                if type(arg) is list:
                    share = f"its part of {share}"
                formulas.append(f"d{self._spell(part)} += {share}")
        letters = [f"{letter} is {names[letter].strip('()')}" for letter in "xy" if letter in names]
        legend = ", ".join([f"Here u is {box.name}", *letters]) + "; a bar marks an adjoint"
        return Step("backward", box, legend, shown, formulas, node.op.tex)

    def _arrival(self, box: Box) -> Step:
        shown = {f"d{box.name}, the gradient ({box.shape})": self._compare(self.adjoints, box.node)}
        legend = f"{box.name} is a parameter, so all that has arrived here is its gradient"
        return Step("backward", box, legend, shown)


def _noun(node: Node) -> str:
    """What to call a result that the user did not name. A sum of data is called as a sum of parameters is."""
    name = getattr(node.args[0], "__name__", "") if node.op is CALL else node.op.name
    noun = OPERATIONS[name].noun if name in OPERATIONS else ""
    return noun or name
