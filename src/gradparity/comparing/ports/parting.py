"""Where two functions' values first part.

That is the first suspect, unless the fault lies in one of its operands. To tell, the operand is given the value
that the other function has there, and the rest runs.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gradparity.comparing.ports.counterparts import are_close, holds, joined, ordered, size_of
from gradparity.comparing.ports.textbook import inner_values
from gradparity.comparing.ports.walks import SUMS, Walk, applies_a_constant, is_rounding, moves_into, only_moves
from gradparity.shared.types import Array
from gradparity.usercode.hosting.expressions import Written
from gradparity.usercode.hosting.recording import Recording, Step, ancestors

MOST_TRIED, MOST_LAYOUTS, NEXT = 4, 6, 8  # values put in an operand's place; their layouts; the steps looked at after
SPREADS = re.compile("var|std|moments")


@dataclass(frozen=True)
class Parting:
    written: Written
    step: Step  # the first that has no counterpart
    lacks: Written | None = None  # what the other function does there, and this one does not
    is_misplaced: bool = False  # `written` has the right numbers in the wrong places, or picks the wrong ones
    factor: float | None = None  # by which it is off there


@dataclass
class Inquiry:
    """Into one function. `again` records it anew, with some steps' values swapped."""

    own: Walk
    theirs: Walk
    again: Callable[[Mapping[int, Array]], Recording]

    def parting(self) -> Parting | None:
        own, theirs = self.own, self.theirs
        if not own.suspects:  # all that it has, the other has too, so it stops short
            if not own.own.outputs or not theirs.suspects:
                return None
            return Parting(own.own.outputs[-1].written, own.own.outputs[-1], theirs.suspects[0].written)
        scaled = list(itertools.takewhile(self._is_scaled, own.suspects))
        if len(scaled) == len(own.suspects):
            return Parting(self._cut_short(scaled[0]).written, scaled[0])
        first = own.suspects[len(scaled)]
        found = self._unread(first) or self._off_by_a_factor(first, scaled) or self._misplaced(first)
        return found or self._lacking(first) or Parting(self._with_its_divisor(first).written, first)

    def _is_scaled(self, step: Step) -> bool:
        """The other may apply the same factor sooner or later. No one makes a variance's divisor good later."""
        return not SPREADS.search(step.written.operation) and bool(self._multiples(step))

    def _multiples(self, step: Step) -> list[tuple[float, Step]]:
        turns = [each for each in self.own.own.steps if each.written is step.written]
        return list(self.own.other.multiples(step.value)) or list(self.own.other.multiples(joined(turns)))

    def _mends(self, first: Step, operand: Step, value: Array) -> bool:
        """With this value in the operand's place, does the first suspect, or a step soon after, have a counterpart?"""
        with suppress(Exception):
            steps = self.again({operand.index: value}).steps
            after = [step for step in self.own.worked_out if step.index >= first.index][:NEXT]
            new = [steps[step.index] for step in after]
            if are_close(ordered(new[0].value), ordered(value), 0):  # it now does nothing, as relu after relu
                return False
            found = [step for step in new if _is_telling(step) and self.own.is_matched(step)]
            # One value inside a library's call may be met by chance.
            return len(found) > 1 or any(not self._is_only_inside_a_call(step) for step in found)
        return False

    def _unread(self, first: Step) -> Parting | None:
        """The other's first suspect adds an argument, such as a bias, that this function never reads."""
        if not self.theirs.suspects:
            return None
        extra, given = self.theirs.suspects[0], [step.value for step in self.own.own.steps if step.is_given]
        biases = [step.value for step in moves_into(extra) if step.is_given and step.value.ndim == 1]
        unread = [bias for bias in biases if not any(np.array_equal(bias, value) for value in given)]
        if not unread or any(step.is_given and step.value.shape == unread[0].shape for step in first.parents):
            return None  # or else the first suspect itself reads another in its place
        before = [step.value for step in extra.parents if not step.is_given] + list(inner_values(extra))
        made = [step for step in moves_into(first) if not step.is_given and _is_among(step.value, before)]
        return Parting(_maker(made[0]).written, first, lacks=extra.written) if made else None

    def _off_by_a_factor(self, first: Step, scaled: list[Step]) -> Parting | None:
        """Then the step to name is the last on the way that applies a constant, or that could have."""
        # In a product either operand could make a factor good, so those that have no counterpart come first.
        for operand in sorted((each for each in moves_into(first) if not each.is_given), key=self.own.is_matched):
            found = {round(c, 9): (c, step) for c, step in self._multiples(operand) if abs(abs(c) - 1) > 1e-5}
            for c, counterpart in list(found.values())[:MOST_TRIED]:
                if self._mends(first, operand, operand.value / c):
                    return Parting(self._scaling(first, _way_to(operand, scaled), counterpart, c), first, factor=c)
        return None

    def _scaling(self, first: Step, way: list[Step], counterpart: Step, c: float) -> Written:
        """The last step on the way whose constant the other function lacks. Or else where a constant is missing."""
        theirs = [_constant(step) for step in self.theirs.own.steps if applies_a_constant(step)]
        for step in way:
            is_odd = applies_a_constant(step) and not np.isclose(theirs, _constant(step), rtol=1e-6, atol=0).any()
            if is_odd or step.written.operation == "=":
                return step.written
        if self.own.is_matched(way[0]):
            return self._where_it_belongs(first, way[0], counterpart)
        for operand in (each for each in moves_into(way[-1]) if not each.is_given):
            scaled = [step for factor, step in self._multiples(operand) if np.isclose(factor, c) and step.parents]
            if scaled and applies_a_constant(scaled[0]):
                return self._where_it_belongs(way[-1], operand, scaled[0])
        return self._cut_short(way[-1]).written

    def _cut_short(self, step: Step) -> Step:
        """Its operand, if that is a sum which the other has only inside a mean. Or else the step itself."""
        for operand in (each for each in moves_into(step) if each.written.operation in SUMS):
            if self._is_only_inside_a_call(operand):
                return operand
        return _maker(step)

    def _is_only_inside_a_call(self, step: Step) -> bool:
        twins = self.own.other.of(step.value)
        return bool(twins) and not any(twin.parents or twin.is_given for twin in twins)

    def _misplaced(self, first: Step) -> Parting | None:
        """A reshape that should have been a transpose, or the wrong slice: the other has the array as it should be."""
        wanted = [moved.value for step in self.theirs.suspects[:2] for moved in moves_into(step)]
        tolerance = self.own.other.tolerance
        for operand in (each for each in moves_into(first) if not each.is_given):
            shape = operand.value.shape
            if only_moves(operand):
                sources = ordered(joined([operand, *moves_into(operand)]))
                picks = [value for value in wanted if holds(sources, ordered(value), tolerance * size_of(value))]
                alike = [value.reshape(shape) for value in picks if value.size == operand.value.size]
            else:
                twins = [step.value for step in self.own.other.of(operand.value)]
                alike = [value for value in twins if value.shape == shape]
            if not any(are_close(value, operand.value, tolerance) for value in alike):
                if any(self._mends(first, operand, value) for value in alike[:MOST_TRIED]):
                    return Parting(operand.written, first, is_misplaced=True)
        return None

    def _lacking(self, first: Step) -> Parting | None:
        """The other may do one more thing to an operand. Then its result, in the operand's place, mends the rest."""
        suspects = self.theirs.suspects
        for extra in [step for step in suspects if not set(moves_into(step)) & set(suspects)][:MOST_TRIED]:
            if extra.value.size == first.value.size and are_close(ordered(extra.value), ordered(first.value), 1e-2):
                return None  # these two are the same step, but for a small constant
            for operand in (each for each in first.parents if each.varies and each.value.size == extra.value.size):
                twins = self.own.other.of(operand.value)
                layouts = () if operand.is_given else _layouts(extra.value, operand, twins)
                if any(self._mends(first, operand, value) for value in layouts):
                    return Parting(self._where_it_belongs(first, operand, extra), first, lacks=extra.written)
        return None

    def _where_it_belongs(self, first: Step, operand: Step, extra: Step) -> Written:
        """Between the operand and its reader. The other's source tells which of the two statements should have it."""
        maker = _maker(operand)
        if maker.depth != first.depth:  # a helper serves other calls too, so the caller's line is the likelier
            return min(first, maker, key=lambda step: step.depth).written
        readers = [step for step in self.own.own.steps if operand in step.parents and not only_moves(step)]
        if any(map(self.own.is_matched, readers)):  # another step needs it as it is
            return first.written
        statement, twins = extra.written.statement, self.own.other.of(operand.value)
        is_made_there = any(twin.written.statement == statement for twin in twins if twin.parents)
        if not extra.parents:  # it is inside a library's call, which also reads it
            is_read_there = any(twin.parents for twin in twins)
        else:
            is_read_there = any(step.written.statement == statement for step in self.theirs.readers(extra))
        is_a_gap = operand.written.operation == "="
        if is_read_there and not is_made_there and not is_a_gap:
            return first.written
        has_its_own_line = (
            operand.written.statement != first.written.statement and operand.written not in self.own.looped
        )
        return operand.written if has_its_own_line else maker.written

    def _with_its_divisor(self, step: Step) -> Step:
        """A sum that is then divided is a mean, and only the whole can be held against the other's."""
        end, is_a_sum = step, step.written.operation in {*SUMS, "Add", "Sub"}
        while is_a_sum and end.value.size == 1 and (readers := self.own.readers(end)) and len(readers) == 1:
            if applies_a_constant(readers[0]):
                return readers[0]
            if readers[0].written is not end.written and readers[0].written not in self.own.looped:
                break
            end = readers[0]
        return step


