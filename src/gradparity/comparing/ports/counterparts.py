"""Find one function's arrays among another's by their numbers alone, whatever their layout."""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np

from gradparity.shared.types import Array
from gradparity.usercode.hosting.expressions import Written
from gradparity.usercode.hosting.recording import Recording, Step

MASKED = -1e8  # a score below this stands for minus infinity


def ordered(array: Array) -> Array:
    numbers = np.sort(array, axis=None)
    return np.where(numbers < MASKED, -np.inf, numbers)


def size_of(numbers: Array) -> float:
    return float(np.abs(numbers[np.isfinite(numbers)]).max(initial=0))


def are_close(a: Array, b: Array, tolerance: float) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=tolerance * size_of(a), equal_nan=True)


class Counterparts:
    """The arrays of one recording, to be searched. `tolerance` is a share of an array's largest entry."""

    def __init__(self, recording: Recording, tolerance: float) -> None:
        self.recording, self.tolerance = recording, tolerance
        self.by_size: dict[int, list[tuple[Step, Array]]] = defaultdict(list)
        for step in [*recording.steps, *recording.hidden]:
            self.by_size[step.value.size].append((step, ordered(step.value)))

    def of(self, array: Array) -> list[Step]:
        """The steps that hold the same numbers, in any order."""
        numbers = ordered(array)
        middle, allowed = len(numbers) // 2, self.tolerance * size_of(numbers)
        likely = (pair for pair in self.by_size[array.size] if not abs(pair[1][middle] - numbers[middle]) > allowed)
        return [step for step, other in likely if are_close(numbers, other, self.tolerance)]

    @cached_property
    def _pools(self) -> list[tuple[Array, int, bool]]:
        """For each expression: the numbers of all its turns, the size of one turn's, and whether it has several."""
        turns: dict[object, list[Array]] = defaultdict(list)
        for step in self.recording.steps:
            turns[step.written].append(step.value)
        for step in self.recording.hidden:
            turns[step.written, step.value.shape].append(step.value)
        return [(ordered(np.concatenate(each, None)), each[0].size, len(each) > 1) for each in turns.values()]

    def across_a_loop(self, array: Array, is_in_a_loop: bool) -> bool:
        """One function may work out in a loop, piece by piece, what the other works out at once."""
        numbers = np.unique(ordered(array))
        numbers = numbers[np.isfinite(numbers)]
        if len(numbers) < 3:
            return False
        allowed = self.tolerance * size_of(numbers)
        for pool, size, has_turns in self._pools:
            is_a_piece = is_in_a_loop and array.size < size
            is_the_whole = has_turns and size < array.size <= len(pool)
            # In a dense enough pool, any numbers would be found.
            if (is_a_piece or is_the_whole) and _holds(pool, numbers, allowed):
                if not _holds(pool, numbers + 5 * allowed, allowed):
                    return True
        return False


def _holds(pool: Array, numbers: Array, allowed: float) -> bool:
    at = np.searchsorted(pool, numbers - allowed).clip(max=len(pool) - 1)
    return bool((np.abs(pool[at] - numbers) <= allowed).all())


def in_loops(recording: Recording) -> set[Written]:
    counts = Counter(step.written for step in recording.steps)
    return {written for written, count in counts.items() if count > 1}
