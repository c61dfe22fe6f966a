"""Submissions as they are handed in, each marked in this process."""

import json

import numpy as np
import pytest

import gradparity as gp
from gradparity.shared.errors import InputError
from gradparity.teaching.grading.exam import set_exam
from gradparity.teaching.grading.marking import Marker
from gradparity.teaching.grading.reports import OTHER_MEANING
from gradparity.teaching.grading.task import Teacher
from gradparity.usercode.inference import scripts
from tests.support.notebook_files import write_notebook

DATA = """import numpy as np
rng = np.random.default_rng(0)
n = 20
X, y = rng.normal(size=(n, 3)), rng.normal(size=n)
w, reg = np.zeros(3), 0.1
"""
LOSS = "np.mean((X @ w - y) ** 2) + reg * w @ w"
RIGHT = "2 * X.T @ (X @ w - y) / len(y) + 2 * reg * w"
HALF = RIGHT.replace("2 * X", "X")


def function(body, takes="X, y, w, reg", name="gradient"):
    return f"def {name}({takes}):\n    return {body}\n"


RESIDUAL, WITH_HELPER = function("X @ w - y", "X, y, w", "r"), function(RIGHT.replace("(X @ w - y)", "r(X, y, w)"))
WITH_K = function(RIGHT.replace("2 * X", "k * X"))
HISTORY = "history = []\ndef gradient(X, y, w, reg):\n    g = {}\n    history.append(g)\n    return g\n"
ARGUMENTS = DATA + function(LOSS, name="loss")
GLOBALS = DATA + function(LOSS, "w", "loss")
BIAS = DATA + "b = 0.0\n" + function("np.mean((X @ w + b - y) ** 2)", "X, y, w, b", "loss")
DW, DB = "2 * X.T @ (X @ w + b - y) / len(y)", "2 * np.mean(X @ w + b - y)"
SQUARE = DATA + "W, b = np.eye(3), np.ones(3)\n" + function("np.sum((X @ W + b) ** 2)", "W, b, X", "loss")
SOFTMAX = """import numpy as np
rng = np.random.default_rng(0)
X, y, W = rng.normal(size=(12, 4)), np.arange(12) % 3, np.zeros((4, 3))
Y = np.eye(3)[y]
def softmax(z):
    return np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)
def loss(W):
    return -np.sum(Y * np.log(softmax(X @ W))) / len(X)
"""
GENERATED = ARGUMENTS + function(
    '{"X": rng.normal(size=(n, 4)), "y": rng.normal(size=n), "w": np.ones(4)}', "rng, n", "fresh_data"
)


def marked(tmp_path, task, submission, search_seconds=0):
    (tmp_path / "task.py").write_text(task)
    if isinstance(submission, list):
        path = write_notebook(tmp_path / "work.ipynb", *submission)
    elif isinstance(submission, dict):  # cells by their execution counts
        cells = [{"cell_type": "code", "execution_count": count, "source": text} for count, text in submission.items()]
        path = tmp_path / "work.ipynb"
        path.write_text(json.dumps({"cells": cells}))
    else:
        path = tmp_path / "work.py"
        path.write_text(submission)
    exam = set_exam(scripts.Where(tmp_path / "task.py"), 0, 0)
    with scripts.executed(tmp_path / "task.py") as scope:
        return Marker(Teacher(exam.task, scope), exam.cases, search_seconds).mark(path)


