"""A plain NumPy loss trains on every backend, or the backend says why it cannot."""

import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor

import gradparity as gp
from gradparity.shared.tracing import batches
from gradparity.testing import OPTIMIZERS, assert_close
from tests.support import models
from tests.support.installed import FRAMEWORKS, MODES, require

pytestmark = pytest.mark.usefixtures("one_thread")
TABLE = np.array([0.5, -1, 2])


@pytest.mark.parametrize("backend", ["numpy", *FRAMEWORKS])
def test_a_poisson_regression_reaches_its_optimum(backend):
    require(backend)
    problem = models.problem("poisson")
    best = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(problem.X, problem.y)
    run = gp.get_trainer(backend, problem).fit(gp.SGD(gp.safe_rate(problem)), 400)
    assert_close(run.params, {"w": best.coef_, "b": best.intercept_}, 1e-9)


def by_definition(problem, lr, batches):
    """Descent with nothing of ours but the checker's true gradient, which it traces anew for each batch."""
    params = problem.own.params
    for rows in batches:
        args = (params, *problem.data(problem.X[rows], problem.y[rows]))
        wrt = problem.own.loss.__code__.co_varnames[0]
        slopes = problem.by_name(gp.derive(problem.own.loss, *args, wrt=wrt).function(*args))
        params = problem.as_given({name: w - lr * slopes[name] for name, w in problem.by_name(params).items()})
    return problem.by_name(params)


@pytest.mark.parametrize("name", ["poisson", "one_hot", "along_an_axis", "embeddings", "masked"])
def test_each_batch_is_the_losss_own_argument(name):
    problem = models.problem(name)
    result = gp.compare(problem, gp.SGD(0.1), 4, [], batch_size=20)
    expected = by_definition(problem, 0.1, next(result.plan.stages()).rows())
    assert_close(problem.by_name(result.reference.run.params), expected, 1e-12)


@pytest.mark.parametrize("name", models.MAKERS)
def test_the_frameworks_agree_on_mini_batches(name):
    require(*FRAMEWORKS)
    is_compiled = name in (
        "lasso",
        "stable_logistic",
        "relu_layers",
        "one_hot",
        "gated",
    )  # JAX takes a second over each
    backends = FRAMEWORKS if is_compiled else ["torch", "tensorflow"]
    problem, optimizer = models.problem(name, rows=24), list(OPTIMIZERS.values())[len(name) % 5]
    result = gp.compare(problem, optimizer, 5, backends, batch_size=8 if is_compiled else 7)
    assert (result.verdict, result.messages, list(result.backends)) == ("agree", [], ["numpy", *backends]), result


@pytest.mark.parametrize("name", ["one_hot", "poisson"])  # NumPy prepares the batches of one, and not of the other
@pytest.mark.parametrize(("backend", "mode"), [(b, m) for b in FRAMEWORKS[1:] for m in MODES[b][1:]])
def test_compiled_modes_with_a_short_last_batch(name, backend, mode):
    require(backend)
    problem = models.problem(name)
    trainers = gp.get_trainer(backend, problem, mode=mode), gp.get_trainer("numpy", problem)
    got, expected = (trainer.fit(gp.Adam(0.05), 7, batch_size=20) for trainer in trainers)
    assert got.mode == mode
    assert_close(problem.by_name(got.params), problem.by_name(expected.params), 1e-12)


def test_torchs_compiler_follows_the_replay(monkeypatch):
    require("torch")
    import torch

    # Only code generation is left out, which takes ten seconds and knows nothing of ours.
    monkeypatch.setattr(
        torch, "compile", lambda f, options, real=torch.compile, **rest: real(f, backend="aot_eager", **rest)
    )
    result = gp.compare(models.problem("relu_layers"), gp.SGD(0.1), 3, ["torch"], mode="compiled")
    assert (result.verdict, result.messages, result.backends["torch"].run.mode) == ("agree", [], "compiled")


