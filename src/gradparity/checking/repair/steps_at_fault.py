"""From a faulty statement of the derivative, to the steps of the loss that it differentiates."""

from collections.abc import Iterable

import numpy as np

from gradparity.checking.repair.locating import Suspect
from gradparity.checking.repair.quantities import LOCAL, SAME, SHARE, VALUE, Quantity, Truths, is_the_same, ratio
from gradparity.shared.autodiff.program import Node, ancestors
from gradparity.shared.types import Array

FEWEST = 8  # entries that can show whether one array is a function of another


def steps_at_fault(suspect: Suspect | None, others: Iterable[Suspect]) -> tuple[tuple[int, str], ...]:
    """Each step's position among the trace's varying nodes, and its operation's name."""
    if suspect is None or suspect.remedy is None or suspect.truths is None:
        return ()
    remedy, truths, found = suspect.remedy, suspect.truths, set[Node]()
    feeding = [other for other in others if suspect.spot in other.feeds]
    for time, seen, quantity, true in zip(suspect.times, suspect.seen, remedy.quantities, remedy.arrays, strict=True):
        if quantity is None or is_the_same(seen, remedy.factor * true):
            continue
        if quantity.kind == VALUE:
            found.add(quantity.node)
        elif quantity.kind == LOCAL:
            found |= ancestors([quantity.node]) & _formula(quantity.other, truths)
        else:
            held = [each for other in feeding for t, each in zip(other.times, other.seen, strict=False) if t < time]
            given = (seen.T if remedy.transposed else seen) / remedy.factor
            found |= _covered(quantity, given, held + [each / remedy.factor for each in held], truths)
            break  # a later turn may only inherit this one's mistake
    return tuple((i, node.op.name) for i, node in enumerate(truths.program.varying) if node in found)


def _covered(quantity: Quantity, given: Array, held: list[Array], truths: Truths) -> set[Node]:
    """One statement may go back through many steps: all from the last slope that the code `held` rightly."""
    error = np.ravel(given) - np.ravel(quantity.array)
    shares = [quantity] if quantity.kind == SHARE else truths.shares[quantity.node]
    shares = [share for share in shares if ratio(error, share.array) is not None] or shares
    covered, waiting = set[Node](), [share.other for share in shares]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in covered:
            covered.add(node)
            if not any(is_the_same(each, truths.adjoints[node]) for each in held):
                waiting += [share.other for share in truths.shares[node]]
    # Among them may be an activation. A constant factor could come from anywhere, but a function of its input cannot.
    entrywise = covered & _formula(quantity.node, truths)
    formula = [node for node in truths.program.varying if node in entrywise]
    if formula and given.size == formula[-1].value.size and ratio(error, quantity.array) is None:
        is_the_only_way = all(share.other in formula for share in truths.shares[quantity.node])
        if is_the_only_way and _is_a_function_of(quantity.node.value, given, truths.adjoints[formula[-1]]):
            return set(formula)
    return covered


def _formula(root: Node | None, truths: Truths) -> set[Node]:
    """The steps that work on `root` entry by entry."""
    return {node for node, (start, _) in truths.local.items() if start is root}


def _is_a_function_of(x: Array, given: Array, arriving: Array) -> bool:
    """Whether the given slope is the arriving one times some function of x, so that only the local slope is wrong."""
    given, arriving = np.ravel(given), np.ravel(arriving)
    counted = np.abs(arriving) > SAME * np.abs(arriving).max()
    if counted.sum() < FEWEST:
        return False
    local = given[counted] / arriving[counted]
    in_order = local[np.argsort(np.ravel(x)[counted])]
    # Sorted by x, a function's neighbouring values are far closer than its values are in general.
    spread = np.abs(local - np.median(local)).mean()
    return bool(np.abs(np.diff(in_order)).mean() <= 0.8 * spread + SAME * np.abs(local).max())
