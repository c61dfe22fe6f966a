"""All that the user's code can get at: its variables, objects, arrays, tensors and random generators."""

import operator
import random
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from gradparity.backends.bridges import bridge_of
from gradparity.shared import trees
from gradparity.shared.sites import is_library, is_users
from gradparity.shared.tracing.copying import attributes, global_names
from gradparity.shared.types import Array, Function


@dataclass
class Holder:
    """A dict, list, object, class or cell. `names` limits it to these variables."""

    thing: Any
    names: tuple[str, ...] | None = None
    original: dict[Any, object] = field(default_factory=dict)
    working: dict[Any, object] = field(default_factory=dict)

    def read(self) -> dict[Any, object]:
        thing = self.thing
        if isinstance(thing, dict):
            return dict(thing) if self.names is None else {name: thing[name] for name in self.names if name in thing}
        if self.names is not None:
            return {name: getattr(thing, name) for name in self.names if hasattr(thing, name)}
        if isinstance(thing, list | set | deque | np.ndarray):
            return dict(enumerate(getattr(thing, "flat", thing)))
        return attributes(thing)

    def write(self, wanted: dict[Any, object]) -> bool:
        """Make it hold `wanted`, and say whether it held anything else."""
        thing, now = self.thing, self.read()
        if now.keys() == wanted.keys() and all(map(operator.is_, now.values(), wanted.values())):
            return False
        if isinstance(thing, list | set | deque):
            thing.clear()
            (thing.update if isinstance(thing, set) else thing.extend)(wanted.values())
            return True
        store: Function = setattr if isinstance(thing, type) else object.__setattr__
        remove: Function = delattr if isinstance(thing, type) else object.__delattr__
        if isinstance(thing, dict | np.ndarray):
            thing, store, remove = getattr(thing, "flat", thing), operator.setitem, operator.delitem
        for key in now.keys() - wanted.keys():
            remove(thing, key)
        differing = [key for key, value in wanted.items() if key not in now or now[key] is not value]
        for key in differing:
            store(thing, key, wanted[key])
        return bool(differing) or now.keys() != wanted.keys()


class Reach:
    def __init__(self) -> None:
        self.holders: list[Holder] = []
        self.generators: list[tuple[Function, Function, object]] = []  # each one's getter, setter and first state
        self.reached: dict[int, object] = {}

    def follow(self, waiting: list[object]) -> list[Array]:
        """Hold all that these things refer to, and return the arrays that had not been reached before."""
        new = []
        while waiting:
            thing = waiting.pop()
            if thing is not None and type(thing) not in (int, float, str, bool) and id(thing) not in self.reached:
                self.reached[id(thing)] = thing
                new.append(thing)
                waiting += self._visit(thing)
        return [thing for thing in new if isinstance(thing, np.ndarray) and thing.dtype != object]

    def _hold(self, thing: object, names: Iterable[str] | None = None) -> list[object]:
        holder = Holder(thing, None if names is None else tuple(names))
        with suppress(ValueError):  # a closure's variable that has no value yet
            holder.original = holder.working = holder.read()
            self.holders.append(holder)
        return list(holder.original.values())

    def _visit(self, thing: object) -> list[object]:
        """Note what can change in `thing`, and return what it refers to."""
        if isinstance(thing, np.ndarray):
            return self._hold(thing) if thing.dtype == object else []
        bridge = bridge_of(thing)
        if bridge is not None and not isinstance(thing, tuple):
            parts = bridge.parts(thing)
            return [*self._hold(thing), type(thing), *parts] if bridge.is_a_holder(thing) else parts
        if isinstance(thing, np.random.Generator):
            bits = thing.bit_generator
            self.generators.append((lambda: bits.state, partial(setattr, bits, "state"), bits.state))
        elif isinstance(thing, np.random.RandomState):
            self.generators.append((partial(thing.get_state, False), thing.set_state, thing.get_state(False)))
        elif isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
            self.generators.append((thing.getstate, thing.setstate, thing.getstate()))
        elif isinstance(thing, dict | list | set | deque):
            return self._hold(thing)
        elif isinstance(thing, tuple):
            return list(thing)
        elif isinstance(thing, MethodType | staticmethod | classmethod | property):
            return [getattr(thing, name, None) for name in ("__func__", "__self__", "fget")]
        elif isinstance(thing, partial):
            return [thing.func, *thing.args, *thing.keywords.values()]
        elif isinstance(thing, FunctionType) and not is_library(thing.__code__.co_filename):
            found = self._hold(thing.__globals__, global_names(thing.__code__))
            for cell in thing.__closure__ or ():
                found += self._hold(cell, ["cell_contents"])
            return [*found, *self._hold(thing, ["__defaults__", "__kwdefaults__"]), vars(thing)]
        elif isinstance(thing, type):
            if is_users(thing):
                data = [name for name, value in vars(thing).items() if value is None or trees.is_array(value)]
                own = [value for name, value in vars(thing).items() if name != "__dataclass_fields__"]
                return [*self._hold(thing, data), *own, *thing.__bases__]
        elif isinstance(thing, ModuleType):
            if not is_library(getattr(thing, "__file__", None)):
                return self._hold(vars(thing), [name for name in vars(thing) if not name.startswith("__")])
        elif is_users(type(thing)) or type(thing) is SimpleNamespace:
            return [*self._hold(thing), type(thing)]
        elif callable(thing):
            return [getattr(thing, "__wrapped__", None)]
        else:
            # Another library's object keeps its own books: winding back a compiler's cache would crash it.
            public = [k for k, v in attributes(thing).items() if isinstance(v, np.ndarray) and not k.startswith("_")]
            return self._hold(vars(thing), public) if public else []
        return []

    def name_of(self, thing: object) -> str:
        """The first variable or key that holds it."""
        held = (key for holder in self.holders for key, value in holder.original.items() if value is thing)
        return next((key for key in held if isinstance(key, str) and key != "cell_contents"), self._cell_name(thing))

    def _cell_name(self, thing: object) -> str:
        for function in self.reached.values():
            if isinstance(function, FunctionType):
                for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                    with suppress(ValueError):  # it has no value yet
                        if cell.cell_contents is thing:
                            return name
        return type(thing).__name__
