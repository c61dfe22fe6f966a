"""A comparison of a user's model blames what is wrong, and nothing else."""

import json
import os
import textwrap

import numpy as np
import pytest
from typer.testing import CliRunner

import gradparity as gp
from gradparity.backends import registry
from gradparity.cli import app
from tests.support.installed import require
from tests.support.processes import cli

pytestmark = pytest.mark.usefixtures("one_thread")
rng = np.random.default_rng(0)
X = rng.normal(size=(30, 3))
y = rng.poisson(np.exp(X[:, 0] / 2))


def loss(w, X, y):
    z = X @ w
    return np.mean(np.exp(z) - y * z)


def right(w, X, y):
    return X.T @ (np.exp(X @ w) - y) / len(y)


def slipped(w, X, y):
    residual = np.exp(X @ w) + y
    return X.T @ residual / len(y)


def for_thirty_rows(w, X, y):
    return X.T @ (np.exp(X @ w) - y) / 30


def compared(gradient, loss=loss, **options):
    require("torch")
    return gp.compare(gp.Problem(gp.Model(loss, np.zeros(3), gradient), X, y), steps=10, backends=["torch"], **options)


def verdicts(result):
    return {name: found.verdict for name, found in result.backends.items()}


def test_a_right_gradient_is_the_reference():
    result = compared(right, batch_size=7)
    assert (verdicts(result), result.messages) == ({"numpy": "reference", "torch": "agree"}, [])
    by_hand = gp.get_trainer("numpy", result.problem).fit(result.optimizer, 10, batch_size=7)
    np.testing.assert_array_equal(result.backends["numpy"].run.params, by_hand.params)


def test_a_wrong_gradient_disagrees_at_its_line_and_the_framework_is_not_blamed():
    result = compared(slipped)
    assert verdicts(result) == {"trace": "reference", "numpy": "disagree", "torch": "agree"}
    assert f"test_own_models.py:{slipped.__code__.co_firstlineno + 1}" in result.backends["numpy"].diagnosis


def test_a_gradient_that_is_right_only_on_all_rows():
    assert compared(for_thirty_rows).verdict == "agree"
    result = compared(for_thirty_rows, batch_size=10)
    assert verdicts(result) == {"trace": "reference", "numpy": "disagree", "torch": "agree"}
    assert result.backends["numpy"].diagnosis.startswith("On a batch of 10 rows")


def test_a_misshapen_gradient_is_wrong():
    assert compared(lambda w, X, y: X * (np.exp(X @ w) - y)[:, None]).verdict == "disagree"


def test_a_guard_that_the_gradient_leaves_out_is_no_disagreement():
    def guarded(w, X, y):
        return np.mean(np.exp(X @ w) - y * np.log(np.exp(X @ w) + 1e-9))

    result = compared(right, guarded)
    assert verdicts(result) == {"trace": "reference", "numpy": "inconclusive", "torch": "agree"}
    assert "the checker finds it approximate" in str(result)


def test_another_valid_slope_on_a_kink_is_no_disagreement():
    def one_sided(w, X, y):
        return right(w, X, y) + np.where(w >= 0, 0.01, -0.01)

    result = compared(one_sided, lambda w, X, y: loss(w, X, y) + 0.01 * np.abs(w).sum())
    assert verdicts(result) == {"trace": "reference", "numpy": "inconclusive", "torch": "agree"}
    assert "starts on a kink of `np.abs(w)`" in str(result)


@pytest.mark.parametrize(("gradient", "verdict"), [(right, "inconclusive"), (slipped, "disagree")])
def test_a_loss_that_cannot_be_traced(gradient, verdict):
    result = compared(gradient, lambda w, X, y: loss(np.frombuffer(w.tobytes()), X, y))
    assert (result.verdict, list(result.backends)) == (verdict, ["numpy"])
    assert "torch was left out. The loss cannot be traced" in str(result)


def test_frameworks_start_without_taking_the_whole_gpu(monkeypatch):
    for name in registry.GPU_SHARING:
        monkeypatch.delenv(name, raising=False)
    seen = []
    gp.compare(gp.Problem("linear", X, y), steps=1, backends=[], progress=lambda doing: seen.append(dict(os.environ)))
    assert registry.GPU_SHARING.items() <= seen[0].items()
    assert registry.GPU_SHARING.keys().isdisjoint(os.environ)


