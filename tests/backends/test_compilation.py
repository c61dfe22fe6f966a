"""Compiling happens once, only when asked for, and leaves the frameworks' settings alone."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradparity as gp
from gradparity.backends import registry
from gradparity.testing import assert_close, make_problem
from tests.support.installed import FRAMEWORKS, require
from tests.support.processes import python


@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
@pytest.mark.parametrize("mode", ["compiled", "fused"])
@pytest.mark.parametrize("batch_size", [None, 10])
def test_a_second_fit_traces_nothing(backend, mode, batch_size):
    require(backend)
    traces = []

    class Lesson(registry.trainer_class(backend).lesson_type):
        def objective(self, *args):
            traces.append(1)
            return super().objective(*args)

    class Counting(registry.trainer_class(backend)):
        lesson_type = Lesson

    trainer = Counting(make_problem("softmax"), mode=mode)
    trainer.fit(gp.Adam(0.1), 5, batch_size=batch_size)
    first = len(traces)
    trainer.fit(gp.Adam(0.03, betas=(0.8, 0.9), schedule=gp.StepLR(3)), 1100, batch_size=batch_size, seed=4)
    assert len(traces) == first > 0


def test_a_second_torch_fit_compiles_nothing():
    require("torch")
    import torch

    trainer = gp.get_trainer("torch", make_problem("softmax", l2=0.3), mode="compiled")
    trainer.fit(gp.SGD(0.1), 3)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert len(trainer.fit(gp.SGD(0.2, schedule=gp.ExponentialLR(0.9)), 7).losses) == 8


def test_only_the_compiled_mode_needs_a_compiler(tmp_path):
    require("torch")
    code = """
import gradparity as gp
problem = gp.Problem("linear", [1, 2], [2, 1])
print(gp.get_trainer("torch", problem).fit(gp.SGD(0.1), 2000).mode)
try:
    gp.get_trainer("torch", problem, mode="compiled").fit(gp.SGD(0.1), 2)
except gp.InputError as error:
    print(error)
"""
    done = python("-c", code, env={**os.environ, "CXX": "no-such-compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)})
    assert done.stdout.startswith("eager\ntorch.compile needs a working C++ compiler"), done.stderr


def test_the_users_settings_neither_change_nor_matter():
    require(*FRAMEWORKS)
    import jax
    import torch

    def settings():
        numpy = np.geterr(), np.random.get_state()[1].tolist()  # noqa: NPY002
        in_torch = (
            torch.is_grad_enabled(),
            torch.get_float32_matmul_precision(),
            torch.get_rng_state().tolist(),
        )
        return numpy, in_torch, jax.config.jax_enable_x64

    torch.set_float32_matmul_precision("medium")
    try:
        with (
            torch.inference_mode(),
            torch.autocast("cpu"),
            np.errstate(all="raise"),
            jax.numpy_rank_promotion("raise"),
        ):
            before = settings()
            for dtype in ("float64", "float32"):
                assert gp.compare(make_problem("softmax"), steps=5, dtype=dtype).verdict == "agree"
            assert settings() == before
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("backend", [*FRAMEWORKS, "numba"])
def test_threads_get_the_same_results(backend):
    require(backend)
    problem = make_problem("softmax", rows=3000)
    shared = {dtype: gp.get_trainer(backend, problem, dtype) for dtype in ("float64", "float32")}

    def fit(i):
        dtype = list(shared)[i % 2]
        trainer = shared[dtype] if i % 4 < 2 else gp.get_trainer(backend, problem, dtype)
        return trainer.fit(gp.Adam(0.1), 10).params["W"]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, range(8)))
    for i, W in enumerate(together):
        np.testing.assert_array_equal(W, fit(i % 2), strict=True)


def test_one_compiled_torch_trainer_takes_many_batch_sizes(monkeypatch):
    require("torch")
    import torch

    # The limit on recompiling is Dynamo's, so its quickest backend shows it.
    monkeypatch.setattr(
        torch, "compile", lambda f, options, real=torch.compile, **rest: real(f, backend="eager", **rest)
    )
    problem = make_problem("linear")
    trainer, reference = gp.get_trainer("torch", problem, mode="compiled"), gp.get_trainer("numpy", problem)
    for batch_size in range(12, 18):  # each with a short last batch too
        got, expected = (t.fit(gp.SGD(0.05), 2, batch_size=batch_size).params for t in (trainer, reference))
        assert_close(got, expected, 1e-12)
