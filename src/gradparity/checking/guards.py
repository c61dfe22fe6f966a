"""Numerical guards in a trace, such as the 1e-7 in log(p + 1e-7). The textbook gradient is exact without them.

A guard is a small constant that keeps the argument of a log, a root, a division or an inverse away from zero, or a
bound that keeps an exp from overflowing. The same number used as a coefficient is part of the model.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradparity.shared.tracing.operations import OPERATIONS
from gradparity.shared.tracing.program import Node, Program, Values, find

SMALL = 1e-2
SATURATED = 15  # clipping beyond this before an exp is there to stop overflow
SINGULAR_AT_ZERO = {"log": 0, "sqrt": 0, "power": 0, "divide": 1, "inv": 0, "logdet": 0}  # and in which argument
CLIPS = ("maximum", "minimum")
# What is near zero going into these is near zero, or near 1, coming out
KEEP_ZERO = ("multiply", "negative", "abs", "sqrt", "index", "reshape", "cast", "sum", "mean")


def _constant(arg: Any) -> float | None:
    """A fixed number, or the number that an identity matrix is multiplied by."""
    if type(arg) is Node and arg.varies:
        return None
    value = np.asarray(arg.value if type(arg) is Node else arg)
    return float(value.flat[0]) if value.size == 1 or is_scaled_identity(value) else None


def is_scaled_identity(value: Any) -> bool:
    is_square = isinstance(value, np.ndarray) and value.ndim == 2 and len(value) == value.shape[1] > 1
    return is_square and np.count_nonzero(value) == len(value) and bool((np.diagonal(value) == value[0, 0]).all())


def in_program(program: Program) -> dict[Node, Node]:
    """Each guard, with the value that it guards."""
    guards: dict[Node, Node] = {}

    def look(node: Any, is_guard: Callable[[str, float], bool], depth: int) -> None:
        if type(node) is not Node or not node.active or depth < 0:
            return
        name, passes = node.op.name, node.op.name in KEEP_ZERO
        if name in ("add", "subtract", *CLIPS):
            constants = [_constant(arg) for arg in node.args]
            for kept, c, is_second in zip(node.args, constants[::-1], (False, True), strict=True):
                if c is not None and is_guard(name, c) and not (name == "subtract" and is_second):
                    guards[node] = kept
                    return look(kept, is_guard, depth)
            passes = (name == "subtract" and constants[0] == 1) or (name == "add" and constants == [None, None])
        for parent in find(node.args, Node) if passes else ():
            look(parent, is_guard, depth - 1)
        return None

    def small(name: str, c: float) -> bool:
        if name == "minimum":
            return 0 <= 1 - c <= SMALL
        return 0 < abs(c) <= SMALL or (name == "maximum" and c == 0 and is_direct)

    for node in program.varying:
        name = node.op.name
        if name in SINGULAR_AT_ZERO and not (name == "power" and (_constant(node.args[1]) or 0) >= 1):
            operand = node.args[SINGULAR_AT_ZERO[name]]
            is_direct = type(operand) is Node and operand.op.name in CLIPS  # a ReLU further back is the model's
            look(operand, small, 3)
        elif name in ("exp", "expit"):
            look(node.args[0], lambda name, c: name in CLIPS and abs(c) >= SATURATED, 1)
    return guards


def removed(program: Program) -> Program:
    return program.edited({guard: (OPERATIONS["add"], (kept, 0.0)) for guard, kept in in_program(program).items()})


def clipped(program: Program, values: Values) -> dict[str, int]:
    """How many entries each clip among the guards changes."""
    counts: dict[str, int] = {}
    for guard, kept in in_program(program).items():
        if guard.op.name in CLIPS:
            counts[guard.quote()] = counts.get(guard.quote(), 0) + int(np.sum(values[guard] != values[kept]))
    return counts
