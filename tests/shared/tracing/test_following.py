"""Every function and attribute that the tracer follows is tested, and is told from others of its name."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special

from gradparity.shared.tracing import trace
from gradparity.shared.tracing.following import followed
from gradparity.shared.tracing.tape import UntraceableError
from tests.support.expressions import EXPRESSIONS, as_loss, slopes, traced

CUBE = np.random.default_rng(0).uniform(0.5, 1.5, (3, 3, 3))


def test_the_expressions_use_all_that_is_followed(monkeypatch):
    table = followed()
    assert {scipy.linalg.solve, scipy.special.expit} <= table.keys()
    unused = {*table, *trace.ATTRIBUTES}

    def noting(key, rule):
        def noted(*args, **options):
            unused.discard(key)
            return rule(*args, **options)

        return noted

    functions = {function: noting(function, rule) for function, rule in table.items()}
    attributes = {name: noting(name, rule) for name, rule in trace.ATTRIBUTES.items()}
    monkeypatch.setattr(trace, "followed", lambda: functions)
    monkeypatch.setattr(trace, "ATTRIBUTES", attributes)
    for expression in EXPRESSIONS:
        traced(as_loss(expression))
    assert unused == set()


def assert_true_slopes(function):
    shape = np.shape(function(CUBE))
    weights = np.cos(np.arange(np.prod(shape))).reshape(shape)

    def loss(x):
        return np.sum(function(x) * weights)

    steps = 1e-6 * np.eye(CUBE.size).reshape(-1, *CUBE.shape)
    differences = [(loss(CUBE + step) - loss(CUBE - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(slopes(loss, CUBE).ravel(), differences, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda x: np.trace(x), lambda x: np.linalg.trace(x)),
        (lambda x: np.diagonal(x), lambda x: np.linalg.diagonal(x)),
        (lambda x: np.add.reduce(x), lambda x: np.logaddexp.reduce(x)),
    ],
    ids=["trace", "diagonal", "reduce"],
)
def test_namesakes_have_a_rule_each(one, other):
    assert not np.allclose(one(CUBE), other(CUBE))
    assert_true_slopes(one)
    assert_true_slopes(other)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.multiply.reduce(x),
        lambda x: np.add.outer(x[0, 0], x[1, 1]),
        lambda x: np.emath.power(x, 2),
        lambda x: np.polynomial.polynomial.polyval(x[0, 0], x[1, 1]),
    ],
    ids=["multiply.reduce", "add.outer", "emath.power", "polynomial.polyval"],
)
def test_a_namesake_with_no_rule_borrows_none(function):
    with pytest.raises(UntraceableError):
        assert_true_slopes(function)


def test_a_users_function_with_a_followed_name_is_read_as_written():
    def tanh(x):
        return x**3

    assert_true_slopes(lambda x: tanh(x))
