"""From a faulty statement of the derivative, to the steps of the loss that it differentiates."""

import numpy as np

from gradparity.checking.repair.locating import Suspect
from gradparity.checking.repair.quantities import LOCAL, SAME, SLOPE, VALUE, Quantity, Truths
from gradparity.shared.autodiff.program import Node
from gradparity.shared.types import Array

FEWEST = 8  # entries that can show whether one array is a function of another


def steps_at_fault(suspect: Suspect | None, truths: Truths | None) -> tuple[tuple[int, str], ...]:
    """Each step's position among the trace's varying nodes, and its operation's name."""
    if suspect is None or suspect.remedy is None or truths is None:
        return ()
    remedy, found = suspect.remedy, []
    for seen, quantity, true in zip(suspect.seen, remedy.quantities, remedy.arrays, strict=True):
        true = remedy.factor * true
        if quantity is None or np.abs(seen - true).max(initial=0) <= SAME * np.abs(true).max(initial=0):
            continue
        error = (seen - true).T if remedy.transposed else seen - true
        found += _steps(quantity, seen.T if remedy.transposed else seen, error, truths)
        if quantity.kind not in (LOCAL, VALUE):  # a later turn may only inherit this one's mistake
            break
    return tuple((i, node.op.name) for i, node in enumerate(truths.program.varying) if node in found)


def _steps(quantity: Quantity, seen: Array, error: Array, truths: Truths) -> list[Node]:
    if quantity.kind in (LOCAL, VALUE):
        return [quantity.node]
    shares = truths.shares[quantity.node] if quantity.kind == SLOPE else [quantity]
    alike = [share for share in shares if _is_a_multiple(error, share.array)]
    if len(shares) > 1 and alike:
        return [share.other for share in alike if share.other is not None]
    users = [share.other for share in shares if share.other is not None]
    # The statement may go back through an activation, which can be several steps, and through the step after it too.
    formula = [node for node, (root, _) in truths.local.items() if root is quantity.node and node in truths.adjoints]
    if not formula or not set(users) <= set(formula) or seen.size != formula[-1].value.size:
        return users
    last = formula[-1]
    if _is_a_function_of(quantity.node.value, seen.ravel(), truths.adjoints[last].ravel()):
        return [last]
    return [share.other for share in truths.shares[last] if share.other is not None]


def _is_a_multiple(error: Array, share: Array) -> bool:
    """As when this one share is missing, or has a wrong factor."""
    error, share = np.ravel(error), np.ravel(share)
    if error.size != share.size or not share.any():
        return False
    return bool(np.linalg.norm(error - share * (error @ share) / (share @ share)) <= SAME * np.linalg.norm(error))


def _is_a_function_of(x: Array, given: Array, arriving: Array) -> bool:
    """Whether the given slope is the arriving one times some function of x, so that only the local slope is wrong."""
    counted = np.abs(arriving) > SAME * np.abs(arriving).max()
    if counted.sum() < FEWEST:
        return True
    local = given[counted] / arriving[counted]
    in_order = local[np.argsort(np.ravel(x)[counted])]
    # Sorted by x, a function's neighbouring values are far closer than its values are in general.
    spread = np.abs(local - np.median(local)).mean()
    return bool(np.abs(np.diff(in_order)).mean() <= 0.8 * spread + SAME * np.abs(local).max())
