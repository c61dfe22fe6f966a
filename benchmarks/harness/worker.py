"""A worker process: it answers pickled requests from its parent, one at a time, on its standard streams."""

import gc
import math
import os
import pickle
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from gradparity.benchmarks.cases.workloads import YOURS, Contender, Workload
from gradparity.benchmarks.harness import jobs
from gradparity.benchmarks.harness.timing import seconds
from gradparity.shared.errors import DivergenceError, InputError
from gradparity.shared.models.problem import Problem

if TYPE_CHECKING:
    from gradparity.benchmarks.harness.derivative_job import DerivativeJob, OwnGradientJob

LEAST_STEPS = 10  # in one sample, so that the last loss and the set-up are a small part of it


class Worker:
    """The parent calls these methods by name, through `Process.call`."""

    job: "jobs.TrainingJob | DerivativeJob | OwnGradientJob | None" = None

    def __init__(self) -> None:
        self._held = ExitStack()
        self._from_file: Problem | None = None

    def load(self, contender: Contender) -> float:
        taken = seconds(jobs.load, contender)
        gc.freeze()  # a framework's own objects stay for good, and each collection would walk through them all
        return taken

    def start(self, contender: Contender, workload: Workload, device: str, material: tuple[Any, ...]) -> float:
        problem, *rest = material
        if workload.is_users_code:
            from gradparity.benchmarks.harness import derivative_job, sources  # which import the checker

            problem = self._from_file = self._from_file or sources.opened(problem, self._held).problem
        if workload.derivative is None:
            self.job = jobs.TrainingJob(contender, workload, device, problem, *rest)
        elif contender == YOURS:
            self.job = derivative_job.OwnGradientJob(problem, workload, rest[0])
        else:
            self.job = derivative_job.DerivativeJob(contender, workload, device, problem, *rest)
        return seconds(self.job.first_call)

    def forget(self) -> None:
        self.job = None
        gc.collect()

    def ask(self, method: str, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        return getattr(self.job, method)(*args, **kwargs)

    def sample(self, metric: str, n: int) -> float:
        """Seconds for each of `n`. The collector is paused, so that no contender pays for garbage by chance."""
        assert self.job is not None
        task = self.job.task(metric, n)
        gc.disable()
        try:
            return seconds(task) / n
        finally:
            gc.enable()

    def calibrate(self, sample_s: float) -> dict[str, int]:
        """For each metric, how many make a sample: about `sample_s` of the ranked one, a third as long of others."""
        assert self.job is not None
        repeats = {}
        for metric in self.job.metrics:
            if metric == "step":
                repeats[metric] = self._steps(sample_s)
                continue
            if metric != "fit":  # which was run when it was validated
                self.sample(metric, 1)
            is_main = metric == "derivative" or (metric == "fit" and "step" not in repeats)
            repeats[metric] = _enough(1, self.sample(metric, 1), sample_s if is_main else sample_s / 3)
        if repeats.get("step") == LEAST_STEPS and repeats["fit"] == 1:
            del repeats["step"]  # so slow that one whole fit is the longer run, and gives the step too
        return repeats

    def _steps(self, sample_s: float) -> int:
        assert isinstance(self.job, jobs.TrainingJob)
        n = LEAST_STEPS
        while True:
            if self.job.contender.peer:  # it compiles for each count
                self.sample("step", n)
            tried, n = n, _enough(n, self.sample("step", n), sample_s)
            if n == tried:
                return n


def _enough(n: int, each_s: float, wanted_s: float) -> int:
    """`n` if that many fill half the time. Otherwise as many as fill it, up to a hundred times more."""
    if n * each_s >= wanted_s / 2:
        return n
    return math.ceil(min(100 * n, wanted_s / each_s))


def serve() -> None:
    # The replies get a channel of their own, since frameworks and users' files print.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    worker = Worker()
    while requests.peek(1):
        method, args = pickle.load(requests)
        try:
            reply = pickle.dumps(("ok", getattr(worker, method)(*args)), 5)
        except InputError as error:
            reply = pickle.dumps(("unavailable", str(error)))
        except DivergenceError as error:
            reply = pickle.dumps(("wrong", str(error)))
        except Exception as error:  # whatever a contender raises is that row's result
            reply = pickle.dumps(("failed", f"{type(error).__name__}: {error}"))
        del args
        replies.write(reply)
        replies.flush()
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    serve()
