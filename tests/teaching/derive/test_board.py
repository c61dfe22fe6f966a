"""For ordinary losses the source is what one would write on the board, and still right or refused for other inputs."""

import inspect

import numpy as np
import pytest
from latex2mathml.converter import convert
from scipy import special

import gradparity as gp
from gradparity.benchmarks.cases import spellings
from gradparity.benchmarks.derived import length
from tests.support import models
from tests.support.derived import assert_true_gradient, standalone
from tests.support.processes import cli

RNG = np.random.default_rng(0)


def lines_of(source):
    return [line.strip() for line in source.splitlines() if line.strip()]


@pytest.mark.parametrize(("loss", "by_hand"), spellings.SPELLINGS.items(), ids=lambda f: f.__name__)
def test_every_spelling_is_short_and_right_at_other_sizes(loss, by_hand):
    source = gp.derive(loss, *spellings.arguments(by_hand, 7, 4))
    assert length(source) <= 2 * length(inspect.getsource(by_hand))
    assert (source.count("def "), ".max(" in source, source.notes) == (1, False, [])
    for rows, features in ((1, 1), (3, 3), (20, 5)):
        args = spellings.arguments(by_hand, rows, features, seed=1)
        for got, expected in zip(standalone(source)(*args), by_hand(*args), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-14, strict=True)
    with pytest.raises(ValueError, match="holds only for"):
        standalone(source)(*args[:-1], args[-1][:, None])
    assert convert(source.latex).count("<mtr>") > 2 or "aligned" in source.latex


def test_softmax_regression_ends_as_in_a_textbook():
    source = gp.derive(spellings.softmax_by_picking, *spellings.arguments(spellings.softmax, 7, 4))
    assert lines_of(source)[-4:] == ["dz = (p - onehot) / n", "dW = X.T @ dz", "db = dz.sum(axis=0)", "return dW, db"]
    assert r"\frac{\partial L}{\partial z} &= \frac{p - \mathrm{onehot}}{n}" in source.latex
    assert r"\frac{\partial L}{\partial W} &= {X}^\top \, \frac{\partial L}{\partial z}" in source._repr_markdown_()


@pytest.mark.parametrize(
    ("expression", "line"),
    [
        ("np.sum(w**3)", "dw = 3 * w ** 2"),
        ("np.sum((X @ w - y) ** 2) / (2 * len(y)) + lam / 2 * np.sum(w * w)", "dw = lam * w + X.T @ dresidual"),
        ("np.mean(np.log1p(np.exp(-y * (X @ w))))", "dw = X.T @ dz"),
        ("np.mean(np.maximum(0, 1 - y * (X @ w))) + 0.01 * np.abs(w).sum()", "dw = 0.01 * np.sign(w) + X.T @ dz"),
        ("np.mean((X[:, 1:] @ w[1:] + w[0] - y) ** 2)", "dw[0] += dz.sum()"),
        ("np.mean(X @ w) + np.sum(special.softmax(w) ** 2)", "p = special.softmax(w, axis=0)"),
        ("w @ w / 2", "dw = np.array(w, float)"),
        ("-y @ (X @ w)", "dz = -1.0 * y"),
        ("np.sum(w[np.array([0, 2, 2])] ** 2) + np.sum(w)", "dw += 1"),
    ],
)
def test_constants_fold_and_no_helper_is_needed(expression, line):
    scope = {"np": np, "special": special}
    exec(f"def loss(w, X, y, lam): return {expression}", scope)
    w, X, y = RNG.normal(size=3), RNG.normal(size=(5, 3)), RNG.normal(size=5)
    source = gp.derive(scope["loss"], w, X, y, 0.3)
    assert (line in lines_of(source), source.count("def ")) == (True, 1), source
    assert_true_gradient(
        standalone(source), scope["loss"], w + 1, X[:2], y[:2] > 0 if "-y" not in expression else y[:2], 2
    )


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def without_a_bias(w, X, y):
    z = X @ w
    return -np.mean(y * np.log(sigmoid(z)) + (1 - y) * np.log(sigmoid(-z)))


def in_columns(w, X, y):
    h = sigmoid(X @ w[:, None])
    Y = y[:, None]
    return ((-Y.T @ np.log(h) - (1 - Y).T @ np.log(1 - h)) / len(y))[0, 0]


def in_rows(w, X, y):
    h, Y = sigmoid(w[None] @ X.T), y[None]
    return np.squeeze(-np.dot(Y, np.log(h).T) - np.dot(1 - Y, np.log(1 - h).T)) / len(y)


