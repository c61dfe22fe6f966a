"""Where framework code runs: on borrowed variables, with the same random draws each time, and in float64 if asked."""

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from gradparity.backends import bridges
from gradparity.backends.bridges.bridge import EPSILONS, UNBUILT, Bridge
from gradparity.shared.errors import InputError
from gradparity.shared.sites import is_library
from gradparity.shared.tracing.copying import Copier
from gradparity.shared.types import Array, Tensor
from gradparity.usercode.hosting.observation import Observation
from gradparity.usercode.reach import Reach

Understudies: TypeAlias = Mapping[FunctionType, FunctionType]  # for each function, the one whose code it is to run


def reach_of(*roots: object) -> Reach:
    reach = Reach()
    reach.follow(list(roots))
    return reach


def frameworks_in(reach: Reach) -> list[str]:
    """Those whose modules, functions or objects are within reach, or that a function imports."""
    modules: list[object] = []
    for thing in reach.reached.values():
        bridge = bridges.bridge_of(thing)
        if bridge is not None:
            modules.append(bridge.name)
        elif isinstance(thing, ModuleType):
            modules.append(thing.__name__)
        elif isinstance(thing, FunctionType) and not is_library(thing.__code__.co_filename):
            modules += thing.__code__.co_names
        elif callable(thing):
            modules += [getattr(kind, "__module__", None) for kind in getattr(thing, "__mro__", [thing])]
    return list(dict.fromkeys(filter(None, map(bridges.framework_of_module, modules))))


class Host:
    """Use it inside a sandbox round the same code, which looks after all that is not a framework's."""

    def __init__(self, frameworks: Iterable[str], reach: Reach) -> None:
        self.bridges = [bridges.bridge_named(name) for name in frameworks]
        self.things = [*reach.reached.values(), *(v for bridge in self.bridges for v in bridge.hidden_variables())]
        for bridge in self.bridges:
            bridge.require_weights(self.things)
        self.is_wide = False
        self.draws = False  # the code is known to draw random numbers
        self._is_observed = False
        self.codes: set[CodeType] = set()  # of the user's functions that have been seen to run
        self._owned = [(bridge, thing) for thing in self.things for bridge in filter(None, [bridges.bridge_of(thing)])]
        self._starts: list[tuple[Bridge, Any, Array, str]] = []
        self._functions: list[FunctionType] = []
        self._sought: set[CodeType] = set()

    def for_part(self, *roots: object) -> "Host":
        """For a part of the code, while this host is open."""
        return Host([bridge.name for bridge in self.bridges], reach_of(*roots))

    @contextmanager
    def opened(self, wide: bool) -> Iterator["Host"]:
        """Every variable within reach gets memory of our own. Its own is only ever read."""
        before = self.is_wide, self._starts
        with ExitStack() as borrowed:
            for bridge, thing in self._owned:
                if not bridge.is_a_holder(thing):
                    borrowed.enter_context(bridge.borrowed(thing, wide))
            variables = [(bridge, thing) for bridge, thing in self._owned if bridge.is_variable(thing)]
            self._starts = [(bridge, v, bridge.array(v), bridge.precision(v)) for bridge, v in variables]
            self.is_wide = wide
            try:
                yield self
            finally:
                self.is_wide, self._starts = before

    @contextmanager
    def calling(self, understudies: Understudies | None = None, moved: Sequence[object] = ()) -> Iterator[None]:
        """One call, from a clean start. The caller sets the `moved` variables itself."""
        with ExitStack() as held:
            for function, understudy in (understudies or {}).items():
                held.enter_context(_performing(function, understudy))
            skipped = set(map(id, moved))
            for bridge, variable, start, precision in self._starts:
                if id(variable) not in skipped:
                    bridge.assign(variable, bridge.made(start, precision, variable))
            for bridge, layer in self._owned if self.is_wide else ():
                if bridge.is_a_holder(layer) and not bridge.widens_by_itself:  # the sandbox puts its attributes back
                    held.enter_context(bridge.borrowed(layer, wide=True))
            for bridge in self.bridges:
                held.enter_context(bridge.replayed(self.things, self.draws))
                held.enter_context(bridge.running(self.is_wide))
            before = [bridge.random_state() for bridge in self.bridges] if self._is_observed else None
            counts = self._weight_counts()
            yield
            for (_, layer), count, now in zip(self._owned, counts, self._weight_counts(), strict=False):
                if now > count:
                    raise InputError(f"The {type(layer).__name__} {UNBUILT}")
            self.draws |= self._is_observed and before != [bridge.random_state() for bridge in self.bridges]

    def _weight_counts(self) -> list[int]:
        """A weight that a call makes is gone after it, and could not be checked."""
        owned = self._owned if self._is_observed else []
        return [len(bridge.weights(thing) or ()) if bridge.is_a_holder(thing) else 0 for bridge, thing in owned]

    @contextmanager
    def observed(self) -> Iterator[Observation]:
        self._is_observed = True
        try:
            with ExitStack() as held:
                seen = Observation(self.bridges)
                for bridge in self.bridges if not self.is_wide else ():
                    held.enter_context(bridge.watched(seen.note_precision))
                yield held.enter_context(seen.watching())
        finally:
            self._is_observed = False
        self.codes |= seen.codes

    def tensor(self, bridge: Bridge, value: object, precision: str | None, beside: object = None) -> Tensor:
        """A NumPy array or a number as a tensor. Real numbers get this precision, or float64 if we are wide."""
        array = np.asarray(value)
        if precision in EPSILONS or array.dtype.kind == "f":
            precision = "float64" if self.is_wide else precision
        return bridge.made(array, precision, beside if bridge.is_tensor(beside) else None)

    @contextmanager
    def settings(self) -> Iterator[None]:
        """For working on the code's tensors between its calls."""
        with ExitStack() as held:
            for bridge in self.bridges:
                if not bridge.widens_by_itself:
                    held.enter_context(bridge.running(self.is_wide))
            yield

    def understudies(self, copier: Copier) -> Understudies:
        return {function: copier.understudy(function) for function in self.functions()}

    def functions(self) -> list[FunctionType]:
        """The user's functions that have been seen to run, wherever a framework keeps them."""
        if self._sought != self.codes:
            self._sought = set(self.codes)
            found = [each for each in gc.get_referrers(*self._sought) if isinstance(each, FunctionType)]
            self._functions = [each for each in found if each.__code__ in self._sought and not _is_understudy(each)]
        return self._functions


def _is_understudy(function: FunctionType) -> bool:
    return "is_understudy" in vars(function)


@contextmanager
def _performing(function: FunctionType, understudy: FunctionType) -> Iterator[None]:
    """A framework holds on to the function itself, so that is what has to run the changed code."""
    code, scope = function.__code__, function.__globals__
    ours = {name: value for name, value in understudy.__globals__.items() if name.startswith("gradparity_")}
    added = ours.keys() - scope.keys()
    try:
        function.__code__ = understudy.__code__
        scope.update({name: ours[name] for name in added})
        yield
    finally:
        function.__code__ = code
        for name in added:
            del scope[name]