CORRECT = {
    "other names in another order": (ARGUMENTS, function("2 * A.T @ (A @ t - b) / len(b) + 2 * c * t", "t, A, b, c")),
    "a default under another name": (ARGUMENTS, function(RIGHT.replace("reg", "lam"), "X, y, w, lam=0.5")),
    "with its own loss, returned together": (
        ARGUMENTS,
        function(f"np.sum(w), {RIGHT}", name="loss").replace("def", "import numpy as np\ndef"),
    ),
    "globals for arguments": (ARGUMENTS, DATA.replace("(0)", "(5)") + function(RIGHT, "w")),
    "arguments for globals": (GLOBALS, function(RIGHT, "w, X, y, reg")),
    "values worked out from the data": (
        GLOBALS,
        DATA + "G = X.T @ X\n" + function("2 * (G @ w - X.T @ y) / n + 2 * reg * w", "w"),
    ),
    "its copy of the data under other names": (
        GLOBALS,
        (DATA + function(RIGHT, "w")).replace("X", "A").replace("reg", "lam"),
    ),
    "a loop, a prompt and an exit": (
        ARGUMENTS,
        DATA + function(RIGHT) + "input()\nwhile True:\n    w -= gradient(X, y, w, reg)\nexit()",
    ),
    "a data file that is not there": (
        GLOBALS,
        "import numpy as np\nX = np.load('X.npy')\nm = len(X)\n" + function(RIGHT.replace("len(y)", "m"), "w"),
    ),
    "cells that raise or are no Python": (
        ARGUMENTS,
        [function(HALF), "pip install numpy", "a b c", function(RIGHT), "1 / 0"],
    ),
    "a function for each parameter": (
        BIAS,
        DATA + function(DB, "X, y, w, b", "grad_b") + function(DW, "X, y, w, b", "grad_w"),
    ),
    "labels for one-hot rows": (
        SOFTMAX,
        SOFTMAX + function("X.T @ (softmax(X @ W) - np.eye(y.max() + 1)[y]) / len(y)", "W"),
    ),
    "a task that has its size written in": (ARGUMENTS.replace("np.mean(", "0.05 * np.sum("), function(RIGHT)),
    "a task that is the handout": (ARGUMENTS + "def gradient(X, y, w, reg):\n    pass\n", function(RIGHT)),
    "its own loss by name": (
        BIAS,
        DATA + f"def gradient(X, y, w, b):\n cost, dw, db = 1.5, {DW}, {DB}\n return cost, dw, db",
    ),
    "a default that is no setting": (ARGUMENTS, DATA + function(RIGHT, "X, y, w, verbose=0")),
    "a failed attempt that is replaced": (ARGUMENTS, [function(HALF), "@jit\n" + function(HALF), function(RIGHT)]),
    "other sample data and another setting": (
        GLOBALS,
        DATA.replace("n = 20", "n = 50").replace("0.1", "0.3") + "y += X[:, 0]\n" + function(RIGHT, "w"),
    ),
    "a missing data file that is scaled": (GLOBALS, "X = load('X.npy')\nX = X / 255\n" + function(RIGHT, "w")),
    "two attempts, one named by the task": (
        ARGUMENTS + function("None"),
        function(RIGHT) + function(HALF, name="gradient_v2"),
    ),
    "beside a loss and a helper's derivative": (
        GLOBALS,
        GLOBALS + function(RIGHT, "w") + function("2 * z", "z", "square_derivative"),
    ),
    "counts that change no verdict": (ARGUMENTS, {9: function(RIGHT), 2: function(RIGHT)}),
    "a history of its results": (ARGUMENTS, HISTORY.format(RIGHT)),
    "a helper mended later": (ARGUMENTS, [RESIDUAL.replace("-", "+"), WITH_HELPER, RESIDUAL]),
    "an import beside a missing one": (ARGUMENTS, "import absent as a, numpy as np\n" + function(f"np.array({RIGHT})")),
    "an earlier attempt that is no Python": (ARGUMENTS, [function("("), function(RIGHT)]),
    "magics in a script": (ARGUMENTS, "%matplotlib inline\n!pip install numpy\n%time k = 2\n" + WITH_K),
    "magics around a line": (ARGUMENTS, ["%time j = 2", "k = %time j", WITH_K]),
    "magics around a cell": (ARGUMENTS, ["%%time\nk = 2", WITH_K]),
    "generated data": (GENERATED, function(RIGHT)),
}


@pytest.mark.parametrize("name", CORRECT)
def test_right_however_it_is_written(tmp_path, name):
    mark = marked(tmp_path, *CORRECT[name])
    assert (mark.verdict, mark.message) == ("correct", "")


