"""Find the arguments that a loss can also reach another way, such as through a global.

The tracer knows an array by its identity. If the argument `X` is the very global `X_train`, then the trace cannot
tell which of the two each use meant, and source that took them all for the argument would be wrong for a test set.
"""

from collections import Counter
from collections.abc import Iterable
from types import CodeType, ModuleType
from typing import TypeAlias

import numpy as np

from gradparity.shared.sites import is_library
from gradparity.shared.tracing.copying import KEEP, Copier

Key: TypeAlias = tuple[int, str | None]


def key_of(value: object, name: str | None) -> Key:
    """What the tracer tells inputs apart by. Equal Python numbers may be one object, so they go by name as well."""
    return id(value), name if type(value) in (int, float) else None


class _Visitor(Copier):
    """Goes wherever the tracer's copier would, and counts the arrays and numbers that it meets."""

    def __init__(self) -> None:
        super().__init__()
        self.met: Counter[Key] = Counter()
        self.modules: list[ModuleType] = []
        self.words: set[str] = set()

    def _copy(self, thing: object, name: str | None = None) -> object:
        if isinstance(thing, np.ndarray | int | float):
            self.met[key_of(thing, name)] += 1
        return super()._copy(thing, name)

    def swap(self, thing: object, name: str | None) -> object:
        if type(thing) is ModuleType and not is_library(getattr(thing, "__file__", None)):
            self.modules.append(thing)
        return KEEP

    def code(self, code: CodeType) -> CodeType:
        self.words.update(code.co_names)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self.code(constant)
        return code


def reachable(things: Iterable[object]) -> Counter[Key]:
    """In how many ways each array and number can be reached from these functions and objects."""
    visitor = _Visitor()
    for thing in things:
        visitor.copy(thing)
    # The tracer opens a user's module as it runs. Here, any attribute that the code mentions counts.
    opened: set[tuple[ModuleType, str]] = set()
    while True:
        mentioned = {(module, word) for module in visitor.modules for word in visitor.words & vars(module).keys()}
        if mentioned == opened:
            return visitor.met
        for module, word in mentioned - opened:
            visitor.copy(vars(module)[word], word)
        opened = mentioned
