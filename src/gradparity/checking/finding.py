"""What an oracle found at one point."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from gradparity.checking.points import Point
from gradparity.checking.subject import Given
from gradparity.shared.autodiff.program import Node, Program
from gradparity.shared.types import Array


@dataclass(frozen=True)
class Probe:
    """The true slope along a direction that moves only `entries`, each by its `weights`."""

    entries: Array
    weights: Array
    slope: float
    tolerance: float

    def gap(self, gradient: Array) -> float:
        return float(gradient[self.entries] @ self.weights - self.slope)

    def along(self, values: Array, span: slice) -> float:
        """The slope that these values for one block would give."""
        return float(values[self.entries - span.start] @ self.weights)

    def is_in(self, span: slice) -> bool:
        return bool(span.start <= self.entries[0] < span.stop)

    def passes(self, gradient: Array) -> bool:
        return abs(self.gap(gradient)) <= self.tolerance


@dataclass
class Finding:
    point: Point
    given: Given
    truth: Array  # NaN where only `probes` speak for an entry
    tolerance: Array  # an error this large in one entry would show; infinite where none would
    wrong: Array
    measured: bool = True  # False if the gradient passed a stricter test before its rounding had to be measured
    probes: list[Probe] = field(default_factory=list)
    program: Program | None = None
    kinks: list[Node] = field(default_factory=list)
    # On a kink: the entries that have no single slope, and the lowest and highest valid ones.
    bounds: tuple[Array, Array, Array] | None = None
    # With many arrays and no trace:
    pools: list[Probe] = field(default_factory=list)  # directions through several arrays, along which they passed
    is_brief: bool = False  # after one array failed, others were measured along fewer directions
    skipped: list[Array] = field(default_factory=list)  # entries that were not measured, as so many arrays had failed

    @classmethod
    def blank(cls, point: Point, given: Given) -> "Finding":
        """Nothing is measured yet."""
        n = len(point.x)
        return cls(point, given, np.full(n, np.nan), np.full(n, np.inf), np.zeros(n, bool))

    def mask_of(self, parts: Iterable[Array]) -> Array:
        """True at the entries that these list."""
        mask = np.zeros(len(self.truth), bool)
        for entries in parts:
            mask[entries] = True
        return mask

    @property
    def pooled(self) -> Array:
        return self.mask_of(probe.entries for probe in self.pools)

    @property
    def error(self) -> Array:
        return np.asarray(self.given.flat - self.truth)

    @property
    def resolutions(self) -> Array:
        """For each entry, the smallest relative error that would show here."""
        size = np.abs(np.where(np.isnan(self.truth), self.given.flat, self.truth))
        # Twice, as the gradient's own rounding may lean against the error; twice again for a second look.
        return np.where(size > 0, 4 * self.tolerance / size, np.inf)

    def error_in(self, span: slice) -> Array:
        return np.asarray(self.given.flat[span] - self.truth[span])

    def probes_in(self, span: slice) -> list[Probe]:
        return [probe for probe in self.probes if probe.is_in(span)]

    def accepts(self, values: Array, span: slice, slack: float = 1.0) -> bool:
        """Would these values for one block pass, on all that was measured there?"""
        known = ~np.isnan(self.truth[span])
        close = np.abs(values - self.truth[span]) <= slack * self.tolerance[span]
        along = (abs(p.along(values, span) - p.slope) <= slack * p.tolerance for p in self.probes_in(span))
        return bool(close[known].all()) and all(along)


def magnitude(values: Array) -> Array:
    """Absolute values, with 0 for those that are not finite."""
    return np.asarray(np.nan_to_num(np.abs(values), posinf=0))


def outside(given: Array, truth: Array, tolerance: Array) -> Array:
    """Entries that are judged and do not match. NaN and infinity never match."""
    return np.asarray(np.isfinite(truth) & np.isfinite(tolerance) & ~(np.abs(given - truth) <= tolerance))
