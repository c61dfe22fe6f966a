"""The reference's answers with their tolerances, worked out once and held against each backend."""

from dataclasses import dataclass, replace

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.comparing.judge import gravest, judge, judge_blocks
from gradparity.comparing.result import Check
from gradparity.comparing.sensitivity import drift
from gradparity.shared.errors import DivergenceError
from gradparity.shared.models import tolerances
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Run, Trainer
from gradparity.shared.types import Array, Params

UNJUDGED = Check("inconclusive")
ANYTHING = float(np.finfo(float).max)  # past the onset of chaos any finite number may be right, but NaN never is


def random_params(problem: Problem, size: float, rng: np.random.Generator) -> Params:
    """Parameters for which z is about `size` (times y's size, if linear), whatever the features' units."""

    def magnitude(values: Array) -> Array:
        mean = np.abs(values).mean(axis=0, dtype=float)
        return np.where(mean > 0, mean, 1.0)

    unit = size * (magnitude(problem.y) if problem.classes is None else np.ones(problem.shapes["W"][1:]))
    units = {"W": np.multiply.outer(1 / magnitude(problem.X), unit) / np.sqrt(problem.X.shape[1]), "b": unit}
    return {name: units[name] * rng.standard_normal(shape) for name, shape in problem.shapes.items()}


@dataclass(frozen=True)
class Point:
    where: str
    params: Params
    loss: float
    grads: Params
    scales: tolerances.Scales


