"""One sentence for each slip, however many arrays it spoils."""

import difflib
from dataclasses import replace

from gradparity.checking.repair.search import Slip
from gradparity.checking.repair.source import applied
from gradparity.checking.report import Cause, Fix, Report
from gradparity.checking.subject import Subject
from gradparity.checking.verdict import Judgement
from gradparity.shared.text import listed, sentence


def with_lines(report: Report, subject: Subject, slips: list[Slip]) -> None:
    """Lead with each line. What the fit to the trace found stays as the reason."""
    if not slips:
        return
    labels = {block.name: subject.label(block) for block in subject.blocks}
    before = " ".join(dict.fromkeys(cause.message for cause in report.causes))
    causes: list[Cause] = []
    leads: list[str] = []
    sentences: list[str] = []
    for slip in slips:
        own = [cause for cause in report.causes if cause.param in (None, *slip.params)]
        lead = _lead(slip, [labels[name] for name in slip.params])
        if slip.adds_a_setting:
            own = [cause if cause.factor in (None, 0, -1) else replace(cause, message=lead) for cause in own]
        reasons = list(dict.fromkeys(cause.message for cause in own if cause.kind != "unknown"))
        numbers = [cause.detail for cause in own if cause.detail][:1]
        leads.append(lead)
        sentences += reasons if len(reasons) == 1 else []
        if slip.edit is None or subject.is_projected:
            sentences += numbers
        else:
            report.notes[:0] = numbers
        for cause in own:
            if cause.kind == "unknown":
                cause = replace(cause, kind="statement" if slip.edit else "unknown", message=f"{lead} {cause.detail}")
            causes.append(replace(cause, line=slip.place))
    placed = {name for slip in slips for name in (None, *slip.params)}
    rest = [cause for cause in report.causes if cause.param not in placed]
    after = " ".join(dict.fromkeys([*leads, *sentences, *(cause.message for cause in rest)]))
    report.summary, report.causes = report.summary.replace(before, after), causes + rest


def _lead(slip: Slip, names: list[str]) -> str:
    goes = "goes" if len(names) == 1 else "go"
    where = f", where {slip.spot.name} should be {slip.should_be}" if slip.should_be else ""
    others = [place for place in dict.fromkeys(spot.place for spot in slip.others) if place != slip.spot.place]
    if not others:
        return sentence(f"{listed(names)} first {goes} wrong at {slip.place}{where}. {slip.rule}".strip())
    doubt = f"The mistake itself may be elsewhere, such as at {listed(others, 4).replace(' and ', ' or ')}."
    return sentence(" ".join(filter(None, [f"{listed(names)} {goes} wrong at {slip.place}{where}.", slip.rule, doubt])))


def fix_of(slips: list[Slip], judgement: Judgement) -> Fix | None:
    """None for edits in several files, which no one source can hold."""
    edits = [slip.edit for slip in slips if slip.edit]
    if len({edit.spot.source for edit in edits}) > 1 or judgement.examination is None:
        return None
    source, diff = applied(edits)
    lines = difflib.unified_diff(edits[0].spot.source.text.splitlines(), source.splitlines(), n=0, lineterm="")
    changed = tuple(line for line in list(lines)[2:] if not line.startswith("@@"))
    which = "this change" if len(edits) == 1 else "these changes"
    what = "gradient" if judgement.claim.kind.name in ("gradient", "vjp", "step") else "derivative"
    is_now = "correct" if judgement.report.verdict == "correct" else "correct, but for a numerical guard or tolerance,"
    outcome = f"With {which}, the {what} is {is_now} at {len(judgement.examination.findings)} points."
    if any(edit.failures for edit in edits):
        outcome += " With other sizes or settings it was not, so look it over."
    return Fix(slips[0].place, diff, source, changed, outcome)
