"""The reference against truths that owe nothing to it."""

import pickle
from dataclasses import replace

import mpmath
import numpy as np
import pytest
from helpers import require
from sklearn.linear_model import LogisticRegression, Ridge

import gradparity as gp
from gradparity.backends.trainers import numpy_trainer
from gradparity.shared.training.plan import Plan
from gradparity.testing import OPTIMIZERS, assert_close, make_problem, some_params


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


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("schedule", [None, gp.StepLR(7, 0.5), gp.ExponentialLR(0.95), gp.CosineAnnealingLR(30, 1e-3)])
def test_optimisers_against_torch_optim(name, schedule):
    require("torch")
    import torch

    problem, ours = make_problem("softmax"), replace(OPTIMIZERS[name], schedule=schedule)
    trainer, start = gp.get_trainer("numpy", problem), some_params(problem)
    tensors = {key: torch.tensor(w) for key, w in start.items()}
    settings = {key: value for key, value in vars(ours).items() if key != "schedule"}
    theirs = getattr(torch.optim, type(ours).__name__)(tensors.values(), **settings)
    scheduler = schedule and getattr(torch.optim.lr_scheduler, type(schedule).__name__)(theirs, **vars(schedule))
    for _ in range(30):
        for key, g in trainer.loss_and_grad({key: w.numpy() for key, w in tensors.items()})[1].items():
            tensors[key].grad = torch.tensor(g)
        theirs.step()
        if scheduler:
            scheduler.step()
    assert_close(trainer.fit(ours, 30, start).params, {key: w.numpy() for key, w in tensors.items()}, 1e-13)


@pytest.mark.parametrize("batch_size", [1, 5, 22])
def test_each_epoch_uses_every_row_once(batch_size):
    plan = Plan(make_problem("linear"), gp.SGD(0.1), 3 * -(-23 // batch_size), batch_size, seed=2)
    rows = [np.concatenate([r for stage in plan.stages(length) for r in stage.rows()]) for length in (None, 1, 7)]
    assert rows[0].tolist() == rows[1].tolist() == rows[2].tolist()
    epochs = rows[0].reshape(3, 23)
    assert (np.sort(epochs) == np.arange(23)).all()
    assert epochs[0].tolist() != epochs[1].tolist()


def test_the_curve_of_a_mini_batch_run_is_the_loss_on_all_rows():
    trainer = gp.get_trainer("numpy", make_problem("logistic"))
    run = pickle.loads(pickle.dumps(trainer.fit(gp.SGD(0.1), 6, batch_size=5)))
    expected = [trainer.loss(trainer.fit(gp.SGD(0.1), t, batch_size=5).params) for t in range(7)]
    assert run.losses.tolist() == expected
    assert len(run.batch_losses) == 6


@pytest.mark.parametrize("optimizer", [gp.SGD(1), gp.SGD(1, momentum=0.5), gp.SGD(1, momentum=0.5, nesterov=True)])
@pytest.mark.parametrize("options", [{}, {"l2": 3.0}, {"intercept": False, "reduction": "sum"}])
@pytest.mark.parametrize("rows", [3, 23])
def test_the_stable_rate_is_the_edge(optimizer, options, rows):
    trainer = gp.get_trainer("numpy", make_problem("linear", rows, **options))
    with pytest.raises(gp.DivergenceError) as caught:
        trainer.fit(replace(optimizer, lr=50), 100)
    limit = caught.value.stable_rate
    losses = trainer.fit(replace(optimizer, lr=0.99 * limit), 1000).losses
    assert losses[-1] < losses[0]
    with pytest.raises(gp.DivergenceError):
        trainer.fit(replace(optimizer, lr=1.01 * limit), 1000)


def test_a_leap_from_the_optimum_is_not_divergence():
    trainer = gp.get_trainer("numpy", gp.Problem("linear", [1e7, 2e7, 3e7], [1, 2, 3]))
    losses = trainer.fit(gp.AdamW(0.5), 50, {"W": [1e-7], "b": 1e-9}).losses
    assert losses.max() > 1e12 * losses[0]


def test_the_curvature_of_wide_data():
    data = gp.synthetic("linear", 5, 600)
    A = np.c_[data.X, np.ones(5)]
    largest = np.linalg.eigvalsh(2 / 5 * A.T @ A + np.diag([30.0] * 600 + [0]))[-1]
    assert gp.safe_rate(gp.Problem("linear", data.X, data.y, l2=30)) == pytest.approx(1 / largest, rel=1e-8)
