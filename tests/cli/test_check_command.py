"""`gradparity check`, run as users run it."""

import json
import subprocess
import sys

import pytest

from gradparity.cli import app, terminal
from tests.support.installed import require
from tests.support.processes import cli
from tests.support.tree import ROOT


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("line_fit", 1, "da and db are 5.0 x the true gradient"),
        ("softmax_with_epsilon", 0, "APPROXIMATE"),
        ("svm", 1, "dW first goes wrong at svm.py:17. In dW, the term `reg * (W**2).sum()` (svm.py:10) counts half"),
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


def test_the_verdict_is_out_before_a_framework_is_imported(monkeypatch, capsys):
    require("jax")
    shown = []

    def load_what_works(names, say, required):
        shown.append(capsys.readouterr().out)
        return dict.fromkeys(names, "it is broken")

    monkeypatch.setattr(terminal, "load_what_works", load_what_works)
    file = ROOT / "examples/gradients/small_network.py"
    assert app(["check", str(file), "--backends=jax"], standalone_mode=False) == 0
    rest = capsys.readouterr().out
    assert shown[0].startswith("CORRECT")
    assert "CORRECT" not in rest
    assert "No jax: it is broken." in rest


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


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "latin-1")])
def test_the_diff_is_a_patch_and_the_file_is_left_alone(tmp_path, ending, encoding):
    source = (ROOT / "examples/gradients/rnn.py").read_text().replace("carry = W @ da", "carry = W @ da  # für h")
    functions, _, data = source.partition("rng =")  # with the slip at the end, which has no newline
    start, _, functions = functions.partition("def ")
    source = f"# coding: {encoding}\n{start}rng ={data}def {functions.rstrip()}"
    saved = source.replace("\n", ending).encode(encoding)
    (tmp_path / "rnn.py").write_bytes(saved)
    command = [sys.executable, "-m", "gradparity", "check", "rnn.py", "--diff"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (done.returncode, (tmp_path / "rnn.py").read_bytes()) == (1, saved)
    subprocess.run(["git", "apply", "-p0", "-"], cwd=tmp_path, input=done.stdout, check=True)
    assert (tmp_path / "rnn.py").read_bytes() == saved.replace(b"carry = W @", b"carry = W.T @")
    again = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (again.returncode, again.stdout) == (0, b"")


def test_the_fix_survives_asking_a_framework_and_can_be_turned_off():
    require("jax")
    file = ROOT / "examples/gradients/rnn.py"
    document = json.loads(cli("check", file, "--backends=jax", "--json").stdout)
    assert (document["fix"]["line"], document["oracles"][-1]) == ("rnn.py:24", "jax")
    document = json.loads(cli("check", file, "--backends=none", "--no-fix", "--json").stdout)
    assert (document["fix"], document["causes"][0]["line"]) == (None, "rnn.py:24")
