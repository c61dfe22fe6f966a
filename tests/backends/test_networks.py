"""The mlp model: its hand-derived backpropagation, its start, and each framework's version of it."""

import numpy as np
import pytest

import gradparity as gp
from gradparity.backends.networks.numpy_network import NumpyNetwork
from gradparity.shared.models.objectives import objective_of
from gradparity.testing import assert_close, some_params
from tests.support.installed import FRAMEWORKS, require


def network(seed):
    rng = np.random.default_rng(seed)
    data = gp.synthetic(["linear", "logistic", "softmax"][seed % 3], 14, 3, seed=seed)
    y = np.c_[data.y, data.y**2] if seed % 6 == 3 else data.y
    options = {"l2": rng.choice([0, 0.3]), "reduction": ["mean", "sum"][seed // 3 % 2], "intercept": seed % 4 < 3}
    return gp.Problem(
        "mlp", data.X, y, hidden=rng.integers(1, 6, 1 + seed % 4), activation=["tanh", "relu"][seed % 2], **options
    )


@pytest.mark.parametrize("seed", range(12))
def test_backpropagation_is_the_gradient_of_the_objective(seed):
    problem = network(seed)
    lesson, params, data = NumpyNetwork(problem), some_params(problem, seed), problem.arrays("float64")
    report = gp.check(
        objective_of(problem), lambda params, X, y: lesson.gradient(params, X, y)[1], params, *data, wrt="params"
    )
    assert report.verdict == "correct", report
    loss, grads = gp.get_trainer("numpy", problem).loss_and_grad(params)
    assert [loss, lesson.objective(params, *data)] == pytest.approx([objective_of(problem)(params, *data)] * 2)
    assert_close(grads, lesson.gradient(params, *data)[1], 1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_the_frameworks_agree(seed, one_thread):
    require(*FRAMEWORKS)
    backends = FRAMEWORKS if seed < 3 else ["torch", "tensorflow"]
    dtype, batch_size = ["float64", "float32"][seed // 2 % 2], [None, 7][seed % 2]
    result = gp.compare(network(seed), steps=8, backends=backends, dtype=dtype, batch_size=batch_size, seed=seed)
    assert (result.verdict, result.messages) == ("agree", []), result


def test_it_learns_what_no_line_can():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "yes", "yes", "no"]
    problem = gp.Problem("mlp", X, y, hidden=4)
    trainer = gp.get_trainer("numpy", problem)
    assert trainer.predict(trainer.fit(gp.Adam(0.05), 300).params, X).tolist() == y


def test_the_start_is_seeded_and_leaves_the_global_generator_alone():
    trainer, before = gp.get_trainer("numpy", network(2)), np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (trainer.fit(gp.SGD(0.1), 0, seed=seed).params for seed in (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert len(np.unique([first["W1"], other["W1"]])) == 2 * first["W1"].size
    np.testing.assert_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize(
    ("y", "output", "shape"),
    [
        (np.linspace(0, 1, 60), "linear", ()),
        (np.arange(60) * 3 + 100, "linear", ()),
        (np.linspace(0, 1, 120).reshape(60, 2), "linear", (2,)),
        (np.arange(60) % 2 == 0, "logistic", ()),
        (["a", "b", "c"] * 20, "softmax", (3,)),
        (np.arange(60.0) % 3, "softmax", (3,)),
        (np.arange(60) % 26, "softmax", (26,)),
        (np.eye(4)[np.arange(60) % 4], "softmax", (4,)),
    ],
)
def test_the_output_follows_from_y(y, output, shape):
    problem = gp.Problem("mlp", np.zeros((60, 2)), y, hidden=(5, 4))
    assert (problem.output, problem.shapes["W3"]) == (output, (4, *shape))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("mlp", {"hidden": ()}, "from 1 to 100 widths"),
        ("mlp", {"hidden": (4, 0)}, "Each width"),
        ("mlp", {"hidden": (10**7, 10**7)}, "would need about"),
        ("mlp", {"activation": "tan"}, "Did you mean 'tanh'"),
        ("linear", {"hidden": (3,)}, "are for the mlp model"),
    ],
)
def test_bad_settings(model, options, message):
    with pytest.raises(gp.InputError, match=message):
        gp.Problem(model, [1, 2, 3], [0.5, 1, 2], **options)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", ["W1", "b2", "W3"])
def test_a_small_fault_in_any_layer_shows_through_the_kinks(name, dtype):
    data = gp.synthetic("softmax", 300)
    problem = gp.Problem("mlp", data.X, data.y, hidden=(16, 8), activation="relu")
    right = NumpyNetwork(problem)

    class Slightly(gp.SimpleTrainer):
        def loss_and_grad(self, params):
            loss, grads = right.gradient(params, self.X, self.y)
            return loss, grads | {name: grads[name] * (1 + {"float64": 1e-10, "float32": 1e-3}[dtype])}

    result = gp.compare(problem, gp.SGD(0.1), 3, [Slightly], dtype=dtype)
    assert result.backends["Slightly"].checks["gradients"].verdict == "disagree"
    assert result.backends["Slightly"].checks["gradients"].entry.startswith(f"d{name}[")
