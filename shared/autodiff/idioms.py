"""Find in a trace what a framework's user would write as one call: a layer, a softmax, a cross-entropy.

Replayed step by step, NumPy's spelling of these would make a framework look several times slower than it is.
The result holds for the shapes that were traced.
"""

from dataclasses import replace
from functools import cache
from typing import Any, TypeGuard

import numpy as np

from gradparity.shared.autodiff import kernels
from gradparity.shared.autodiff.operations import CALL, Operation, fused
from gradparity.shared.autodiff.operations.arithmetic import ADD, DIVIDE, NEGATIVE, POWER, SUBTRACT
from gradparity.shared.autodiff.operations.linear_algebra import MATMUL, MATVEC
from gradparity.shared.autodiff.operations.moving import INDEX, PERMUTE, RESHAPE
from gradparity.shared.autodiff.operations.piecewise import MAXIMUM
from gradparity.shared.autodiff.operations.reductions import LOGSUMEXP, MAX, MEAN, SUM
from gradparity.shared.autodiff.operations.smooth import EXP, EXPIT, LOG, LOG1P, LOGADDEXP
from gradparity.shared.autodiff.program import Node, Program, arguments, find
from gradparity.shared.autodiff.rewriting import Rewriter
from gradparity.shared.types import Array


def idiomatic(program: Program, from_data: set[Node]) -> Program:
    """`from_data` has the nodes whose values change from batch to batch."""

    def view(node: Node, new: Rewriter) -> Node | None:
        is_fixed = from_data.isdisjoint(find(node.args, Node)[1:])
        return _view(node, new) if is_fixed else None

    with np.errstate(all="ignore"):
        return Rewriter(program, [_even_on_a_kink, view, *MATHEMATICS, _layer]).rewritten()


def is_step(arg: object, op: Operation) -> TypeGuard[Node]:
    return type(arg) is Node and arg.op is op and arg.active


def is_number(arg: object, number: int) -> bool:
    return isinstance(arg, int | float) and arg == number


def _shape(arg: Any) -> tuple[int, ...]:
    return tuple(np.shape(arg.value if type(arg) is Node else arg))


def either_way(node: Node) -> list[tuple[Any, Any]]:
    x, y = node.args
    return [(x, y), (y, x)]


@cache
def _even(op: Operation) -> Operation:
    return replace(op, frameworks=op.evenly, evenly="")


def _even_on_a_kink(node: Node, new: Rewriter) -> Node | None:
    """A start at zero often sits on a kink. There every backend must take the same slope, or the runs part at once."""
    if node.op.evenly and np.any(node.op.at_kink(node.value, *arguments(node, {}))):
        return new.make(_even(node.op), *node.args)
    return None


def _kept_axis(node: Node, new: Rewriter) -> Node | None:
    """sum(1)[:, None] is sum(1, keepdims=True), and the other way round."""
    inner = node.args[0]
    is_plain_index = node.op is INDEX and all(_is_whole_axis(part) for part in _parts(node.args[1]))
    if not ((node.op is RESHAPE or is_plain_index) and inner.op.reduces and inner.active):
        return None
    x, axis, _ = inner.args
    for keepdims in (True, False):
        if np.sum(np.broadcast_to(False, _shape(x)), axis, keepdims=keepdims).shape == _shape(node):
            return new.make(inner.op, x, axis, keepdims) if node.value.size == inner.value.size else None
    return None


def _parts(index: Any) -> tuple[Any, ...]:
    return index if type(index) is tuple else (index,)


def _is_whole_axis(part: object) -> bool:
    return part is None or part is ... or type(part) is int or (type(part) is slice and part == slice(None))


def _negation(node: Node, new: Rewriter) -> Node | None:
    """A minus moves out of a sum, so that two can meet and cancel. And -a + b is b - a."""
    if node.op in (NEGATIVE, SUM, MEAN) and is_step(node.args[0], NEGATIVE):
        x: Node = node.args[0].args[0]
        return x if node.op is NEGATIVE else new.make(NEGATIVE, new.make(node.op, x, *node.args[1:]))
    for a, b in either_way(node) if node.op is ADD else ():
        if is_step(a, NEGATIVE):
            return new.make(SUBTRACT, b, a.args[0])
    return None


def _layer(node: Node, new: Rewriter) -> Node | None:
    """X @ W + b."""
    for product, b in either_way(node) if node.op is ADD else ():
        for op, layer in ((MATMUL, fused.AFFINE), (MATVEC, fused.AFFINE_COLUMN)):
            if is_step(product, op) and product not in new.shared and _shape(b) == _shape(product)[1:]:
                return new.make(layer, *product.args, b)
    return None


