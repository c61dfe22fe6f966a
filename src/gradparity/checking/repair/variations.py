"""The same code with other sizes and settings.

With 10 rows and a penalty of 0.1, `W / n` and `reg * W` are equal, and pass every check. Only one survives a change.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np

from gradparity.checking import points
from gradparity.checking.second_order import subject_of
from gradparity.shared import trees
from gradparity.shared.types import Array
from gradparity.usercode import places
from gradparity.usercode.claim import Claim
from gradparity.usercode.places import Place
from gradparity.usercode.sandbox import Sandbox

MOST_OF_A_KIND, DIRECTIONS = 5, 4


def _places(claim: Claim, parameters: bool) -> list[Place]:
    """Every place that holds data or a setting; and with `parameters`, those too."""
    own = {id(leaf) for place in claim.parameters for leaf in trees.leaves(place.get()).values()}
    functions = [call.function for call in (claim.function, *claim.derivatives)]
    found = [place for function in functions for place in places.around(claim.owner, [function]).values()]
    for name in claim.values:
        found += places.inside(Place(name, claim.values, (name,)))

    def is_parameter(place: Place) -> bool:
        is_an_array = isinstance(place.get(), np.ndarray) and id(place.get()) in own
        return is_an_array or any(f"{place.name}.".startswith(f"{name}.") for name in claim.wrt)

    distinct = {(id(place.root), place.path): place for place in found}
    return [place for place in distinct.values() if parameters or not is_parameter(place)]


def _shapes(found: list[Place]) -> list[tuple[int, ...]]:
    return [place.get().shape for place in found if isinstance(place.get(), np.ndarray) and place.get().ndim]


def rows(claim: Claim) -> int:
    """The data's longest axis."""
    return max((n for shape in _shapes(_places(claim, False)) for n in shape), default=0)


def cut(claim: Claim, length: int, to: int, parameters: bool = False, first_axes: bool = False) -> None:
    """Shorten every axis of this length, and every whole number that equals it."""
    for place in _places(claim, parameters):
        value = place.get()
        if type(value) is int and value == length:
            place.set(to)
        elif isinstance(value, np.ndarray) and length in value.shape:
            axes = value.shape[:1] if first_axes else value.shape
            place.set(value[tuple(slice(to if n == length else None) for n in axes)].copy())


def _nudge(claim: Claim) -> None:
    settings = [p for p in _places(claim, False) if isinstance(p.get(), float) and p.get() != claim.rate]
    for i, place in enumerate(settings):
        place.set(place.get() * (0.93 - 0.037 * (i % 7)))


def _is_uniform(value: object) -> bool:
    """Weights that are all 1 make different formulas equal."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f" or value.size < 2:
        return False
    return bool(np.ptp(value) == 0 and value.any())


def _make_ordinary(place: Place) -> None:
    array = place.get()
    place.set(array * np.random.default_rng(0).uniform(0.9, 1.1, array.shape).astype(array.dtype))


def changes(claim: Claim) -> Iterator[Callable[[], None]]:
    """Many make no sense for a given program. Its loss then raises, and they are dropped."""
    fixed = _places(claim, False)
    if any(isinstance(place.get(), float) for place in fixed):
        yield partial(_nudge, claim)
    for place in [place for place in fixed if _is_uniform(place.get())][:MOST_OF_A_KIND]:
        yield partial(_make_ordinary, place)
    for place in [place for place in fixed if type(place.get()) is int and place.get() > 1][:MOST_OF_A_KIND]:
        yield partial(place.set, place.get() - 1)
    lengths = [n for shape in _shapes(_places(claim, True)) for n in shape if n > 1]
    for length in list(dict.fromkeys(lengths))[:MOST_OF_A_KIND]:
        yield partial(cut, claim, length, length - 1, parameters=True)
        if any(shape[0] == length for shape in _shapes(fixed)):  # the rows alone, if other axes are as long
            yield partial(cut, claim, length, length - 1, first_axes=True)


def varied(sandbox: Sandbox, change: Callable[[], None], held: ExitStack) -> Sandbox:
    """A sandbox that starts from the changed state. Either can be used, after its own `reset`."""
    sandbox.reset()
    change()
    return held.enter_context(Sandbox(sandbox.roots, sandbox.watchdog).opened())


class Variation:
    """A few slopes by plain differences. That is crude, and only chooses among edits that the whole check judges."""

    def __init__(self, claim: Claim, sandbox: Sandbox, seed: int) -> None:
        self.subject = subject = subject_of(claim, sandbox, seed)
        rng, scale = np.random.default_rng(seed), points.natural_scale(subject)
        near = next(points.ours(subject, rng, scale))
        self.x, self.loss = near.x, near.loss
        self.directions = scale * rng.standard_normal((DIRECTIONS, len(self.x)))
        step = np.cbrt(subject.eps) / 8
        self.slopes = np.array(
            [subject.loss(self.x + step * v) - subject.loss(self.x - step * v) for v in self.directions]
        )
        self.slopes /= 2 * step
        self.allowed = max(1e-5, 300 * step**2) * np.linalg.norm(self.slopes)

    def gaps(self) -> Array:
        self.subject.sandbox.reset()
        return np.asarray(self.directions @ self.subject.gradient(self.x).flat - self.slopes)

    def passes(self, gaps: Array) -> bool:
        return bool(np.linalg.norm(gaps) <= self.allowed)

    def is_miscounted(self, before: Array, after: Array) -> bool:
        """More or less of the same edit would pass here, so its constant only happened to be right."""
        step = after - before
        return not self.passes(after) and self.passes(after - step * (step @ after) / (step @ step))
