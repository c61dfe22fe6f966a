"""The walk through a model, away from the browser."""

import pytest

import gradparity as gp
from tests.support.processes import cli
from tests.support.tree import ROOT


@pytest.mark.parametrize("model", ["linear", "logistic", "softmax"])
def test_the_walk_as_text_and_in_a_notebook(model):
    found = gp.explain(model, backends=[])
    assert "dW += X.T @ d" in str(found)
    assert found._repr_html_().startswith("<iframe")
    assert len(found.html()) < 2e6


def test_a_real_model_from_the_command_line():
    done = cli("explain", ROOT / "examples/gradients/svm.py", "--backends=none")
    assert done.stdout.count("BLAMED") == 2  # forward and backward
