"""Where to look. Bugs hide at zero and on branches not taken, so the user's point is only the first."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from gradparity.checking.objective import Objective
from gradparity.shared.types import Array

OWN, NEAR, SMALL = "your point", "a point near yours", "a point near zero"
FAR, UNIT = "a far point", "a point of unit size"


@dataclass(frozen=True)
class Point:
    name: str
    x: Array
    loss: float
    scale: Array  # for each entry, a change that is large but not absurd

    @property
    def remote(self) -> bool:
        return self.name not in (OWN, NEAR, SMALL)

    @property
    def extreme(self) -> bool:
        return self.remote and self.name not in (FAR, UNIT)


def natural_scale(objective: Objective) -> Array:
    """Each entry's own size. Zeros borrow their block's; in an all-zero block, the loss sets it."""
    x = objective.x
    scale: Array = np.abs(x)
    for block in objective.blocks:
        part = scale[block.span]
        typical = float(np.median(part[part > 0])) if part.any() else _unit(objective, block.span)
        # In a large array, small entries are small by chance. In a short one they may have other units.
        borrows = part < typical if block.size > 32 else part == 0
        part[borrows] = np.minimum(typical, _row_limit(part.reshape(block.shape)))[borrows]
    return scale


def _row_limit(sizes: Array) -> Array:
    """A whole row of tiny weights is no chance: its feature is in large units."""
    if sizes.ndim != 2 or sizes.shape[1] < 2:
        return np.full(sizes.size, np.inf)
    largest = sizes.max(axis=1)
    return np.repeat(np.where(largest > 0, 1e3 * largest, np.inf), sizes.shape[1])


def _unit(objective: Objective, span: slice) -> float:
    """The largest of 1, 0.1, 0.01, ... by which these zeros can move while the loss neither doubles nor saturates."""
    x = objective.x.copy()
    pattern = np.cos(np.arange(span.stop - span.start) ** 2.0)

    @cache
    def change(power: int) -> float:
        x[span] = pattern / 10.0**power
        return abs(objective.loss(x) - objective.value)

    mild = []
    for power in range(13):
        if change(power) <= abs(objective.value):
            mild.append(power)
            # Behind a saturated tanh, a tenth of the move changes the loss just as much.
            if change(power + 1) <= change(power) / 2:
                return 10.0**-power
    return 10.0 ** -min(mild, default=0)


def choose(objective: Objective, rng: np.random.Generator) -> list[Point]:
    own = Point(OWN, objective.x, objective.value, natural_scale(objective))
    points = [own, *ours(objective, rng, own.scale)]
    return points + _where_it_matters(objective, points[-1])


def ours(objective: Objective, rng: np.random.Generator, scale: Array) -> Iterator[Point]:
    """Seeded points inside the domain, the nearest first."""
    x, n = objective.x, len(objective.x)

    def spread(low: float, high: float) -> Array:
        return rng.uniform(low, high, n) * (2 * rng.integers(2, size=n) - 1)

    # Opposite signs at the two far points put every entry on both sides of zero.
    far = spread(1, 4)
    candidates = [
        (NEAR, x + scale * spread(0.02, 0.2)),
        (SMALL, scale * spread(0.05, 0.2)),
        (FAR, scale * far),
        (UNIT, -np.sign(far) * rng.uniform(0.2, 1.5, n)),
        ("a very far point", np.maximum(scale, 1) * spread(3, 12)),
    ]
    for name, target in candidates:
        # Outside the domain, try the user's own signs, and then ever closer to their point.
        same_signs = np.where(x < 0, -1, 1) * np.abs(target)
        for attempt in range(7):
            trial = objective.settle(target if attempt == 0 else x + (same_signs - x) / 4 ** (attempt - 1))
            loss = objective.loss_inside(trial)
            if np.isfinite(loss):
                yield Point(name, trial, loss, np.maximum(np.abs(trial), np.minimum(scale, np.abs(trial).max())))
                break


def _where_it_matters(objective: Objective, furthest: Point) -> list[Point]:
    """If even the furthest point hardly moves the loss (prices of 1e5, weights of 1), go on until one does."""

    def matters(loss: float) -> bool:
        return abs(loss - objective.value) > abs(objective.value) / 2

    if matters(furthest.loss) or not furthest.remote:
        return []
    previous = furthest.loss
    for power in range(1, 10):
        x = objective.settle(furthest.x * 10**power)
        loss = objective.loss_inside(x)
        if not np.isfinite(loss) or np.allclose(x, furthest.x):  # a domain may hold it where it is
            break
        if matters(previous):  # one step past where it began to
            return [Point("a point far enough to change the loss", x, loss, furthest.scale * 10**power)]
        previous = loss
    return []
