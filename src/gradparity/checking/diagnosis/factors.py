"""Tie a wrong factor to the operation of the loss that it comes from.

A number that merely equals the factor is no reason. An operation is one only if all of the gradient in question
passes through it, and only if no other kind of operation would do as well.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np

from gradparity.checking.diagnosis.evidence import Evidence
from gradparity.checking.report import LOSS_AT_FAULT
from gradparity.shared.autodiff.operations import INPUT
from gradparity.shared.autodiff.operations.arithmetic import DIVIDE, MULTIPLY, NEGATIVE, POWER, SQUARE
from gradparity.shared.autodiff.operations.linear_algebra import INNER
from gradparity.shared.autodiff.operations.reductions import MEAN, SUM
from gradparity.shared.autodiff.operations.smooth import LOG
from gradparity.shared.autodiff.program import Node, ancestors
from gradparity.usercode.layout import Block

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


def reason(evidence: Evidence, block: Block, factor: float, within: Node | None = None) -> tuple[str, Node | None]:
    """Why the gradient, or its part from the term `within`, is `factor` times the truth; and the operation to blame."""
    if equal(factor, -1):
        return "the sign is flipped", None
    if factor < 0:
        why, node = reason(evidence, block, -factor, within)
        return (f"the sign is flipped, and {why}" if why else "the sign is flipped"), node
    if evidence.program is None:
        return "", None
    sources = evidence.once(_sources).get(block.name, set())
    # If no source can be reached without passing a suspect, the suspects carry all of this block's gradient.
    reasons = [each for each in evidence.once(_suspects, factor, within) if not sources & each.ways_round]
    if len(reasons) != 1:
        return "", None
    if not sources & reasons[0].ways_round_the_others:
        return "", None  # as for a mean over 20 rows and a temperature of 20
    return reasons[0].words, reasons[0].node


@dataclass(frozen=True)
class _Suspects:
    """The operations at which one kind of slip would give the factor. `node` is the last, and `words` are for it."""

    node: Node
    words: str
    ways_round: set[Node]  # what a slope reaches without passing any of them
    ways_round_the_others: set[Node]  # and without passing those that have other words


def _suspects(evidence: Evidence, factor: float, within: Node | None) -> list[_Suspects]:
    assert evidence.program is not None
    end = within or evidence.program.output

    def reached_without(nodes: Container[Node]) -> set[Node]:
        return ancestors([end], lambda node: node.active and node not in nodes)

    fitting = [
        slip for ratio, slips in evidence.once(_slips_by_ratio).items() if equal(factor, ratio) for slip in slips
    ]
    behind = reached_without(()) if fitting else set()
    by_slip: dict[str, dict[Node, str]] = defaultdict(dict)
    for _, node, slip, words in sorted(fitting, key=lambda each: each[0]):
        if node in behind:
            by_slip[slip][node] = words
    found = []
    for nodes in by_slip.values():
        node, words = list(nodes.items())[-1]
        others = {other for other, said in nodes.items() if said != words}
        found.append(_Suspects(node, words, reached_without(nodes), reached_without(others)))
    return found


def _sources(evidence: Evidence) -> dict[str, set[Node]]:
    """The trace's parameters, by the name of their block. Each number in a list is one: w[0], or w[0][1]."""
    assert evidence.program is not None
    found = defaultdict(set)
    for parameter in evidence.program.params:
        name = str(parameter.name)
        for end in [*(i for i, letter in enumerate(name) if letter == "["), len(name)]:
            found[name[:end]].add(parameter)
    return found


def _slips_by_ratio(evidence: Evidence) -> dict[float, list[tuple[int, Node, str, str]]]:
    """For each factor that a slip would give: the operation's position, the operation, the slip and its words."""
    assert evidence.program is not None
    found = defaultdict(list)
    for position, node in enumerate(evidence.program.varying):
        if node.active and node.site:
            for slip, ratio, words in _slips(node):
                found[ratio].append((position, node, slip, words))
    return found


