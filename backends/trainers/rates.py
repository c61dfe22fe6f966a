"""A learning rate that suits a problem."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.shared.errors import DivergenceError, InputError, whole_number
from gradparity.shared.models.curvature import curvature
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.optimizers import SGD
from gradparity.shared.training.plan import Plan
from gradparity.shared.types import Array, Params

TRIAL_STEPS = 60
TRIALS = 12
ITERATIONS = 12  # of the power method
REACH = 1e-3  # of a difference, beside the parameters' size: long enough that many small kinks count as a bend
BATCHES = 200  # the first of the run, among which the sharpest are sought
SHARPEST = 4  # of those, whose curvature is measured in full
MOST_ROWS = 4096  # of a network's data, for the trials

Gradient = Callable[[Array], Array]  # on some fixed rows, from the parameters as one vector


def safe_rate(problem: Problem, batch_size: int | None = None, params: object = None, seed: int = 0) -> float:
    """1 over the curvature, which is half the rate at which plain descent becomes unstable.

    For z = X @ W + b the curvature has a bound, so no step can raise its batch's loss. For any other model it is
    measured along a short trial run from `params`, and the rate is no promise. On batches it is never higher
    than on all rows.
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
    with np.errstate(all="ignore"):
        trainer.require_a_slope(start)
        whole, w = partial(_gradient, trainer, slice(None)), problem.vector(start)
        # Where the loss is straight, no curvature limits the rate. A step then goes a tenth of the parameters' size.
        bend = _sharpest(whole, w) or 10 * float(np.linalg.norm(whole(w))) / _size(w) or 1.0
        trial = _Trial(trainer, start, None, seed)
        rate = trial.calmed(trial.suited(1 / bend, partial(_sharpest, whole)))
        if batch_size is None or batch_size >= n:
            return rate
        # One sharp batch can throw a run off. Such batches are rare, so their step need only be stable.
        end = trial.end(rate)[1]
        parts = _sharpest_batches(Plan(problem, SGD(rate), BATCHES, batch_size, seed), trainer, end)

        def bend_at(point: Array) -> float:
            return max(_sharpest(part, point) for part in parts) / 1.5  # which keeps rate * curvature under 2

        bend = max(bend_at(w), bend_at(end))
        return _Trial(trainer, start, batch_size, seed).suited(1 / bend if rate * bend > 1 else rate, bend_at)


class _Trial:
    """Short runs from one start."""

    def __init__(self, trainer: NumpyTrainer, start: Params, batch_size: int | None, seed: int) -> None:
        self.trainer, self.start, self.batch_size, self.seed = trainer, start, batch_size, seed
        self.first = trainer.loss(start)
        self.end = cache(self._end)

    def _end(self, rate: float) -> tuple[float, Array]:
        """The final loss and parameters. A run that diverges has an infinite loss, and has got nowhere."""
        problem = self.trainer.problem
        try:
            run = self.trainer.fit(SGD(rate), TRIAL_STEPS, self.start, self.batch_size, self.seed)
        except DivergenceError:
            return np.inf, problem.vector(self.start)
        end = problem.by_name(run.params)
        return self.trainer.loss(end), problem.vector(end)

    def suited(self, rate: float, bend_at: Callable[[Array], float]) -> float:
        """The curvature can grow on the way down, so the rate is lowered until it suits the trial's end too."""
        for _ in range(TRIALS):
            loss, end = self.end(rate)
            if not loss <= self.first:
                rate /= 4
                continue
            bend = bend_at(end)
            if rate * bend <= 1.2:
                break
            rate = max(1 / bend, rate / 4)
        return rate

    def calmed(self, rate: float) -> float:
        """Descent hops to and fro across a kink, by as much as the rate. So a lower one is taken if it clearly wins."""
        for _ in range(TRIALS):
            loss, calmer = self.end(rate)[0], self.end(rate / 4)[0]
            if not loss - calmer > 0.05 * abs(self.first - calmer):
                break
            rate /= 4
        return rate


def _sharpest_batches(plan: Plan, trainer: NumpyTrainer, w: Array) -> list[Gradient]:
    """The plan's batches that bend most along their own gradient. An epoch's short last batch is often one."""

    def bend(gradient: Gradient) -> float:
        g = gradient(w)
        return float(np.nan_to_num(np.linalg.norm(_change(gradient, w, g, g)))) if 0 < g @ g < np.inf else 0.0

    parts: list[Gradient] = [partial(_gradient, trainer, rows) for stage in plan.stages() for rows in stage.rows()]
    return sorted(parts, key=bend)[-SHARPEST:]


def _sharpest(gradient: Gradient, w: Array) -> float:
    """The Hessian's largest eigenvalue in size, by the power method."""
    g, v, bend = gradient(w), np.random.default_rng(0).standard_normal(len(w)), 0.0
    for _ in range(ITERATIONS):
        v = _change(gradient, w, g, v)
        if not 0 < np.linalg.norm(v) < np.inf:
            break
        bend = float(np.linalg.norm(v))
    return bend


def _change(gradient: Gradient, w: Array, g: Array, v: Array) -> Array:
    """How fast the gradient, which is `g` at `w`, changes along `v`.

    A bend changes it alike over two strides, but a kink makes it jump in only one. So each entry takes the lesser.
    """
    h = REACH * _size(w)
    stride = h * v / np.linalg.norm(v)
    middle = gradient(w + stride)
    near, far = middle - g, gradient(w + 2 * stride) - middle
    return np.where(np.abs(far) < np.abs(near), far, near) / h


def _gradient(trainer: NumpyTrainer, rows: Array | slice, w: Array) -> Array:
    problem = trainer.problem
    try:
        _, grads = trainer.loop.gradient(problem.from_vector(w), trainer.X[rows], trainer.y[rows])
    except InputError:  # outside the loss's domain
        return np.full(len(w), np.nan)
    return problem.vector(grads)


def _size(w: Array) -> float:
    return max(float(np.linalg.norm(w)), 1.0)
