"""From findings to a verdict."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gradparity.checking import approximation, witnesses
from gradparity.checking.diagnosis import diagnose, integers
from gradparity.checking.examination import COARSEST, Examination, examine, roughness
from gradparity.checking.finding import Finding, outside
from gradparity.checking.intake.subject import Subject
from gradparity.checking.points import OWN, Point
from gradparity.checking.report import Cause, Report
from gradparity.shared.text import listed

JITTER = 1e3  # roundings by which two calls may differ


@dataclass
class Judgement:
    report: Report
    examination: Examination | None = None

    @property
    def shown(self) -> Finding:
        """The point that the report is about: the first that shows a mistake, or else the user's."""
        assert self.examination is not None
        failures = self.examination.failures if self.report.verdict == "wrong" else []
        return (failures or self.examination.findings)[0]


def judge(
    subject: Subject, choose_points: Callable[[], list[Point]], rebuild: approximation.Rebuild, rng: np.random.Generator
) -> Judgement:
    if not np.isfinite(subject.value):
        return _inconclusive(f"The loss is {subject.value} at {OWN}. Start inside its domain.")
    points = choose_points()
    if reason := _unfit(subject, points):
        return _inconclusive(reason)
    found = examine(subject, points, rng)
    if _gradient_is_random(found):
        return _inconclusive("The gradient is random: two calls at one point differ. Give it the loss's batch or mask.")
    own = found.findings[0]
    report = Report("correct", oracles=found.oracles, silent=found.silent, notes=list(subject.notes))
    if np.isfinite(own.truth).all():
        report.expected = subject.layout.shaped(own.truth)

    basis = found  # the examination that the verdict rests on
    if found.failures:
        attempts = approximation.without_guards(found, rebuild, rng)
        if exact := [a for a in attempts if not a.examination.failures and not _unresolved(a.examination)[0]]:
            basis = exact[0].examination
            gap = approximation.gap(found)
            message = f"The gradient is exact without the guard {exact[0].what}. With it, the gap is {gap}."
            report.verdict, report.causes = "approximate", [Cause("guard", None, None, message)]
        else:
            report.verdict, report.causes = "wrong", diagnose(found, [attempt.examination for attempt in attempts])
    if subject.has_integers and report.verdict != "wrong" and (cause := _with_integers(basis)):
        report.verdict, report.causes = "wrong", [cause]

    doubt, report.resolution, note = _unresolved(basis)
    judgement = Judgement(report, found)
    shown = judgement.shown
    report.errors = {
        name: {found.oracles[0]: error} for name, error in witnesses.relative_errors(found, shown, shown.truth).items()
    }
    report.summary = " ".join(dict.fromkeys(cause.message for cause in report.causes))
    if report.verdict == "wrong":
        _locate(report, found, shown)
    elif doubt:
        report.verdict, report.summary = "inconclusive", doubt
    else:
        names = [f"d{block.name}" for block in subject.blocks]
        report.summary = (
            report.summary
            or f"{listed(names)} {'matches' if len(names) == 1 else 'match'} at {len(found.findings)} points."
        )
        report.notes += [note] * bool(note)
        if found.untaken:
            report.notes.append(
                f"No point was found on the other side of {listed(list(dict.fromkeys(found.untaken)), 3)}."
            )
        if len(found.findings) < len(points):
            report.notes.append("At some of the points tried, the gradient raises or overflows. They were passed over.")
        if own.bounds is not None:
            report.notes.append(f"The loss has a kink at {OWN}. Any valid subgradient passes there.")
    return judgement


def _inconclusive(reason: str) -> Judgement:
    return Judgement(Report("inconclusive", summary=reason))


