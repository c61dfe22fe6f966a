"""Where two functions' backward passes first part, when their values do not."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gradparity.comparing.ports.counterparts import Counterparts, are_close, ordered
from gradparity.comparing.ports.gaps import Evaluation, Held, Scales
from gradparity.comparing.ports.sides import FrameworkSide, Side
from gradparity.shared.types import Array
from gradparity.usercode.hosting.expressions import Written
from gradparity.usercode.hosting.recording import Recording, Step, ancestors

MOST_TRIED = 40


@dataclass(frozen=True)
class Cut:
    """An expression that changes no value, and does change the gradient."""

    side: Side
    step: Step
    is_all: bool  # without it, the gradients agree


def cut_in(scales: Scales, held: Held, recordings: dict[Side, Recording], upstreams: list[Array]) -> Cut | None:
    """Take out each such expression in turn, and keep the one that brings the two gradients closest."""
    sample = held.sample
    plain = {side: scales.evaluated(side, sample, upstreams) for side in recordings}
    best, least = None, 0.9 * _distance(*plain.values())
    for side, other in [(scales.port, scales.reference), (scales.reference, scales.port)]:
        for step in _that_change_nothing(recordings[side]) if isinstance(side, FrameworkSide) else ():
            assert isinstance(side, FrameworkSide)
            with suppress(Exception):
                slopes = scales.lineup.cleanly(lambda: side.gradient_without(step.written, sample.values, upstreams))  # noqa: B023
                without = Evaluation(plain[side].outputs, slopes)
                if not any(gap.fails for gap in scales.gaps(sample, plain[other], without)):
                    return Cut(side, step, is_all=True)
                if _distance(plain[other], without) < least:
                    best, least = Cut(side, step, is_all=False), _distance(plain[other], without)
    return best


def _distance(a: Evaluation, b: Evaluation) -> float:
    return float(np.linalg.norm(np.concatenate(a.slopes.arrays, None) - np.concatenate(b.slopes.arrays, None)))


def _that_change_nothing(recording: Recording) -> list[Step]:
    found: dict[Written, Step] = {}
    for step in sorted(recording.steps, key=lambda step: step.adjoint is not None):
        if step.parents and step.written.operation != "=" and np.array_equal(step.value, step.parents[0].value):
            found.setdefault(step.written, step)
    return list(found.values())[:MOST_TRIED]


def first_in_the_backward_pass(own: Recording, other: Counterparts) -> Step | None:
    """The last step to run that has the same value on both sides and another adjoint. Or what reads it."""

    def agrees(step: Step) -> bool | None:
        theirs = [ordered(twin.adjoint) for twin in other.of(step.value) if twin.adjoint is not None]
        if not theirs or (step.is_given and step.adjoint is None):
            return None
        ours = ordered(np.zeros(step.value.shape) if step.adjoint is None else step.adjoint)
        return any(are_close(each, ours, 10 * other.tolerance) for each in theirs)

    verdicts = {step: agrees(step) for step in own.steps if step.varies}
    used = ancestors(own.outputs)
    for step in reversed(own.steps):
        # The sides may share an adjoint out differently among copies. Further back it then agrees again.
        if step in used and verdicts.get(step) is False and not any(map(verdicts.get, ancestors([step]))):
            readers = [each for each in own.steps if step in each.parents and each in used]
            return readers[-1] if readers and step.adjoint is not None else _start_of_the_silence(step)
    return None


def _start_of_the_silence(step: Step) -> Step:
    """Back through the steps that get no adjoint, to the first."""
    while silent := [
        parent for parent in step.parents if parent.adjoint is None and parent.varies and not parent.is_given
    ]:
        step = silent[0]
    return step
