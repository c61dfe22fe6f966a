"""Numerical guards, such as the 1e-7 in log(p + 1e-7). The textbook gradient is exact without them."""

import dis
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from gradparity.shared.tracing.copying import KEEP, Copier
from gradparity.shared.tracing.operations import OPERATIONS
from gradparity.shared.tracing.program import Node, Program, find

TINY = 1e-4
SINGULAR_AT_ZERO = {"log": 0, "sqrt": 0, "power": 0, "divide": 1}  # and in which argument
SATURATED = 15  # clipping beyond this before an exp is there to stop overflow


def _constant(arg: Any) -> float | None:
    value = arg.value if type(arg) is Node else arg
    return None if (type(arg) is Node and arg.varies) or np.size(value) != 1 else float(np.sum(value))


def in_program(program: Program) -> dict[Node, Node]:
    """Each guard, with the value that it guards."""
    guards: dict[Node, Node] = {}

    def look(node: Any, is_guard: Callable[[str, float], bool], depth: int) -> None:
        if type(node) is not Node or not node.active or depth < 0:
            return
        name = node.op.name
        if name in ("add", "subtract", "maximum", "minimum"):
            for kept, other in (node.args, node.args[::-1]):
                c = _constant(other)
                if c is not None and is_guard(name, c) and not (name == "subtract" and kept is not node.args[0]):
                    guards[node] = kept
                    return look(kept, is_guard, depth)
        if node.op.elementwise or name in ("index", "reshape", "cast"):
            for parent in find(node.args, Node) if name not in ("exp", "log") else ():
                look(parent, is_guard, depth - 1)
        return None

    def tiny(name: str, c: float) -> bool:
        return 0 < abs(c) <= TINY or (name == "minimum" and 0 <= 1 - c <= TINY)

    for node in program.varying:
        if node.op.name in SINGULAR_AT_ZERO:
            look(node.args[SINGULAR_AT_ZERO[node.op.name]], tiny, 3)
        elif node.op.name in ("exp", "expit"):
            look(node.args[0], lambda name, c: name in ("maximum", "minimum") and abs(c) >= SATURATED, 1)
    return guards


def removed(program: Program) -> Program:
    return program.edited({guard: (OPERATIONS["add"], (kept, 0.0)) for guard, kept in in_program(program).items()})


class Rescaled(Copier):
    """Copies code with its tiny constants multiplied by `factor`: all of them, or those in `only`."""

    def __init__(self, factor: float, only: set[float] | None = None) -> None:
        super().__init__()
        self.factor, self.only = factor, only
        self.found: dict[float, str] = {}

    def _number(self, value: Any, where: str) -> Any:
        if type(value) in (float, np.float64, np.float32):
            for base in (0.0, 1.0):  # Python has already turned 1 - 1e-7 into one number
                size = float(f"{abs(value - base):.2g}") if base else abs(float(value))
                if 0 < size <= TINY and value <= 1 and (self.only is None or size in self.only):
                    self.found.setdefault(size, where)
                    return base + self.factor * (value - base)
        return value

    def swap(self, thing: Any, name: str | None) -> Any:
        changed = (
            self._number(thing, f"{name} = {thing:g}") if name and isinstance(thing, float | np.floating) else thing
        )
        return KEEP if changed is thing else changed

    def code(self, code: CodeType) -> CodeType:
        lines = {
            step.argval: step.positions.lineno
            for step in dis.get_instructions(code)
            if type(step.argval) is float and step.positions
        }
        file = code.co_filename.replace("\\", "/").rsplit("/", 1)[-1]
        return code.replace(
            co_consts=tuple(
                self.code(c)
                if isinstance(c, CodeType)
                else self._number(c, f"{c:g} ({file}:{lines.get(c)})")
                if type(c) is float
                else c
                for c in code.co_consts
            )
        )
