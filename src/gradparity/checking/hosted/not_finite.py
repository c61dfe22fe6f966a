"""Which of the user's expressions first made a NaN or an infinity, and which known trap that is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradparity.backends.frameworks.quirks import QUIRKS, Quirk
from gradparity.checking.report import Cause, Report
from gradparity.shared.types import Array
from gradparity.usercode.hosting.differentiable import Differentiable, Point
from gradparity.usercode.hosting.recording import Recorder, Recording, Step, ancestors

ROOTS = ("sqrt", "norm", "vector_norm", "hypot", "Pow", "pow", "power")
POWERS = ("Pow", "pow", "power", "square")


@dataclass(frozen=True)
class Origin:
    step: Step
    sentence: str
    quirk: Quirk | None

    @property
    def message(self) -> str:
        if self.quirk is None:
            return self.sentence
        return f'{self.sentence} This is the quirk "{self.quirk.name}". {self.quirk.reason} {self.quirk.fix}'


def name_the_origin(report: Report, function: Differentiable, point: Point) -> None:
    """Lead the report with the origin, if the value or the gradient is not finite at this point."""
    try:
        if _is_finite([*function.outputs(point), *function.vjp(point)]):
            return
        recorder = Recorder()
        with recorder.recording(taps=True) as recording:
            function.copied_by(recorder).vjp(point, seen=recorder.finish)
    except Exception:  # the verdict stands without it
        return
    origin = origin_in(recording)
    if origin is not None:
        report.summary = f"{origin.message} {report.summary}"
        if report.verdict == "wrong":
            report.causes.insert(0, Cause("not finite", None, None, origin.message, origin.step.written.place))


def origin_in(recording: Recording) -> Origin | None:
    step = _in_the_values(recording)
    if step is not None:
        sentence = f"{step.written.quote()} is the first to give {_what(step.value)}."
        return Origin(step, sentence, _quirk(step, recording))
    leaking: set[Step] = set()  # from these, a path of shares that are not finite leads to a parameter
    first = None
    for share in reversed(recording.shares):
        step, parent = share.reader.result, share.parent
        is_a_row = not parent.written.operation and not leaking.isdisjoint(parent.parents)  # it has no share of its own
        if step is not None and not _is_finite([share.adjoint]) and (parent.is_given or parent in leaking or is_a_row):
            leaking.add(step)
            first = share if _is_finite([step.adjoint]) else first
    if first is None or first.reader.result is None:
        return None
    step = first.reader.result
    sentence = f"In the backward pass, {step.written.quote()} is the first to give {_what(first.adjoint)}."
    return Origin(step, sentence, _quirk(step, recording))


def _in_the_values(recording: Recording) -> Step | None:
    """Back from an output, through values that are not finite. NaN outranks infinity, which may be a mask's."""
    step, waiting = None, [output for output in recording.outputs if not _is_finite([output.value])]
    while waiting:
        step = max(waiting, key=lambda each: bool(np.isnan(each.value).any()))
        waiting = [parent for parent in step.parents if parent.varies and not _is_finite([parent.value])]
    return step


def _is_finite(arrays: Sequence[Array | None]) -> bool:
    return all(array is None or np.isfinite(array).all() for array in arrays)


def _what(array: Array) -> str:
    return "NaN" if np.isnan(array).any() else "infinity"


def _quirk(step: Step, recording: Recording) -> Quirk | None:
    name = _trap(step, [each for each in recording.steps if step in each.parents], recording)
    return next((quirk for quirk in QUIRKS if quirk.name == name), None)


def _trap(step: Step, readers: list[Step], recording: Recording) -> str:
    """The trap's name, where both the operation and its numbers are that trap's."""
    operation = step.written.operation
    takes_a_zero = any((parent.value == 0).any() for parent in step.parents)
    gives_a_zero = bool((step.value == 0).any())
    if step.adjoint is not None and (step.adjoint == 0).any():
        selections = [each for each in recording.steps if each.written.operation == "where" and each is not step]
        if any(step in ancestors([each]) and each.value.shape == step.value.shape for each in selections):
            return "where around sqrt"
    if operation in POWERS and takes_a_zero and (step.value == 1).any() and not gives_a_zero:
        return "x**0.0 at 0"
    if operation in ROOTS and gives_a_zero:
        is_squared = any(
            each.written.operation in POWERS and np.allclose(each.value, step.value**2) for each in readers
        )
        return "squared norm at 0" if is_squared else "norm at 0"
    if operation in ("std", "reduce_std") and gives_a_zero:
        return "std of a constant"
    if (
        operation == "exp"
        and np.isposinf(step.value).any()
        and any(each.written.operation in ("Add", "log1p") for each in readers)
    ):
        return "log(1 + exp(x)) far out"
    sources = [each.written.operation.lower() for parent in step.parents for each in (parent, *parent.parents)]
    return "log of softmax far out" if operation == "log" and takes_a_zero and "softmax" in sources else ""
