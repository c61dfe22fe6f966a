"""Which line to name, where the numbers allow several. `own` is the walk through that function."""

import numpy as np

from gradparity.comparing.ports.counterparts import size_of
from gradparity.comparing.ports.walks import SUMS, Walk, applies_a_constant, moves_into, only_moves
from gradparity.usercode.hosting.expressions import Written
from gradparity.usercode.hosting.recording import Step, ancestors


def of_what_is_missing(own: Walk, theirs: Walk, reader: Step, operand: Step, extra: Step) -> Written:
    """The other function does `extra` between the operand and its reader. One of those two lines should have it."""
    source = maker(operand)
    if source.depth != reader.depth:  # a helper serves other calls too, so the caller's line is the likelier
        return min(reader, source, key=lambda step: step.depth).written
    others = [step for step in own.recording.steps if operand in step.parents and not only_moves(step)]
    if any(map(own.is_matched, others)):  # another step needs the operand as it is
        return reader.written
    # A port tends to break its lines where the original does.
    statement, twins = extra.written.statement, [twin for twin in own.other.of(operand.value) if twin.parents]
    is_made_there = any(twin.written.statement == statement for twin in twins)
    if extra.parents:
        is_read_there = any(step.written.statement == statement for step in theirs.readers(extra))
    else:  # it is inside a library's call, which also reads it
        is_read_there = bool(twins)
    if is_read_there and not is_made_there and operand.written.operation != "=":
        return reader.written
    if operand.written.statement == reader.written.statement or operand.written in own.looped:
        return source.written
    return operand.written


def of_a_factor(own: Walk, theirs: Walk, reader: Step, way: list[Step], counterpart: Step, c: float) -> Written:
    """The last step on the way whose constant the other function lacks. Or else where a constant is missing."""
    known = [_constant(step) for step in theirs.recording.steps if applies_a_constant(step)]
    for step in way:
        is_odd = applies_a_constant(step) and not np.isclose(known, _constant(step), rtol=1e-6, atol=0).any()
        if is_odd or step.written.operation == "=":
            return step.written
    if own.is_matched(way[0]):
        return of_what_is_missing(own, theirs, reader, way[0], counterpart)
    for operand in (each for each in moves_into(way[-1]) if not each.is_given):
        scaled = [step for factor, step in own.multiples(operand) if np.isclose(abs(factor), c) and step.parents]
        if scaled and applies_a_constant(scaled[0]):
            return of_what_is_missing(own, theirs, way[-1], operand, scaled[0])
    return cut_short(own, way[-1]).written


def way_to(operand: Step, scaled: list[Step]) -> list[Step]:
    """Back from the operand, through the steps that are only off by a factor."""
    way = [operand]
    while earlier := [parent for parent in way[-1].parents if not ancestors([parent]).isdisjoint(scaled)]:
        way.append(earlier[0])
    return way


def cut_short(own: Walk, step: Step) -> Step:
    """Its operand, if that is a sum which the other has only inside a mean. Or else the step itself."""
    for operand in moves_into(step):
        if operand.written.operation in SUMS and own.is_only_inside_a_call(operand):
            return operand
    return maker(step)


def with_its_divisor(own: Walk, step: Step) -> Step:
    """A sum that is then divided is a mean, and only the whole can be held against the other's."""
    end = step
    while step.written.operation in {*SUMS, "Add", "Sub"} and end.value.size == 1 and len(own.readers(end)) == 1:
        (reader,) = own.readers(end)
        if applies_a_constant(reader):
            return reader
        if reader.written not in own.looped:  # a loop may go on adding to it
            break
        end = reader
    return step


def maker(step: Step) -> Step:
    """The step that worked these numbers out, or a bare assignment since."""
    while only_moves(step) and step.written.operation != "=" and len(step.parents) == 1:
        if step.parents[0].is_given:
            break
        step = step.parents[0]
    return step


def _constant(step: Step) -> float:
    (operand,) = (parent for parent in step.parents if parent.varies)
    return size_of(step.value) / (size_of(operand.value) or np.nan)
