"""Other rows, and another number of them, that are still valid data for the same loss."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.shared import trees
from gradparity.shared.types import Array

MOST_CLASSES = 20  # with more values than this, whole numbers are counts and not labels
FURTHEST_MOVE = 0.3  # of the way from a row to another


@dataclass(frozen=True)
class Rows:
    """Which axes count the examples: those of this length."""

    length: int
    first_only: bool = False  # a parameter has this length too, so another axis of it counts features

    def axes(self, array: Array) -> list[int]:
        shape = array.shape[:1] if self.first_only else array.shape
        return [axis for axis, length in enumerate(shape) if length == self.length]


def arrays_in(values: Iterable[object]) -> Iterator[Array]:
    for value in values:
        array = _as_array(value)
        if array is None:
            yield from arrays_in(trees.items(value).values())
        else:
            yield array


def lengths_in(values: Iterable[object]) -> set[int]:
    return {length for array in arrays_in(values) for length in array.shape}


def resampled(data: Mapping[str, object], rows: Rows, size: int, rng: np.random.Generator) -> dict[str, object]:
    """Every array gets the same choice of rows, so that an example keeps its label."""
    kept = one_of_each_class(data.values(), rows)
    others = np.resize(rng.permutation(rows.length), size - len(kept))
    chosen = np.sort(np.concatenate([kept, others]))  # a series stays in order
    draw = _Draw(rows, chosen, rng.integers(rows.length, size=size), rng.uniform(0, FURTHEST_MOVE, size))
    return {name: draw.of(value) for name, value in data.items()}


def doubled(data: Mapping[str, object], rows: Rows) -> dict[str, object]:
    """Every row twice, which leaves a mean as it is."""
    twice = np.repeat(np.arange(rows.length), 2)
    draw = _Draw(rows, twice, twice, np.zeros(len(twice)))
    return {name: draw.of(value) for name, value in data.items()}


def one_of_each_class(data: Iterable[object], rows: Rows) -> Array:
    """Rows that every sample must have, since right code may count the classes that it sees."""
    kept: set[int] = set()
    for array in arrays_in(data):
        if rows.axes(array) and _is_whole(array).all():
            table = np.moveaxis(array, rows.axes(array)[0], 0).reshape(rows.length, -1)
            _, firsts = np.unique(table, axis=0, return_index=True)
            if len(firsts) <= MOST_CLASSES:
                kept.update(firsts)
    return np.array(sorted(kept), int)


@dataclass(frozen=True)
class _Draw:
    rows: Rows
    chosen: Array
    partners: Array  # for each chosen row, the one that it moves towards
    shares: Array  # and how far

    def of(self, value: Any) -> object:
        """The fresh value, of the same type."""
        if type(value) is int:
            return len(self.chosen) if value == self.rows.length else value
        array = _as_array(value)
        if array is None:
            parts = {key: self.of(part) for key, part in trees.items(value).items()}
            return trees.changed(value.copy() if isinstance(value, dict | list) else value, parts)
        if not self.rows.axes(array):
            return value
        if hasattr(value, "iloc"):  # pandas
            return value.iloc[self.chosen].reset_index(drop=True)
        if isinstance(value, list):
            fresh = self._array(array).tolist()
            return list(map(tuple, fresh)) if isinstance(value[0], tuple) else fresh
        return self._array(value)

    def _array(self, array: Array) -> Array:
        axes = self.rows.axes(array)
        if len(axes) > 1 or array.dtype.kind != "f":
            for axis in axes:
                array = array.take(self.chosen, axis)
            return array
        fresh = self._moved(np.moveaxis(np.asarray(array), axes[0], 0))
        return np.moveaxis(fresh, 0, axes[0]).astype(array.dtype)

    def _moved(self, array: Array) -> Array:
        """A mix of two rows keeps what both have: a sign, a range, a sum of 1 or a column of ones."""
        table = array.reshape(len(array), -1)
        start = table[self.chosen]
        moved = start + self.shares[:, None] * (table[self.partners] - start)
        has_two_values = ((table == table.min(axis=0)) | (table == table.max(axis=0))).all(axis=0)
        is_discrete = has_two_values | _is_whole(table).all(axis=0)
        fresh = np.where(is_discrete, start, moved)
        if np.allclose(np.linalg.norm(table, axis=1), 1):  # directions
            fresh /= np.linalg.norm(fresh, axis=1, keepdims=True)
        elif not _is_whole(table).all() and np.isclose(table.sum(), 1) and table.min() >= 0:  # weights of the rows
            fresh /= fresh.sum()
        return fresh.reshape(len(fresh), *array.shape[1:])


def _as_array(value: object) -> Array | None:
    """For an array, a pandas table, or a list of numbers or of equally long rows of them."""
    if isinstance(value, np.ndarray) or hasattr(value, "iloc"):
        return np.asarray(value)
    if isinstance(value, list) and trees.is_numeric(value) and len({np.shape(row) for row in value}) == 1:
        return np.array(value)
    return None


def _is_whole(array: Array) -> Array:
    if array.dtype.kind == "f":
        return np.asarray(array == np.round(array))
    return np.full(array.shape, array.dtype.kind in "biu")
