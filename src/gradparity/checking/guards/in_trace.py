"""Numerical guards in a trace, such as the 1e-7 in log(p + 1e-7). The textbook gradient is exact without them.

A guard is a small constant that keeps the argument of a log, a root, a division or an inverse away from zero, or a
bound that keeps an exp from overflowing. The same number used as a coefficient is part of the model.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from gradparity.shared.autodiff.operations import Operation
from gradparity.shared.autodiff.operations.arithmetic import ADD, POWER, SUBTRACT
from gradparity.shared.autodiff.program import Node, Program, Values, find

SMALL = 1e-2
SATURATED = 15  # clipping beyond this before an exp is there to stop overflow


def _constant(arg: object) -> float | None:
    """A fixed number, or the number that an identity matrix is multiplied by."""
    if type(arg) is Node and arg.varies:
        return None
    value = np.asarray(arg.value if type(arg) is Node else arg)
    return float(value.flat[0]) if value.size == 1 or is_scaled_identity(value) else None


def is_scaled_identity(value: object) -> bool:
    if not isinstance(value, np.ndarray) or value.ndim != 2 or not len(value) == value.shape[1] > 1:
        return False
    return bool(np.count_nonzero(value) == len(value) and (np.diagonal(value) == value[0, 0]).all())


def in_program(program: Program) -> dict[Node, Node]:
    """Each guard, with the value that it guards."""
    guards: dict[Node, Node] = {}

    def look(node: object, is_guard: Callable[[Operation, float], bool], depth: int) -> None:
        """Search this many operations back from a node, through those that keep a small number small."""
        if type(node) is not Node or not node.active or depth < 0:
            return
        op, passes = node.op, node.op.keeps_zero
        if op.signs or op.bound:
            x, y = node.args
            first, second = _constant(x), _constant(y)
            for kept, c in ((x, second), (y, None if op is SUBTRACT else first)):
                if c is not None and is_guard(op, c):
                    guards[node] = kept
                    look(kept, is_guard, depth)
                    return
            passes = (op is SUBTRACT and first == 1) or (op is ADD and first is None and second is None)
        if passes:
            for parent in find(node.args, Node):
                look(parent, is_guard, depth - 1)

    for node in program.varying:
        op = node.op
        if op is POWER and (_constant(node.args[1]) or 0) >= 1:
            continue
        if op.singular is not None:
            operand = node.args[op.singular]
            is_clipped = type(operand) is Node and bool(operand.op.bound)  # a ReLU further back is the model's
            look(operand, partial(_keeps_from_zero, may_be_zero=is_clipped), 3)
        elif op.overflows:
            look(node.args[0], _stops_overflow, 1)
    return guards


def _keeps_from_zero(op: Operation, c: float, may_be_zero: bool) -> bool:
    if op.bound == "upper":  # of p, for the sake of 1 - p
        return 0 <= 1 - c <= SMALL
    return 0 < abs(c) <= SMALL or (op.bound == "lower" and c == 0 and may_be_zero)


def _stops_overflow(op: Operation, c: float) -> bool:
    return bool(op.bound) and abs(c) >= SATURATED


def removed(program: Program) -> Program:
    return program.edited({guard: (ADD, (kept, 0.0)) for guard, kept in in_program(program).items()})


def clipped(program: Program, values: Values) -> dict[str, int]:
    """How many entries each clip among the guards changes."""
    counts: dict[str, int] = {}
    for guard, kept in in_program(program).items():
        if guard.op.bound:
            counts[guard.quote()] = counts.get(guard.quote(), 0) + int(np.sum(values[guard] != values[kept]))
    return counts
