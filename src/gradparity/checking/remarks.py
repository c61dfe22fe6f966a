"""The words of a report: its summary, and the notes on what was and was not checked."""

import numpy as np

from gradparity.checking.diagnosis.paths import crossed_shapes
from gradparity.checking.diagnosis.quoting import abridged
from gradparity.checking.examination import Examination
from gradparity.checking.finding import Finding
from gradparity.checking.points import OWN
from gradparity.checking.report import Report
from gradparity.checking.resolution import Resolution
from gradparity.shared.autodiff import reverse
from gradparity.shared.autodiff.operations import CALL
from gradparity.shared.autodiff.operations.arithmetic import MULTIPLY
from gradparity.shared.autodiff.operations.moving import INDEX, RESHAPE
from gradparity.shared.text import listed, sentence
from gradparity.shared.types import Array
from gradparity.usercode.claim import ELEMENTWISE, GRADIENT, JACOBIAN, STEP, VJP

MAX_EXPECTED = 128  # rows of a Jacobian, at a reverse pass each


def describe(report: Report, found: Examination, shown: Finding, resolution: Resolution, passed_over: bool) -> None:
    subject, claim = found.subject, found.subject.claim
    report.oracles, report.silent, report.expected = found.oracles, found.silent, _expected(found)
    report.summary = report.summary or " ".join(dict.fromkeys(cause.message for cause in report.causes))
    report.notes += claim.notes
    if claim.rate is not None:
        report.notes.append(f"The gradient was read from an update step, as (before - after) / {claim.rate:g}.")
    if claim.kind in (GRADIENT, STEP) and len(subject.outputs.x) > 1:
        report.notes.append(f"The function returns an array of shape {subject.rows.shape}; its sum was differentiated.")
    if claim.replays:
        report.notes.append("The code draws random numbers. Every call was given the same ones.")
    if all(cause.kind != "broadcast" for cause in report.causes):
        report.notes += _broadcasts(found)
    if report.verdict == "wrong":
        _locate(report, found, shown)
    if not report.ok:
        return
    names = [subject.label(block) for block in subject.blocks if block not in resolution.unseen] or ["it"]
    matches = f"{listed(names)} {'matches' if len(names) == 1 else 'match'} at {len(found.findings)} points."
    report.summary = report.summary or sentence(matches)
    report.notes += resolution.notes
    if found.untaken:
        report.notes.append(f"No point was found on the other side of {listed(list(dict.fromkeys(found.untaken)), 3)}.")
    if passed_over:
        report.notes.append("Some points were passed over: the gradient refuses them, overflows or does not finish.")
    if found.findings[0].bounds is not None:
        report.notes.append(f"The loss has a kink at {OWN}. Any valid subgradient passes there.")


def _expected(found: Examination) -> object:
    """What the user's code should give at their point, where that is known without our weights in it."""
    subject, own = found.subject, found.findings[0]
    kind, layout = subject.claim.kind, subject.layout
    if not np.isfinite(own.truth).all() or kind.is_product:
        return None
    if not subject.is_projected:
        return layout.shaped(own.truth)
    rows = _jacobian(found) if kind in (ELEMENTWISE, JACOBIAN) else None
    if kind is not ELEMENTWISE or len(own.truth) != len(subject.outputs.x):
        return rows
    if rows is not None:
        return layout.shaped(np.diag(rows))
    return None if own.wrong.any() else layout.shaped(own.truth / subject.weights)


def _jacobian(found: Examination) -> Array | None:
    """A reverse pass from each output. The trace ends with the outputs times our weights."""
    subject, count = found.subject, len(found.subject.outputs.x)
    is_small = count <= MAX_EXPECTED and count * len(subject.x) <= 10**5
    if found.traced is None or len(subject.outputs.blocks) > 1 or not subject.is_flat or not is_small:
        return None
    if subject.claim.kind is ELEMENTWISE and not found.failures:
        return None
    program, values = found.traced.evaluate(subject.x)
    output = next(node for node in reversed(program.varying) if node.op is MULTIPLY).args[0]
    units = np.eye(count).reshape(count, *np.shape(output.value))
    return np.array([reverse.gradient(program, values, seeds=[(output, unit)]) for unit in units])


def _broadcasts(found: Examination) -> list[str]:
    """A table of every pair is often an accident, even if the gradient is true to it. `x[:, None] - y` is meant."""
    if found.traced is None:
        return []
    for node in found.traced.program.varying:
        shapes = crossed_shapes(node)
        if shapes and (node.value.shape[0],) in shapes:
            column = node.args[shapes.index((node.value.shape[0], 1))]
            is_reshaped_here = column.place == node.place and column.op in (INDEX, RESHAPE, CALL)
            if not is_reshaped_here:
                table = f"combines shapes {shapes[0]} and {shapes[1]} into a table of shape {node.value.shape}"
                return [f"In the loss, {node.quote()} {table}. If that is not meant, reshape one to match the other."]
    return []


def _locate(report: Report, found: Examination, shown: Finding) -> None:
    """Say which parts are right, and where the mistake shows."""
    subject = found.subject
    checked = found.resolutions() <= found.coarsest
    wrong = np.any([finding.wrong for finding in found.findings], axis=0)
    skipped = shown.mask_of(entries for finding in found.findings for entries in finding.skipped)
    unaccused = [block for block in subject.blocks if not wrong[block.span].any()]
    right = [subject.label(b) for b in unaccused if checked[b.span].any() and not skipped[b.span].any()]
    left = [subject.label(b) for b in unaccused if skipped[b.span].any()]
    if left:
        report.notes.append(f"Not checked, as so many arrays are wrong already: {listed(left)}.")
    if right:
        report.summary = sentence(f"{listed(right)} {'is' if len(right) == 1 else 'are'} right. {report.summary}")
    at = subject.placed(shown.point.x)
    report.point = subject.layout.shaped(at)
    if shown.point.name != OWN:
        entries = [f"{block.name} = {abridged(at[block.span])}" for block in subject.layout.blocks[:4]]
        report.notes.append(f"The mistake is hidden at {OWN}. It shows at {shown.point.name}: {', '.join(entries)}.")
    if subject.claim.kind is VJP and "upstream" not in subject.claim.values:
        drawn = np.asarray(subject.weights)
        report.upstream = subject.outputs.shaped(drawn)
        report.notes.append(f"The backward pass was given the random upstream {abridged(drawn)}.")
    if found.traced is not None and not subject.is_projected:
        report.notes.append("`gradparity derive` or gp.derive writes the true gradient out as NumPy source.")