def _activation(node: Node, new: Rewriter) -> Node | None:
    """maximum(x, 0) and logaddexp(x, 0)."""
    activation = {MAXIMUM: fused.RELU, LOGADDEXP: fused.SOFTPLUS}.get(node.op)
    for x, zero in either_way(node) if activation else ():
        if activation and is_number(zero, 0):
            return new.make(activation, x)
    return None


def _exponent(arg: object) -> Node | None:
    """x, if `arg` is 1 + exp(x)."""
    for one, exp in either_way(arg) if is_step(arg, ADD) else ():
        if is_number(one, 1) and is_step(exp, EXP):
            x: Node = exp.args[0]
            return x
    return None


def _sigmoid(node: Node, new: Rewriter) -> Node | None:
    """1 / (1 + exp(-x)), (1 + exp(-x)) ** -1 and exp(x) / (1 + exp(x))."""
    if node.op not in (DIVIDE, POWER):
        return None
    top, bottom = node.args
    if node.op is POWER:
        top, bottom = 1 if is_number(bottom, -1) else None, top
    x = _exponent(bottom)
    if x is not None and is_number(top, 1):
        return new.make(EXPIT, new.make(NEGATIVE, x))
    return new.make(EXPIT, x) if is_step(top, EXP) and top.args[0] is x else None


def _softplus(node: Node, new: Rewriter) -> Node | None:
    """log(1 + exp(x)) and log1p(exp(x))."""
    x = _exponent(node.args[0]) if node.op is LOG else None
    if node.op is LOG1P and is_step(node.args[0], EXP):
        x = node.args[0].args[0]
    return None if x is None else new.make(fused.SOFTPLUS, x)


def _axis(arg: object, op: Operation, of: Node) -> int | None:
    """The one axis along which `arg` is this reduction of `of`."""
    if not (is_step(arg, op) and arg.args[0] is of):
        return None
    axis, rank = arg.args[1], len(_shape(of))
    if axis is None and rank == 1:
        return 0
    return axis % rank if type(axis) is int and rank else None


def _axis_spread_back(arg: Any, op: Operation, of: Node) -> int | None:
    """The same, if `arg` also broadcasts back along that axis."""
    axis = _axis(arg, op, of)
    return axis if axis == 0 or (axis is not None and arg.args[2]) else None


def unshifted(z: Node, axis: int) -> Node:
    """z, from z - max(z). The shift only keeps exp from overflowing, which a fused operation sees to itself."""
    if not is_step(z, SUBTRACT):
        return z
    original, shift = z.args
    is_of_all = is_step(shift, MAX) and shift.args[0] is original and shift.args[1] is None
    return original if is_of_all or _axis_spread_back(shift, MAX, original) == axis else z


def _softmax(node: Node, new: Rewriter) -> Node | None:
    """exp(z) / sum(exp(z)), the same for one entry of each row, and exp(log_softmax(z))."""
    if node.op is EXP and is_step(node.args[0], fused.LOG_SOFTMAX):
        return new.make(fused.SOFTMAX, *node.args[0].args)
    if node.op is DIVIDE and labels_of(node.args[0]) is not None:
        (exps, index), total = node.args[0].args, node.args[1]
        if is_step(exps, EXP) and _axis(total, SUM, exps) == 1 and not total.args[2]:
            return new.make(INDEX, new.make(fused.SOFTMAX, unshifted(exps.args[0], 1), 1), index)
    if node.op is DIVIDE and is_step(node.args[0], EXP):
        exps, total = node.args
        axis = _axis_spread_back(total, SUM, exps)
        if axis is not None:
            return new.make(fused.SOFTMAX, unshifted(exps.args[0], axis), axis)
    return None


def _logsumexp(node: Node, new: Rewriter) -> Node | None:
    """log(sum(exp(z)))."""
    if node.op is LOG and is_step(node.args[0], SUM) and is_step(node.args[0].args[0], EXP):
        exps, axis, keepdims = node.args[0].args
        return new.make(LOGSUMEXP, exps.args[0], axis, keepdims)
    return None


def _shift_undone(node: Node, new: Rewriter) -> Node | None:
    """logsumexp(z - max(z)) + max(z)."""
    for total, largest in either_way(node) if node.op is ADD else ():
        axis = _axis(total, LOGSUMEXP, total.args[0]) if is_step(total, LOGSUMEXP) else None
        if axis is not None and _shape(total) == _shape(largest):
            z = unshifted(total.args[0], axis)
            if z is not total.args[0] and _axis(largest, MAX, z) == _axis(total.args[0].args[1], MAX, z) == axis:
                return new.make(LOGSUMEXP, z, *total.args[1:])
    return None


