"""Name the mistake. A cause is named only if correcting it makes the gradient pass at every point."""

from collections.abc import Sequence
from dataclasses import replace

from gradparity.checking.diagnosis import paths, simple
from gradparity.checking.diagnosis.evidence import Evidence
from gradparity.checking.diagnosis.simple import integers
from gradparity.checking.examination import Examination
from gradparity.checking.report import Cause
from gradparity.shared.text import listed

__all__ = ["diagnose", "integers"]

# From the plainest explanation to the vaguest
EXPLANATIONS = (
    simple.shape,
    simple.subgradient,
    simple.not_finite,
    simple.factor,
    simple.of_the_output,
    simple.transposed,
    simple.swapped,
    simple.truncated,
    paths.broadcast,
    paths.repeated_index,
    paths.terms,
    simple.entries,
)


def diagnose(found: Examination, unguarded: Sequence[Examination]) -> list[Cause]:
    """A cause for each wrong block. A guard blurs the error, so the loss without it is tried too."""
    evidence = [Evidence(examination) for examination in (found, *unguarded)]
    causes: list[Cause] = []
    for block in found.subject.blocks:
        if not all(any(finding.wrong[block.span].any() for finding in each.findings) for each in evidence):
            continue
        explained = (explain(each, block) for each in reversed(evidence) for explain in EXPLANATIONS)
        causes += next((found for found in explained if found), []) or simple.unknown(evidence[0], block)
    if not causes:
        causes = simple.unknown(evidence[0], found.subject.layout.block_at(int(found.failures[0].wrong.argmax())))
    causes.sort(key=lambda cause: cause.kind == "unknown")
    return _worded(causes)


def _worded(causes: list[Cause]) -> list[Cause]:
    """Messages come with GRADIENT for the name, so that one mistake in several blocks reads as one sentence."""
    worded = []
    for cause in causes:
        names = [f"d{other.param}" for other in causes if other.message == cause.message]
        message = (
            cause.message.replace(f"{simple.GRADIENT} is", f"{simple.GRADIENT} are")
            if len(names) > 1
            else cause.message
        )
        worded.append(replace(cause, message=message.replace(simple.GRADIENT, listed(names))))
    return worded
