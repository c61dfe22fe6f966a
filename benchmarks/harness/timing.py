"""The stopwatch."""

import time
from collections.abc import Callable

from gradparity.shared.types import Function

Task = Callable[[], object]


def seconds(run: Function, *args: object) -> float:
    start = time.perf_counter()
    run(*args)
    return time.perf_counter() - start


def repeated(call: Task, n: int) -> Task:
    def run() -> None:
        for _ in range(n):
            call()

    return run
