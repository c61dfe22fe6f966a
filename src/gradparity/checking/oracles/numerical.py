"""The oracle for any loss at all: it only calls the function.

A small block is measured entry by entry. A large one is measured along a few random directions:
an error in any entry changes the slope along them, and bisection then finds the entry.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from gradparity.checking.finding import Finding, Probe
from gradparity.checking.objective import Objective
from gradparity.checking.oracles.differences import EPS, FINE, SHORTEST, Line, Slope, noise
from gradparity.checking.points import OWN, Point
from gradparity.checking.subject import Given
from gradparity.shared.types import Array
from gradparity.usercode.layout import Block

MARGIN = 8  # tolerance, in estimated errors
SMALL = 16  # entries in a block that is measured one by one
SMALL_AT_OWN_POINT = 128  # entries in all, for `expected`
DIRECTIONS = 2  # for each group of entries
SHARP = 1e-11  # no need to refine a slope beyond this relative error
GROSS = 100  # times its error: a gap that needs no closer look
MOST_SEARCHES = 6  # for wrong entries: a few points' worth is all that a diagnosis needs
LARGE = 100_000  # parameters, with which every call is dear
SAMPLE, MAX_LOCATED = 8, 4  # entries measured for the diagnosis: at random, and by bisection


class Surroundings:
    """The loss around one point."""

    def __init__(self, objective: Objective, point: Point, rng: np.random.Generator) -> None:
        self.objective, self.point, self.rng = objective, point, rng
        self.everything = np.arange(len(point.x))

    @cached_property
    def noise(self) -> float:
        return noise(self.along(self.everything, self.direction(self.everything)), self.point.loss)

    def rough_slope(self, entries: Array, weights: Array) -> float:
        """One short central difference: two calls, and up to ten digits."""
        f = self.along(entries, weights)
        return (f(FINE) - f(-FINE)) / (2 * FINE)

    def direction(self, entries: Array) -> Array:
        """Random weights, none near zero, so that every entry counts."""
        sizes = self.point.scale[entries] * self.rng.uniform(0.5, 1, len(entries))
        return np.asarray(sizes * (2 * self.rng.integers(2, size=len(entries)) - 1))

    def along(self, entries: Array, weights: Array) -> Callable[[float], float]:
        x, v = self.point.x, np.zeros(len(self.point.x))
        v[entries] = weights
        return lambda t: self.objective.loss(x + t * v)

    def line(self, entries: Array, weights: Array) -> Line:
        return Line(self.along(entries, weights), self.point.loss, self.noise)

    @cached_property
    def saturated(self) -> bool:
        """Is some term, such as log(1 - sigmoid(35)), down to its last bits?

        It is then a staircase, flat on every short step. The sign is that it gives out a little further on.
        """
        suspect = self.point.remote or self.noise > 20 * EPS * abs(self.point.loss)
        return bool(suspect and not np.isfinite(self.objective.loss(1.5 * self.point.x)))

    @cached_property
    def chaotic(self) -> bool:
        """Far out, a very deep network swings within our short step. That looks like noise, until one looks closer."""
        if not self.point.extreme or self.noise < 1e-5 * abs(self.point.loss):
            return False
        closer = noise(self.along(self.everything, self.direction(self.everything)), self.point.loss, 10 * SHORTEST)
        return closer < self.noise / 100

    @property
    def can_accuse(self) -> bool:
        return not (self.saturated or self.chaotic)

    def complex_slope(self, entries: Array, weights: Array) -> float:
        """Im f(x + ihv) / h has no subtraction, and so no noise. It is the slope only if f is analytic."""
        z = self.point.x.astype(complex)
        z[entries] += 1e-30j * weights
        value = self.objective.complex_loss(z)
        return np.nan if value is None else value.imag / 1e-30


class NumericalOracle:
    own_eps = EPS

    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        self.objective, self.rng = objective, rng
        self.used_complex_step = False
        self.located = 0
        self.searched: set[int] = set()  # the blocks in which wrong entries were sought, by where they start
        self.culprits: list[int] = []  # the wrong entries that bisection has found

    def takes_up_search(self, entries: Array) -> bool:
        """Are the wrong ones among these to be sought? Once in each block, and for a few more points if it is cheap."""
        start = self.objective.block_at(entries[0]).span.start
        is_cheap = self.located < MOST_SEARCHES and len(self.objective.x) <= LARGE
        if start in self.searched and not is_cheap:
            return False
        self.searched.add(start)
        self.located += 1
        return True

    def examine(self, point: Point, given: Given, slack: Array, roughness: Callable[[], Array]) -> Finding:
        finding = Finding.blank(point, given)
        measure = Measurements(self, finding, slack, roughness)
        for block in self.objective.blocks:
            measure.block(block, one_by_one=block.size <= SMALL or is_each_entry_wanted(point))
        return finding


def is_each_entry_wanted(point: Point) -> bool:
    """The report gives the true gradient at the user's point, if it is short."""
    return point.name == OWN and len(point.x) <= SMALL_AT_OWN_POINT


