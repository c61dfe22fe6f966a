"""What to differentiate a framework's function by. All that is left out is named."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from gradparity.backends.bridges.bridge import EPSILONS
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.failures import shown_to_user
from gradparity.shared.text import listed
from gradparity.usercode.hosting.differentiable import Differentiable
from gradparity.usercode.hosting.own_stage import OwnStage
from gradparity.usercode.inference import names


@dataclass
class Choice:
    function: Differentiable
    missing: list[str] = field(default_factory=list)  # the function has a slope in these, and their gradient is None
    doubtful: list[str] = field(default_factory=list)  # those of the missing that may be data
    notes: list[str] = field(default_factory=list)

    def without(self, left_out: list[str], why: str) -> "Choice":
        if not left_out:
            return self
        function = replace(self.function, varying=[name for name in self.function.varying if name not in left_out])
        missing = [name for name in self.missing if name not in left_out]
        return Choice(function, missing, [], [*self.notes, f"Not checked, {why}: {listed(left_out, 12)}."])


def within(name: str, group: str) -> bool:
    return name == group or name.startswith((f"{group}.", f"{group}["))


def chosen(stage: OwnStage, wrt: tuple[str, ...]) -> tuple[Choice, set[str]]:
    """The arrays to differentiate by, and those of them that the user surely means."""
    function, bridge, start = stage.function, stage.bridge, stage.values
    inputs = function.inputs
    real = [name for name in inputs if np.asarray(start[name]).dtype.kind == "f" and np.size(start[name])]
    left: dict[str, list[str]] = defaultdict(list)
    if wrt:
        varying = [name for group in wrt for name in named(group, real, list(function.arguments))]
        sure = set(varying)
    else:
        given = [name for name in real if inputs[name].path is not None and inputs[name].precision in EPSILONS]
        left["as it is not finite"] = [name for name in given if not np.isfinite(start[name]).all()]
        given = [name for name in given if np.isfinite(start[name]).all()]
        marked = [
            n for n in given if bridge.is_tensor(inputs[n].original) and bridge.wants_gradient(inputs[n].original)
        ]
        weights = [n for n in real if inputs[n].path is None and bridge.wants_gradient(inputs[n].original)]
        inner = [n for n in real if isinstance(start[n], float) and len(inputs[n].path or ()) > 1 and not marked]
        varying = [name for name in real if name in (*(marked or given), *inner, *weights)]
        varying = varying or [name for name in real if isinstance(start[name], float)]
        # A weight that the code finds elsewhere may be a teacher's, which is meant to get no gradient.
        sure = {*marked, *(name for name in weights if name in stage.own_weights or stage.seen.custom)}
        sure |= {name for name in varying if names.PARAMETER.fullmatch(name)}
    if not varying:
        raise InputError(
            f"{stage.entry.name} is given no real numbers and has no weights, so there is nothing to check."
        )
    left["and held fixed"] = [n for n in real if n not in (*varying, *left["as it is not finite"])]
    as_tensors = {
        name: replace(inputs[name], precision=stage.precision) for name in varying if not inputs[name].precision
    }
    left["as its layer holds it fixed"] = [f"{n}[{inputs[n].frozen}]" for n in varying if inputs[n].frozen is not None]
    notes = [f"Not checked, {why}: {listed(which, 12)}." for why, which in left.items() if which]
    function = replace(function, inputs={**inputs, **as_tensors}, varying=list(dict.fromkeys(varying)))
    return Choice(function, notes=notes), sure


def named(group: str, real: list[str], arguments: list[str]) -> list[str]:
    """`group` is an array's name, or that of a container or a layer that holds some."""
    found = [name for name in real if within(name, group)]
    found = found or [name for name in real if within(name.partition(".")[2], group)]
    if not found and group in arguments:
        raise InputError(f"{group} holds no real numbers, so it has no gradient. Give it a floating-point type.")
    return found or [one_of("parameter in wrt:", group, real)]


def with_gradients(stage: OwnStage, choice: Choice, sure: set[str]) -> Choice:
    """Take one backward pass, and deal with the arrays that it gives no gradient for."""
    choice = _differentiable(stage, choice, sure)
    function = choice.function
    grads = shown_to_user("The backward pass", lambda: function.vjp(stage.values))
    without = [name for name, grad in zip(function.varying, grads, strict=True) if grad is None]
    without += shown_to_user("The backward pass", lambda: function.declined(stage.values))
    stage.sandbox.reset()
    choice.missing = [name for name in without if _has_a_slope(stage, function, name)]
    open_ = [name for name in without if name not in sure]
    unused = [name for name in open_ if name not in choice.missing]
    data = [n for n in open_ if n in choice.missing and names.TARGET.fullmatch(n)]
    if len(unused) + len(data) < len(function.varying):
        choice = choice.without(unused, "as the function has no slope in it")
        choice = choice.without(data, "as it gets no gradient and was taken for data")
    choice.doubtful = [name for name in choice.missing if name not in sure]
    return choice


def _differentiable(stage: OwnStage, choice: Choice, sure: set[str]) -> Choice:
    """A framework's own operations refuse some arguments a gradient, such as the class weights of a loss."""
    function = choice.function

    def works(varying: list[str]) -> bool:
        try:
            replace(function, varying=varying).vjp(stage.values)
        except Exception:
            return False
        return True

    if stage.seen.custom or works(list(function.varying)):
        return choice
    refused = [name for name in function.varying if name not in sure and not works([name])]
    is_all = len(refused) == len(function.varying)
    return choice if is_all else choice.without(refused, f"as {stage.bridge.title} cannot differentiate by it")


def _has_a_slope(stage: OwnStage, function: Differentiable, name: str) -> bool:
    """Two small moves, from beside the user's point, so that neither a zero factor nor a jump misleads."""
    rng, step = np.random.default_rng(0), max(1e-3, 4 * EPSILONS[stage.working_precision])
    moves = {each: step * rng.uniform(1, 2, np.shape(stage.values[each])) for each in function.varying}
    results = []
    for times in (1, 2):
        point = dict(stage.values)
        for each, move in moves.items():
            point[each] = point[each] + (np.abs(point[each]) + 0.1) * move * (times if each == name else 1)
        try:
            stage.sandbox.rewind()
            results.append(np.concatenate(function.outputs(point), None))
        except Exception:  # it is outside the domain there, so the function does read it
            return True
        finally:
            stage.sandbox.reset()
    return not np.array_equal(results[0], results[1], equal_nan=True)
