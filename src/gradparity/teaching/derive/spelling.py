"""Spell a program's values and rules as Python source. Rules are text, and only here are they spliced or searched."""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from gradparity.shared.autodiff import kernels
from gradparity.shared.autodiff.operations import CALL, OPERATIONS, Operation
from gradparity.shared.autodiff.operations.moving import INDEX
from gradparity.shared.autodiff.program import Node, arguments
from gradparity.shared.autodiff.splicing import filled, folded, summed_to
from gradparity.shared.types import Array
from gradparity.teaching.derive.copied import HELPERS, IMPORTS

Spell: TypeAlias = Callable[[Node], str]

PLAIN = (bool, int, float, str, type(None))


class Names:
    """Hands out valid identifiers, each once."""

    def __init__(self, reserved: tuple[str, ...] = (), only_keywords: bool = False) -> None:
        """A page runs nothing, so there a user's name may be that of a helper or a builtin."""
        self.taken = {*keyword.kwlist, *reserved}
        if not only_keywords:
            self.taken |= {"gradient", *IMPORTS, *HELPERS, *dir(builtins)}

    def fresh(self, wish: str) -> str:
        base = "".join(c if f"_{c}".isidentifier() else " " for c in unicodedata.normalize("NFKC", wish))
        base = "_".join(base.split()).strip("_") or "value"
        if not base.isidentifier():
            base = f"v{base}"
        separator = "_" if base[-1].isdigit() else ""
        name, count = base, 1
        while name in self.taken:
            count += 1
            name = f"{base}{separator}{count}"
        self.taken.add(name)
        return name


def users_name(node: Node, following: Node | None) -> str | None:
    """The user's variable for this result. One expression can make several nodes, and its name belongs to the last."""
    is_last = following is None or following.site != node.site
    return node.site.variable if node.site and is_last else None


def function_name(function: object) -> str | None:
    """How standalone source can call `function`, if it can."""
    from scipy import special

    name = getattr(function, "__name__", "")
    modules = {"np.": np, "np.linalg.": np.linalg, "np.lib.stride_tricks.": np.lib.stride_tricks, "special.": special}
    for prefix, module in (modules | {"": kernels}).items():
        if getattr(module, name, None) is function:
            return prefix + name
    return "len" if function is len else None


def can_call(node: Node) -> bool:
    function, args, kwargs = node.args
    return function_name(function) is not None and has_literal([*args, *kwargs.values()])


def noun(node: Node) -> str:
    """What to call a result that the user did not name. A sum of data is called as a sum of parameters is."""
    name = getattr(node.args[0], "__name__", "value") if node.op is CALL else node.op.name
    return OPERATIONS.get(name, node.op).noun or name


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


def literal(value: object, spell: Spell = repr) -> str:
    """Source for a plain value, with `spell` giving that of any node inside it."""

    def joined(items: Iterable[object]) -> str:
        return ", ".join(literal(item, spell) for item in items)

    if type(value) is Node:
        return spell(value)
    if isinstance(value, np.ndarray):
        return _array_literal(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple):
        return f"({joined(value)},)" if len(value) == 1 else f"({joined(value)})"
    if isinstance(value, list):
        return f"[{joined(value)}]"
    if isinstance(value, slice):
        return f"slice({joined((value.start, value.stop, value.step))})"
    if isinstance(value, type | np.dtype):
        return repr(np.dtype(value).name)
    return "..." if value is ... else re.sub(r"^(-?)(inf|nan)$", r"\1np.\2", repr(value))


def _array_literal(array: Array) -> str:
    if array.size == 0:  # an empty list would lose the shape
        return f"np.zeros({array.shape}, {array.dtype.str!r})"
    if array.dtype.kind == "U":
        return f"np.array({array.tolist()!r}, {array.dtype.str!r})"
    numbers = re.sub(r"\b(inf|nan)\b", r"np.\1", repr(array.tolist()))
    dtype = "" if array.dtype.name in ("float64", "bool") else f", {array.dtype.name!r}"
    return f"np.array({numbers}{dtype})"


def _subscript(index: object, spell: Spell) -> str:
    """An index as it stands between square brackets."""

    def part(item: object) -> str:
        if not isinstance(item, slice):
            return literal(item, spell)
        bounds = ["" if bound is None else literal(bound, spell) for bound in (item.start, item.stop, item.step)]
        return ":".join(bounds).removesuffix(":")

    return ", ".join(map(part, index)) if type(index) is tuple and index else part(index)


