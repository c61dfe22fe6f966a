"""The mission: for every model, each framework's autodiff agrees with the gradient derived by hand in NumPy."""

import numpy as np
import pytest

import gradparity as gp
from gradparity.shared.models import MODELS
from tests.support.installed import require

pytestmark = [
    pytest.mark.parametrize("backend", ["torch", "jax", "tensorflow", "numba"]),
    pytest.mark.parametrize("model", MODELS),
]


@pytest.fixture
def problem(model):
    data = gp.synthetic(model, rows=50, features=4)
    return gp.Problem(model, data.X, data.y, l2=0.1)


@pytest.fixture
def reference(problem):
    return gp.get_trainer("numpy", problem)


@pytest.fixture
def trainer(backend, problem):
    require(backend)
    try:
        return gp.get_trainer(backend, problem)
    except gp.InputError as error:
        if backend == "numba" and "has no kernel" in str(error):  # a new model needs only the four lessons
            pytest.skip(str(error))
        raise


def assert_same(got, expected):
    assert got.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(got[name], expected[name], rtol=1e-12, atol=1e-14, equal_nan=False, strict=True)


def test_the_gradients_are_the_references(trainer, reference, problem):
    rng = np.random.default_rng(0)
    params = {name: rng.normal(size=shape) for name, shape in problem.shapes.items()}

    loss, gradients = trainer.loss_and_grad(params)
    expected_loss, expected_gradients = reference.loss_and_grad(params)

    assert loss == pytest.approx(expected_loss, rel=1e-12)
    assert_same(gradients, expected_gradients)


def test_training_ends_at_the_references_parameters(trainer, reference):
    run = trainer.fit(gp.SGD(lr=0.1), steps=100)
    expected = reference.fit(gp.SGD(lr=0.1), steps=100)

    assert run.losses[-1] < run.losses[0]
    assert_same(run.params, expected.params)