def hinge(w, X, y):
    scores, rows, labels = X * w, np.arange(len(y)), y.astype(int)
    margins = np.maximum(0, scores - scores[rows, labels][:, None] + 1)
    margins[rows, labels] = 0
    return margins.sum() / len(y)


def nearest(w, X, y):
    return np.sum(y * np.min((X - w) ** 2, axis=1))


@pytest.mark.parametrize(
    ("loss", "text"),
    [
        (without_a_bias, "dz = (p - y) / n"),
        (in_columns, "dz = (h - Y) / n"),
        (in_rows, "dz = (p - Y) / n"),
        (hinge, "labels] = 0"),
        (nearest, "chosen = "),
    ],
)
def test_losses_as_courses_write_them(loss, text):
    source = gp.derive(loss, RNG.normal(size=3), RNG.normal(size=(5, 3)), np.arange(5.0) % 2)
    assert (text in source, source.count("def ")) == (True, 1), source
    for rows, features in ((1, 2), (4, 4), (9, 2)):
        w, X = RNG.normal(size=features), RNG.normal(size=(rows, features))
        assert_true_gradient(standalone(source), loss, w, X, np.arange(1.0, rows + 1) % 2)


@pytest.mark.parametrize(
    "loss",
    [
        lambda w, y: np.sum(w) - w @ y,
        lambda w, y: 0 - np.sum(y) * np.sum(w),
        lambda w, y: len(y) * np.sum(w) - np.sum(y) * np.sum(w),
        lambda w, y: np.sum(w * y.max() * y.max()),
        lambda w, y: np.sum(w / y.max() / 2),
    ],
)
def test_unsigned_data_do_not_wrap_round(loss):
    w = RNG.normal(size=3)
    assert_true_gradient(standalone(gp.derive(loss, w, w + 5)), loss, w, np.array([0, 2, 200], np.uint8))


def test_a_loss_that_wraps_round_itself_is_refused():
    w, X = RNG.normal(size=2), RNG.normal(size=(3, 2))
    gradient = standalone(gp.derive(without_a_bias, w, X, np.array([0, 1, 1], np.uint8)))
    assert_true_gradient(gradient, without_a_bias, w, X, np.array([1, 0, 1], np.uint8))
    with pytest.raises(ValueError, match="y at most 1 if unsigned"):
        gradient(w, X, np.array([0, 1, 2], np.uint8))


def test_a_method_is_typeset_with_its_array():
    source = gp.derive(lambda w, X: np.sum(np.abs(w * X)), 0.5, RNG.normal(size=4))
    assert r"\sum \operatorname{sign}" in source.latex


def test_a_result_shares_no_memory_with_an_argument():
    A, B = RNG.normal(size=(2, 3, 3))
    for result in gp.derive(lambda A, B: np.sum(A.T * B), A, B, wrt=["A", "B"]).function(A, B):
        assert not np.shares_memory(result, A)
        assert not np.shares_memory(result, B)


@pytest.mark.parametrize("name", models.MAKERS)
def test_other_models_at_another_size(name):
    traced, other = models.problem(name, rows=6), models.problem(name, 1, rows=11)
    loss, wrt = traced.own.loss, traced.own.loss.__code__.co_varnames[0]
    point = traced.as_given({key: w + RNG.uniform(0.6, 0.9, w.shape) for key, w in traced.own.start.items()})
    source = gp.derive(loss, point, *traced.data(traced.X, traced.y), wrt=wrt)
    problem = traced if source.notes else other
    assert gp.check(loss, standalone(source), point, *problem.data(problem.X, problem.y), wrt=wrt).verdict == "correct"


def test_the_data_are_not_written_out_unless_asked_for(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "import numpy as np\nX, θ, λ = np.arange(600.0).reshape(200, 3) / 600, np.ones(3), 0.5\n"
        "def loss(θ):\n    ŷ = X @ θ\n    return np.mean(ŷ**2) + λ * θ @ θ\n",
        "utf-8",
    )
    X = np.arange(600.0).reshape(200, 3) / 600
    short, long, formulas = (
        cli("derive", file, *words, encoding="utf-8") for words in ([], ["--with-data"], ["--latex"])
    )
    assert (len(short.stdout) < 500, "Pass X by name" in short.stderr) == (True, True)
    expected = 2 * X.T @ X.sum(axis=1) / 200 + 1
    np.testing.assert_allclose(standalone(short.stdout)(np.ones(3), X=X), expected)
    np.testing.assert_allclose(standalone(long.stdout)(np.ones(3)), expected)
    assert r"\hat{y} &= X \, \theta" in formulas.stdout
