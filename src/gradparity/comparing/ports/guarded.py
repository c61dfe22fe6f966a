"""A tiny constant that keeps a logarithm or a division from zero is no difference between two functions."""

from contextlib import suppress
from functools import partial

import numpy as np

from gradparity.comparing.ports.gaps import Evaluation, Held, Scales
from gradparity.usercode.hosting.expressions import Written
from gradparity.usercode.hosting.recording import Step

TINY = 1.5e-9  # a larger constant, such as a norm's epsilon or Keras's clip, is part of the model
GUARDING = {"Add", "clip", "clamp", "clamp_min", "clip_by_value", "maximum"}


def excusing_guard(scales: Scales, held: Held) -> Written | None:
    """One without which the values agree at this point of ours."""
    if scales.is_narrow or not held.failures("value"):
        return None
    values, sides = held.sample.values, (scales.reference, scales.port)
    for side, other in zip(sides, held.pair[::-1], strict=True):
        with suppress(Exception):  # the code cannot be watched, or fails without the guard
            steps = scales.lineup.cleanly(partial(side.recorded, values)).steps
            for written in dict.fromkeys(step.written for step in steps if _is_a_guard(step)):
                bare = Evaluation(scales.lineup.cleanly(partial(side.outputs_without, written, values)))
                if not any(gap.fails for gap in scales.gaps(held.sample, Evaluation(other.outputs), bare)):
                    return written
    return None


def _is_a_guard(step: Step) -> bool:
    if step.written.operation not in GUARDING or not step.parents or step.parents[0].value.shape != step.value.shape:
        return False
    return bool(0 < np.abs(step.value - step.parents[0].value).max() <= TINY)
