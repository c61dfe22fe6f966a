"""Remember everything that the user's functions can reach, so that it can be put back."""

import io
import random
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from gradparity.shared.tracing.copying import attributes, global_names
from gradparity.shared.tracing.sites import adopting, is_library, is_users

ABSENT = object()
_ONE_AT_A_TIME = threading.RLock()  # standard output and the user's globals belong to the whole process


class Snapshot:
    def __init__(self, *roots: Any) -> None:
        self.reached: dict[int, Any] = {}
        self.numbers: dict[str, float] = {}  # named scalars, such as hyperparameters
        self.tables: dict[str, Any] = {}  # named arrays and lists
        self._undo: list[Callable[[], bool]] = []
        self._generators: list[Callable[[], object]] = []
        self._waiting: list[Any] = []
        self._walk(roots[:1])
        self.from_first = set(self.reached)
        self._walk(roots[1:])

    def _walk(self, roots: tuple[Any, ...]) -> None:
        self._waiting += roots
        while self._waiting:
            self._visit(self._waiting.pop())

    def restore(self) -> bool:
        """Put everything back but the random generators, and say whether anything had changed."""
        return sum(undo() for undo in self._undo) > 0

    def rewind(self) -> None:
        """Put the random generators back. Not between calls: a random loss has to show that it is."""
        for rewind in self._generators:
            rewind()

    def _visit(self, thing: Any) -> None:
        if thing is None or type(thing) in (int, float, str, bool) or id(thing) in self.reached:
            return
        self.reached[id(thing)] = thing
        children: Any = ()
        if isinstance(thing, np.ndarray):
            if thing.flags.writeable and not isinstance(thing, np.memmap):
                self._undo.append(partial(_undo_array, thing, np.array(thing, order="K")))
            children = thing.flat if thing.dtype == object else ()
        elif isinstance(thing, np.random.Generator):
            self._generators.append(partial(setattr, thing.bit_generator, "state", thing.bit_generator.state))
        elif isinstance(thing, np.random.RandomState):
            self._generators.append(partial(thing.set_state, thing.get_state()))
        elif isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
            self._generators.append(partial(thing.setstate, thing.getstate()))
        elif isinstance(thing, dict):
            self._names(thing, None)
        elif isinstance(thing, list | set | deque):
            children = list(thing)
            self._undo.append(partial(_undo_items, thing, children))
        elif isinstance(thing, tuple):
            children = thing
        elif isinstance(thing, MethodType):
            children = (thing.__func__, thing.__self__)
        elif isinstance(thing, partial):
            children = (thing.func, thing.args, thing.keywords)
        elif isinstance(thing, FunctionType):
            children = self._function(thing)
        elif isinstance(thing, type):
            children = [*vars(thing).values(), *thing.__bases__] if is_users(thing) else ()
        elif isinstance(thing, staticmethod | classmethod | property):
            children = (getattr(thing, "__func__", None), getattr(thing, "fget", None))
        elif isinstance(thing, ModuleType):
            if not is_library(getattr(thing, "__file__", None)):
                self._names(vars(thing), [name for name in vars(thing) if not name.startswith("__")])
        elif is_users(type(thing)) or type(thing) is SimpleNamespace:
            own = attributes(thing)
            self._undo.append(partial(_undo_attributes, thing, own))
            self._note(own)
            children = (type(thing),)
        elif not callable(thing):
            # Another library's object keeps its own books: winding back a compiler's cache would crash it.
            children = [v for k, v in attributes(thing).items() if isinstance(v, np.ndarray) and not k.startswith("_")]
        self._waiting += [child for child in children if type(child) is not float]

    def _function(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        if is_library(code.co_filename):
            return [getattr(function, "__wrapped__", None)]
        self._names(function.__globals__, list(global_names(code)))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that has no value yet
                self._note({name: cell.cell_contents})
                self._undo.append(partial(_undo_cell, cell, cell.cell_contents))
        defaults = function.__defaults__ or ()
        self._note(dict(zip(code.co_varnames[code.co_argcount - len(defaults) :], defaults, strict=False)))
        return [function.__kwdefaults__, function.__dict__]

    def _names(self, scope: dict[Any, Any], names: list[str] | None) -> None:
        saved = dict(scope) if names is None else {name: scope.get(name, ABSENT) for name in names}
        self._undo.append(partial(_undo_names, scope, saved, names is None))
        self._note(saved)

    def _note(self, named: dict[Any, Any]) -> None:
        for name, value in named.items():
            if type(value) in (int, float, np.float64) and isinstance(name, str):
                self.numbers.setdefault(name, float(value))
            elif value is not ABSENT:
                self._waiting.append(value)
                if isinstance(value, np.ndarray | list) and isinstance(name, str):
                    self.tables.setdefault(name, value)


def _undo_array(array: Any, saved: Any) -> bool:
    reshaped = array.shape != saved.shape
    if reshaped:
        array.resize(saved.shape, refcheck=False)
    if not reshaped and np.array_equal(array, saved):
        return False
    np.asarray(array)[...] = saved
    return True


def _undo_items(items: Any, saved: list[Any]) -> bool:
    if len(items) == len(saved) and all(a is b for a, b in zip(items, saved, strict=True)):
        return False
    items.clear()
    (items.update if isinstance(items, set) else items.extend)(saved)
    return True


def _undo_names(scope: dict[Any, Any], saved: dict[Any, Any], whole: bool) -> bool:
    changed = [
        name
        for name in ({**scope, **saved} if whole else saved)
        if scope.get(name, ABSENT) is not saved.get(name, ABSENT)
    ]
    for name in changed:
        if saved.get(name, ABSENT) is ABSENT:
            del scope[name]
        else:
            scope[name] = saved[name]
    return bool(changed)


def _undo_attributes(thing: Any, saved: dict[str, Any]) -> bool:
    now = attributes(thing)
    changed = [name for name in {**now, **saved} if now.get(name, ABSENT) is not saved.get(name, ABSENT)]
    for name in changed:
        if name in getattr(thing, "__dict__", {}):
            del thing.__dict__[name]
        elif name in now:
            object.__delattr__(thing, name)
        if name in saved:
            object.__setattr__(thing, name, saved[name])
    return bool(changed)


def _undo_cell(cell: Any, saved: Any) -> bool:
    changed = cell.cell_contents is not saved
    cell.cell_contents = saved
    return changed


@contextmanager
def borrowed(*roots: Any) -> Iterator[Snapshot]:
    """Run the user's code silently, and leave all that `roots` can reach as it was."""
    with _ONE_AT_A_TIME, adopting(roots[0]), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        # The generators behind np.random.rand and random.random
        snapshot = Snapshot(*roots, np.random.rand.__self__, random.random.__self__)  # type: ignore[attr-defined]
        try:
            with redirect_stdout(_Discard()), redirect_stderr(_Discard()):
                yield snapshot
        finally:
            snapshot.restore()
            snapshot.rewind()


class _Discard(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)
