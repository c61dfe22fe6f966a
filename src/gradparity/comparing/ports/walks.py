"""Walk back from a function's result, through the arrays that the other function has no counterpart of.

An array that does have one ends the walk, however differently the two got there. Of the steps that are met, some
only take another route to the same place. The rest are the suspects.
"""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from gradparity.comparing.ports.counterparts import Counterparts, in_loops, joined, ordered, size_of
from gradparity.shared.types import Array
from gradparity.usercode.hosting.recording import Recording, Step, ancestors

# These only move numbers about, and each function may do that in its own way.
MOVES = {
    "", "=", "reshape", "view", "view_as", "flatten", "ravel", "unflatten", "transpose", "t", "permute", "swapaxes",
    "moveaxis", "movedim", "rearrange", "contiguous", "squeeze", "unsqueeze", "expand_dims", "expand", "broadcast_to",
    "tile", "repeat", "cat", "concat", "concatenate", "stack", "hstack", "vstack", "split", "chunk", "unbind",
    "unstack", "unfold", "sliding_window_view", "copy", "clone", "asarray", "array", "astype", "cast", "to", "float",
    "convert_to_tensor", "identity", "list", "tuple", "gather", "gather_nd", "take", "take_along_axis", "diagonal",
}  # fmt: skip
SUMS = {"sum", "reduce_sum", "l2_loss"}
SCALINGS = {"Mult", "Div", "multiply", "divide", "mul", "div"}
LINEAR = {*MOVES, *SUMS, "mean", "reduce_mean", "Add", "Sub", "USub", "add", "add_n"} - {"l2_loss"}


def only_moves(step: Step) -> bool:
    """Padding with zeros is a move too, and so is picking entries by a product with zeros and ones."""
    operation, varying = step.written.operation, [parent for parent in step.parents if parent.varies]
    if operation == "pad" and varying:
        return bool(np.count_nonzero(step.value) == np.count_nonzero(varying[0].value))
    if operation in ("Mult", "multiply") and len(step.parents) == 2:
        return any(set(np.unique(parent.value)) == {0, 1} for parent in step.parents)
    return operation in MOVES


def applies_a_constant(step: Step) -> bool:
    return step.written.operation in SCALINGS and sum(parent.varies for parent in step.parents) == 1


def is_rounding(step: Step) -> bool:
    """Nothing else is left, as in the mean of what was centred."""
    operands = max((size_of(ordered(parent.value)) for parent in step.parents), default=0)
    return 0 < size_of(step.value) < 1e-12 * operands


def moves_into(step: Step) -> list[Step]:
    """Its operands, and what they were only moved from."""
    found = [parent for parent in step.parents if parent.varies]
    for each in found:  # it grows as we go
        if (only_moves(each) or each.written.operation == "USub") and len(found) < 12:
            found += [parent for parent in each.parents if parent.varies and parent not in found]
    return found


class Walk:
    def __init__(self, recording: Recording, other: Counterparts, slopes: Sequence[tuple[Array, bool]] = ()) -> None:
        """`slopes` has some parameters' values, each with whether the two gradients by it agree."""
        self.recording, self.other, self.slopes = recording, other, slopes
        self.looped = in_loops(recording)
        self.is_matched = cache(self._is_matched)

    def _is_matched(self, step: Step) -> bool:
        if step.is_given or not step.varies or self.other.of(step.value):
            return True
        if is_rounding(step):
            return True
        # One function may work out in a loop, piece by piece, what the other works out at once.
        return self.other.has_over_turns(step.value) or (
            step.written in self.looped and self.other.has_among(step.value)
        )

    @cached_property
    def parted(self) -> list[Step]:
        """In the order in which they ran."""
        found = {step for step in self.recording.outputs if not self.is_matched(step)}
        waiting = list(found)
        while waiting:
            new = {step for step in waiting.pop().parents if step not in found and not self.is_matched(step)}
            found |= new
            waiting += new
        return sorted(found, key=lambda step: step.index)

    def multiples(self, step: Step) -> list[tuple[float, Step]]:
        """The other's steps of which it is a multiple, alone or with its other turns."""
        turns = [each for each in self.recording.steps if each.written is step.written]
        return list(self.other.multiples(step.value)) or list(self.other.multiples(joined(turns)))

    def is_only_inside_a_call(self, step: Step) -> bool:
        twins = self.other.of(step.value)
        return bool(twins) and not any(twin.parents or twin.is_given for twin in twins)

    def readers(self, step: Step) -> list[Step]:
        return [each for each in self.parted if step in each.parents]

    @cached_property
    def worked_out(self) -> list[Step]:
        return [step for step in self.parted if not only_moves(step)] or self.parted

    @cached_property
    def suspects(self) -> list[Step]:
        # What a loop's first turn rightly used is right, though later turns use it to no good.
        # An array that is nearly constant would match whatever went before.
        turns = [
            step for step in self.recording.steps if step.written in self.looped and step.value.size > 2 and step.varies
        ]
        turns = [step for step in turns if np.ptp(step.value) > size_of(step.value) / 4]
        vouched = ancestors(step for step in turns if not only_moves(step) and self.is_matched(step))
        left = [step for step in self.worked_out if step not in vouched and not self._is_on_another_route(step)]
        for parameter, agrees in self.slopes:
            bearing = self._bearing_on(parameter)
            left = [step for step in left if (step in bearing) != agrees] or left
        return left or self.worked_out

    @cached_property
    def _tail(self) -> set[Step]:
        """The last steps, which only add terms up. A fault in one term leaves the others' gradients alone."""
        read_otherwise: set[Step] = set()
        for step in reversed(self.recording.steps):
            if step in read_otherwise or not (step.written.operation in LINEAR or applies_a_constant(step)):
                read_otherwise |= {step, *step.parents}
        return set(self.recording.steps) - read_otherwise

    def _bearing_on(self, parameter: Array) -> set[Step]:
        """The steps in which a fault would change the gradient by this parameter."""
        after = {step for step in self.recording.steps if step.is_given and np.array_equal(step.value, parameter)}
        for step in self.recording.steps:
            if not after.isdisjoint(step.parents):
                after.add(step)
        return after | ancestors(after - self._tail)

    def _is_on_another_route(self, step: Step) -> bool:
        """The other has it with the opposite sign, or before a logarithm, or picks its entries later."""
        if self.other.of(-step.value) or ("softmax" in step.written.operation and self.other.of(np.exp(step.value))):
            return True
        is_of_picks = any(only_moves(each) for each in moves_into(step)) or step.written.operation == "USub"
        return is_of_picks and (self.other.has_among(step.value) or self.other.has_among(-step.value))
