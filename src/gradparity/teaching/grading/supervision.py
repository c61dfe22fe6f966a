"""Several submissions at once, each in a process of its own under a time and a memory limit."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path

import psutil

from gradparity.shared.sites import is_within
from gradparity.teaching.grading import marking_process
from gradparity.teaching.grading.exam import Exam
from gradparity.teaching.grading.marking_process import STARTED
from gradparity.teaching.grading.marks import Mark
from gradparity.usercode.code_files import is_notebook

POLL = 0.05  # seconds between looks at the limits
START_SECONDS = 120  # for a process to start and run the teacher's file, which is not the student's time
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",  # the processes already fill the cores
    "OPENBLAS_NUM_THREADS": "1",
    "MPLBACKEND": "agg",  # no plot waits to be closed
    "PYTHONSAFEPATH": "1",  # the current folder may hold the submissions
}
PRELOADED = ("gradparity", "numpy", "scipy", "pandas", "sklearn", "matplotlib", "IPython")  # these are safe to fork

if sys.platform == "win32":
    CONTEXT = multiprocessing.get_context("spawn")
else:
    CONTEXT = multiprocessing.get_context("forkserver")


@dataclass(frozen=True)
class Limits:
    seconds: float
    megabytes: int
    jobs: int


def marked(exam: Exam, paths: Sequence[Path], limits: Limits) -> Iterator[tuple[Path, Mark]]:
    """Each submission's mark, as it comes."""
    CONTEXT.set_forkserver_preload(_worth_preloading(paths))
    waiting = list(reversed(paths))
    running: list[_Running] = []
    try:
        while waiting or running:
            while waiting and len(running) < limits.jobs:
                running.append(_Running(exam, waiting.pop(), limits))
            wait([each.pipe for each in running], POLL)
            for each in list(running):
                mark = each.outcome()
                if mark is not None:
                    running.remove(each)
                    each.stop()
                    yield each.path, mark
    finally:
        for each in running:
            each.stop()


def _worth_preloading(paths: Sequence[Path]) -> list[str]:
    """Imported once, and not once for each student: the checker, and the libraries that the task uses."""
    loaded = [name for name in list(sys.modules) if is_within(name, *PRELOADED) and name.count(".") <= 1]
    names = [name for name in loaded if "__main__" not in name]
    names += [marking_process.__name__, "gradparity.checking.repair.mending"]
    if any(map(is_notebook, paths)):
        names.append("IPython.core.inputtransformer2")
    return names


class _Running:
    def __init__(self, exam: Exam, path: Path, limits: Limits) -> None:
        self.path, self.limits = path, limits
        self.pipe, theirs = CONTEXT.Pipe(duplex=False)
        job = exam.task.where.path.absolute(), exam.pickled, path.absolute(), theirs
        self.process = CONTEXT.Process(target=marking_process.work, args=job)
        self.process.start()
        theirs.close()
        self.deadline = time.monotonic() + START_SECONDS

    def outcome(self) -> Mark | None:
        """None while it is still at work."""
        try:
            while self.pipe.poll():
                message = self.pipe.recv()
                if message != STARTED:
                    return message  # type: ignore[no-any-return]
                self.deadline = time.monotonic() + self.limits.seconds
        except (EOFError, OSError):
            self.process.join(POLL)
        if not self.process.is_alive():
            return Mark("error", "crash", f"Its process ended early, with status {self.process.exitcode}.")
        if self._megabytes() > self.limits.megabytes:
            return Mark("error", "memory", f"It used more than {self.limits.megabytes} MB.")
        if time.monotonic() > self.deadline:
            return Mark("timeout", "time", f"It took more than {self.limits.seconds:g} s.")
        return None

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            process = psutil.Process(self.process.pid)
            return [process, *process.children(recursive=True)]
        return []

    def _megabytes(self) -> float:
        total = 0
        for process in self._family():
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total / 1e6

    def stop(self) -> None:
        for process in self._family() if self.process.is_alive() else ():
            with suppress(psutil.Error):
                process.kill()
        if sys.platform != "win32" and self.process.pid is not None:
            with suppress(OSError):  # the group still holds those whose own parent has ended
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join()
        self.process.close()
        self.pipe.close()
