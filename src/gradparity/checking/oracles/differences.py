"""The slope at 0 of a function of one number, with an honest estimate of its error."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

EPS = float(np.finfo(float).eps)
RATIO = 4.0  # each step is this many times shorter than the last
FIRST, FINE, SHORTEST = 0.1, 1e-6, 1e-11


@dataclass(frozen=True)
class Slope:
    value: float
    error: float


UNKNOWN = Slope(np.nan, np.inf)


def noise(f: Callable[[float], float], at_zero: float, closest: float = FINE) -> float:
    """The typical rounding error of f: what is left of values close together once a cubic is taken out."""
    offsets = np.array([1.0, 1.31, 1.83, 2.17, 2.71, 3.14, 3.59, 4.0])  # to one side, clear of a kink at 0
    floor = EPS * abs(at_zero) / 2
    for spacing in dict.fromkeys((closest, FINE, -FINE, 1e-4, 1e-2)):
        values = np.array([f(spacing * t) for t in offsets]) - at_zero
        # Repeated values mean that the steps were lost in rounding, and tell nothing of its size.
        if np.isfinite(values).all() and len(set(values)) > 5:
            residual = values - np.polyval(np.polyfit(offsets, values, 3), offsets)
            return max(floor, float(np.linalg.norm(residual)) / 2)
    # Flat at every spacing. If float32 can hold the value, it may well have passed through float32.
    return floor * (2**29 if np.float32(at_zero).item() == at_zero else 1)


class Line:
    """f along one direction. Values are remembered, since the different estimates share them."""

    def __init__(self, f: Callable[[float], float], at_zero: float, noise: float) -> None:
        self.f, self.at_zero, self.noise = cache(f), at_zero, noise

    def quotient(self, h: float, side: int) -> Slope:
        a, b, width = (self.f(side * h), self.at_zero, side * h) if side else (self.f(h), self.f(-h), 2 * h)
        # Rounding grows with the values, and a step may reach far larger ones than the centre's.
        relative = min(self.noise / abs(self.at_zero), 1e-6) if self.at_zero else EPS
        rounding = max(self.noise, relative * abs(a - self.at_zero), EPS * abs(a), EPS * abs(b))
        return Slope((a - b) / width, 2 * rounding / abs(width))

    def _estimates(self, first: float, side: int, done: Callable[[list[Slope]], bool]) -> list[Slope]:
        """Richardson extrapolation: each shorter step cancels one more power of h. One estimate for each step."""
        estimates: list[Slope] = []
        previous: list[float] = []
        h = first
        while h > SHORTEST:
            quotient = self.quotient(h, side)
            row = [quotient.value] if np.isfinite(quotient.value) else []
            best = UNKNOWN
            for order, coarser in enumerate(previous if row else (), 1):
                row.append(row[-1] + (row[-1] - coarser) / (RATIO ** (order if side else 2 * order) - 1))
                # The change from the last row's estimate of the same order, where there is one, is the error.
                change = abs(row[-1] - previous[min(order, len(previous) - 1)])
                if change + 2 * quotient.error < best.error:
                    best = Slope(row[-1], change + 2 * quotient.error)
            previous = row[:4]
            if best is not UNKNOWN:
                estimates.append(best)
                exhausted = 2 * RATIO * quotient.error > min(e.error for e in estimates)  # shorter steps only add noise
                if exhausted or done(estimates):
                    break
            h /= RATIO
        return estimates

    def slope(self, side: int = 0, enough: Callable[[Slope], bool] = lambda slope: False) -> Slope:
        """The central slope, or that to one `side` (+1 or -1). It stops early once an estimate is `enough`."""
        fine = self.quotient(FINE, side)

        def sound(estimate: Slope) -> bool:
            # A long step can jump a narrow feature and converge on the wrong slope. A short one cannot.
            bend = abs(fine.value - self.quotient(FINE, -side).value) if side else 0.0
            allowed = 4 * (estimate.error + fine.error + bend) + 1e-7 * abs(fine.value)
            return not abs(estimate.value - fine.value) > allowed

        estimates = self._estimates(FIRST, side, lambda found: sound(found[-1]) and enough(found[-1]))
        best = _most_precise(estimates)
        if not sound(best) or best is UNKNOWN:
            return _most_precise(self._estimates(RATIO**2 * FINE, side, lambda found: False))
        return best

    def unrest(self) -> float:
        """The largest jump between central slopes that shorter steps should have made smaller, and did not.

        A smooth function has none. Kinks nearby cause them, and so does a term that has rounded to a staircase.
        """
        slopes = [self.quotient(FIRST / RATIO**k, 0) for k in range(9)]
        jumps = [max(abs(a.value - b.value) - 4 * b.error, 0.0) for a, b in itertools.pairwise(slopes)]
        lasting = [late for early, late in itertools.pairwise(jumps) if not late <= early / 2 and np.isfinite(late)]
        return max(lasting, default=0.0)


def _most_precise(estimates: list[Slope]) -> Slope:
    return min(estimates, key=lambda estimate: estimate.error, default=UNKNOWN)
