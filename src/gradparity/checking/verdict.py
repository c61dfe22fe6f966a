"""From findings to a verdict on one claim."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

import numpy as np

from gradparity.checking import points
from gradparity.checking.diagnosis import diagnose
from gradparity.checking.diagnosis.untraced import integers
from gradparity.checking.examination import Examination, examine
from gradparity.checking.finding import Finding, outside
from gradparity.checking.guards.excuses import LARGEST_GAP, Excuse, Excuses
from gradparity.checking.objective import epsilon
from gradparity.checking.oracles import witnesses
from gradparity.checking.oracles.differences import EPS
from gradparity.checking.points import OWN, Point
from gradparity.checking.remarks import describe
from gradparity.checking.report import Cause, Report
from gradparity.checking.resolution import resolve
from gradparity.checking.second_order import subject_of
from gradparity.checking.subject import Subject
from gradparity.shared.errors import InputError
from gradparity.shared.failures import users_error
from gradparity.usercode.claim import VJP, Claim
from gradparity.usercode.sandbox import Sandbox

JITTER = 1e3  # roundings by which two calls may differ
MAX_EDGES = 3
HOSTED_UPSTREAM = -64  # times the first. Inside a model, an op meets upstreams of any size
NARROW_DATA = 16  # roundings of float32 that numbers worked out before the check may carry


@dataclass
class Judgement:
    claim: Claim
    report: Report
    examination: Examination | None = None
    is_constant: bool = False  # the parameters do not enter the function
    is_right_on_a_domain: bool = False

    @property
    def is_narrow(self) -> bool:
        """Some of the arithmetic ran in less than float64."""
        assert self.examination is not None
        traced = self.examination.traced
        return max(self.examination.subject.eps, traced.own_eps if traced else 0) > EPS

    @property
    def shown(self) -> Finding:
        """The point that the report is about: the first that shows a mistake, or else the user's."""
        assert self.examination is not None
        failures = self.examination.failures if self.report.verdict == "wrong" else []
        return (failures or self.examination.findings)[0]


def judge(claim: Claim, sandbox: Sandbox, seed: int, diagnosed: bool = True) -> Judgement:
    """Code in float32 is judged as it is, and then on float64 copies of its arrays, which show far smaller mistakes."""
    judgement = _Case(subject_of(claim, sandbox, seed), diagnosed).judgement()
    if judgement.report.ok:
        judgement = _with_another_upstream(judgement, diagnosed) or judgement
    is_settled = judgement.report.verdict == "wrong" and judgement.shown.point.name == OWN
    if not sandbox.has_narrow_floats or is_settled or claim.is_hosted:
        return judgement
    twin = None
    with suppress(InputError), sandbox.inner(widen=True) as wide:
        subject = subject_of(claim, wide, seed)
        subject.blur = max(subject.blur, NARROW_DATA * epsilon(np.dtype(np.float32)))
        twin = _Case(subject, diagnosed).judgement()
    report = judgement.report
    if twin is None or twin.report.verdict == "inconclusive" or (twin.report.ok and report.ok and twin.is_narrow):
        report.notes.append("The code could not be judged in float64, where smaller mistakes would show.")
    elif twin.report.verdict == "wrong" or not report.ok:
        twin.report.notes.append("This is the verdict on float64 copies of your float32 arrays.")
        return twin
    else:
        report.resolution = min(report.resolution, twin.report.resolution)
        report.notes.append("It passes on float64 copies of your float32 arrays too.")
    return judgement


def _with_another_upstream(passed: Judgement, diagnosed: bool) -> Judgement | None:
    """A backward pass is linear in its upstream. One that clips it, or drops its sign, fails with some other."""
    claim, found = passed.claim, passed.examination
    if claim.kind is not VJP or "upstream" in claim.values or found is None:
        return None
    first = found.subject
    subject = subject_of(claim, first.sandbox, first.seed)
    factor = HOSTED_UPSTREAM if claim.is_hosted else -1
    subject.scale_weights(factor)
    for finding in (finding for finding in found.findings if not finding.point.extreme):
        expected = factor * finding.given.flat
        gap = np.linalg.norm(subject.gradient(finding.point.x).flat - expected)
        if gap > max(1e-6, JITTER * subject.eps) * np.linalg.norm(expected):
            break
    else:
        return None
    judgement = _Case(subject, diagnosed).judgement()
    return judgement if judgement.report.verdict == "wrong" else None


