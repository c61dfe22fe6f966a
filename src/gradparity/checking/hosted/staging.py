"""Is there framework code in this call, and whose derivative is to be checked: the user's, or the framework's own?"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from gradparity.backends import bridges
from gradparity.backends.bridges.bridge import EPSILONS, Bridge, Entry
from gradparity.checking.hosted.judges import HandJudge, OwnJudge
from gradparity.checking.report import Report
from gradparity.checking.request import Request
from gradparity.shared import trees
from gradparity.shared.errors import InputError
from gradparity.shared.failures import shown_to_user
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.hand_stage import HandStage
from gradparity.usercode.hosting.host import Host, frameworks_in, reach_of
from gradparity.usercode.hosting.own_stage import OwnStage
from gradparity.usercode.inference import names
from gradparity.usercode.inference.readings import functions_of
from gradparity.usercode.sandbox import Sandbox, sandboxed

BY_THE_FRAMEWORK = ("vjp", "jvp", "hvp")


def check_hosted(
    loss: object, grad: object, args: Sequence[object], kwargs: Mapping[str, object], request: Request
) -> Report | None:
    """None if it is all NumPy."""
    frameworks = frameworks_in(reach_of(loss, grad, args, kwargs))
    if not frameworks:
        return None
    tensors = filter(bridges.bridge_of_tensor, nests.leaves((tuple(args), dict(kwargs))).values())
    if any("complex" in str(nests.precision_of(tensor)) for tensor in tensors):
        raise InputError("Complex numbers are not checked. Pass their real and imaginary parts.")
    bridge, entry = None, None
    for each in map(bridges.bridge_named, frameworks):
        with sandboxed(None):  # which keeps the random state
            loss = shown_to_user("The layer", lambda: each.prepared(loss, args, dict(kwargs)))  # noqa: B023
        if entry is None:
            bridge, entry = each, each.entry(loss)
    with _hosting(frameworks, loss, grad, args, kwargs) as (host, sandbox):
        if bridge and entry and grad is None and (entry.is_custom or not functions_of(loss, None)[1]):
            return OwnJudge(OwnStage(host, sandbox, bridge, entry, args, kwargs), request).report()
        hand = HandStage(host, sandbox, entry.function if entry and entry.is_custom else loss, grad, args, kwargs)
        with hand.opened(wide=False):
            hand.rehearse()
            result = hand.run(hand.values) if not hand.derivatives else None
        if not hand.is_all_numpy:
            return _by_hand_or_own(hand, result, args, kwargs, request)
    return None


@contextmanager
def _hosting(frameworks: Sequence[str], loss: object, *rest: object) -> Iterator[tuple[Host, Sandbox]]:
    roots = [loss, *rest]
    host = Host(frameworks, reach_of(*roots))
    with sandboxed(loss.__self__ if inspect.ismethod(loss) else loss, roots) as sandbox:
        yield host, sandbox


def _by_hand_or_own(
    hand: HandStage, result: object, args: Sequence[object], kwargs: Mapping[str, object], request: Request
) -> Report:
    bridge: Bridge | None = hand.function.kinds[0]
    stated = request.stated
    if hand.derivatives or bridge is None or stated.derivative == "step":
        return HandJudge(hand, request).report()
    if stated.derivative not in BY_THE_FRAMEWORK and _may_hold_a_gradient(result, hand.values):
        report = HandJudge(hand, request).report()
        labels = names.returned(hand.function.written).values()
        is_named = any(names.differentiated(label) for label in [*labels, *map(str, trees.items(result))])
        if report.ok or stated.derivative or is_named:
            return report
        raise InputError(
            f"The code can be read in more than one way, and the verdict depends on which. If {hand.function.__name__} "
            "returns a loss and your gradient of it, pass derivative='gradient'. If all that it returns are outputs, "
            "pass derivative='vjp'."
        )
    entry = Entry(hand.function.written, hand.function.__name__)
    return OwnJudge(OwnStage(hand.host, hand.outer, bridge, entry, args, kwargs), request).report()


def _may_hold_a_gradient(result: object, values: Mapping[str, object]) -> bool:
    """One part of it is a number, and another has an array that is shaped like an argument, or like all of them."""
    parts = list(trees.items(result).values())
    leaves = nests.leaves(dict(values)).values()
    given = [np.shape(leaf) for leaf in leaves if isinstance(leaf, float) or nests.precision_of(leaf) in EPSILONS]
    given.append((sum(int(np.prod(shape)) for shape in given),))
    for value in (part for part in parts if trees.is_array(part) and np.size(part) == 1):
        rest = [leaf for part in parts if part is not value for leaf in nests.leaves(part).values()]
        if any(trees.is_array(leaf) and trees.same_shape(np.shape(leaf), shape) for leaf in rest for shape in given):
            return True
    return False
