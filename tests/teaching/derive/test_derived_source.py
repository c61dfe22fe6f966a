"""Derived source stands alone, and is right."""

import ast

import numpy as np
import pytest
from scipy import special

import gradparity as gp
from gradparity.benchmarks.cases.gradient_cases import CASES
from gradparity.benchmarks.random_losses import random_case
from tests.support.derived import assert_true_gradient, standalone
from tests.support.expressions import EXPRESSIONS, as_loss
from tests.support.expressions import X as POINT
from tests.support.processes import cli
from tests.support.tree import ROOT

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_cases(case):
    report = gp.check(case["loss"], standalone(gp.derive(case["loss"], case["params"])), case["params"])
    assert report.verdict == "correct", report


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_every_operation(expression):
    loss = as_loss(expression)
    assert gp.check(loss, standalone(gp.derive(loss, POINT)), POINT).verdict == "correct"


@pytest.mark.parametrize("seed", range(0, 40, 2))
def test_random_losses(seed):
    case = random_case(seed)
    if "through_bytes" in case.source:
        with pytest.raises(gp.InputError):
            gp.derive(case.loss, case.params)
    else:
        report = gp.check(case.loss, standalone(gp.derive(case.loss, case.params)), case.params)
        assert report.verdict == "correct", report


def cross_entropy(X, y, W, b, reg):
    n = X.shape[0]
    scores = X.dot(W) + b
    probs = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return -np.log(probs[range(n), y]).sum() / n + reg * np.sum(W * W)


def test_other_rows_and_hyperparameters_with_the_users_names():
    W, b = RNG.normal(size=(4, 3)), np.zeros(3)
    source = gp.derive(cross_entropy, RNG.normal(size=(6, 4)), np.arange(6) % 3, W, b, 0.1)
    assert not source.notes
    function = next(node for node in ast.parse(str(source)).body if getattr(node, "name", "") == "gradient")
    assigned = {ast.unparse(node.targets[0]) for node in function.body if isinstance(node, ast.Assign)}
    assert assigned >= {"scores", "probs", "dscores"}
    assert ast.unparse(function.body[-1]) == "return (dW, db)"
    for rows in (1, 17):
        X, y = RNG.normal(size=(rows, 4)), RNG.integers(3, size=rows)
        assert gp.check(cross_entropy, standalone(source), X, y, W, b, 0.7).verdict == "correct"


def test_step_by_step_source_quotes_the_users_lines():
    def loss(w):
        return np.sin(w) if w > 0 else w

    assert f"# np.sin(w) (test_derived_source.py:{loss.__code__.co_firstlineno + 1})" in gp.derive(loss, 1.0)


def test_globals_can_be_replaced():
    X = RNG.normal(size=(5, 2))
    gradient = standalone(gp.derive(lambda w: np.mean(X @ w), np.ones(2)))
    np.testing.assert_allclose(gradient(np.ones(2)), X.mean(0))
    np.testing.assert_allclose(gradient(np.ones(2), X=np.ones((9, 2))), 1)


def test_a_branch_of_where_that_is_not_taken_gives_no_nan():
    source = gp.derive(lambda w: np.where(w > 0, np.sqrt(w), 0).sum(), np.array([4.0, -1.0]))
    with np.errstate(invalid="ignore"):
        assert standalone(source)(np.array([4.0, -1.0])).tolist() == [0.25, 0]


def test_an_untraceable_loss_is_refused():
    with pytest.raises(gp.InputError, match=r"no rule for numpy\.i0"):
        gp.derive(lambda w: np.i0(w).sum(), np.ones(2))


def test_the_command():
    done = cli("derive", ROOT / "examples/gradients/line_fit.py")
    assert standalone(done.stdout)(0, 0) == pytest.approx((-22.12, -6.08))
    assert "gradparity derive" in cli("check", ROOT / "examples/gradients/line_fit.py", "--backends=none").stdout


W, TABLE, TARGETS = RNG.normal(size=3), RNG.normal(size=(12, 3)), RNG.normal(size=12)


@pytest.mark.parametrize("start", [W, np.zeros(3)])
def test_kinks_that_cancel_raise(start):
    def loss(w, X):
        z = X @ w
        e = np.exp(-np.abs(z))
        return np.sum(np.where(z >= 0, 1, e) / (1 + e))

    source = gp.derive(loss, start, TABLE)
    assert "raises there" in source.notes[0]
    assert_true_gradient(standalone(source), loss, W, TABLE)
    with pytest.raises(ValueError, match="off the kink"):
        standalone(source)(np.zeros(3), TABLE)


def test_on_a_kink_relu_is_flat_and_others_take_the_middle_slope():
    source = gp.derive(lambda w: np.abs(w[0]) + np.maximum(w[1], 0) + np.minimum(w[2], 0), W)
    assert standalone(source)(np.zeros(3)).tolist() == [0, 0, 0.5]


def test_an_argument_may_have_a_helpers_name():
    def loss(positions, require):
        return require * np.sum((positions - np.roll(positions, 1)) ** 2)

    assert_true_gradient(standalone(gp.derive(loss, W, 2.0, wrt="positions")), loss, TARGETS, 3.0)


def masked_ratio(w, X, c):
    return np.sum((X @ w) ** 2 * np.divide(1.0, c, out=np.full_like(c, 7.0), where=c != 0))


GAP = np.r_[np.nan, TARGETS[1:]]


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (masked_ratio, np.arange(12.0)),
        (lambda w, X, y: np.nanmean((X @ w - y) ** 2), GAP),
        (lambda w, X, y: np.nansum(np.exp(X @ w * y)), GAP),
        (lambda w, X, y: np.sum(np.nan_to_num(X @ w - y) ** 2), GAP),
        (lambda w, X, y: np.sum(np.fmax(X @ w, y) ** 2), GAP),
        (lambda w, X, y: np.mean(((X @ w - y) ** 2)[~np.isnan(y)]), GAP),
        (lambda w, X, y: np.sum(np.where(np.isfinite(y), (X @ w - y) ** 2, 0)), GAP),
        (lambda w, X, y: np.sum(np.sin(X @ w) * (np.asarray(y, float) + y)), TARGETS > 0),
        (lambda w, X, y: np.sum(np.log(special.ndtr(y * (X @ w)))), 4 * np.arange(12)),
    ],
)
def test_gaps_zeros_and_other_dtypes(loss, y):
    assert_true_gradient(standalone(gp.derive(loss, W, TABLE, TARGETS)), loss, W, TABLE, y)


def test_a_product_at_a_zero():
    assert standalone(gp.derive(lambda w: np.prod(w), W))(np.array([0.0, 2, 3])).tolist() == [6, 0, 0]


def test_a_determinant_whether_singular_or_not():
    gradient = standalone(gp.derive(lambda M: np.linalg.det(M), np.eye(2)))
    np.testing.assert_allclose(gradient(np.eye(2)), np.eye(2))
    np.testing.assert_allclose(gradient(np.ones((2, 2))), [[1, -1], [-1, 1]])


def test_an_array_is_summed_and_the_source_says_so():
    def residuals(w, X):
        return np.sin(X @ w)

    source = gp.derive(residuals, W, TABLE)
    assert "sum of its entries" in source.notes[0]
    assert_true_gradient(standalone(source), residuals, W, TABLE[:1])
    with pytest.raises(ValueError, match=r"shape is \(1,\)"):
        standalone(gp.derive(residuals, W, TABLE[:1]))(W, TABLE)
