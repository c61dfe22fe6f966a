"""Derived source stands alone, is right, and knows where it is not."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, cli
from test_operations import EXPRESSIONS, as_loss
from test_operations import X as POINT

import gradparity as gp
from gradparity.benchmarks.gradient_cases import CASES
from gradparity.benchmarks.random_losses import random_case

RNG = np.random.default_rng(0)


def standalone(source):
    assert "gradparity" not in source
    scope = {}
    exec(str(source), scope)
    return scope["gradient"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_cases(case):
    report = gp.check(case["loss"], standalone(gp.derive(case["loss"], case["params"])), case["params"])
    assert report.verdict == "correct", report


@pytest.mark.parametrize("expression", [e for e in EXPRESSIONS if "linalg.inv" not in e])
def test_every_operation(expression):
    loss = as_loss(expression)
    assert gp.check(loss, standalone(gp.derive(loss, POINT)), POINT).verdict == "correct"


@pytest.mark.parametrize("seed", [seed for seed in range(0, 40, 2) if random_case(seed).well_scaled])
def test_random_losses(seed):
    case = random_case(seed)
    assert gp.check(case.loss, standalone(gp.derive(case.loss, case.params)), case.params).ok


def cross_entropy(X, y, W, b, reg):
    n = X.shape[0]
    scores = X.dot(W) + b
    probs = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return -np.log(probs[range(n), y]).sum() / n + reg * np.sum(W * W)


def test_other_rows_and_hyperparameters_with_the_users_names():
    W, b = RNG.normal(size=(4, 3)), np.zeros(3)
    source = gp.derive(cross_entropy, RNG.normal(size=(6, 4)), np.arange(6) % 3, W, b, 0.1)
    assert not source.notes
    assert all(word in source for word in ("dscores", "dprobs", "return dW, db", "# X.dot(W) + b"))
    for rows in (1, 17):
        X, y = RNG.normal(size=(rows, 4)), RNG.integers(3, size=rows)
        assert gp.check(cross_entropy, standalone(source), X, y, W, b, 0.7).verdict == "correct"


def test_globals_can_be_replaced():
    X = RNG.normal(size=(5, 2))
    gradient = standalone(gp.derive(lambda w: np.mean(X @ w), np.ones(2)))
    np.testing.assert_allclose(gradient(np.ones(2)), X.mean(0))
    np.testing.assert_allclose(gradient(np.ones(2), X=np.ones((9, 2))), 1)


def test_a_branch_is_declared_and_enforced():
    source = gp.derive(lambda w: w**2 if w > 0 else -w, 3.0)
    assert "only on the branch" in source.notes[0]
    assert standalone(source)(2.0) == 4
    with pytest.raises(ValueError, match="branch"):
        standalone(source)(-2.0)


@pytest.mark.parametrize("kind", [list, np.array])
def test_a_loop_over_the_data_is_declared_and_enforced(kind):
    source = gp.derive(lambda w, xs: sum((w * x) ** 2 for x in xs), 1.0, kind([1.0, 2.0]))
    assert standalone(source)(1.0, kind([1.0, 2.0])) == 10
    with pytest.raises(ValueError, match="xs that was traced"):
        standalone(source)(1.0, kind([1.0, 3.0]))


def penalised(X, w, lam=0.0, kind="l2", act=np.tanh):
    loss = np.mean(act(X[:8] @ w if len(X) > 8 else X @ w))
    return loss + lam * (w @ w if kind == "l2" else abs(w).sum()) if lam else loss


@pytest.mark.parametrize("change", [{"lam": 0.0}, {"kind": "l1"}, {"act": np.sin}, {"X": np.ones((9, 2))}])
def test_nothing_that_python_decided_is_ignored(change):
    traced = {"X": np.eye(2), "w": np.ones(2), "lam": 0.5, "kind": "l2", "act": np.tanh}
    gradient = standalone(gp.derive(penalised, **traced))
    assert gp.check(penalised, gradient, **traced | {"X": np.ones((5, 2)), "lam": 2.0}, wrt="w").verdict == "correct"
    with pytest.raises(ValueError, match="holds only"):
        gradient(**traced | change)


def test_defaults_and_settings_objects_stay_arguments():
    gradient = standalone(gp.derive(lambda w, cfg, lam=0.1: lam * cfg.k * w**2, 1.0, SimpleNamespace(k=2.0)))
    assert gradient(1.0, SimpleNamespace(k=2.0)) == pytest.approx(0.4)
    assert gradient(1.0, SimpleNamespace(k=5.0), 3.0) == 30


def test_a_broadcast_is_kept_when_traced_on_one_row():
    def centred(X, w):
        return np.sum((X @ w - (X @ w).mean(0, keepdims=True) - 1) ** 2 + X @ w)

    gradient = standalone(gp.derive(centred, np.ones((1, 2)), np.ones(2)))
    assert gp.check(centred, gradient, RNG.normal(size=(5, 2)), np.ones(2)).verdict == "correct"


def test_a_branch_of_where_that_is_not_taken_gives_no_nan():
    source = gp.derive(lambda w: np.where(w > 0, np.sqrt(w), 0).sum(), np.array([4.0, -1.0]))
    with np.errstate(invalid="ignore"):
        assert standalone(source)(np.array([4.0, -1.0])).tolist() == [0.25, 0]


def test_an_untraceable_loss_is_refused():
    with pytest.raises(gp.InputError, match="no rule for i0"):
        gp.derive(lambda w: np.i0(w).sum(), np.ones(2))


def test_the_command():
    done = cli("derive", ROOT / "examples/gradients/line_fit.py")
    assert standalone(done.stdout)(0, 0) == pytest.approx((-22.12, -6.08))
    assert "gradparity derive" in cli("check", ROOT / "examples/gradients/line_fit.py", "--backends=none").stdout
