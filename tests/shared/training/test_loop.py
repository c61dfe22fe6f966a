"""The loop knows nothing of our models: it trains any objective on any data, in any framework."""

import numpy as np
import pytest

import gradparity as gp
from gradparity.backends import registry
from gradparity.shared.training.adapter import Adapter
from gradparity.shared.training.loop import Loop
from gradparity.shared.training.plan import Plan
from gradparity.testing import assert_close
from tests.support.installed import require

# A weighted fit of height / (1 + rate * t), which has three arrays of data, and no X, W or b
TIMES = np.linspace(0, 3, 11)
DATA = (TIMES, 2 / (1 + 0.7 * TIMES), 1 + np.cos(TIMES) ** 2)
START = {"rate": np.array(0.2), "height": np.array(1.0)}
LR = 0.01


def objective(params, t, y, weights):
    squares = weights * (params["height"] / (1 + params["rate"] * t) - y) ** 2
    return sum(squares[row] for row in range(t.shape[0]))  # in operators that every framework has


def gradient(params, t, y, weights):
    curve = 1 / (1 + params["rate"] * t)
    slope = 2 * weights * (params["height"] * curve - y)
    grads = {"rate": -params["height"] * slope @ (t * curve**2), "height": slope @ curve}
    return objective(params, t, y, weights), grads


def plan(optimizer, steps, batch_size=None):
    """A plan takes the number of rows from a Problem."""
    return Plan(gp.Problem("linear", TIMES, TIMES), optimizer, steps, batch_size)


def by_hand(plan):
    batches = [rows for stage in plan.stages() for rows in stage.rows()] or [slice(None)] * plan.steps
    path = [START]
    for rows in batches:
        _, grads = gradient(path[-1], *(part[rows] for part in DATA))
        path.append({name: w - LR * grads[name] for name, w in path[-1].items()})
    return path


def test_it_finds_the_curve():
    run = Loop(Adapter(), objective, gradient, DATA).fit(plan(gp.SGD(LR, momentum=0.9), 600), "eager", START)
    assert run.params == pytest.approx({"rate": 0.7, "height": 2}, rel=1e-9)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_its_path_and_curve_are_plain_descents(batch_size):
    loop, steps = Loop(Adapter(), objective, gradient, DATA), plan(gp.SGD(LR), 8, batch_size)
    path = by_hand(steps)
    np.testing.assert_equal(loop.path(steps, "eager", START, dict), path)
    np.testing.assert_equal(loop.fit(steps, "eager", START).losses, [objective(params, *DATA) for params in path])


@pytest.mark.parametrize(
    ("backend", "mode"), [("torch", "eager"), ("jax", "compiled"), ("jax", "fused"), ("tensorflow", "eager")]
)
def test_a_frameworks_autodiff_takes_the_same_steps(backend, mode):
    require(backend)
    adapter = registry.trainer_class(backend).adapter_type()

    def automatic(params, *data):
        def of_values(values):
            return objective(dict(zip(params, values, strict=True)), *data)

        loss, grads = adapter.value_and_grad(of_values, list(params.values()))
        return loss, dict(zip(params, grads, strict=True))

    with adapter.scope():
        data = [adapter.tensor(part) for part in DATA]
    steps = plan(gp.SGD(LR), 8, batch_size=4)
    run = Loop(adapter, objective, automatic, data).fit(steps, mode, START)
    assert list(run.params) == list(START)
    assert_close(run.params, by_hand(steps)[-1], 1e-12)
