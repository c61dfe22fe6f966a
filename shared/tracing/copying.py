"""Copy the user's functions with all they refer to, putting other things in the place of some.

`X.dot(w)` and `math.exp(z)` give NumPy's own hooks no chance to see `w` or `z`. In a copy of the
function, `X` and `math` can be things that do. The originals are never touched.
"""

import builtins
import dis
import enum
import types
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from gradparity.shared.sites import is_library, is_users

KEEP = object()  # from `swap`: there is no replacement for this one


@lru_cache(maxsize=1024)
def global_names(code: types.CodeType) -> tuple[str, ...]:
    """The globals that `code`, or a function defined inside it, uses."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += global_names(constant)
    return tuple(dict.fromkeys(names))


def is_plain_class(kind: Any) -> bool:
    """Whether an object of this class is no more than its attributes."""
    return kind is types.SimpleNamespace or (is_users(kind) and kind.__new__ is object.__new__)


def attributes(thing: object) -> dict[str, Any]:
    """An object's own attributes, whether it keeps them in a dict or in slots."""
    found = {}
    for kind in filter(is_users, type(thing).__mro__):
        for name, member in vars(kind).items():
            if isinstance(member, types.MemberDescriptorType) and hasattr(thing, name):
                found[name] = getattr(thing, name)
    return found | dict(getattr(thing, "__dict__", {}))


class Copier:
    """Subclasses say what to put in the place of what, by overriding `swap` and the next three."""

    def __init__(self) -> None:
        self.copies: dict[int, Any] = {}
        self._originals: list[object] = []  # kept alive, so that no id is used twice
        self._later: list[Callable[[], None]] = []

    def swap(self, thing: Any, name: str | None) -> Any:
        return KEEP

    def code(self, code: types.CodeType) -> types.CodeType:
        return code

    def lent_code(self, code: types.CodeType) -> types.CodeType:
        """As `code`, for an understudy."""
        return code

    def builtins(self) -> dict[str, Any]:
        return vars(builtins)

    def copy(self, thing: object, name: str | None = None) -> Any:
        result = self._copy(thing, name)
        # Functions and classes refer to each other in circles, so each is made empty and filled in afterwards.
        while self._later:
            self._later.pop()()
        return result

    def _keep(self, thing: object, made: Any) -> Any:
        self.copies[id(thing)] = made
        self._originals.append(thing)
        return made

    def _copy(self, thing: Any, name: str | None = None) -> Any:
        if id(thing) in self.copies:
            return self.copies[id(thing)]
        kind = type(thing)
        swapped = self.swap(thing, name)
        if swapped is not KEEP:
            return swapped if kind in (int, float) else self._keep(thing, swapped)  # equal numbers may be one object
        if thing is None or kind in (int, float, str, bool) or isinstance(thing, enum.Enum):
            return thing
        if isinstance(thing, tuple):
            keys = getattr(kind, "_fields", range(len(thing)))
            items = [self._item(item, name, key) for key, item in zip(keys, thing, strict=True)]
            if hasattr(kind, "_make"):
                return kind._make(items)
            return tuple(items) if kind is tuple else thing
        if isinstance(thing, list | dict) and hasattr(thing, "copy"):
            made = self._keep(thing, thing.copy())
            for key, item in thing.items() if isinstance(thing, dict) else enumerate(thing):
                made[key] = self._item(item, name, key)
            return made
        if hasattr(kind, "copied_by"):  # one of our own wrappers, which knows what it holds
            return self._keep(thing, thing.copied_by(self))
        if kind is types.FunctionType:
            return thing if is_library(thing.__code__.co_filename) else self._function(thing)
        if kind is types.MethodType:
            return types.MethodType(self._copy(thing.__func__), self._copy(thing.__self__))
        if kind is partial:
            return partial(self._copy(thing.func), *self._copy(thing.args), **self._copy(thing.keywords))
        if kind in (staticmethod, classmethod):
            return kind(self._copy(thing.__func__))
        if kind is property:
            return property(*self._copy((thing.fget, thing.fset, thing.fdel)))
        if kind is types.ModuleType:
            return thing if is_library(getattr(thing, "__file__", None)) else self._keep(thing, _Module(self, thing))
        if isinstance(thing, type):
            return self._class(thing) if is_users(thing) and not issubclass(thing, enum.Enum | BaseException) else thing
        if is_plain_class(kind):
            made = self._keep(thing, kind() if kind is types.SimpleNamespace else object.__new__(self._copy(kind)))
            for key, item in attributes(thing).items():
                object.__setattr__(made, key, self._copy(item, key))
            return made
        return thing

    def _item(self, item: object, container: str | None, key: object) -> object:
        if type(item) in (int, float) and not isinstance(key, str):
            return self.copies.get(id(item), item)
        if isinstance(key, str):
            return self._copy(item, key)
        return self._copy(item, f"{container}_{key}" if container else container)

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        source = function.__globals__
        if id(source) not in self.copies:
            self._keep(source, {"__name__": source.get("__name__"), "__builtins__": self.builtins()})
        scope, code = self.copies[id(source)], function.__code__
        closure, fresh = function.__closure__ or (), {}
        for name, cell in zip(code.co_freevars, closure, strict=True):
            if id(cell) not in self.copies:
                self._keep(cell, types.CellType())
                fresh[name] = cell
        cells = tuple(self.copies[id(cell)] for cell in closure)
        made = types.FunctionType(self.code(code), scope, function.__name__, None, cells)

        def fill() -> None:
            for name in global_names(code):
                if name in source and name not in scope:
                    scope[name] = self._copy(source[name], name)
            for name, cell in fresh.items():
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

    def understudy(self, function: types.FunctionType) -> types.FunctionType:
        """A function with the same variables, whose code can be changed and then lent to the original."""
        if id(function) not in self.copies:
            scope = dict(function.__globals__)
            code = self.lent_code(function.__code__)
            made = types.FunctionType(code, scope, function.__name__, None, function.__closure__)
            vars(made)["is_understudy"] = True
            self._keep(function, made)
        found: types.FunctionType = self.copies[id(function)]
        return found

    def _class(self, kind: type) -> object:
        members = {}
        for key, member in vars(kind).items():
            is_storage = isinstance(member, types.MemberDescriptorType | types.GetSetDescriptorType)
            if is_storage or key in ("__slots__", "_abc_impl"):
                continue
            is_method = isinstance(member, types.FunctionType | staticmethod | classmethod | property)
            members[key] = self._copy(member, key) if is_method or type(member).__name__ == "ndarray" else member
        metaclass: Any = type(kind)
        return self._keep(kind, metaclass(kind.__name__, self._copy(kind.__bases__), members))


class _Module:
    """One of the user's own modules, copied a name at a time as it is used."""

    def __init__(self, copier: Copier, module: types.ModuleType) -> None:
        self._copier, self._module = copier, module

    def __getattr__(self, name: str) -> object:
        return self._copier.copy(getattr(self._module, name), name)
