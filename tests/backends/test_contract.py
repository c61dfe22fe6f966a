"""The contract suite on each of our backends, and what only they promise."""

import numpy as np
import pytest

import gradparity as gp
from gradparity.backends import registry
from gradparity.benchmarks.cases.workloads import BUILT_IN_MODES
from gradparity.testing import TrainerContract, make_problem, some_params
from tests.support.installed import MODES, require


class Ours(TrainerContract):
    @pytest.fixture(autouse=True)
    def _installed(self):
        require(self.backend)

    def test_modes_and_devices_are_declared(self):
        kind, problem = registry.trainer_class(self.backend), make_problem("softmax")
        assert kind.modes == self.modes == BUILT_IN_MODES[self.backend]
        if "cuda" in kind.devices():
            for dtype in self.dtypes:
                assert gp.compare(problem, backends=[self.backend], dtype=dtype, device="cuda").verdict == "agree"
        else:
            with pytest.raises(gp.InputError, match="needs a GPU"):
                gp.get_trainer(self.backend, problem, device="cuda")

    def test_gradients_are_arrays_of_the_dtype(self, dtype):
        trainer = gp.get_trainer(self.backend, make_problem("logistic"), dtype)
        grads = trainer.loss_and_grad(some_params(trainer.problem))[1]
        assert all(type(g) is np.ndarray and g.dtype == dtype for g in grads.values())


class TestNumpy(Ours):
    backend, modes = "numpy", MODES["numpy"]


class TestTorch(Ours):
    backend, modes = "torch", MODES["torch"]


class TestJax(Ours):
    backend, modes = "jax", MODES["jax"]


class TestTensorFlow(Ours):
    backend, modes = "tensorflow", MODES["tensorflow"]


class TestNumba(Ours):
    backend, modes = "numba", MODES["numba"]

    @pytest.mark.parametrize("seed", range(40))
    def test_any_shape(self, seed, dtype):
        """Every remainder of rows, columns and classes, on one thread and on several."""
        rng = np.random.default_rng(seed)
        k, d = int(rng.integers(2, 12)), int(rng.choice([rng.integers(1, 70), 300]))
        data = gp.synthetic("softmax", k + int(rng.choice([rng.integers(40), rng.integers(2000)])), d, k, seed)
        model, y = [("softmax", data.y), ("logistic", data.y % 2), ("linear", data.y), ("linear", np.eye(k)[data.y])][
            seed % 4
        ]
        problem = gp.Problem(model, data.X, y, l2=0.1, intercept=seed % 3 > 0)
        batch_size = int(rng.integers(1, len(y))) if seed % 5 == 0 else None
        result = gp.compare(problem, steps=4, backends=["numba"], dtype=dtype, batch_size=batch_size)
        assert result.verdict == "agree", result
