"""How far the reference's own run moves when its arithmetic is off in the last bit.

No formula bounds this for every optimiser, so it is measured: twins of the reference run with
last-bit errors put in on purpose. A right backend cannot be expected to stay closer than they do.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from gradparity.backends.trainers.numpy_trainer import NumpyTrainer
from gradparity.comparing.yardsticks import Yardstick
from gradparity.shared.errors import DivergenceError
from gradparity.shared.models import tolerances
from gradparity.shared.training.loop import Loop
from gradparity.shared.training.plan import Plan
from gradparity.shared.training.trainer import Run
from gradparity.shared.training.updates import State
from gradparity.shared.types import Array, Params, Tensor

MARGIN = 16  # a backend may drift this many times further than the furthest twin
LEANS = (1, -1, 0)
PATTERNS = 17  # a few, used in a random order, cost less than fresh random signs at every step
REFRESH = 16  # on a full batch the terms' sizes change slowly, and are measured every so many steps
LOOKS = 100  # at a twin's loss on all rows, in a run of mini-batches


class Twin(Loop):
    """The reference's loop, with each gradient and parameter off by one rounding at every step.

    With `lean` +1 or -1 the gradient errs the same way each time, as rounding does near an optimum.
    With 0 it errs at random. With a `reach` for each parameter, every gradient is taken that far to one side,
    and so across any kink that near.
    """

    def __init__(self, yardstick: Yardstick, lean: int, reach: dict[str, float] | None = None) -> None:
        problem, dtype = yardstick.problem, yardstick.dtype
        self.plain = NumpyTrainer(problem, dtype).loop
        super().__init__(self.plain.adapter, self.plain.objective, self._gradient, self.plain.data)
        self.yardstick, self.lean, self.reach = yardstick, lean, reach
        self.eps = float(np.finfo(dtype).eps)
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
        loss, grads = self.plain.gradient(params, X, y)
        if not np.isfinite(loss):
            return loss, grads
        if self.reach is not None:
            side, offset = (self.lean, 1000) if self.lean else (1, 1500)
            aside = {name: w + side * self.reach[name] * self._signs(name, offset) for name, w in params.items()}
            _, grads = self.plain.gradient(aside, X, y)
        if self.t % REFRESH == 0 or X is not self.data[0]:
            sizes = self.yardstick.one_rounding(params, X, y)
            self.sizes = {name: size.astype(self.adapter.dtype) for name, size in sizes.items()}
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


def drift(plan: Plan, start: Params, run: Run, yardstick: Yardstick, reach: dict[str, float] | None = None) -> Drift:
    dtype, final = yardstick.dtype, plan.problem.by_name(run.params)
    twins = [Twin(yardstick, lean, reach) for lean in LEANS]
    curve = np.zeros(plan.steps + 1)
    moved = dict.fromkeys(start, 0.0)
    for twin in twins:
        try:
            gaps, params = _gaps(twin, plan, start, run)
        except DivergenceError:
            return Drift(curve[:0], None)
        curve = np.maximum(curve, gaps)
        moved = {name: max(moved[name], float(np.abs(params[name] - final[name]).max())) for name in moved}

    # Two runs that have parted can cross by chance, so the allowance never shrinks.
    curve = MARGIN * np.maximum.accumulate(curve)
    coarsest, tiny = tolerances.coarsest(dtype), float(np.finfo(dtype).tiny)  # frameworks may round less to 0
    at_one_point = max(yardstick.allowance(params).loss for params in (start, final))
    chaotic = curve > np.maximum(coarsest * np.maximum.accumulate(np.abs(run.losses)), at_one_point)
    horizon = int(chaotic.argmax()) if chaotic.any() else len(curve)
    curve += at_one_point + yardstick.relative("loss") * np.abs(run.losses)

    largest = {name: float(max(np.abs(final[name]).max(), np.abs(start[name]).max())) for name in start}
    allowed = {name: MARGIN * moved[name] + yardstick.relative(name) * largest[name] + tiny for name in start}
    steady = horizon == len(curve) and MARGIN * max(moved.values()) <= coarsest * max(largest.values())
    if steady:
        return Drift(curve, allowed)
    return Drift(curve[: min(horizon, _parting(plan, start, dtype, twins))], None)


def _gaps(twin: Twin, plan: Plan, start: Params, run: Run) -> tuple[Array, Params]:
    """How far the twin's loss on all rows is from the reference's at each step, and its final parameters.

    On mini-batches that loss costs far more than a step. So it is taken now and then, and stands for the steps before.
    """
    if plan.full_batch or plan.steps <= LOOKS:
        other = twin.fit(plan, "eager", start)
        return np.abs(other.losses - run.losses), other.params
    spaced = np.r_[0, np.geomspace(1, plan.steps, LOOKS // 2), np.linspace(0, plan.steps, LOOKS // 2)]
    looks, steps = np.unique(spaced.round().astype(int)), itertools.count()
    seen = twin.path(plan, "eager", start, lambda params: params if next(steps) in looks else None)
    points = [params for params in seen if params is not None]
    gaps = np.abs([twin.loss("eager", params) for params in points] - run.losses[looks])
    if not np.isfinite(gaps).all():
        raise DivergenceError("A twin diverged.")
    return gaps[np.searchsorted(looks, np.arange(plan.steps + 1))], points[-1]


def _parting(plan: Plan, start: Params, dtype: str, twins: list[Twin]) -> int:
    """The first step at which a twin's parameters are far from the reference's.

    Their losses may stay close for longer, by luck that a backend need not share.
    """
    directions = np.random.default_rng(0).standard_normal((4, sum(w.size for w in start.values())))

    def shadow(params: Params) -> Array:  # four numbers a step, however many parameters there are
        return np.asarray(directions @ np.concatenate([np.ravel(w) for w in params.values()]))

    reference = NumpyTrainer(plan.problem, dtype).path(plan, start, shadow)
    paths = np.array([twin.path(plan, "eager", start, shadow) for twin in twins])
    size = np.maximum.accumulate(np.abs(reference).max(axis=1))
    apart = ~(MARGIN * np.abs(paths - reference).max(axis=(0, 2)) <= tolerances.coarsest(dtype) * size)
    return int(apart.argmax()) if apart.any() else len(apart)
