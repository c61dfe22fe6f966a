"""The values that the backward pass asks for, as source. What it never asks for is never written."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from gradparity.shared.autodiff.idioms import is_number, is_step
from gradparity.shared.autodiff.operations import CALL, INPUT, fused
from gradparity.shared.autodiff.operations.arithmetic import ADD, DIVIDE, MULTIPLY, NEGATIVE, SUBTRACT
from gradparity.shared.autodiff.operations.moving import ASSIGN, TRANSPOSE
from gradparity.shared.autodiff.operations.smooth import EXPIT, TANH
from gradparity.shared.autodiff.program import Node, Program, find
from gradparity.shared.autodiff.rewriting import Rewriter
from gradparity.teaching.derive import spelling
from gradparity.teaching.derive.board.dimensions import PRODUCTS, Dim, Dimensions, Letter
from gradparity.teaching.derive.board.known_forms import is_one_hot
from gradparity.teaching.derive.board.terms import Factor, Term, term
from gradparity.teaching.derive.inputs import Inputs

NOUNS = {fused.SOFTMAX: "p", EXPIT: "p", fused.RELU: "h", TANH: "h", SUBTRACT: "residual"}


@dataclass
class Line:
    target: str  # "" for a statement that assigns no variable of its own
    source: str
    keep: bool = True  # even if it is used only once

    def __str__(self) -> str:
        return f"{self.target} = {self.source}" if self.target else self.source


class ForwardLines:
    def __init__(self, traced: Program, rewriter: Rewriter, inputs: Inputs, dimensions: Dimensions) -> None:
        self.rewriter, self.inputs, self.dimensions = rewriter, inputs, dimensions
        self.letters: dict[Letter, str] = {}
        self.known_at_once: set[Letter] = set()  # the letters that come from the arguments' own shapes
        self.lines: list[Line] = []
        self.scalars: set[str] = set()
        self._names, self._spelled = dict(inputs.variables), dict(inputs.variables)
        self.wishes: dict[Node, str] = {}
        steps = [node for node in traced.nodes if node.op is not INPUT]
        for node, following in zip(steps, [*steps[1:], None], strict=False):
            wish = spelling.users_name(node, following)
            if wish:
                self.wishes[self.current(node)] = wish
        self._uses = Counter(parent for node in steps for parent in find(node.args, Node))
        self._given_a_bias = {
            self.current(part)
            for node in steps
            if node.op is ADD and np.ndim(node.value)
            for part in find(node.args, Node)
        }
        self.signed: set[Node] = set()  # data whose minus sign has been moved, which is wrong for unsigned integers

    def current(self, node: Node) -> Node:
        return self.rewriter.new.get(node, node)

    def name(self, node: Node) -> str:
        if node not in self._names:
            self._names[node] = self.inputs.names.fresh(self.wishes.get(node) or self._noun(node))
        return self._names[node]

    def length(self, dim: Dim) -> str:
        return self.letters[dim] if isinstance(dim, Letter) else str(dim)

    def text(self, node: Node) -> str:
        """A variable, whose line is added if it is new; or for a little arithmetic on the data, an expression."""
        node = self.current(node)
        if node not in self._spelled:
            self._spelled[node] = self._letter(node) or self._written(node)
        if not np.ndim(node.value):
            self.scalars.add(self._spelled[node])
        return self._spelled[node]

    def _letter(self, node: Node) -> str:
        found = self.dimensions.length_in(node)
        if found is None or not self.dimensions.knows(self.current(found[0])):
            return ""
        dim = self.dimensions.of(self.current(found[0]))[found[1]]
        return self.length(dim) if isinstance(dim, int) or dim in self.known_at_once else ""

    def _written(self, node: Node) -> str:
        base = node.args[0]
        if node.op is ASSIGN and type(base) is Node:
            parts = spelling.operands(replace(node, args=(0, *node.args[1:])), self.text)
            is_new = base.op is CALL and base.args[0] in (np.zeros, np.ones)
            start = spelling.expression(base, self.text) if is_new else spelling.tidied(f"np.array({self.text(base)})")
            self.lines.append(Line(self.name(node), start))
            target = spelling.tidied(f"{self.name(node)}[{parts['index']}]")
            self.lines.append(Line("", f"{target} = {spelling.tidied(parts['y'])}"))
            return self.name(node)
        if node.op is EXPIT:  # quicker than special.expit, and right even where exp overflows
            exponent = self.text(base.args[0]) if is_step(base, NEGATIVE) else f"-({self.text(base)})"
            source = spelling.tidied(f"1 / (1 + np.exp({exponent}))")
        else:
            source = spelling.expression(node, self.text)
        is_small = not isinstance(node.value, np.ndarray) or node.op.elementwise or self._uses[node] < 2
        if not node.varies and node not in self.wishes and is_small and not is_one_hot(node):
            return f"({source})"
        if node.op is TRANSPOSE and node not in self.wishes:  # it costs nothing, however often it is written
            return f"({source})"
        is_landmark = node in self.wishes or node.op in (fused.SOFTMAX, EXPIT) or is_one_hot(node)
        self.lines.append(Line(self.name(node), source, keep=is_landmark))
        return self.name(node)

    def factor(self, node: Node) -> Factor:
        dims = self.dimensions.of(node)
        totals_one = node.args[1] if node.op is fused.SOFTMAX else None
        if is_one_hot(node):
            totals_one = 1
        complement = None
        if node.op is SUBTRACT and not node.varies and is_number(node.args[0], 1):
            complement = self.factor(node.args[1])
        is_python = type(node.value) in (int, float) or (node.op is INPUT and not dims)
        return Factor(spelling.tidied(self.text(node)), dims, node.active, totals_one, complement, is_python)

    def term(self, arg: object) -> Term:
        """With a product of plain numbers taken apart, so that the 2 of 1 / (2 * n) can cancel."""
        if type(arg) is not Node:
            if isinstance(arg, int | float | np.number) and math.isfinite(arg) and arg:
                return Term(Fraction(repr(float(arg))))
            return term(Factor(spelling.literal(arg), (), is_float=False, is_python=True))
        if not arg.varies and arg not in self.wishes:
            if arg.op is NEGATIVE:
                self.signed.add(arg.args[0])
                return self.term(arg.args[0]).times(-1)
            if arg.op in (MULTIPLY, DIVIDE) and not np.ndim(arg.value):
                x, y = map(self.term, arg.args)
                return x * (y if arg.op is MULTIPLY else y.inverse())
        return term(self.factor(arg))

    def _noun(self, node: Node) -> str:
        is_layer = node.op is ADD and any(is_step(arg, product) for arg in node.args for product in PRODUCTS)
        if is_layer or (node.op in PRODUCTS and np.ndim(node.value) and node not in self._given_a_bias):
            return "z"
        if is_one_hot(node):
            return "onehot"
        return NOUNS.get(node.op) or spelling.noun(node)
