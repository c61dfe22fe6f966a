"""Where two functions' values first part.

That is the first suspect, unless the fault lies in one of its operands. To tell, the operand is given the value
that the other function has there, and the rest runs.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradparity.comparing.ports import placing
from gradparity.comparing.ports.counterparts import are_close, holds, joined, ordered, size_of
from gradparity.comparing.ports.textbook import inner_values
from gradparity.comparing.ports.walks import Walk, is_rounding, moves_into, only_moves
from gradparity.shared.types import Array
from gradparity.usercode.hosting.expressions import Written
from gradparity.usercode.hosting.recording import Recording, Step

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
        suspects, outputs = self.own.suspects, self.own.recording.outputs
        if not suspects:  # all that it has, the other has too, so it stops short
            if not outputs or not self.theirs.suspects:
                return None
            return Parting(outputs[-1].written, outputs[-1], self.theirs.suspects[0].written)
        scaled = list(itertools.takewhile(self._is_scaled, suspects))
        if len(scaled) == len(suspects):
            return Parting(placing.cut_short(self.own, scaled[0]).written, scaled[0])
        first = suspects[len(scaled)]
        tests = (
            self._unread,
            partial(self._off_by_a_factor, scaled),
            self._misplaced,
            self._wrong_constant,
            self._lacking,
        )
        for test in tests:
            found = test(first)
            if found is not None:
                return found
        return Parting(placing.with_its_divisor(self.own, first).written, first)

    def _is_scaled(self, step: Step) -> bool:
        """The other may apply the same factor sooner or later. No one makes a variance's divisor good later."""
        return not SPREADS.search(step.written.operation) and bool(self.own.multiples(step))

    def _mends(self, first: Step, operand: Step, value: Array) -> bool:
        """With this value in the operand's place, does the first suspect, or a step soon after, have a counterpart?"""
        with suppress(Exception):
            steps = self.again({operand.index: value}).steps
            after = [step for step in self.own.worked_out if step.index >= first.index][:NEXT]
            new = [steps[step.index] for step in after]
            if any(a.written is not b.written for a, b in zip(after, new, strict=True)):  # the run took another course
                return False
            if are_close(ordered(new[0].value), ordered(value), 0):  # it now does nothing, as relu after relu
                return False
            found = [step for step in new if _is_telling(step) and self.own.is_matched(step)]
            # One value inside a library's call may be met by chance.
            return len(found) > 1 or any(not self.own.is_only_inside_a_call(step) for step in found)
        return False

    def _unread(self, first: Step) -> Parting | None:
        """One of the other's first suspects adds an argument, such as a bias, that this function never reads."""
        given = [step.value for step in self.own.recording.steps if step.is_given]
        biases = [(step, each) for step in self.theirs.suspects[:2] for each in moves_into(step) if each.is_given]
        unread = [(step, b.value) for step, b in biases if not any(np.array_equal(b.value, each) for each in given)]
        extra, bias = next((pair for pair in unread if pair[1].ndim == 1), (first, None))
        if bias is None or any(step.is_given and step.value.shape == bias.shape for step in first.parents):
            return None  # or else the first suspect itself reads another in its place
        read = list(extra.parents)
        read += [each for parent in extra.parents if parent in self.theirs.suspects for each in parent.parents]
        before = [step.value for step in read if not step.is_given] + list(inner_values(extra))
        made = [step for step in moves_into(first) if not step.is_given and _is_among(step.value, before)]
        if not made:
            return None
        last = max(made, key=lambda step: step.index)
        return Parting(placing.maker(last).written, first, lacks=extra.written)

    def _off_by_a_factor(self, scaled: list[Step], first: Step) -> Parting | None:
        # In a product either operand could make a factor good, so those that have no counterpart come first.
        for operand in sorted((each for each in moves_into(first) if not each.is_given), key=self.own.is_matched):
            found = {
                round(abs(c), 9): (abs(c), step) for c, step in self.own.multiples(operand) if abs(abs(c) - 1) > 1e-5
            }
            for c, counterpart in list(found.values())[:MOST_TRIED]:
                if self._mends(first, operand, operand.value / c):
                    way = placing.way_to(operand, scaled)
                    return Parting(
                        placing.of_a_factor(self.own, self.theirs, first, way, counterpart, c), first, factor=c
                    )
        return None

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
                alike = [value for value in alike if not are_close(value, operand.value, tolerance)]
            else:
                twins = [step.value for step in self.own.other.of(operand.value)]
                alike = [value for value in twins if value.shape == shape]
            if not any(are_close(value, operand.value, tolerance) for value in alike):
                if any(self._mends(first, operand, value) for value in alike[:MOST_TRIED]):
                    return Parting(operand.written, first, is_misplaced=True)
        return None

    def _wrong_constant(self, first: Step) -> Parting | None:
        """A mask or a table from another line, where its mirror image or one of the other's mends the rest."""
        fixed = [parent for parent in first.parents if not parent.varies]
        fixed += [parent for step in fixed for parent in step.parents if not parent.varies]
        theirs = [step.value for step in self.theirs.recording.steps if not step.varies]
        for constant in (step for step in fixed if not step.is_given and step.value.size > 1):
            value = constant.value
            if constant.written.statement != first.written.statement:
                others = [each.reshape(value.shape) for each in theirs if each.size == value.size][-MOST_TRIED:]
                if value.ndim > 1 and value.shape[-1] == value.shape[-2]:
                    others += [value.swapaxes(-1, -2), np.broadcast_to(np.tri(value.shape[-1]), value.shape)]
                others += [1 - each for each in others if set(np.unique(each)) == {0, 1}]
                if any(self._mends(first, constant, each) for each in others if not np.allclose(each, value)):
                    return Parting(constant.written, first)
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
                    written = placing.of_what_is_missing(self.own, self.theirs, first, operand, extra)
                    return Parting(written, first, lacks=extra.written)
        return None


def _is_telling(step: Step) -> bool:
    """Zeros and ones, or mere rounding, would be found in any function."""
    return (step.value.size == 1 or len(np.unique(step.value)) > 2) and not is_rounding(step)


def _is_among(value: Array, arrays: list[Array]) -> bool:
    """Either may be a piece of the other, so one shared number is all that is asked."""
    pairs = [pair for each in arrays for pair in [(each, value), (value, each)]]
    return any(np.isclose(a, b.max(), rtol=1e-7, atol=0).any() for a, b in pairs)


def _layouts(value: Array, operand: Step, twins: list[Step]) -> Iterator[Array]:
    """The other's `value`, in ways that could be the operand's layout. Its twin over there shows the way."""
    for twin in [twin for twin in twins if twin.value.shape == value.shape][-1:]:
        laid_out = np.empty(value.size)
        laid_out[np.argsort(operand.value, None, "stable")] = value.ravel()[np.argsort(twin.value, None, "stable")]
        yield laid_out.reshape(operand.value.shape)
    orders = itertools.permutations(range(value.ndim)) if value.ndim <= 5 else ()
    turned = (value.transpose(order) for order in orders)
    yield from itertools.islice((each for each in turned if each.shape == operand.value.shape), MOST_LAYOUTS)
