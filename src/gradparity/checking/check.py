"""`gp.check` and `gp.assert_gradient`."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gradparity.checking import points, verdict, witnesses
from gradparity.checking.intake.passes import Code
from gradparity.checking.intake.state import Snapshot, borrowed
from gradparity.checking.intake.subject import Subject
from gradparity.checking.report import Report
from gradparity.shared.errors import InputError, whole_number
from gradparity.shared.tracing.copying import Copier


def names_in(wrt: str | Sequence[str] | None) -> list[str]:
    names = [wrt] if isinstance(wrt, str) or not isinstance(wrt, Iterable | None) else list(wrt or ())
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"wrt takes the names of parameters, as in wrt=('w', 'b'); got {wrt!r}.")
    return names


def check(
    loss: Any,
    grad: Any = None,
    /,
    *args: Any,
    wrt: str | Sequence[str] | None = None,
    backends: str | Iterable[str] | None = None,
    seed: int = 0,
    **kwargs: Any,
) -> Report:
    """Is `grad` the gradient of `loss`? If not, what is the mistake?

    `args` and `kwargs` are the arguments as the loss takes them. `grad` is a function, a list with one for
    each parameter, or None if `loss` returns both or is an object with forward and backward. `wrt` names the
    parameters where shapes leave doubt. `backends` ("all", or names) also asks those frameworks.
    """
    __tracebackhide__ = True
    names, frameworks = names_in(wrt), witnesses.requested(backends)
    whole_number("seed", seed)

    def subject(snapshot: Snapshot, gradient_first: bool = False) -> Subject:
        return Subject(Code(loss, grad, args, kwargs, names, snapshot, seed, gradient_first), names)

    def rebuild(original: Subject, gradient_first: bool, copier: Copier) -> Subject:
        original.code.snapshot.restore()
        loss, grad, args, kwargs = copier.copy(original.code.functions)
        code = Code(
            loss, grad, list(args.values()), kwargs, names, Snapshot(loss, grad, args, kwargs), seed, gradient_first
        )
        return Subject(code, [place.name for place in original.places])

    def judge(subject: Subject, gradient_first: bool = False) -> verdict.Judgement:
        rng = np.random.default_rng(seed)
        return verdict.judge(
            subject, partial(points.choose, subject, rng), partial(rebuild, subject, gradient_first), rng
        )

    try:
        with borrowed(loss, grad, args, kwargs) as snapshot:
            first = subject(snapshot)
            judgement = judge(first)
            causes = judgement.report.causes
            # Two plain numbers can come in either order. But (sin, -cos) is a sign error, not (gradient, loss).
            if first.code.order_in_doubt and judgement.report.verdict == "wrong" and causes[0].kind != "factor":
                snapshot.restore()
                swapped = judge(subject(snapshot, True), True)
                if swapped.report.ok:
                    judgement = swapped
                    swapped.report.notes.append(
                        "The function was read as returning the gradient first and the loss last."
                    )
            if judgement.examination is not None:
                witnesses.consult(frameworks, judgement.examination, judgement.shown, judgement.report)
    except InputError as error:
        raise error.with_traceback(None) from None  # our own frames would bury the user's line
    return judgement.report


def assert_gradient(loss: Any, grad: Any = None, /, *args: Any, **kwargs: Any) -> Report:
    """`check`, raising AssertionError with the report unless the gradient is correct or approximate."""
    __tracebackhide__ = True
    report = check(loss, grad, *args, **kwargs)
    if not report.ok:
        raise AssertionError(str(report))
    return report
