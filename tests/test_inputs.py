"""Good input of every usual shape works, and bad input is named."""

import numpy as np
import pandas as pd
import pytest

import gradparity as gp
from gradparity.testing import assert_close, make_problem, some_params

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


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.loss_and_grad({"W": np.zeros((3, 4)), "b": np.zeros(3)}), r"W must have shape \(4, 3\)"),
        (lambda t: t.loss_and_grad({"W": np.zeros((4, 3))}), "keys"),
        (lambda t: t.loss_and_grad({"W": np.zeros((4, 3)), "b": [0, np.nan, 0]}), r"b\[1\] is NaN"),
        (lambda t: t.predict(some_params(t.problem), np.ones((2, 5))), "4 features"),
        (lambda t: t.fit(gp.SGD(0)), "positive"),
        (lambda t: t.fit(gp.Adam(np.nan)), "positive"),
        (lambda t: t.fit(gp.SGD(0.1, nesterov=True)), "momentum"),
        (lambda t: t.fit(gp.Adam(betas=(0.9, 1))), "below 1"),
        (lambda t: t.fit("sgd"), "optimizer"),
        (lambda t: t.fit(gp.SGD(0.1), steps=-1), "steps"),
        (lambda t: t.fit(gp.SGD(0.1), batch_size=0), "batch_size"),
        (lambda t: gp.get_trainer("pytorch", t.problem), "Did you mean 'torch'"),
        (lambda t: gp.get_trainer("numpy", t.problem, dtype="float16"), "dtype"),
        (lambda t: gp.get_trainer("numpy", t.problem, mode="fused"), "no fused mode"),
        (
            lambda t: gp.get_trainer("numpy", gp.Problem("linear", [1e40], [1]), "float32"),
            "too large for float32",
        ),
        (lambda t: gp.split(t.problem, (99, 1, 1)), "empty"),
        (lambda t: gp.load_dataset("irs"), "Did you mean 'iris'"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(gp.InputError, match=message):
        call(gp.get_trainer("numpy", make_problem("softmax")))


def test_a_split_shares_out_every_row_and_scales_by_the_training_part():
    problem = gp.Problem("linear", np.c_[np.arange(50), np.full(50, 0.1)], np.arange(50))
    parts = gp.split(problem, seed=1)
    assert [len(part.y) for part in parts.values()] == [30, 10, 10]
    assert sorted(np.concatenate([part.y for part in parts.values()])) == list(range(50))
    train, test = parts["train"], gp.standardize(parts["test"], like=parts["train"])
    np.testing.assert_allclose(test.X[:, 0], (test.y - train.y.mean()) / train.y.std())
    assert (test.X[:, 1] == 0).all()
    assert gp.score(test, test.y) == 1
    assert gp.score(test, np.full(10, test.y.mean())) == pytest.approx(0)
