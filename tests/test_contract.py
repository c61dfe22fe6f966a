"""What every backend promises, for every model, dtype and mode."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import MODES, OPTIMIZERS, assert_close, make_problem, require, some_params

import gradparity as gp
from gradparity.backends import registry

TOLERANCE = {"float64": 1e-12, "float32": 1e-5}
every_backend = pytest.mark.parametrize("backend", MODES)
every_mode = pytest.mark.parametrize(("backend", "mode"), [(b, m) for b in MODES for m in MODES[b]])
every_model = pytest.mark.parametrize("kind", ["linear", "outputs", "logistic", "softmax"])
every_dtype = pytest.mark.parametrize("dtype", TOLERANCE)


@pytest.fixture(autouse=True)
def _installed(backend):
    require(backend)


def assert_same_run(got, expected, tolerance):
    assert_close(got.params, expected.params, tolerance)
    np.testing.assert_allclose(got.losses, expected.losses, rtol=tolerance, equal_nan=False)


@every_mode
@every_model
@every_dtype
def test_gradients_and_descent_match_the_reference(backend, mode, kind, dtype):
    problem = make_problem(kind, l2=0.3)
    trainer, reference = gp.get_trainer(backend, problem, dtype, mode), gp.get_trainer("numpy", problem)
    assert isinstance(trainer, gp.Trainer)
    for size in (0, 1, 1e4):  # zero weights, where a careless logistic loss has a kink, and huge logits
        params = some_params(problem, size=size)
        (loss, grads), (true_loss, true_grads) = (
            trainer.loss_and_grad(params),
            reference.loss_and_grad(params),
        )
        assert loss == pytest.approx(true_loss, rel=TOLERANCE[dtype])
        assert_close(grads, true_grads, TOLERANCE[dtype])
        assert all(type(g) is np.ndarray and g.dtype == dtype for g in grads.values())
    run = trainer.fit(gp.SGD(0.05), 12)
    assert run.mode == mode
    assert all(w.dtype == dtype for w in run.params.values())
    assert_same_run(run, reference.fit(gp.SGD(0.05), 12), TOLERANCE[dtype])


@every_backend
@every_model
@pytest.mark.parametrize("options", [{"reduction": "sum"}, {"intercept": False}, {"reduction": "sum", "l2": 2}])
def test_options_and_predictions(backend, kind, options):
    problem = make_problem(kind, **options)
    trainer, reference = gp.get_trainer(backend, problem), gp.get_trainer("numpy", problem)
    params = some_params(problem)
    assert_close(trainer.loss_and_grad(params)[1], reference.loss_and_grad(params)[1], 1e-12)
    np.testing.assert_allclose(
        trainer.predict(params, problem.X[:5]), reference.predict(params, problem.X[:5]), rtol=1e-12
    )
    if problem.classes is not None:
        p = trainer.predict_proba(some_params(problem, size=1e4), problem.X)
        np.testing.assert_allclose(p.sum(axis=1), 1, rtol=1e-14)


@every_mode
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimisers_under_a_schedule(backend, mode, name):
    problem = make_problem("softmax")
    optimizer = replace(OPTIMIZERS[name], schedule=gp.CosineAnnealingLR(12))
    settings = {"steps": 10, "params": some_params(problem)}
    run = gp.get_trainer(backend, problem, mode=mode).fit(optimizer, **settings)
    assert_same_run(run, gp.get_trainer("numpy", problem).fit(optimizer, **settings), 1e-12)


@every_mode
@pytest.mark.parametrize(("kind", "batch_size"), [("softmax", 10), ("linear", 1)])
def test_mini_batches_are_the_same_everywhere(backend, mode, kind, batch_size):
    problem = make_problem(kind)
    settings = {"optimizer": gp.SGD(0.02), "steps": 8, "batch_size": batch_size, "seed": 3}
    run = gp.get_trainer(backend, problem, mode=mode).fit(**settings)
    assert_same_run(run, gp.get_trainer("numpy", problem).fit(**settings), 1e-12)


@every_backend
def test_a_long_descent_stays_with_the_reference(backend):
    iris = gp.load_dataset("iris")
    problem = gp.standardize(gp.Problem("softmax", iris.X, iris.y))
    runs = [gp.get_trainer(name, problem).fit(gp.SGD(0.1), 5001) for name in (backend, "numpy")]
    assert_same_run(*runs, 1e-10)


@every_backend
def test_arguments_and_results_are_not_shared(backend):
    problem = make_problem("softmax")
    trainer, params = gp.get_trainer(backend, problem), some_params(problem)
    run = trainer.fit(gp.Adam(0.1), 3, params, batch_size=5)
    final_loss = trainer.loss(run.params)
    assert_close(params, some_params(problem), 0)
    params["W"][:] = run.params["W"][:] = 0
    assert run.losses[-1] == pytest.approx(final_loss, rel=1e-14)
    assert trainer.fit(gp.SGD(0.1), 0).losses == pytest.approx([np.log(3)])


@every_backend
def test_modes_and_devices_are_declared(backend):
    kind = registry.trainer_class(backend)
    assert kind.modes == MODES[backend]
    problem = make_problem("softmax")
    if "cuda" in kind.devices():
        for dtype in TOLERANCE:
            assert gp.compare(problem, backends=[backend], dtype=dtype, device="cuda").verdict == "agree"
    else:
        with pytest.raises(gp.InputError, match="needs a GPU"):
            gp.get_trainer(backend, problem, device="cuda")
