"""Every row of the operation table has the right value and the right slope."""

import numpy as np
import pytest

import gradparity as gp
from gradparity.shared.autodiff import forward, reverse
from gradparity.shared.autodiff.operations import OPERATIONS
from tests.support.expressions import EXPRESSIONS, X, as_loss, slopes, traced


def test_the_expressions_use_the_whole_table():
    used = {node.op.name for expression in EXPRESSIONS for node in traced(as_loss(expression)).varying}
    assert used >= OPERATIONS.keys()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_value_and_gradient(expression):
    loss = as_loss(expression)
    program = traced(loss)
    values = program.run([X])
    assert values[program.output] == pytest.approx(loss(X.copy()), rel=1e-12)
    steps = 1e-6 * np.eye(9).reshape(9, 3, 3)
    differences = [(loss(X + step) - loss(X - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(reverse.gradient(program, values), differences, rtol=1e-6, atol=1e-7)
    slopes_forward = [forward.tangents(program, values, [1e6 * step]).get(program.output, 0.0) for step in steps]
    np.testing.assert_allclose(np.ravel(slopes_forward), reverse.gradient(program, values), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(("x", "true"), [([0.0, 2, 3], [6, 0, 0]), ([0.0, 0, 3], [0, 0, 0]), ([1.0, 2, 3], [6, 3, 2])])
def test_a_product_with_zeros(x, true):
    assert slopes(lambda x: np.prod(x), np.array(x)).tolist() == true


@pytest.mark.parametrize("rank", range(4))
def test_a_determinant_at_any_rank(rank):
    rng = np.random.default_rng(rank)
    x = np.stack([np.eye(3)[:, :rank] @ rng.normal(size=(rank, 3)), X])
    # Each row's cofactors are the cross product of the other two rows.
    true = np.cross(np.roll(x, -1, 1), np.roll(x, -2, 1))
    np.testing.assert_allclose(slopes(lambda x: np.linalg.det(x).sum(), x), true, atol=1e-14)


def test_a_singular_matrix_and_a_batch_of_one_are_judged_by_the_trace():
    def cofactors(M):
        return np.array([[M[1, 1], -M[1, 0]], [-M[0, 1], M[0, 0]]])

    B = np.random.default_rng(0).normal(size=(4, 3, 2))
    for loss, gradient, at in [
        (lambda M: np.linalg.det(M), cofactors, np.ones((2, 2))),
        (lambda W: np.sum((B @ W[None]) ** 2), lambda W: (2 * B.mT @ (B @ W)).sum(0), np.ones((2, 5))),
    ]:
        assert gp.check(loss, gradient, at).verdict == "correct"
        np.testing.assert_allclose(slopes(loss, at), gradient(at))
