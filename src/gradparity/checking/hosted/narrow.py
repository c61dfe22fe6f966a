"""The float64 twin is right. Does the code give the same gradient in its own precision, but for rounding?"""

import numpy as np

from gradparity.backends.bridges.bridge import EPSILONS
from gradparity.checking.diagnosis import factors
from gradparity.checking.finding import Finding
from gradparity.checking.points import OWN
from gradparity.checking.report import Cause, Report
from gradparity.checking.second_order import subject_of
from gradparity.checking.subject import Subject
from gradparity.checking.verdict import Judgement
from gradparity.shared.failures import shown_to_user
from gradparity.shared.text import listed, sentence
from gradparity.shared.types import Array
from gradparity.usercode.claim import Claim
from gradparity.usercode.hosting.stage import Stage, narrowest
from gradparity.usercode.layout import Block
from gradparity.usercode.sandbox import Sandbox

ROUNDINGS, MARGIN, SAMPLES = 16, 8, 3
LEAST = 1e-3  # a smaller gap is not worth a word
RUINED = 0.25  # with a larger one at the user's point, the code cannot be called correct


def hold_to_the_twin(twin: Judgement, claim: Claim, sandbox: Sandbox, stage: Stage, is_alike: bool) -> None:
    """Unless the twin `is_alike`, it drew other random numbers, and its gradient is no measure."""
    assert twin.examination is not None
    report, wide = twin.report, twin.examination.subject
    subject = subject_of(claim, sandbox, wide.seed)
    subject.weights = wide.weights
    findings = [finding for finding in twin.examination.findings if not finding.point.remote]
    with stage.host.observed() as seen:  # the derivative may work in a narrower type than the function
        own = shown_to_user("The gradient", lambda: subject.gradient(findings[0].point.x, strict=True)).flat
    precision = narrowest([stage.precision, *seen.precisions])
    if precision == "float64":
        return
    broken = [b for b in subject.blocks if (~np.isfinite(own) & np.isfinite(findings[0].given.flat))[b.span].any()]
    if broken:
        message = f"{_names(subject, broken)} not finite in {precision} at {OWN}, though right in float64."
        _reverse(report, "wrong", [Cause("entries", block.name, None, message) for block in broken])
        return
    gaps = [_gaps(subject, finding, EPSILONS[precision]) for finding in findings] if is_alike else []
    if not is_alike or (any(gaps) and (stage.host.draws or stage.seen.draws)):
        report.notes.append(f"Judged on a float64 twin. In {precision} it draws other numbers, and is finite.")
        return
    # Rounding can ruin one point, as where a sigmoid saturates. A slip in code for one type spoils them all.
    always = [b for b in subject.blocks if len(gaps) > 2 and all(b.name in each for each in gaps[1:])]
    always = [b for b in always if b.name in gaps[0] or not findings[0].given.flat[b.span].any()]
    if always:
        _differs(report, subject, findings[1], always, precision)
    elif gaps[0]:
        size, which = max(gaps[0].values()), _names(subject, [b for b in subject.blocks if b.name in gaps[0]])
        words = f"It is right in float64, but in {precision} {which} {size:.1%} off at {OWN}."
        if size > RUINED:
            report.verdict, report.causes, report.summary = (
                "inconclusive",
                [],
                f"{words} Look for overflow or underflow.",
            )
        else:
            report.notes.append(words)
    else:
        report.notes.append(f"Judged on a float64 twin. In {precision} the gradient is the same, but for rounding.")


def _gaps(subject: Subject, finding: Finding, eps: float) -> dict[str, float]:
    """The blocks that are further from the twin's than their own rounding explains, and by what share."""
    x, truth = finding.point.x, finding.given.flat
    given, scatter = subject.gradient(x).flat, None
    found = {}
    for block in subject.blocks:
        gap, size = _length(given - truth, block), max(_length(truth, block), _length(given, block))
        if not gap > max(LEAST, ROUNDINGS * eps) * size:
            continue
        if scatter is None:
            rng = np.random.default_rng(0)
            nudged = [x * (1 + 2 * eps * rng.choice([-1, 1], len(x))) for _ in range(SAMPLES)]
            scatter = np.abs([subject.gradient(each).flat - given for each in nudged]).max(axis=0)
        if gap > MARGIN * _length(scatter, block) + eps * np.linalg.norm(truth):
            found[block.name] = gap / size
    return found


def _length(vector: Array, block: Block) -> float:
    return float(np.linalg.norm(vector[block.span]))


def _differs(report: Report, subject: Subject, finding: Finding, blocks: list[Block], precision: str) -> None:
    """Rounding never makes a clean factor. In 16 bits it can make nearly anything else, by underflow."""
    given, truth, causes = subject.gradient(finding.point.x).flat, finding.given.flat, []
    for block in blocks:
        a, b = given[block.span], truth[block.span]
        c = float(f"{a @ b / (b @ b):.2g}")
        is_clean = c != 0 and block.size > 2 and np.linalg.norm(a - c * b) < 0.1 * np.linalg.norm(a - b)
        start = f"In {precision}, {subject.label(block)} is"
        if is_clean:
            causes.append(Cause("factor", block.name, c, f"{start} {factors.number(c)} x the true gradient."))
        elif precision == "float32":
            causes.append(Cause("dtype", block.name, None, f"{start} further off than rounding explains."))
    if causes:
        _reverse(report, "wrong", causes)
        report.summary += " In float64 it is right."
    else:
        report.verdict, report.causes = "inconclusive", []
        report.summary = sentence(
            f"{_names(subject, blocks)} right in float64, and far off in {precision}. That may be underflow, or a "
            "slip in code that only this type runs."
        )


def _names(subject: Subject, blocks: list[Block]) -> str:
    return f"{listed([subject.label(block) for block in blocks])} {'is' if len(blocks) == 1 else 'are'}"


def _reverse(report: Report, verdict: str, causes: list[Cause]) -> None:
    report.verdict, report.causes = verdict, causes
    report.summary = sentence(" ".join(dict.fromkeys(cause.message for cause in causes)))
