"""A worker process: it answers pickled requests from its parent, one at a time, on its standard streams."""

import gc
import math
import os
import pickle
import sys
import time
from typing import Any

from gradparity.benchmarks.cases.workloads import Contender, Workload
from gradparity.benchmarks.harness import jobs
from gradparity.shared.errors import DivergenceError, InputError


class Worker:
    def __init__(self) -> None:
        self.job: Any = None

    def load(self, contender: Contender, workload: Workload) -> float:
        start = time.perf_counter()
        jobs.load(contender, workload)
        return time.perf_counter() - start

    def start(self, contender: Contender, workload: Workload, *material: Any) -> float:
        self.job = (jobs.LossJob if workload.model == "loss" else jobs.TrainingJob)(contender, workload, *material)
        start = time.perf_counter()
        self.job.first_call()
        return time.perf_counter() - start

    def forget(self) -> None:
        self.job = None
        gc.collect()

    def ask(self, method: str, args: Any, kwargs: Any) -> Any:
        return getattr(self.job, method)(*args, **kwargs)

    def sample(self, metric: str, n: int) -> float | None:
        """Seconds for each of `n`. The collector is paused, so that no contender pays for garbage by chance."""
        task = self.job.task(metric, n)
        if task is None:
            return None
        gc.disable()
        try:
            start = time.perf_counter()
            task()
            return (time.perf_counter() - start) / n
        finally:
            gc.enable()

    def calibrate(self, metric: str, seconds: float, least: int) -> int | None:
        """How many make a sample of about `seconds`. Each try runs twice, as a peer compiles for each count."""
        if metric != "step" and self.sample(metric, 1) is None:
            return None
        n = least
        while True:
            each = self.sample(metric, n)
            if each is not None and metric == "step" and self.job.contender.peer:
                each = self.sample(metric, n)
            if each is None or each * n >= seconds / 2:
                return None if each is None else n
            n = math.ceil(min(100 * n, seconds / each))
            if metric != "step":
                return n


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
