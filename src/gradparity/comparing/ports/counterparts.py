"""Find one function's arrays among another's by their numbers alone, whatever their layout."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from gradparity.comparing.ports.textbook import inner_values, inside_attention
from gradparity.shared.types import Array
from gradparity.usercode.hosting.expressions import Written
from gradparity.usercode.hosting.recording import Recording, Step

MASKED = -1e8  # a score below this stands for minus infinity


def ordered(array: Array) -> Array:
    numbers = np.sort(array, axis=None)
    return np.where(numbers < MASKED, -np.inf, numbers)


def joined(steps: list[Step]) -> Array:
    return np.concatenate([step.value for step in steps], None)


def size_of(numbers: Array) -> float:
    return float(np.abs(numbers[np.isfinite(numbers)]).max(initial=0))


def are_close(a: Array, b: Array, tolerance: float) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=tolerance * size_of(a), equal_nan=True)


class Counterparts:
    """The arrays of one recording, to be searched. `tolerance` is a share of an array's largest entry."""

    def __init__(self, recording: Recording, tolerance: float) -> None:
        self.recording, self.tolerance = recording, tolerance
        self.hidden = list(recording.hidden)
        for step in recording.steps:
            self.hidden += [Step(step.index, step.written, value, [], True) for value in inner_values(step)]
        self.hidden += [replace(step, value=value) for step, value in inside_attention(recording.hidden)]
        self.by_size: dict[int, list[tuple[Step, Array]]] = defaultdict(list)
        for step in [*recording.steps, *self.hidden]:
            self.by_size[step.value.size].append((step, ordered(step.value)))

    def of(self, array: Array) -> list[Step]:
        """The steps that hold the same numbers, in any order."""
        numbers = ordered(array)
        middle, allowed = len(numbers) // 2, self.tolerance * size_of(numbers)
        likely = (pair for pair in self.by_size[array.size] if not abs(pair[1][middle] - numbers[middle]) > allowed)
        return [step for step, other in likely if are_close(numbers, other, self.tolerance)]

    def multiples(self, array: Array) -> Iterator[tuple[float, Step]]:
        """Each step of which the array is a multiple, with the factor, from the last step back."""
        numbers = ordered(array)
        if len(np.unique(numbers[np.isfinite(numbers)])) < 3:  # so few numbers are a multiple of anything
            return
        pairs = self.by_size[array.size] + [pair for pair in self._loops if len(pair[1]) == array.size]
        for step, other in sorted(pairs, key=lambda pair: -pair[0].index):
            for sign, turned in [(1, other), (-1, -other[::-1])]:
                c = size_of(numbers) / (size_of(turned) or np.nan)
                if are_close(numbers, c * turned, self.tolerance):
                    yield sign * c, step

    @cached_property
    def _loops(self) -> list[tuple[Step, Array]]:
        """For each expression that ran several times: its first step, and the numbers of all."""
        turns: dict[object, list[Step]] = defaultdict(list)
        for step in self.recording.steps:
            turns[step.written].append(step)
        looped = in_loops(self.recording)
        for step in (step for step in self.hidden if step.written in looped):
            turns[step.written, step.value.shape].append(step)
        return [(steps[0], ordered(joined(steps))) for steps in turns.values() if len(steps) > 1]

    def has_among(self, array: Array) -> bool:
        """Are all its numbers in one larger array?"""
        larger = (pairs for size, pairs in self.by_size.items() if size > array.size)
        return self._is_held(array, [numbers for pairs in larger for _, numbers in pairs])

    def has_over_turns(self, array: Array) -> bool:
        """Does a loop work its numbers out, piece by piece?"""
        return self._is_held(array, [pool for step, pool in self._loops if step.value.size < array.size <= len(pool)])

    def _is_held(self, array: Array, pools: list[Array]) -> bool:
        numbers = np.unique(ordered(array))
        allowed = self.tolerance * size_of(numbers)
        if np.isfinite(numbers).sum() < 3:
            return False
        # In a dense enough pool, any numbers would be found.
        return any(holds(pool, numbers, allowed) and not holds(pool, numbers + 5 * allowed, allowed) for pool in pools)


def holds(pool: Array, numbers: Array, allowed: float) -> bool:
    nearest = pool[np.searchsorted(pool, numbers - allowed).clip(max=len(pool) - 1)]
    return bool(((nearest == numbers) | (np.abs(nearest - numbers) <= allowed)).all())


def in_loops(recording: Recording) -> set[Written]:
    counts = Counter(step.written for step in recording.steps)
    return {written for written, count in counts.items() if count > 1}
