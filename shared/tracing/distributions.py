"""The stand-in for a distribution of scipy.stats, such as `norm`, or for a frozen one, such as `norm(0, 2)`."""

import sys
from functools import partial
from types import MethodType
from typing import Any

from gradparity.shared.autodiff.program import find
from gradparity.shared.sites import is_within
from gradparity.shared.tracing.copying import KEEP
from gradparity.shared.tracing.densities import METHODS
from gradparity.shared.tracing.tape import Tape
from gradparity.shared.tracing.traced import Args, Options, Traced, by_rule, unfollowed
from gradparity.shared.types import Tensor


class Distribution:
    def __init__(self, tape: Tape, family: str, frozen: tuple[Args, Options] | None = None, real: Any = None) -> None:
        """`frozen` holds the parameters. `real` is the user's own object, if it was made before the trace."""
        self._tape, self._family, self._frozen, self._real = tape, family, frozen, real

    def __call__(self, *args: Tensor, **kwargs: Tensor) -> "Distribution":
        return Distribution(self._tape, self._family, (args, kwargs))

    def __getattr__(self, name: str) -> Any:
        if f"{self._family}.{name}" in METHODS:
            return partial(self._method, name)
        found = getattr(self._scipys(name), name)
        return partial(unfollowed, self._tape, self._title(name), found) if callable(found) else found

    def _title(self, name: str) -> str:
        return f"scipy.stats.{self._family}.{name}"

    def _scipys(self, name: str) -> Any:
        if self._real is not None:
            return self._real
        args, kwargs = self._frozen or ((), {})
        family = getattr(sys.modules["scipy.stats"], self._family)
        return unfollowed(self._tape, self._title(name), family, *args, **kwargs)

    def _method(self, name: str, *args: Tensor, **kwargs: Tensor) -> Tensor:
        more, named = self._frozen or ((), {})
        if not any(x.node.varies for x in find((args, kwargs, more, named), Traced)):
            return unfollowed(self._tape, self._title(name), getattr(self._scipys(name), name), *args, **kwargs)
        rule = METHODS[f"{self._family}.{name}"]
        return by_rule(rule, self._title(name), (*args, *more), kwargs | named, self._tape)


def stand_in(thing: Any, tape: Tape) -> object:
    """For a distribution or one of its methods, and otherwise KEEP."""
    if type(thing) is MethodType:
        owner = stand_in(thing.__self__, tape)
        return KEEP if owner is KEEP else getattr(owner, thing.__name__)
    if not is_within(type(thing).__module__, "scipy.stats"):
        return KEEP
    stats = sys.modules["scipy.stats"]
    if type(thing).__name__ == "multivariate_normal_frozen":
        return Distribution(tape, "multivariate_normal", ((thing.mean, thing.cov, thing.allow_singular), {}), thing)
    is_frozen = isinstance(thing, stats.distributions.rv_frozen)
    kind = type(thing.dist if is_frozen else thing)
    family = kind.__name__.removesuffix("_gen")
    if type(getattr(stats, family, None)) is not kind:
        return KEEP
    return Distribution(tape, family, (thing.args, thing.kwds) if is_frozen else None, thing)
