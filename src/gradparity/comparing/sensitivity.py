"""How far the reference's own run moves when its arithmetic is off in the last bit.

No formula bounds this for every optimiser, so it is measured: twins of the reference run with
last-bit errors put in on purpose. A right backend cannot be expected to stay closer than they do.
"""

from dataclasses import dataclass

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer, TunedNumpy
from gradparity.shared.errors import DivergenceError
from gradparity.shared.models import tolerances
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.adapter import Adapter
from gradparity.shared.training.loop import Loop
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Run
from gradparity.shared.training.updates import State
from gradparity.shared.types import Array, Params, Tensor

MARGIN = 16  # a backend may drift this many times further than the furthest twin
LEANS = (1, -1, 0)
PATTERNS = 17  # a few, used in a random order, cost less than fresh random signs at every step
REFRESH = 16  # on a full batch the terms' sizes change slowly, and are measured every so many steps


class Twin(Loop):
    """The reference's loop, with each gradient and parameter off by one rounding at every step.

    With `lean` +1 or -1 the gradient errs the same way each time, as rounding does near an optimum.
    With 0 it errs at random.
    """

    def __init__(self, problem: Problem, dtype: str, lean: int) -> None:
        self.problem, self.lesson = problem, TunedNumpy(problem)
        super().__init__(Adapter(dtype), self.lesson.objective, self._gradient, problem.arrays(dtype))
        self.lean, self.eps = lean, float(np.finfo(dtype).eps)
        rng = np.random.default_rng(0)
        self.patterns: Params = {}
        for name, shape in problem.shapes.items():
            self.patterns[name] = rng.choice([-1.0, 1.0], (PATTERNS, *shape)).astype(dtype)
        self.order = rng.integers(PATTERNS, size=4099).tolist()
        self.t = 0
        self.sizes: Params = {}

    def begin(self, plan: Plan, start: Params) -> State:
        self.t = 0
        return super().begin(plan, start)

    def _signs(self, name: str, offset: int) -> Array:
        return np.asarray(self.patterns[name][self.order[(self.t + offset) % len(self.order)]])

    def _gradient(self, params: Params, X: Array, y: Array) -> tuple[float, Params]:
        loss, grads = self.lesson.gradient(params, X, y)
        if self.t % REFRESH == 0 or X is not self.data[0]:
            sizes = tolerances.scales(self.problem, params, X, y).grads
            self.sizes = {name: (self.eps * size).astype(X.dtype) for name, size in sizes.items()}
        for name, size in self.sizes.items():
            grads[name] += size * (self.lean * self.patterns[name][0] if self.lean else self._signs(name, 0))
        return loss, grads

    def step(self, *args: Tensor) -> tuple[State, float]:
        (params, memory), loss = super().step(*args)
        self.t += 1
        # Alternating the sign keeps a lopsided set of patterns from adding up to a drift.
        ulp = self.eps * (-1) ** self.t
        nudged = {name: w + ulp * w * self._signs(name, 2000 + self.lean * 500) for name, w in params.items()}
        return (nudged, memory), loss


@dataclass(frozen=True)
class Drift:
    """Tolerances for a run. `curve` stops short, and `params` is None, where the run is chaotic."""

    curve: Array
    params: dict[str, float] | None


def drift(plan: Plan, start: Params, dtype: str, run: Run) -> Drift:
    problem = plan.problem
    X, y = problem.arrays(dtype)
    curve = np.zeros(plan.steps + 1)
    moved = dict.fromkeys(start, 0.0)
    for lean in LEANS:
        try:
            twin = Twin(problem, dtype, lean).fit(plan, "eager", start)
        except DivergenceError:
            return Drift(curve[:0], None)
        curve = np.maximum(curve, np.abs(twin.losses - run.losses))
        moved = {name: max(moved[name], float(np.abs(twin.params[name] - run.params[name]).max())) for name in moved}

    # Two runs that have parted can cross by chance, so the allowance never shrinks.
    curve = MARGIN * np.maximum.accumulate(curve)
    rounding, coarsest = tolerances.roundings(problem, dtype), tolerances.coarsest(dtype)
    tiny = float(np.finfo(dtype).tiny)  # frameworks may round less than this to 0
    chaotic = curve > coarsest * np.maximum.accumulate(run.losses)
    horizon = int(chaotic.argmax()) if chaotic.any() else len(curve)
    terms = max(tolerances.scales(problem, params, X, y).loss for params in (start, run.params))
    curve += rounding["loss"] * (terms + run.losses) + tiny

    largest = {name: float(max(np.abs(run.params[name]).max(), np.abs(start[name]).max())) for name in start}
    params = {name: MARGIN * moved[name] + rounding[name] * largest[name] + tiny for name in start}
    steady = horizon == len(curve) and MARGIN * max(moved.values()) <= coarsest * max(largest.values())
    if steady:
        return Drift(curve, params)
    return Drift(curve[: min(horizon, _parting(plan, start, dtype))], None)


def _parting(plan: Plan, start: Params, dtype: str) -> int:
    """The first step at which a twin's parameters are far from the reference's.

    Their losses may stay close for longer, by luck that a backend need not share.
    """
    directions = np.random.default_rng(0).standard_normal((4, sum(w.size for w in start.values())))

    def shadow(params: Params) -> Array:  # four numbers a step, however many parameters there are
        return np.asarray(directions @ np.concatenate([np.ravel(w) for w in params.values()]))

    reference = NumpyTrainer(plan.problem, dtype).path(plan, start, shadow)
    twins = np.array([Twin(plan.problem, dtype, lean).path(plan, "eager", start, shadow) for lean in LEANS])
    size = np.maximum.accumulate(np.abs(reference).max(axis=1))
    apart = ~(MARGIN * np.abs(twins - reference).max(axis=(0, 2)) <= tolerances.coarsest(dtype) * size)
    return int(apart.argmax()) if apart.any() else len(apart)
