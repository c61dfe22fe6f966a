"""The walk through a model, away from the browser."""

import numpy as np
import pytest

import gradparity as gp
from gradparity.shared.models import MODELS
from gradparity.testing import assert_close, make_problem, some_params
from tests.support.processes import cli
from tests.support.tree import ROOT


@pytest.mark.parametrize("model", MODELS)
def test_the_walk_as_text_and_in_a_notebook(model):
    found = gp.explain(model, backends=[])
    assert "dW += X.T @ d" in str(found)
    assert found._repr_html_().startswith("<iframe")
    assert len(found.html()) < 2e6


def test_a_real_model_from_the_command_line():
    done = cli("explain", ROOT / "examples/gradients/svm.py", "--backends=none")
    assert done.stdout.count("BLAMED") == 2  # forward and backward


@pytest.mark.parametrize("model", MODELS)
def test_the_formula_on_show_is_the_gradient(model):
    problem = make_problem(model)
    trainer, params, X, y = gp.get_trainer("numpy", problem), some_params(problem), problem.X, problem.y
    names = {"np": np, "X": X, "y": y, "n": len(X), "z": trainer.logits(params, X)}
    if problem.classes is not None:
        p = trainer.predict_proba(params, X)
        names |= {"p": p[:, 1]} if problem.n_outputs == 1 else {"p": p, "y": np.eye(problem.n_outputs)[y]}
    _, grads = trainer.loss_and_grad(params)
    assert_close({"W": eval(problem.kind.gradient_source, names)}, {"W": grads["W"]}, 1e-13)
