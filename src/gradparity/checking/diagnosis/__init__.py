"""Name the mistake. A cause is named only if correcting it makes the gradient pass at every point."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from gradparity.checking.diagnosis import matrices, paths, untraced
from gradparity.checking.diagnosis.evidence import Evidence
from gradparity.checking.examination import Examination
from gradparity.checking.report import Cause
from gradparity.checking.subject import Subject
from gradparity.shared.text import listed, sentence
from gradparity.usercode import progress
from gradparity.usercode.layout import Block

Explanation = Callable[[Evidence, Block], list[Cause]]

# From the plainest explanation to the vaguest
EXPLANATIONS: tuple[Explanation, ...] = (
    untraced.raises,
    untraced.shape,
    untraced.subgradient,
    untraced.not_finite,
    untraced.factor,
    untraced.of_the_output,
    untraced.transposed,
    untraced.swapped,
    untraced.truncated,
    paths.broadcast,
    paths.repeated_index,
    paths.terms,
    untraced.entries,
)
OF_MATRICES: tuple[Explanation, ...] = (
    untraced.raises,
    matrices.transposed,
    untraced.shape,
    untraced.subgradient,
    untraced.not_finite,
    untraced.factor,
    untraced.swapped,
    matrices.unsymmetric,
    paths.terms,
)


def diagnose(found: Examination, unguarded: Sequence[Examination]) -> list[Cause]:
    """A cause for each wrong block. A guard blurs the error, so the loss without it is tried too."""
    subject, kind = found.subject, found.subject.claim.kind
    explanations = OF_MATRICES if kind.has_rows else EXPLANATIONS
    evidence = [Evidence(examination) for examination in (found, *unguarded)]
    causes: list[Cause] = []
    for block in subject.blocks:
        if all(each.failures(block) for each in evidence):
            progress.doing(f"{subject.label(block)} is wrong; looking for the cause")
            attempts = [(explain, each) for each in reversed(evidence) for explain in explanations]
            causes += _first([*attempts, (untraced.unknown, evidence[0])], block)
    if not causes:
        causes = _first([(untraced.unknown, evidence[0])], subject.block_at(int(found.failures[0].wrong.argmax())))
    causes.sort(key=lambda cause: cause.kind == "unknown")
    return _worded(subject, causes)


def _first(attempts: list[tuple[Explanation, Evidence]], block: Block) -> list[Cause]:
    for explain, evidence in attempts:
        try:
            causes = explain(evidence, block)
        except Exception:  # the verdict stands without a cause
            continue
        if causes:
            return causes
    return untraced.cause("unknown", block, f"{untraced.GRADIENT} is wrong.")


def _worded(subject: Subject, causes: list[Cause]) -> list[Cause]:
    """Messages come with GRADIENT for the name, so that one mistake in several blocks reads as one sentence."""
    labels, worded = {block.name: subject.label(block) for block in subject.blocks}, []
    sharing = defaultdict(list)
    for cause in causes:
        sharing[cause.message].append(labels[str(cause.param)])
    for cause in causes:
        names, message = sharing[cause.message], cause.message
        if len(names) > 1:
            message = message.replace(f"{untraced.GRADIENT} is", f"{untraced.GRADIENT} are")
        worded.append(replace(cause, message=sentence(message.replace(untraced.GRADIENT, listed(names)))))
    return worded
