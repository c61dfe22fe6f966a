"""Take an argument apart as the tracer's copier does, to learn what the trace follows and what it has built in."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gradparity.shared.sites import is_users
from gradparity.shared.tracing.copying import attributes, is_plain_class
from gradparity.teaching.derive.sharing import Key, key_of
from gradparity.teaching.derive.spelling import PLAIN

MAX_DEPTH = 8


@dataclass(frozen=True)
class Part:
    access: str  # source that reaches it
    value: object
    role: Literal["container", "followed", "built in"]
    name: str | None = None  # under which the tracer met it

    @property
    def key(self) -> Key:
        return key_of(self.value, self.name)


def parts(access: str, name: str | None, value: object, depth: int = 0) -> Iterator[Part]:
    """The argument and all that is in it, each container before its items."""
    if _is_followed(name, value):
        yield Part(access, value, "followed", name)
        return
    inside: list[Part] = []
    if depth < MAX_DEPTH:
        for step, key, item in _children(value):
            inside += parts(access + step, key, item, depth + 1)
    if any(part.role == "followed" for part in inside):
        yield Part(access, value, "container")
        yield from inside
    else:
        yield Part(access, value, "built in")


def _is_followed(name: str | None, value: Any) -> bool:
    if type(value) in (np.ndarray, np.matrix):
        return value.dtype.kind in "biuf"
    return bool(name) and type(value) in (int, float, np.float64)


def _children(value: Any) -> list[tuple[str, str | None, object]]:
    """How to reach each item, its name, and the item."""
    kind = type(value)
    if isinstance(value, dict):
        if hasattr(kind, "__missing__") or is_users(kind) or not all(map(_is_plain_key, value)):
            return []  # its items do not say all that it can answer
        return [(f"[{key!r}]", key if isinstance(key, str) else None, item) for key, item in value.items()]
    if isinstance(value, tuple) and hasattr(kind, "_make"):
        return [(f".{key}", key, item) for key, item in zip(kind._fields, value, strict=True)]
    if kind in (list, tuple):
        return [(f"[{i}]", None, item) for i, item in enumerate(value)]
    if is_plain_class(kind):
        return [(f".{key}", key, item) for key, item in attributes(value).items()]
    return []


def _is_plain_key(key: object) -> bool:
    return all(map(_is_plain_key, key)) if type(key) is tuple else type(key) in PLAIN
