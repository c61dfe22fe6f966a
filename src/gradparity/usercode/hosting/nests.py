"""Tensors inside containers: the plain ones, and those that only a framework knows, such as JAX's pytrees."""

import copy
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gradparity.backends import bridges
from gradparity.shared import trees
from gradparity.shared.errors import InputError
from gradparity.shared.trees import Path
from gradparity.shared.types import Function


def _opened(thing: object) -> tuple[dict[Any, Any], Function] | None:
    """A container's parts by key, and what builds one like it from a list of new parts."""
    if type(thing) in (dict, tuple, list) and not thing:
        return {}, lambda new: copy.copy(thing)
    if thing is None or isinstance(thing, np.ndarray | np.generic | int | float | str):
        return None
    parts = trees.items(thing)
    if parts:
        return parts, lambda new: trees.changed(copy.copy(thing), dict(zip(parts, new, strict=True)))
    if "jax" in sys.modules and bridges.bridge_of_tensor(thing) is None:
        return bridges.bridge_named("jax").opened(thing)
    return None


def leaves(thing: object, path: Path = ()) -> dict[Path, Any]:
    if len(path) > trees.MAX_NESTING:
        raise InputError(f"A value is nested more than {trees.MAX_NESTING} deep.")
    opened = _opened(thing)
    if opened is None:
        return {path: thing}
    return {at: leaf for key, part in opened[0].items() for at, leaf in leaves(part, (*path, key)).items()}


def replaced(thing: object, new: Mapping[Path, object], path: Path = ()) -> Any:
    """New containers like `thing`'s, with the leaves at these paths replaced."""
    opened = None if path in new else _opened(thing)
    if opened is None:
        return new.get(path, thing)
    parts, build = opened
    return build([replaced(part, new, (*path, key)) for key, part in parts.items()])


def mapped(function: Callable[[Any], object], thing: object) -> Any:
    """`thing` itself, if the function changes none of its leaves."""
    pairs = ((path, leaf, function(leaf)) for path, leaf in leaves(thing).items())
    new = {path: made for path, leaf, made in pairs if made is not leaf}
    return replaced(thing, new) if new else thing


def name_of(path: Path) -> str:
    """Such as params.layers[0].W."""
    return str(path[0]) + "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path[1:])


def as_numpy(leaf: object) -> Any:
    """A copy of a tensor's numbers, in float32 if it is any narrower. Anything else stays as it is."""
    bridge = bridges.bridge_of_tensor(leaf)
    return leaf if bridge is None else bridge.array(leaf)


def precision_of(leaf: object) -> str | None:
    bridge = bridges.bridge_of_tensor(leaf)
    if bridge is not None:
        return bridge.precision(leaf)
    return leaf.dtype.name if isinstance(leaf, np.ndarray | np.generic) else None


def holds_tensors(thing: object) -> bool:
    return any(map(bridges.bridge_of_tensor, leaves(thing).values()))
