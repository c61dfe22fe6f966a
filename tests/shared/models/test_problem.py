"""Good input of every usual shape works, and bad input is named."""

import numpy as np
import pandas as pd
import pytest

import gradparity as gp
from gradparity.testing import assert_close, some_params

X = np.array([[1, 2], [3, 5], [4, 1], [0, 2], [2, 2], [5, 0]])
CODES = np.array([0, 2, 1, 1, 0, 2])
WORDS = np.array(["ant", "bee", "cat"])[CODES]


def gradient(model, X, y):
    problem = gp.Problem(model, X, y)
    return gp.get_trainer("numpy", problem).loss_and_grad(some_params(problem))[1]


@pytest.mark.parametrize(
    "features", [X.tolist(), X.astype(object), pd.DataFrame(X).astype("Int64"), np.asfortranarray(X)]
)
@pytest.mark.parametrize(
    "labels",
    [
        CODES.tolist(),
        CODES[:, None],
        CODES.astype(float),
        np.eye(3)[CODES],
        np.array([3, 7, 9])[CODES],
        WORDS.tolist(),
        pd.Series(WORDS),
        pd.Series(WORDS, dtype="category"),
        pd.get_dummies(WORDS),
    ],
)
def test_every_spelling_gives_the_same_gradient(features, labels):
    assert_close(gradient("softmax", features, labels), gradient("softmax", X.astype(float), CODES), 0)


@pytest.mark.parametrize("classes", [[-1, 1], [False, True], ["no", "yes"]])
def test_predictions_are_spelled_like_the_labels(classes):
    y = [classes[0]] * 2 + [classes[1]] * 2
    trainer = gp.get_trainer("numpy", gp.Problem("logistic", [-2, -1, 1, 2], y))
    assert trainer.predict(trainer.fit(gp.SGD(0.5), 20).params, [-2, -1, 1, 2]).tolist() == y


def test_a_column_of_targets_does_not_broadcast():
    flat, column = (
        gp.get_trainer("numpy", gp.Problem("linear", X, y)).fit(gp.SGD(0.01), 5) for y in (CODES, CODES[:, None])
    )
    assert column.params["W"].shape == (2, 1)
    assert column.losses == pytest.approx(flat.losses, rel=1e-14)


def test_the_problem_keeps_its_own_copy():
    mine = X.astype(float)
    problem = gp.Problem("linear", mine, CODES)
    mine[0, 0] = np.nan
    assert problem.X[0, 0] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("linear", [[1, np.nan]], [1]), r"X\[0, 1\] is NaN"),
        (("linear", [1, 2], [1, -np.inf]), r"y\[1\] is infinite"),
        (("linear", [1, None], [1, 2]), r"X\[1\] is None"),
        (("linear", pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), [1, 2]), r"X\[0, 1\] is 'x'"),
        (("linear", [1j, 2], [1, 2]), "real number"),
        (("linear", np.ma.masked_equal([1, 2], 2), [1, 2]), "masked"),
        (("linear", [[1, 2], [3]], [1, 2]), "differ in length"),
        (("linear", [], []), "no rows"),
        (("linear", np.ones((2, 0)), [1, 2]), "no features"),
        (("linear", np.ones((2, 2, 2)), [1, 2]), "shape"),
        (("linear", X, [1, 2]), "6 rows but y has 2"),
        (("softmax", X, [4] * 6), "only one class"),
        (("softmax", X, CODES + 0.5), "continuous"),
        (("softmax", *[getattr(gp.load_dataset("diabetes"), part) for part in "Xy"]), "continuous"),
        (("softmax", X, np.full((6, 2), 0.5)), "one-hot"),
        (("softmax", [1, 2, 3], ["a", np.nan, "b"]), r"y\[1\] is nan"),
        (("softmax", [1, 2, 3], [0, np.nan, 1]), r"y\[1\] is NaN"),
        (("softmax", np.arange(10**6), np.arange(10**6)), "would need about"),
        (("logistic", X, CODES), "Use softmax"),
        (("sofmax", X, CODES), "Did you mean 'softmax'"),
        (("linear", X, CODES, -1), "l2"),
        (("linear", X, CODES, 0, "means"), "Did you mean 'mean'"),
    ],
)
def test_bad_problems(arguments, message):
    with pytest.raises(gp.InputError, match=message):
        gp.Problem(*arguments)