class _Case:
    def __init__(self, subject: Subject, diagnosed: bool) -> None:
        self.subject, self.diagnosed = subject, diagnosed
        self.rng = np.random.default_rng(subject.seed)
        claim = subject.claim
        self.report = Report("correct", reading=claim.sentence, derivative=claim.kind.name, wrt=claim.wrt)

    def judgement(self) -> Judgement:
        subject, report = self.subject, self.report
        if not np.isfinite(subject.value):
            return self._inconclusive(f"The loss is {subject.value} at {OWN}. Start inside its domain.")
        with ExitStack() as held:
            for _ in range(MAX_EDGES):
                chosen = points.choose(subject, self.rng)
                reason = self._unfit(chosen)
                if reason:
                    is_constant = len(chosen) > 1 and all(point.loss == subject.value for point in chosen)
                    return replace(self._inconclusive(reason), is_constant=is_constant)
                found = examine(subject, chosen, self.rng)
                excuses = Excuses(found, held, self.rng)
                edge = excuses.edge()
                if not edge:
                    break
                report.notes.append(f"Points where {edge} were taken to be outside the domain.")
            if _gradient_is_random(found):
                advice = "Give it the loss's batch or mask."
                return self._inconclusive(f"The gradient is random: two calls at one point differ. {advice}")
            resolution = resolve(self._weigh(excuses) if found.failures else found)
        if subject.has_integers and report.ok:
            self._with_integers(found)
        judgement = Judgement(subject.claim, report, found)
        report.resolution = resolution.finest
        doubt = found.doubt or resolution.doubt
        if subject.crash is not None:
            doubt = f"At another point than yours, {users_error('the loss', subject.crash)}"
        if doubt and report.ok:
            report.verdict, report.summary, report.causes = "inconclusive", doubt, []
        errors = witnesses.relative_errors(found, judgement.shown, judgement.shown.truth)
        report.errors = {name: {found.oracles[0]: error} for name, error in errors.items()}
        describe(report, found, judgement.shown, resolution, passed_over=len(found.findings) < len(chosen))
        return judgement

    def _inconclusive(self, reason: str) -> Judgement:
        self.report.verdict, self.report.summary = "inconclusive", reason
        return Judgement(self.subject.claim, self.report)

    def _unfit(self, chosen: list[Point]) -> str:
        """Why this loss cannot be judged at all, if so."""
        subject = self.subject
        for point in chosen[:2]:  # not only the user's: dropout has no effect on zero weights
            again = subject.loss(point.x)
            # Threads may sum in another order each time, so the last digits are free to differ.
            if abs(again - point.loss) > JITTER * subject.eps * abs(point.loss):
                return (
                    f"The loss is random: two calls at one point gave {point.loss:.9g} and {again:.9g}. "
                    "Seed it inside the function, or pass the mask or the batch in as an argument."
                )
        if len(chosen) < 2:
            return f"The loss is finite at no point tried but {OWN}."
        if all(point.loss == subject.value for point in chosen) and subject.claim.kind.order == 1:
            return "The loss is the same at every point tried, so it shows no slope. Is wrt right?"
        return ""

    def _weigh(self, excuses: Excuses) -> Examination:
        """Give the verdict on a gradient that failed, and return the examination that it rests on."""
        excuse = excuses.holding
        if excuse is not None:
            self._excuse(excuse, *excuses.gap(excuse))
            excuses.found.untaken += excuse.examination.untaken
            return excuse.examination
        self.report.verdict = "wrong"
        self.report.causes = diagnose(excuses.found, excuses.unguarded) if self.diagnosed else []
        return excuses.found

    def _excuse(self, excuse: Excuse, gap: float, gap_in_words: str) -> None:
        report = self.report
        if excuse.kind == "digits":
            report.notes.append(f"It matches to the digits that {excuse.what} is written with.")
            return
        without = {"guard": "without the guard", "tolerance": "with a tighter tolerance in"}[excuse.kind]
        message = f"The gradient is exact {without} {excuse.what}. As written, the gap is {gap_in_words}."
        report.verdict = "approximate"
        if gap > LARGEST_GAP and excuse.kind == "guard":
            report.verdict = "wrong"
            message += f" Above {LARGEST_GAP:g}, the gradient has to take the guard into account."
        elif gap > LARGEST_GAP:
            report.verdict = "inconclusive"
            message += " Tighten it, and check again."
        report.causes = [Cause(excuse.kind, None, None, message)]

    def _with_integers(self, found: Examination) -> None:
        """The gradient at the user's point once more, in the integer type that they gave."""
        own = found.findings[0]
        given = self.subject.gradient(own.point.x, as_given=True)
        allowed = np.nan_to_num(own.tolerance, posinf=0) + 1e-9 * np.abs(own.given.flat)
        differs = outside(given.flat, own.given.flat, allowed)
        # Refusing integers outright is no wrong answer.
        if differs.any() and not np.isnan(given.flat).all():
            found.findings[0] = replace(own, given=given, wrong=differs)
            cause = integers(self.subject, self.subject.block_at(int(differs.argmax())), given.flat, own.given.flat)
            self.report.verdict, self.report.causes = "wrong", [cause]


def _gradient_is_random(found: Examination) -> bool:
    for finding in found.findings[1:2] + found.failures:
        first, again = finding.given.flat, found.subject.gradient(finding.point.x).flat
        if (np.abs(first - again) > JITTER * found.subject.eps * np.abs(np.nan_to_num(first)).max()).any():
            return True
    return False
