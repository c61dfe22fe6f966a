"""The kernels refuse what they were not written for, and are never run from a stale cache."""

import importlib
import runpy
import shutil
import sys

import numpy as np
import pytest

import gradparity as gp
from gradparity.shared.training import updates
from gradparity.testing import make_problem
from tests.support.installed import require
from tests.support.tree import ROOT


@pytest.fixture(autouse=True)
def _installed():
    require("numba")


def halved_descent(w, g, memory, c):
    return w - c[0] * g / 2, memory


class Halved(gp.Optimizer):
    def formula(self):
        return halved_descent, ()

    def columns(self, lr, t):
        return [lr]


def test_an_unknown_optimiser_is_an_error_and_no_disagreement():
    problem = make_problem("linear")
    with pytest.raises(gp.InputError, match="no kernel for the optimiser Halved"):
        gp.get_trainer("numba", problem).fit(Halved(0.1), 3)
    result = gp.compare(problem, Halved(0.1), 3, ["numba"])
    assert (result.verdict, list(result.backends)) == ("inconclusive", ["numpy"])
    assert "no kernel for the optimiser Halved" in result.messages[0]
    reference = gp.get_trainer("numpy", problem)
    np.testing.assert_allclose(reference.fit(Halved(0.1), 3).losses, reference.fit(gp.SGD(0.05), 3).losses, rtol=1e-14)


def test_a_new_optimiser_with_a_known_formula_runs():
    class Renamed(Halved):
        def formula(self):
            return updates.descent, ()

    assert gp.compare(make_problem("linear"), Renamed(0.1), 3, ["numba"]).verdict == "agree"


def test_a_change_in_any_compiled_file_misses_the_cache(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "backends/numba", tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    formulas = tmp_path / "updates.py"
    monkeypatch.setattr(updates, "__file__", str(shutil.copy(updates.__file__, formulas)))
    (tmp_path / "small_kernel.py").write_text("def kernel():\n    return 1\n")
    monkeypatch.syspath_prepend(tmp_path)

    def comes_from_the_cache():
        monkeypatch.delitem(sys.modules, "small_kernel", raising=False)
        cached = runpy.run_path(str(folder / "compiling.py"))["cached"]
        kernel = cached(importlib.import_module("small_kernel").kernel)
        assert kernel() == 1
        return bool(kernel.stats.cache_hits)

    assert [comes_from_the_cache(), comes_from_the_cache()] == [False, True]
    for path in [*folder.glob("*.py"), formulas]:
        path.write_bytes(path.read_bytes() + b"# changed\n")
        assert not comes_from_the_cache(), path.name
    assert comes_from_the_cache()


def test_the_real_kernel_is_filed_under_that_key():
    from gradparity.backends.numba import compiling, training

    def train():
        pass

    train.__qualname__ = "train"
    assert training.train.py_func.__qualname__ == compiling.cached(train).py_func.__qualname__ != "train"
