"""Finite differences for code in a framework, where calls are dear and a network has kinks everywhere.

In float64 the steps are so short that they seldom cross a kink, and all arrays are screened together.
Narrow floats need long steps, which do cross kinks. There the given gradient is added up along the step: if it is
right, that sum is the change of the loss, however the loss bends on the way.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gradparity.checking.finding import Finding, Probe, magnitude
from gradparity.checking.oracles.differences import FINE, Line, noise
from gradparity.checking.oracles.numerical import (
    MARGIN,
    SAMPLE,
    SMALL_AT_OWN_POINT,
    Measurements,
    NumericalOracle,
    by_size,
    is_each_entry_wanted,
)
from gradparity.checking.points import Point
from gradparity.checking.subject import Given, Subject
from gradparity.shared.types import Array

SHORT_STEPS = (1e-6, 1e-7, 1e-8, 1e-9)
STEADY = 16  # a gap counts if it is this many times what a shorter step changes
NOISY = 1e-4  # of the gradient: with more rounding than this in a short step, the steps are long
STATIONS = 9  # along a long step
COARSE, LONGEST = 0.02, 0.8  # with a tolerance above this share of the slope, a step up to this long is tried
FEW, PARTS = 16, 12  # entries that are measured one by one; the parts of a larger array, under noise
MOST_LOCATED = 3  # arrays and points in which the wrong entries are sought
MOST_ON_A_KINK = 128  # parameters, for which each entry's valid slopes are worked out


class ScreeningOracle(NumericalOracle):
    def __init__(self, subject: Subject, rng: np.random.Generator) -> None:
        super().__init__(subject, rng)
        self.subject = subject

    def examine(self, point: Point, given: Given, slack: Array, roughness: Callable[[], Array]) -> Finding:
        n = len(point.x)
        finding = Finding.blank(point, given)
        measure = _Screen(self, finding, slack, roughness)
        each_entry = is_each_entry_wanted(point)
        if not each_entry and not measure.is_noisy and measure.screens(np.arange(n)):
            return finding
        for block in self.subject.blocks:
            entries = np.arange(block.span.start, block.span.stop)
            unreadable = entries[~np.isfinite(given.flat[entries])]
            if each_entry or (block.size <= FEW and n <= (FEW if measure.is_noisy else SMALL_AT_OWN_POINT)):
                for entry in entries:
                    measure.entry(entry)
            elif len(unreadable):
                for entry in self.rng.choice(unreadable, min(SAMPLE, len(unreadable)), replace=False):
                    measure.entry(entry)
            else:
                for group in measure.groups(entries):
                    measure.group(group)
        return finding


class _Screen(Measurements):
    def __init__(self, oracle: ScreeningOracle, finding: Finding, slack: Array, roughness: Callable[[], Array]) -> None:
        super().__init__(oracle, finding, slack, roughness)
        self.subject, around = oracle.subject, self.around
        self.effects = magnitude(self.g * finding.point.scale)
        size = float(np.linalg.norm(self.effects))
        # Values this close together have no kink between them, unless narrow floats cannot tell them apart.
        closest = FINE if self.subject.is_narrow else SHORT_STEPS[-1]
        along = around.along(around.everything, around.direction(around.everything))
        around.noise = noise(along, finding.point.loss, closest)
        self.is_noisy = self.subject.is_narrow or 0 < NOISY * size < MARGIN * around.noise / FINE
        self.reach = float(np.clip(np.cbrt(around.noise / (size or np.inf)), 0.01, 0.25))

    def groups(self, entries: Array) -> list[Array]:
        if not self.is_noisy:
            return list(by_size(entries, self.effects[entries], decades=2))
        return np.array_split(entries[np.argsort(self.effects[entries])], min(PARTS, len(entries) // FEW + 1))

    def screens(self, entries: Array) -> bool:
        """Do all these entries pass together? Then their tolerances are filled in."""
        tolerance = np.full(len(self.g), np.inf)
        if not np.isfinite(self.g).all() or self.finding.given.misshapen:
            return False
        for group in 2 * self.groups(entries):
            weights = self.around.direction(group)
            probe = self._short(group, weights, self.around.line(group, weights))
            if not (np.isfinite(probe.tolerance) and probe.passes(self.g)):
                return False
            tolerance[group] = np.minimum(tolerance[group], probe.tolerance / np.abs(weights))
        self.finding.tolerance = tolerance
        return True

    def probe(
        self, entries: Array, weights: Array, quick: bool = False, faintest: float = np.inf
    ) -> tuple[Probe, Line]:
        """The tolerance is infinite where nothing could be measured."""
        line = self.around.line(entries, weights)
        if not np.isfinite(self.g[entries]).all():
            slope = line.slope()
            return Probe(entries, weights, slope.value, MARGIN * slope.error), line
        probe = self._long(entries, weights, line) if self.is_noisy else self._short(entries, weights, line)
        if probe.passes(self.g) or quick or not np.isfinite(probe.tolerance):
            return probe, line
        rough = MARGIN * float(np.linalg.norm(self.roughness()[entries] * weights))
        return Probe(entries, weights, probe.slope, probe.tolerance + rough), line

    def _allowed(self, entries: Array, weights: Array) -> float:
        return float(np.linalg.norm(self.slack[entries] * weights))

    def _short(self, entries: Array, weights: Array, line: Line) -> Probe:
        before = None
        for h in SHORT_STEPS:
            slope = line.quotient(h, 0)
            probe = Probe(entries, weights, slope.value, MARGIN * slope.error + self._allowed(entries, weights))
            if np.isfinite(slope.value) and probe.passes(self.g):
                return probe
            if before is not None and STEADY * abs(probe.slope - before.slope) < abs(probe.gap(self.g)):
                return Probe(
                    entries, weights, before.slope, before.tolerance + MARGIN * abs(probe.slope - before.slope)
                )
            before = probe
        return Probe(entries, weights, np.nan, np.inf)

    def _long(self, entries: Array, weights: Array, line: Line) -> Probe:
        tried = ((h, self._along(entries, weights, line, h)) for h in (self.reach, self.reach / 4, self.reach / 16))
        h, probe = next((pair for pair in tried if pair[1] is not None), (0.0, None))
        if probe is None:
            return Probe(entries, weights, np.nan, np.inf)
        if probe.passes(self.g) and probe.tolerance > COARSE * abs(probe.slope):
            further = min(LONGEST, 4 * h)
            longer = self._along(entries, weights, line, further, 2 * STATIONS - 1)
            if longer is not None and longer.tolerance < probe.tolerance:
                h, probe = further, longer
        if probe.passes(self.g):
            return probe
        # The stations may have kept step with a wave in the loss. Others must find the same.
        second = self._along(entries, weights, line, 0.93 * h, 2 * STATIONS + 1)
        return probe if second is None or not second.passes(self.g) else second

    def _along(self, entries: Array, weights: Array, line: Line, h: float, stations: int = STATIONS) -> Probe | None:
        """None if the step leaves the domain."""
        v, t = np.zeros(len(self.g)), np.linspace(-h, h, stations)
        v[entries] = weights
        values = np.array([line.f(each) for each in t])
        if not np.isfinite(values).all():
            return None
        gradients = [self.subject.gradient(self.finding.point.x + each * v).flat if each else self.g for each in t]
        slopes = np.array([gradient[entries] @ weights for gradient in gradients])
        return self._from_stations(entries, weights, t, values, slopes) if np.isfinite(slopes).all() else None

    def _from_stations(self, entries: Array, weights: Array, t: Array, values: Array, slopes: Array) -> Probe:
        """What the given slopes leave unexplained of the values grows steadily only if the slopes are wrong."""
        left = values - np.r_[0, np.cumsum((slopes[1:] + slopes[:-1]) / 2 * np.diff(t))]
        left -= left.mean()
        excess = float(t @ left / (t @ t))
        scatter = float(np.linalg.norm(left - excess * t) / np.sqrt(len(t) - 2))
        bends = float(np.linalg.norm(np.diff(slopes, 2)) / (2 * len(t)))  # bounds the error of the trapezoids
        middle, length = slopes[len(t) // 2], float(np.linalg.norm(t))
        tolerance = MARGIN * (scatter / length + bends) + self._allowed(entries, weights)
        if abs(excess) > tolerance:  # this direction's rounding may be a step too long to show as scatter
            unit = self.subject.blur * float(np.abs(self.subject.terms).max(initial=0)) if self.subject.is_narrow else 0
            tolerance += (MARGIN * self.around.noise + unit) / length + abs(slopes.mean() - middle)
        return Probe(entries, weights, middle + excess, tolerance)

    @cached_property
    def _is_on_a_kink(self) -> bool:
        """The two one-sided slopes differ, and a shorter step does not bring them together."""
        around = self.around
        for _ in range(3):
            line = around.line(around.everything, around.direction(around.everything))
            long, short = (abs(line.quotient(h, 1).value - line.quotient(h, -1).value) for h in SHORT_STEPS[:2])
            if not short <= long / 2 + MARGIN * line.quotient(SHORT_STEPS[1], 1).error:
                return True
        return False

    def _judged(self, entries: Array, weights: Array) -> Probe | None:
        """None on a kink, where one slope along a direction says nothing."""
        probe, line = self.probe(entries, weights)
        if self.is_noisy or (np.isfinite(probe.tolerance) and probe.passes(self.g)):
            return probe
        if not np.isfinite(self.g[entries]).all():
            return probe
        if self._is_on_a_kink:
            return None
        if not np.isfinite(probe.tolerance) or self.finding.wrong.any():
            return probe
        # Rounding that we could not see makes a staircase, which is flat on every short step.
        long, gap = self._long(entries, weights, line), abs(probe.gap(self.g))
        secant = line.quotient(self.reach, 0).value
        sides_with_it = long.tolerance + abs(secant - self.g[entries] @ weights) < gap / 2
        return long if sides_with_it and long.passes(self.g) else probe

    def entry(self, i: int) -> None:
        finding, scale = self.finding, self.finding.point.scale[i]
        probe = self._judged(np.array([i]), np.array([scale]))
        if probe is not None:
            finding.truth[i], finding.tolerance[i] = probe.slope / scale, probe.tolerance / scale
            finding.wrong[i] = np.isfinite(probe.tolerance) and not probe.passes(self.g)
        elif len(self.g) <= MOST_ON_A_KINK:
            self._thorough.entry(i)
        else:
            self._leave(np.array([i]))

    @cached_property
    def _thorough(self) -> Measurements:
        return Measurements(self.oracle, self.finding, self.slack, self.roughness)

    def _leave(self, entries: Array) -> None:
        finding, n = self.finding, len(self.g)
        finding.bounds = finding.bounds or (np.zeros(n, bool), finding.truth.copy(), finding.truth.copy())
        finding.bounds[0][entries] = True

    def group(self, entries: Array) -> None:
        finding = self.finding
        weights = self.around.direction(entries)
        # Under noise, a slip that is common to all entries shows best where they all pull one way.
        aligned = np.abs(weights) * np.where(self.g[entries] < 0, -1, 1)
        for direction in (weights, aligned if self.is_noisy else self.around.direction(entries)):
            probe = self._judged(entries, direction)
            if probe is None and len(self.g) <= MOST_ON_A_KINK:
                for entry in entries:
                    self.entry(entry)
                return
            if probe is None:
                return self._leave(entries)
            if np.isfinite(probe.tolerance):
                finding.probes.append(probe)
                finding.tolerance[entries] = np.minimum(finding.tolerance[entries], probe.tolerance / np.abs(direction))
                if not probe.passes(self.g):
                    return self._accuse(probe)

    def _accuse(self, probe: Probe) -> None:
        if self.oracle.located < MOST_LOCATED:
            self.oracle.located += 1
            self._locate(probe)
        if not self.finding.wrong[probe.entries].any():
            self.finding.wrong[probe.entries] = True
