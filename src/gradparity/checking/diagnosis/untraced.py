"""Explanations that need no trace. Each returns its causes, or nothing if it does not explain the error."""

import numpy as np

from gradparity.checking.diagnosis import factors
from gradparity.checking.diagnosis.evidence import SLACK, Evidence
from gradparity.checking.diagnosis.quoting import worst
from gradparity.checking.finding import Finding
from gradparity.checking.report import Cause
from gradparity.checking.subject import NotAnAdjointError, Subject
from gradparity.shared.autodiff.program import Node
from gradparity.shared.failures import users_error
from gradparity.shared.text import listed, sentence
from gradparity.shared.types import Array
from gradparity.usercode.claim import ELEMENTWISE
from gradparity.usercode.claim import GRADIENT as PLAIN
from gradparity.usercode.layout import Block

GRADIENT = "\0"  # stands for dW, or for "dW and db"


def cause(
    kind: str,
    block: Block,
    message: str,
    factor: float | None = None,
    node: Node | None = None,
    within: Node | None = None,
) -> list[Cause]:
    """`node` is what the message is about. If that is a whole term, the operation at fault may be `within` it."""
    if node is None or node.site is None:
        return [Cause(kind, block.name, factor, message)]
    site = (within and within.site) or node.site
    return [Cause(kind, block.name, factor, message, node.site.place, operation=(site.code, site.offset))]


def _given(evidence: Evidence, block: Block) -> list[Array]:
    return [finding.given.flat[block.span] for finding in evidence.smooth]


def raises(evidence: Evidence, block: Block) -> list[Cause]:
    for finding in evidence.findings:
        error = finding.given.error
        if isinstance(error, NotAnAdjointError):
            return cause("transposed", block, str(error))
        if error is not None:
            return cause("raises", block, str(users_error(f"At {finding.point.name}, the derivative", error)))
    return []


def shape(evidence: Evidence, block: Block) -> list[Cause]:
    subject = evidence.subject
    misshapen = [f.given.misshapen[block.name] for f in evidence.findings if block.name in f.given.misshapen]
    if not misshapen:
        return []
    given = misshapen[0]
    if given is None:
        return cause("missing", block, f"{GRADIENT} is None or a placeholder. If not needed, leave it out of wrt.")
    if subject.is_projected:
        columns = (len(subject.layout.x) if subject.claim.reads[0].columns else block.size,)
        needed = (len(subject.rows.x), *columns) if subject.claim.kind.is_matrix else subject.rows.shape
        return cause("shape", block, f"{GRADIENT} has shape {given.shape}, and should have {needed}.")
    known = [f for f in evidence.smooth if block.name in f.given.misshapen]
    shapes = f"has shape {given.shape}, and {block.name} has {block.shape}."
    if given.shape[::-1] == block.shape and len(known) == len(evidence.smooth):
        if evidence.explained_by(block, [np.ravel(f.given.misshapen[block.name].T) for f in known]):
            return cause("transposed", block, f"{GRADIENT} is transposed: it {shapes}")
    is_one_number = given.size == 1 and block.size > 1
    fault = f"is one number where {block.size} are needed." if is_one_number else shapes
    return cause("shape", block, f"d{block.name} {fault}{_missing_sum(known, block, given)}")


def _missing_sum(known: list[Finding], block: Block, given: Array) -> str:
    """A sentence, if a sum too many or too few is all that is wrong with a gradient of the wrong shape."""
    if not known:
        return ""

    def same(a: Array, b: Array, finding: Finding) -> bool:
        return bool(np.abs(np.ravel(a) - np.ravel(b)).max() <= finding.tolerance[block.span].sum())

    if given.size == 1 and block.size > 1:
        if all(same(f.given.misshapen[block.name], f.truth[block.span].sum(), f) for f in known):
            return " It is the sum of the true ones: a sum is missing its axis."
    for axis in range(given.ndim):
        if given.size == block.size * given.shape[axis] > block.size:
            if all(same(f.given.misshapen[block.name].sum(axis), f.truth[block.span], f) for f in known):
                return f" Summed over axis {axis} it is right: what was broadcast going forward is summed going back."
    return ""


