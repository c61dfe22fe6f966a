"""Prove a contender's results equal to the reference's before any of its times count."""

from functools import cached_property
from typing import Any

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.backends.trainers.users_numpy import by_its_trace
from gradparity.benchmarks.cases.workloads import YOURS, Contender, Workload
from gradparity.benchmarks.harness.derivative_job import on_its_rows
from gradparity.benchmarks.harness.derivative_truth import Truth
from gradparity.benchmarks.harness.process import Process, RowError
from gradparity.comparing import hand_gradient
from gradparity.comparing.judge import gravest, judge_blocks
from gradparity.comparing.reference import Reference
from gradparity.comparing.result import Check
from gradparity.shared.models import tolerances
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.optimizers import SGD
from gradparity.shared.training.plan import Plan
from gradparity.shared.types import Function
from gradparity.usercode.inference.scripts import Where

STEPS = 5  # held to the comparison's own tolerances; the whole fit is then held to a coarser one


class _Remote:
    """The worker's job, called as if it were here."""

    def __init__(self, process: Process) -> None:
        self.process = process

    def __getattr__(self, method: str) -> Function:
        return lambda *args, **kwargs: self.process.call("ask", method, args, kwargs)


def _require(checks: list[Check]) -> None:
    found = gravest(checks)
    if found.verdict != "agree":
        raise RowError("wrong" if found.verdict == "disagree" else "unverified", found.message or "The run is chaotic.")


def _require_a_right_hand_gradient(plan: Plan) -> None:
    report, rows = hand_gradient.report_on(plan, plan.problem.checked_params(None))
    if not report.ok:
        raise RowError("wrong" if report.verdict == "wrong" else "unverified", rows + report.summary)


class TrainingValidator:
    def __init__(self, workload: Workload, problem: Problem, where: Where | None = None) -> None:
        """A problem from a Python file goes to the workers as `where` it is."""
        optimizer, self.dtype = workload.optimizer(problem), workload.dtype
        self.material = (where or problem, optimizer)
        self.plan = Plan(problem, optimizer, workload.steps, workload.batch_size)
        self.traced, self.start = self.plan.of(by_its_trace(problem)), problem.checked_params(None, self.dtype)
        with np.errstate(all="ignore"):
            self.reference = Reference(self.traced.cut(STEPS), self.start, self.dtype)
            self.final = problem.by_name(self._whole_fit())
        largest = max(abs(w).max() for w in self.final.values())
        self.allowed = dict.fromkeys(self.final, tolerances.coarsest(self.dtype) * largest)

    def _whole_fit(self) -> object:
        plan = self.traced
        return NumpyTrainer(plan.problem, self.dtype).fit(plan.optimizer, plan.steps, None, plan.batch_size).params

    @cached_property
    def _whole_reference(self) -> Reference:
        return Reference(self.traced, self.start, self.dtype)

    def validate(self, contender: Contender, process: Process) -> None:
        if contender == YOURS:
            return _require_a_right_hand_gradient(self.plan)
        remote: Any = _Remote(process)
        with np.errstate(all="ignore"):
            if contender.peer:  # a script has only its loop
                checks = [self.reference.check_params(self.reference.fit(remote).params)]
            else:
                gradients = self.reference.check_gradients(remote)
                checks = [*gradients.values(), *self.reference.check_run(remote).checks.values()]
            final = self.plan.problem.by_name(remote.whole_fit())
            whole = judge_blocks("", final, self.final, self.allowed)
            if whole.verdict == "disagree" and not self.plan.problem.is_convex:  # the long run may be chaotic
                whole = self._whole_reference.check_params(final)
            _require([*checks, whole])


class DerivativeValidator:
    def __init__(self, workload: Workload, problem: Problem, where: Where) -> None:
        assert workload.derivative is not None
        self.problem = on_its_rows(problem, workload)
        with np.errstate(all="ignore"):
            self.truth = Truth(self.problem, workload.derivative, workload.dtype)
            self.truth.expected  # noqa: B018  # so that a loss that cannot give it fails once, and not for each row
        self.material = (where, self.truth.point, self.truth.direction)

    def validate(self, contender: Contender, process: Process) -> None:
        """One right means is enough. With none, a wrong result is the graver news."""
        if contender == YOURS:
            return _require_a_right_hand_gradient(Plan(self.problem, SGD(), 0))
        remote, right, failures = _Remote(process), [], []
        for name in remote.means():
            try:
                with np.errstate(all="ignore"):
                    _require([self.truth.check(*remote.results(name))])
                right.append(name)
            except RowError as error:
                if not process.alive:
                    raise
                failures.append(RowError(error.status, f"By {name}: {error}"))
        if not right:
            raise min(failures, key=lambda error: error.status != "wrong")
        remote.keep(right)


# Its `material` is what a worker needs to start, and `validate` raises RowError unless the contender is right.
Validator = TrainingValidator | DerivativeValidator
