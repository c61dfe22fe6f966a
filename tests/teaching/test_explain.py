"""The walk through a model, away from the browser."""

import runpy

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
    assert [line.split()[2] for line in done.stdout.splitlines() if "BLAMED" in line] == ["square"]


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


ACTIVATIONS = {  # each with its slope, and a slip
    "tanh": ("np.tanh(z)", "1 - {h} ** 2", "1 - {h}"),
    "sigmoid": ("1 / (1 + np.exp(-z))", "{h} * (1 - {h})", "{z} * (1 - {z})"),
    "relu": ("np.maximum(z, 0)", "{z} > 0", "{z} < 0"),
    "softplus": ("np.log(1 + np.exp(z))", "1 / (1 + np.exp(-{z}))", "np.exp({z})"),
}


def network_with_a_slip(activation, depth, faulty):
    function, slope, slip = ACTIVATIONS[activation]
    forward = ["h0 = X"]
    backward = [f"d = 2 * (h{depth} @ v - y) / len(y)", f"dh{depth} = np.outer(d, v)"]
    for i in range(1, depth + 1):
        forward += [f"z{i} = h{i - 1} @ W{i}", f"h{i} = activation(z{i})"]
    for i in range(depth, 0, -1):
        local = (slip if i == faulty else slope).format(h=f"h{i}", z=f"z{i}")
        backward += [f"dz{i} = dh{i} * ({local})", f"dW{i} = h{i - 1}.T @ dz{i}", f"dh{i - 1} = dz{i} @ W{i}.T"]
    names = ", ".join(f"W{i}" for i in range(1, depth + 1))
    loss = [*forward, f"return np.mean((h{depth} @ v - y) ** 2)"]
    gradient = [*forward, *backward, f"return {names.replace('W', 'dW')}, h{depth}.T @ d"]
    lines = ["import numpy as np", "def activation(z):", f"    return {function}"]
    for name, body in (("loss", loss), ("gradient", gradient)):
        lines += [f"def {name}({names}, v, X, y):", *(f"    {line}" for line in body)]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("depth", "faulty"), [(2, 1), (2, 2), (3, 2), (4, 3)])
def test_a_wrong_slope_marks_its_own_layer(activation, depth, faulty, tmp_path):
    (tmp_path / "network.py").write_text(network_with_a_slip(activation, depth, faulty))
    code, rng = runpy.run_path(str(tmp_path / "network.py")), np.random.default_rng(depth)
    weights = [rng.normal(size=(5, 5)) / 2 for _ in range(depth)]
    args = (*weights, rng.normal(size=5), rng.normal(size=(12, 5)), rng.normal(size=12))
    found = gp.explain(code["loss"], code["gradient"], *args, backends=[])
    assert [box.name for box in found.walk.boxes if box.is_blamed] == [f"h{faulty}"]


X, y = np.random.default_rng(0).normal(size=(12, 3)), np.linspace(-1, 1, 12)


def formulas(found, direction="forward"):
    return [formula for step in found.steps if step.direction == direction for formula in step.formulas]


def test_a_line_that_goes_back_through_several_steps_marks_them_all():
    def loss(w):
        z = X @ w
        error = z - y
        size = np.abs(error)
        return np.sum(size)

    def gradient(w):
        derror = X @ w - y
        return X.T @ derror

    found = gp.explain(loss, gradient, np.ones(3), backends=[])
    assert "size" in [box.name for box in found.walk.boxes if box.is_blamed]
    assert "goes wrong in this step" not in found.html() or str(found).count("BLAMED") == 1


def test_unpacked_and_clashing_names():
    def loss(v):
        x, y = v
        dx = x - y
        return dx * y

    found = gp.explain(loss, np.array([1.0, 2]), backends=[])
    assert formulas(found) == ["x = v[0]", "y = v[1]", "dx_value = x - y", "loss = dx_value * y"]


def test_a_name_that_clashes_with_a_tangents():
    def loss(w):
        t_w = 2 * w
        return t_w * w

    assert formulas(gp.explain(loss, 3.0, backends=[])) == ["t_w_value = 2 * w", "loss = t_w_value * w"]


def test_outputs_with_a_constant_sum_are_weighted():
    found = gp.explain(lambda z: np.exp(z) / np.exp(z).sum(), np.arange(3.0), backends=[])
    assert "product = softmax * weights" in formulas(found)
    assert np.abs(found.seen.adjoints["NumPy"][found.walk.program.params[0]]).min() > 1e-3


def test_the_students_own_backward_pass_is_no_part_of_the_loss():
    def loss_and_gradient(w):
        h = np.maximum(X @ w, 0)
        dh = 2 * h
        dh[h <= 0] = 0
        return np.sum(h**2), X.T @ dh

    found = gp.explain(loss_and_gradient, None, np.ones(3), backends=[])
    assert (len(formulas(found)), found.notes) == (4, [])


def test_a_layers_own_slopes_stand_beside_the_true_ones():
    found = gp.explain(lambda x: np.tanh(x), lambda x, dout: dout * (1 - np.tanh(x) ** 2), y, backends=[])
    true, yours = found.steps[-1].gives
    assert (yours.name, yours.by["NumPy"].rows) == ("your dx", true.by["NumPy"].rows)


def test_a_spelling_that_overflows_is_not_shown_as_one_that_would_not():
    found = gp.explain(lambda w: w[0] ** 2 if np.log(np.exp(w).sum()) > 0 else w[1], np.array([900.0, 1]), backends=[])
    assert formulas(found)[0] == "exp = np.exp(w)"
