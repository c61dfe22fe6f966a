"""The reference's answers with their tolerances, worked out once and held against each backend."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer, WaryTrainer
from gradparity.comparing.judge import gravest, judge, judge_blocks
from gradparity.comparing.predictions import check_predictions
from gradparity.comparing.result import Check
from gradparity.comparing.sensitivity import Drift, drift
from gradparity.comparing.yardsticks import Allowance, yardstick_for
from gradparity.shared.errors import DivergenceError
from gradparity.shared.models import tolerances
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Run, Trainer
from gradparity.shared.types import Array, Params

UNJUDGED = Check("inconclusive")
ANYTHING = float(np.finfo(float).max)  # past the onset of chaos any finite number may be right, but NaN never is
NEAR = 64  # roundings of the parameters: a kink within this many may be passed on either side
NEIGHBOURS = 16


@dataclass(frozen=True)
class Point:
    where: str
    params: Params
    loss: float
    grads: Params
    allowed: Allowance


@dataclass(frozen=True)
class Training:
    """A backend's run, or None if it diverged; its loss curve either way; and the checks of them."""

    run: Run | None
    curve: Array
    checks: dict[str, Check]


class Reference:
    def __init__(self, plan: Plan, start: Params, dtype: str) -> None:
        self.plan, self.problem, self.start, self.dtype = plan, plan.problem, start, dtype
        self.trainer: NumpyTrainer = WaryTrainer(plan.problem, dtype)
        self.yardstick = yardstick_for(plan.problem, dtype)
        self.notes: list[str] = []
        self.run: Run | None = None
        ends = {"the start": start}
        try:
            self.run = self.fit(self.trainer)
        except DivergenceError as error:
            self.notes.append(str(error))
            self.curve, self.drift = np.array(error.losses), Drift(np.empty(0), None)
        else:
            ends["the reference's final parameters"] = self.problem.by_name(self.run.params)
            self.curve, self.drift = self.run.losses, drift(plan, start, self.run, self.yardstick)
            if self.drift.params is None:
                self.notes.append(self._chaos_note())
        points = self.yardstick.points(start, list(ends.values())[-1], np.random.default_rng(plan.seed)) | ends
        self.points = [self._point(f" at {where}", params) for where, params in points.items()]

    def _point(self, where: str, params: Params) -> Point:
        params = self.problem.checked_params(params, self.dtype)
        _, grads = self._gradient(self.trainer, params)
        # For a user's model this is their own function, so a trace that strays from it cannot pass.
        return Point(where, params, self.trainer.loss(params), grads, self.yardstick.allowance(params))

    def hand_over(self, trainer: NumpyTrainer, run: Run) -> None:
        """Let a trainer that has agreed in everything be the reference. The tolerances stay."""
        self.trainer, self.run, self.curve = trainer, run, run.losses
        self.points = [replace(point, grads=self._gradient(trainer, point.params)[1]) for point in self.points]

    def _chaos_note(self) -> str:
        judged = len(self.drift.curve) - 1
        curve = "" if judged == self.plan.steps else f", nor is the loss curve after step {max(judged, 0)}"
        return (
            "This run is chaotic: a last-bit change sends the reference itself elsewhere. "
            f"So the final parameters are not judged{curve}; the gradients are. Try fewer steps, a lower rate or SGD."
        )

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _given(self, params: Params) -> Any:
        """A copy, since a backend under test must not be able to move the points for the next one."""
        return self.problem.as_given({name: w.copy() for name, w in params.items()})

    def _gradient(self, trainer: Trainer, params: Params) -> tuple[float, Params]:
        loss, grads = trainer.loss_and_grad(self._given(params))
        return loss, self.problem.by_name(grads)

    def fit(self, trainer: Trainer) -> Run:
        plan, start = self.plan, self._given(self.start)
        batch_size = None if plan.full_batch else plan.batch_size
        return trainer.fit(plan.optimizer, steps=plan.steps, params=start, batch_size=batch_size, seed=plan.seed)

    def check_gradients(self, trainer: Trainer) -> dict[str, Check]:
        losses, gradients = [], []
        for point in self.points:
            loss, grads = self._gradient(trainer, point.params)
            losses.append(judge("the loss", loss, point.loss, point.allowed.loss, point.where))
            found = judge_blocks("d", grads, point.grads, point.allowed.grads, point.where)
            if found.verdict == "disagree" and self.yardstick.has_kinks:
                kink = self.yardstick.kink_at(point.params)
                if kink is not None and found.error is not None:
                    self._note(f"{kink.quote()} is on a kink{point.where}, so the gradients there are not judged.")
                    continue
                found = judge_blocks("d", grads, point.grads, self._across_kinks(point), point.where)
            gradients.append(found)
        return {"loss": gravest(losses), "gradients": gravest(gradients) if gradients else UNJUDGED}

    def _across_kinks(self, point: Point) -> Params:
        """The allowance, and all that the gradient jumps by between points that only rounding tells apart."""
        rng, allowed = np.random.default_rng(0), dict(point.allowed.grads)
        for _ in range(NEIGHBOURS):
            near = {}
            for name, w in point.params.items():
                near[name] = w * (1 + NEAR * self.yardstick.eps * rng.standard_normal(w.shape))
            for name, g in self._gradient(self.trainer, self.problem.checked_params(near, self.dtype))[1].items():
                allowed[name] = np.fmax(allowed[name], point.allowed.grads[name] + 2 * np.abs(g - point.grads[name]))
        return allowed

    def check_run(self, trainer: Trainer) -> Training:
        if self.run is None:
            return Training(None, np.empty(0), {"loss curve": UNJUDGED, "parameters": UNJUDGED})
        try:
            theirs = self.fit(trainer)  # anything with params and losses will do
            run = theirs if isinstance(theirs, Run) else Run(theirs.params, np.asarray(theirs.losses))
        except DivergenceError as error:
            curve = np.array(error.losses, float)
            return Training(None, curve, {"loss curve": self._check_blown(curve), "parameters": UNJUDGED})
        checks = self._check_run(run, self.drift)
        if self.yardstick.has_kinks and any(check.verdict == "disagree" for check in checks.values()):
            checks = self._check_run(run, self._drift_across_kinks)
            if any(check.verdict == "inconclusive" for check in checks.values()):
                self._note_a_kink()
        return Training(run, run.losses, checks)

    def _check_run(self, run: Run, allowed: Drift) -> dict[str, Check]:
        return {"loss curve": self._check_curve(run, allowed), "parameters": self._check_params(run.params, allowed)}

    @cached_property
    def _drift_across_kinks(self) -> Drift:
        """A backend may pass a kink on the other side, where no twin happened to. These twins do so on purpose."""
        assert self.run is not None
        reach, final = {}, self.problem.by_name(self.run.params)
        for name, w in self.start.items():
            size = max(np.abs(w).max(), np.abs(final[name]).max())
            reach[name] = float(NEAR * self.yardstick.eps * size)
        return drift(self.plan, self.start, self.run, self.yardstick, reach)

    def _note_a_kink(self) -> None:
        kink = self.yardstick.kink_at(self.start)
        where = "passes within rounding of a kink" if kink is None else f"starts on a kink of {kink.quote()}"
        judged = max(len(self._drift_across_kinks.curve) - 1, 0)
        curve = "" if judged == self.plan.steps else f", nor is its loss curve after step {judged}"
        self._note(
            f"This run {where}, where either side's slope is right. "
            f"So the final parameters of a backend that goes the other way are not judged{curve}."
        )

    def _check_blown(self, curve: Array) -> Check:
        """A run that diverges has mostly left the reference long before."""
        if not len(self.drift.curve):
            return UNJUDGED
        ending = f"It diverges by step {len(curve) - 1}, and the reference does not."
        judged = min(len(curve), len(self.drift.curve))
        if judged:
            parting = judge("the loss", curve[:judged], self.curve[:judged], self.drift.curve[:judged], curve=True)
            if parting.verdict == "disagree":
                return replace(parting, message=f"{parting.message} {ending}")
        return Check("disagree", step=len(curve) - 1, message=ending)

    def _check_curve(self, theirs: Run, drifted: Drift) -> Check:
        ours, judged = self.run, len(drifted.curve)
        assert ours is not None
        allowed = np.pad(drifted.curve, (0, len(ours.losses) - judged), constant_values=ANYTHING)
        curve = judge("the loss", theirs.losses, ours.losses, allowed, curve=True)
        if curve.verdict != "agree":
            return curve
        if judged < len(allowed):
            return replace(curve, verdict="inconclusive") if judged else UNJUDGED
        if drifted.params and not self.plan.full_batch and self.plan.steps and theirs.has_batch_losses:
            sizes = np.maximum.accumulate(np.abs(ours.batch_losses) + np.abs(ours.losses[:-1]))
            allowed = tolerances.coarsest(self.dtype) * sizes + allowed[:-1]
            batches = judge("the batch's loss", theirs.batch_losses, ours.batch_losses, allowed, curve=True)
            if batches.verdict == "disagree":
                return batches
        return curve

    def check_params(self, params: object) -> Check:
        found = self._check_params(params, self.drift)
        if found.verdict == "disagree" and self.yardstick.has_kinks:
            return self._check_params(params, self._drift_across_kinks)
        return found

    def _check_params(self, params: object, drifted: Drift) -> Check:
        if self.run is None:
            return UNJUDGED
        theirs, ours = map(self.problem.by_name, (params, self.run.params))
        found = judge_blocks("", theirs, ours, drifted.params or dict.fromkeys(self.start, ANYTHING))
        return UNJUDGED if found.verdict == "agree" and drifted.params is None else found

    def check_predictions(self, trainer: Trainer) -> Check:
        """At a random point and the last one. Both sides get the same parameters, so chaos cannot blur this."""
        points = (self.points[1], self.points[-1])
        return gravest(check_predictions(trainer, self.trainer, point.params, point.where) for point in points)
