"""Anyone's backend: as a class, and as an installed package."""

import json
import shutil

import numpy as np
import pytest

import gradparity as gp
from gradparity.testing import assert_same_run, make_problem
from tests.support.processes import cli, importing_from, python
from tests.support.tree import ROOT


def student(penalty_factor=1.0):
    class Student(gp.SimpleTrainer):
        def loss_and_grad(self, params):
            W, residual = params["W"], self.X @ params["W"] + params["b"] - self.y
            loss = np.mean(residual**2) + self.problem.l2 / 2 * W @ W
            dW = 2 * self.X.T @ residual / len(self.y) + penalty_factor * self.problem.l2 * W
            return loss, {"W": dW, "b": 2 * residual.mean()}

    return Student


def test_a_student_gets_fit_for_free():
    problem = make_problem("linear", l2=0.1)
    runs = [gp.get_trainer(b, problem).fit(gp.Adam(0.1), 20, batch_size=5) for b in (student(), "numpy")]
    assert_same_run(*runs, 1e-12)
    assert gp.compare(problem, backends=[student()]).verdict == "agree"


def test_a_mismatch_comes_with_the_diagnosis():
    result = gp.compare(make_problem("linear", l2=0.1), backends=[student(2)])
    assert result.verdict == "disagree"
    assert "db is right. In dW, the term `l2 / 2 * np.sum(" in result.messages[0]
    assert "counts twice" in result.messages[0]


def test_faults_that_show_only_on_other_rows():
    class IgnoresX(student()):
        def predict(self, params, X):
            return super().predict(params, self.X)

    class CountsAllRows(student()):
        def loss_and_grad(self, params):
            loss, grads = super().loss_and_grad(params)
            return loss * len(self.y) / 23, grads

    result = gp.compare(make_problem("linear"), backends=[IgnoresX, CountsAllRows], steps=9, batch_size=7)
    assert result.backends["IgnoresX"].checks["predictions"].verdict == "disagree"
    assert result.backends["CountsAllRows"].checks["loss curve"].verdict == "disagree"


def test_an_exception_is_that_backends_result():
    result = gp.compare(make_problem("softmax"), backends=[student()])
    assert result.verdict == "disagree"
    assert "test_own_backends.py" in result.messages[0]


def test_what_a_student_stores_during_a_mini_batch_stays():
    class Counting(student()):
        seen = ()

        def loss_and_grad(self, params):
            self.seen += ((len(self.X), len(self.y), len(self.problem.X)),)
            return super().loss_and_grad(params)

    trainer = Counting(make_problem("linear", rows=23))
    trainer.fit(gp.SGD(0.01), steps=3, batch_size=10)
    assert trainer.seen == tuple((rows,) * 3 for rows in (10, 10, 3, 23))  # the last call gives the final loss


def test_a_student_has_all_the_rows_back_after_an_exception():
    class Failing(student()):
        def loss_and_grad(self, params):
            if len(self.y) == 3:
                raise RuntimeError("the short batch")
            return super().loss_and_grad(params)

    problem = make_problem("linear", rows=23)
    trainer = Failing(problem)
    with pytest.raises(RuntimeError, match="the short batch"):
        trainer.fit(gp.SGD(0.01), steps=3, batch_size=10)
    assert trainer.problem is problem
    np.testing.assert_equal((trainer.X, trainer.y), (problem.X, problem.y))
    assert_same_run(trainer.fit(gp.SGD(0.01), 3), gp.get_trainer("numpy", problem).fit(gp.SGD(0.01), 3), 1e-12)


def test_a_class_that_only_fits_the_protocol():
    class Plain:
        def __init__(self, problem):
            self.inner = gp.get_trainer("numpy", problem)

        def loss_and_grad(self, params):
            return self.inner.loss_and_grad(params)

        def fit(self, optimizer, **settings):
            return self.inner.fit(optimizer, **settings)

        def predict(self, params, X):
            return self.inner.predict(params, X)

    problem = make_problem("softmax")
    assert list(gp.compare(problem, backends=[Plain, Plain(problem)]).backends) == ["numpy", "Plain", "Plain'"]
    assert gp.compare(problem, backends=[Plain], mode="fused").verdict == "agree"
    with pytest.raises(gp.InputError, match="does not take dtype"):
        gp.compare(problem, backends=[Plain], dtype="float32")


def test_the_example_package(tmp_path):
    package = shutil.copytree(ROOT / "examples/autograd_backend", tmp_path / "package")
    site = tmp_path / "site"
    installed = python(
        "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, package
    )
    assert installed.returncode == 0, installed.stderr
    here = {"cwd": tmp_path, "env": importing_from(site)}
    shutil.copy(package / "test_autograd_backend.py", tmp_path)

    assert cli("compare", "iris", "--backends=autograd", **here).returncode == 0
    assert json.loads(cli("backends", "--json", **here).stdout)["backends"]["autograd"]["version"] == "0.1.0"
    timed = cli("bench", "--quick", "--size=30x2x2", "--samples=3", "--backends=autograd", "--json", **here)
    cells = json.loads(timed.stdout)["cells"]
    assert [(cell["backend"], cell["rank"]) for cell in cells] == [("autograd", 1)]

    suite = ("-m", "pytest", "-q", "-x", "test_autograd_backend.py")
    assert python(*suite, **here).returncode == 0
    module = site / "gradparity_autograd.py"
    module.write_text(module.read_text().replace("problem.l2 / 2", "problem.l2 / 2.000001"))
    assert "1 failed" in python(*suite, **here).stdout
