"""A worker process: it answers pickled requests from its parent, one at a time, on its standard streams."""

import gc
import math
import os
import pickle
import sys
from typing import Any

from gradparity.benchmarks.cases.workloads import Contender, Workload
from gradparity.benchmarks.harness import jobs
from gradparity.benchmarks.harness.timing import seconds
from gradparity.shared.errors import DivergenceError, InputError

LEAST_STEPS = 10  # in one sample, so that the last loss and the set-up are a small part of it


class Worker:
    """The parent calls these methods by name, through `Process.call`."""

    job: jobs.TrainingJob | jobs.LossJob | None = None

    def load(self, contender: Contender, workload: Workload) -> float:
        return seconds(jobs.load, contender, workload)

    def start(self, contender: Contender, workload: Workload, device: str, material: tuple[Any, ...]) -> float:
        kind = jobs.LossJob if workload.is_users_loss else jobs.TrainingJob
        self.job = kind(contender, workload, device, *material)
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

    def calibrate(self, metric: str, sample_s: float) -> int | None:
        """How many make a sample: about `sample_s` of steps, or a third as long of calls. None if the job has none."""
        assert self.job is not None
        if metric not in self.job.metrics:
            return None
        if metric != "step":
            self.sample(metric, 1)  # to warm up
            return _enough(1, self.sample(metric, 1), sample_s / 3)
        n = LEAST_STEPS
        while True:
            if self.job.contender.peer:  # it compiles for each count
                self.sample(metric, n)
            tried, n = n, _enough(n, self.sample(metric, n), sample_s)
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
