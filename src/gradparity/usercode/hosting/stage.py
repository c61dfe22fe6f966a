"""Framework code, ready to be run as it is or as its float64 twin."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from gradparity.backends.bridges.bridge import EPSILONS
from gradparity.shared.failures import shown_to_user
from gradparity.shared.types import Array
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.host import Host
from gradparity.usercode.hosting.observation import Observation
from gradparity.usercode.sandbox import Sandbox

ROUNDINGS = 32  # of the code's own type, by which its twin's results may differ from its own
LEAST_GAP = 1e-3


class Stage(ABC):
    """`values` are the arguments, with NumPy's arrays for tensors. The sandbox holds the code."""

    def __init__(self, host: Host, sandbox: Sandbox, code: list[object], values: dict[str, Any]) -> None:
        self.host, self.outer, self.code, self.values = host, sandbox, code, values
        self.sandbox = sandbox
        self.seen = Observation()  # in the last rehearsal
        self.precision = "float64"  # the narrowest type that the code works in, as it is written
        self.working_precision = "float64"  # and as it is now being run
        self.leaves_state = False
        self.results = np.empty(0)  # all that the code returns, as it is written

    @abstractmethod
    def run(self, values: dict[str, Any]) -> object:
        """What the function returns, in NumPy's arrays."""

    @abstractmethod
    def given_precisions(self) -> Iterable[str | None]:
        """Of the tensors that the function is given."""

    @contextmanager
    def opened(self, wide: bool) -> Iterator[Sandbox]:
        with self.outer.inner([self.code, self.values], wide) as sandbox, self.host.opened(wide), self.host.settings():
            self.sandbox, self.working_precision = sandbox, self.precision
            yield sandbox

    def numbers(self, nudge: float = 0.0) -> Array:
        """All the real numbers that the function returns, with its arguments moved by this share of their size."""
        rng = np.random.default_rng(0)

        def moved(leaf: object) -> object:
            if not isinstance(leaf, np.ndarray) or leaf.dtype.kind != "f":
                return leaf
            return np.asarray(leaf * (1 + nudge * rng.choice([-1, 1], leaf.shape)), leaf.dtype)

        self.sandbox.rewind()
        before = self.sandbox.draws()
        try:
            result = self.run(nests.mapped(moved, self.values))
        finally:
            self.host.draws |= self.sandbox.draws() != before
            self.leaves_state |= self.sandbox.reset()
        arrays = [leaf for leaf in nests.leaves(result).values() if isinstance(leaf, float | np.ndarray | np.generic)]
        return np.concatenate([[], *(np.ravel(a) for a in arrays if np.asarray(a).dtype.kind == "f")], dtype=float)

    def rehearse(self) -> None:
        """Run the code as it is written, and learn its precision and whether it draws random numbers."""
        with self.host.observed() as self.seen:
            self.results = shown_to_user("The loss", self.numbers)
        self.precision = self.working_precision = narrowest([*self.given_precisions(), *self.seen.precisions])
        if self.seen.draws:  # TensorFlow's draws show in no state until it has a seed
            self.host.draws |= not np.array_equal(self.results, self.numbers(), equal_nan=True)
        if self.host.draws:
            self.results = self.numbers()

    def rehearse_twin(self) -> Array | None:
        """What the code returns in float64. None if it does not run so."""
        try:
            with self.host.observed() as seen:
                seen.keeps_narrow = True
                results = self.numbers()
            self.working_precision = narrowest([*seen.precisions, *self._rounded_on_the_way(seen)])
        except Exception:
            return None
        return results if results.shape == self.results.shape else None

    def _rounded_on_the_way(self, seen: Observation) -> list[str | None]:
        """A library may round to a narrow type and back. Its constants do no harm, and stay when the arguments move."""
        if not seen.narrow:
            return []
        with self.host.observed() as again:
            again.keeps_narrow = True
            self.numbers(nudge=0.02)
        constants = {nests.as_numpy(tensor).tobytes() for tensor in again.narrow}
        return [nests.precision_of(each) for each in seen.narrow if nests.as_numpy(each).tobytes() not in constants]

    def is_like(self, twin: Array) -> bool:
        """Does the code give its twin's results, but for its rounding? Call it with the twin open."""
        if self._matches(twin):
            return True
        with suppress(Exception):  # the results may be small differences of large terms
            return self._matches(twin, float(np.linalg.norm(self.numbers(EPSILONS[self.precision]) - twin)))
        return False

    def _matches(self, twin: Array, unrest: float = 0.0) -> bool:
        known = np.isfinite(twin) | np.isfinite(self.results)
        allowed = (
            max(LEAST_GAP, ROUNDINGS * EPSILONS[self.precision]) * np.linalg.norm(twin[np.isfinite(twin)]) + 8 * unrest
        )
        return bool(np.linalg.norm((self.results - twin)[known]) <= allowed)


def narrowest(precisions: Iterable[str | None]) -> str:
    return max((each for each in precisions if each in EPSILONS), key=lambda each: EPSILONS[each], default="float64")
