"""The comparison catches planted faults, and raises no false alarm."""

import json

import numpy as np
import pytest

import gradparity as gp
from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.testing import make_problem
from tests.support.configurations import FLAWS, configuration
from tests.support.installed import FRAMEWORKS, require

FAULTS = {
    "one part in 1e6": lambda g, params, problem: {**g, "W": g["W"] * (1 + 1e-6)},
    "sign": lambda g, params, problem: {**g, "b": -g["b"]},
    "penalised intercept": lambda g, params, problem: {**g, "b": g["b"] + problem.l2 * params["b"]},
    "float32 inside": lambda g, params, problem: {**g, "W": g["W"].astype(np.float32).astype(float)},
    "NaN": lambda g, params, problem: {**g, "b": g["b"] * np.nan},
    "infinity": lambda g, params, problem: {**g, "b": g["b"] + np.inf},
}


def faulty(fault):
    class Lesson(NumpyTrainer.lesson_type):
        def gradient(self, params, X, y):
            loss, grads = super().gradient(params, X, y)
            return loss, fault(grads, params, self.problem)

    class Faulty(NumpyTrainer):
        lesson_type = Lesson

    return Faulty


class Clean(NumpyTrainer):
    pass


def balanced():
    iris = gp.load_dataset("iris")
    return gp.standardize(gp.Problem("softmax", iris.X, iris.y))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", ["linear", "outputs", "logistic", "softmax"])
def test_a_planted_fault_is_caught(fault, kind):
    result = gp.compare(make_problem(kind, l2=0.1), steps=20, backends=[faulty(FAULTS[fault]), Clean])
    assert result.verdict == "disagree"
    assert result.backends["Clean"].verdict == "agree"
    checks = result.backends["Faulty"].checks
    assert checks["gradients"].verdict == checks["loss curve"].verdict == "disagree"
    assert checks["gradients"].entry[:2] in ("dW", "db")
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_large_column_cannot_hide_a_small_ones_fault():
    data = gp.synthetic("linear", 50, 2)
    problem = gp.Problem("linear", data.X * [1e8, 1e-8], data.y)
    wrong = faulty(lambda g, *_: {**g, "W": g["W"] * [1, 1 + 1e-9]})
    assert gp.compare(problem, backends=[wrong]).backends["Faulty"].checks["gradients"].entry == "dW[1]"


def test_the_first_step_at_fault_is_named():
    class LateSlip(NumpyTrainer):
        def fit(self, optimizer, **settings):
            return super().fit(gp.SGD(optimizer.lr, schedule=gp.StepLR(7, 0.999)), **settings)

    checks = gp.compare(make_problem("softmax"), steps=30, backends=[LateSlip]).backends["LateSlip"].checks
    assert [check.verdict for check in checks.values()] == ["agree", "agree", "disagree", "disagree", "agree"]
    assert checks["loss curve"].step == 8


@pytest.mark.parametrize("kind", ["linear", "softmax"])
def test_wrong_predictions_are_caught(kind):
    class Reversed(NumpyTrainer):
        def predict(self, params, X):
            return super().predict(params, X)[::-1]

    assert gp.compare(make_problem(kind), backends=[Reversed]).verdict == "disagree"


def test_chaos_is_inconclusive_but_gradients_are_still_judged():
    require(*FRAMEWORKS)
    result = gp.compare(balanced(), gp.RMSprop(0.1), 1000, [*FRAMEWORKS, faulty(FAULTS["one part in 1e6"])])
    assert result.backends["Faulty"].verdict == "disagree"
    for name in FRAMEWORKS:
        checks = result.backends[name].checks
        assert (checks["gradients"].verdict, checks["parameters"].verdict) == ("agree", "inconclusive")
    assert "chaotic" in repr(result)


def test_adam_on_a_zero_gradient_is_no_false_alarm():
    require(*FRAMEWORKS)
    assert gp.compare(balanced(), gp.Adam(0.01), 20, dtype="float32").verdict == "inconclusive"
    assert gp.compare(balanced(), gp.Adam(0.01), 200).verdict == "agree"


@pytest.mark.parametrize("backends", [["numpy"], ["numpy", "numpy"], []])
def test_the_reference_alone_does_not_agree(backends):
    assert gp.compare(make_problem("linear"), backends=backends).verdict == "inconclusive"


def test_a_diverging_run_is_inconclusive_and_gives_the_limit():
    result = gp.compare(gp.Problem("linear", [1, 2, 4], [1, 2, 2], reduction="sum"), gp.SGD(0.1), backends=[Clean])
    assert result.verdict == "inconclusive"
    assert result.backends["Clean"].checks["gradients"].verdict == "agree"
    assert "0.0427" in result.messages[0]


@pytest.mark.parametrize("seed", [*range(len(FLAWS)), 260])  # 260: Adam's first step, from a gradient that is 0
def test_awkward_problems_raise_no_false_alarm(seed):
    require(*FRAMEWORKS)
    result = gp.compare(**configuration(seed))
    assert result.verdict != "disagree", result
    assert all(result.backends[name].checks["gradients"].verdict == "agree" for name in FRAMEWORKS)
