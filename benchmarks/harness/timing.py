"""The stopwatch."""

import time

from gradparity.shared.types import Function


def seconds(run: Function, *args: object) -> float:
    start = time.perf_counter()
    run(*args)
    return time.perf_counter() - start
