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
    if reason := _unfit(subject):
        return Judgement(Report("inconclusive", summary=reason))
    points = choose_points()
    if len(points) < 2:
        return Judgement(Report("inconclusive", summary=f"The loss is finite at no point tried but {OWN}."))
    if all(point.loss == subject.value for point in points):
        summary = "The loss is the same at every point tried, so it shows no slope. Is wrt right?"
        return Judgement(Report("inconclusive", summary=summary))
    found = examine(subject, points, rng)
    own = found.findings[0]
    report = Report("correct", oracles=found.oracles, silent=found.silent, notes=list(subject.notes))
    if np.isfinite(own.truth).all():
        report.expected = subject.layout.shaped(own.truth)

    basis = found  # the examination that the verdict rests on
    if found.failures:
        attempts = approximation.without_guards(found, rebuild, rng)
        if exact := [a for a in attempts if not a.examination.failures and not _unresolved(a.examination)[0]]:
            basis = exact[0].examination
            message = f"The gradient is exact without the guard {exact[0].what}. With it, the gap is {approximation.gap(found)}."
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
        if own.bounds is not None:
            report.notes.append(f"The loss has a kink at {OWN}. Any valid subgradient passes there.")
    return judgement


def _unfit(subject: Subject) -> str:
    """Why this code cannot be judged at all, if so."""
    if not np.isfinite(subject.value):
        return f"The loss is {subject.value} at {OWN}. Start inside its domain."
    # Threads may sum in another order each time, so the last digits are free to differ.
    jitter = 1e3 * subject.eps
    nearby = subject.x * 1.01 + 0.01 * (subject.x == 0)  # dropout has no effect on zero weights
    for x in (subject.x, nearby):
        first, second = subject.value if x is subject.x else subject.loss(x), subject.loss(x)
        if abs(first - second) > jitter * abs(first):
            return (
                f"The loss is random: two calls at one point gave {first:.9g} and {second:.9g}. "
                "Seed it inside the function, or pass the mask or the batch in as an argument."
            )
    first_g, second_g = subject.gradient(nearby).flat, subject.gradient(nearby).flat
    if (np.abs(first_g - second_g) > jitter * np.abs(np.nan_to_num(first_g)).max()).any():
        return "The gradient is random: two calls at one point differ. Give it the same batch or mask as the loss."
    return ""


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
