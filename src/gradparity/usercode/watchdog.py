"""Abandon a call that runs far too long, such as Newton's square root of a negative number."""

import contextvars
import ctypes
import sys
import threading
import time
from collections.abc import Callable

from gradparity.shared.sites import is_library
from gradparity.usercode.calls import Result

POLL = 0.02  # seconds


class _Stop(BaseException):
    """Not an Exception, so that the user's own `except Exception` lets it through."""


class Watchdog:
    """A thread, because signals reach only the main thread and belong to the user."""

    def __init__(self) -> None:
        self.patience = 100  # times its limit that a call may spend inside a library
        self._watched = threading.get_ident()
        self._lock, self._done = threading.Lock(), threading.Event()
        self._call: tuple[Callable[[], object], float] | None = None
        # The context says which installed package counts as the user's.
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=(self._watch,), daemon=True)
        self._thread.start()

    def limited(self, run: Callable[[], Result], seconds: float) -> Result:
        """`run()`, or TimeoutError after this much processor time. A busy machine does not shorten that."""
        try:
            try:
                self._call = run, seconds
                return run()
            finally:
                with self._lock:
                    self._call = None
        except _Stop:
            self._call = None
            raise TimeoutError("it runs far longer than at your point") from None

    def _watch(self) -> None:
        seen, since = None, 0.0
        while not self._done.wait(POLL):
            with self._lock:
                call = self._call
                if call is not seen:
                    seen, since = call, time.process_time()
                elif call is not None and self._is_overdue((time.process_time() - since) / call[1]):
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._watched), ctypes.py_object(_Stop))

    def _is_overdue(self, share: float) -> bool:
        """A library gets much longer: it may be importing or compiling, and must not be left half done."""
        if share < 1:
            return False
        frame = sys._current_frames()[self._watched]
        while frame.f_back is not None and is_library(frame.f_back.f_code.co_filename):
            if not is_library(frame.f_code.co_filename):
                break
            frame = frame.f_back
        # Code that is being watched spends most of its time in our watcher, which can be left at any point.
        is_ours = frame.f_back is not None and frame.f_globals.get("__package__") == "gradparity.checking.repair"
        return share > self.patience or is_ours or not is_library(frame.f_code.co_filename)

    def close(self) -> None:
        self._done.set()
        self._thread.join()
