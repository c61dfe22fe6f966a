"""How derived source gets at each input of a trace: as an argument, a keyword, or a constant that it carries."""

import inspect
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from gradparity.checking.intake import calls
from gradparity.checking.intake.subject import Objective
from gradparity.shared.errors import InputError
from gradparity.shared.tracing.copying import attributes
from gradparity.shared.tracing.operations import INPUT
from gradparity.shared.tracing.program import Node, Program
from gradparity.shared.tracing.sites import is_users
from gradparity.teaching.spelling import Names, literal

MAX_EMBEDDED = 50_000  # numbers in one array that the source carries with it
MAX_DEPTH = 8
PLAIN = (bool, int, float, str, type(None))


class Inputs:
    def __init__(self, objective: Objective, program: Program) -> None:
        self.objective, self.program = objective, program
        code = objective.code
        declared = {p.name: p for p in calls.parameters(code.loss.function)}
        self.defaults = {n: p.default for n, p in declared.items() if n not in code.values and type(p.default) in PLAIN}
        self.values = code.values | self.defaults
        own = sorted([*code.loss.sources, *self.defaults], key=lambda n: [*declared, n].index(n))
        self.names = Names(tuple(own))
        # The loss's own arguments, then any parameters that live elsewhere
        self.arguments = {name: name for name in own}
        self.arguments |= {p.name: self.names.fresh(p.name) for p in objective.places if not p.is_argument}
        self.variables: dict[Node, str] = {}
        self.constants: dict[str, str] = {}
        self.data: dict[str, Any] = {}  # globals that the loss read; they become keyword arguments
        self.opening: list[str] = []
        self.leaves: list[list[Node]] = []  # for each block of the parameters
        self.pinned: dict[str, Any] = {}  # arguments whose values are built into the trace
        self._parameters()
        self._data([name for name in own if name not in objective.layout.trees])

    def _parameters(self) -> None:
        nodes = iter(self.program.params)
        for owner, blocks in self.objective.layout.blocks_of.items():
            for block in blocks:
                access = self.arguments[owner] + "".join(f"[{key!r}]" for key in block.path)
                indices = list(np.ndindex(block.shape)) if type(block.original) is list else [()]
                self.leaves.append([next(nodes) for _ in indices])
                for node, index in zip(self.leaves[-1], indices, strict=True):
                    source = access + "".join(f"[{i}]" for i in index)
                    self.variables[node] = source if source.isidentifier() else self.names.fresh(node.name or "")
                    self.opening.append(f"{self.variables[node]} = np.asarray({source}, float)")

    def _data(self, arguments: list[str]) -> None:
        sources: dict[tuple[int, str | None], str] = {}
        for access, name, leaf in (found for n in arguments for found in _leaves(n, n, self.values[n], 0)):
            is_array = type(leaf) in (np.ndarray, np.matrix) and leaf.dtype.kind in "biuf"
            if is_array or (name and type(leaf) in (int, float, np.float64)):
                key = id(leaf), None if is_array else name
                if key not in sources and not (is_array and self.program.fixed):
                    sources[key] = f"np.asarray({access})" if type(leaf) is np.matrix else access
                    continue
                if key in sources:  # one object under two names: the trace cannot tell them apart
                    self.opening += guard(access, sources[key], f"{access} equal to {sources[key]}")
                    continue
                sources[key] = f"np.asarray({access})"
            self.pinned[access] = leaf
        for node in self.program.nodes:
            if node.op is INPUT and not node.varies:
                key = id(node.origin), None if isinstance(node.origin, np.ndarray) else node.name
                if key not in sources:
                    replaceable = bool(node.name) and not self.program.fixed
                    sources[key] = self.embed(node.name or "constant", node.value, replaceable)
                self.variables[node] = sources[key]
        for access, leaf in self.pinned.items():
            if callable(leaf):
                now, then = f"getattr({access}, '__name__', None)", repr(getattr(leaf, "__name__", None))
            elif type(leaf) in PLAIN:
                now, then = access, literal(leaf, repr)
            elif np.asarray(leaf).dtype.kind in "biufU":
                now, then = access, self.embed(f"traced_{access}", np.asarray(leaf))
            else:
                now, then = f"repr({access})", repr(repr(leaf))
            self.opening += guard(now, then, f"the {access} that was traced")

    def embed(self, wish: str, value: Any, replaceable: bool = False) -> str:
        name = self.names.fresh(wish)
        if replaceable:
            self.data[name] = value
        if np.size(value) <= MAX_EMBEDDED:
            self.constants[name] = literal(value, repr)
        elif not replaceable:
            raise InputError(
                f"The source would have to carry {wish}, of over {MAX_EMBEDDED:,} numbers. Use fewer rows."
            )
        return name

    def signature(self, needed: set[str]) -> str:
        parts = [f"{n}={literal(self.defaults[n], repr)}" if n in self.defaults else n for n in self.arguments.values()]
        keywords = [f"{name}={name}" if name in self.constants else name for name in self.data if name in needed]
        # Python allows no argument without a default after one with, unless both go by name.
        late = next(
            (i for i, part in enumerate(parts) if "=" not in part and any("=" in p for p in parts[:i])), len(parts)
        )
        by_name = parts[late:] + keywords
        return ", ".join(parts[:late] + ["*"] * bool(by_name) + by_name)


def guard(now: str, then: str, what: str) -> list[str]:
    """Source that is right only under a condition refuses to run without it."""
    return [
        f"if not np.array_equal({now}, {then}):",
        f"    raise ValueError({f'This source holds only for {what}.'!r})",
    ]


def _leaves(access: str, name: str | None, value: Any, depth: int) -> Iterator[tuple[str, str | None, Any]]:
    """All that is in an argument: how to reach it, and the name under which the tracer met it."""
    children: list[tuple[str, str | None, Any]] = []
    if isinstance(value, dict):
        children = [(f"[{key!r}]", key if isinstance(key, str) else None, item) for key, item in value.items()]
    elif isinstance(value, tuple | list) and any(isinstance(item, np.ndarray | dict) for item in value):
        yield f"len({access})", None, len(value)
        children = [(f"[{i}]", None, item) for i, item in enumerate(value)]
    elif (is_users(type(value)) or type(value) is SimpleNamespace) and not inspect.isroutine(value):
        children = [(f".{key}", key, item) for key, item in attributes(value).items()]
    if not children or depth > MAX_DEPTH:
        yield access, name, value
        return
    for step, key, item in children:
        yield from _leaves(access + step, key, item, depth + 1)