def subgradient(evidence: Evidence, block: Block) -> list[Cause]:
    failures = evidence.failures(block)
    if not all(f.bounds is not None and f.bounds[0][block.span][f.wrong[block.span]].all() for f in failures):
        return []
    finding = failures[0]
    assert finding.bounds is not None
    _, low, high = finding.bounds
    wrong, given = np.flatnonzero(finding.wrong[block.span]) + block.span.start, finding.given.flat
    node = finding.kinks[0] if finding.kinks else None
    kink = f"a kink of {node.quote()}" if node else "a kink"
    weights = evidence.subject.weights
    if evidence.subject.claim.kind is ELEMENTWISE and weights is not None and len(weights) == len(given):
        low, high, given = low / weights, high / weights, given / weights
    elif evidence.subject.is_projected:
        return cause("subgradient", block, f"{GRADIENT} is not a valid one at {kink}.", node=node)
    for i in wrong:
        if not low[i] - 1e-6 * (high[i] - low[i]) <= given[i] <= high[i] + 1e-6 * (high[i] - low[i]):
            valid = f"the valid slopes run from {low[i]:.4g} to {high[i]:.4g}"
            message = f"{block.entry(i)} sits on {kink}, where {valid}; the gradient gives {given[i] + 0:.4g}."
            return cause("subgradient", block, message, node=node)
    tied = listed([block.entry(i) for i in wrong])
    message = f"{tied} sit on {kink}. Each slope alone is valid, but not all at once: tied entries must share."
    return cause("subgradient", block, message, node=node)


def not_finite(evidence: Evidence, block: Block) -> list[Cause]:
    failures = evidence.failures(block)
    if any(np.isfinite(f.given.flat[block.span][f.wrong[block.span]]).any() for f in failures):
        return []
    quoted = worst(evidence.subject, failures[0], block)
    return cause("entries", block, f"{GRADIENT} is not finite where the loss has a slope: {quoted}.")


def _always_zero(evidence: Evidence) -> Array:
    return np.asarray(np.all([np.abs(f.given.flat) <= f.given.slack for f in evidence.findings], axis=0))


def factor(evidence: Evidence, block: Block) -> list[Cause]:
    if evidence.once(_always_zero)[block.span].all():
        return cause("factor", block, f"{GRADIENT} is always zero, and the true one is not.", 0.0)
    if evidence.explained_by(block, [np.zeros(block.size)] * len(evidence.smooth)):
        return cause("path", block, f"The loss does not depend on {block.name}, so {GRADIENT} should be zero.")
    # given = c * true is error = (1 - 1 / c) * given, and `given` is known even where the truth is not.
    traced = evidence.examination.traced is not None
    fit = evidence.fit(block, [f.truth[block.span] for f in evidence.smooth] if traced else _given(evidence, block))
    if fit is None:
        return _update_step(evidence, block)
    c = factors.tidy(float(1 + fit[0] if traced else 1 / (1 - fit[0])))
    why, node = factors.reason(evidence, block, c)
    true = "the true one" if evidence.subject.is_projected else "the true gradient"
    message = f"{GRADIENT} is {factors.number(c)} x {true}"
    if why:
        message += f", and {why}" if ":" in why and not why.startswith("the ") else f": {why}"
    return cause("factor", block, f"{message}.", c, node)


def _update_step(evidence: Evidence, block: Block) -> list[Cause]:
    if evidence.subject.claim.kind is not PLAIN:
        return []
    fit = evidence.fit(block, _given(evidence, block), [f.point.x[block.span] for f in evidence.smooth])
    if fit is None or abs(fit[0] + fit[1] - 1) > 1e-6 * abs(fit[1]) or abs(fit[1]) < 1e-9 or fit[1] > 0:
        return []
    advice = f"To check the step, pass lr={-1 / fit[1]:.4g}."
    return cause("unknown", block, f"{GRADIENT} is not a gradient but the parameters after a step. {advice}")


def of_the_output(evidence: Evidence, block: Block) -> list[Cause]:
    """An activation's derivative written as out * (1 - out) is right only when it is handed the output."""
    subject = evidence.subject
    if len(subject.blocks) > 1 or subject.rows.shape != block.shape or subject.claim.kind is not ELEMENTWISE:
        return []
    gradients = (subject.gradient(subject.output(f.point.x)).flat[block.span] for f in evidence.smooth)
    if not evidence.explained_by(block, gradients):
        return []
    message = f"d{block.name} is written in terms of the function's output. It is right only if given that."
    return cause("path", block, message)


