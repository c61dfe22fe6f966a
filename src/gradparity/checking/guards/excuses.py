"""Differences that are no mistake: the domain's edge, a guard, a solver's tolerance, a constant's last digit."""

import copy
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradparity.checking.examination import Examination, examine
from gradparity.checking.finding import Finding, magnitude, outside
from gradparity.checking.guards import in_trace
from gradparity.checking.guards.constants import TIGHT, Constants, quote
from gradparity.checking.oracles.exact import unflatten
from gradparity.checking.points import OWN
from gradparity.checking.resolution import resolve
from gradparity.checking.second_order import subject_of
from gradparity.checking.subject import Subject
from gradparity.shared.errors import InputError
from gradparity.shared.sites import Site
from gradparity.shared.text import listed
from gradparity.shared.tracing.tape import UntraceableError
from gradparity.shared.types import Array

LARGEST_GAP = 1e-3  # at the user's point, for `approximate`
MAX_SITES = 12
SOLVED, UNSOLVED = 1e-8, 1e-4  # the least and the most that is allowed for a solver's error at its tightest


@dataclass(frozen=True)
class Excuse:
    kind: str  # guard, tolerance or digits
    what: str
    examination: Examination  # with it taken into account


class Excuses:
    """For an examination that has failures. `held` keeps the copy of the code open."""

    def __init__(self, found: Examination, held: ExitStack, rng: np.random.Generator) -> None:
        self.found, self.held, self.rng = found, held, rng
        self.subject, self.constants = found.subject, Constants()
        self.unguarded: list[Examination] = []  # for the diagnosis, which a guard would blur
        self._x = next((f for f in found.findings[1:] if np.isfinite(f.given.flat).all()), found.findings[0]).point.x

    @cached_property
    def _copy(self) -> Subject | None:
        """The claim on code whose small constants can be steered, after one run that shows where they are used."""
        subject = self.subject
        try:
            subject.sandbox.reset()
            claim = subject.claim.copied(self.constants)
            code = [call.function for call in (claim.function, *claim.derivatives)]
            sandbox = self.held.enter_context(subject.sandbox.inner([code, claim.values]))
            marked = subject_of(claim, sandbox, subject.seed)
            marked.weights, marked.blur = subject.weights, subject.blur
            marked.runner.in_place = subject.runner.in_place
            marked.trace = _untraceable  # type: ignore[method-assign, assignment]
            is_faithful = np.isclose(marked.loss(self._x), subject.loss(self._x), rtol=1e-4, atol=0)
            return marked if is_faithful and marked.gradient(self._x).error is None else None
        except Exception:  # code that cannot be copied has no excuse that needs a copy
            return None

    @cached_property
    def _guard_sites(self) -> set[Site]:
        """A shift guards something if the code gives out once its result is 0, or beyond."""
        marked, found = self._copy, set[Site]()
        if marked is None:
            return found
        for site in list(self.constants.shifts)[:MAX_SITES]:
            for value in (0.0, -1.0, 1.0):
                self.constants.forced = {site: value}
                if not np.isfinite(np.r_[marked.loss(self._x), marked.gradient(self._x).flat]).all():
                    found.add(site)
                    break
        self.constants.forced = {}
        return found

    def _clipped(self, x: Array) -> dict[str, int]:
        if self.found.traced is not None:
            return in_trace.clipped(*self.found.traced.evaluate(x))
        sites = self._guard_sites
        self.constants.shifts.clear()
        if sites and self._copy is not None:
            self._copy.loss(x)
        return {quote(site): self.constants.shifts[site] for site in sites}

    def edge(self) -> str:
        """If points of ours failed beyond the domain's edge, keep the next ones inside, and say what marks it."""
        subject = self.subject
        ours = [finding for finding in self.found.failures if finding.point.name != OWN]
        for finding in ours:
            if _is_sentinel(subject, finding):
                subject.sentinel = finding.point.loss
                return f"the function returns {subject.sentinel:g}"
        own = self._clipped(subject.x) if ours else {}

        def beyond(x: Array) -> list[str]:
            return [clip for clip, count in self._clipped(x).items() if count > own.get(clip, 0)]

        clips = list(dict.fromkeys(clip for finding in ours for clip in beyond(finding.point.x)))
        # Where the loss would be defined without the clip, it may be a guard and no edge.
        if not clips or (any(np.isfinite(self._unguarded_loss(f.point.x)) for f in ours) and self.holding):
            return ""
        subject.fence = lambda x: not beyond(x)
        return f"{listed(clips)} clips more than at {OWN}"

    def _unguarded_loss(self, x: Array) -> float:
        if self.found.traced is not None:
            program = in_trace.removed(self.found.traced.evaluate(x)[0])
            return float(np.sum(program.run(unflatten(program, x))[program.output]))
        self.constants.removed = self._guard_sites
        loss = np.nan if self._copy is None else self._copy.loss(x)
        self.constants.removed = set()
        return loss

    @cached_property
    def holding(self) -> Excuse | None:
        """The first excuse that the code has grounds for, and with which the gradient passes."""
        if any(finding.given.misshapen or finding.given.error for finding in self.found.findings):
            return None
        for attempt in (self._digits, self._guards, self._tolerances):
            with suppress(UntraceableError, InputError):  # the code cannot do without it, so it excuses nothing
                excuse = attempt()
                if excuse and not excuse.examination.failures and not resolve(excuse.examination).doubt:
                    return excuse
        return None

    def _again(self, subject: Subject, edit: bool = False) -> Examination:
        points = [finding.point for finding in self.found.findings]
        if not edit:
            points = [replace(point, loss=subject.loss(point.x)) for point in points]
        usable = [point for point in points if np.isfinite(point.loss)]
        if len(usable) < 2:
            raise UntraceableError("too few points")
        return examine(subject, usable, self.rng, in_trace.removed if edit else None)

    def _digits(self) -> Excuse | None:
        written = self.constants.written if self._copy else {}
        blurred = copy.copy(self.subject)
        blurred.blur += 4 * max(written.values(), default=0)
        if not written or min(map(self._gap, self.found.failures)) > 1e3 * blurred.blur:
            return None
        return Excuse("digits", listed([repr(float(c)) for c in written], 3), self._again(blurred))

    def _guards(self) -> Excuse | None:
        traced, sites, marked = self.found.traced, self._guard_sites, self._copy
        nodes = in_trace.in_program(traced.program) if traced else {}
        what = listed(list(dict.fromkeys([*(node.quote() for node in nodes), *sorted(map(quote, sites))])))
        if not what:
            return None
        self.constants.removed = sites
        bare = marked if marked and sites else self.subject
        if traced:  # the loss loses its guards in the trace, and the gradient in the copy
            gradient, bare = bare.gradient, copy.copy(self.subject)
            bare.gradient = gradient  # type: ignore[method-assign]
        self.unguarded = [self._again(bare, edit=traced is not None)]
        return Excuse("guard", what, self.unguarded[0])

    def _tolerances(self) -> Excuse | None:
        """A tolerance stops an iteration: without it, the comparison is made less often."""
        marked, constants = self._copy, self.constants
        if marked is None:
            return None

        def turns(limits: dict[Site, float]) -> dict[Site, int]:
            constants.limits = limits
            constants.tests.clear()
            marked.loss(self._x)
            marked.gradient(self._x)
            return dict(constants.tests)

        usual = turns({})
        stops = [site for site in list(usual)[:MAX_SITES] if turns({site: np.inf}).get(site, 0) < usual[site]]
        sites = [*stops, *constants.solvers]
        if not sites:
            return None
        marked.runner.be_patient(10)

        def gradients(tolerance: float) -> Array:
            constants.limits = dict.fromkeys(sites, tolerance)
            return np.array([marked.gradient(finding.point.x).flat for finding in self.found.findings])

        # An iteration that stops on its objective has only half the digits in its solution, so measure what is left.
        looser, tight = gradients(100 * TIGHT), gradients(TIGHT)
        unsettled = np.abs(looser - tight).max(axis=1) / np.abs(tight).max(axis=1)
        marked.blur += SOLVED + min(4 * np.nan_to_num(unsettled).max(), UNSOLVED)
        return Excuse("tolerance", listed(sorted(map(quote, sites))), self._again(marked))

    def _gap(self, finding: Finding, given: Array | None = None) -> float:
        """The largest error in any array, over that array's largest entry."""
        given = finding.given.flat if given is None else given
        near = magnitude(self.found.findings[1].given.flat)
        failed = [probe for probe in finding.probes if not probe.passes(given)]
        gaps = [abs(probe.gap(given)) / np.linalg.norm(given[probe.entries] * probe.weights) for probe in failed]
        for span in (block.span for block in self.subject.blocks):
            truth, known = finding.truth[span], np.isfinite(finding.truth[span])
            if outside(given[span], truth, finding.tolerance[span]).any():
                # At a minimum the gradient vanishes, and its size nearby is the one that matters.
                sizes = np.r_[np.abs(given[span]), np.abs(truth[known]), 0.01 * near[span]]
                gaps.append(np.abs(given[span] - truth)[known].max() / sizes.max())
        return float(np.nan_to_num(np.max(gaps, initial=0), nan=np.inf))

    def gap(self, excuse: Excuse) -> tuple[float, str]:
        """How far the given gradient is from the true one at the user's point; and in words, with the worst point."""
        own, worst = self.found.findings[0], max(self.found.failures, key=self._gap)
        if excuse.kind == "tolerance":  # an iteration that is cut short has a slope that nobody wants
            worst, solved = own, excuse.examination.in_full(excuse.examination.findings[0])
            solved = replace(solved, tolerance=np.where(np.isfinite(solved.tolerance), 0, np.inf))
            gap = self._gap(solved, own.given.flat) if solved.point.name == OWN else np.inf
        else:
            whole = self.found.in_full(own) if own.is_brief else own  # the largest gap may be in any array
            gap = self._gap(whole) if whole.wrong.any() else 0.0
        words = f"{gap:.1e} of its size at {OWN}" if gap else f"nothing measurable at {OWN}"
        return gap, words if worst is own else f"{words}, and {self._gap(worst):.1e} at {worst.point.name}"


def _untraceable(x: Array) -> None:
    raise UntraceableError("")


def _is_sentinel(subject: Subject, finding: Finding) -> bool:
    """A value that stands for "outside": it is not 0, it stays as it is all around, and the function jumps to it."""
    value, inside, beyond = finding.point.loss, subject.x, finding.point.x
    beside = beyond * (1 + 1e-4 * np.cos(np.arange(len(beyond))))
    if not value or value == subject.value or subject.loss(beside) != value:
        return False
    for _ in range(40):
        middle = (inside + beyond) / 2
        inside, beyond = (inside, middle) if subject.loss(middle) == value else (middle, beyond)
    last = subject.loss(inside)
    return not abs(last - value) < 0.5 * max(abs(last), abs(value))