def _slips(node: Node) -> Iterator[tuple[str, float, str]]:
    """The ways to get this operation's slope wrong by a constant: a name, the factor that results, and the words."""
    op = node.op
    if op in (MEAN, SUM) and node.args[0].value.size > node.value.size:
        n = node.args[0].value.size // node.value.size
        count = _count(node, n)
        if op is SUM:
            yield "mean for sum", 1 / n, f"{count}: the loss takes a sum ({node.place}), the gradient a mean"
            return
        yield from _averaging(node, n, count)
        for length in node.args[0].value.shape:
            if node.value.size == 1 and 1 < length < n:
                words = f"the mean ({node.place}) divides by all {n} entries, the gradient by only {n // length}"
                yield "partial mean", length, words
    elif op is SQUARE or (op is MULTIPLY and node.args[0] is node.args[1]):
        yield "exponent", 0.5, "the 2 from the square is missing"
    elif op is POWER and type(node.args[1]) in (int, float) and node.args[1]:
        yield "exponent", 1 / node.args[1], f"the {node.args[1]:g} from the power is missing"
    elif op in (MULTIPLY, DIVIDE):
        yield from _scaling(node)
    if op is LOG:
        for ratio in (math.log(2), 1 / math.log(2), math.log(10), 1 / math.log(10)):
            yield "left out", ratio, "the logarithms' bases differ"


def _averaging(node: Node, n: int, count: str) -> Iterator[tuple[str, float, str]]:
    yield "left out", n, f"{count}: the loss takes a mean ({node.place}), the gradient a sum"
    if n > 4:
        yield "left out", n / (n - 1), f"{count}: the loss divides by n ({node.place}), the gradient by n - 1"


def _scaling(node: Node) -> Iterator[tuple[str, float, str]]:
    """For a product with a constant, or a division by one."""
    divides = node.op is DIVIDE
    x, y = node.args
    pairs = [(y, x)] if divides else [(x, y), (y, x)]
    for constant, other in pairs:
        value = constant.value if type(constant) is Node else constant
        if (type(constant) is Node and constant.varies) or np.size(value) != 1 or abs(np.sum(value)) in (0, 1):
            continue
        c = abs(float(np.sum(value)))
        divisor, n = c if divides else 1 / c, _summed(other)
        if n > 1 and equal(divisor, n):
            yield from _averaging(node, n, _count(node, n))
        elif n > 4 and (equal(divisor, n - 1) or equal(c, n / (n - 1))):
            words = f"{_count(node, n)}: the loss divides by n - 1 ({node.place}), the gradient by n"
            yield "left out", (n - 1) / n, words
        elif n > 2 and equal(divisor, 2 * n):
            yield from _averaging(node, n, _count(node, n))
        elif n > 2 and not divides and any(equal(c, k * n) for k in (0.5, 1)):
            words = f"{_count(node, n)}: the {LOSS_AT_FAULT}. It multiplies by {n} in {node.quote()}; {HALF_M}"
            yield "precedence", 1 / n**2, words
        if not (n > 1 and equal(divisor, n)) and not equal(c, n / max(n - 1, 1)):
            what = "division by" if divides else "factor"
            yield "left out", divisor, f"the {what} {c:g} in {node.quote()} is left out"


def _summed(node: Node) -> int:
    """How many terms were added up to give this value, by a sum, a product of vectors or a loop."""
    while node.op is NEGATIVE:
        node = node.args[0]
    if node.op in (SUM, MEAN, INNER):
        return int(node.args[0].value.size // node.value.size)
    count, site = 0, node.site
    while type(node) is Node and node.op.signs and node.site == site:
        count, node = count + 1, node.args[0]
    return count


def _count(node: Node, n: int) -> str:
    """Such as "X has 12 rows", if data that goes into the operation has that many and nothing else could be meant."""
    inputs = [a for a in ancestors([node]) if a.op is INPUT and np.ndim(a.value)]
    tables = [a for a in inputs if a.name and not a.varies and len(a.value) == n]
    other_axes = [a.value.shape if a.varies else a.value.shape[1:] for a in inputs]
    if not tables or any(n in lengths for lengths in other_axes):
        return f"there are {n} terms"
    table = max(tables, key=lambda a: (a.value.ndim, a.name))
    return f"{table.name} has {n} {'rows' if table.value.ndim > 1 else 'entries'}"
