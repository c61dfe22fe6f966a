"""Find points on the branches that no other point takes: beyond a clip, on a hinge's flat side."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from gradparity.checking.guards import in_trace
from gradparity.checking.oracles.exact import TracedOracle
from gradparity.checking.points import Point
from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.kernels import unbroadcast
from gradparity.shared.autodiff.program import Node, Program, Values, arguments
from gradparity.shared.types import Array

MAX_SOUGHT, MAX_TRIES, NEWTON_STEPS = 10, 4, 5
FAR = 3  # times the whole range of an entry's margin


def forks(program: Program) -> list[Node]:
    skipped = in_trace.in_program(program)  # beyond a guard lies overflow, not a mistake
    found = [node for node in program.varying if node.op.fork and node not in skipped]
    return [node for node in found if any(type(arg) is Node and arg.active for arg in node.args)]


def margin(node: Node, values: Values) -> Array:
    """Positive on one side of the fork, and negative on the other."""
    x, *other = arguments(node, values)
    return np.asarray(x - other[0] if other else x, float)


class Coverage:
    """How far each fork's margin has ranged, entry by entry. All the turns of a loop count as one fork."""

    def __init__(self) -> None:
        self.nodes: dict[Hashable, Node] = {}
        self.lowest: dict[Hashable, Array] = {}
        self.highest: dict[Hashable, Array] = {}

    def note(self, program: Program, values: Values) -> None:
        turns = defaultdict(list)
        for node in forks(program):
            self.nodes.setdefault(node.key, node)
            turns[node.key].append(margin(node, values).ravel())
        for key, parts in turns.items():
            low = high = np.concatenate(parts)
            if key in self.lowest and self.lowest[key].shape != low.shape:  # entries cannot be told apart
                low = np.r_[low, self.lowest[key]].min(keepdims=True)
                high = np.r_[high, self.highest[key]].max(keepdims=True)
            elif key in self.lowest:
                low, high = np.fmin(low, self.lowest[key]), np.fmax(high, self.highest[key])
            self.lowest[key], self.highest[key] = low, high

    def _stuck(self, key: Hashable) -> Array:
        """The side that an entry has kept to, if all have, or if it never came near its own threshold. Else 0."""
        low, high = self.lowest[key], self.highest[key]
        side = (high > 0) * 1 - (low < 0)
        if (high > 0).any() != (low < 0).any():
            return np.asarray(side)
        moves = high - low > 1e-9 * np.abs(high)
        return np.asarray(side * (moves & (np.minimum(np.abs(low), np.abs(high)) > FAR * (high - low))))

    def untaken(self) -> list[str]:
        return [node.quote() for key, node in self.nodes.items() if self._stuck(key).any()]

    def points_across(self, oracle: TracedOracle, start: Point) -> Iterator[Point]:
        """Each is sought once the last has been examined, since that may have crossed other forks too."""
        waiting = list(self.nodes)
        tries: Counter[Hashable] = Counter()
        for _ in range(MAX_SOUGHT):
            waiting = [key for key in waiting if self._stuck(key).any() and tries[key] < MAX_TRIES]
            if not waiting:
                return
            key = waiting.pop(0)
            waiting.append(key)
            before = np.count_nonzero(self._stuck(key))
            point = across(oracle, key, self._stuck(key), start, passed_over=tries[key])
            if point is not None:
                yield point
            # That entry's far side may lie outside the domain, and the next one's inside it.
            if np.count_nonzero(self._stuck(key)) >= before:
                tries[key] += 1


def across(oracle: TracedOracle, key: Hashable, sides: Array, start: Point, passed_over: int) -> Point | None:
    """Newton's method on the margin of the stuck entry that is nearest to changing sides, after those passed over."""
    x, entry = start.x, None
    for _ in range(NEWTON_STEPS):
        program, values = oracle.evaluate(x)
        nodes = [node for node in program.varying if node.key == key]
        if not nodes:
            break
        flat = np.concatenate([margin(node, values).ravel() for node in nodes])
        side = sides if sides.shape == flat.shape else np.full(flat.shape, np.sign(sides.sum()))
        if (side * flat < 0).any():
            break
        gaps = np.where(side * flat > 0, side * flat, np.inf)
        if np.isfinite(gaps).sum() <= passed_over:
            return None
        if entry is None or entry >= len(flat):
            entry = int(np.argsort(gaps)[passed_over])
        chosen = np.where(np.arange(len(flat)) == entry, side, 0.0)
        slope = reverse.gradient(program, values, seeds=_seeds(nodes, values, chosen)) * start.scale
        x = oracle.objective.settle(x - 1.37 * gaps[entry] * start.scale * slope / (slope @ slope))
        loss = oracle.objective.loss_inside(x) if np.isfinite(x).all() else np.nan
        if not np.isfinite(loss):
            return None
    else:
        return None
    if x is start.x:
        return None
    return Point("a point on a branch that no other takes", x, loss, np.maximum(np.abs(x), start.scale))


def _seeds(nodes: list[Node], values: Values, weights: Array) -> reverse.Shares:
    """Where the reverse pass starts for the sum of these forks' margins, end to end, times `weights`."""
    seeds, end = [], 0
    for node in nodes:
        each = margin(node, values)
        g = weights[end : end + each.size].reshape(each.shape)
        end += each.size
        for arg, share in zip(node.args, (g, -g), strict=False):
            if g.any() and type(arg) is Node and arg.active:
                seeds.append((arg, unbroadcast(share, values[arg])))
    return seeds
