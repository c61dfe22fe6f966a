"""Prove a contender's results equal to the reference's before any of its times count."""

from typing import Any

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.benchmarks.cases.workloads import YOURS, Contender, Workload
from gradparity.benchmarks.harness.process import Process, RowError
from gradparity.checking import points
from gradparity.checking.check import check
from gradparity.checking.reading import reading
from gradparity.comparing.judge import gravest, judge, judge_blocks
from gradparity.comparing.reference import Reference
from gradparity.comparing.result import Check
from gradparity.shared.models import tolerances
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.plan import Plan
from gradparity.shared.types import Function
from gradparity.usercode.inference import scripts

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


class TrainingValidator:
    def __init__(self, workload: Workload, problem: Problem) -> None:
        optimizer, dtype = workload.optimizer(problem), workload.dtype
        self.material = (problem, optimizer)
        plan = Plan(problem, optimizer, STEPS, workload.batch_size)
        self.reference = Reference(plan, problem.checked_params(None, dtype), dtype)
        self.final = NumpyTrainer(problem, dtype).fit(optimizer, workload.steps, batch_size=workload.batch_size).params
        largest = max(abs(w).max() for w in self.final.values())
        self.allowed = dict.fromkeys(self.final, tolerances.coarsest(dtype) * largest)

    def validate(self, contender: Contender, process: Process) -> None:
        remote: Any = _Remote(process)
        with np.errstate(all="ignore"):
            if contender.peer:  # a script has only its loop
                checks = [self.reference.check_params(self.reference.fit(remote).params)]
            else:
                gradients = self.reference.check_gradients(remote)
                _, training = self.reference.check_run(remote)
                checks = [*gradients.values(), *training.values()]
            _require([*checks, judge_blocks("", remote.whole_fit(), self.final, self.allowed)])


class LossValidator:
    def __init__(self, where: scripts.Where) -> None:
        self.material = (where,)
        with scripts.load(where) as script:
            with reading(script.loss, script.grad, script.args, script.kwargs, script.stated) as read:
                count = 1 if read.program.branches else 2  # a trace that branches holds only where it was made
                chosen = points.choose(read.objective, np.random.default_rng(0))[:count]
                self.truths = [read.oracle.bounded_truth(point) for point in chosen]
                self.has_gradient = read.has_gradient
            self.report = None
            if self.has_gradient:
                self.report = check(
                    script.loss, script.grad, *script.args, fix=False, **vars(script.stated), **script.kwargs
                )

    def validate(self, contender: Contender, process: Process) -> None:
        if contender != YOURS:
            remote = _Remote(process)
            _require([judge("gradient", remote.gradient(x), truth, tolerance) for x, truth, tolerance in self.truths])
        elif self.report is not None and not self.report.ok:
            raise RowError("wrong" if self.report.verdict == "wrong" else "unverified", self.report.summary)


# Its `material` is what a worker needs to start, and `validate` raises RowError unless the contender is right.
Validator = TrainingValidator | LossValidator
