"""A hint has the verdict of a check, and keeps the cause and the fix back until they are asked for."""

import html
import json
import re

import numpy as np
import pytest

import gradparity as gp
from tests.support.installed import require

rng = np.random.default_rng(0)
X, y, w = rng.normal(size=(12, 3)), rng.normal(size=12), np.array([0.1, 0.2, -0.3])
IDS = np.array([0, 1, 1, 2])


def loss(w):
    h = np.tanh(X @ w)
    return np.mean((h - y) ** 2)


def right(w):
    h = np.tanh(X @ w)
    return 2 * X.T @ ((h - y) * (1 - h**2)) / len(y)


def not_averaged(w):
    h = np.tanh(X @ w)
    return 2 * X.T @ ((h - y) * (1 - h**2))


def uphill(w):
    h = np.tanh(X @ w)
    return -2 * X.T @ ((h - y) * (1 - h**2)) / len(y)


def layered(w):
    z = X @ w
    return np.sum(np.sin(z))


def wrong_rule(w):
    z = X @ w
    dz = np.sin(z)
    return X.T @ dz


def lookup(w):
    return np.sum(w[IDS] ** 2)


def overwritten(w):
    g = np.zeros(3)
    g[IDS] += 2 * w[IDS]
    return g


def everything_in(report):
    return "\n".join([str(report), html.unescape(report._repr_html_()), json.dumps(report.to_dict())])


@pytest.mark.parametrize(
    ("function", "gradient", "line", "cause", "answer"),
    [
        (loss, not_averaged, "return 2 * X.T @ ((h - y) * (1 - h**2))", "constant factor", "/ len("),
        (loss, uphill, "return -2 * X.T @", "wrong sign", "(y - h)"),
        (layered, wrong_rule, "dz = np.sin(z)", "`dz` should be the slope of the loss with respect to `z`", "cos"),
        (lookup, overwritten, "g[IDS] += 2 * w[IDS]", "Some entries", "add.at"),
    ],
)
def test_the_line_then_the_cause_then_the_fix(function, gradient, line, cause, answer):
    first, second, third = (gp.hint(function, gradient, w, level=level) for level in (1, 2, 3))
    for early in (first, second):
        assert (early.verdict, bool(early)) == ("wrong", False)
        assert line in str(early)
        assert line in html.unescape(early._repr_html_())
        assert (early.fix, early.expected, early.causes) == (None, None, [])
        assert answer not in everything_in(early)
        assert "derive" not in everything_in(early)
        assert set(re.findall(r"\d+", re.sub(r"`.*?`|line \d+", "", str(early)))) <= {"2", "3"}  # the levels
    assert cause not in everything_in(first)
    assert cause in str(second)
    assert answer in "".join(third.fix.changed)


def test_the_last_level_is_the_check_itself():
    assert str(gp.hint(loss, uphill, w, level=3)) == str(gp.check(loss, uphill, w))


def test_a_right_answer_gets_the_whole_report():
    report = gp.hint(loss, right, w, seed=3)
    assert report.verdict == "correct"
    assert str(report) == str(gp.check(loss, right, w, seed=3))


def test_an_inconclusive_check_still_says_what_to_do():
    report = gp.hint(lambda w: np.inf * np.sum(w**2), lambda w: w, w)
    assert report.verdict == "inconclusive"
    assert "Start inside its domain" in report.summary


def test_code_with_no_source_has_no_line():
    report = gp.hint(loss, eval("lambda w: 0 * w"), w, level=2)
    assert report.summary.startswith("No one line was found to blame.")
    assert "It is zero" in str(report)


def test_a_custom_op_in_a_framework():
    require("torch")
    import torch

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, g):
            (x,) = ctx.saved_tensors
            return g * x**2

    report = gp.hint(Cube.apply, None, torch.tensor(w), level=2)
    assert "`return g * x**2`" in report.summary
    assert "constant factor" in str(report)
    assert "3 *" not in everything_in(report)


@pytest.mark.parametrize("level", [0, 4, True, 1.5, "fix"])
def test_a_level_that_does_not_exist(level):
    with pytest.raises(gp.InputError, match="level must be"):
        gp.hint(loss, right, w, level=level)
