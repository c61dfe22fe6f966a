"""Find points on the branches that no other point takes: beyond a clip, on a hinge's flat side."""

from collections import defaultdict
from typing import Any

import numpy as np

from gradparity.checking import guards
from gradparity.checking.points import Point
from gradparity.checking.traced import TracedOracle
from gradparity.shared.tracing import reverse
from gradparity.shared.tracing.kernels import unbroadcast
from gradparity.shared.tracing.program import Node, Program, Values, arguments

FORKS = {"abs", "sign", "maximum", "minimum", "less", "less_equal", "greater", "greater_equal"}
MAX_SOUGHT, NEWTON_STEPS = 6, 5


def forks(program: Program) -> list[Node]:
    skipped = guards.in_program(program)  # beyond a guard lies overflow, not a mistake
    return [
        node
        for node in program.varying
        if node.op.name in FORKS and node not in skipped and any(type(a) is Node and a.active for a in node.args)
    ]


def margin(node: Node, values: Values) -> Any:
    """Positive on one side of the fork, and negative on the other."""
    x, *other = arguments(node, values)
    return np.asarray(x - other[0] if other else x, float)


class Coverage:
    """Which sides of each fork have been seen. All the turns of a loop count as one fork."""

    def __init__(self) -> None:
        self.sides: dict[Any, set[int]] = defaultdict(set)
        self.nodes: dict[Any, Node] = {}

    def note(self, program: Program, values: Values) -> None:
        for node in forks(program):
            gap = margin(node, values)
            self.nodes.setdefault(node.key, node)
            self.sides[node.key] |= {side for side in (1, -1) if (side * gap > 0).any()}

    def one_sided(self) -> list[Any]:
        return [key for key, sides in self.sides.items() if len(sides) == 1]


def across(oracle: TracedOracle, key: Any, side: int, start: Point) -> Point | None:
    """Newton's method on the margin of the entry that is nearest to changing sides."""
    x = start.x
    for _ in range(NEWTON_STEPS):
        program, values = oracle.evaluate(x)
        gaps = {node: side * margin(node, values) for node in program.varying if node.key == key}
        if not gaps or min(gap.min() for gap in gaps.values()) < 0:
            break
        gaps = {node: np.where(gap > 0, gap, np.inf) for node, gap in gaps.items()}
        node = min(gaps, key=lambda node: gaps[node].min())
        chosen = np.zeros(gaps[node].shape)
        chosen.flat[gaps[node].argmin()] = side
        pairs = zip(node.args, (chosen, -chosen), strict=False)
        seeds = [(arg, unbroadcast(g, values[arg])) for arg, g in pairs if type(arg) is Node and arg.active]
        slope = reverse.gradient(program, values, seeds=seeds) * start.scale
        x = oracle.objective.representable(x - 1.37 * gaps[node].min() * start.scale * slope / (slope @ slope))
        if not (np.isfinite(x).all() and np.isfinite(loss := oracle.objective.loss(x))):
            return None
    else:
        return None
    if x is start.x:
        return None
    return Point("a point on a branch that no other takes", x, loss, np.maximum(np.abs(x), start.scale))
