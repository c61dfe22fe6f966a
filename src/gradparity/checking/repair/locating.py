"""Find the faulty statement with no patterns: put true quantities in the place of its results, and let the rest run."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import FrameType

import numpy as np

from gradparity.backends import bridges
from gradparity.checking.repair.gauge import Gauge, failing, zero_along
from gradparity.checking.repair.quantities import SAME, VALUE, Series, Truths, is_the_same, ratio, variable
from gradparity.checking.repair.source import Spot
from gradparity.checking.repair.workshop import Workshop
from gradparity.checking.subject import Given
from gradparity.shared.types import Array
from gradparity.usercode.hosting import nests
from gradparity.usercode.inference import names

MAX_KEPT = 20_000_000  # numbers, over all the statements that are watched


@dataclass(eq=False)
class Suspect:
    """A spot that ran, and what is known of it."""

    spot: Spot
    truths: Truths | None
    times: list[int] = field(default_factory=list)  # when each turn came, counting all spots' turns
    seen: list[Array] = field(default_factory=list)  # each turn's value, as long as all are real numbers
    reach: Array = field(default_factory=lambda: np.zeros(0, bool))  # the gauge's rows that depend on it
    feeds: set[Spot] = field(default_factory=set)
    remedy: Series | None = None  # true quantities that, in its place, mend the rows of its `goal`
    goal: Array = field(default_factory=lambda: np.zeros(0, bool))  # its reach, less what another slip spoils too
    _is_true: dict[int, bool] = field(default_factory=dict)  # in its first so many turns

    @property
    def is_real(self) -> bool:
        return len(self.seen) == len(self.times)

    @cached_property
    def holds(self) -> Series | None:
        """The true quantity that it already is, if any."""
        return self.truths.matching(self.seen) if self.truths and self.is_real else None

    def is_true_until(self, time: int) -> bool:
        """In a loop, a slip further on spoils the later turns of a right statement."""
        turns = sum(each < time for each in self.times)
        if not any(array.any() for array in self.seen[:turns]):  # the zeros that a sum starts from
            return True
        if turns not in self._is_true:
            self._is_true[turns] = self.truths is not None and self.truths.matching(self.seen, turns) is not None
        return self._is_true[turns]

    def is_named_after(self, series: Series | None) -> bool:
        """As dz is after the slope with respect to z."""
        name = series and series.first.kind != VALUE and variable(series.first.node)
        return bool(name and names.meant_by(self.spot.name.strip("`"), [name]))

    @cached_property
    def is_only_scaled(self) -> bool:
        """A constant factor can be made good anywhere along its way, so such a remedy says little of the line."""
        assert self.remedy is not None
        return bool(ratio(np.concatenate(self.seen, None), np.concatenate(self.remedy.arrays, None)))

    @property
    def wrong_since(self) -> int:
        assert self.remedy is not None
        for time, seen, quantity, true in zip(
            self.times, self.seen, self.remedy.quantities, self.remedy.arrays, strict=True
        ):
            if quantity is not None and not is_the_same(seen, self.remedy.factor * true):
                return time
        return self.times[-1]


def real_array(value: object) -> Array | None:
    """A copy in floats. Integers are sizes and positions, which nothing flows through."""
    value = nests.as_numpy(value)
    if isinstance(value, float | np.floating) or (
        isinstance(value, np.ndarray | np.bool_) and value.dtype.kind in "bf"
    ):
        return np.array(value, float)
    return None


def _like(value: object, array: Array) -> object:
    """`array` as the sort of thing that `value` is."""
    bridge = bridges.bridge_of_tensor(value)
    if bridge is not None:
        return bridge.made(array, bridge.precision(value) if bridge.is_real(value) else None, value)
    if isinstance(value, np.ndarray):
        return np.array(array, value.dtype if value.dtype.kind == "f" else float).view(type(value))
    return np.float64(array) if isinstance(value, np.generic) else float(array)


class Watched:
    """The derivative at the gauge's point, with every spot in view. Use it inside `workshop.watchable`."""

    def __init__(self, workshop: Workshop, gauge: Gauge, truths: Truths | None) -> None:
        self.workshop, self.gauge, self.truths = workshop, gauge, truths
        self.suspects: dict[Spot, Suspect] = {}
        self.forward: set[Spot] = set()  # the spots that run when only the function is called
        self._kept, self._clock = 0, itertools.count()
        workshop.watch(self._note)
        self.given = gauge.given()
        self.errors = gauge.errors(self.given)
        self.wrong = failing(self.errors)

    def _note(self, spot: Spot, value: object, frame: FrameType) -> object:
        suspect = self.suspects.get(spot) or self.suspects.setdefault(spot, Suspect(spot, self.truths))
        array = real_array(value) if suspect.is_real and self._kept < MAX_KEPT else None
        if array is not None:
            suspect.seen.append(array)
            self._kept += array.size
        suspect.times.append(next(self._clock))
        return value

    def of_the_loss(self) -> set[Spot]:
        """The spots that the function's own value depends on. They are never blamed, and never edited."""
        subject, x = self.gauge.subject, self.gauge.finding.point.x
        ran = self.forward
        self.workshop.watch(lambda spot, value, frame: ran.add(spot) or value)  # type: ignore[func-returns-value]
        output = subject.output(x)
        found = set()
        for spot in ran & self.suspects.keys():
            if not self.suspects[spot].is_real:
                found |= {spot} if subject.claim.derivatives else set()  # else each edit is held to the value
                continue
            self.workshop.watch(_disturbing(spot))
            try:
                is_same = np.array_equal(subject.output(x), output)
            except Exception:
                is_same = False
            if not is_same:
                found.add(spot)
        return found

    def trace_reach(self, suspect: Suspect) -> None:
        """Disturb its value, and see what changes. What is not a real number might change anything."""
        if not suspect.is_real:
            suspect.reach = suspect.goal = np.ones(len(self.errors), bool)
            return
        disturb = _disturbing(suspect.spot)
        turns: dict[Spot, int] = {}

        def watcher(spot: Spot, value: object, frame: FrameType) -> object:
            turn = turns[spot] = turns.get(spot, -1) + 1
            other = self.suspects.get(spot)
            if other and turn < len(other.seen) and spot not in suspect.feeds:
                if not np.array_equal(other.seen[turn], nests.as_numpy(value)):
                    suspect.feeds.add(spot)
            return disturb(spot, value, frame)

        self.workshop.watch(watcher)
        given = self.gauge.given()
        errors = self.gauge.errors(given)
        suspect.reach = ~np.isclose(errors, self.errors, rtol=1e-9, atol=1e-3, equal_nan=True)
        for block, rows in zip(self.gauge.subject.blocks, self.gauge.blocks, strict=True):
            if block.name in self.given.misshapen:
                value = self.given.misshapen[block.name]
                if not isinstance(value, np.ndarray) or not np.array_equal(value, given.misshapen.get(block.name, ())):
                    suspect.reach[rows] = True
        if self.given.error is not None:
            suspect.reach[:] = True
        suspect.goal = suspect.reach

    def with_values(
        self, spot: Spot, arrays: Sequence[Array] | None, look: Callable[[int, FrameType], None] | None = None
    ) -> Given:
        """Run with these in the place of the spot's values, and `look` about at each of its turns."""
        turns = itertools.count()

        def watcher(other: Spot, value: object, frame: FrameType) -> object:
            if other is not spot:
                return value
            turn = next(turns)
            if look is not None:
                look(turn, frame)
            return value if arrays is None else _like(value, arrays[turn])

        self.workshop.watch(watcher)
        return self.gauge.given()

    def seek_remedy(self, suspect: Suspect, in_time: Callable[[], bool]) -> None:
        if self.truths is None or not suspect.is_real:
            return

        def errors(arrays: Sequence[Array], factor: float) -> Array:
            return self.gauge.errors(self.with_values(suspect.spot, [factor * array for array in arrays]))

        without, best = errors(suspect.seen, 0), (0, False)
        reached = (rows[suspect.reach[rows]] for rows in self.gauge.blocks)
        parts = [rows for rows in reached if self.wrong[rows].any()]
        for series in self.truths.distinct(suspect.seen):
            flat = np.concatenate(series.arrays, None)
            if not flat.any() or not in_time():
                continue
            whole = errors(series.arrays, 1)
            factors = [1.0]
            is_repeated = len(series.quantities) > 1 and series.quantities[0] is series.quantities[1]
            for rows in parts if np.count_nonzero(flat) > 2 and not is_repeated else ():  # else any multiple might do
                factor = zero_along(without[rows], whole[rows])
                fits = len(rows) > 2 and not failing(without[rows] + factor * (whole[rows] - without[rows])).any()
                is_new = all(abs(factor - other) > SAME * abs(other) for other in factors)
                if fits and is_new and failing(without[rows]).any():
                    factors.append(factor)
            for factor in factors:
                left = failing(whole if factor == 1 else errors(series.arrays, factor))
                mended = [rows for rows in parts if not left[rows].any()]
                if mended and not left[~self.wrong].any() and (len(mended), factor == 1) > best:
                    best = len(mended), factor == 1
                    suspect.remedy, suspect.goal = replace(series, factor=factor), np.zeros(len(left), bool)
                    suspect.goal[np.concatenate(mended)] = True
            if best == (len(parts), True):
                return


def _disturbing(target: Spot) -> Callable[[Spot, object, FrameType], object]:
    rng = np.random.default_rng(0)

    def watcher(spot: Spot, value: object, frame: FrameType) -> object:
        array = real_array(value) if spot is target else None
        if array is None:
            return value
        if nests.precision_of(value) == "bool":
            return ~value  # type: ignore[operator]
        size = np.abs(array[np.isfinite(array)]).max(initial=0) or 1.0
        return _like(value, array + size * rng.uniform(0.1, 0.3, array.shape))

    return watcher
