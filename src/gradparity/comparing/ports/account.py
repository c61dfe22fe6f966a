"""From a point at which two functions differ, to the lines where they part and the reason."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gradparity.backends.frameworks.quirks import QUIRKS, Quirk
from gradparity.checking.diagnosis import factors
from gradparity.checking.hosted import not_finite
from gradparity.comparing.ports import conventions, cuts
from gradparity.comparing.ports.counterparts import Counterparts, are_close, ordered
from gradparity.comparing.ports.gaps import Held, Scales
from gradparity.comparing.ports.parting import Inquiry, Parting
from gradparity.comparing.ports.sides import Side
from gradparity.comparing.ports.walks import Walk
from gradparity.shared.types import Array
from gradparity.usercode.hosting.expressions import Written
from gradparity.usercode.hosting.recording import IN_A_LIBRARY, Recording, Step, TooLongError

LOOSE, TIGHT = 1e-6, 2e-7  # within which two arrays count as the same, in float64


@dataclass
class Account:
    written: Written | None = None  # in the port
    reference_written: Written | None = None
    sentences: list[str] = field(default_factory=list)
    quirks: list[Quirk] = field(default_factory=list)


def account_of(scales: Scales, held: Held) -> Account:
    try:
        if held.mismatch or held.failures("value"):
            return _of_values(scales, held, _tolerance(scales, held))
        return _of_gradients(scales, held)
    except TooLongError:
        return Account(sentences=["The run is too long to record, so no line is named. Try smaller arguments."])
    except Exception as error:  # the verdict stands without it
        return Account(sentences=[f"No line is named, as the code could not be watched ({type(error).__name__})."])


def _written(found: Step | Parting | None) -> Written | None:
    return None if found is None or found.written is IN_A_LIBRARY else found.written


def _tolerance(scales: Scales, held: Held) -> float:
    if scales.is_narrow:
        return 8 * scales.least
    return LOOSE if all(gap.error > 100 * LOOSE for gap in held.failures()[:1]) else TIGHT


def _of_values(scales: Scales, held: Held, tolerance: float) -> Account:
    sides, values = (scales.port, scales.reference), held.sample.values

    def recorded(side: Side, swaps: Mapping[int, Array] | None = None) -> Recording:
        return scales.lineup.cleanly(lambda: side.recorded(values, swaps))

    ours, theirs = (Counterparts(recorded(side), tolerance) for side in sides)
    if not all(gap.is_finite for gap in held.failures()[:1]):
        return _of_a_nan(scales, {sides[0]: ours.recording, sides[1]: theirs.recording}, ours, theirs)
    slopes = _telling_slopes(scales, held)
    own, other = Walk(ours.recording, theirs, slopes), Walk(theirs.recording, ours, slopes)
    here = Inquiry(own, other, partial(recorded, sides[0])).parting()
    there = Inquiry(other, own, partial(recorded, sides[1])).parting()
    found = Account(_written(here), _written(there))
    found.sentences = _first_part("values", scales, found)
    differences = conventions.differences(own.suspects[:2] + other.suspects[:2], ours, theirs)
    for each in differences:
        found.sentences.append(f"There {sides[0].name} {each.ours}, and {sides[1].name} {each.theirs}.")
        found.quirks += [quirk for quirk in QUIRKS if quirk.name == each.topic]
    if not differences and here and there:
        found.sentences += _facts(here, there, sides, ours.tolerance) or _of_two_numbers(held, sides)
    return found


def _telling_slopes(scales: Scales, held: Held) -> list[tuple[Array, bool]]:
    """The parameters whose gradients plainly agree or plainly differ. A gradient of zero tells nothing."""
    gaps = {gap.array: gap for gap in held.gaps if gap.quantity == "gradient"}
    found = []
    for name, slope in zip(scales.lineup.varying, held.pair[0].slopes.arrays if held.pair else (), strict=False):
        gap = gaps[f"d{name}"]
        if np.abs(slope).max() > 1e-10 and (gap.error < 1e-12 or gap.error > 100 * gap.tolerance):
            found.append((np.asarray(held.sample.values[name], float), not gap.fails))
    return found


def _first_part(what: str, scales: Scales, found: Account) -> list[str]:
    pairs = [(scales.port, found.written), (scales.reference, found.reference_written)]
    places = [f"{written.quote()} in {side.name}" for side, written in pairs if written is not None]
    return [f"The {what} first part at {', and '.join(places)}."] if places else []


def _facts(here: Parting, there: Parting, sides: tuple[Side, Side], tolerance: float) -> list[str]:
    """What the numbers show of the two steps, where no known convention does."""
    for parting, side, other in [(here, sides[0], sides[1]), (there, sides[1], sides[0])]:
        if parting.lacks is not None and parting.step.value.size > 1:
            inputs = [step.written for step in parting.step.parents if step.varies and not step.is_given]
            places = list(dict.fromkeys(each.place for each in [*inputs[:1], parting.written, parting.step.written]))
            where = f", between {places[0]} and {places[-1]}" if len(places) > 1 else ""
            return [f"{side.name} has nothing for {other.name}'s {parting.lacks.quote()}{where}."]
    if here.factor is not None:
        return [f"From there on, {sides[0].name}'s array is {factors.number(here.factor)} x {sides[1].name}'s."]
    if here.is_misplaced or there.is_misplaced:
        return ["The two pick or arrange the entries differently there."]
    a, b = here.step.value, there.step.value
    if a.size != b.size or not np.isfinite(a + 0 * b.reshape(a.shape)).all() or not b.any():
        return []
    shift, factor = a.mean() - b.mean(), np.linalg.norm(a) / np.linalg.norm(b)
    for c in (factor, -factor) if a.size > 2 else ():
        if abs(c - 1) > tolerance and are_close(ordered(a), ordered(c * b), tolerance):
            return [f"There {sides[0].name}'s array is {factors.number(float(c))} x {sides[1].name}'s."]
    if a.size > 2 and are_close(ordered(a), ordered(b + shift), tolerance / 100):
        return [
            f"There {sides[0].name}'s array is {sides[1].name}'s {'plus' if shift > 0 else 'minus'} {abs(shift):.3g}."
        ]
    return []


def _of_two_numbers(held: Held, sides: tuple[Side, Side]) -> list[str]:
    """A whole ratio or a round difference is hardly chance: a sum for a mean, or a constant that was left out."""
    for gap in [gap for gap in held.failures("value") if gap.entry == gap.array and gap.got and gap.expected][:1]:
        ratio, shift = gap.got / gap.expected, gap.got - gap.expected
        for c in (ratio, 1 / ratio):
            if abs(c - round(c)) < 1e-7 and round(c) not in (0, 1):
                return [f"The value in {sides[0].name} is {factors.number(ratio)} x that in {sides[1].name}."]
        if abs(shift - float(f"{shift:.2g}")) < 1e-7 * abs(shift):
            return [f"The value in {sides[0].name} is {abs(shift):.2g} too {'high' if shift > 0 else 'low'}."]
    return []


def _of_gradients(scales: Scales, held: Held) -> Account:
    upstreams = scales.upstreams(scales.outputs(scales.reference, held.sample))
    recordings = {}
    for side in (scales.port, scales.reference):
        recordings[side] = scales.lineup.cleanly(partial(side.adjoints, held.sample.values, upstreams))
    ours, theirs = (Counterparts(recording, _tolerance(scales, held)) for recording in recordings.values())
    if not all(gap.is_finite for gap in held.failures()):
        return _of_a_nan(scales, recordings, ours, theirs)
    cut = cuts.cut_in(scales, held, recordings, upstreams)
    if cut is not None:
        found = _in_one(scales, cut.side, cut.step, ours, theirs)
        outcome = "the gradients agree" if cut.is_all else "the gradients are closer, and still differ"
        found.sentences = [
            f"The values agree. In {cut.side.name}, {cut.step.written.quote()} changes the gradient and no value. "
            f"Without it, {outcome}."
        ]
        return found
    slight = max(gap.error for gap in held.gaps if gap.quantity == "value")
    if held.failures()[0].error < 1e3 * slight and not scales.is_narrow:  # the values differ too, within tolerance
        return _of_values(scales, held, slight / 10)
    here = cuts.first_in_the_backward_pass(ours.recording, theirs)
    there = cuts.first_in_the_backward_pass(theirs.recording, ours)
    found = Account(_written(here), _written(there))
    found.sentences = ["The values agree.", *_first_part("backward passes", scales, found)]
    return found


def _of_a_nan(scales: Scales, recordings: dict[Side, Recording], ours: Counterparts, theirs: Counterparts) -> Account:
    for side, recording in recordings.items():
        origin = not_finite.origin_in(recording)
        if origin is not None:
            found = _in_one(scales, side, origin.step, ours, theirs)
            found.sentences = [f"In {side.name}: {origin.sentence}"]
            found.quirks = [origin.quirk] if origin.quirk else []
            return found
    return Account()


def _in_one(scales: Scales, side: Side, step: Step, ours: Counterparts, theirs: Counterparts) -> Account:
    """A step of one side, and the place where the other has its value, or that of the nearest step before it."""
    other = theirs if side is scales.port else ours
    twin, waiting = None, [step]
    with suppress(IndexError):
        while twin is None:
            each = waiting.pop(0)
            twin = next(iter(other.of(each.value)), None)
            waiting += each.parents[:2] if len(waiting) < 50 else []
    there = _written(twin)
    return Account(step.written, there) if side is scales.port else Account(there, step.written)
