"""A bad argument to a trainer, or to what builds one, is named."""

import numpy as np
import pytest

import gradparity as gp
from gradparity.testing import make_problem, some_params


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
