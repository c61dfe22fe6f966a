"""How far a gradient is from the truth at one point: a quick screen, before the whole check is spent on an edit."""

from functools import cached_property

import numpy as np

from gradparity.checking.finding import Finding
from gradparity.checking.subject import Given, Subject
from gradparity.shared.types import Array

SLIGHT = 1e-3  # of a block's largest entry: a guard may leave such a gap
MOST_ENTRIES = 5000  # of a block, and as many again of its wrong ones. The whole check looks at the rest
MENDED = 1e-2  # of a block's largest error, so that a faint slip shows too


class Gauge:
    """A *row* is an entry whose truth is known, or a direction along which it is."""

    def __init__(self, subject: Subject, finding: Finding) -> None:
        self.subject, self.finding = subject, finding
        self.known = np.isfinite(finding.truth) & np.isfinite(finding.tolerance)
        allowed = np.zeros(len(finding.truth))
        for block in subject.blocks:
            known = self.known[block.span]
            size = np.abs(finding.truth[block.span][known]).max(initial=0)
            error = np.abs(finding.error_in(block.span)[known]).max(initial=0)
            is_wrong = finding.wrong[block.span].any()
            allowed[block.span] = np.fmin(SLIGHT * size, MENDED * error if is_wrong else np.inf)
            self.known[block.span] = _thinned(known & finding.wrong[block.span]) | _thinned(known)
        each = list(np.maximum(allowed, 4 * finding.tolerance)[self.known])
        self.probes = finding.probes + finding.pools
        for probe in self.probes:
            gap = np.inf if probe.passes(finding.given.flat) else abs(probe.gap(finding.given.flat))
            each.append(max(np.fmin(SLIGHT * abs(probe.slope), MENDED * gap), 4 * probe.tolerance))
        self.allowed = np.maximum(each, 1e-150)
        self.entries = np.array([*np.flatnonzero(self.known), *(probe.entries[0] for probe in self.probes)], int)

    def given(self) -> Given:
        return self.subject.gradient(self.finding.point.x)

    def errors(self, given: Given | None = None) -> Array:
        """For each row, in units of what is allowed. NaN where the code raised, or gave nothing of the right shape."""
        flat = (given or self.given()).flat
        gaps = [probe.gap(flat) for probe in self.probes]
        return np.asarray(np.append(flat[self.known] - self.finding.truth[self.known], gaps) / self.allowed)

    @cached_property
    def blocks(self) -> list[Array]:
        """For each of the subject's blocks, the numbers of its rows."""
        order = np.argsort(self.entries, kind="stable")
        ends = np.searchsorted(self.entries[order], [block.span.stop for block in self.subject.blocks])
        return [np.sort(rows) for rows in np.split(order, ends[:-1])]

    def labels(self, rows: Array) -> list[str]:
        """The parameters that the rows in this mask belong to."""
        return [block.name for block, own in zip(self.subject.blocks, self.blocks, strict=True) if rows[own].any()]


def _thinned(mask: Array) -> Array:
    positions = np.flatnonzero(mask)
    if len(positions) <= MOST_ENTRIES:
        return mask
    return np.isin(np.arange(len(mask)), np.random.default_rng(0).choice(positions, MOST_ENTRIES, replace=False))


def failing(errors: Array) -> Array:
    return ~(np.abs(errors) <= 1)


def zero_along(at_zero: Array, at_one: Array) -> float:
    """The c at which errors that are linear in c are least. NaN if they cannot tell."""
    slope = at_one - at_zero
    size = np.abs(slope).max(initial=0)
    if not 0 < size < np.inf or not np.isfinite(at_zero).all():
        return np.nan
    return float(-(slope / size) @ at_zero / ((slope / size) @ slope))
