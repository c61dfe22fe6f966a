"""`gp.check` and `gp.assert_gradient`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gradparity.backends import bridges
from gradparity.checking.oracles import witnesses
from gradparity.checking.report import Report
from gradparity.checking.request import Request
from gradparity.shared.errors import InputError, real_number, whole_number
from gradparity.usercode import progress
from gradparity.usercode.inference.readings import staged
from gradparity.usercode.inference.stated import Stated


def check(
    loss: object,
    grad: object = None,
    /,
    *args: object,
    wrt: str | Sequence[str] | None = None,
    derivative: str | None = None,
    domain: Mapping[str, object] | None = None,
    fix: bool | float = True,
    backends: str | Iterable[str] | None = None,
    seed: int = 0,
    **kwargs: object,
) -> Report:
    """Is `grad` the derivative of `loss`? If not, what is the mistake?

    `args` and `kwargs` are the arguments as the loss takes them. `grad` is a function, a list with one for
    each parameter, or None if `loss` returns both or is an object with forward and backward.

    Either may be written in torch, JAX or TensorFlow. With no `grad`, the framework's own derivative is checked,
    custom rules included; `loss` may then be a custom op, a torch module or a Keras layer.

    `wrt` names the parameters. `derivative` is gradient, elementwise, jacobian, vjp, jvp, hessian, hvp or step.
    Either is needed only where the code leaves a doubt, and an InputError then asks for it. `domain` maps a
    parameter to "positive", "probability", "simplex", "symmetric", "sphere" or (low, high).
    `backends` ("all", or names) also asks those frameworks.

    A wrong report has the faulty line, and a fix if one is found. `fix=False` seeks none, and a number is the
    seconds that the search may take. A check that runs for several seconds says on standard error what it is doing.
    """
    __tracebackhide__ = True
    stated, frameworks = Stated.of(wrt, derivative, domain), witnesses.requested(backends)
    whole_number("seed", seed)
    seconds = None if isinstance(fix, bool) else real_number("fix", fix, positive=True)
    request = Request(stated, seed, seconds, edits=fix is not False, frameworks=frameworks)
    try:
        with progress.reported():
            if bridges.any_is_imported():  # else no code can be written in a framework
                from gradparity.checking.hosted.staging import check_hosted

                report = check_hosted(loss, grad, args, kwargs, request)
                if report is not None:
                    return report
            with staged(loss, grad, args, kwargs) as scene:
                return request.answered(scene).report
    except InputError as error:
        raise error.with_traceback(None) from None  # our own frames would bury the user's line


def assert_gradient(loss: object, grad: object = None, /, *args: object, **kwargs: Any) -> Report:
    """`check`, raising AssertionError with the report unless the gradient is correct or approximate."""
    __tracebackhide__ = True
    report = check(loss, grad, *args, **kwargs)
    if not report.ok:
        raise AssertionError(str(report))
    return report
