"""Classic results, on every backend."""

import re
import runpy

import numpy as np
import pytest

import gradparity as gp
from gradparity.testing import assert_close, some_params
from tests.support.installed import MODES, require
from tests.support.tree import ROOT


@pytest.fixture(params=MODES)
def backend(request):
    require(request.param)
    return request.param


@pytest.fixture
def printed_by(capsys, monkeypatch):
    monkeypatch.setattr(gp, "installed_backends", lambda: ["numpy"])  # the other tests here cover the rest

    def run(script):
        runpy.run_path(str(ROOT / "examples" / f"{script}.py"))
        return capsys.readouterr().out

    return run


def test_line_through_two_points(backend):
    trainer = gp.get_trainer(backend, gp.Problem("linear", [1, 2], [2, 1], reduction="sum"))
    expected = {
        1: (0.800, 0.600, 1.800),
        2: (0.440, 0.480, 1.296),
        3: (0.512, 0.624, 1.166),
        4: (0.426, 0.667, 1.092),
        5: (0.400, 0.745, 1.028),
        100: (-0.916, 2.865, 0.004),
    }
    for steps, values in expected.items():
        run = trainer.fit(gp.SGD(0.1), steps)
        assert (run.params["W"][0], run.params["b"], run.losses[steps]) == pytest.approx(values, abs=5e-4)


def test_two_features(backend):
    problem = gp.Problem("linear", [[1, 1], [1, 2], [2, 2]], [1, 2, 3], reduction="sum")
    params = gp.get_trainer(backend, problem).fit(gp.SGD(0.01), 500).params
    assert [*params["W"], params["b"]] == pytest.approx([0.95708302, 0.89287298, -0.75037464], abs=5e-9)


def test_a_rate_past_the_limit(backend):
    trainer = gp.get_trainer(backend, gp.Problem("linear", [1, 2, 4], [1, 2, 2], reduction="sum"))
    assert trainer.fit(gp.SGD(0.01), 1000).params["W"] == pytest.approx(2 / 7, abs=1e-4)
    for steps in (5, 1000):
        with pytest.raises(gp.DivergenceError, match=r"largest stable rate .* 0\.0427"):
            trainer.fit(gp.SGD(0.1), steps)


def petal_accuracy(backend, seed):
    iris = gp.load_dataset("iris")
    parts = gp.split(gp.Problem("softmax", iris.X[:, 2:], iris.y), seed=seed)
    trainer = gp.get_trainer(backend, parts["train"])
    run = trainer.fit(gp.SGD(0.01), 5001, some_params(trainer.problem, seed))
    return gp.score(parts["validation"], trainer.predict(run.params, parts["validation"].X))


def test_iris_petals_on_average():
    # One split's accuracy has a deviation of 0.06, so the mean of 30 has a standard error of 0.01.
    assert np.mean([petal_accuracy("numpy", seed) for seed in range(30)]) == pytest.approx(0.93, abs=0.02)


def test_iris_petals(backend):
    assert petal_accuracy(backend, 0) == petal_accuracy("numpy", 0)


def test_two_class_softmax_is_logistic(backend):
    data = gp.synthetic("logistic", 40, 3)
    softmax, logistic = (gp.get_trainer(backend, gp.Problem(m, data.X, data.y)) for m in ("softmax", "logistic"))
    columns = some_params(softmax.problem)
    difference = {name: w[..., 1] - w[..., 0] for name, w in columns.items()}
    np.testing.assert_allclose(
        softmax.predict_proba(columns, data.X), logistic.predict_proba(difference, data.X), rtol=1e-13
    )
    both, single = softmax.loss_and_grad(columns)[1], logistic.loss_and_grad(difference)[1]
    assert_close({name: g[..., 1] for name, g in both.items()}, single, 1e-13)
    assert_close({name: -g[..., 0] for name, g in both.items()}, single, 1e-13)


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ("line_through_two_points", "step 100: slope -0.916, intercept 2.865, loss 0.004"),
        ("two_features", "b = -0.75037464"),
        ("diverging_rate", "0.0427"),
        ("iris_petals", "mean validation accuracy 0.9"),
    ],
)
def test_example_scripts(script, shown, printed_by):
    assert shown in printed_by(script)


def test_the_softmax_script_finds_no_gap(printed_by):
    gaps = re.findall(r"by ([\de+-]+)", printed_by("softmax_is_logistic"))
    assert [float(gap) for gap in gaps] == pytest.approx([0, 0], abs=1e-14)
