"""The findings as material for a fit: is the error a multiple of these vectors, at every point at once?"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gradparity.checking.diagnosis.flows import Flow, flows
from gradparity.checking.examination import Examination
from gradparity.checking.finding import Finding
from gradparity.shared.autodiff.program import Program, Values
from gradparity.shared.types import Array
from gradparity.usercode.layout import Block

SLACK = 4  # a fitted coefficient has an error of its own
Basis = Sequence[Array]  # one full-length vector for each finding


class Evidence:
    def __init__(self, examination: Examination) -> None:
        self.examination, self.subject = examination, examination.subject
        self.findings = examination.findings
        # On a kink the truth is one choice among many, which a fit must not be held to.
        self.smooth = [f for f in self.findings if f.bounds is None and np.isfinite(f.tolerance).any()]

    def failures(self, block: Block) -> list[Finding]:
        return [finding for finding in self.findings if finding.wrong[block.span].any()]

    @cached_property
    def runs(self) -> list[tuple[Program, Values]]:
        traced = self.examination.traced
        return [traced.evaluate(finding.point.x) for finding in self.smooth] if traced else []

    @cached_property
    def flows(self) -> list[Flow]:
        return flows(self.runs)

    def rows(self, block: Block, basis: Basis | None = None) -> Array:
        """A vector in units of the tolerance, over all measured entries and probes. None: the error itself."""
        rows = []
        for i, finding in enumerate(self.smooth):
            vector, span = finding.error if basis is None else basis[i], block.span
            known = np.isfinite(finding.truth[span]) & np.isfinite(finding.tolerance[span])
            least = max(1e-16 * np.abs(finding.truth[span][known]).max(initial=0), 1e-150)
            rows.append(vector[span][known] / np.maximum(finding.tolerance[span][known], least))
            for probe in finding.probes:
                if probe.is_in(span):
                    along = probe.gap(finding.given.flat) if basis is None else vector[probe.entries] @ probe.weights
                    rows.append(np.array([along / probe.tolerance]))
        return np.concatenate(rows) if rows else np.empty(0)

    def fit(self, block: Block, *bases: Basis) -> Array | None:
        """Coefficients with error = sum(c * basis) down to noise, or None."""
        return solve(self.rows(block), [self.rows(block, basis) for basis in bases])

    def explained_by(self, block: Block, corrected: Basis) -> bool:
        """Does this gradient pass wherever the given one was measured?"""
        pairs = zip(self.smooth, corrected, strict=True)
        return bool(self.smooth) and all(finding.accepts(gradient, block.span, SLACK) for finding, gradient in pairs)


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
