"""Spell a program's values and rules as Python source."""

import ast
import builtins
import keyword
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gradparity.shared.autodiff import kernels
from gradparity.shared.autodiff.program import Node
from gradparity.teaching.derive.copied import HELPERS, IMPORTS

PLAIN = (bool, int, float, str, type(None))


class Names:
    """Hands out valid identifiers, each once."""

    def __init__(self, reserved: tuple[str, ...] = ()) -> None:
        self.taken = {"gradient", *IMPORTS, *HELPERS, *keyword.kwlist, *dir(builtins), *reserved}

    def fresh(self, wish: str) -> str:
        base = re.sub(r"\W+", "_", wish, flags=re.ASCII).strip("_") or "value"
        name = base = f"v{base}" if base[0].isdigit() else base
        count = 1
        while name in self.taken:
            count += 1
            name = f"{base}{'_' * base[-1].isdigit()}{count}"
        self.taken.add(name)
        return name


def function_name(function: Any) -> str | None:
    """How standalone source can call `function`, if it can."""
    from scipy import special

    name = getattr(function, "__name__", "")
    for prefix, module in {"np.": np, "np.linalg.": np.linalg, "special.": special, "": kernels}.items():
        if getattr(module, name, None) is function:
            return prefix + name
    return "len" if function is len else None


def has_literal(value: Any) -> bool:
    """Whether `literal` can spell this."""
    if type(value) in (tuple, list):
        return all(map(has_literal, value))
    if type(value) is slice:
        return has_literal((value.start, value.stop, value.step))
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "biufU"
    if isinstance(value, type):
        return value in (bool, int, float) or issubclass(value, np.generic)
    return type(value) in (*PLAIN, Node, range) or value is ... or isinstance(value, np.dtype)


def literal(value: Any, node: Callable[[Node], str]) -> str:
    """Source for a plain value, with `node` spelling any node inside it."""

    def each(items: Any) -> list[str]:
        return [literal(item, node) for item in items]

    if type(value) is Node:
        return node(value)
    if isinstance(value, np.ndarray):
        if value.size == 0:  # an empty list would lose the shape
            return f"np.zeros({value.shape}, {value.dtype.str!r})"
        if value.dtype.kind == "U":
            return f"np.array({value.tolist()!r}, {value.dtype.str!r})"
        numbers = re.sub(r"\b(inf|nan)\b", r"np.\1", repr(value.tolist()))
        return f"np.array({numbers}{'' if value.dtype.name in ('float64', 'bool') else f', {value.dtype.name!r}'})"
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple):
        return f"({', '.join(each(value))}{',' * (len(value) == 1)})"
    if isinstance(value, list):
        return f"[{', '.join(each(value))}]"
    if isinstance(value, slice):
        return f"slice({', '.join(each((value.start, value.stop, value.step)))})"
    if isinstance(value, type | np.dtype):
        return repr(np.dtype(value).name)
    return "..." if value is ... else re.sub(r"^(-?)(inf|nan)$", r"\1np.\2", repr(value))


def subscript(index: Any, node: Callable[[Node], str]) -> str:
    """An index as it stands between square brackets."""

    def part(item: Any) -> str:
        if not isinstance(item, slice):
            return literal(item, node)
        bounds = ["" if bound is None else literal(bound, node) for bound in (item.start, item.stop, item.step)]
        return ":".join(bounds).removesuffix(":")

    return ", ".join(map(part, index)) if type(index) is tuple and index else part(index)


def filled(template: str, values: Mapping[str, str]) -> str:
    """A rule with source in place of its names, and only the brackets that it then needs."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.AST:
            return ast.parse(values[name.id], mode="eval").body if name.id in values else name

        def visit_Subscript(self, item: ast.Subscript) -> ast.AST:
            self.generic_visit(item)
            if isinstance(item.slice, ast.Subscript) and ast.unparse(item.slice.value) == "np.s_":
                item.slice = item.slice.slice
            return item

        def visit_Call(self, call: ast.Call) -> ast.AST:
            self.generic_visit(call)
            call.keywords = [k for k in call.keywords if ast.unparse(k) not in ("axis=None", "keepdims=False")]
            return call

    return ast.unparse(Fill().visit(ast.parse(template, mode="eval")))


def operands(node: Node, spell: Callable[[Node], str]) -> dict[str, str]:
    """Source for each of the operation's arguments, by its name in the table."""
    found = {}
    for name, arg in zip(node.op.args.split(", "), node.args, strict=True):
        text = subscript(arg, spell) if name == "index" else literal(arg, spell)
        found[name] = f"np.s_[{text}]" if name == "index" and ":" in text else f"({text})"
    return found


def summed_to(source: str, shape: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    """`source` summed over the axes that broadcasting added: `unbroadcast`, written out."""
    extra = len(shape) - len(wanted)
    if not wanted:
        return f"np.sum({source})" if shape else source
    kept = tuple(i for i, n in enumerate(wanted) if n == 1 and shape[extra + i] != 1)
    for axes, keep in ((tuple(range(extra)), ""), (kept, ", keepdims=True")):
        if axes:
            source = f"np.sum({source}, axis={axes[0] if len(axes) == 1 else axes}{keep})"
    return source