def _log_softmax(node: Node, new: Rewriter) -> Node | None:
    """log(softmax(z)) and z - logsumexp(z)."""
    if node.op is LOG and is_step(node.args[0], fused.SOFTMAX):
        return new.make(fused.LOG_SOFTMAX, *node.args[0].args)
    axis = _axis_spread_back(node.args[1], LOGSUMEXP, node.args[0]) if node.op is SUBTRACT else None
    return None if axis is None else new.make(fused.LOG_SOFTMAX, unshifted(node.args[0], axis), axis)


def labels_of(arg: object) -> Node | None:
    """y, if `arg` is table[np.arange(n), y]."""
    if is_step(arg, INDEX) and len(_shape(arg.args[0])) == 2:
        return labels_in(arg.args[1], _shape(arg.args[0])[0])
    return None


def labels_in(index: Any, n: int) -> Node | None:
    """y, if `index` is (np.arange(n), y)."""
    if len(_parts(index)) != 2:
        return None
    rows, labels = index
    counts_up = type(rows) is Node and rows.op is CALL and rows.args[0] is np.arange and len(rows.args[1]) == 1
    if counts_up and are_positions(labels) and _shape(rows) == _shape(labels) == (n,):
        return labels
    return None


def are_positions(arg: object) -> TypeGuard[Node]:
    return type(arg) is Node and not arg.varies and isinstance(arg.value, np.ndarray) and arg.value.dtype.kind in "iu"


def _cross_entropy(node: Node, new: Rewriter) -> Node | None:
    """log(softmax(z)[rows, y]), log_softmax(z)[rows, y], and the gap between logsumexp(z) and z[rows, y]."""
    picked, op = (node.args[0], fused.SOFTMAX) if node.op is LOG else (node, fused.LOG_SOFTMAX)
    labels = labels_of(picked)
    if labels is not None and is_step(picked.args[0], op) and picked.args[0].args[1] == 1:
        return new.make(NEGATIVE, new.make(fused.CROSS_ENTROPY, picked.args[0].args[0], labels))
    for total, picked in either_way(node) if node.op is SUBTRACT else ():
        labels = labels_of(picked)
        if labels is not None and _axis(total, LOGSUMEXP, picked.args[0]) == 1 and not total.args[2]:
            losses = new.make(fused.CROSS_ENTROPY, unshifted(picked.args[0], 1), labels)
            return losses if total is node.args[0] else new.make(NEGATIVE, losses)
    return None


def _rows(node: Node, new: Rewriter) -> Node | None:
    """table[rows], as for an embedding."""
    if node.op is INDEX and are_positions(node.args[1]) and node.args[1].value.ndim:
        return new.make(fused.TAKE, *node.args)
    return None


def _view(node: Node, new: Rewriter) -> Node | None:
    """The tracer follows np.split and np.swapaxes entry by entry. A slice or a transpose does the same with no copy."""
    if not (node.op is INDEX and is_step(node.args[0], RESHAPE) and are_positions(node.args[1])):
        return None
    flat, positions = node.args[0], node.args[1].value
    x = flat.args[0]
    if flat.value.ndim != 1 or positions.ndim != x.value.ndim or not positions.size:
        return None
    everything = kernels.positions(x.value)
    first, last = (np.unravel_index(positions.flat[end] % everything.size, everything.shape) for end in (0, -1))
    box = tuple(slice(int(start), int(stop) + 1) for start, stop in zip(first, last, strict=True))
    if np.array_equal(everything[box], positions):
        return new.make(INDEX, x, box)
    order = _order_of_axes(everything, positions)
    return new.make(PERMUTE, x, order) if np.array_equal(everything.transpose(order), positions) else None


def _order_of_axes(everything: Array, positions: Array) -> tuple[int, ...]:
    """If `positions` is `everything` transposed, an axis is known by how far one step along it goes."""

    def by_step(array: Array) -> Array:
        corner = array[(slice(2),) * array.ndim]
        return np.argsort([np.ptp(corner, axis).flat[0] for axis in range(array.ndim)], kind="stable")

    order = np.empty(everything.ndim, int)
    order[by_step(positions)] = by_step(everything)
    return tuple(order.tolist())


# These hold at any lengths that fit together as the traced ones do.
MATHEMATICS = [
    _kept_axis, _negation, _activation, _sigmoid, _softplus, _softmax, _logsumexp, _shift_undone, _log_softmax,
    _cross_entropy, _rows,
]  # fmt: skip
