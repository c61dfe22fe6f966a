"""The speed and memory targets that `gradparity bench` does not cover.

python -m gradparity.benchmarks.targets [reading] [default-mode] [scaling]
"""

import multiprocessing
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from gradparity.backends import registry
from gradparity.backends.registry import BUILT_IN_MODES
from gradparity.benchmarks.cases.workloads import SIZES, Size, Workload
from gradparity.benchmarks.harness.timing import seconds
from gradparity.shared.data.tables import read_data
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.optimizers import SGD

T = TypeVar("T")
FIRST_FITS = ((SIZES[0], 10), (SIZES[0], 300), (SIZES[0], 3000), (SIZES[2], 3), (SIZES[2], 100))  # size and steps


def fresh(function: Callable[..., T], *args: object) -> T:
    """In a new process, so that nothing is compiled or allocated yet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def reading(rows: int = 10**6, columns: int = 20, repeats: int = 5) -> None:
    """A large CSV, read and validated, beside a bare pandas.read_csv."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, columns - 1)).round(5)).add_prefix("x")

    def ours(path: Path) -> None:
        data = read_data(path)
        Problem(data.model, data.X, data.y)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.csv")
        for target, values in (("number", rng.normal(size=rows).round(5)), ("text", rng.choice(list("abc"), rows))):
            frame.assign(y=values).to_csv(path, index=False)
            pairs = [(seconds(ours, path), seconds(pd.read_csv, path)) for _ in range(repeats)]
            mine, bare = map(statistics.median, zip(*pairs, strict=True))
            print(f"{target} target: {mine:.2f} s, {mine / bare:.2f}x pandas.read_csv", flush=True)


def _first_fit(backend: str, mode: str | None, size: Size, steps: int) -> float:
    problem, kind = Workload("softmax", *size).problem(), registry.trainer_class(backend)
    return seconds(lambda: kind(problem, mode=mode).fit(SGD(0.01), steps))


def default_mode(fits: Sequence[tuple[Size, int]] = FIRST_FITS) -> None:
    """A first fit in the default mode over the same in the best one. Caches on disk are left as they are."""
    with_a_choice = [name for name in registry.installed() if len(BUILT_IN_MODES.get(name, ())) > 1]
    for backend in with_a_choice:
        for size, steps in fits:
            default = fresh(_first_fit, backend, None, size, steps)
            times = {mode: fresh(_first_fit, backend, mode, size, steps) for mode in BUILT_IN_MODES[backend]}
            best = min(times, key=times.__getitem__)
            print(f"{backend} {size} {steps} steps: {default:.2f} s, {default / times[best]:.2f}x {best}", flush=True)


def peak_bytes() -> int:
    if sys.platform == "linux":  # where ru_maxrss starts from the parent's peak
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])
    import resource  # not on Windows

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _step_and_peak(backend: str, rows: int, features: int, classes: int) -> tuple[float, float]:
    registry.get_trainer(backend, Workload("softmax", 5000, features, classes).problem()).fit(SGD(0.01), 1)
    before, rng = peak_bytes(), np.random.default_rng(0)
    X, y = rng.standard_normal((rows, features)), rng.integers(classes, size=rows)
    trainer = registry.get_trainer(backend, Problem("softmax", X, y))
    step = min(seconds(trainer.fit, SGD(0.01), 10) for _ in range(3)) / 10
    return step, (peak_bytes() - before) / (X.nbytes + y.nbytes)


def scaling(rows: int = 200_000, features: int = 20, classes: int = 5) -> None:
    """A step's time, and peak memory beyond the warm library's, in units of the data. The caller's copy counts."""
    for backend in registry.installed():
        small, few = fresh(_step_and_peak, backend, rows, features, classes)
        large, many = fresh(_step_and_peak, backend, 10 * rows, features, classes)
        growth = large / small
        print(f"{backend}: ten times the rows take {growth:.1f}x; memory {few:.2f}x, then {many:.2f}x", flush=True)


if __name__ == "__main__":
    targets: dict[str, Callable[[], None]] = {"reading": reading, "default-mode": default_mode, "scaling": scaling}
    for name in sys.argv[1:] or targets:
        targets[name]()
