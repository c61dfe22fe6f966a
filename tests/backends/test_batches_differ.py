"""A trace is reused only for batches that it holds for. The right answers come from a plain descent."""

import numpy as np
import pandas as pd
import pytest

import gradparity as gp
from gradparity.shared.tracing.batches import BatchTrace
from gradparity.shared.training.plan import Plan
from tests.support.installed import require

pytestmark = pytest.mark.usefixtures("one_thread")
rng = np.random.default_rng(0)
X = rng.normal(size=(48, 3))
y = (rng.random(48) < 0.4).astype(int)
SGD = gp.SGD(0.05)


def weighted(weight, y=y):
    return gp.Problem(gp.Model(lambda w, X, y: weight(X, y) * np.mean((X @ w - y) ** 2), np.zeros(3)), X, y)


def descent(weight, problem, steps, batch_size):
    w = np.zeros(3)
    for rows in next(Plan(problem, SGD, steps, batch_size).stages()).rows():
        X, y = problem.X[rows], problem.y[rows]
        w = w - SGD.lr * weight(X, y) * 2 * X.T @ (X @ w - y) / len(y)
    return w


def odds(X, y):
    counts = np.bincount(y, minlength=2)
    return counts[0] / counts[1]


WEIGHTS = {
    "counts": odds,
    "item": lambda X, y: y.var().item(),
    "column": lambda X, y: 1 + X.mean(0)[1],
    "flat": lambda X, y: 1 + y.flat[0],
    "singular value": lambda X, y: np.linalg.svd(X)[1][0] / 5,
    "histogram": lambda X, y: np.histogram(X, 3)[0][0] / 9,
    "complex": lambda X, y: np.abs(np.fft.fft(y + 1))[1],
    "length": lambda X, y: len(y[y == 1]) / len(y),
    "size": lambda X, y: np.unique(np.round(X)).size / 5,
    "ones": lambda X, y: np.ones_like(y[y > 0]).sum() / 9,
    "item of ones": lambda X, y: np.ones_like(y[y > 0]).sum().item() / 9,
    "given shape": lambda X, y: np.ones_like(y, shape=y.sum()).sum() / 9,
    "compress": lambda X, y: X[:, 0].compress(y > 0).std(),
    "clip": lambda X, y: X.clip(0).mean(),
    "imag": lambda X, y: 1 + X.imag.sum(),
    "pandas": lambda X, y: pd.Series(y.tolist()).map({0: 0.5, 1: 2.0}).mean(),
}


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_number_from_the_batch_is_that_batchs_own(backend, name):
    require(backend)
    problem = weighted(WEIGHTS[name])
    run = gp.get_trainer(backend, problem).fit(SGD, 6, batch_size=16)
    np.testing.assert_allclose(run.params, descent(WEIGHTS[name], problem, 6, 16), rtol=1e-12)


def test_a_compiled_loop_follows_a_rare_batch():
    require("jax")

    def both(X, y):
        return 1 + len(y[y * y.sum() == 2])

    # The two ones first meet in a batch after those that are looked at before compiling.
    batches = next(Plan(weighted(both), SGD, 80, 2).stages()).rows()
    seen = {frozenset(rows) for rows in [*batches[:48], (0, 1)]}
    pair = next(rows for rows in batches[48:] if frozenset(rows) not in seen)
    problem = weighted(both, np.isin(np.arange(48), pair).astype(int))
    run = gp.get_trainer("jax", problem, mode="fused").fit(SGD, 80, batch_size=2)
    np.testing.assert_allclose(run.params, descent(both, problem, 80, 2), rtol=1e-12)


@pytest.fixture
def leaking(monkeypatch):
    """A tracer that forgets what its traces rely on."""
    monkeypatch.setattr(BatchTrace, "_rely", lambda *args: None)


def test_a_stale_trace_stops_a_fit(leaking):
    with pytest.raises(gp.InputError, match="does not carry over"):
        gp.get_trainer("numpy", weighted(odds)).fit(SGD, 6, batch_size=16)


def test_a_trace_that_is_stale_on_one_batch_stops_a_comparison(leaking):
    rare = next(Plan(weighted(odds), SGD, 3, 16).stages()).rows()[2][0]  # a plain fit does not look at the third step
    problem = weighted(lambda X, y: 1 + y.max().item(), (np.arange(48) == rare).astype(int))
    with pytest.raises(gp.InputError, match="does not carry over"):
        gp.compare(problem, SGD, 3, [], batch_size=16)


def test_chance_that_the_start_hides_is_found():
    chance = np.random.default_rng(0)

    def dropout(w, X, y):
        return np.mean((X * (chance.random(X.shape) > 0.1) @ w - y) ** 2)

    with pytest.raises(gp.InputError, match="The loss is random"):
        gp.Problem(gp.Model(dropout, np.zeros(3)), X, y)


def test_chance_that_sets_in_during_a_run_is_found():
    chance = np.random.default_rng(0)

    def noisy(w, X, y):
        return np.mean((X @ w - 5) ** 2) + np.sum((w - 5) ** 2) + np.maximum(w[0] - 1, 0) * chance.random()

    with pytest.raises(gp.InputError, match="The loss is random"):
        gp.compare(gp.Problem(gp.Model(noisy, np.zeros(3)), X, y), SGD, 10, [])


def test_a_loss_may_fail_beside_its_start():
    def on_the_edge(w, X, y):
        if np.any(w < 0):
            raise ValueError("negative")
        return np.sum((w - 1) ** 2)

    assert gp.Problem(gp.Model(on_the_edge, np.zeros(9)), X, y).size == 9
