"""Which convention each function follows for one array, told by working out each choice and finding its numbers."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gradparity.comparing.ports.counterparts import Counterparts, are_close, ordered
from gradparity.shared.types import Array
from gradparity.usercode.hosting.recording import Step

Choice: TypeAlias = tuple[str, str]  # what is being chosen, by the name of its quirk if it has one; and the choice
MOST_SOURCES, MOST_AXES, MOST_NUMBERS = 10, 5, 1_000_000
LARGEST_EPSILON = 0.05


@dataclass(frozen=True)
class Difference:
    topic: str
    ours: str
    theirs: str


def differences(parted: list[Step], ours: Counterparts, theirs: Counterparts) -> list[Difference]:
    """For the nearest array before these steps that both functions have, and treat differently."""
    for x in _sources(parted, theirs):
        own, other = _choices(x, ours), _choices(x, theirs)
        topics = [topic for topic in own if topic in other and own[topic].isdisjoint(other[topic])]
        if topics:
            return [Difference(topic, min(own[topic]), min(other[topic])) for topic in topics[:1]]
    return _of_shapes(parted[0], theirs) if parted else []


def _sources(parted: list[Step], theirs: Counterparts) -> list[Array]:
    steps = list(parted)
    for step in steps:  # it grows as we go, the nearest first
        steps += [parent for parent in step.parents if parent not in steps and len(steps) < 8 * MOST_SOURCES]
    usable = [step.value for step in steps if step.varies and 2 < step.value.size <= MOST_NUMBERS]
    return [x for x in usable if x.ndim <= MOST_AXES and theirs.of(x)][:MOST_SOURCES]


def _choices(x: Array, side: Counterparts) -> dict[str, set[str]]:
    found = defaultdict(set)
    for topic, choice in itertools.chain(_activations(x, side), _statistics(x, side)):
        found[topic].add(choice)
    return found


def _activations(x: Array, side: Counterparts) -> Iterator[Choice]:
    exact = x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))
    by_tanh = x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    by_sigmoid = x / (1 + np.exp(-1.702 * x))
    for form, y in [("the exact GELU", exact), ("GELU's tanh form", by_tanh), ("GELU's sigmoid form", by_sigmoid)]:
        if side.of(y):
            yield "GELU", f"uses {form}"
    if x.min() < 0 < x.max():
        for _, y in side.by_size[x.size]:
            slope = y[0] / x.min()
            if 0 < slope < 0.9 and are_close(ordered(np.where(x > 0, x, slope * x)), y, side.tolerance):
                yield "leaky ReLU's default slope", f"gives leaky ReLU a slope of {slope:.3g}"


def _statistics(x: Array, side: Counterparts) -> Iterator[Choice]:
    long = [axis for axis in range(x.ndim) if x.shape[axis] > 1]
    for axes in (each for count in range(len(long)) for each in itertools.combinations(long, count + 1)):
        where = f"{'axis' if len(axes) == 1 else 'axes'} {', '.join(map(str, axes))} of the {x.shape} array"
        mean = x.mean(axes)
        is_centred = np.abs(mean).max() < 1e-5 * np.abs(x).max()  # then its mean is rounding, and matches nothing
        if not is_centred and side.of(mean):
            yield "a mean over other axes", f"takes the mean over {where}"
            yield f"the reduction over {axes}", "takes a mean"
        if not is_centred and side.of(x.sum(axes)):
            yield f"the reduction over {axes}", "takes a sum"
        e = np.exp(x - x.max(axes, keepdims=True))
        softmax = e / e.sum(axes, keepdims=True)
        if side.of(softmax) or side.of(np.log(softmax)):
            yield "softmax", f"takes the softmax over {where}"
        norm = "batch norm's epsilon" if 0 in axes and len(axes) < len(long) else "layer norm's epsilon"
        spreads = [("n", x.var(axes)), ("n - 1", x.var(axes, ddof=1)), ("", np.square(x).mean(axes))]
        for divisor, variance in spreads:
            for epsilon, is_inside in _epsilons(np.asarray(variance), side):
                if divisor:
                    yield "variance", f"divides the variance by {divisor}"
                if epsilon:
                    yield norm, f"adds an epsilon of {epsilon:.3g} {'under' if is_inside else 'outside'} the root"


def _epsilons(variance: Array, side: Counterparts) -> Iterator[tuple[float, bool]]:
    """Each small constant that the side adds to this variance or to its root, and to which. 0 if it has it bare."""
    v = ordered(variance)
    fit = side.tolerance**1.5 if side.tolerance < 1e-5 else side.tolerance / 30
    for _, y in side.by_size[v.size]:
        forms = [(y, v, True), (y**2, v, True), (y[::-1] ** -2, v, True)]
        forms += [(y, np.sqrt(v), False), (1 / y[::-1], np.sqrt(v), False)]
        for ours, bare, is_inside in forms if y[0] > 0 else ():
            added, allowed = ours - bare, fit * bare[-1]
            if np.abs(added).max() <= allowed:
                yield 0.0, is_inside
            elif v.size > 1 and np.ptp(v) > 1e3 * allowed >= 1e3 * np.ptp(added) and 0 < added[0] < LARGEST_EPSILON:
                yield float(added.mean()), is_inside


def _of_shapes(step: Step, theirs: Counterparts) -> list[Difference]:
    if len(step.parents) < 2:
        return []
    a, b = (parent.value for parent in step.parents[:2])
    n = a.size
    if n > 1 and {a.shape, b.shape} == {(n, 1), (n,)} and step.value.shape == (n, n):
        return [Difference("(n, 1) against (n,)", f"broadcasts {a.shape} against {b.shape} to {(n, n)}", "does not")]
    if b.ndim == 2 and a.ndim and a.shape[-1] == b.shape[0] == b.shape[1]:
        for used, turned in [(b, b.T), (b.T, b)]:
            if are_close(ordered(a @ used), ordered(step.value), theirs.tolerance) and theirs.of(a @ turned):
                return [Difference("weight layouts", "multiplies by a square matrix", "by its transpose")]
    return []
