"""Where two functions' values first part.

Walk back from a function's result, through the arrays that the other function has no counterpart of. An array
that does have one ends the walk, however differently the two got there. The first step met is where they part.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from gradparity.comparing.ports.counterparts import Counterparts, are_close, in_loops
from gradparity.shared.types import Array
from gradparity.usercode.hosting.expressions import Written
from gradparity.usercode.hosting.recording import Recording, Step

# These only move numbers about, and each function may do that in its own way.
MOVES = {
    "", "=", "reshape", "view", "view_as", "flatten", "ravel", "unflatten", "transpose", "t", "permute", "swapaxes",
    "moveaxis", "movedim", "rearrange", "contiguous", "squeeze", "unsqueeze", "expand_dims", "expand", "broadcast_to",
    "tile", "repeat", "cat", "concat", "concatenate", "stack", "hstack", "vstack", "split", "chunk", "unbind",
    "unstack", "pad", "unfold", "sliding_window_view", "copy", "clone", "asarray", "array", "astype", "cast", "to",
    "float", "convert_to_tensor", "identity", "list", "tuple",
}  # fmt: skip
MOST_TRIED, MOST_LAYOUTS, NEXT = 4, 6, 6  # the other's values put in an operand's place; their layouts; steps after


@dataclass(frozen=True)
class Parting:
    written: Written
    step: Step  # the first that has no counterpart
    lacks: Written | None = None  # what the other function does there, and this one does not
    is_misplaced: bool = False  # `written` has the right numbers, in the wrong places or from the wrong ones


class Walk:
    """One function's recording against the other's. `again` records it anew, with some steps' values swapped."""

    def __init__(self, own: Recording, other: Counterparts, again: Callable[[Mapping[int, Array]], Recording]) -> None:
        self.own, self.other, self.again = own, other, again
        self.looped = in_loops(own)
        self.is_matched = cache(self._is_matched)

    def _is_matched(self, step: Step) -> bool:
        if step.is_given or not step.varies:
            return True
        return self.is_found(step.value, step.written in self.looped)

    def is_found(self, value: Array, is_in_a_loop: bool) -> bool:
        return bool(self.other.of(value)) or self.other.across_a_loop(value, is_in_a_loop)

    @cached_property
    def parted(self) -> list[Step]:
        """In the order in which they ran."""
        found = {step for step in self.own.outputs if not self.is_matched(step)}
        waiting = list(found)
        while waiting:
            new = {step for step in waiting.pop().parents if step not in found and not self.is_matched(step)}
            found |= new
            waiting += new
        return sorted(found, key=lambda step: step.index)

    @cached_property
    def worked_out(self) -> list[Step]:
        return [step for step in self.parted if step.written.operation not in MOVES] or self.parted

    def parting(self, theirs: "Walk") -> Parting | None:
        if not self.worked_out:
            # All that it has, the other has too. So it stops short, or returns something else.
            last = self.own.outputs[-1] if self.own.outputs else None
            lacks = theirs.worked_out[0].written if theirs.worked_out else None
            return last and Parting(last.written, last, lacks)
        first = self.worked_out[0]
        return self._misplaced(first, theirs) or self._lacking(first, theirs) or Parting(first.written, first)

    def _mends(self, operand: Step, value: Array) -> bool:
        """With this value in the operand's place, does one of the next steps have a counterpart?"""
        with suppress(Exception):
            steps = self.again({operand.index: value}).steps
            after = [steps[step.index] for step in self.worked_out[:NEXT]]
            new = [step for step in after if not are_close(np.sort(step.value, None), np.sort(value, None), 0)]
            return any(np.ptp(each.value) + (each.value.size == 1) and self._is_matched(each) for each in new)
        return False

    def _misplaced(self, first: Step, theirs: "Walk") -> Parting | None:
        """A reshape that should have been a transpose, or the wrong slice: the other has the array as it should be."""
        wanted = [moved for step in theirs.worked_out[:2] for moved in _moves_into(step)]
        for operand in (each for each in _moves_into(first) if each.written.operation in MOVES and not each.is_given):
            alike = [step.value for step in wanted if step.value.shape == operand.value.shape]
            if not any(are_close(value, operand.value, self.other.tolerance) for value in alike):
                if any(self._mends(operand, value) for value in alike[:MOST_TRIED]):
                    return Parting(operand.written, first, is_misplaced=True)
        return None

    def _lacking(self, first: Step, theirs: "Walk") -> Parting | None:
        """The other may do one more thing to an operand. Then its result, in the operand's place, mends the rest."""
        for extra in theirs.worked_out[:MOST_TRIED]:
            for operand in (each for each in first.parents if each.varies and each.value.size == extra.value.size):
                twins = self.other.of(operand.value)
                if not operand.is_given and any(self._mends(operand, v) for v in _layouts(extra.value, operand, twins)):
                    return Parting(_where_it_belongs(first, operand, extra, theirs), first, lacks=extra.written)
        return None


def _moves_into(step: Step) -> list[Step]:
    """Its operands, and what they were only moved from."""
    found = [parent for parent in step.parents if parent.varies]
    for each in found:  # it grows as we go
        if each.written.operation in MOVES and len(found) < 12:
            found += [parent for parent in each.parents if parent.varies and parent not in found]
    return found


def _layouts(value: Array, operand: Step, twins: list[Step]) -> Iterator[Array]:
    """The other's `value`, in ways that could be the operand's layout. Its twin over there shows the way."""
    for twin in [twin for twin in twins if twin.value.shape == value.shape][-1:]:
        laid_out = np.empty(value.size)
        laid_out[np.argsort(operand.value, None, "stable")] = value.ravel()[np.argsort(twin.value, None, "stable")]
        yield laid_out.reshape(operand.value.shape)
    orders = itertools.permutations(range(min(value.ndim, 5)))
    turned = (value.transpose(order) for order in orders if len(order) == value.ndim)
    yield from itertools.islice((each for each in turned if each.shape == operand.value.shape), MOST_LAYOUTS)


def _where_it_belongs(first: Step, operand: Step, extra: Step, theirs: Walk) -> Written:
    """Between the operand and its reader. The other's source tells which of the two statements should have it."""
    if extra.written.statement in [step.written.statement for step in theirs.parted if extra in step.parents]:
        was_made_there = extra.written.statement in [s.written.statement for s in extra.parents if not s.is_given]
        if not was_made_there:
            return first.written
    while operand.written.operation in MOVES - {"="} and len(operand.parents) == 1 and not operand.parents[0].is_given:
        operand = operand.parents[0]
    return operand.written
