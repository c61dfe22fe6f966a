"""A learning rate that suits a problem."""

from dataclasses import replace

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.shared.errors import DivergenceError, InputError, whole_number
from gradparity.shared.models.curvature import curvature
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.optimizers import SGD
from gradparity.shared.types import Array, Params

TRIAL_STEPS = 60
TRIALS = 12
ITERATIONS = 12  # of the power method
REACH = 1e-3  # of a difference, beside the parameters' size: long enough that a kink counts as a bend
BATCHES = 4  # whose curvature is measured
MOST_ROWS = 4096  # of a network's data, for the trials


def safe_rate(problem: Problem, batch_size: int | None = None, params: object = None, seed: int = 0) -> float:
    """1 over the curvature, which is half the rate at which plain descent becomes unstable.

    For z = X @ W + b the curvature has a bound, so no step can raise its batch's loss. For any other model it is
    measured along a short trial run from `params`, and the rate is no promise.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a gp.Problem; got a {type(problem).__name__}.")
    if batch_size is not None:
        whole_number("batch_size", batch_size, 1)
    if problem.is_convex:
        return 1 / (curvature(problem, batch_size) or 1.0)
    from gradparity.backends.trainers.users_numpy import traced_if_possible  # the tracer takes a while to import

    problem = traced_if_possible(problem)  # a gradient by hand may be wrong
    rng, n = np.random.default_rng(0), len(problem.X)
    start = problem.checked_params(params, seed=seed)
    if problem.hidden and n > MOST_ROWS and problem.reduction == "mean":  # a sample of rows has much the same mean
        problem, n = problem.take(rng.choice(n, MOST_ROWS, replace=False)), MOST_ROWS
    trainer = NumpyTrainer(problem)
    parts = [trainer]
    if batch_size is not None and batch_size < n:
        parts = [NumpyTrainer(problem.take(rng.choice(n, batch_size, replace=False))) for _ in range(BATCHES)]
    with np.errstate(all="ignore"):
        return _tried_rate(trainer, parts, start, batch_size)


def _tried_rate(trainer: NumpyTrainer, parts: list[NumpyTrainer], start: Params, batch_size: int | None) -> float:
    """The curvature can grow on the way down, so the rate is lowered until it suits the trial's end too."""
    trainer.require_a_slope(start)
    first = trainer.loss(start)
    w = trainer.problem.vector(start)
    slope = float(np.linalg.norm(_gradient(trainer, w)))
    # Where the loss is straight, no curvature limits the rate. A step then goes a tenth of the parameters' size.
    bend = max(_sharpest(part, start) for part in parts) or 10 * slope / _size(w) or 1.0
    optimizer = SGD(1 / bend)
    for _ in range(TRIALS):
        try:
            end = trainer.problem.by_name(trainer.fit(optimizer, TRIAL_STEPS, start, batch_size).params)
        except DivergenceError:
            end = None
        if end is None or not trainer.loss(end) <= first:
            optimizer = replace(optimizer, lr=optimizer.lr / 4)
            continue
        bend = max(_sharpest(part, end) for part in parts)
        if optimizer.lr * bend <= 1.2:
            break
        optimizer = replace(optimizer, lr=max(1 / bend, optimizer.lr / 4))
    return optimizer.lr


def _sharpest(trainer: NumpyTrainer, params: Params) -> float:
    """The Hessian's largest eigenvalue in size, by the power method on differences of the gradient."""
    w = trainer.problem.vector(params)
    h, g = REACH * _size(w), _gradient(trainer, w)
    v, bend = np.random.default_rng(0).standard_normal(len(w)), 0.0
    for _ in range(ITERATIONS):
        v = (_gradient(trainer, w + h * v / np.linalg.norm(v)) - g) / h
        if not 0 < np.linalg.norm(v) < np.inf:
            break
        bend = float(np.linalg.norm(v))
    return bend


def _gradient(trainer: NumpyTrainer, w: Array) -> Array:
    problem = trainer.problem
    try:
        _, grads = trainer.loss_and_grad(problem.from_vector(w))
    except InputError:  # outside the loss's domain
        return np.full(len(w), np.nan)
    return problem.vector(problem.by_name(grads))


def _size(w: Array) -> float:
    return max(float(np.linalg.norm(w)), 1.0)
