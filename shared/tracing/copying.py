"""Copy the user's functions with all they refer to, putting other things in the place of some.

`X.dot(w)` and `math.exp(z)` give NumPy's own hooks no chance to see `w` or `z`. In a copy of the
function, `X` and `math` can be things that do. The originals are never touched.
"""

import builtins
import dis
import enum
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, cast

from gradparity.shared.sites import is_library, is_users

KEEP = object()  # from `swap`: there is no replacement for this one


@lru_cache(maxsize=1024)
def global_names(code: CodeType) -> tuple[str, ...]:
    """The globals that `code`, or a function defined inside it, uses."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))]
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in global_names(constant)]
    return tuple(dict.fromkeys(own + inner))


def attributes(thing: Any) -> dict[str, Any]:
    """An object's own attributes, whether it keeps them in a dict or in slots."""
    slots = [
        name
        for kind in type(thing).__mro__
        if is_users(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType)
    ]
    return {name: getattr(thing, name) for name in slots if hasattr(thing, name)} | dict(getattr(thing, "__dict__", {}))


class Copier:
    """Subclasses say what to put in the place of what, by overriding `swap`, `code` and `builtins`."""

    def __init__(self) -> None:
        self.copies: dict[int, Any] = {}
        self._originals: list[Any] = []  # kept alive, so that no id is used twice
        self._later: list[Callable[[], None]] = []

    def swap(self, thing: Any, name: str | None) -> Any:
        return KEEP

    def code(self, code: CodeType) -> CodeType:
        return code

    def builtins(self) -> dict[str, Any] | None:
        return None

    def copy(self, thing: Any, name: str | None = None) -> Any:
        result = self._copy(thing, name)
        # Functions and classes refer to each other in circles, so each is made empty and filled in afterwards.
        while self._later:
            self._later.pop()()
        return result

    def _keep(self, thing: Any, made: Any) -> Any:
        self.copies[id(thing)] = made
        self._originals.append(thing)
        return made

    def _copy(self, thing: Any, name: str | None = None) -> Any:
        if id(thing) in self.copies:
            return self.copies[id(thing)]
        kind = type(thing)
        if (swapped := self.swap(thing, name)) is not KEEP:
            return swapped if kind in (int, float) else self._keep(thing, swapped)  # equal numbers may be one object
        if thing is None or kind in (int, float, str, bool) or isinstance(thing, enum.Enum):
            return thing
        if isinstance(thing, tuple):
            keys = getattr(kind, "_fields", range(len(thing)))
            items = [self._item(item, name, key) for key, item in zip(keys, thing, strict=True)]
            return kind._make(items) if hasattr(kind, "_make") else tuple(items) if kind is tuple else thing
        if isinstance(thing, list | dict) and hasattr(thing, "copy"):
            made = self._keep(thing, thing.copy())
            for key, item in thing.items() if isinstance(thing, dict) else enumerate(thing):
                made[key] = self._item(item, name, key)
            return made
        if kind is FunctionType:
            return thing if is_library(thing.__code__.co_filename) else self._function(thing)
        if kind is MethodType:
            return MethodType(self._copy(thing.__func__), self._copy(thing.__self__))
        if kind is partial:
            return partial(self._copy(thing.func), *self._copy(thing.args), **self._copy(thing.keywords))
        if kind in (staticmethod, classmethod):
            return kind(self._copy(thing.__func__))
        if kind is property:
            return property(*self._copy((thing.fget, thing.fset, thing.fdel)))
        if kind is ModuleType:
            return thing if is_library(getattr(thing, "__file__", None)) else self._keep(thing, _Module(self, thing))
        if isinstance(thing, type):
            return self._class(thing) if is_users(thing) and not issubclass(thing, enum.Enum | BaseException) else thing
        if kind is SimpleNamespace or (is_users(kind) and cast(Any, kind).__new__ is object.__new__):
            made = self._keep(thing, SimpleNamespace() if kind is SimpleNamespace else object.__new__(self._copy(kind)))
            for key, item in attributes(thing).items():
                object.__setattr__(made, key, self._copy(item, key))
            return made
        return thing

    def _item(self, item: Any, container: str | None, key: Any) -> Any:
        if type(item) in (int, float) and not isinstance(key, str):
            return self.copies.get(id(item), item)
        return self._copy(item, key if isinstance(key, str) else container and f"{container}_{key}")

    def _function(self, function: FunctionType) -> FunctionType:
        source = function.__globals__
        if id(source) not in self.copies:
            self._keep(source, {"__name__": source.get("__name__"), "__builtins__": self.builtins() or vars(builtins)})
        scope, code = self.copies[id(source)], function.__code__
        fresh = [
            (name, cell)
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
            if id(cell) not in self.copies
        ]
        for _, cell in fresh:
            self._keep(cell, CellType())
        cells = tuple(self.copies[id(cell)] for cell in function.__closure__ or ())
        made = FunctionType(self.code(code), scope, function.__name__, None, cells)

        def fill() -> None:
            for name in global_names(code):
                if name in source and name not in scope:
                    scope[name] = self._copy(source[name], name)
            for name, cell in fresh:
                with suppress(ValueError):  # a variable that has no value yet
                    self.copies[id(cell)].cell_contents = self._copy(cell.cell_contents, name)
            defaults = function.__defaults__ or ()
            names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
            made.__defaults__ = tuple(map(self._copy, defaults, names))
            made.__kwdefaults__ = self._copy(function.__kwdefaults__)
            made.__dict__.update(function.__dict__)

        self._later.append(fill)
        self._keep(function, made)
        return made

    def _class(self, kind: type) -> Any:
        members = {
            key: self._copy(member, key)
            if isinstance(member, FunctionType | staticmethod | classmethod | property)
            or type(member).__name__ == "ndarray"
            else member
            for key, member in vars(kind).items()
            if not isinstance(member, MemberDescriptorType | GetSetDescriptorType)
            and key not in ("__slots__", "_abc_impl")
        }
        metaclass: Any = type(kind)
        return self._keep(kind, metaclass(kind.__name__, self._copy(kind.__bases__), members))


class _Module:
    """One of the user's own modules, copied a name at a time as it is used."""

    def __init__(self, copier: Copier, module: ModuleType) -> None:
        self._copier, self._module = copier, module

    def __getattr__(self, name: str) -> Any:
        return self._copier.copy(getattr(self._module, name), name)