def _unfit(subject: Subject, points: list[Point]) -> str:
    """Why this loss cannot be judged at all, if so."""
    for point in points[:2]:  # not only the user's: dropout has no effect on zero weights
        # Threads may sum in another order each time, so the last digits are free to differ.
        if abs((again := subject.loss(point.x)) - point.loss) > JITTER * subject.eps * abs(point.loss):
            return (
                f"The loss is random: two calls at one point gave {point.loss:.9g} and {again:.9g}. "
                "Seed it inside the function, or pass the mask or the batch in as an argument."
            )
    if len(points) < 2:
        return f"The loss is finite at no point tried but {OWN}."
    if all(point.loss == subject.value for point in points):
        return "The loss is the same at every point tried, so it shows no slope. Is wrt right?"
    return ""


def _gradient_is_random(found: Examination) -> bool:
    for finding in found.findings[1:2] + found.failures:
        first, again = finding.given.flat, found.subject.gradient(finding.point.x).flat
        if (np.abs(first - again) > JITTER * found.subject.eps * np.abs(np.nan_to_num(first)).max()).any():
            return True
    return False


def _with_integers(found: Examination) -> Cause | None:
    """The gradient at the user's point once more, in the integer type that they gave."""
    own = found.findings[0]
    given = found.subject.gradient(own.point.x, as_given=True)
    differs = outside(
        given.flat, own.given.flat, np.nan_to_num(own.tolerance, posinf=0) + 1e-9 * np.abs(own.given.flat)
    )
    if np.isnan(given.flat).all() or not differs.any():  # refusing integers outright is no wrong answer
        return None
    found.findings[0] = replace(own, given=given, wrong=differs)
    return integers(found.subject.layout.block_at(int(differs.argmax())), given.flat, own.given.flat)


def _unresolved(found: Examination) -> tuple[str, float, str]:
    """Why the check could not have failed, if so; its resolution; and a note on entries that it could not see."""
    subject, resolutions = found.subject, found.resolutions()
    seen = resolutions <= COARSEST
    resolution = float(resolutions[seen].max()) if seen.any() else np.inf
    if seen.all() or found.failures:
        return "", resolution, ""
    if len(found.findings) < 2:
        return f"The gradient is finite at no point tried but {OWN}, and one point proves little.", resolution, ""
    # A gradient that is truly zero comes out as 0 or as rounding noise. A real but tiny one is steady.
    near = found.findings[1]
    hidden = ~seen & (np.abs(near.given.flat) > 100 * roughness(subject, near.point) + near.given.slack)
    if not seen.any() and not hidden.any():
        if not any(finding.given.flat.any() for finding in found.findings):
            return (
                "The loss changes, but only in steps or by noise, so its slope shows nothing. Check a smooth loss.",
                resolution,
                "",
            )
        hidden = ~seen
    if blind := [f"d{block.name}" for block in subject.blocks if hidden[block.span].mean() > 0.1]:
        return (
            (
                f"The loss is too noisy to judge {listed(blind)}: its rounding hides an error of {COARSEST:.0%}. "
                "Compute it in float64, leave out large constants, or check its terms one at a time."
            ),
            resolution,
            "",
        )
    return (
        "",
        resolution,
        f"{hidden.sum()} of {len(hidden)} entries are too small to tell from rounding." * bool(hidden.any()),
    )


def _locate(report: Report, found: Examination, shown: Finding) -> None:
    """Say which parts are right, and where the mistake shows."""
    subject = found.subject
    checked = found.resolutions() <= COARSEST
    wrong = np.any([finding.wrong for finding in found.findings], axis=0)
    right = [f"d{b.name}" for b in subject.blocks if checked[b.span].any() and not wrong[b.span].any()]
    if right:
        report.summary = f"{listed(right)} {'is' if len(right) == 1 else 'are'} right. {report.summary}"
    report.point = subject.layout.shaped(shown.point.x)
    if shown.point.name != OWN:
        entries = [
            f"{b.name} = {np.array2string(shown.point.x[b.span], precision=3, threshold=6, edgeitems=2)}"
            for b in subject.blocks[:4]
        ]
        report.notes.append(f"The mistake is hidden at {OWN}. It shows at {shown.point.name}: {', '.join(entries)}.")
    if found.traced is not None:
        report.notes.append("`gradparity derive` or gp.derive writes the true gradient out as NumPy source.")
