"""What a statement can see when it runs, kept so that an edit can be tried on that statement alone."""

import ast
import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from types import CodeType, FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import TypeAlias

import numpy as np

from gradparity.backends import bridges
from gradparity.checking.repair import outside
from gradparity.checking.repair.source import Spot, bracketed
from gradparity.checking.repair.workshop import Workshop
from gradparity.shared.sites import is_users
from gradparity.shared.tracing.copying import attributes, global_names
from gradparity.shared.types import Array
from gradparity.usercode.hosting import nests

Variables: TypeAlias = dict[str, object]
FAILED = object()
MAX_ITEMS = 200  # of a list or a dict: a longer one holds data, which is not written to
MAX_COPIED = 100_000  # entries of an array. If a larger one is changed later, its statement is not tried alone
MAX_PHRASES = 150


def snapshot(frame: FrameType) -> Variables:
    return {name: _frozen(value, 4) for name, value in (frame.f_globals | frame.f_locals).items() if name[:2] != "__"}


def _frozen(value: object, depth: int) -> object:
    """A copy that neither the rest of the run nor an edit can change."""
    bridge = bridges.bridge_of_tensor(value)
    if bridge is not None:
        value = bridge.made(bridge.array(value), bridge.precision(value), value) if bridge.is_variable(value) else value
    elif isinstance(value, np.ndarray):
        value = value.copy() if value.size <= MAX_COPIED else value.view()
        value.flags.writeable = False
    elif depth and isinstance(value, list | tuple) and type(value) in (list, tuple) and len(value) <= MAX_ITEMS:
        value = type(value)(_frozen(item, depth - 1) for item in value)
    elif depth and type(value) is dict and len(value) <= MAX_ITEMS:
        value = {key: _frozen(item, depth - 1) for key, item in value.items()}
    elif depth and _is_record(value) and not isinstance(value, tuple):
        held, value = attributes(value), copy.copy(value)
        for name, item in held.items():
            object.__setattr__(value, name, _frozen(item, depth - 1))
    return value


def _is_record(value: object) -> bool:
    return type(value) is SimpleNamespace or is_users(type(value))


@lru_cache(maxsize=4096)
def _compiled(text: str) -> CodeType:
    return compile(f"({bracketed(text)})", "<edit>", "eval")


def evaluated(text: str, variables: Variables) -> object:
    try:
        return eval(_compiled(text), variables)
    except Exception:
        return FAILED


def numbers(value: object) -> Array | None:
    """A number, an array or a tensor of them, as an array."""
    value = nests.as_numpy(value)
    if isinstance(value, int | float | np.generic | np.ndarray) and np.asarray(value).dtype.kind in "biuf":
        return np.asarray(value)
    return None


def is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


