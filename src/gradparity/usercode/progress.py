"""Say on standard error what a long check is doing. A quick one says nothing."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

QUIET_SECONDS = 4.0  # longer than the search for a fix takes on small code
PAUSE_SECONDS = 5.0  # between lines, or a quarter of the time so far if that is more


class _Progress:
    def __init__(self) -> None:
        self.stream = sys.stderr  # the real one: the sandbox will silence the user's code by replacing it
        self.start, self.due = time.monotonic(), QUIET_SECONDS
        self.stage, self.calls = "reading your code", 0

    def speak_if_due(self) -> None:
        seconds = time.monotonic() - self.start
        if seconds < self.due or self.stream is None:
            return
        self.due = seconds + max(PAUSE_SECONDS, seconds / 4)
        line = f"gradparity: {self.stage} ({seconds:.0f} s and {self.calls:,} calls of your code so far)"
        with suppress(OSError, ValueError):  # a closed stream must not look like an error in the user's code
            print(line, file=self.stream, flush=True)


_CURRENT: ContextVar[_Progress | None] = ContextVar("progress", default=None)


@contextmanager
def reported() -> Iterator[None]:
    """Outside this, `doing` and `count_call` do nothing."""
    token = _CURRENT.set(_Progress())
    try:
        yield
    finally:
        _CURRENT.reset(token)


def doing(stage: str) -> None:
    progress = _CURRENT.get()
    if progress is not None:
        progress.stage = stage
        progress.speak_if_due()


def count_call() -> None:
    progress = _CURRENT.get()
    if progress is not None:
        progress.speak_if_due()
        progress.calls += 1
