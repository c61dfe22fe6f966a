"""Edits that undo a slip of the pen: one name, operator, index, axis or transpose."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from gradparity.checking.repair.scope import FAILED, Scope, is_whole, numbers
from gradparity.checking.repair.source import Code, Edit, grouped

Change: TypeAlias = tuple[str, float]  # new text for a node, and its cost

SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.MatMult: "@", ast.Pow: "**", ast.FloorDiv: "//",
    ast.Mod: "%", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.BitAnd: "&", ast.BitOr: "|",
}  # fmt: skip
# Each can be written for another of its group.
CONFUSED = (
    ("+", "-", "*", "/"), ("*", "@"), ("//", "%"), ("&", "|"), ("<", "<=", ">", ">=", "==", "!="),
    ("sum", "mean", "max", "min", "prod", "cumsum"), ("std", "var"), ("argmax", "argmin"), ("maximum", "minimum"),
    ("sin", "cos", "tan"), ("sinh", "cosh", "tanh"), ("exp", "log", "sqrt", "square", "abs", "sign", "log1p", "expm1"),
    ("dot", "outer", "multiply", "inner"), ("convolve", "correlate"), ("convolve2d", "correlate2d"), ("triu", "tril"),
    ("zeros", "ones"), ("zeros_like", "ones_like"), ("hstack", "vstack"), ("tile", "repeat"), ("floor", "ceil"),
    ("append", "extend"), ("full", "valid", "same"), ("C", "F"),
    ("reduce_sum", "reduce_mean", "reduce_max"), ("sigmoid", "tanh"), ("sqrt", "rsqrt"),
)  # fmt: skip
WRAPPERS = ("sqrt", "exp", "log", "abs", "sign", "tanh", "sin", "cos")
REDUCTIONS = ("sum", "mean", "max", "min", "prod", "std", "var", "norm", "logsumexp", "reduce_sum", "reduce_mean")


def _others(word: str) -> list[str]:
    return [other for group in CONFUSED if word in group for other in group if other != word]


def expressions(root: ast.AST) -> Iterator[ast.expr]:
    """The values in it, outermost first. A function's name is not one, and nor is any part of a string."""
    if isinstance(root, ast.expr) and not isinstance(root, ast.Starred):
        yield root
    for child in ast.iter_child_nodes(root) if not isinstance(root, ast.JoinedStr) else ():
        if isinstance(root, ast.Call) and child is root.func:
            yield from expressions(child.value) if isinstance(child, ast.Attribute) else ()
        elif not (isinstance(root, ast.comprehension) and child is root.target):
            yield from expressions(child)


