"""Bring every spelling of a cross-entropy to one form, whose slope is a difference such as p - y.

    log(softmax(z)[rows, y]) = z[rows, y] - logsumexp(z)        log(sigmoid(z))     = z - softplus(z)
    log(softmax(z))          = z - logsumexp(z)                 log(1 - sigmoid(z)) = -softplus(z)

The slope of logsumexp is the softmax, and that of softplus is the sigmoid.
"""

from dataclasses import replace

import numpy as np

from gradparity.shared.autodiff import idioms
from gradparity.shared.autodiff.idioms import is_number, is_step, labels_of
from gradparity.shared.autodiff.operations import CALL, Operation, fused
from gradparity.shared.autodiff.operations.arithmetic import MULTIPLY, NEGATIVE, SQUARE, SUBTRACT
from gradparity.shared.autodiff.operations.linear_algebra import MATMUL
from gradparity.shared.autodiff.operations.moving import ASSIGN, INDEX, TRANSPOSE
from gradparity.shared.autodiff.operations.piecewise import ABS
from gradparity.shared.autodiff.operations.reductions import LOGSUMEXP, SUM
from gradparity.shared.autodiff.operations.smooth import EXPIT, LOG, LOG1P
from gradparity.shared.autodiff.program import Node, Program
from gradparity.shared.autodiff.rewriting import Rewriter

PICK = Operation("pick", "x, labels", "x[np.arange(len(labels)), labels]", ("g[:, None] * np.eye(x.shape[1])[labels]",))


def rewriter_for(program: Program) -> Rewriter:
    own = [_row_times_column, _square, _log_of_a_sigmoid, _softplus_of_minus, _taken_apart]
    return Rewriter(program, [*idioms.MATHEMATICS, *own])


def _row_times_column(node: Node, new: Rewriter) -> Node | None:
    """a.T @ b for two columns, and a @ b.T for two rows, are the sum of a * b."""
    if node.op is not MATMUL or np.shape(node.value) != (1, 1) or any(type(arg) is not Node for arg in node.args):
        return None
    for turned, other in idioms.either_way(node):
        is_negated = turned.op is NEGATIVE and not turned.varies
        transposed = turned.args[0] if is_negated else turned
        if transposed.op is TRANSPOSE:
            a = transposed.args[0]
            if is_negated:  # -y.T
                a = replace(turned, args=(a,), value=turned.value.T)
            return new.make(SUM, new.make(MULTIPLY, a, other), None, True)
    return None


def _square(node: Node, new: Rewriter) -> Node | None:
    return new.make(SQUARE, node.args[0]) if node.op is MULTIPLY and node.args[0] is node.args[1] else None


def _log_of_a_sigmoid(node: Node, new: Rewriter) -> Node | None:
    x = node.args[0]
    if node.op is LOG and is_step(x, EXPIT):
        return new.make(NEGATIVE, new.make(fused.SOFTPLUS, new.make(NEGATIVE, x.args[0])))
    is_one_minus = node.op is LOG and is_step(x, SUBTRACT) and is_number(x.args[0], 1)
    if is_one_minus or (node.op is LOG1P and is_step(x, NEGATIVE)):
        if is_step(x.args[-1], EXPIT):
            return new.make(NEGATIVE, new.make(fused.SOFTPLUS, x.args[-1].args[0]))
    return None


def _softplus_of_minus(node: Node, new: Rewriter) -> Node | None:
    """softplus(-z) = softplus(z) - z, and softplus(-|z|) = softplus(z) - relu(z). A margin y * z stays as it is."""
    if not (node.op is fused.SOFTPLUS and is_step(node.args[0], NEGATIVE)):
        return None
    z = node.args[0].args[0]
    if is_step(z, ABS):
        return new.make(SUBTRACT, new.make(fused.SOFTPLUS, z.args[0]), new.make(fused.RELU, z.args[0]))
    return None if is_step(z, MULTIPLY) else new.make(SUBTRACT, new.make(fused.SOFTPLUS, z), z)


def _taken_apart(node: Node, new: Rewriter) -> Node | None:
    labels = labels_of(node)
    if labels is not None and not is_step(node.args[0], fused.SOFTMAX):  # whose logarithm may yet be taken
        return new.make(PICK, node.args[0], labels)
    if node.op is fused.CROSS_ENTROPY:
        z, labels = node.args
        return new.make(SUBTRACT, new.make(LOGSUMEXP, z, 1, False), new.make(PICK, z, labels))
    return None


def is_one_hot(node: Node) -> bool:
    """np.eye(k)[y], or zeros with a 1 written into each row."""
    if node.varies or np.ndim(node.value) != 2 or node.op not in (INDEX, ASSIGN):
        return False
    table, index = node.args[0], node.args[-1]
    if table.op is not CALL:
        return False
    function, args, options = table.args
    if node.op is INDEX:
        return function in (np.eye, np.identity) and len(args) == 1 and not options and idioms.are_positions(index)
    return function is np.zeros and is_number(node.args[1], 1) and idioms.labels_in(index, len(node.value)) is not None
