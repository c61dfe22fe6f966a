"""The default rate for a user's model: a kink does not slow it, and a sharp batch does not throw it off."""

import numpy as np
import pytest

import gradparity as gp

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
y = X @ [1, -2, 0.5] + rng.normal(size=200)
counts = rng.poisson(np.exp(X[:, 0]))


def problem_of(loss, targets=y, start=0.0):
    return gp.Problem(gp.Model(loss, np.full(3, start)), X, targets)


def squares(w, X, y):
    return np.mean((X @ w - y) ** 2)


def losses(problem, rate, batch_size=None):
    return gp.get_trainer("numpy", problem).fit(gp.SGD(rate), 200, batch_size=batch_size).losses


@pytest.mark.parametrize("start", [0.0, 0.1])
@pytest.mark.parametrize("kinked", [lambda w: w, np.diff], ids=["lasso", "fused lasso"])
def test_a_kink_is_not_curvature(kinked, start):
    problem = problem_of(lambda w, X, y: squares(w, X, y) + 0.1 * np.abs(kinked(w)).sum(), start=start)
    assert gp.safe_rate(problem) == pytest.approx(1 / np.linalg.eigvalsh(2 * X.T @ X / len(X))[-1], rel=0.1)


@pytest.mark.parametrize(
    "loss",
    [
        lambda w, X, y: squares(w, X, y) + 1.5 * np.abs(w).sum(),
        lambda w, X, y: np.maximum(0, 1 - np.sign(y) * (X @ w)).mean() + 0.01 * w @ w,
    ],
    ids=["lasso", "hinge"],
)
def test_a_run_that_ends_on_a_kink_comes_near_the_least_loss(loss):
    problem = problem_of(loss)
    curve, least = losses(problem, gp.safe_rate(problem)), min(losses(problem, rate).min() for rate in (0.02, 0.5))
    assert curve[-20:].max() - least < 0.1 * (curve[0] - least)


@pytest.mark.parametrize("batch_size", [4, 16, 64, 199])
def test_the_rate_for_batches_allows_for_the_sharpest(batch_size):
    problem = problem_of(lambda w, X, y: np.mean(np.exp(X @ w) - y * (X @ w)), counts)
    rate = gp.safe_rate(problem, batch_size)
    assert rate <= gp.safe_rate(problem)
    curve = losses(problem, rate, batch_size)
    assert curve.max() == curve[0] == 1
    assert curve[-1] < 0.3
