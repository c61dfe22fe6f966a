"""Derived source holds for other sizes and branches, or says that it does not."""

import math

import numpy as np
import pandas as pd
import pytest

import gradparity as gp
from tests.support.derived import assert_true_gradient, squares, standalone

RNG = np.random.default_rng(0)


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


def test_a_broadcast_is_kept_when_traced_on_one_row():
    def centred(X, w):
        return np.sum((X @ w - (X @ w).mean(0, keepdims=True) - 1) ** 2 + X @ w)

    gradient = standalone(gp.derive(centred, np.ones((1, 2)), np.ones(2)))
    assert gp.check(centred, gradient, RNG.normal(size=(5, 2)), np.ones(2)).verdict == "correct"


W, TABLE, TARGETS = RNG.normal(size=3), RNG.normal(size=(12, 3)), RNG.normal(size=12)


def test_another_length_after_a_python_loop():
    source = gp.derive(lambda w, x: np.mean((np.polyval(w, x) - 1) ** 2), W, TARGETS)
    assert "its length" in source.notes[0]
    for length in (2, 6):
        with pytest.raises(ValueError, match="w whose length is 3"):
            standalone(source)(np.ones(length), TARGETS)


def test_a_loop_over_the_parameters_leaves_the_data_free():
    def loss(w, x):
        a, b, c = np.exp(w)
        return np.sum(np.sin(a * x + b) * c)

    assert_true_gradient(standalone(gp.derive(loss, W, TARGETS)), loss, W, TARGETS[:5] + 1)


def stretchable(w, X, subscripts):
    return np.sum(np.sin(X * w)) + np.sum(np.einsum(subscripts, X, w) ** 2)


@pytest.mark.parametrize(("traced", "other"), [(3, 1), (1, 3)])
def test_step_by_step_any_axis_may_become_a_broadcast(traced, other):
    gradient = standalone(gp.derive(stretchable, W[:traced], TABLE, "ij,j->i"))
    assert_true_gradient(gradient, stretchable, W[:other], TABLE, "ij,j->i")
    assert_true_gradient(gradient, stretchable, W, TABLE[:, :1], "ij,j->i")


@pytest.mark.parametrize(("traced", "other", "shape"), [(3, 1, "d"), (1, 3, "1")])
def test_on_the_board_another_broadcast_is_refused(traced, other, shape):
    gradient = standalone(gp.derive(lambda w, X: stretchable(w, X, "ij,j->i"), W[:traced], TABLE))
    for args in ((W[:other], TABLE), (W, TABLE[:, :1])):
        with pytest.raises(ValueError, match=rf"holds only for real NumPy arrays w \({shape},\), X"):
            gradient(*args)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (TABLE[0], 1.0, "X as a 2-d array, not a 1-d array"),
        (TABLE, TARGETS[:, None], "y as a 1-d array, not a 2-d array"),
        (pd.DataFrame(TABLE), TARGETS, "not a DataFrame"),
        (TABLE, np.ma.masked_less(TARGETS, 0), "not a MaskedArray"),
        (TABLE, TARGETS * 1j, "not an array of complex128"),
    ],
)
def test_another_kind_of_table_is_refused(X, y, message):
    with pytest.raises(ValueError, match=r"real NumPy arrays w \(d,\), X \(n, d\), y \(n,\)"):
        standalone(gp.derive(squares, W, TABLE, TARGETS))(W, X, y)
    step_by_step = gp.derive(lambda w, X, y, kind: squares(w, X, y), W, TABLE, TARGETS, "a string")
    with pytest.raises(ValueError, match=message):
        standalone(step_by_step)(W, X, y, "a string")


def test_the_gradient_is_nan_only_where_the_loss_is():
    y = np.r_[np.nan, TARGETS[1:]]
    assert np.isnan(squares(W, TABLE, y))
    assert np.isnan(standalone(gp.derive(squares, W, TABLE, TARGETS))(W, TABLE, y)).all()
    skips_the_gap = gp.derive(lambda w, X, y: np.sum(((X @ w - y) ** 2)[1:]), W, TABLE, TARGETS)
    step_by_step = gp.derive(lambda w, X, y, kind: squares(w, X, y), W, TABLE, TARGETS, "a string")
    for source, more in ((skips_the_gap, []), (step_by_step, ["a string"])):
        with pytest.raises(ValueError, match="no NaN"):
            standalone(source)(W, TABLE, y, *more)


def test_one_row_is_not_a_batch():
    with pytest.raises(ValueError, match=r"X \(d,\), and a number y"):
        standalone(gp.derive(squares, W, TABLE[0].copy(), 1.0))(W, TABLE[:3], TARGETS[:3])


def test_a_global_keeps_its_rank():
    with pytest.raises(ValueError, match=r"TARGETS \(n,\)"):
        standalone(gp.derive(lambda w: squares(w, TABLE, TARGETS), W))(W, TARGETS=TARGETS[:, None])


def layered(params, x):
    for weights in params.values() if isinstance(params, dict) else params:
        x = np.tanh(weights @ x)
    return x.sum()


A, B = RNG.normal(size=(2, 3, 3))


@pytest.mark.parametrize(
    ("traced", "other"),
    [
        ([A, B], [A, B, A]),
        ({"a": A, "b": B}, {"a": A, "b": B, "c": A}),
        ({"a": A, "b": B}, {"b": B, "a": A}),
        ([A, B], [A[None], B]),
        ([[[1.0, 2.0, 3.0]]], [[[1.0, 2.0, 3.0]], [[1.0]]]),
    ],
)
def test_other_layers_are_refused(traced, other):
    gradient = standalone(gp.derive(lambda params, x: layered(params, x), traced, W))
    assert gp.check(layered, gradient, traced, W, wrt="params").ok
    with pytest.raises(ValueError, match=r"holds only for (real NumPy arrays )?params"):
        gradient(other, W)


def test_math_isclose_keeps_its_own_tolerances():
    def loss(w, lam):
        if math.isclose(lam, 0, abs_tol=0.1):
            return np.sum(w**2)
        return np.sum(w**2) + lam * np.sum(w**4)

    w = np.array([1.0, 2.0])
    with pytest.raises(ValueError, match="branch"):
        gp.derive(loss, w, 0.5, wrt="w").function(w, 0.05)
    assert np.allclose(gp.derive(loss, w, 0.05, wrt="w").function(w, 0.06), 2 * w)