DATA = "import numpy as np\nimport gradparity as gp\nX = np.arange(12.0).reshape(6, 2) / 9\ny = np.arange(6.0)\n"
FILES = {
    "several parameters": """
        w, b = np.zeros(2), 0
        def cost(X, y, w, b):
            print("in the loss")
            return np.mean((X @ w + b - y) ** 2)
        def gradient(X, y, w, b):
            r = 2 * (X @ w + b - y) / len(y)
            return X.T @ r, r.sum()
        """,
    "an object": """
        class Line:
            def __init__(self):
                self.w, self.b = np.zeros(2), np.zeros(1)
            def forward(self, X, y):
                self.X, self.r = X, X @ self.w + self.b - y
                return np.mean(self.r**2)
            def backward(self):
                self.dw, self.db = 2 * self.X.T @ self.r / len(self.r), np.array([2 * self.r.mean()])
        line = Line()
        """,
    "three arrays of rows": """
        params, counts = {"w": np.zeros(2), "b": 0.0}, np.ones(6)
        def loss(params, X, y, counts):
            return np.mean(counts * (X @ params["w"] + params["b"] - y) ** 2)
        """,
    "a model": "model = gp.Model(lambda p, X, y: np.mean((X @ p[:2] + p[2] - y) ** 2), np.zeros(3))",
}


@pytest.mark.parametrize("form", FILES)
def test_from_a_file(form, tmp_path):
    require("torch")
    (tmp_path / "mine.py").write_text(DATA + textwrap.dedent(FILES[form]))
    words = "--backends=torch --steps=5 --lr=0.1 --batch-size=4 --json"
    done = CliRunner().invoke(app, ["compare", str(tmp_path / "mine.py"), *words.split()])
    assert done.exit_code == 0, done.output
    (found,) = json.loads(done.stdout)["comparisons"]
    built_in = gp.Problem("linear", np.arange(12.0).reshape(6, 2) / 9, np.arange(6.0))
    expected = gp.get_trainer("numpy", built_in).fit(gp.SGD(0.1), 5, batch_size=4)
    assert found["backends"]["torch"]["final_loss"] == pytest.approx(expected.losses[-1], rel=1e-12)


def test_a_wrong_gradient_in_a_file_gives_status_1_and_its_line(tmp_path):
    (tmp_path / "mine.py").write_text(DATA + textwrap.dedent(FILES["several parameters"]).replace("r = 2 *", "r ="))
    done = CliRunner().invoke(app, ["compare", str(tmp_path / "mine.py"), "--backends=numpy", "--steps=5"])
    assert done.exit_code == 1
    assert "mine.py:11" in done.stdout


def test_a_name_that_may_be_data_is_asked_about(tmp_path):
    code = "x, A, b = np.zeros(2), X, y\ndef loss(x, A, b): return np.mean((A @ x - b) ** 2)"
    (tmp_path / "mine.py").write_text(DATA + code)
    words = ["compare", str(tmp_path / "mine.py"), "--backends=numpy", "--steps=5"]
    assert "b has an entry for each row of A" in CliRunner().invoke(app, words).stderr
    assert "with respect to x, on 6 rows of A and b" in CliRunner().invoke(app, [*words, "--wrt=x"]).stderr


@pytest.mark.parametrize("failing", [lambda w, X, y: X["a"], lambda w, X, y: X.values, lambda w, X, y: y.fill(0)])
def test_a_loss_that_fails_is_told_what_its_data_are(failing):
    with pytest.raises(gp.InputError) as caught:
        gp.Problem(gp.Model(failing, np.zeros(3)), X, y)
    assert str(caught.value).endswith("read-only NumPy arrays: X of shape (30, 3) and y of shape (30,).")


def test_a_loss_that_fails_on_a_batch_is_told_what_was_cut():
    weights = np.ones(30)
    problem = gp.Problem(gp.Model(lambda w, X, y: np.mean(weights * (X @ w - y) ** 2), np.zeros(3)), X, y)
    for optimizer in (None, gp.SGD(0.1)):
        with pytest.raises(gp.InputError, match=r"8 of the 30 rows, cut along the first axis: X of shape \(8, 3\)"):
            gp.compare(problem, optimizer, backends=[], batch_size=8)


@pytest.mark.parametrize("option", ["--batch-size=3", "--split=3,1"])
def test_a_file_with_an_example_in_each_column_is_told_what_was_cut(tmp_path, option):
    (tmp_path / "columns.py").write_text(
        "import numpy as np\ninputs, Y, w = np.eye(4, 9), np.ones((1, 9)), np.zeros((4, 1))\n"
        "def cost(w, inputs, Y): return np.mean((w.T @ inputs - Y) ** 2)"
    )
    done = cli("compare", tmp_path / "columns.py", "--backends=numpy", "--wrt=w", option)
    assert done.returncode == 2
    assert "3 of the 4 rows, cut along the first axis: inputs of shape (3, 9). No" in " ".join(done.stderr.split())
