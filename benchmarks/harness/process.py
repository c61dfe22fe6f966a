"""The parent's handle on a worker: the same threads and cores for each, under a time and a memory cap."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from gradparity.backends.registry import GPU_SHARING

THREAD_VARIABLES = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "PJRT_NPROC",
    "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS",
)  # fmt: skip
DISK_CACHES = {"torch": "TORCHINDUCTOR_CACHE_DIR", "jax": "JAX_COMPILATION_CACHE_DIR", "numba": "NUMBA_CACHE_DIR"}


@dataclass(frozen=True)
class Settings:
    threads: int
    timeout_s: float  # for any one request
    memory_bytes: int
    samples: int
    sample_s: float
    device: str
    starters: int = 1  # how many workers may import and compile at once


def uncontrolled(settings: Settings) -> list[str]:
    """What the figures owe to chance on this system, or to these settings."""
    found = []
    if sys.platform != "linux":
        found += [
            "workers are not pinned to cores, so JAX may use more threads than the others",
            "memory may not be the worker's own, and its cap may not hold",
            "a contender's threads may still be spinning when the next is timed",
        ]
    if settings.starters > 1:
        found.append(f"workers started {settings.starters} at a time, so import, cold and cached are rough")
    return found


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


class RowError(Exception):
    """Why a row has no timings. `status` is unavailable, wrong, failed, crashed, timeout or memory."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


class Process:
    def __init__(self, settings: Settings, cache: Path) -> None:
        """`cache` is where the frameworks keep compiled code: empty for a cold start."""
        self.settings, self.peak_bytes = settings, 0
        environment = {
            **os.environ,
            **dict.fromkeys(THREAD_VARIABLES, str(settings.threads)),
            **{variable: str(cache / name) for name, variable in DISK_CACHES.items()},
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "KERAS_BACKEND": "tensorflow",
            "TF_CPP_MIN_LOG_LEVEL": "3",
            **GPU_SHARING,  # the workers share one GPU
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        }
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [sys.executable, "-m", "gradparity.benchmarks.harness.worker"]
        self._child = psutil.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, env=environment
        )
        if hasattr(self._child, "cpu_affinity"):  # the only limit that JAX obeys
            self._child.cpu_affinity(cores()[: settings.threads])
        self._talker = ThreadPoolExecutor(1)
        self.alive = True

    def call(self, method: str, *args: object, watch_every: float = 0.01) -> Any:
        if not self.alive:
            raise RowError("crashed", "Its process has ended.")
        reply = self._talker.submit(self._exchange, method, args)
        deadline = time.monotonic() + self.settings.timeout_s
        while True:
            done = wait([reply], watch_every).done
            with suppress(psutil.Error):
                self.peak_bytes = max(self.peak_bytes, self._child.memory_info().rss)
            if self.peak_bytes > self.settings.memory_bytes:
                raise self._lost("memory", f"It went over the memory cap of {self.settings.memory_bytes / 1e9:.3g} GB.")
            if done:
                break
            if time.monotonic() > deadline:
                raise self._lost("timeout", f"It took more than {self.settings.timeout_s:g} s.")
        try:
            status, answer = reply.result()
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            if not self.alive:  # closed by another thread, as the run is being stopped
                raise RowError("crashed", "Its process has ended.") from None
            code = self._child.wait()
            self._log.seek(0)
            last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise self._lost("crashed", f"Its process ended with status {code:d}. {last[:200]}".strip()) from None
        if status != "ok":
            raise RowError(status, answer.strip().partition("\n")[0])
        return answer

    def _exchange(self, method: str, args: tuple[object, ...]) -> Any:
        pickle.dump((method, args), self._child.stdin, 5)
        self._child.stdin.flush()
        return pickle.load(self._child.stdout)

    def settle(self) -> None:
        """Wait until the worker's threads stop spinning, so that they take no core from the next contender."""
        with suppress(psutil.Error):
            for _ in range(60 if sys.platform == "linux" else 0):  # elsewhere a thread has no status to read
                statuses = [psutil.Process(thread.id).status() for thread in self._child.threads()]
                if psutil.STATUS_RUNNING not in statuses:
                    return
                time.sleep(0.005)

    def _lost(self, status: str, message: str) -> RowError:
        self.close()
        return RowError(status, message)

    def close(self) -> None:
        if self.alive:
            self.alive = False
            with suppress(psutil.Error):
                for process in (*self._child.children(recursive=True), self._child):
                    process.kill()
            self._child.wait()
            self._talker.shutdown()
            for stream in (self._child.stdin, self._child.stdout, self._log):
                with suppress(OSError):
                    stream.close()
