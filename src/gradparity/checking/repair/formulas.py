"""Larger edits: a constant, a factor or a term more, or another formula. Each leaves one constant to be fitted."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gradparity.checking.repair.constants_spelled import Constant, loosened
from gradparity.checking.repair.scope import Scope, is_whole
from gradparity.checking.repair.small_edits import expressions
from gradparity.checking.repair.source import Edit, Spot, grouped
from gradparity.shared.types import Array

MAX_ARRAYS, FAR = 16, 10**6
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Template:
    """In the place of `node`: `kept` + c * `term`. With no term, c stands alone."""

    spot: Spot
    node: ast.expr
    kept: str
    term: str
    cost: float
    is_linear: bool = True  # in c, as far as it is worth finding out

    def edit(self, c: Constant) -> Edit:
        text = c.times(self.term)
        if self.kept:
            text = f"{grouped(self.kept)} {'-' if c.is_negative else '+'} {text}"
        elif c.is_negative:
            text = f"-{text}"
        cost = (
            self.cost
            + c.cost
            + 0.5 * (c.is_negative and not self.kept)
            + 0.4 * (not self.term and text.startswith("1 /"))
        )
        return Edit(self.spot, *self.spot.source.span(self.node), grouped(text), cost, len(c.words) > 1)

    def without_term(self) -> Edit:
        """The edit at c = 0, in words that all templates of one node share."""
        text = self.kept or f"0.0 * {grouped(self.spot.source.of(self.node))}"
        return Edit(self.spot, *self.spot.source.span(self.node), grouped(text), self.cost)


def _fits(shape: Shape, whole: Shape) -> bool:
    """Does it broadcast to `whole`?"""
    return len(shape) <= len(whole) and all(n in (1, m) for n, m in zip(shape[::-1], whole[::-1], strict=False))


class Formulas:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.spot, self.text = scope, scope.spot, scope.spot.source.of
        self.parts = [node for node in expressions(self.spot.value) if self._is_quantity(node)]

    def _is_quantity(self, node: ast.expr) -> bool:
        """A number that is computed with, and is not an index or an option."""
        source = self.spot.source
        chain = [node, *itertools.takewhile(lambda each: each is not self.spot.unit, source.around(node))]
        is_index = any(getattr(source.parents[each], "slice", None) is each for each in chain if each in source.parents)
        is_option = any(isinstance(source.parents.get(each), ast.keyword) for each in chain)
        is_option |= is_whole(self.scope.value(self.text(node))) and not self._is_real(source.parents[node])
        return self.scope.array(self.text(node)) is not None and not is_index and not is_option

    def _is_real(self, node: ast.AST) -> bool:
        value = self.scope.array(self.text(node)) if isinstance(node, ast.BinOp | ast.UnaryOp | ast.List) else None
        return isinstance(node, ast.List | ast.stmt) or (value is not None and value.dtype.kind == "f")

    def _shape(self, node: ast.expr) -> Shape:
        return self.scope.shape(self.text(node))

    def _is_term(self, node: ast.expr) -> bool:
        """The whole value, a term of a sum, an argument or an entry. Not a factor: its product is scaled for it."""
        parent = self.spot.source.parents[node]
        is_factor = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mult | ast.Div | ast.MatMult)
        is_a_part = is_factor or isinstance(parent, ast.Attribute | ast.UnaryOp | ast.Subscript)
        return node is self.spot.value or not is_a_part

    def _is_sum(self, node: ast.expr) -> bool:
        """A place to add a term: the whole value, a sum in brackets, or what may be left of one."""
        parent = self.spot.source.parents[node]
        is_inner = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add | ast.Sub)
        return node is self.spot.value or not (is_inner or isinstance(node, ast.Constant))

    def constants(self) -> Iterator[Template]:
        """One term scaled, or one number changed."""
        for node in self.parts:
            if isinstance(node, ast.Constant):
                yield Template(self.spot, node, "", "", 0.9, is_linear=False)
            elif self._is_term(node):
                yield Template(self.spot, node, "", self.text(node), 1.0, is_linear=False)
            if not self._shape(node) and not isinstance(node, ast.Constant) and not self._is_term(node):
                yield Template(self.spot, node, "", "", 1.2, is_linear=False)

    def larger(self) -> list[Template]:
        found = []
        for node in self.parts:
            text, shape, extra = self.text(node), self._shape(node), 0.2 * (node is not self.spot.value)
            for factor, cost in self.factors(shape):
                if self._is_term(node):
                    for symbol in "*/":
                        term = f"{loosened(text)} {symbol} {grouped(factor)}"
                        found.append(Template(self.spot, node, "", term, 1.7 + cost + extra + 0.1 * (symbol == "/")))
            for factor, cost in self.factors(shape or self._shape(self.spot.value)):
                found.append(Template(self.spot, node, "", factor, 1.9 + cost + 0.3 * isinstance(node, ast.Constant)))
            is_bracketed = node is self.spot.value or (
                isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)
            )
            for term, cost in self.terms(shape) if self._is_sum(node) else ():
                unlikely = 0.0 if is_bracketed else 0.6
                found.append(Template(self.spot, node, text, term, 1.9 + cost + extra + unlikely))
                if node is self.spot.value or self._is_term(node) or isinstance(node, ast.Call):
                    found.append(Template(self.spot, node, "", term, 2.3 + cost + extra))
        return sorted(found, key=lambda template: template.cost)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """The variables to build with: those that this function mentions, the nearest first."""
        scope, source, line = self.scope, self.spot.source, self.spot.value.lineno
        distance: dict[str, int] = {}
        for node in ast.walk(self.spot.function):
            if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and node in source.parents:
                text = source.of(node)
                distance[text] = min(distance.get(text, FAR), abs(node.lineno - line))
        usable = [
            text
            for text, array in scope.atoms.items()
            if array.ndim or text in scope.in_loss or array.dtype.kind == "f"
        ]
        nearest = sorted(usable, key=lambda text: distance.get(text, FAR + (text not in scope.written)))
        return {text: scope.atoms[text] for text in nearest[:MAX_ARRAYS]}

    @cached_property
    def slopes(self) -> dict[str, tuple[Shape, float]]:
        """Each variable, and the slopes of the usual functions in terms of it, with shapes and costs."""
        scope, found = self.scope, {}
        tanh, exp = scope.function("tanh"), scope.function("exp")
        functions = [*scope.helpers, *filter(None, map(scope.function, ("exp", "sign", "cos", "sin", "sqrt", "log")))]
        for a, array in self.arrays.items():
            forms = {a: 0.0}
            if array.dtype.kind == "f":
                forms |= dict.fromkeys((f"{a} > 0", f"1 - {a}**2", f"{a} * (1 - {a})", f"1 - {a}", f"{a}**2"), 0.4)
                forms |= {f"{function}({a})": 0.3 if function in scope.helpers else 0.5 for function in functions}
                forms |= dict.fromkeys(
                    (f"1 - {tanh}({a})**2", f"1 + {a}**2", f"1 / (1 + {exp}(-{a}))", f"{a} - 1"), 0.6
                )
                forms |= {f"{f}({a}) * (1 - {f}({a}))": 0.7 for f in scope.helpers}
            for form, cost in forms.items():
                if scope.array(form) is not None:
                    found[form] = scope.shape(form), cost
            if array.ndim == 2 and len(array) == array.shape[1] and scope.function("eye"):
                found[f"{scope.function('eye')}(len({a}))"] = array.shape, 0.4
            if array.ndim in (1, 2):
                found[f"{a}[{':, ' * array.ndim}None]"] = (*array.shape, 1), 0.2
        return found | {text: (array.shape, 0.45) for text, array in scope.phrases.items() if text not in found}

    def factors(self, whole: Shape) -> Iterator[tuple[str, float]]:
        yield from ((text, cost) for text, (shape, cost) in self.slopes.items() if _fits(shape, whole))
        for (a, x), (b, y) in itertools.permutations(self.arrays.items(), 2):
            if x.ndim and _fits(x.shape, whole) and _fits(y.shape, whole):
                yield from ((f"{a} {symbol} {b}", 0.8) for symbol in ("-", "==", ">"))

    def terms(self, whole: Shape) -> list[tuple[str, float]]:
        """Products of up to three things that come out in this shape."""
        if whole in self._terms:
            return self._terms[whole]
        found = [(text, cost) for text, (shape, cost) in self.slopes.items() if _fits(shape, whole)]
        factors = [(text, cost) for text, cost in found if text not in self.arrays]
        fitting = [a for a, array in self.arrays.items() if _fits(array.shape, whole)]
        full = [a for a in fitting if self.arrays[a].shape == whole]
        for a, b in itertools.product(full, [b for b in fitting if self.arrays[b].ndim or not whole]):
            found += [(f"{a} * {b}", 0.3), (f"{a} / {b}", 0.5)]
        found += [(f"{a} * {grouped(factor)}", 0.5 + cost) for a in full for factor, cost in factors]
        found += [(text, 0.3) for text in self._matrix_products(whole)]
        found += self._with_sums(whole, full)
        self._terms[whole] = list(dict.fromkeys(found))
        return self._terms[whole]

    @cached_property
    def _terms(self) -> dict[Shape, list[tuple[str, float]]]:
        return {}

    def _matrix_products(self, whole: Shape) -> Iterator[str]:
        forms = {a: x.shape for a, x in self.arrays.items() if x.ndim in (1, 2)}
        forms |= {f"{a}.T": shape[::-1] for a, shape in forms.items() if len(shape) == 2}
        for (a, left), (b, right) in itertools.product(forms.items(), repeat=2):
            if left[-1] == right[0] and left[:-1] + right[1:] == whole:
                yield f"{a} @ {b}"
            if len(left) == len(right) == 1 and left + right == whole and self.scope.function("outer"):
                yield f"{self.scope.function('outer')}({a}, {b})"

    def _with_sums(self, whole: Shape, full: list[str]) -> Iterator[tuple[str, float]]:
        """What broadcasting and normalising give on the way back."""
        for a, array in self.arrays.items():
            for axis in range(array.ndim):
                if array.shape[:axis] + array.shape[axis + 1 :] == whole:
                    yield f"{a}.sum(axis={axis})", 0.3
                    alike = [b for b, other in self.arrays.items() if other.shape == array.shape]
                    yield from ((f"({a} * {b}).sum(axis={axis})", 0.6) for b in alike)
        sums = ["sum()"] if len(whole) == 1 else [f"sum(axis={i}, keepdims=True)" for i in range(len(whole))]
        for total, a in itertools.product(sums, full):
            yield f"{a}.{total.replace('sum', 'mean')}", 0.4
            for b in full:
                yield f"{a} * ({a} * {b}).{total.replace('sum', 'mean')}", 0.7
                mean = total.replace("sum", "mean")
                yield f"{a} - {a}.{mean} - {b} * ({a} * {b}).{mean}", 0.6  # a normalisation
                yield f"{a} * ({b} - ({a} * {b}).{total})", 0.5  # a softmax
