"""Keep a parameter inside its domain.

The checker moves freely in coordinates t, and a chart turns t into a value inside the domain. The slopes with
respect to t are then the slopes along the domain, and no others.
"""

import numbers

import numpy as np

from gradparity.shared.errors import InputError, one_of
from gradparity.shared.types import Array, Tensor
from gradparity.usercode.layout import Block

CLOSE = 1e-5  # the user's point may be off its domain by float32's rounding
NAMES = ("positive", "probability", "simplex", "symmetric", "sphere")


class Chart:
    """No domain: t is the value."""

    is_flat = True  # `place` changes nothing

    def place(self, t: Tensor) -> Tensor:
        """The value at t. It is also run on traced and on complex arrays."""
        return t

    def pull(self, t: Array, g: Array) -> Array:
        """The gradient with respect to t, from that with respect to the value."""
        return g

    def settle(self, t: Array) -> Array:
        """A point of the domain, made from any point."""
        return np.asarray(self.place(t))

    def contains(self, value: Array) -> bool:
        return True


class Interval(Chart):
    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high

    def settle(self, t: Array) -> Array:
        """The ends act as mirrors."""
        low, high = self.low, self.high
        mirrored = np.minimum(t, 2 * high - t) if np.isinf(low) else np.maximum(t, 2 * low - t)
        if np.isfinite(high - low):
            mirrored = high - np.abs((t - low) % (2 * (high - low)) - (high - low))
        return np.where((low <= t) & (t <= high), t, mirrored)

    def contains(self, value: Array) -> bool:
        return bool(((self.low <= value) & (value <= self.high)).all())


class Symmetric(Chart):
    is_flat = False

    def place(self, t: Tensor) -> Tensor:
        return (t + np.swapaxes(t, -1, -2)) / 2

    def pull(self, t: Array, g: Array) -> Array:
        return np.asarray(self.place(g))


class Normalised(Chart):
    """Divided by its own size along an axis."""

    is_flat = False

    def __init__(self, axis: int | None) -> None:
        self.axis = axis

    def _sum(self, t: Tensor) -> Tensor:
        return np.sum(t, axis=self.axis, keepdims=True)


class Simplex(Normalised):
    def place(self, t: Tensor) -> Tensor:
        return t / self._sum(t)

    def pull(self, t: Array, g: Array) -> Array:
        return np.asarray((g - self._sum(g * self.place(t))) / self._sum(t))

    def settle(self, t: Array) -> Array:
        return super().settle(np.abs(t))

    def contains(self, value: Array) -> bool:
        return bool((value >= 0).all())


class Sphere(Normalised):
    def place(self, t: Tensor) -> Tensor:
        return t / np.sqrt(self._sum(t * t))

    def pull(self, t: Array, g: Array) -> Array:
        unit = self.place(t)
        return np.asarray((g - unit * self._sum(g * unit)) / np.sqrt(self._sum(t * t)))


class Subspace(Chart):
    """A few random directions through a large array, which together move every entry. A product needs a call each."""

    is_flat = False

    def __init__(self, within: Chart, start: Array, count: int, rng: np.random.Generator) -> None:
        self.within, self.start = within, start
        self.groups = rng.permutation(np.arange(start.size) % count).reshape(start.shape)
        typical = np.median(np.abs(start[start != 0])) if start.any() else 1.0
        signs = rng.choice([-1, 1], start.shape)
        self.steps = np.where(start == 0, typical, start) * signs * rng.uniform(0.5, 1, start.shape)

    def place(self, t: Tensor) -> Tensor:
        return self.within.place(self.start + self.steps * t[self.groups])

    def settle(self, t: Array) -> Array:
        return t

    def contains(self, value: Array) -> bool:
        return self.within.contains(value)


def chart_for(domain: object, block: Block, value: Array) -> Chart:
    """The chart of a domain as the user names it. Their own point must lie in it."""
    chart = _chart(domain, value)
    if chart is None or not lies_in(domain, value):
        raise InputError(f"{block.name} is not in the domain {domain!r} at your point. Start inside it.")
    return chart


def lies_in(domain: object, value: Array) -> bool:
    chart, size = _chart(domain, value), np.abs(value).max(initial=0)
    return chart is not None and chart.contains(value) and np.allclose(chart.place(value), value, 0, CLOSE * size)


def _chart(domain: object, value: Array) -> Chart | None:
    if not isinstance(domain, str):
        return _interval(domain)
    if one_of("domain", domain, NAMES) in ("positive", "probability"):
        return Interval(0, np.inf if domain == "positive" else 1)
    if domain == "symmetric":
        return Symmetric() if value.ndim > 1 and value.shape[-1] == value.shape[-2] else None
    # Each row, each column or the whole array: whichever the user's point shows
    kind = Simplex if domain == "simplex" else Sphere
    charts = [kind(axis) for axis in (-1, 0, None) if value.size > 1]
    return next((chart for chart in charts if np.allclose(chart.place(value), value, 0, CLOSE)), None)


def _interval(pair: object) -> Interval:
    if isinstance(pair, tuple | list) and len(pair) == 2:
        low = -np.inf if pair[0] is None else pair[0]
        high = np.inf if pair[1] is None else pair[1]
        if all(isinstance(end, numbers.Real) for end in (low, high)) and low < high:
            return Interval(low, high)
    raise InputError(f"A domain is one of {', '.join(NAMES)}, or a pair (low, high); got {pair!r}.")
