"""Decide from the loss curve whether a run has blown up, and say why."""

from decimal import ROUND_DOWN, Context

import numpy as np

from gradparity.shared.errors import DivergenceError
from gradparity.shared.models.curvature import curvature
from gradparity.shared.models.problem import Problem
from gradparity.shared.models.users_problem import UsersProblem
from gradparity.shared.training.optimizers import SGD, AdamW
from gradparity.shared.training.plan import Plan
from gradparity.shared.types import Array

BLOWN_UP = 1e12  # times the starting loss
SUSPECT = 1e2  # enough growth, or rises in a row, to be worth asking the curvature
RISES = 10
RAW = 2  # a root mean square, where a standardised feature has 1


def stable_rate(problem: Problem, optimizer: SGD) -> float:
    """The rate above which full-batch descent on a quadratic model diverges.

    Along the sharpest direction, a plain step multiplies the error by 1 - lr * curvature.
    """
    mu = optimizer.momentum
    reach = 2 * (1 + mu) / (1 + 2 * mu if optimizer.nesterov else 1)
    sharpest = curvature(problem)
    return reach / sharpest if sharpest else np.inf


class Watch:
    """Collects a run's losses, and raises DivergenceError as soon as they show a blow-up that will last."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._losses = np.empty(plan.steps + 1)
        self._count = 0
        self._blown_at: int | None = None  # the first step whose loss was out of bounds

    @property
    def losses(self) -> Array:
        return self._losses[: self._count]

    def add(self, losses: Array) -> None:
        start = self._count
        self._count += len(losses)
        self._losses[start : self._count] = losses
        new, first = self.losses[start:], self.losses[0]
        is_calm = np.isfinite(first) and np.isfinite(new.max()) and new.max() <= first and not self._rising()
        if is_calm:
            return
        is_over = self._count > self.plan.steps
        bad = ~np.isfinite(new)
        # An adaptive optimiser moves by about lr a step, so its loss can leap but not run away.
        if isinstance(self.plan.optimizer, SGD | AdamW):
            bad |= new > BLOWN_UP * self._ordinary_loss()
        if bad.any() and self._blown_at is None:
            self._blown_at = start + int(bad.argmax())
        if self._blown_at is not None and not self._may_recover(new, is_over):
            self._stop(self._blown_at, self._limit())
        if is_over and (self._rising() or new[-1] > SUSPECT * self._ordinary_loss()):
            limit = self._limit()
            if limit is not None and self.plan.optimizer.rates(np.array([self.plan.steps - 1]))[0] > limit:
                self._stop(self.plan.steps, limit)

    def _may_recover(self, new: Array, is_over: bool) -> bool:
        """A schedule can lower the rate in time, so a finite loss is judged by where the run ends."""
        if self.plan.optimizer.schedule is None or not np.isfinite(new).all():
            return False
        return not is_over or bool(new[-1] <= self._ordinary_loss())

    def _rising(self) -> bool:
        tail = self.losses[-RISES - 1 :]
        return len(tail) > RISES and bool((tail[1:] > tail[:-1]).all())

    def _ordinary_loss(self) -> float:
        """The starting loss, or an untrained model's if larger: a start at the optimum is no yardstick."""
        ordinary = max(abs(self.losses[0]), self.plan.problem.ordinary_loss())
        if isinstance(self.plan.optimizer, AdamW):
            # Only its decay can run away, and only by overshooting zero.
            return ordinary if self.plan.optimizer.lr * self.plan.optimizer.weight_decay > 2 else np.inf
        return float(ordinary)

    def _limit(self) -> float | None:
        plan = self.plan
        if plan.problem.is_quadratic and plan.full_batch and isinstance(plan.optimizer, SGD):
            return stable_rate(plan.problem, plan.optimizer)
        return None

    def _stop(self, step: int, limit: float | None) -> None:
        losses = self.losses[: step + 1].tolist()
        if step == 0:
            raise DivergenceError(f"The loss is {losses[0]} before the first step. Scale the data down.", losses)
        advice = "Lower the rate, or standardise the features." if _is_raw(self.plan.problem) else "Lower the rate."
        if limit is not None:
            below = Context(prec=3, rounding=ROUND_DOWN).create_decimal(limit)  # so that the rate quoted is stable
            advice = f"The largest stable rate for this problem is {float(below):g}."
        raise DivergenceError(
            f"Training diverged at rate {self.plan.optimizer.lr:g}: the loss went from {losses[0]:.4g} "
            f"to {losses[-1]:.4g} by step {step}. {advice}",
            losses,
            limit,
        )


def _is_raw(problem: Problem) -> bool:
    """Whether some feature is far larger than a standardised one. A user's loss may take its X for anything."""
    if isinstance(problem, UsersProblem) or problem.scales is not None:
        return False
    with np.errstate(over="ignore"):
        return bool(np.einsum("ij,ij->j", problem.X, problem.X).max(initial=0) > RAW**2 * len(problem.X))
