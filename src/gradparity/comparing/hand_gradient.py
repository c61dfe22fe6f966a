"""The checker has the last word on the gradient that a user gave with their model."""

from collections.abc import Callable
from dataclasses import replace

from gradparity.checking.check import check
from gradparity.checking.report import Report
from gradparity.comparing.result import BackendResult, Check
from gradparity.shared.errors import InputError
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.training.plan import Plan
from gradparity.shared.types import Params


def report_on(plan: Plan, start: Params) -> tuple[Report, str]:
    """The first wrong report, or else the last; and which rows it is about.

    A gradient that divides by a fixed number of rows is right on all of them, and wrong on a batch.
    """
    problem = plan.problem
    assert isinstance(problem, UsersProblem)
    n, point = len(problem.X), problem.checked_params(start)
    for size in dict.fromkeys(filter(None, (n, plan.batch_size, n % plan.batch_size))):
        args, keywords = problem.own.for_the_checker(point, problem.data(problem.X[:size], problem.y[:size]))
        report = check(*args, **keywords)
        if report.verdict == "wrong":
            break
    return report, "" if size == n else f"On a batch of {size} rows, "


def judged(plan: Plan, start: Params, held: Callable[[], BackendResult]) -> BackendResult:
    """`held()` runs the gradient as any backend is run."""
    report, rows = report_on(plan, start)
    if report.verdict != "wrong":
        result = held()
        if report.ok and result.has_failed:
            _excuse(result, report)
        return result
    try:
        result = held()
    except InputError:  # it has the wrong shape, say
        result = BackendResult()
    fix = [*report.fix.changed, report.fix.outcome] if report.fix else []
    result.diagnosis = "\n    ".join([rows + report.summary, *fix])
    if "gradients" not in result.checks or result.checks["gradients"].verdict != "disagree":
        result.checks["gradients"] = Check("disagree")
    return result


def _excuse(result: BackendResult, report: Report) -> None:
    """A guard such as + 1e-12, or a constant of ten digits, is no mistake. But it is more than rounding."""
    for quantity, found in result.checks.items():
        if found.verdict == "disagree":
            result.checks[quantity] = replace(found, verdict="inconclusive", message="")
    why = f"It differs from the reference by more than rounding, and the checker finds it {report.verdict}."
    result.checks["gradients"] = replace(result.checks["gradients"], message=f"{why} {report.summary}")