NOT_CORRECT = {
    "a changed loss": (
        ARGUMENTS,
        DATA + function("np.sum((X @ w - y) ** 2)", name="loss") + function("2 * X.T @ (X @ w - y)"),
        "wrong",
    ),
    "the file's n for the argument's": (ARGUMENTS, DATA + function(RIGHT.replace("len(y)", "n")), "wrong hard-coded"),
    "a size that is no part of the data": (
        GLOBALS,
        DATA + "m = 20\n" + function(RIGHT.replace("len(y)", "m"), "w"),
        "wrong hard-coded",
    ),
    "a size that raises": (
        ARGUMENTS,
        function("sum(2 * X[i] * (X[i] @ w - y[i]) for i in range(20)) / len(y) + 2 * reg * w"),
        "wrong hard-coded",
    ),
    "a setting written in": (ARGUMENTS, function(RIGHT.replace("reg", "0.1")), "wrong setting"),
    "the file's w for the argument": (GLOBALS, DATA + function(RIGHT, "theta"), "wrong"),
    "a number of features written in": (GENERATED, function(f"({RIGHT})[:3]"), "wrong hard-coded"),
    "a constant of the task's written in": (GLOBALS, DATA + function(RIGHT.replace("reg", "0.1"), "w"), "inconclusive"),
    "data of its own": (GLOBALS, (DATA + function(RIGHT, "w")).replace("X", "A").replace("(0)", "(5)"), "inconclusive"),
    "recoded labels": (GLOBALS, DATA + "y = -y\n" + function(RIGHT.replace("- y", "+ y"), "w"), "inconclusive"),
    "two attempts": (ARGUMENTS, function(HALF) + function(RIGHT, name="second_try"), "inconclusive"),
    "an update step": (
        ARGUMENTS,
        function(f"w - lr * ({RIGHT})", "X, y, w, reg, lr=0.1", "gradient_step"),
        "inconclusive",
    ),
    "only one of two parameters": (BIAS, BIAS + function(DW, "X, y, w, b"), "wrong missing"),
    "only a square one of two parameters": (SQUARE, function("2 * X.T @ (X @ W + b)", "W, b, X"), "wrong missing"),
    "the other of two parameters elsewhere": (
        BIAS,
        function(DW, "X, y, w, b") + function(DB, "X, y, w, b", "intercept_part"),
        "inconclusive",
    ),
    "a true Hessian": (ARGUMENTS, DATA + function("2 * X.T @ X / len(y) + 2 * reg * np.eye(3)"), "inconclusive"),
    "a copy that is filled in": (
        GLOBALS,
        DATA + "A = np.ones((n, 3))\nA[:] = 2 * X\n" + function(RIGHT.replace("X", "(A / 2)"), "w"),
        "inconclusive",
    ),
    "data held as a default": (GLOBALS, DATA + function(RIGHT.replace("X", "A"), "w, A=X"), "inconclusive"),
    "finite differences": (
        GLOBALS,
        GLOBALS + function("np.array([loss(w + e) - loss(w) for e in np.eye(3) / 100]) * 100", "w"),
        "inconclusive",
    ),
    "zeros": (BIAS, function("0 * w, 0", "X, y, w, b"), "wrong"),
    "a stub": (ARGUMENTS, function("None"), "error no gradient"),
    "another loss among its results": (
        BIAS.replace("X, y, w, b", "w, b, X, y"),
        DATA + f"def gradient(w, b, X, y):\n dw, db = {DW}, {DB}\n return 1.5, dw, db",
        "inconclusive",
    ),
    "rounded numbers": (ARGUMENTS, function(f"({RIGHT}).round(7)"), "inconclusive"),
    "a mean beside a number that equals n": (
        ARGUMENTS.replace("reg * w", "20 / 20 * reg * w"),
        function(RIGHT.replace("len(y)", "20")),
        "wrong hard-coded",
    ),
    "only the loss": (ARGUMENTS, ARGUMENTS, "error no gradient"),
    "a broken last attempt": (ARGUMENTS, [function(RIGHT), function("(")], "error syntax"),
    "a missing import": (
        ARGUMENTS,
        "import nump as np\n" + function("np.ones(3)"),
        "error raises It raises ModuleNotFound",
    ),
    "a failed last attempt": (ARGUMENTS, [function(RIGHT), "@jit\n" + function(HALF)], "inconclusive"),
    "a failed last helper": (ARGUMENTS, RESIDUAL + function("y", "X, y, w=v", "r") + WITH_HELPER, "inconclusive"),
    "a failed last constant": (ARGUMENTS, "j = 2\nj = absent\nk = j\n" + WITH_K, "inconclusive"),
    "a halved setting": (ARGUMENTS, DATA + "reg = reg / 2\n" + function(RIGHT, "w"), "inconclusive"),
    "data changed in place": (GLOBALS, DATA + "X[:, 0] = 1\n" + function(RIGHT, "w"), "inconclusive"),
    "data changed by way of a copy": (GLOBALS, "z = -y\ny = z\n" + function(RIGHT, "w"), "inconclusive"),
    "a change that fails": (GLOBALS, "y = recoded(y)\n" + function(RIGHT, "w"), "inconclusive"),
    "a column of its own": (GLOBALS, DATA + "y = np.ones((n, 1))\n" + function(RIGHT, "w"), "inconclusive"),
    "transposed data": (GLOBALS, DATA + "X = X.T\n" + function(RIGHT.replace("X", "X.T"), "w"), "inconclusive"),
    "two attempts, the wrong one last": (
        ARGUMENTS,
        function(RIGHT) + function(HALF, name="gradient_v2"),
        "inconclusive",
    ),
    "two attempts, one unnamed": (ARGUMENTS, function(RIGHT) + function(f"-({RIGHT})", name="again"), "inconclusive"),
    "two attempts, one raising": (ARGUMENTS, function(RIGHT) + function("X @ y", name="gradient2"), "inconclusive"),
    "counts that end on a wrong attempt": (ARGUMENTS, {9: function(HALF), 2: function(RIGHT)}, "inconclusive"),
    "counts that end on a right attempt": (ARGUMENTS, {9: function(RIGHT), 2: function(HALF)}, "inconclusive"),
    "counts that end on another constant": (ARGUMENTS, {9: "k = 1", 2: "k = 2", 3: WITH_K}, "inconclusive"),
    "counts in order": (ARGUMENTS, {2: function(RIGHT), 9: function(HALF)}, "wrong"),
    "a history of wrong results": (ARGUMENTS, HISTORY.format(HALF), "wrong"),
    "a helper for a later question": (ARGUMENTS, [RESIDUAL, WITH_HELPER, RESIDUAL.replace("-", "+")], "inconclusive"),
    "a constant for a later question": (ARGUMENTS, ["k = 2", WITH_K, "k = 5"], "inconclusive"),
    "a helper that is wrong before a later question too": (ARGUMENTS, ["k = 1", WITH_K, "k = 5"], "wrong"),
    "a constant that is no Python": (ARGUMENTS, ["k = 2", "k = 1)", WITH_K], "error syntax"),
    "an attempt that is no Python, run last": (ARGUMENTS, {9: function("("), 2: function(RIGHT)}, "error syntax"),
    "an exit": (ARGUMENTS, "import sys\n" + function("sys.exit(1)"), "error raises"),
}