def transposed(evidence: Evidence, block: Block) -> list[Cause]:
    if len(block.shape) != 2 or evidence.subject.is_projected:
        return []
    flipped = (values.reshape(block.shape[::-1]).T.ravel() for values in _given(evidence, block))
    if not evidence.explained_by(block, flipped):
        return []
    is_square = block.shape[0] == block.shape[1]
    why = f"; {block.name} is square, so nothing raised" if is_square else ", and was then reshaped"
    return cause("transposed", block, f"{GRADIENT} is the transpose of the true gradient{why}.")


def swapped(evidence: Evidence, block: Block) -> list[Cause]:
    starts, sizes = evidence.once(_extents)
    numbers = np.flatnonzero((sizes == block.size) & (starts != block.span.start))
    # One measured entry rules out nearly all of the other blocks at once.
    for finding in evidence.smooth[:2]:
        for position in np.flatnonzero(~np.isnan(finding.truth[block.span]))[:1]:
            entry = block.span.start + position
            gaps = np.abs(finding.given.flat[starts[numbers] + position] - finding.truth[entry])
            numbers = numbers[gaps <= SLACK * finding.tolerance[entry]]
    for other in (evidence.subject.blocks[number] for number in numbers):
        if evidence.explained_by(block, _given(evidence, other)):
            first, second = sorted([block.name, other.name])
            return cause("entries", block, f"The gradients of {first} and {second} come in each other's place.")
    return []


def _extents(evidence: Evidence) -> tuple[Array, Array]:
    blocks = evidence.subject.blocks
    return np.array([block.span.start for block in blocks]), np.array([block.size for block in blocks])


def truncated(evidence: Evidence, block: Block) -> list[Cause]:
    has_a_slope = False
    for finding in evidence.smooth:
        given, truth = finding.given.flat[block.span], finding.truth[block.span]
        known = np.isfinite(truth)
        if (given[known] != np.trunc(truth[known])).any():
            return []
        has_a_slope |= bool(given[known].any())
    if not has_a_slope:
        return []
    return cause("dtype", block, f"{GRADIENT} is cut to whole numbers: it is written into an integer array.")


def integers(subject: Subject, block: Block, given: Array, with_floats: Array) -> Cause:
    how = "is wrong for an integer type"
    if (given[block.span] == np.trunc(with_floats[block.span])).all():
        how = "is cut to whole numbers: zeros_like and copy keep the integer type"
    message = sentence(f"{subject.label(block)} {how}, and {block.name} is {block.dtype}. With floats it is right.")
    return Cause("dtype", block.name, None, message)


def entries(evidence: Evidence, block: Block) -> list[Cause]:
    """The same few entries are wrong at every point, and all the others are right."""
    failures = evidence.failures(block)
    if evidence.examination.traced is None:  # only some points were searched for their wrong entries
        failures = [f for f in failures if not np.isnan(f.truth[block.span][f.wrong[block.span]]).any()]
    wrong = np.any([f.wrong[block.span] for f in failures], axis=0)
    if not failures or wrong.mean() > 0.5 or evidence.subject.claim.kind.has_rows:  # rows are not the parameter's
        return []
    span = block.span
    smooth = [f for f in failures if f.bounds is None]
    if not all(f.accepts(np.where(f.wrong[span], f.truth[span], f.given.flat[span]), span, SLACK) for f in smooth):
        return []
    fit = evidence.fit(block, [np.where(wrong, f.truth[span], 0) for f in evidence.smooth])
    c = None if fit is None else factors.tidy(float(1 + fit[0]))
    verb = "is" if wrong.sum() == 1 else "are"
    message = f"Only {wrong.sum()} of the {block.size} entries of d{block.name} {verb} wrong"
    if c is not None:
        why = factors.reason(evidence, block, c)[0] if c else "never filled in"
        message += f", by a factor of {factors.number(c)}"
        if why:
            message += f" ({why})"
    return cause("entries", block, f"{message}: {worst(evidence.subject, failures[0], block)}.", c)


def unknown(evidence: Evidence, block: Block) -> list[Cause]:
    message = f"{evidence.subject.label(block)} is wrong, and no single cause explains it."
    for finding in evidence.failures(block):
        quoted = worst(evidence.subject, finding, block)
        if quoted:
            where = "" if finding is evidence.first_failure else f" at {finding.point.name}"
            detail = f"The worst entries{where}: {quoted}."
            return [Cause("unknown", block.name, None, f"{message} {detail}", detail=detail)]
    return cause("unknown", block, f"{message} The error is too small in each entry to place.")
