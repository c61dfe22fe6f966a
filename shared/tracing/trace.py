"""Run a function once on stand-ins, and keep what it did as a Program."""

import sys
from collections.abc import Callable, Mapping

import numpy as np

from gradparity.shared.autodiff.program import Node, Program, ancestors
from gradparity.shared.tracing import naming
from gradparity.shared.tracing.following import followed
from gradparity.shared.tracing.shaping import ATTRIBUTES
from gradparity.shared.tracing.stand_ins import StandIns
from gradparity.shared.tracing.tape import Tape, UntraceableError
from gradparity.shared.tracing.traced import Traced
from gradparity.shared.types import Function, Tensor


def trace(
    run: Callable[[Function], Tensor],
    params: Mapping[str, Tensor],
    made_from: Mapping[str, tuple[Tensor, Function]] | None = None,
    room: int | None = None,
) -> Program:
    """Record `run(copy)`, which must use `copy` on its function and arguments and return the loss.

    `params` holds the very objects to differentiate by: wherever `copy` meets one, it is a parameter.
    Where the code holds a value that is `made_from` a parameter, that gives the value and how it is made.
    `room` is the most bytes that the recorded values may take.
    """
    tape = Tape(sys._getframe(), followed(), ATTRIBUTES, room)
    copier = StandIns(tape)
    inputs = []
    for name, w in params.items():
        inputs.append(tape.input(w.copy() if isinstance(w, np.ndarray) else np.float64(w), name, parameter=True))
        copier.copies[id(w)] = Traced(tape, inputs[-1], isinstance(w, np.matrix))
    try:
        for name, (value, make) in (made_from or {}).items():
            copier.copies[id(value)] = make(copier.copies[id(params[name])])
        result = run(copier.copy)
        if tape.branches and not (type(result) is Traced and result.node.varies):  # a flat branch: return 0.0
            result = np.sum(Traced(tape, inputs[0])) * 0 + result
    except Exception as error:  # the function works on real arrays, so this is the tracer's limit
        reason = tape.refusal or naming.failure(error, tape.raised.get(error))
        raise UntraceableError(reason) from error
    finally:
        tape.root = None
    if tape.refusal or type(result) is not Traced or not result.node.varies:
        raise UntraceableError(tape.refusal or "no path leads from the parameters to the result")
    if tape.nan_reason and np.isnan(result.node.value).any():
        raise UntraceableError(tape.nan_reason)
    return _program(tape, inputs, result.node)


def _program(tape: Tape, inputs: list[Node], output: Node) -> Program:
    """The part of the tape that the output depends on, or that Python looked at."""
    revealed = [branch for branch in tape.branches if branch.value is None]
    used = ancestors([output, *inputs, *tape.conditions, *revealed])
    for node, reason in tape.unruled.items():
        if node in used:
            raise UntraceableError(reason)
    branches = [branch for branch in tape.branches if branch in used]
    nodes = [node for node in tape.nodes if node in used]
    only_read = ancestors(list(tape.read)) - used
    aside = [node for node in tape.nodes if node in only_read]
    return Program(nodes, inputs, output, branches, tape.conditions, tape.fixed, list(tape.read), aside)
