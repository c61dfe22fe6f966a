"""The values that one would work out on the way, if a library call were spelled out as in a textbook."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from gradparity.shared.types import Array
from gradparity.usercode.hosting.recording import Step

NORMALISES = re.compile(r"(?i)softmax|entropy|logsumexp")


def inner_values(step: Step) -> Iterator[Array]:
    for parent in (parent for parent in step.parents if parent.varies):
        if NORMALISES.search(step.written.operation):
            yield from _of_a_softmax(parent.value, step.value)
        if parent.is_given and parent.value.ndim == 1 and len(step.parents) > 2:  # it may be a bias, added at the end
            for axis in (axis for axis, length in enumerate(step.value.shape) if length == parent.value.size):
                yield np.moveaxis(np.moveaxis(step.value, axis, -1) - parent.value, -1, axis)


def inside_attention(hidden: list[Step]) -> Iterator[tuple[Step, Array]]:
    """A library's softmax runs as one piece. Where one hidden array is the softmax of another, it is spelled out."""
    for before, after in itertools.pairwise(hidden):
        if before.value.ndim > 1 and before.value.shape == after.value.shape and np.allclose(after.value.sum(-1), 1):
            route = _softmax_route(before.value, -1)
            yield from ((after, value) for value in route if _is_like(route[-1], after.value))


def _of_a_softmax(z: Array, result: Array) -> Iterator[Array]:
    """Along the axis that gives this result. A loss shows no axis, and takes the last."""
    routes = [_softmax_route(z, axis) for axis in range(z.ndim)]
    fitting = [route for route in routes if any(_is_like(value, result) for value in route[-3:])]
    for route in fitting or routes[-1:]:
        yield from route


def _softmax_route(z: Array, axis: int) -> list[Array]:
    largest = z.max(axis, keepdims=True)
    values = [largest]
    for shifted in (z, z - largest):
        total = np.exp(shifted).sum(axis, keepdims=True)
        values += [shifted, np.exp(shifted), total, np.log(total)]
    log_sum = largest + values[-1]
    return [*values, log_sum, z - log_sum, np.exp(z - log_sum)]


def _is_like(a: Array, b: Array) -> bool:
    return a.size == b.size and np.allclose(a.ravel(), b.ravel(), rtol=1e-4, atol=1e-7)