class SmallEdits:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.spot, self.source = scope, scope.spot, scope.spot.source
        self.text = self.source.of

    def __iter__(self) -> Iterator[Edit]:
        unit = self.spot.unit
        yield from (self.edit(unit, *change) for change in self._of_the_statement(unit))
        roots: list[ast.AST] = [self.spot.value]
        if isinstance(unit, ast.Expr):
            roots = [unit.value]
        elif isinstance(unit, ast.Assign | ast.AugAssign):
            target = unit.targets[0] if isinstance(unit, ast.Assign) else unit.target
            roots += [target] if isinstance(target, ast.Subscript) or isinstance(unit, ast.AugAssign) else []
            yield from (self.edit(target, *change) for change in self._reordered(target))
        parent = self.source.parents[self.spot.value]
        if isinstance(parent, ast.Tuple | ast.List) and parent.elts[0] is self.spot.value:
            yield from (self.edit(parent, *change) for change in self._reordered(parent))
        yield from (self.edit(self.spot.value, *change) for change in self._throughout(self.spot.value))
        kinds = (self._operand, self._number, self._operator, self._call, self._index, self._reordered, self._wrapped)
        for node in itertools.chain.from_iterable(map(expressions, roots)):
            for kind in kinds:
                yield from (self.edit(node, *change) for change in kind(node))

    def edit(self, node: Code, text: str, cost: float) -> Edit:
        return Edit(self.spot, *self.source.span(node), text, cost)

    def _with(self, node: Code, *parts: tuple[Code, str]) -> str:
        """The node's text, with new text for some of its parts."""
        start, end = self.source.span(node)
        text = self.source.text[start:end]
        for part, new in sorted(parts, key=lambda pair: self.source.span(pair[0]), reverse=True):
            first, last = self.source.span(part)
            text = text[: first - start] + new + text[last - start :]
        return text

    def _between(self, node: Code, left: Code, right: Code, old: str, new: str) -> str:
        """The node's text, with another symbol between two of its parts."""
        (start, end), first, last = self.source.span(node), self.source.span(left)[1], self.source.span(right)[0]
        text = self.source.text
        return text[start:first] + text[first:last].replace(old, new, 1) + text[last:end]

    def _of_the_statement(self, unit: Code) -> Iterator[Change]:
        if not isinstance(unit, ast.Assign | ast.AugAssign) or unit.value is not self.spot.value:
            return
        target = unit.targets[-1] if isinstance(unit, ast.Assign) else unit.target
        old = "=" if isinstance(unit, ast.Assign) else f"{SYMBOLS.get(type(unit.op))}="
        for new in ("+=", "-=", "=", "*=", "/="):
            if new != old and not isinstance(target, ast.Tuple | ast.List):
                yield self._between(unit, target, unit.value, old, new), 0.9 if new[0] in "+-=" else 1.2
        if (
            old != "="
            or isinstance(target, ast.Subscript)
            or self.text(target) in map(self.text, expressions(unit.value))
        ):
            yield "pass", 0.9  # it only changes what is there, and may be one step too many
        numpy, value = self.scope.function("add"), self.text(unit.value)
        if isinstance(target, ast.Subscript) and numpy and old in ("+=", "-=", "="):
            index = self.text(target.slice)
            if ":" in index:
                index = f"{self.scope.function('s_')}[{index}]"
            at = f"{self.scope.function('subtract') if old == '-=' else numpy}.at"
            yield f"{at}({self.text(target.value)}, {grouped(index)}, {grouped(value)})", 1.2
        if old != "=" and isinstance(target, ast.Name):  # so that another name for the array keeps its values
            yield f"{target.id} = {target.id} {old[:-1]} {grouped(value)}", 1.3

    def _throughout(self, value: ast.expr) -> Iterator[Change]:
        """One variable for another, everywhere in the expression."""
        uses = defaultdict(list)
        for node in expressions(value):
            if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
                uses[self.text(node)].append(node)
        for nodes in uses.values():
            for other, cost in self._operand(nodes[0]) if len(nodes) > 1 else ():
                yield self._with(value, *((node, other) for node in nodes)), cost + 0.05
            for other, cost in self._wrapped(nodes[0]) if len(nodes) > 1 else ():
                yield self._with(value, *((node, other) for node in nodes)), cost + 0.2

    def _operand(self, node: ast.expr) -> Iterator[Change]:
        """Another variable in its place."""
        scope, text = self.scope, self.text(node)
        value = scope.value(text)
        is_lookup = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        if isinstance(node, ast.Name) and value is FAILED:  # a comprehension's own variable
            names = [each.id for each in ast.walk(self.spot.value) if isinstance(each, ast.Name)]
            wholes = [name for name in scope.atoms if is_whole(scope.value(name))]
            yield from ((name, 1.0) for name in dict.fromkeys(names + wholes) if name != text)
            yield from ((grouped(f"{text} {step}"), 1.1) for step in ("+ 1", "- 1"))
        elif is_lookup and isinstance(value, list | dict | tuple):
            yield from ((name, 1.0) for name, other in scope.variables.items() if type(other) is type(value))
        array = numbers(value)
        if array is None:
            return
        cost = 1.0 if is_lookup else 1.5
        if node is self.spot.value or not is_lookup:
            yield from ((grouped(other), 1.7) for other, held in scope.phrases.items() if held.shape == array.shape)
        for other, held in scope.atoms.items():
            if other == text or (
                is_whole(value) != is_whole(scope.value(other)) and not isinstance(node, ast.Constant)
            ):
                continue
            unusual = 0.05 * (other not in scope.written)
            if held.shape == array.shape:
                yield other, cost + unusual
            elif held.ndim == array.ndim and is_lookup:
                yield other, cost + unusual + 0.3
            if held.ndim == 2 and held.T.shape == array.shape:
                yield f"{other}.T", cost + unusual + 0.6
        if is_whole(value) and not isinstance(node, ast.Constant):
            yield from ((grouped(f"{grouped(text)} {step}"), 1.1) for step in ("+ 1", "- 1"))
            wholes = [name for name in scope.atoms if name.isidentifier() and is_whole(scope.value(name))]
            for symbol, name in itertools.product(("*", "+", "-", "//"), wholes[:10]):
                yield grouped(f"{grouped(text)} {symbol} {name}"), 1.5 + 0.2 * (name == text)
            arrays = [name for name, held in scope.atoms.items() if held.ndim and name in scope.written]
            for name in arrays if not isinstance(node, ast.Name) or text in scope.in_loss else ():
                sizes = [
                    f"len({name})",
                    f"{name}.size",
                    *(f"{name}.shape[{i}]" for i in range(1, scope.atoms[name].ndim)),
                ]
                yield from ((size, 1.4 - 0.1 * (name in text)) for size in sizes if name.isidentifier())

    def _number(self, node: ast.expr) -> Iterator[Change]:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.Invert | ast.Not):
            yield grouped(self.text(node.operand)), 1.0
        is_negative = isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)
        if not (isinstance(node, ast.Constant) or is_negative):
            return
        k = self.scope.value(self.text(node))
        if isinstance(k, bool):
            yield str(not k), 1.0
        elif isinstance(k, int | float):
            others = dict.fromkeys([k + 1, k - 1, -k, 0, 1, 2, -1, 2 * k, k / 2 if k % 2 else k // 2])
            # Where 0 or 1 would do nothing, it reads better to drop the number.
            parent, idle = self.source.parents[node], None
            if isinstance(parent, ast.BinOp):
                idle = 0 if isinstance(parent.op, ast.Add | ast.Sub) else 1
            for i, other in enumerate(others):
                if other not in (k, idle):
                    yield grouped(repr(other)), 1.0 + 0.01 * i
        elif isinstance(k, str):
            quote = self.text(node)[-1]
            yield from ((f"{quote}{other}{quote}", 1.0) for other in [*_others(k), *_subscripts(k)])

    def _operator(self, node: ast.expr) -> Iterator[Change]:
        if isinstance(node, ast.IfExp):
            yield self._with(node, (node.body, self.text(node.orelse)), (node.orelse, self.text(node.body))), 1.0
        if isinstance(node, ast.BinOp):
            left, op, right = node.left, node.op, node.right
        elif isinstance(node, ast.Compare) and len(node.ops) == 1:
            left, op, right = node.left, node.ops[0], node.comparators[0]  # type: ignore[assignment]
        else:
            return
        symbol, x, y = SYMBOLS.get(type(op), ""), grouped(self.text(left)), grouped(self.text(right))
        for other in _others(symbol) if y != grouped("1") else {"+": "-", "-": "+"}.get(symbol, ""):
            yield self._between(node, left, right, symbol, other), 1.0
            yield grouped(f"{x} {other} {y}"), 1.1
        if isinstance(node, ast.Compare) or not symbol:
            return
        is_an_offset = symbol in ("+", "-") and isinstance(right, ast.Constant)
        yield from ((x, 0.85 if is_an_offset else 1.1), (y, 1.1))
        if isinstance(left, ast.UnaryOp) or symbol == "-":
            yield grouped(f"-{y}"), 1.15
        if symbol in ("-", "/", "@", "**"):
            yield f"{y} {symbol} {x}", 1.05 if symbol == "@" else 0.95
        if symbol == "@":
            yield from ((grouped(f"{a} @ {b}"), 1.4) for a, b in self._products(left, right))
        if symbol == "*" and self.scope.function("outer"):
            yield from ((f"{self.scope.function('outer')}({a}, {b})", 1.4) for a, b in ((x, y), (y, x)))
        if symbol == "*" and isinstance(self.scope.value(x), list):  # [row] * n is one row, n times over
            for item in getattr(left, "elts", [])[:1]:
                yield f"[{self.text(item)} for _ in range({y})]", 1.3
        # Brackets that were left out, or put in
        if isinstance(left, ast.BinOp) and type(left.op) in SYMBOLS:
            a, b = grouped(self.text(left.left)), grouped(self.text(left.right))
            yield grouped(f"{a} {SYMBOLS[type(left.op)]} {grouped(f'{b} {symbol} {y}')}"), 1.3
        if isinstance(right, ast.BinOp) and type(right.op) in SYMBOLS:
            a, b = grouped(self.text(right.left)), grouped(self.text(right.right))
            yield grouped(f"{grouped(f'{x} {symbol} {a}')} {SYMBOLS[type(right.op)]} {b}"), 1.3

    def _products(self, left: ast.expr, right: ast.expr) -> Iterator[tuple[str, str]]:
        """Two factors in either order, each transposed or not."""
        forms = []
        for node in (left, right):
            bare = grouped(self.text(node.value if isinstance(node, ast.Attribute) and node.attr == "T" else node))
            forms.append((bare, f"{bare}.T"))
        for a, b in itertools.product(*forms):
            yield from ((a, b), (b, a))

    def _call(self, node: ast.expr) -> Iterator[Change]:
        if isinstance(node, ast.Attribute) and node.attr in ("T", "mT"):
            yield grouped(self.text(node.value)), 1.0
        if not isinstance(node, ast.Call):
            return
        scope, called = self.scope, self.text(node.func)
        name = called.rpartition(".")[2]
        for other in _others(name):
            yield self._with(node, (node.func, called.removesuffix(name) + other)), 1.0
        if name in scope.helpers:
            yield from ((self._with(node, (node.func, other)), 1.0) for other in scope.helpers if other != name)
        is_method = isinstance(node.func, ast.Attribute) and scope.array(self.text(node.func.value)) is not None
        operands = [node.func.value, *node.args] if is_method else node.args  # type: ignore[attr-defined]
        yield from ((grouped(self.text(operand)), 1.1) for operand in operands[:1])
        if name in ("dot", "matmul") and len(operands) == 2:
            for a, b in self._products(*operands):
                yield self._with(node, (operands[0], a), (operands[1], b)), 1.3
        array = scope.array(self.text(operands[0])) if operands else None
        if name in REDUCTIONS and array is not None:
            yield from self._axes(f"{called}({'' if is_method else self.text(operands[0])}", array.ndim)
        for keyword in node.keywords:
            rest = [self.text(part) for part in (*node.args, *node.keywords) if part is not keyword]  # type: ignore[arg-type]
            yield f"{called}({', '.join(rest)})", 1.1
        if name == "range":
            yield from self._ranges([self.text(arg) for arg in node.args])

    def _axes(self, opening: str, rank: int) -> Iterator[Change]:
        """The same reduction along any other axes."""
        choices = [axes for count in range(1, rank) for axes in itertools.combinations(range(rank), count)]
        yield f"{opening})", 1.2
        for axes in choices[:30]:
            start = f"{opening}{'' if opening.endswith('(') else ', '}axis={axes[0] if len(axes) == 1 else axes}"
            yield from ((f"{start})", 1.2), (f"{start}, keepdims=True)", 1.25))

    def _ranges(self, bounds: list[str]) -> Iterator[Change]:
        wholes = [name for name in self.scope.atoms if is_whole(self.scope.value(name)) and name in self.scope.written]
        if len(bounds) == 1:
            yield from ((f"range({start}, {bounds[0]})", 1.2) for start in ("1", *wholes))
        if len(bounds) == 2:
            yield f"range({bounds[1]})", 1.1
        yield from ((f"range({a}, {b})", 1.9) for a, b in itertools.permutations(wholes[:6], 2))

    def _index(self, node: ast.expr) -> Iterator[Change]:
        if isinstance(node, ast.Subscript):
            if self.scope.array(self.text(node.value)) is not None:
                yield grouped(self.text(node.value)), 1.1
            if isinstance(node.value, ast.Subscript):  # g[i][j]
                inner, outer = node.value.slice, node.slice
                yield self._with(node, (inner, self.text(outer)), (outer, self.text(inner))), 1.0
            held = self.scope.value(self.text(node.value))
            if isinstance(held, dict) and isinstance(node.slice, ast.Constant):
                quote = self.text(node.slice)[-1]
                keys = [f"{quote}{key}{quote}" for key in held if isinstance(key, str) and key.isidentifier()]
                yield from ((self._with(node, (node.slice, key)), 1.0) for key in keys)
        if isinstance(node, ast.Slice):
            wholes = [name for name in self.scope.atoms if name.isidentifier() and is_whole(self.scope.value(name))]
            yield from (
                (text, 1.33 if "1:" in text or text == ":-1" else 1.2) for text in (":", "::-1", "1:", ":-1", "1:-1")
            )
            yield from ((text, 1.25) for text, each in self.scope.written.items() if isinstance(each, ast.Slice))
            bounds = [each for each in ast.walk(self.spot.function) if isinstance(each, ast.Slice)]
            in_slices = {each.id for bound in bounds for each in ast.walk(bound) if isinstance(each, ast.Name)}
            for name in wholes[:12]:
                forms = (f"{name}:", f":{name}", f"-{name}:", f":-{name}", f"{name}:-{name}")
                yield from ((text, 1.3 - 0.05 * (name in in_slices)) for text in forms)
        if isinstance(node, ast.Tuple) and sum(isinstance(part, ast.Slice) for part in node.elts) > 1:
            yield from self._on_both_axes(node)

    def _on_both_axes(self, node: ast.Tuple) -> Iterator[Change]:
        """An image is cut alike along its height and its width."""
        *_, first, second = node.elts
        if isinstance(first, ast.Slice) and self.text(first) == self.text(second):
            yield from ((self._with(node, (first, text), (second, text)), cost) for text, cost in self._index(first))

    def _reordered(self, node: ast.expr) -> Iterator[Change]:
        parts = node.args if isinstance(node, ast.Call) else getattr(node, "elts", [])
        for a, b in itertools.combinations(parts if len(parts) <= 8 else (), 2):
            yield self._with(node, (a, self.text(b)), (b, self.text(a))), 1.0

    def _wrapped(self, node: ast.expr) -> Iterator[Change]:
        """Something small that was left out around it."""
        scope, x = self.scope, grouped(self.text(node))
        array = scope.array(x)
        if node is self.spot.unit and isinstance(self.source.parents[node], ast.For):
            yield from ((f"reversed({x})", 1.0), (f"reversed(list({x}))", 1.2))
        if array is None or (is_whole(scope.value(x)) and isinstance(node, ast.Constant)):
            return
        if array.dtype == bool:
            yield grouped(f"~{x}" if array.ndim else f"not {x}"), 1.2
        else:
            yield from ((grouped(f"-{x}"), 1.4), (grouped(f"{x}**2"), 1.4), (grouped(f"1 - {x}"), 1.5))
            yield grouped(f"1 / {x}"), 1.6
            functions = [*scope.helpers, *filter(None, map(scope.function, WRAPPERS))]
            yield from ((f"{function}({x})", 1.9 if "sign" in function else 1.45) for function in functions)
        if array.ndim > 0:
            yield from ((f"{x}[::-1]", 1.4), (f"{x}.copy()", 1.2), (f"{x}.sum()", 1.6), (f"{x}.sum(axis=0)", 1.6))
        if array.ndim == 2 and not hasattr(scope.value(x), "T"):  # TensorFlow's tensors have no such methods
            yield f"{scope.function('transpose')}({x})", 1.03
        if array.ndim == 1:
            yield f"{x}[:, None]", 1.3
        if array.ndim == 2:
            yield from (
                (f"{x}.T", 1.5 if isinstance(node, ast.BinOp) else 1.03),
                (f"{x}[::-1, ::-1]", 1.5),
                (f"{x}.sum(axis=1, keepdims=True)", 1.7),
            )
            yield from ((f"{x}.sum(axis=0, keepdims=True)", 1.7), (f"{x}.ravel()", 1.5), (grouped(f"{x} + {x}.T"), 1.8))
        if array.ndim > 2:
            yield from ((f"{x}.swapaxes(-1, -2)", 1.2), (f"{x}[..., ::-1, ::-1]", 1.5))


def _subscripts(spec: str) -> Iterator[str]:
    """An einsum's subscripts, with two letters of one operand swapped."""
    if "->" not in spec:
        return
    letters = np.array(list(spec))
    for i, j in itertools.combinations(range(len(spec)), 2):
        if spec[i : j + 1].isalpha():
            swapped = letters.copy()
            swapped[[i, j]] = letters[[j, i]]
            yield "".join(swapped)