@pytest.mark.parametrize("name", NOT_CORRECT)
def test_wrong_only_if_its_meaning_is_clear(tmp_path, name):
    task, submission, expected = NOT_CORRECT[name]
    mark = marked(tmp_path, task, submission)
    assert f"{mark.verdict} {mark.kind} {mark.message}".startswith(expected)


@pytest.mark.parametrize(("body", "is_shown"), [(HALF, True), ("np.zeros(3)", False)])
def test_a_fix_is_shown_only_if_it_holds_at_other_sizes_and_settings(tmp_path, body, is_shown):
    mark = marked(tmp_path, ARGUMENTS, DATA + function(body), search_seconds=2)
    assert (mark.verdict, "Fix:" in mark.message) == ("wrong", is_shown)


def test_a_formula_that_fits_only_the_tasks_own_sizes_is_not_shown(tmp_path):
    mark = marked(tmp_path, ARGUMENTS, function(HALF))
    assert mark.verdict == "wrong"
    assert "reg * (" not in mark.message


@pytest.mark.parametrize(
    ("addition", "words"),
    [(function(HALF), "model answer is wrong"), (function("{'Z': 1}", "rng, n", "fresh_data"), "Unknown name")],
)
def test_a_faulty_task_marks_nobody(tmp_path, addition, words):
    with pytest.raises(InputError, match=words):
        marked(tmp_path, ARGUMENTS + addition, function(RIGHT))


def test_the_checkers_words_for_another_meaning_are_recognised():
    def quadratic(A):
        return np.sum(A * A.T)

    on_a_domain = gp.check(quadratic, lambda A: 2 * A, np.array([[2.0, 1], [1, 3]]))
    of_another = gp.check(lambda a, b: np.sum(a * b**2), lambda a, b: b**2, np.ones(2), np.arange(2.0), wrt="b")
    slip = gp.check(quadratic, lambda A: A.T, np.array([[2.0, 1], [1, 3]]))
    assert [bool(OTHER_MEANING.search(str(report))) for report in (on_a_domain, of_another, slip)] == [
        True,
        True,
        False,
    ]