class Scope:
    """The words that an edit of this spot may use, with their values at one of its turns."""

    def __init__(
        self, workshop: Workshop, spot: Spot, variables: Variables, loss: Sequence[Spot], is_careful: bool
    ) -> None:
        self.is_careful = is_careful
        self.workshop, self.spot, self.variables, self.loss = workshop, spot, variables, loss
        self._values: dict[str, object] = {}

    def value(self, text: str) -> object:
        if text in self._values:
            return self._values[text]
        value = evaluated(text, self.variables)
        if not isinstance(value, np.ndarray) or value.size <= MAX_COPIED:
            self._values[text] = value
        return value

    def array(self, text: str) -> Array | None:
        return numbers(self.value(text))

    def shape(self, text: str) -> tuple[int, ...]:
        array = self.array(text)
        return () if array is None else array.shape

    def _alias(self, module: ModuleType) -> str | None:
        return next((name for name, value in self.variables.items() if value is module), None)

    @cached_property
    def _frameworks(self) -> list[str]:
        """How this code can spell the modules of the framework that its tensors are of."""
        own = {bridge.name for bridge in map(bridges.bridge_of_tensor, self.variables.values()) if bridge}
        modules = {name: value for name, value in self.variables.items() if isinstance(value, ModuleType)}
        aliases = [name for name, module in modules.items() if bridges.framework_of_module(module.__name__) in own]
        return [*aliases, *(f"{alias}.{inner}" for alias in aliases for inner in ("math", "nn", "numpy"))]

    def function(self, name: str) -> str | None:
        """How this code can call NumPy's function of that name, or its framework's."""
        for alias in self._frameworks:
            if self.value(f"{alias}.{name}") is not FAILED:
                return f"{alias}.{name}"
        for module in (np, math):
            spelled = self._alias(module)
            if spelled and hasattr(module, name):
                return f"{spelled}.{name}"
        known = (getattr(np, name, FAILED), getattr(math, name, FAILED))
        return next((each for each, value in self.variables.items() if any(value is f for f in known)), None)

    @cached_property
    def written(self) -> dict[str, ast.expr]:
        """The expressions in this function, and then in the loss, by their text."""
        found: dict[str, ast.expr] = {}
        for source, root in [(self.spot.source, self.spot.function), *((s.source, s.value) for s in self.loss)]:
            for node in ast.walk(root):
                is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load) or isinstance(node, ast.Subscript)
                if isinstance(node, ast.expr) and is_read and node in source.parents and "\n" not in source.of(node):
                    if not any(isinstance(each, ast.JoinedStr) for each in source.around(node)):
                        found.setdefault(source.of(node), node)
        return found

    @cached_property
    def in_loss(self) -> set[str]:
        """The names and short expressions that the loss itself uses."""
        return {ast.unparse(node) for spot in self.loss for node in ast.walk(spot.value) if isinstance(node, ast.expr)}

    @cached_property
    def atoms(self) -> dict[str, Array]:
        """Variables, attributes and items that hold numbers. The function's own come first."""
        own = [text for text, node in self.written.items() if _is_lookup(node)]
        indices = [ast.unparse(node.slice) for node in self.written.values() if isinstance(node, ast.Subscript)]
        indices += [f"{index} {step}" for index in indices if index.isidentifier() for step in ("- 1", "+ 1")]
        found: dict[str, Array] = {}
        for text in (*own, *self._lookups(list(dict.fromkeys(indices)))):
            array = self.array(text)
            if array is not None:
                found.setdefault(text, array)
        return found

    def _lookups(self, indices: list[str]) -> Iterator[str]:
        for name, value in self.variables.items():
            yield name
            if isinstance(value, np.ndarray) and value.shape in ((2,), (3,), (4,)) and name in self.written:
                yield from (f"{name}[{i}]" for i in range(len(value)))
            if _is_record(value):
                yield from (f"{name}.{key}" for key in getattr(value, "_fields", None) or attributes(value))
            elif isinstance(value, Mapping) and len(value) <= 20:
                yield from (f'{name}["{key}"]' for key in value if isinstance(key, str) and key.isidentifier())
            if isinstance(value, list | Mapping):
                yield from (f"{name}[{index}]" for index in indices if not index[0].isdigit() and index[0] != "'")

    @cached_property
    def phrases(self) -> dict[str, Array]:
        """Longer expressions from this function and from the loss that make sense here too."""
        found: dict[str, Array] = {}
        for text, node in self.written.items():
            is_compound = isinstance(node, ast.BinOp | ast.Compare | ast.Call) and len(text) <= 60
            if is_compound and not self.is_careful and len(found) < MAX_PHRASES and self._is_formula(node):
                array = self.array(text)
                if array is not None and array.size <= MAX_COPIED:
                    found[text] = array
        return found

    @cached_property
    def helpers(self) -> list[str]:
        """The user's functions of one argument that are no more than a formula, such as an activation's slope."""
        nodes = {function.made: function.node for function in self.workshop.functions}

        def is_helper(function: object, depth: int) -> bool:
            if not isinstance(function, FunctionType) or function not in nodes or depth == 0:
                return False
            node, scope = nodes[function], function.__globals__
            used = [scope.get(name) for name in global_names(function.__code__)]
            inner = [each for each in used if callable(each) and outside.is_the_users(each)]
            is_plain = _is_straight(node) and outside.is_arithmetic(node, scope) and not function.__closure__
            return is_plain and node is not self.spot.function and all(is_helper(each, depth - 1) for each in inner)

        functions = {name: value for name, value in self.variables.items() if isinstance(value, FunctionType)}
        takes_one = [name for name, f in functions.items() if f.__code__.co_argcount - len(f.__defaults__ or ()) == 1]
        return [name for name in takes_one if is_helper(functions[name], 4)]

    def _is_formula(self, node: ast.expr) -> bool:
        """It calls only the libraries' arithmetic and the helpers."""
        called = [each.func for each in ast.walk(node) if isinstance(each, ast.Call)]
        users = [f for f in called if isinstance(f, ast.Name) and isinstance(self.variables.get(f.id), FunctionType)]
        return outside.is_arithmetic(node, self.variables) and all(f.id in self.helpers for f in users)


def _is_lookup(node: ast.expr) -> bool:
    is_plain = not any(isinstance(each, ast.Call) for each in ast.walk(node))
    return is_plain and isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and getattr(node, "attr", "") != "T"


def _is_straight(function: ast.FunctionDef | ast.Lambda) -> bool:
    """It has no loop, and stores only to its own variables."""
    for node in ast.walk(function):
        stores_outside = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
        if stores_outside or isinstance(node, ast.For | ast.While | ast.Global | ast.Nonlocal | ast.With):
            return False
    return True
