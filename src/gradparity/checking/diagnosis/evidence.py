"""The findings as material for a fit: is the error a multiple of these vectors, at every point at once?

In a large array the fit is made on a sample of the entries, and what it finds is then held against all of them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from gradparity.checking.diagnosis.flows import Flow, Run, basis_of, flows
from gradparity.checking.examination import Examination
from gradparity.checking.finding import Finding, magnitude
from gradparity.shared.autodiff.program import Program
from gradparity.shared.types import Array
from gradparity.usercode.layout import Block

SLACK = 4  # a fitted coefficient has an error of its own
SAMPLE, LEAST_SAMPLE = 10_000, 100  # entries of all the wrong arrays together, and of each
Basis = Sequence[Array]  # for each smooth finding, a number for each entry of one block
Answer = TypeVar("Answer")


class Evidence:
    def __init__(self, examination: Examination) -> None:
        self.examination, self.subject = examination, examination.subject
        self.findings = examination.findings
        # On a kink the truth is one choice among many, which a fit must not be held to.
        self.smooth = [f for f in self.findings if f.bounds is None and np.isfinite(f.tolerance).any()]
        self.program: Program | None = self.smooth[0].program if self.smooth else None
        self.first_failure = next(iter(examination.failures), None)
        self._answers: dict[tuple[object, ...], Any] = {}
        self._sampled_units: dict[int, Array] = {}  # by where the block starts
        self._whole_basis = lru_cache(maxsize=2)(lambda flow: basis_of(flow, self.runs()))

    def failures(self, block: Block) -> list[Finding]:
        return [finding for finding in self.findings if finding.wrong[block.span].any()]

    def once(self, question: Callable[..., Answer], *args: object) -> Answer:
        """`question(self, *args)`, remembered. What holds for the whole loss need not be worked out for each block."""
        if (question, *args) not in self._answers:
            self._answers[question, *args] = question(self, *args)
        answer: Answer = self._answers[question, *args]
        return answer

    def runs(self) -> Iterator[Run]:
        """The trace at each smooth point. One at a time, as a large loss's values at all of them fill the memory."""
        for finding in self.smooth:
            if self.examination.traced is not None and finding.program is not None:
                yield finding.program, self.examination.traced.values(finding.program, finding.point.x)

    @cached_property
    def _sample(self) -> Array:
        """The entries that fits are made on, in order."""
        wrong = [block for block in self.subject.blocks if self.failures(block)]
        count = max(LEAST_SAMPLE, SAMPLE // len(wrong))
        return np.concatenate([block.span.start + _sample_of(self.smooth, block, count) for block in wrong])

    def _stretch(self, block: Block) -> slice:
        """Where this block's entries are in the sample."""
        return slice(*np.searchsorted(self._sample, [block.span.start, block.span.stop]))

    @cached_property
    def flows(self) -> list[Flow]:
        return flows(self.runs, len(self.smooth), self._sample) if self.program else []

    def flow_basis(self, block: Block, flow: Flow) -> Basis:
        return [gradient[block.span] for gradient in self._whole_basis(flow)]

    def flow_rows(self, block: Block, flow: Flow) -> Array:
        """As `rows`. A flow is kept only at the sample, and a trace needs no probes."""
        stretch = self._stretch(block)
        return self._in_units(block, [at_sample[stretch] for at_sample in flow.sampled])

    def rows(self, block: Block, basis: Basis) -> Array:
        """A vector in units of the tolerance, over the measured entries of the sample, and then the probes."""
        positions = self._sample[self._stretch(block)] - block.span.start
        along = [
            probe.along(vector, block.span) / probe.tolerance
            for finding, vector in zip(self.smooth, basis, strict=True)
            for probe in finding.probes_in(block.span)
        ]
        return np.append(self._in_units(block, [vector[positions] for vector in basis]), along)

    def error_rows(self, block: Block) -> Array:
        """As `rows`, for the error itself."""
        sample = self._sample[self._stretch(block)]
        errors = [f.given.flat[sample] - f.truth[sample] for f in self.smooth]
        gaps = [p.gap(f.given.flat) / p.tolerance for f in self.smooth for p in f.probes_in(block.span)]
        return np.append(self._in_units(block, errors), gaps)

    def _in_units(self, block: Block, at_sample: Sequence[Array]) -> Array:
        """Each point's values at the block's sample, end to end, where they were measured."""
        if block.span.start not in self._sampled_units:
            positions = self._sample[self._stretch(block)] - block.span.start
            self._sampled_units[block.span.start] = np.concatenate([_units(f, block)[positions] for f in self.smooth])
        units = self._sampled_units[block.span.start]
        return np.asarray((np.concatenate(at_sample) / units)[~np.isnan(units)])

    def fit(self, block: Block, *bases: Basis) -> Array | None:
        """Coefficients with error = sum(c * basis) down to noise, or None."""
        if not self.smooth:
            return None
        fit = solve(self.error_rows(block), [self.rows(block, basis) for basis in bases])
        return fit if fit is not None and self.holds_for_all(block, fit, bases) else None

    def holds_for_all(self, block: Block, fit: Array, bases: Iterable[Basis]) -> bool:
        """Does a fit to the sample explain the other entries too? `bases` is read only if there are any."""
        if len(self._sample[self._stretch(block)]) == block.size:
            return True
        for finding, *vectors in zip(self.smooth, *bases, strict=True):
            fitted = sum(c * vector for c, vector in zip(fit, vectors, strict=True))
            if not is_noise(finding, block, finding.error_in(block.span) - fitted):
                return False
        return True

    def explained_by(self, block: Block, corrected: Iterable[Array]) -> bool:
        """Do these values for the block pass wherever the given ones were measured?"""
        pairs = zip(self.smooth, corrected, strict=True)
        return bool(self.smooth) and all(finding.accepts(values, block.span, SLACK) for finding, values in pairs)


def _units(finding: Finding, block: Block) -> Array:
    """Each entry's tolerance, kept clear of 0. NaN where nothing was measured."""
    truth, tolerance = finding.truth[block.span], finding.tolerance[block.span]
    known = np.isfinite(truth) & np.isfinite(tolerance)
    least = max(1e-16 * np.abs(truth[known]).max(initial=0), 1e-150)
    return np.where(known, np.maximum(tolerance, least), np.nan)


def is_noise(finding: Finding, block: Block, residual: Array, more: Array | float = 0.0) -> bool:
    """Is it within the tolerance, and `more`, at every entry that was measured?"""
    units = _units(finding, block)
    return bool((np.abs(residual) <= SLACK * units + more)[~np.isnan(units)].all())


def _sample_of(findings: list[Finding], block: Block, count: int) -> Array:
    """Positions in the block: about `count` at random, and at each point those where the error shows best."""
    if block.size <= count:
        return np.arange(block.size)
    measured = np.flatnonzero(np.any([np.isfinite(f.truth[block.span]) for f in findings], axis=0))
    chosen = [np.random.default_rng(0).choice(measured, min(count, len(measured)), replace=False)]
    for finding in findings:
        clarity = magnitude(finding.error_in(block.span) / _units(finding, block))
        chosen.append(np.argpartition(-clarity, count // 10)[: count // 10])
    return np.unique(np.concatenate(chosen))


def solve(error: Array, columns: Sequence[Array]) -> Array | None:
    A = np.column_stack(columns)
    if not (np.isfinite(A).all() and np.isfinite(error).all()):
        return None
    # Any k numbers fit k equations, so there must be more that say something.
    if (np.abs(error) > SLACK).sum() <= len(columns):
        return None
    sizes = np.abs(A).max(axis=0)
    if not sizes.all():
        return None
    c = np.linalg.lstsq(A / sizes, error)[0] / sizes
    return c if (np.abs(error - A @ c) <= SLACK).all() else None
