"""What each derivative of a user's loss must come to, by NumPy alone, and how far from it a right one may be."""

import itertools
from functools import cached_property

import numpy as np

from gradparity.backends.derivatives import GRADIENT, HVP, JVP
from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.backends.trainers.users_numpy import by_its_trace
from gradparity.comparing.judge import gravest, judge, judge_blocks
from gradparity.comparing.result import Check
from gradparity.comparing.yardsticks import Measured
from gradparity.shared.models.problem import Problem
from gradparity.shared.types import Array, Params

STEPS = (1e-4, 1e-5, 1e-6, 1e-7)  # for differences of the gradient; the shorter ones cross fewer kinks
COARSEST = 1e-3  # of the largest entry: differences that are no better prove nothing


class Truth:
    def __init__(self, problem: Problem, derivative: str, dtype: str) -> None:
        self.problem, self.derivative, self.dtype = by_its_trace(problem), derivative, dtype
        self.yardstick, self.trainer = Measured(self.problem, dtype), NumpyTrainer(self.problem, dtype)
        rng, start = np.random.default_rng(0), problem.checked_params(None, dtype)
        # A start at zero hides faults, and often lies on a kink.
        self.point = next(iter(self.yardstick.points(start, start, rng).values()), start)
        self.direction = {}
        for name, w in self.point.items():
            self.direction[name] = np.array(np.abs(w).mean() * rng.standard_normal(w.shape), dtype)
        self.allowed = self.yardstick.allowance(self.point)

    def check(self, loss: float, parts: list[Array]) -> Check:
        expected, allowed = self.expected
        if not allowed:
            return Check("inconclusive", message="Differences of the gradient are too rough here to prove it right.")
        found = gravest(
            [
                judge("the loss", loss, self.trainer.loss(self.point), self.allowed.loss),
                judge_blocks(f"the {self.derivative}: ", dict(zip(expected, parts, strict=True)), expected, allowed),
            ]
        )
        if found.verdict == "disagree" and self.yardstick.has_kinks and self.dtype == "float32":
            doubt = "In float32 a unit may have fallen on the other side of a kink."
            return Check("inconclusive", message=f"{found.message} {doubt}")
        return found

    @cached_property
    def expected(self) -> tuple[Params, Params]:
        """The derivative, and each entry's tolerance; or no tolerances if there is no good truth."""
        if self.derivative == GRADIENT:
            return _gradient(self.trainer, self.point), self.allowed.grads
        if self.derivative == JVP:
            g, v = (
                self.problem.vector(part).astype(float)
                for part in (_gradient(self.trainer, self.point), self.direction)
            )
            return {"slope": g @ v}, {"slope": self.problem.vector(self.allowed.grads) @ np.abs(v)}
        if self.derivative == HVP:
            return self._by_differences()
        X, y = self.problem.arrays(self.dtype)
        rows = [self.trainer.loop.gradient(self.point, X[i : i + 1], y[i : i + 1])[1] for i in range(len(X))]
        stacked = {name: np.stack([row[name] for row in rows]) for name in self.point}
        return stacked, self._half_the_digits(stacked)

    def _half_the_digits(self, truth: Params) -> Params:
        """Of each array's largest entry. One that is truly 0 gets the rounding of the others."""
        largest = {name: np.abs(part).max() for name, part in truth.items()}
        eps = self.yardstick.eps
        return {name: np.sqrt(eps) * size + 1e3 * eps * max(largest.values()) for name, size in largest.items()}

    def _by_differences(self) -> tuple[Params, Params]:
        """Of the exact gradient, in float64. The two steps that agree best give the truth, and their gap its error."""
        problem, trainer = self.problem, NumpyTrainer(self.problem)
        w, v = (problem.vector(part).astype(float) for part in (self.point, self.direction))

        def gradient(at: Array) -> Array:
            return problem.vector(_gradient(trainer, problem.from_vector(at)))

        slopes = [(gradient(w + h * v) - gradient(w - h * v)) / (2 * h) for h in STEPS]
        longer, shorter = min(itertools.pairwise(slopes), key=lambda pair: np.abs(pair[0] - pair[1]).max())
        truth, gaps = problem.from_vector(shorter), problem.from_vector(np.abs(longer - shorter))
        noise = np.finfo(float).eps * np.abs(gradient(w)).max() / STEPS[-1]  # all there is, if the loss is straight
        if not np.abs(longer - shorter).max() <= COARSEST * np.abs(shorter).max() + noise:
            return truth, {}
        rounding = self._half_the_digits(truth)
        return truth, {name: 4 * gaps[name].max() + rounding[name] + noise for name in truth}


def _gradient(trainer: NumpyTrainer, params: Params) -> Params:
    grads: Params = trainer.problem.by_name(trainer.loss_and_grad(params)[1])
    return grads