def tidied(source: str) -> str:
    return filled(source, {})


def operands(node: Node, spell: Spell) -> dict[str, str]:
    """Source for each of the operation's arguments, by its name in the table."""
    found = {}
    for name, arg in zip(node.op.args.split(", "), node.args, strict=True):
        text = _subscript(arg, spell) if name == "index" else literal(arg, spell)
        found[name] = f"np.s_[{text}]" if name == "index" and ":" in text else f"({text})"
    return found


def forward(op: Operation, names: Mapping[str, str]) -> str:
    return filled(op.forward, names)


def expression(node: Node, spell: Spell) -> str:
    """Source that computes the node from its arguments."""
    if node.op is not CALL:
        return forward(node.op, operands(node, spell))
    function, args, kwargs = node.args
    by_position = [literal(arg, spell) for arg in args]
    by_name = [f"{key}={literal(arg, spell)}" for key, arg in kwargs.items()]
    return tidied(f"{function_name(function)}({', '.join(by_position + by_name)})")


def backward(rule: str, names: Mapping[str, str], g: str, out: str, item: int | None = None) -> str:
    """One argument's share of the slope `g`. If that argument is a list of arrays, `item` picks one of them."""
    return folded(filled(rule if item is None else f"({rule})[{item}]", {**names, "g": g, "out": out}))


def shares(node: Node, label: Spell, g: str, out: str) -> list[str]:
    """For each argument that has a slope, a statement that adds its share. They hold for the traced shapes."""
    names, lines = operands(node, lambda part: f"({label(part)})"), []
    for arg, rule in zip(node.args, node.op.backward, strict=False):
        for item, part in enumerate(arg) if type(arg) is list else [(None, arg)]:
            if type(part) is not Node or not part.active:
                continue
            if node.op is INDEX:
                target = tidied(f"d{label(part)}[{names['index']}]")
                is_repeated = (
                    np.max(node.op.rules[0](np.ones(np.shape(node.value)), None, *arguments(node, {})), initial=0) > 1
                )
                lines.append(
                    tidied(f"np.add.at(d{label(part)}, {names['index']}, {g})") if is_repeated else f"{target} += {g}"
                )
                continue
            share = backward(_without_helpers(rule, node), names, g, out, item)
            if node.op.elementwise:
                share = summed_to(share, np.shape(node.value), np.shape(part.value))
            lines.append(f"d{label(part)} += {share}")
    return lines


def _without_helpers(rule: str, node: Node) -> str:
    """A reduction's rule, for a statement whose += does the spreading."""
    if not (node.op.reduces and np.size(node.value)):
        return rule
    x, axis, keepdims = arguments(node, {})
    lines_up = keepdims or axis in (None, 0) or not np.ndim(node.value)
    template = "{}" if lines_up else "np.expand_dims({}, axis)"
    if not lines_up and np.ndim(x) == 2:
        template = "{}[:, None]"
    if node.op.kink and not node.op.at_kink(node.value, x, axis, keepdims):
        rule = rule.replace("winners(x, out, axis)", "(x == spread(out, x, axis))")
    rule = rule.replace("(np.size(x) / np.size(out))", str(np.size(x) // np.size(node.value)))
    return re.sub(r"spread\((g|out), x, axis\)", lambda match: template.format(match[1]), rule)


def tangent(node: Node, label: Spell, out: str) -> str:
    """The expression for the node's tangent, with t_x for that of x. Nothing, if it joins a list."""
    names, parts = operands(node, lambda part: f"({label(part)})"), []
    for arg, rule in zip(node.args, node.op.tangent_sources, strict=False):
        if type(arg) is Node and arg.active:
            parts.append(f"({backward(_without_helpers(rule, node), names, f't_{label(arg)}', out)})")
    return tidied(" + ".join(parts)) if parts else ""


def off_kink(node: Node, spell: Spell) -> str:
    return filled(f"not np.any({node.op.kink})", operands(node, spell) | {"out": spell(node)})


def reads_values(rule: str) -> bool:
    """Whether an elementwise rule uses anything from the forward pass."""
    return re.search(r"\b(x|y|out)\b", rule) is not None


def keeps_axes(node: Node) -> bool:
    """Whether it is a reduction such as x.max(1, keepdims=True)."""
    return node.op.reduces and bool(node.args[-1])
