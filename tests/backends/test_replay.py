"""Each framework's replay of a trace has our value and our gradient."""

import numpy as np
import pytest
import scipy.linalg

import gradparity as gp
from gradparity.backends.replay.base_replay import replay
from gradparity.shared.autodiff import reverse
from tests.support.expressions import EXPRESSIONS, X, as_loss, traced
from tests.support.installed import FRAMEWORKS, require


@pytest.mark.parametrize("backend", FRAMEWORKS)
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_value_and_gradient(expression, backend):
    require(backend)
    program = traced(as_loss(expression))
    values = program.run([X])
    built = replay(backend, program)
    with built.adapter.scope():
        value, (gradient,) = built.value_and_grad(built.tensors([X]))
        value, gradient = float(value), built.adapter.array(gradient).ravel()
    assert value == pytest.approx(values[program.output], rel=1e-12)
    np.testing.assert_allclose(gradient, reverse.gradient(program, values), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("backend", FRAMEWORKS)
@pytest.mark.parametrize(
    ("loss", "gradient", "at"),
    [
        (lambda s: np.linalg.slogdet(s * 0.01 * np.eye(200))[1], lambda s: 200 / s, 1.0),
        (lambda w: np.sum(w**2 * ((w > -9) + (w < 9))), lambda w: 2 * w, X[0]),
    ],
    ids=["a determinant that underflows", "masks added together"],
)
def test_a_framework_is_not_blamed_for_our_replay(loss, gradient, at, backend):
    require(backend)
    report = gp.check(loss, gradient, at, backends=[backend])
    assert report.ok
    assert backend in report.oracles


@pytest.mark.parametrize("backend", FRAMEWORKS)
@pytest.mark.parametrize("solver", [np.linalg.eigh, scipy.linalg.eigh], ids=["numpy", "scipy"])
def test_a_framework_gets_the_eigenvectors_signs_that_the_user_saw(solver, backend):
    require(backend)
    weights = np.cos(np.arange(9)).reshape(3, 3)
    program = traced(lambda x: np.sum(solver(x)[1] * weights))
    built = replay(backend, program)
    with built.adapter.scope():
        value, (gradient,) = built.value_and_grad(built.tensors([X]))
        assert float(value) == pytest.approx(np.sum(solver(X)[1] * weights), rel=1e-12)
        true = reverse.gradient(program, program.traced_values())
        np.testing.assert_allclose(built.adapter.array(gradient).ravel(), true, rtol=1e-11, atol=1e-13)
