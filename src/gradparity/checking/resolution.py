"""How small a mistake the check would have caught, and what it could not see at all."""

from dataclasses import dataclass, field

import numpy as np

from gradparity.checking.examination import Examination, roughness
from gradparity.checking.points import OWN
from gradparity.shared.text import listed
from gradparity.shared.types import Array
from gradparity.usercode.layout import Block


@dataclass
class Resolution:
    finest: float
    doubt: str = ""  # why the check could not have failed, if so
    unseen: list[Block] = field(default_factory=list)  # given as zero, which noise left no way to confirm
    notes: list[str] = field(default_factory=list)


def resolve(found: Examination) -> Resolution:
    subject, resolutions = found.subject, found.resolutions()
    seen = resolutions <= found.coarsest
    result = Resolution(float(resolutions[seen].max()) if seen.any() else np.inf)
    if found.failures:
        return result
    if len(found.findings) < 2:
        result.doubt = f"The gradient is finite at no point tried but {OWN}, and one point proves little."
        return result
    if seen.all():
        return result
    # A gradient that is truly zero comes out as 0 or as rounding noise. A real but tiny one is steady.
    near = found.findings[1]
    hidden = ~seen & (np.abs(near.given.flat) > 100 * roughness(subject, near.point) + near.given.slack)
    if not seen.any() and not hidden.any():
        if not any(finding.given.flat.any() for finding in found.findings):
            is_flat = subject.claim.kind.order == 2 and len({finding.point.loss for finding in found.findings}) == 1
            steps = "The loss changes, but only in steps or by noise, so its slope shows nothing. Check a smooth loss."
            result.doubt = "" if is_flat else steps
            return result
        hidden = ~seen
    blind = [subject.label(block) for block in subject.blocks if hidden[block.span].mean() > 0.1]
    if blind and subject.is_narrow:
        coarsest = max(
            _as_a_whole(found, block, resolutions) for block in subject.blocks if subject.label(block) in blind
        )
        if coarsest <= found.coarsest:
            words = f"an error of {coarsest:.1%} in all of one would have shown, and one wrong entry may not"
            result.notes.append(f"In {subject.claim.precision} only whole arrays can be judged: {words}.")
            return result
    if blind:
        result.doubt = (
            f"The loss is too noisy to judge {listed(blind)}: its rounding hides an error of {found.coarsest:.0%}. "
            "Compute it in float64, leave out large constants, or check its terms one at a time."
        )
    if hidden.any():
        result.notes.append(f"{hidden.sum()} of {len(hidden)} entries are too small to tell from rounding.")
    if found.traced is None:  # a trace shows a zero to be one; differences only bound it
        _note_zeros(found, ~seen & ~hidden, result)
    return result


def _as_a_whole(found: Examination, block: Block, resolutions: Array) -> float:
    """The smallest error that would have shown, if all the block's entries had it."""
    probes = [probe for finding in found.findings for probe in finding.probes_in(block.span)]
    return min([resolutions[block.span].min(), *(2 * p.tolerance / abs(p.slope) for p in probes if p.slope)])


def _note_zeros(found: Examination, is_zero: Array, result: Resolution) -> None:
    least = np.min([finding.tolerance for finding in found.findings], axis=0)
    for block in found.subject.blocks:
        zeros = is_zero[block.span]
        if zeros.any():
            some = "" if zeros.all() else f" in {zeros.sum()} of {block.size} entries"
            bound = f"a slope below {least[block.span][zeros].max():.0e} would be lost in the loss's rounding"
            result.notes.append(f"Not confirmed: {found.subject.label(block)} is zero{some}, and {bound}.")
        if zeros.all():
            result.unseen.append(block)
