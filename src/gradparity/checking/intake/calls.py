"""Work out which value goes to each argument of the user's functions."""

import inspect
import linecache
import os
import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gradparity.checking.intake import names
from gradparity.shared.errors import InputError
from gradparity.shared.tracing.sites import is_library

# Values that come from the forward pass or from us, and not from the caller
UPSTREAM, CACHE, OUTPUT = "<upstream>", "<cache>", "<output>"
DEFAULT_RATE = 0.125  # any rate will do for an update step that is given none


@dataclass(frozen=True)
class Call:
    """A function, and the name of the value for each of its arguments."""

    function: Callable[..., Any]
    positional: tuple[str, ...]
    keywords: Mapping[str, str]

    @property
    def sources(self) -> tuple[str, ...]:
        return (*self.positional, *self.keywords.values())

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self.function(
            *(values[name] for name in self.positional), **{k: values[v] for k, v in self.keywords.items()}
        )


def title(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # compiled code may not say
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]


def bind_loss(loss: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Call, dict[str, Any]]:
    """The call of the loss, and every value by name. What the loss does not take is left for the gradient."""
    declared = parameters(loss)
    slots = [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    extra = [f"arg{i}" for i in range(len(slots), len(args))]
    values = dict(zip([*slots, *extra], args, strict=False))
    if twice := values.keys() & kwargs.keys():
        raise InputError(f"{', '.join(sorted(twice))} is given both by position and by name.")
    takes_all = any(p.kind is p.VAR_POSITIONAL for p in declared)
    positional = tuple(values)[: None if takes_all else len(slots)]
    accepted = {p.name for p in declared}
    any_keyword = any(p.kind is p.VAR_KEYWORD for p in declared)
    keywords = {
        name: name for name in kwargs if name in accepted or (any_keyword and name not in (*names.RATES, "upstream"))
    }
    values |= kwargs
    if missing := [p.name for p in _required(declared) if p.name not in values]:
        raise InputError(f"{title(loss)} also needs {', '.join(missing)}. Pass the arguments as the loss takes them.")
    return Call(loss, positional, keywords), values


def _required(declared: Sequence[inspect.Parameter]) -> list[inspect.Parameter]:
    return [p for p in declared if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def bind_gradient(
    gradient: Any,
    loss: Call,
    values: dict[str, Any],
    wrt: Sequence[str],
    array_output: bool,
    cached: bool,
    outputs: int = 1,
) -> Call:
    """Fill the gradient's arguments by name, then by role, and the rest in order. A missing rate joins `values`."""
    declared = parameters(gradient)
    if any(p.kind is p.VAR_POSITIONAL for p in declared):
        return Call(gradient, loss.positional, loss.keywords)
    source = {p.name: p.name for p in declared if p.name in values and p.name != "upstream"}
    spare = [name for name in values if name not in source and name != "upstream"]
    rates = [name for name in spare if name in names.RATES and name not in loss.sources]
    for p in declared:
        if p.name in names.RATES and p.name not in source:
            if rates:
                source[p.name] = rates[0]
                spare.remove(rates.pop(0))
            elif not spare or p.name != "alpha":  # alpha may be the loss's own argument under another name
                surplus = [name for name in spare if name not in loss.sources]
                source[p.name] = surplus[-1] if surplus else p.name
                values.setdefault(source[p.name], DEFAULT_RATE if p.default is p.empty else p.default)
                spare = [name for name in spare if name != source[p.name]]
    # A value given by name that the loss does not take goes only to an argument of that name.
    spare = [name for name in spare if name in loss.sources or re.fullmatch(r"arg\d+", name)]

    def open_slots() -> list[str]:
        return [p.name for p in _required(declared) if p.name not in source]

    def fill(role: str, pattern: Any) -> None:
        if matches := [name for name in open_slots() if pattern.match(name)]:
            source[matches[0]] = role

    if cached:
        fill(CACHE, names.CACHE)
    is_backward = "back" in title(gradient).lower()
    if array_output or is_backward or len(open_slots()) > len(spare):
        given = [name for name in spare if name not in loss.sources]  # one argument more than the forward pass takes
        fill(UPSTREAM, names.UPSTREAM)
        for i in range(1, outputs):
            fill(f"{UPSTREAM}{i}", names.UPSTREAM)
        if (
            UPSTREAM not in source.values()
            and array_output
            and open_slots()
            and (is_backward or len(open_slots()) > len(spare))
        ):
            source[open_slots()[0]] = UPSTREAM
        if UPSTREAM in source.values() and given:
            values["upstream"] = values.pop(given[0])
            spare.remove(given[0])
    if (
        UPSTREAM in source.values()
        or len(open_slots()) > len(spare)
        or (array_output and open_slots() in (["out"], ["output"]))
    ):
        fill(OUTPUT, names.OUTPUT)
    if cached and CACHE not in source.values() and open_slots() and len(open_slots()) != len(spare):
        source[open_slots()[-1]] = CACHE

    slots = open_slots()
    optional = [
        p.name for p in declared if p.name not in source and p.name not in slots and p.kind is not p.VAR_KEYWORD
    ]
    if len(slots) < len(spare) <= len(slots) + len(optional) and not is_backward:
        slots += optional[: len(spare) - len(slots)]
    elif len(slots) != len(spare) and len(slots) == len([name for name in wrt if name in spare]):
        spare = [name for name in spare if name in wrt]
    elif slots and len(slots) != len(spare):
        raise InputError(
            f"{title(gradient)} takes {', '.join(slots)}, and the values on offer are {', '.join(spare) or 'none'}. "
            f"Pass each by name ({slots[0]}=...), or wrap both functions so that they take the same arguments."
        )
    source |= dict(zip(slots, spare, strict=False))
    by_position = []
    for p in declared:
        if p.name not in source or p.kind is p.KEYWORD_ONLY:
            break
        by_position.append(source.pop(p.name))
    if any(p.kind is p.VAR_KEYWORD for p in declared):
        source |= {name: name for name in loss.keywords if name not in by_position}
    return Call(gradient, tuple(by_position), source)


def users_error(what: str, error: BaseException) -> InputError:
    """The exception as the user needs it: their own line, and none of ours."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library(frame.filename)]
    message = f"{what} raised {type(error).__name__}: {error}"
    if frames:
        frame = frames[-1]
        message += f"\n  {os.path.basename(frame.filename)}:{frame.lineno}, in {frame.name}"
        if line := linecache.getline(frame.filename, frame.lineno or 0).strip():
            message += f"\n    {line}"
    return InputError(message)
