"""The speed and memory targets that `gradparity bench` does not cover.

python -m gradparity.benchmarks.targets [reading] [default-mode] [scaling]
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gradparity.backends import registry
from gradparity.benchmarks.cases.workloads import BUILT_IN_MODES, SIZES, Workload
from gradparity.shared.data.tables import read_data
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.optimizers import SGD


def seconds(run: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    run(*args)
    return time.perf_counter() - start


def fresh(function: Callable[..., Any], *args: Any) -> Any:
    """In a new process, so that nothing is compiled or allocated yet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def reading() -> None:
    """A CSV of a million rows and 20 columns, read and validated, beside a bare pandas.read_csv."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(10**6, 19)).round(5)).add_prefix("x")

    def ours(path: Path) -> None:
        data = read_data(path)
        Problem(data.model, data.X, data.y)

    with tempfile.TemporaryDirectory() as folder:
        for target, values in (("number", rng.normal(size=10**6).round(5)), ("text", rng.choice(list("abc"), 10**6))):
            frame.assign(y=values).to_csv(path := Path(folder, "large.csv"), index=False)
            pairs = [(seconds(ours, path), seconds(pd.read_csv, path)) for _ in range(5)]
            mine, bare = map(statistics.median, zip(*pairs, strict=True))
            print(f"{target} target: {mine:.2f} s, {mine / bare:.2f}x pandas.read_csv", flush=True)


def _first_fit(backend: str, mode: str | None, size: tuple[int, int, int], steps: int) -> float:
    problem, kind = Workload("softmax", *size).problem(), registry.trainer_class(backend)
    return seconds(lambda: kind(problem, mode=mode).fit(SGD(0.01), steps))


def default_mode() -> None:
    """A first fit in the default mode over the same in the best one. Caches on disk are left as they are."""
    for backend in (name for name in registry.installed() if len(BUILT_IN_MODES.get(name, ())) > 1):
        for size, steps in ((SIZES[0], 10), (SIZES[0], 300), (SIZES[0], 3000), (SIZES[2], 3), (SIZES[2], 100)):
            times = {mode: fresh(_first_fit, backend, mode, size, steps) for mode in (None, *BUILT_IN_MODES[backend])}
            default = times.pop(None)
            best = min(times, key=times.__getitem__)
            print(f"{backend} {size} {steps} steps: {default:.2f} s, {default / times[best]:.2f}x {best}", flush=True)


def _step_and_peak(backend: str, rows: int) -> tuple[float, float]:
    import resource  # not on Windows

    def peak() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    registry.get_trainer(backend, Workload("softmax", 5000, 20, 5).problem()).fit(SGD(0.01), 1)
    before, rng = peak(), np.random.default_rng(0)
    X, y = rng.standard_normal((rows, 20)), rng.integers(5, size=rows)
    trainer = registry.get_trainer(backend, Problem("softmax", X, y))
    step = min(seconds(trainer.fit, SGD(0.01), 10) for _ in range(3)) / 10
    return step, (peak() - before) / (X.nbytes + y.nbytes)


def scaling() -> None:
    """A step's time, and peak memory beyond the warm library's, in units of the data. The caller's copy counts."""
    for backend in registry.installed():
        (small, few), (large, many) = (fresh(_step_and_peak, backend, rows) for rows in (200_000, 2_000_000))
        print(
            f"{backend}: ten times the rows take {large / small:.1f}x; memory {few:.2f}x, then {many:.2f}x", flush=True
        )


if __name__ == "__main__":
    targets = {"reading": reading, "default-mode": default_mode, "scaling": scaling}
    for name in sys.argv[1:] or targets:
        targets[name]()
