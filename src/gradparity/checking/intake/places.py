"""Where a parameter or a stored gradient lives: an argument, an attribute, a global or a closure's variable."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from gradparity.checking.intake.layout import is_numeric
from gradparity.shared.tracing.copying import attributes, global_names
from gradparity.shared.tracing.sites import is_users

MAX_DEPTH = 5
MAX_ITEMS = 200  # a longer list or dict holds data, not layers


@dataclass(frozen=True)
class Place:
    """The path is walked afresh each time, because the user's code may replace a container along it."""

    name: str
    root: Any = field(compare=False, repr=False)
    path: tuple[Any, ...]
    is_argument: bool = False

    def get(self) -> Any:
        return self._holder(self.path)

    def set(self, value: Any) -> None:
        holder = self._holder(self.path[:-1])
        if isinstance(holder, dict | list):
            holder[self.path[-1]] = value
        else:
            object.__setattr__(holder, self.path[-1], value)

    def _holder(self, path: tuple[Any, ...]) -> Any:
        thing = self.root
        for key in path:
            thing = thing[key] if isinstance(thing, dict | list | tuple) else getattr(thing, key)
        return thing


def owner_of(*functions: Any) -> Any:
    """The object whose methods these are, if any."""
    for function in functions:
        if inspect.ismethod(function):
            return function.__self__
        if not inspect.isroutine(function) and is_users(type(function)):
            return function
    return None


def inside(root: Any, name: str = "", path: tuple[Any, ...] = (), thing: Any = None) -> Iterator[Place]:
    """Every number, array or container of them in an object, however nested."""
    thing = thing if path else root
    if path and _looks_numeric(thing):
        yield Place(name, root, path)
    if isinstance(thing, dict | list | tuple) and len(thing) > MAX_ITEMS:
        return
    if isinstance(thing, dict):
        children = list(thing.items())
    elif isinstance(thing, list | tuple):
        children = [(i, item) for i, item in enumerate(thing) if not np.isscalar(item)]
    else:
        children = (
            list(attributes(thing).items())
            if not path or is_users(type(thing)) or type(thing) is SimpleNamespace
            else []
        )
    if len(path) < MAX_DEPTH:
        for key, child in children:
            yield from inside(root, f"{name}.{key}" if name else str(key), (*path, key), child)


def _looks_numeric(thing: Any) -> bool:
    """A long list is judged by its start. It is checked whole if it is chosen as a parameter."""
    return is_numeric(thing[:MAX_ITEMS] if type(thing) in (list, tuple) else thing)


def around(owner: Any, functions: Sequence[Any]) -> list[Place]:
    """All that the code can use besides its arguments. Attributes come last, so that self.W outranks a global W."""
    return [
        *(place for function in functions for place in variables(function)),
        *(() if owner is None else inside(owner)),
    ]


def variables(function: Any) -> list[Place]:
    """The numeric globals and closure variables that `function` uses, directly or through its helpers and objects."""
    found: dict[str, Place] = {}
    functions = [getattr(function, "__func__", function)]
    for current in functions:  # it grows as we go
        if not inspect.isfunction(current):
            continue
        code, scope = current.__code__, current.__globals__
        places = [Place(name, scope, (name,)) for name in global_names(code) if name in scope]
        cells = zip(code.co_freevars, current.__closure__ or (), strict=True)
        places += [Place(name, cell, ("cell_contents",)) for name, cell in cells if "empty" not in repr(cell)]
        for place in places:
            value = place.get()
            if inspect.isfunction(value):
                if value.__globals__ is scope and value not in functions:
                    functions.append(value)
            elif isinstance(value, dict) or is_users(type(value)) or _looks_numeric(value):
                for inner in inside(place.root, place.name, place.path, value):
                    found.setdefault(inner.name, inner)
    return list(found.values())