def _is_telling(step: Step) -> bool:
    """Zeros and ones, or mere rounding, would be found in any function."""
    return (step.value.size == 1 or len(np.unique(step.value)) > 2) and not is_rounding(step)


def _constant(step: Step) -> float:
    (operand,) = (parent for parent in step.parents if parent.varies)
    return size_of(step.value) / (size_of(operand.value) or np.nan)


def _way_to(operand: Step, scaled: list[Step]) -> list[Step]:
    """Back from the operand, through the steps that are only off by a factor."""
    way = [operand]
    while earlier := [parent for parent in way[-1].parents if not ancestors([parent]).isdisjoint(scaled)]:
        way.append(earlier[0])
    return way


def _maker(step: Step) -> Step:
    """The step that worked these numbers out, or a bare assignment since."""
    while (
        only_moves(step) and step.written.operation != "=" and len(step.parents) == 1 and not step.parents[0].is_given
    ):
        step = step.parents[0]
    return step


def _is_among(value: Array, arrays: list[Array]) -> bool:
    """Either may be a piece of the other, so one shared number is all that is asked."""
    return any(
        np.isclose(a, b.max(), rtol=1e-7, atol=0).any() for each in arrays for a, b in [(each, value), (value, each)]
    )


def _layouts(value: Array, operand: Step, twins: list[Step]) -> Iterator[Array]:
    """The other's `value`, in ways that could be the operand's layout. Its twin over there shows the way."""
    for twin in [twin for twin in twins if twin.value.shape == value.shape][-1:]:
        laid_out = np.empty(value.size)
        laid_out[np.argsort(operand.value, None, "stable")] = value.ravel()[np.argsort(twin.value, None, "stable")]
        yield laid_out.reshape(operand.value.shape)
    orders = itertools.permutations(range(value.ndim)) if value.ndim <= 5 else ()
    turned = (value.transpose(order) for order in orders)
    yield from itertools.islice((each for each in turned if each.shape == operand.value.shape), MOST_LAYOUTS)