class Reference:
    def __init__(self, plan: Plan, start: Params, dtype: str) -> None:
        self.plan, self.start, self.dtype = plan, start, dtype
        self.trainer = NumpyTrainer(plan.problem, dtype)
        self.notes: list[str] = []
        self.run: Run | None = None
        rng = np.random.default_rng(plan.seed)
        # Zero hides many faults (a penalised intercept, for one), so most points are far from it.
        points = {f"a random point of size {s:g}": random_params(plan.problem, s, rng) for s in (0.1, 1, 10)}
        points["the start"] = start
        try:
            self.run = self.fit(self.trainer)
        except DivergenceError as error:
            self.notes.append(str(error))
        else:
            points["the reference's final parameters"] = self.run.params
            self.drift = drift(plan, start, dtype, self.run)
            if self.drift.params is None:
                self.notes.append(self._chaos_note())
        self.points = [self._point(f" at {where}", params) for where, params in points.items()]

    def _point(self, where: str, params: Params) -> Point:
        problem, trainer = self.plan.problem, self.trainer
        params = problem.checked_params(params, self.dtype)
        loss, grads = trainer.loss_and_grad(params)
        return Point(where, params, loss, grads, tolerances.scales(problem, params, trainer.X, trainer.y))

    def _chaos_note(self) -> str:
        judged = len(self.drift.curve) - 1
        curve = "" if judged == self.plan.steps else f", nor is the loss curve after step {max(judged, 0)}"
        return (
            "This run is chaotic: a last-bit change sends the reference itself elsewhere. "
            f"So the final parameters are not judged{curve}; the gradients are. Try fewer steps, a lower rate or SGD."
        )

    def fit(self, trainer: Trainer) -> Run:
        plan = self.plan
        batch_size = None if plan.full_batch else plan.batch_size
        start = _copy(self.start)
        return trainer.fit(plan.optimizer, steps=plan.steps, params=start, batch_size=batch_size, seed=plan.seed)

    def check_gradients(self, trainer: Trainer) -> dict[str, Check]:
        rounding = tolerances.roundings(self.plan.problem, self.dtype)
        floor = float(np.finfo(self.dtype).tiny) * len(self.trainer.X)  # frameworks may round less than this to 0
        losses, gradients = [], []
        for point in self.points:
            loss, grads = trainer.loss_and_grad(_copy(point.params))
            allowed_loss = rounding["loss"] * point.scales.loss + floor
            losses.append(judge("the loss", loss, point.loss, allowed_loss, point.where))
            allowed = {name: rounding[name] * scale + floor for name, scale in point.scales.grads.items()}
            gradients.append(judge_blocks("d", grads, point.grads, allowed, point.where))
        return {"loss": gravest(losses), "gradients": gravest(gradients)}

    def check_run(self, trainer: Trainer) -> tuple[Run | None, dict[str, Check]]:
        if self.run is None:
            return None, {"loss curve": UNJUDGED, "parameters": UNJUDGED}
        try:
            theirs = self.fit(trainer)  # anything with params and losses will do
            run = theirs if isinstance(theirs, Run) else Run(theirs.params, np.asarray(theirs.losses))
        except DivergenceError as error:
            blown = Check("disagree", step=error.step, message=f"{error} The reference does not diverge.")
            return None, {"loss curve": blown if len(self.drift.curve) else UNJUDGED, "parameters": UNJUDGED}
        return run, {"loss curve": self._check_curve(run, self.run), "parameters": self.check_params(run.params)}

    def _check_curve(self, theirs: Run, ours: Run) -> Check:
        judged = len(self.drift.curve)
        allowed = np.pad(self.drift.curve, (0, len(ours.losses) - judged), constant_values=ANYTHING)
        curve = judge("the loss", theirs.losses, ours.losses, allowed, curve=True)
        if curve.verdict != "agree":
            return curve
        if judged < len(allowed):
            return replace(curve, verdict="inconclusive") if judged else UNJUDGED
        if self.drift.params and not self.plan.full_batch and self.plan.steps and theirs.has_batch_losses:
            allowed = tolerances.coarsest(self.dtype) * np.maximum.accumulate(ours.batch_losses + ours.losses[:-1])
            batches = judge("the batch's loss", theirs.batch_losses, ours.batch_losses, allowed, curve=True)
            if batches.verdict == "disagree":
                return batches
        return curve

    def check_params(self, params: Params) -> Check:
        if self.run is None:
            return UNJUDGED
        found = judge_blocks("", params, self.run.params, self.drift.params or dict.fromkeys(self.start, ANYTHING))
        return UNJUDGED if found.verdict == "agree" and self.drift.params is None else found

    def check_predictions(self, trainer: Trainer) -> Check:
        """At a random point and the last one. Both sides get the same parameters, so chaos cannot blur this."""
        return gravest(self._predictions(trainer, point) for point in (self.points[1], self.points[-1]))

    def _predictions(self, trainer: Trainer, point: Point) -> Check:
        rows = slice(max(1, len(self.trainer.X) - 1))  # one short, to expose a predict that ignores its X
        problem, X = self.plan.problem, self.trainer.X[rows].copy()
        z = self.trainer.logits(point.params, X)
        rounding = tolerances.rounding(self.dtype, X.shape[1], problem.n_outputs)
        slack = rounding * point.scales.z[rows] + np.finfo(self.dtype).tiny
        got = np.asarray(trainer.predict(_copy(point.params), X))
        if problem.classes is None:
            return judge("prediction", got, z, slack, point.where)
        if got.shape != (len(X),):
            return Check("disagree", message=f"predict gives shape {got.shape}, not one label for each row.")
        slack = slack.reshape(len(X), -1).max(axis=1)
        lead = np.abs(z) if z.ndim == 1 else np.ptp(np.partition(z, -2, axis=1)[:, -2:], axis=1)
        expected = problem.decide(z)
        wrong = (got != expected) & (lead > 2 * slack)  # a near tie may go either way
        if wrong.any():
            row = int(wrong.argmax())
            message = f"row {row} gets the label {got[row]}{point.where}, and the reference gives {expected[row]}."
            return Check("disagree", entry=f"row {row}", message=message)
        if not hasattr(trainer, "predict_proba"):
            return Check("agree", 0.0, 0.0)
        p = self.trainer.predict_proba(point.params, X)
        got = trainer.predict_proba(_copy(point.params), X)
        return judge("probability", got, p, rounding + slack[:, None] / 2, point.where)


def _copy(params: Params) -> Params:
    """A backend under test must not be able to move the points for the next one."""
    return {name: w.copy() for name, w in params.items()}
