"""Notebooks, where a command takes a Python file."""

import subprocess

import pytest
from typer.testing import CliRunner

from gradparity.benchmarks.harness import sources
from gradparity.cli import app
from tests.support.notebook_files import write_notebook

DATA = "import numpy as np\nX, y, w = np.eye(4)[:, :3] + 1, np.arange(4.0), np.ones(3)\ndisplay(w)"
LOSS = "%%time\ndef loss(X, y, w):\n    return np.sum((X @ w - y)\n        ** 2) * (7\n        % 6)"
WRONG = "\n\n%env A=1\ndef gradient(X, y, w):\n    return X.T @ (X @ w - y)"


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_notebook(tmp_path / "work.ipynb", "!touch ran\nnp.sum?", "%%bash\ntouch ran", DATA, LOSS, WRONG).name


def test_a_mistake_is_named_by_cell_and_line_and_no_magic_runs(notebook, tmp_path):
    done = CliRunner().invoke(app, ["check", notebook, "--backends=none"])
    assert done.exit_code == 1
    assert "first goes wrong at work.ipynb:cell 6:5" in done.stdout
    assert not (tmp_path / "ran").exists()


def test_no_patch_applies_to_the_notebook(notebook, tmp_path):
    before = (tmp_path / notebook).read_bytes()
    patch = CliRunner().invoke(app, ["check", notebook, "--diff"]).stdout
    assert subprocess.run(["git", "apply", "-p0", "-"], input=patch.encode(), capture_output=True).returncode != 0
    assert (tmp_path / notebook).read_bytes() == before


def test_derive_and_the_benchmarks_record_of_the_code(notebook, tmp_path):
    assert "def " in CliRunner().invoke(app, ["derive", notebook]).stdout
    assert "\ndef loss(X, y, w):\n" in sources._text(tmp_path / notebook)


@pytest.mark.parametrize("text", ["", "[1]", '{"cells": [{}]}'])
def test_a_file_that_is_no_notebook(tmp_path, text):
    (tmp_path / "work.ipynb").write_text(text)
    done = CliRunner().invoke(app, ["check", str(tmp_path / "work.ipynb")])
    assert done.exit_code == 2
    assert "not a Jupyter notebook" in done.stderr
