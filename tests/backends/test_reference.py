"""The reference against truths that owe nothing to it."""

import mpmath
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import gradparity as gp
from gradparity.backends.trainers import numpy_trainer
from gradparity.testing import assert_close, make_problem, some_params


def exact_objective(problem, params):
    total = 0
    for x, y in zip(problem.X, problem.y, strict=True):
        z = np.atleast_1d(x.astype(object) @ params["W"] + params.get("b", 0))
        if problem.model == "linear":
            total += sum((z - y) ** 2)
        else:
            z = [0, z[0]] if problem.model == "logistic" else z
            total += mpmath.log(sum(map(mpmath.exp, z))) - z[y]
    return total / (len(problem.X) if problem.reduction == "mean" else 1) + problem.l2 / 2 * (params["W"] ** 2).sum()


@pytest.mark.parametrize("kind", ["linear", "outputs", "logistic", "softmax"])
@pytest.mark.parametrize("options", [{}, {"l2": 0.7, "reduction": "sum"}, {"intercept": False}])
@pytest.mark.parametrize("size", [0, 1, 1e4])
def test_gradient_against_sixty_digits(kind, options, size):
    problem = make_problem(kind, rows=7, **options)
    params = some_params(problem, size=size)
    loss, grads = gp.get_trainer("numpy", problem).loss_and_grad(params)
    with mpmath.workdps(60):
        exact = {name: np.vectorize(mpmath.mpf, otypes=[object])(w) for name, w in params.items()}
        assert loss == pytest.approx(float(exact_objective(problem, exact)), rel=1e-13)
        truth, h = {name: np.zeros(w.shape) for name, w in exact.items()}, mpmath.mpf(10) ** -30
        for name, w in exact.items():
            for index in np.ndindex(w.shape):
                moved = {**exact, name: w.copy()}
                moved[name][index] += h
                truth[name][index] = (exact_objective(problem, moved) - exact_objective(problem, exact)) / h
    assert_close(grads, truth, 1e-14)


@pytest.mark.parametrize("kind", ["linear", "outputs", "logistic", "softmax"])
def test_row_blocks_add_up(kind, monkeypatch):
    problem = make_problem(kind, rows=700, l2=0.1)
    whole = gp.get_trainer("numpy", problem).loss_and_grad(some_params(problem))
    monkeypatch.setattr(numpy_trainer, "BLOCK_BYTES", 1)
    blocks = gp.get_trainer("numpy", problem).loss_and_grad(some_params(problem))
    assert blocks[0] == pytest.approx(whole[0], rel=1e-14)
    assert_close(blocks[1], whole[1], 1e-14)


def optimum(problem):
    return gp.get_trainer("numpy", problem).fit(gp.SGD(gp.safe_rate(problem), momentum=0.9), 1500).params


@pytest.mark.parametrize("kind", ["linear", "outputs"])
def test_descent_reaches_least_squares_and_ridge(kind):
    problem = make_problem(kind)
    solution = np.linalg.lstsq(np.c_[problem.X, np.ones(23)], problem.y)[0]
    assert_close(optimum(problem), {"W": solution[:-1], "b": solution[-1]}, 1e-12)
    ridge = Ridge(alpha=1.5).fit(problem.X, problem.y)
    penalised = make_problem(kind, l2=3, reduction="sum")
    assert_close(optimum(penalised), {"W": ridge.coef_.T, "b": ridge.intercept_}, 1e-12)


@pytest.mark.parametrize("model", ["logistic", "softmax"])
def test_descent_reaches_scikit_learns_classifier(model):
    problem = make_problem(model, rows=60, l2=2, reduction="sum")
    fitted = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-13).fit(problem.X, problem.y)
    expected = {"W": fitted.coef_.T.squeeze(), "b": fitted.intercept_.squeeze()}
    assert_close(optimum(problem), expected, 1e-9)
    trainer = gp.get_trainer("numpy", problem)
    np.testing.assert_allclose(trainer.predict_proba(expected, problem.X), fitted.predict_proba(problem.X))
    np.testing.assert_array_equal(trainer.predict(expected, problem.X), fitted.predict(problem.X))
