"""Where a parameter or a stored gradient lives: an argument, an attribute, a global or a closure's variable."""

import inspect
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from gradparity.shared import trees
from gradparity.shared.sites import is_library, is_users
from gradparity.shared.tracing.copying import attributes, global_names
from gradparity.shared.types import Function

MAX_DEPTH = 5
MAX_ITEMS = 200  # a longer list or dict holds data, unless it starts with a layer


@dataclass(frozen=True)
class Place:
    """The path is walked afresh each time, because the user's code may replace a container along it."""

    name: str
    root: object = field(compare=False, repr=False)
    path: trees.Path
    is_argument: bool = False

    def get(self) -> Any:
        return trees.at(self.root, self.path)

    def set(self, value: object) -> None:
        for depth in reversed(range(len(self.path))):
            holder = trees.at(self.root, self.path[:depth])
            value = trees.changed(holder, {self.path[depth]: value})
            if value is holder:  # else it was a tuple, and the new one goes into its own holder
                return


def as_written(function: Function) -> Function:
    """The user's own function, if this one of ours only hands it tensors."""
    return getattr(function, "written", function)


def owner_of(*functions: Function) -> object:
    """The user's object whose methods these are, if any."""
    for function in map(as_written, functions):
        owner = function.__self__ if inspect.ismethod(function) else function
        if is_users(type(owner)):
            return owner
    return None


def inside(place: Place) -> Iterator[Place]:
    """Every number, array or container of them in this place, however nested, and every None that awaits one."""
    thing = place.get()
    is_long = isinstance(thing, dict | list | tuple) and len(thing) > MAX_ITEMS
    # A long list is judged by its start. It is checked whole if it is chosen as a parameter.
    start = thing[:MAX_ITEMS] if type(thing) in (list, tuple) else thing
    if place.path and (thing is None or trees.is_numeric(start)):
        yield place
    if (is_long and not _holds_layers(thing)) or len(place.path) >= MAX_DEPTH:
        return
    keys: list[Hashable] = []
    if isinstance(thing, dict):
        keys = list(thing)
    elif isinstance(thing, list | tuple):
        keys = [i for i, item in enumerate(thing) if not np.isscalar(item)]
    elif is_users(type(thing)) or type(thing) is SimpleNamespace:
        keys = list(attributes(thing))
    for key in keys:
        yield from inside(Place(f"{place.name}.{key}".lstrip("."), place.root, (*place.path, key)))


def _holds_layers(container: Any) -> bool:
    first = next(iter(container.values() if isinstance(container, dict) else container))
    return any(name.startswith("forward") for name in dir(type(first)))


def around(owner: object, functions: Sequence[Function]) -> dict[str, Place]:
    """All that the code can use besides its arguments. One array under two names is known by the later."""
    found = [place for function in functions for place in _variables(function)]
    if owner is not None:  # last, so that self.W outranks a global W
        found += inside(Place("", owner, ()))
    distinct: dict[int | str, Place] = {}
    for place in found:
        is_shared = isinstance(place.get(), np.ndarray | dict | list)
        distinct[id(place.get()) if is_shared else place.name] = place
    return {place.name: place for place in distinct.values()}


def _variables(function: Function) -> Iterator[Place]:
    """The globals and closure variables that `function` uses, directly or through its helpers and objects."""
    function = as_written(function)
    function = function.func if isinstance(function, partial) else function
    functions = [getattr(function, "__func__", function)]
    for current in functions:  # it grows as we go
        if not inspect.isfunction(current) or is_library(current.__code__.co_filename):
            continue
        code, scope = current.__code__, current.__globals__
        places = [Place(name, scope, (name,)) for name in global_names(code) if name in scope]
        cells = zip(code.co_freevars, current.__closure__ or (), strict=True)
        places += [Place(name, cell, ("cell_contents",)) for name, cell in cells if "empty" not in repr(cell)]
        for place in places:
            value = place.get()
            if not inspect.isfunction(value):
                yield from inside(place)
            elif value.__globals__ is scope and value not in functions:
                functions.append(value)