def by_size(entries: Array, effects: Array, decades: int = 4) -> Iterator[Array]:
    """Group the entries by their effect on the loss, so that large ones cannot drown small ones."""
    sizes = np.abs(effects)
    level = np.minimum(np.floor(np.log10(sizes.max() / sizes) / decades), 12 // decades) if sizes.any() else sizes
    return (entries[level == value] for value in np.unique(level))


class Measurements:
    """Fills in the finding at one point."""

    def __init__(self, oracle: NumericalOracle, finding: Finding, slack: Array, roughness: Callable[[], Array]) -> None:
        self.oracle, self.finding = oracle, finding
        self.around = Surroundings(oracle.objective, finding.point, oracle.rng)
        self.g, self.slack, self.roughness = finding.given.flat, slack, roughness

    def block(self, block: Block, one_by_one: bool) -> None:
        entries = np.arange(block.span.start, block.span.stop)
        unreadable = entries[~np.isfinite(self.g[entries])]
        if one_by_one:
            for entry in entries:
                self.entry(entry)
        elif block.name in self.finding.given.misshapen or len(unreadable):
            for entry in self.around.rng.choice(unreadable, min(SAMPLE, len(unreadable)), replace=False):
                self.entry(entry)
        else:
            for group in by_size(entries, self.g[entries] * self.finding.point.scale[entries]):
                self.group(group)

    def probe(
        self, entries: Array, weights: Array, quick: bool = False, faintest: float = np.inf
    ) -> tuple[Probe, Line]:
        """The slope is refined until it is sharp beside the terms together, and beside the `faintest` if given.

        A `quick` one only points the way, and stops at a gross gap. It must not accuse.
        """
        terms = self.g[entries] * weights
        claimed, size = float(terms.sum()), float(np.linalg.norm(terms))
        least = min(size, faintest)
        line = self.around.line(entries, weights)

        def enough(slope: Slope) -> bool:
            return slope.error <= SHARP * least or (quick and abs(slope.value - claimed) > GROSS * slope.error)

        slope = line.slope(enough=enough)
        own = float(np.linalg.norm(self.slack[entries] * weights)) + 1e-11 * np.nan_to_num(size)
        probe = Probe(entries, weights, slope.value, MARGIN * slope.error + own)
        if not np.isfinite(claimed) or (quick and abs(probe.gap(self.g)) > GROSS * probe.tolerance):
            return probe, line
        if not probe.passes(self.g):  # before accusing anyone, allow for all the noise there is
            more = MARGIN * float(np.linalg.norm(self.roughness()[entries] * weights)) + 2 * line.unrest()
            probe = Probe(entries, weights, slope.value, probe.tolerance + more if self.around.can_accuse else np.inf)
        elif probe.tolerance > 1e-4 * least > 0:
            # The complex step may acquit, never accuse: abs() or a cast drops part of its slope in silence.
            exact = Probe(entries, weights, self.around.complex_slope(entries, weights), 1e-9 * size + own)
            if exact.passes(self.g):
                self.oracle.used_complex_step = True
                return exact, line
        return probe, line

    def entry(self, i: int) -> None:
        finding, scale = self.finding, self.around.point.scale[i]
        probe, line = self.probe(np.array([i]), np.array([scale]))
        finding.truth[i], finding.tolerance[i] = probe.slope / scale, probe.tolerance / scale
        if not np.isfinite(probe.tolerance) or probe.passes(self.g):
            return
        sides = _sides(line)
        if sides is None:
            finding.wrong[i] = True
            return
        low, high, error = sides
        if finding.bounds is None:
            finding.bounds = np.zeros(len(self.g), bool), finding.truth.copy(), finding.truth.copy()
        kinked, lows, highs = finding.bounds
        kinked[i], lows[i], highs[i] = True, low / scale, high / scale
        # Where kinks bend both ways, valid slopes reach beyond the one-sided ones, by any amount.
        beyond = not low - error <= self.g[i] * scale <= high + error
        finding.wrong[i] = beyond and (self._convex or not np.isfinite(self.g[i]))
        finding.tolerance[i] = probe.tolerance / scale if finding.wrong[i] else np.inf
        if kinked.sum() > 1 and not finding.wrong.any() and self._convex:
            self._jointly(np.flatnonzero(kinked))

    @cached_property
    def _convex(self) -> bool:
        """Does the kink bend upwards only? Then no slope along u exceeds the mean of those along u + r and u - r."""
        around = self.around
        for trial in range(24):
            u = around.direction(around.everything) * (trial % 3) * around.rng.uniform(0, 2, len(self.g))
            r = around.direction(around.everything) / 2
            middle, one, other = (around.line(around.everything, v).slope(1) for v in (u, u + r, u - r))
            if 2 * middle.value > one.value + other.value + MARGIN * (2 * middle.error + one.error + other.error):
                return False
        return True

    def _jointly(self, entries: Array) -> None:
        """Slopes that are each valid may not be so together: max(a, b) at a tie cannot have 1 for both."""
        weights = self.g[entries] - self.finding.truth[entries]
        weights *= self.around.point.scale[entries].min() / np.abs(weights).max()
        steepest = self.around.line(entries, weights).slope(1)
        claimed = self.g[entries] @ weights
        if claimed > steepest.value + MARGIN * steepest.error + 1e-6 * abs(claimed):
            self.finding.wrong[entries] = True

    def group(self, entries: Array) -> None:
        finding = self.finding
        for _ in range(DIRECTIONS):
            weights = self.around.direction(entries)
            probe, line = self.probe(entries, weights)
            if not np.isfinite(probe.tolerance):
                continue
            finding.tolerance[entries] = np.minimum(finding.tolerance[entries], probe.tolerance / np.abs(weights))
            if probe.passes(self.g):
                finding.probes.append(probe)
            elif _sides(line) is None:
                finding.probes.append(probe)
                if not self._are_the_same_entries(probe) and self.oracle.takes_up_search(entries):
                    self._locate(probe)
                if not finding.wrong[entries].any():
                    finding.wrong[entries] = True
                return
            else:  # on a kink, only single entries can be judged
                finding.tolerance[entries] = np.inf
                self._locate(probe)
                return

    def _are_the_same_entries(self, probe: Probe) -> bool:
        """Do the entries that were wrong at an earlier point explain this gap too? That spares a bisection."""
        culprits = probe.entries[np.isin(probe.entries, self.oracle.culprits)][:MAX_LOCATED]
        for i in culprits:
            self.entry(i)
        wrong = self.finding.wrong
        return bool(wrong[culprits].any()) and probe.passes(np.where(wrong, self.finding.truth, self.g))

    def _locate(self, probe: Probe) -> None:
        """Measure some entries at random. If most are right, bisect to the ones that are not."""
        sample = self.around.rng.choice(probe.entries, min(SAMPLE, len(probe.entries)), replace=False)
        for i in sample:
            self.entry(i)
        if self.finding.wrong[sample].mean() > 0.5:
            return
        waiting, found = [probe], 0
        while waiting and found < MAX_LOCATED:
            suspect = waiting.pop()
            if len(suspect.entries) == 1:
                self.entry(suspect.entries[0])
                if self.finding.wrong[suspect.entries[0]]:
                    self.oracle.culprits.append(suspect.entries[0])
                found += 1
                continue
            for half in np.array_split(np.arange(len(suspect.entries)), 2):
                part, _ = self.probe(suspect.entries[half], suspect.weights[half], quick=True)
                if np.isfinite(part.tolerance) and not part.passes(self.g):
                    waiting.append(part)


def _sides(line: Line) -> tuple[float, float, float] | None:
    """The lower and the higher one-sided slope, and their tolerance; None if they are the same."""
    left, right = line.slope(-1), line.slope(1)
    error = MARGIN * (left.error + right.error)
    if not abs(left.value - right.value) > error + 1e-9 * abs(left.value):
        return None
    return min(left.value, right.value), max(left.value, right.value), error
