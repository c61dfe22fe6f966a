"""A new model takes its own file and a method in each lesson, and a new operation takes one row."""

import json
import textwrap

import numpy as np
import pytest

import gradparity as gp
from tests.support.installed import FRAMEWORKS, MODES, require
from tests.support.processes import importing_from, python
from tests.support.tree import copy_package

MODEL = '''
"""A row's loss is sqrt(1 + (z - y)**2)."""

import numpy as np

from gradparity.shared.models.head import THROUGH_Z, Head


class Charbonnier(Head):
    name = "charbonnier"
    example = "diabetes"
    bend = 1.0
    derivation = (("The loss is a rounded distance.", r"L = \\sqrt{1 + (z - y)^2}"), THROUGH_Z)
    gradient_source = "X.T @ ((z - y) / np.sqrt(1 + (z - y) ** 2)) / n"

    def losses(self, z, y):
        return np.sqrt(1 + (z - y) ** 2)

    @staticmethod
    def in_steps(W, b, X, y):
        z = X @ W + b
        distances = np.sqrt(1 + (z - y) ** 2)
        return np.mean(distances)

    def sizes(self, z, size_z, y, eps):
        size = 1 + size_z + np.abs(y)
        return np.sum(size), size


MODEL = Charbonnier()
'''
METHODS = {
    "numpy": "root = np.sqrt(1 + (z - y) ** 2)\nreturn root.sum(), (z - y) / root",
    "torch": "return self.problem.row_weight(len(z)) * torch.sqrt(1 + (z - y) ** 2).sum()",
    "jax": "return jnp.sqrt(1 + (z - y) ** 2)",
    "tensorflow": "return tf.sqrt(1 + (z - y) ** 2)",
}
USE_THE_MODEL = """
data = gp.load_dataset("synthetic_charbonnier")
problem = gp.Problem("charbonnier", data.X, data.y, l2=0.1)
result = gp.compare(problem, steps=10)
explanation = gp.explain("charbonnier", backends=[])
found = {
    "verdict": result.verdict,
    "backends": list(result.backends),
    "messages": result.messages,
    "walk": str(explanation),
    "page": explanation.html(),
}
"""

ROW = 'CBRT = unary("cbrt", "g / (3 * out ** 2)", r"\\frac{\\bar u}{3 u^2}")\n'
USE_THE_OPERATION = """
def loss(w):
    return np.sum(np.cbrt(w))

w = np.array([1.0, -8.0, 27.0])
report = gp.check(loss, lambda w: 1 / (3 * np.cbrt(w) ** 2), w)
found = {
    "verdict": report.verdict,
    "oracles": list(report.oracles),
    "derived": gp.derive(loss, w).function(w).tolist(),
    "walk": str(gp.explain(loss, w, backends=[])),
}
"""


@pytest.fixture
def package(tmp_path):
    return copy_package(tmp_path / "site")


def found_by(code, package):
    """The variable `found`, after `code` has run on the edited package."""
    script = package.parents[1] / "script.py"
    script.write_text(f"import json, numpy as np, gradparity as gp\n{code}\nprint(json.dumps(found))")
    done = python(script, env=importing_from(package.parent))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_adding_a_model(package):
    require(*MODES)
    (package / "shared/models/charbonnier_model.py").write_text(MODEL)
    for backend, body in METHODS.items():
        lesson = package / f"backends/{backend}_backend.py"
        before, objective, after = lesson.read_text("utf-8").partition("    def objective(")
        method = f"    def charbonnier(self, z, y):\n{textwrap.indent(body, ' ' * 8)}\n\n"
        lesson.write_text(before + method + objective + after, "utf-8")

    found = found_by(USE_THE_MODEL, package)

    assert (found["verdict"], found["backends"]) == ("agree", ["numpy", *FRAMEWORKS])
    assert found["messages"] == ["numba was left out. The numba backend has no kernel for the charbonnier model."]
    assert "backward: distances" in found["walk"]
    assert "The loss is a rounded distance." in found["page"]
    assert found["page"].count("def charbonnier(") == len(METHODS)


def test_adding_an_elementwise_operation(package):
    with pytest.raises(gp.InputError, match=r"no rule for numpy\.cbrt"):
        gp.derive(lambda w: np.sum(np.cbrt(w)), np.ones(3))
    with (package / "shared/autodiff/operations/smooth.py").open("a") as table:
        table.write(ROW)

    found = found_by(USE_THE_OPERATION, package)

    assert found["verdict"] == "correct"
    assert "trace" in found["oracles"]
    assert found["derived"] == pytest.approx([1 / 3, 1 / 12, 1 / 27], rel=1e-14)
    assert "np.cbrt(w)" in found["walk"]