@pytest.mark.parametrize(
    ("target", "is_row_by_row"),
    [
        (lambda X, y: np.log(y + 1) * X[:, 0], True),
        (lambda X, y: TABLE[y].astype(np.float32) + (X - TABLE[0])[:, 1], True),
        (lambda X, y: y / len(y), False),
        (lambda X, y: y / y.__len__(), False),  # a plain number in the trace
        (lambda X, y: y - y.mean(), False),
        (lambda X, y: X[::-1, 0], False),
        (lambda X, y: (X[:, :1] * y)[:, 0], False),
        (lambda X, y: X[y][:, 0], False),
        (lambda X, y: np.cumsum(y), False),
    ],
)
def test_only_what_goes_row_by_row_is_prepared_beforehand(target, is_row_by_row):
    require("torch")
    data = models.problem("one_hot", rows=11)
    problem = gp.Problem(gp.Model(lambda w, X, y: squares(w, X, target(X, y)), np.zeros(4)), data.X, data.y)
    trainer, reference = gp.get_trainer("torch", problem), gp.get_trainer("numpy", problem)
    got, expected = (each.fit(gp.SGD(0.05), 6, batch_size=4).params for each in (trainer, reference))
    np.testing.assert_allclose(got, expected, rtol=1e-12)
    assert (trainer.loop._by_rows[4] is not None) == is_row_by_row


def test_one_trace_serves_every_batch_of_its_size(monkeypatch):
    traces = []
    monkeypatch.setattr(batches, "trace", lambda *a, real=batches.trace, **k: traces.append(1) or real(*a, **k))
    gp.get_trainer("numpy", models.problem("one_hot")).fit(gp.SGD(0.1), 30, batch_size=20)
    assert len(traces) == 2


@pytest.mark.parametrize(
    ("name", "cause"), [("branching", "branches on the parameters"), ("masked", "each batch's values")]
)
def test_a_mode_that_cannot_run_a_model_says_so(name, cause):
    require("tensorflow")
    problem = models.problem(name)
    with pytest.raises(gp.InputError, match=rf"{cause} \(models.py:\d+\)"):
        gp.get_trainer("tensorflow", problem, mode="fused").fit(gp.SGD(0.1), 3, batch_size=9)
    assert gp.get_trainer("tensorflow", problem).fit(gp.SGD(0.1), 21, batch_size=9).mode == "eager"
    result = gp.compare(problem, gp.SGD(0.1), 3, ["tensorflow", "numba"], mode="compiled", batch_size=9)
    assert (result.verdict, result.backends["tensorflow"].run.mode) == ("agree", "eager")
    assert cause in str(result)
    assert "numba was left out" in str(result)


def test_results_are_laid_out_like_the_start_and_nothing_is_changed():
    start, X = [np.ones(2), {"b": 1}], np.arange(6.0).reshape(3, 2)

    def loss(params, X):
        params[0] *= 2
        return np.sum(X @ params[0]) * params[1]["b"]

    trainer = gp.get_trainer("numpy", gp.Problem(gp.Model(loss, start), X))
    np.testing.assert_equal(trainer.loss_and_grad(start), (30, [[12, 18], {"b": 30}]))
    np.testing.assert_equal(trainer.fit(gp.SGD(0.5), 1).params, [[-5, -8], {"b": -14}])
    np.testing.assert_equal(start, [[1, 1], {"b": 1}])
    assert X.flags.writeable


def squares(w, X, y):
    return np.mean((X @ w - y) ** 2)


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        (lambda w, X, y: X @ w - y, {}, r"one real number; got shape \(3,\)"),
        (lambda w, X, y: X.T @ w, {}, "The loss raised ValueError"),
        (lambda w, X, y: np.log(w).sum(), {}, "-inf at the start"),
        (lambda w, X, y: squares(w, X, y) + np.random.default_rng().random(), {}, "The loss is random"),
        (lambda w, X, y: squares(np.frombuffer(w.tobytes()), X, y), {}, "cannot be traced"),
        (lambda w, X, y: np.linalg.norm(w), {}, "NaN at the start"),
        (squares, {"l2": 1}, "into its loss"),
    ],
)
def test_bad_models(loss, options, message):
    with pytest.raises(gp.InputError, match=message):
        gp.get_trainer("numpy", gp.Problem(gp.Model(loss, np.zeros(2)), np.ones((3, 2)), np.ones(3), **options)).fit(
            gp.SGD()
        )


def test_a_loss_below_zero_is_not_taken_for_divergence_and_a_rising_one_is():
    problem = gp.Problem(gp.Model(lambda w, X, y: squares(w, X, y) - 100, np.zeros(2)), np.eye(2), [1.0, 2.0])
    trainer = gp.get_trainer("numpy", problem)
    assert trainer.fit(gp.SGD(0.5), 60).params == pytest.approx([1, 2])
    with pytest.raises(gp.DivergenceError):
        trainer.fit(gp.SGD(5), 60)
