"""The search runs edited code thousands of times. None of that may reach the user's process or files."""

import copy
import math
import os

import numpy as np
import pytest

import gradparity as gp
from gradparity.benchmarks import slips

# No small edit mends this, so every edit is tried.
HOPELESS = """
import math
import os
import numpy as np

FOLDER = {folder!r}
X = np.lib.format.open_memmap(os.path.join(FOLDER, "X.npy"), "w+", float, (5, 3))
X[:] = np.random.default_rng(0).normal(size=(5, 3))
rows, settings = [[1.0, 2.0], [3.0, 4.0]], {{"scale": 2.0}}


def backup(x):
    return store(x)


def store(x):
    return open(os.path.join(FOLDER, "backup"), "w").write(str(x))


def note():
    with open(os.path.join(FOLDER, "log"), "a") as file:
        file.write("x")


def loss(w, step=3):
    return math.pi * np.sum(np.arctan(X @ w) ** 3) * settings["scale"] + rows[0][1]


def gradient(w, step=3):
    g = np.zeros(3)
    total = 0.0
    for i in range(len(X)):
        row = X[i]
        total += math.pi * rows[0][0]
        g += np.cosh(row @ w) * row * settings["scale"]
        g[i % 3] += total
    {outside}
    return g


CALL = (loss, gradient, np.array([0.3, -0.2, 0.5]))
"""


@pytest.mark.parametrize(
    "outside",
    [
        "pass",
        "np.save(os.path.join(FOLDER, f'g{step}'), g)",
        "with open(os.path.join(FOLDER, 'log'), 'a') as file: file.write('x')",
        "n = open(os.path.join(FOLDER, 'log'), 'a', closefd=True).close() or note()",
        "callback = note; callback()",
        "n = open(os.path.join(FOLDER, f'g{step + 1}'), 'w', closefd=True).close()",
    ],
)
def test_nothing_outside_the_copies_changes(tmp_path, outside):
    folder = tmp_path / "data"
    folder.mkdir()
    source = HOPELESS.format(folder=str(folder), outside=outside)
    scope = slips.loaded(source, tmp_path / "model.py")
    scope["gradient"](scope["CALL"][2])
    files, code = sorted(os.listdir(folder)), scope["gradient"].__code__
    before = copy.deepcopy([scope["X"].tolist(), scope["rows"], scope["settings"], scope["CALL"][2].tolist()])
    names, pi = set(scope), math.pi

    report = gp.check(*scope["CALL"], fix=1.5)
    assert (report.verdict, report.fix) == ("wrong", None)
    assert "fix" not in report.silent
    assert [scope["X"].tolist(), scope["rows"], scope["settings"], scope["CALL"][2].tolist()] == before
    assert np.load(folder / "X.npy").tolist() == before[0]
    assert (math.pi, set(scope), scope["gradient"].__code__) == (pi, names, code)
    assert sorted(os.listdir(folder)) == files
    assert (tmp_path / "model.py").read_text() == source
    assert not (folder / "log").exists() or (folder / "log").stat().st_size < 100


def test_an_edit_that_never_ends_is_abandoned(tmp_path):
    source = """
import numpy as np

def loss(w):
    return np.sum(w**4)

def gradient(w):
    g, k = 4 * np.ones(3), 0
    while k != 2:
        g = g * w
        k += 1
    return g

CALL = (loss, gradient, np.array([0.5, -1.5, 2.0]))
"""
    report = gp.check(*slips.loaded(source, tmp_path / "model.py")["CALL"], fix=60)
    mended = slips.loaded(report.fix.source, tmp_path / "mended.py")
    np.testing.assert_allclose(mended["gradient"](np.array([1.0, 2.0, 3.0])), [4, 32, 108])
