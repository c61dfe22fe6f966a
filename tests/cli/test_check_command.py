"""`gradparity check`, run as users run it."""

import json

import pytest

from tests.support.installed import require
from tests.support.processes import cli
from tests.support.tree import ROOT


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("line_fit", 1, "da and db are 5.0 x the true gradient"),
        ("softmax_with_epsilon", 0, "APPROXIMATE"),
        ("svm", 1, "db is right. In dW, the term `reg * (W**2).sum()` (svm.py:10) counts half"),
        ("small_network", 0, "CORRECT"),
    ],
)
def test_the_examples_from_the_command_line(name, status, words):
    done = cli("check", ROOT / "examples/gradients" / f"{name}.py", "--backends=none")
    assert done.returncode == status, done.stderr
    assert words in done.stdout


def test_the_command_with_options_and_a_framework(tmp_path):
    require("jax")
    (tmp_path / "mine.py").write_text("print('hello')\np = lambda u, c: c * u**2\nq = lambda u, c: 2 * c * u\n")
    done = cli(
        "check", tmp_path / "mine.py", "--loss=p", "--grad=q", "--at=3.0, c=2", "--wrt=u", "--backends=jax", "--json"
    )
    document = json.loads(done.stdout)
    assert (document["verdict"], document["expected"], document["errors"]) == (
        "correct",
        12,
        {"u": {"trace": 0, "jax": 0}},
    )


@pytest.mark.parametrize(
    ("source", "words"),
    [("x = 1\ny = x / 0", "mine.py:2"), ("def f(:", "SyntaxError"), ("", "--loss"), ("def loss(w): pass", "--at")],
)
def test_a_bad_file(tmp_path, source, words):
    (tmp_path / "mine.py").write_text(source)
    done = cli("check", tmp_path / "mine.py")
    assert done.returncode == 2
    assert words in done.stderr
    assert "Traceback" not in done.stderr
