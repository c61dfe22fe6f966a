"""Tie a wrong factor to what it equals: the number of rows, a 2, a hyperparameter."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gradparity.checking.diagnosis.evidence import Evidence
from gradparity.shared.tracing.program import Node, ancestors

PLAIN = {
    2: "there is a 2 too many",
    0.5: "a factor of 2 is missing",
    math.log(2): "that is ln 2, so the logarithms' bases differ",
    1 / math.log(2): "that is 1 / ln 2, so the logarithms' bases differ",
}
HALF_M = "1/2*m is m/2, not 1/(2*m)"


def equal(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-4) and (abs(b - 1) > 1e-2 or math.isclose(a - 1, b - 1, rel_tol=1e-2))


def number(value: float) -> str:
    """With enough digits to tell it from 1."""
    if value != 1 and abs(value - 1) < 1e-2:
        return f"(1 {'+' if value > 1 else '-'} {abs(value - 1):.2g})"
    return f"{value:.1f}" if equal(value, round(value)) and abs(value) < 1e9 else f"{value:.4g}"


def tidy(value: float) -> float:
    """A fitted factor, without the noise that would make 2 read 1.9999999999."""
    return float(f"{value:.7g}") if abs(value - 1) > 1e-3 else value


def _sizes(evidence: Evidence) -> dict[int, str]:
    """The lengths that occur in the data and the parameters, each with a way to say it."""
    code = evidence.subject.code
    sizes: dict[int, str] = {}
    nodes = evidence.runs[0][0].nodes if evidence.runs else []
    arrays: list[tuple[str, Any]] = [(n.name, n.value) for n in nodes if n.name and not n.varies]
    arrays += [*code.values.items(), *code.snapshot.tables.items()]
    arrays = [
        (name, value)
        for name, value in arrays
        if isinstance(value, np.ndarray | list) and name not in evidence.subject.layout.trees
    ]
    for name, value in sorted(arrays, key=lambda item: -getattr(item[1], "ndim", 1)):
        shape = value.shape if isinstance(value, np.ndarray) else (len(value),)
        for length, word in zip(shape, ("rows", "columns") if len(shape) > 1 else ("entries",), strict=False):
            sizes.setdefault(length, f"{name} has {length} {word}")
    for block in evidence.subject.blocks:
        for length, word in zip(
            block.shape[::-1],
            ("columns (classes or outputs)", "rows") if len(block.shape) > 1 else ("entries",),
            strict=False,
        ):
            sizes.setdefault(length, f"{block.name} has {length} {word}")
    return {length: words for length, words in sizes.items() if length > 2}


def _constants(nodes: list[Node]) -> Iterator[tuple[Node, float, bool]]:
    """Each scaling by a constant: the node, the constant, and whether it divides."""
    for node in nodes:
        if node.op.name in ("multiply", "divide"):
            for i, arg in enumerate(node.args):
                value = arg.value if type(arg) is Node else arg
                if (
                    not (type(arg) is Node and arg.varies)
                    and np.size(value) == 1
                    and (node.op.name == "multiply" or i == 1)
                ) and (constant := float(np.sum(value))):
                    yield node, constant, node.op.name == "divide"


def reason(evidence: Evidence, factor: float, within: Node | None = None) -> tuple[str, Node | None]:
    """Why the gradient (or the term `within`) might be `factor` times too large, and the operation to blame."""
    if equal(factor, -1):
        return "the sign is flipped", None
    if factor < 0:
        why, node = reason(evidence, -factor, within)
        return f"the sign is flipped{why and ', and ' + why}", node
    nodes = [node for node in evidence.runs[0][0].varying if node.active] if evidence.runs else []
    if within is not None:
        inside = ancestors([within])
        nodes = sorted((node for node in inside if node.active), key=lambda node: node is not within)
    else:
        nodes.reverse()  # what is nearest the loss is likeliest to scale all of it
    sizes, constants = _sizes(evidence), list(_constants(nodes))

    for node in nodes:
        if node.op.name in ("mean", "sum") and (n := node.args[0].value.size // max(node.value.size, 1)) > 1:
            count = sizes.get(n, f"`{node.op.name}` runs over {n} entries")
            if node.op.name == "mean" and equal(factor, n):
                return f"{count}: the loss takes a mean ({node.place}), the gradient a sum", node
            if node.op.name == "sum" and equal(factor, 1 / n):
                return f"{count}: the loss takes a sum ({node.place}), the gradient a mean", node
            if node.op.name == "mean" and node.value.size == 1:
                for length in node.args[0].value.shape:
                    if 1 < length < n and equal(factor, length):
                        return (
                            f"the mean ({node.place}) divides by all {n} entries, the gradient by only {n // length}",
                            node,
                        )
        if node.op.name == "square" and equal(factor, 0.5):
            return "the 2 from the square is missing", node
        if node.op.name == "power" and type(p := node.args[1]) in (int, float) and p and equal(factor, 1 / p):
            return f"the {p:g} from the {'square' if p == 2 else 'power'} is missing", node
    for n, count in sizes.items():
        for top, bottom in ((n, n - 1), (n - 1, n)):
            if n > 4 and equal(factor, top / bottom):
                return f"{count}: that is {top}/{bottom}, so one side divides by n and the other by n - 1", None
        for node, c, divides in constants:
            if not divides and equal(factor, 1 / n**2) and any(equal(c, k * n) for k in (0.5, 1)):
                return (
                    f"{count}: the loss is at fault. It multiplies by {n} in {node.quote()}; {HALF_M}",
                    node,
                )
            if equal(factor, n) and any(equal(c if divides else 1 / c, k * n) for k in (1, 2, -1)):
                return f"{count}: the loss takes a mean ({node.place}), the gradient a sum", node
    for node, c, divides in constants:
        if c != 1 and equal(factor, abs(c) if divides else 1 / abs(c)):
            return f"the {'division by' if divides else 'factor'} {abs(c):g} in {node.quote()} is left out", node
    for n, count in sizes.items():
        meanings = {
            n: "a sum where the loss has a mean",
            1 / n: "a mean where the loss has a sum",
            n / 2: "a sum for a mean, and a 2 is missing",
            2 * n: "a sum for a mean, and a 2 too many",
            2 / n: "a mean for a sum, and a 2 too many",
            0.5 / n: "a mean for a sum, and a 2 is missing",
            1 / n**2: f"the loss multiplies by that where the gradient divides; {HALF_M}",
        }
        for value, meaning in meanings.items():
            if equal(factor, value) and not (equal(factor, 2) or equal(factor, 0.5)):
                return f"{count}: {meaning}", None
    for value, meaning in PLAIN.items():
        if equal(factor, value):
            return meaning, None
    for (a, first), (b, second) in itertools.permutations(sizes.items(), 2):
        if first.split()[0] == second.split()[0] and equal(factor, a / b):
            return f"{first} and {second.split(' has ')[1]}: the gradient may divide by the wrong one", None
    for name, value in evidence.subject.code.snapshot.numbers.items():
        if value not in (0, 1) and (equal(factor, value) or equal(factor, 1 / value)):
            return f"that is {'' if equal(factor, value) else '1 / '}{name}, as {name} = {value:g}", None
    return "", None
