"""Small constants in framework code. A tensor lets no number of ours see the arithmetic, so the source reports it."""

import ast
import operator
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from gradparity.backends import bridges
from gradparity.checking.guards.in_trace import SMALL
from gradparity.shared.types import Function
from gradparity.usercode import recompiling

CLIPS = ("clamp", "clamp_min", "clamp_max", "clip", "clip_by_value", "maximum", "minimum")
Shift = Callable[[Any, Any, bool], object]  # from the guarded value, the bare one, and whether it is a clip


def marked(code: CodeType, shift: Shift, limit: Callable[[float], float]) -> CodeType:
    """`code`, with each small number going through `shift` if it is added or a bound, or `limit` if in a test."""

    def hook(kind: str, /, *args: Any, **kwargs: Any) -> object:
        if kind == "test":
            return limit(args[0]) if _is_small(args[0]) else args[0]
        if kind == "clip":
            return _clipped(shift, *args, **kwargs)
        a, b = args
        result = operator.add(a, b) if kind == "+" else operator.sub(a, b)
        if _is_small(b) and _is_array(a):
            return shift(result, a, False)
        return shift(result, b, False) if kind == "+" and _is_small(a) and _is_array(b) else result

    return recompiling.rewritten(code, _Marker().visit, hook)


def _clipped(shift: Shift, clip: Function, /, *args: object, **kwargs: object) -> object:
    given = [getattr(clip, "__self__", None), *args, *kwargs.values()]
    arrays = [each for each in given if _is_array(each)]
    has_a_guard = any(_is_small(each) or (isinstance(each, float) and _is_small(1 - each)) for each in given)
    result = clip(*args, **kwargs)
    return shift(result, arrays[0], True) if has_a_guard and len(arrays) == 1 else result


def _is_small(value: object) -> bool:
    return isinstance(value, float | np.floating) and bool(0 < value <= SMALL)


def _is_array(value: object) -> bool:
    is_numpy = isinstance(value, np.ndarray | np.floating) and not _is_small(value)
    return is_numpy or bridges.bridge_of_tensor(value) is not None


class _Marker(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        symbol = {ast.Add: "+", ast.Sub: "-"}.get(type(node.op))
        return recompiling.hook_call(node, ast.Constant(symbol), node.left, node.right) if symbol else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if getattr(node.func, "attr", getattr(node.func, "id", None)) not in CLIPS:
            return node
        call = recompiling.hook_call(node, ast.Constant("clip"), node.func, *node.args)
        call.keywords = node.keywords
        return call

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            sides = (node.left, node.comparators[0])
            node.left, node.comparators[0] = (recompiling.hook_call(node, ast.Constant("test"), side) for side in sides)
        return node
