"""What runs during one call: which of the user's functions, which frameworks, and which custom ops."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from gradparity.backends import bridges
from gradparity.backends.bridges.bridge import NARROW, Bridge, CustomCall
from gradparity.shared.sites import Site, is_library
from gradparity.usercode.hosting import nests

STOPS = ("detach", "stop_gradient")


@contextmanager
def profiled(note: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    before: Any = sys.getprofile()
    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(before if callable(before) else None)
        if hasattr(before, "enable"):  # cProfile has to put itself back
            before.enable()


class Observation:
    def __init__(self, known: Sequence[Bridge] = ()) -> None:
        self.bridges = known
        self.codes: set[CodeType] = set()  # the user's
        self.frameworks: dict[str, None] = {}
        self.custom: list[tuple[CustomCall, Site | None]] = []
        self.stops: list[Site] = []  # where the user's code cuts the gradient off
        self.precisions: set[str | None] = set()  # of the arrays that the user's code was handed back
        self.narrow: list[object] = []  # the tensors of less than float64 that any function gave, if it keeps them
        self.keeps_narrow = False
        self.draws = False  # some function of a framework's `random` ran

    @contextmanager
    def watching(self) -> Iterator["Observation"]:
        with profiled(self._note):
            yield self

    def note_precision(self, thing: object) -> None:
        self.precisions.add(nests.precision_of(thing))

    def _note(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call":
            owner = type(getattr(called, "__self__", None))
            self._called(called.__module__ or owner.__module__, called.__name__, frame)
        elif event == "call" and not is_library(frame.f_code.co_filename):
            self.codes.add(frame.f_code)
        elif event == "call":
            self._called(frame.f_globals.get("__name__"), frame.f_code.co_name, frame.f_back)
            for call in filter(None, (bridge.custom_call(frame) for bridge in self.bridges)):
                self.custom.append((call, Site.here(None, frame)))
        elif event == "return":
            if frame.f_back is not None and not is_library(frame.f_back.f_code.co_filename):
                self.note_precision(called)
            if self.keeps_narrow and nests.precision_of(called) in NARROW and bridges.bridge_of_tensor(called):
                self.narrow.append(called)

    def _called(self, module: str | None, name: str, caller: FrameType | None) -> None:
        framework = bridges.framework_of_module(module)
        if framework is None or caller is None:
            return
        self.frameworks[framework] = None
        self.draws |= "random" in str(module) and "state" not in name and "seed" not in name
        while caller.f_back is not None and caller.f_globals is vars(bridges):  # a float64 stand-in came between
            caller = caller.f_back
        if name in STOPS and not is_library(caller.f_code.co_filename):
            self.stops.append(Site(caller.f_code, caller.f_lasti, None))
