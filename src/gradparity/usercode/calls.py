"""A function of the user's, with the source of each of its arguments."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from gradparity.shared.errors import InputError
from gradparity.shared.types import Function

UPSTREAM, RESULT, DIRECTION = "upstream", "result", "direction"
Result = TypeVar("Result")


@dataclass(frozen=True)
class Supplied:
    """An argument that the user does not pass: an upstream, a direction, or a result of the forward pass."""

    role: str
    key: Any = None  # which output, result or parameter; a tuple of keys packs several into one argument

    def among(self, values: Mapping[Any, object]) -> object:
        if not isinstance(self.key, tuple):
            return values[self]
        parts = {key: values[Supplied(self.role, key)] for key in self.key}
        came_as_a_dict = self.role != DIRECTION and isinstance(self.key[0], str)
        return parts if came_as_a_dict else tuple(parts.values())


Source: TypeAlias = str | Supplied  # a string names one of the user's values


@dataclass(frozen=True)
class Call:
    function: Function
    positional: tuple[Source, ...]
    keywords: Mapping[str, Source]

    @property
    def sources(self) -> tuple[Source, ...]:
        return (*self.positional, *self.keywords.values())

    @property
    def names(self) -> list[str]:
        return [source for source in self.sources if isinstance(source, str)]

    def keys(self, role: str) -> list[Any]:
        """Which upstreams, results or directions it is given."""
        supplied = [source.key for source in self.sources if isinstance(source, Supplied) and source.role == role]
        return [key for each in supplied for key in (each if isinstance(each, tuple) else [each])]

    def __call__(self, values: Mapping[Any, object]) -> Any:
        def value(source: Source) -> object:
            return values[source] if isinstance(source, str) else source.among(values)

        return self.function(*map(value, self.positional), **{k: value(v) for k, v in self.keywords.items()})


def title(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def spelled(call: Call) -> str:
    """Such as backward(upstream, cache)."""

    def word(source: Source) -> str:
        if isinstance(source, str):
            return source
        if source.role == RESULT:
            return "output" if source.key is None else "cache"
        return source.role

    return f"{title(call.function)}({', '.join(map(word, call.sources))})"


def parameters(function: Function) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # compiled code may not say
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]


def named(function: Function) -> list[inspect.Parameter]:
    """The parameters other than *args and **kwargs."""
    return [p for p in parameters(function) if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def takes(function: Function, stars: str) -> bool:
    """Does it have *args, or **kwargs?"""
    kind = inspect.Parameter.VAR_POSITIONAL if stars == "*" else inspect.Parameter.VAR_KEYWORD
    return any(p.kind is kind for p in parameters(function))


def is_nameless(name: str) -> bool:
    """For a value that was passed by position, beyond the function's named arguments."""
    return re.fullmatch(r"arg\d+", name) is not None


def bind(function: Function, args: Sequence[object], kwargs: Mapping[str, object]) -> tuple[Call, dict[str, Any]]:
    """The call of the function, and every value by name. What it does not take is left for the derivative."""
    slots = [p.name for p in named(function) if p.kind is not p.KEYWORD_ONLY]
    extra = [f"arg{i}" for i in range(len(slots), len(args))]
    values = dict(zip([*slots, *extra], args, strict=False))
    twice = values.keys() & kwargs.keys()
    if twice:
        raise InputError(f"{', '.join(sorted(twice))} is given both by position and by name.")
    positional = [name for name in values if name in slots or takes(function, "*")]
    accepted = {p.name for p in named(function)}
    if takes(function, "**"):
        accepted |= kwargs.keys() - {"lr", "upstream"}
    values |= kwargs
    missing = ", ".join(p.name for p in named(function) if p.default is p.empty and p.name not in values)
    if missing:
        raise InputError(f"{title(function)} also needs {missing}. Pass the arguments as the loss takes them.")
    return Call(function, tuple(positional), {name: name for name in kwargs if name in accepted}), values
