"""The contract that every backend keeps, as a pytest suite to subclass.

class TestMine(gradparity.testing.TrainerContract):
    backend = MyTrainer  # or its registered name
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pytest

import gradparity as gp
from gradparity.backends import registry
from gradparity.shared.models import MODELS
from gradparity.shared.types import Params

TOLERANCE = {"float64": 1e-12, "float32": 1e-5}
KINDS = (*MODELS, "outputs")
OPTIMIZERS = {
    "sgd": gp.SGD(0.05),
    "momentum": gp.SGD(0.02, momentum=0.9),
    "nesterov": gp.SGD(0.02, momentum=0.8, nesterov=True),
    "adam": gp.Adam(0.02),
    "adamw": gp.AdamW(0.02, weight_decay=0.1),
    "rmsprop": gp.RMSprop(0.002),
    "adagrad": gp.Adagrad(0.1),
}


def make_problem(kind: str, rows: int = 23, seed: int = 0, **options: Any) -> gp.Problem:
    """`kind` is a model, or "outputs" for the linear model with three of them."""
    data = gp.synthetic("linear" if kind == "outputs" else kind, rows, 4, seed=seed)
    y = np.c_[data.y, data.X[:, 0], data.y**2] if kind == "outputs" else data.y
    return gp.Problem(data.model, data.X, y, **options)


def some_params(problem: gp.Problem, seed: int = 1, size: float = 1.0) -> Params:
    rng = np.random.default_rng(seed)
    return {name: np.array(size * rng.standard_normal(shape)) for name, shape in problem.shapes.items()}


def assert_close(got: Mapping[str, Any], expected: Mapping[str, Any], tolerance: float) -> None:
    """Dicts of arrays that are finite, and equal to within `tolerance` times the largest entry."""
    assert got.keys() == expected.keys(), f"keys {list(got)}, not {list(expected)}"
    largest = max(np.abs(value).max() for value in expected.values())
    for name, value in expected.items():
        assert np.shape(got[name]) == np.shape(value), f"{name} has shape {np.shape(got[name])}"
        assert np.abs(got[name] - value).max() <= tolerance * largest, f"{name} is {got[name]}, not {value}"


def assert_same_run(got: gp.Run, expected: gp.Run, tolerance: float) -> None:
    assert_close(got.params, expected.params, tolerance)
    np.testing.assert_allclose(got.losses, expected.losses, rtol=tolerance, equal_nan=False)


class TrainerContract:
    backend: ClassVar[str | type]
    dtypes: ClassVar[tuple[str, ...]] = ("float64", "float32")
    modes: ClassVar[tuple[str, ...] | None] = None  # None: all that the backend lists

    def pytest_generate_tests(self, metafunc: Any) -> None:
        if "mode" in metafunc.fixturenames:
            kind = self.modes or (
                registry.trainer_class(self.backend) if isinstance(self.backend, str) else self.backend
            )
            metafunc.parametrize("mode", kind if isinstance(kind, tuple) else registry.modes(kind))
        if "dtype" in metafunc.fixturenames:
            metafunc.parametrize("dtype", self.dtypes)

    def pair(self, problem: gp.Problem, dtype: str = "float64", mode: str | None = None) -> tuple[Any, Any]:
        """The trainer under test, and the float64 reference."""
        return gp.get_trainer(self.backend, problem, dtype, mode), gp.get_trainer("numpy", problem)

    @pytest.mark.parametrize("kind", KINDS)
    def test_gradients_and_descent(self, mode: str, kind: str, dtype: str) -> None:
        problem, tolerance = make_problem(kind, l2=0.3), TOLERANCE[dtype]
        trainer, reference = self.pair(problem, dtype, mode)
        assert isinstance(trainer, gp.Trainer)
        for size in (0, 1, 1e4):  # zero weights, where a careless logistic loss has a kink, and huge logits
            params = problem.checked_params(some_params(problem, size=size), dtype)
            (loss, grads), (true_loss, true_grads) = trainer.loss_and_grad(params), reference.loss_and_grad(params)
            assert loss == pytest.approx(true_loss, rel=tolerance), f"the loss is {loss}, not {true_loss}"
            assert_close(grads, true_grads, tolerance)
            assert all(isinstance(g, np.ndarray | np.generic) for g in grads.values())
        run = trainer.fit(gp.SGD(0.05), steps=12)
        assert all(w.dtype == dtype for w in run.params.values())
        assert_same_run(run, reference.fit(gp.SGD(0.05), steps=12), tolerance)

    @pytest.mark.parametrize("kind", KINDS)
    @pytest.mark.parametrize("options", [{"reduction": "sum"}, {"intercept": False}, {"reduction": "sum", "l2": 2}])
    def test_options_and_predictions(self, kind: str, options: dict[str, Any]) -> None:
        problem = make_problem(kind, **options)
        (trainer, reference), params = self.pair(problem), some_params(problem)
        assert_close(trainer.loss_and_grad(params)[1], reference.loss_and_grad(params)[1], 1e-12)
        np.testing.assert_allclose(
            trainer.predict(params, problem.X[:5]), reference.predict(params, problem.X[:5]), rtol=1e-12
        )
        if problem.classes is not None and hasattr(trainer, "predict_proba"):
            p = trainer.predict_proba(some_params(problem, size=1e4), problem.X)
            np.testing.assert_allclose(p.sum(axis=1), 1, rtol=1e-14)

    @pytest.mark.parametrize("name", OPTIMIZERS)
    def test_optimisers_under_a_schedule(self, mode: str, name: str) -> None:
        problem, optimizer = make_problem("softmax"), replace(OPTIMIZERS[name], schedule=gp.CosineAnnealingLR(12))
        got, expected = (t.fit(optimizer, steps=10, params=some_params(problem)) for t in self.pair(problem, mode=mode))
        assert_same_run(got, expected, 1e-12)

    @pytest.mark.parametrize(("kind", "batch_size"), [("softmax", 10), ("linear", 1)])
    def test_mini_batches(self, mode: str, kind: str, batch_size: int) -> None:
        trainers = self.pair(make_problem(kind), mode=mode)
        got, expected = (t.fit(gp.SGD(0.02), steps=8, batch_size=batch_size, seed=3) for t in trainers)
        assert_same_run(got, expected, 1e-12)

    def test_a_long_descent(self) -> None:
        iris = gp.load_dataset("iris")
        trainers = self.pair(gp.standardize(gp.Problem("softmax", iris.X, iris.y)))
        got, expected = (trainer.fit(gp.SGD(0.1), steps=5001) for trainer in trainers)
        assert_same_run(got, expected, 1e-10)

    def test_arguments_and_results_are_not_shared(self) -> None:
        problem = make_problem("softmax")
        (trainer, reference), params = self.pair(problem), some_params(problem)
        run = trainer.fit(gp.Adam(0.1), steps=3, params=params, batch_size=5)
        final_loss = reference.loss(run.params)
        trainer.loss_and_grad(params)
        assert_close(params, some_params(problem), 0)
        params["W"][:] = run.params["W"][:] = 0
        assert run.losses[-1] == pytest.approx(final_loss, rel=1e-14)
        assert trainer.fit(gp.SGD(0.1), steps=0).losses == pytest.approx([np.log(3)])

    def test_a_diverging_run_stops(self) -> None:
        with pytest.raises(gp.DivergenceError):
            self.pair(make_problem("linear"))[0].fit(gp.SGD(10), steps=400)

    def test_the_comparison_agrees(self, dtype: str) -> None:
        problem = make_problem("softmax", l2=0.1)
        result = gp.compare(problem, steps=20, backends=[self.pair(problem, dtype)[0]], dtype=dtype)
        assert result.verdict == "agree", result
