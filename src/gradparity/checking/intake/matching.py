"""Match what a gradient function returns with the parameters, by name where it can and else by shape."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.checking.intake import names
from gradparity.checking.intake.layout import Block, Layout, is_array, is_numeric, to_numpy
from gradparity.shared.errors import InputError
from gradparity.shared.types import Array

MAX_COMBINATIONS = 10_000


@dataclass(frozen=True)
class Piece:
    """One item of a returned tuple, list or dict."""

    key: Any
    label: str
    value: Any


def pieces(result: Any, labels: Sequence[str] = ()) -> list[Piece]:
    if isinstance(result, dict):
        return [Piece(key, str(key), value) for key, value in result.items()]
    if not isinstance(result, tuple | list):
        return []
    labels = getattr(result, "_fields", labels if len(labels) == len(result) else [""] * len(result))
    return [Piece(i, label, value) for i, (label, value) in enumerate(zip(labels, result, strict=True))]


def as_array(value: Any) -> Array | None:
    """`value` as one real array, if it is one. A list of one-entry arrays counts."""
    if not is_numeric(value) or isinstance(value, dict):
        return None
    try:
        array = to_numpy(value) if is_array(value) else np.array([np.squeeze(to_numpy(item)) for item in value])
    except ValueError:
        return None
    return array if array.dtype.kind in "iuf" else None


def same_shape(array: Array, shape: tuple[int, ...]) -> bool:
    """Equal but for axes of length 1, or flattened."""
    lengths = [n for n in array.shape if n != 1]
    return lengths == [n for n in shape if n != 1] or (len(lengths) == 1 and array.size == np.prod(shape))


def split(value: Any, blocks: Sequence[Block], labels: Sequence[str] = (), depth: int = 0) -> list[Any] | None:
    """The part of `value` that belongs to each block, or None if its containers are unlike the parameter's."""
    if len(blocks) == 1 and len(blocks[0].path) == depth:
        return [value] if as_array(value) is not None else None
    groups = [list(group) for _, group in itertools.groupby(blocks, lambda block: block.path[depth])]
    if is_array(value):  # one flat vector for everything, or a row for each
        array = to_numpy(value)
        if array.size != sum(block.size for block in blocks) or isinstance(blocks[0].path[depth], str):
            return None
        return list(np.split(array.ravel(), np.cumsum([block.size for block in blocks])[:-1]))
    keys = [group[0].path[depth] for group in groups]
    wanted = [
        key if isinstance(key, str) or len(group) > 1 else group[0].name
        for key, group in zip(keys, groups, strict=True)
    ]
    found = pieces(value, labels)
    by_key = isinstance(value, dict) and all(key in value for key in keys)
    chosen = (
        [value[key] for key in keys] if by_key else [piece.value for piece in by_name(found, list(map(str, wanted)))]
    )
    if not chosen and isinstance(value, dict) and all(len(group) == 1 for group in groups):
        ways = assignments(found, {str(i): group[0].original for i, group in enumerate(groups)})
        if len(found) == len(groups) and len(ways) == 1:  # other names, but the shapes leave no doubt
            chosen = [found[ways[0].index(str(i))].value for i in range(len(groups))]
    if not chosen and len(found) == len(groups) and not isinstance(value, dict):
        order = blocks[0].order if depth == 0 and blocks[0].order else keys  # a dict's keys, as the user wrote them
        chosen = [found[order.index(key)].value for key in keys]
    parts = [split(item, group, (), depth + 1) for item, group in zip(chosen, groups, strict=False)]
    return None if not parts or any(part is None for part in parts) else [leaf for part in parts for leaf in part or ()]


def by_name(found: Sequence[Piece], wanted: Sequence[str]) -> list[Piece]:
    """A piece for each name, if the labels leave no doubt; else nothing."""
    chosen: list[Piece] = []
    for name in wanted:
        matches = [piece for piece in found if names.refers_to(piece.label, name)]
        if len(matches) > 1:  # W and w, or both dW and W
            matches = [p for p in matches if p.label != name and name.split(".")[-1] in p.label] or [
                p for p in matches if p.label == name
            ]
        if len(matches) != 1 or any(matches[0] is piece for piece in chosen):
            return []
        chosen.append(matches[0])
    return chosen


def fits(value: Any, parameter: Any, labels: Sequence[str] = ()) -> bool:
    """Could `value` be the gradient of `parameter`?"""
    try:
        blocks = Layout({"": parameter}, {}).blocks
    except InputError:
        return False
    parts = split(value, blocks, labels)
    arrays = [as_array(part) for part in parts or ()]
    return bool(arrays) and all(a is not None and same_shape(a, b.shape) for a, b in zip(arrays, blocks, strict=True))


def assignments(found: Sequence[Piece], parameters: dict[str, Any]) -> list[tuple[str, ...]]:
    """Every way to give each piece a parameter of its own that it fits."""
    options = [[name for name, value in parameters.items() if fits(piece.value, value)] for piece in found]
    ways = itertools.islice(itertools.product(*options), MAX_COMBINATIONS)
    return [way for way in ways if len(set(way)) == len(way)]


def select(found: Sequence[Piece], parameters: dict[str, Any], arguments: Sequence[str]) -> list[Piece]:
    """The piece for each of `parameters`, or nothing if that is in doubt."""
    if chosen := by_name(found, list(parameters)):
        return chosen
    options = [[piece for piece in found if fits(piece.value, value)] for value in parameters.values()]
    if len(found) == len(parameters):
        in_order = all(
            any(piece is option for option in fitting) for piece, fitting in zip(found, options, strict=True)
        )
        ways = [] if in_order else assignments(found, parameters)
        return [found[ways[0].index(name)] for name in parameters] if ways else list(found)
    if all(len(fitting) == 1 for fitting in options) and len({id(fitting[0]) for fitting in options}) == len(options):
        return [fitting[0] for fitting in options]
    if len(found) == len(arguments) and set(parameters) <= set(arguments):  # one for each argument
        return [found[list(arguments).index(name)] for name in parameters]
    return []
