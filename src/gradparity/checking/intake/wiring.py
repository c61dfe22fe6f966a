"""Decide what the parameters are, and where each one's gradient turns up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradparity.checking.intake import calls, matching, names
from gradparity.checking.intake.layout import is_array, is_numeric, require_numeric
from gradparity.checking.intake.observation import Observation
from gradparity.checking.intake.passes import Code
from gradparity.checking.intake.places import Place
from gradparity.shared.errors import InputError, one_of

WHOLE = object()  # all that the gradient function returns


@dataclass(frozen=True)
class Wire:
    """A parameter, and its gradient: returned (`key`), `stored` somewhere, or neither and so applied in place."""

    place: Place
    key: Any = None
    stored: Place | None = None
    labels: Sequence[str] = ()
    stretch: slice | None = None  # of one flat vector that serves several parameters

    def read(self, result: Any) -> Any:
        if self.key is None:
            return (self.stored or self.place).get()
        if self.stretch is not None:
            return np.ravel(np.asarray(result))[self.stretch]
        return result if self.key is WHOLE else result[self.key]


def wire(seen: Observation, wrt: Sequence[str]) -> list[Wire]:
    code = seen.code
    known = seen.others | seen.arguments
    wanted = [known[one_of("parameter in wrt:", name, known)] for name in wrt] or _infer(seen)
    if len({place.name for place in wanted}) < len(wanted):
        raise InputError("wrt names a parameter twice.")
    for place in wanted:
        require_numeric(place.name, seen.before[place.name])
    stored = {place.name: seen.stored.get(place.name) for place in wanted}
    moved = [p for p in wanted if any(f"{name}.".startswith(f"{p.name}.") for name in seen.moved)]
    applied = {p.name for p in moved if seen.result is None or not p.is_argument}
    returned = [place for place in wanted if place.name not in applied and not stored[place.name]]
    wires = {place.name: Wire(place, stored=None if place.name in applied else stored[place.name]) for place in wanted}
    # What a function returns outranks a variable that only happens to be called dx.
    for group in ([place for place in wanted if place.name not in applied], returned):
        if group and (found := _returned(seen, group, strict=group is not returned and len(group) > len(returned))):
            return list((wires | {w.place.name: w for w in found}).values())
    if returned and not (seen.result is None and code.gradients and rate_place(code, seen.others)):
        raise InputError(_not_found(code, seen.result, returned))
    return list(wires.values())


def _returned(seen: Observation, group: list[Place], strict: bool) -> list[Wire]:
    """Wires to what was returned. Unless `strict`, a wrong shape is let through, to be reported as a mistake."""
    result, labels = seen.result, seen.code.labels
    values = {place.name: seen.before[place.name] for place in group}
    found = matching.pieces(result, labels)
    named_part = any(matching.fits(p.value, values[group[0].name]) for p in matching.by_name(found, list(values)))
    if len(group) == 1 and matching.fits(result, values[group[0].name], labels) and not named_part:
        return [Wire(group[0], WHOLE, labels=labels)]
    if len(group) > 1 and is_array(result) and all(is_array(value) for value in values.values()):
        ends = np.cumsum([0, *(np.size(value) for value in values.values())]).tolist()
        fitting = ends[-1] == np.size(result)
        return [Wire(place, WHOLE, stretch=slice(*ends[i : i + 2])) for i, place in enumerate(group) if fitting]
    if (
        len(group) > 1
        and len(found) == 2
        and (inner := [p for p in found if len(matching.pieces(p.value)) == len(group)])
    ) and not matching.assignments(found, values):  # (loss, (dw, db))
        chosen = matching.select(matching.pieces(inner[0].value), values, [])
        return [_Nested(place, (inner[0].key, piece.key)) for place, piece in zip(group, chosen, strict=False)]
    lenient = not strict
    numeric = [piece for piece in found if is_numeric(piece.value)]
    if len(numeric) == len(group) + 1:  # the gradient function returns the loss as well
        numeric = [piece for piece in numeric if not _is_the_loss(seen.code, piece)] or numeric
    chosen = matching.select(numeric, values, list(seen.arguments)) or matching.select(
        found, values, list(seen.arguments)
    )
    strict |= len(group) == 1 and not is_array(values[group[0].name]) and bool(chosen)  # one part is not the whole
    if chosen and (not strict or all(matching.fits(p.value, v) for p, v in zip(chosen, values.values(), strict=True))):
        return [Wire(place, piece.key) for place, piece in zip(group, chosen, strict=True)]
    return [Wire(group[0], WHOLE, labels=labels)] if len(group) == 1 and is_numeric(result) and lenient else []


class _Nested(Wire):
    def read(self, result: Any) -> Any:
        return result[self.key[0]][self.key[1]]


def _is_the_loss(code: Code, piece: matching.Piece) -> bool:
    array = matching.as_array(piece.value)
    if array is None or array.size != 1 or code.sample.size != 1:
        return False
    return bool(names.LOSS.match(piece.label)) or array.item() == code.sample.item()


def _infer(seen: Observation) -> list[Place]:
    """The parameters, where names and shapes leave no doubt."""
    code, result = seen.code, seen.result
    arguments = {name: place for name, place in seen.arguments.items() if is_numeric(seen.before[name])}
    others = seen.candidates()
    updated = {name for name in seen.moved if result is None or name in others}
    kept = {name: place for name, place in (others | arguments).items() if name in updated or name in seen.stored}
    if code.owner is None and result is not None and arguments:
        kept = {}  # a plain function's gradient is what it returns
    kept = {name: p for name, p in kept.items() if not any(name.startswith(f"{outer}.") for outer in kept)}
    if result is None and kept:
        return list(kept.values())
    if (
        len(seen.arguments) == 1
        and not kept
        and (code.owner is None or matching.fits(result, *(seen.before[n] for n in seen.arguments)))
    ):
        return list(seen.arguments.values())

    found = [piece for piece in matching.pieces(result, code.labels) if is_numeric(piece.value)]
    if code.gradients:
        found = [piece for piece in found if not _is_the_loss(code, piece)] if len(found) > 1 else found
    whole = matching.Piece(WHOLE, code.labels[0] if len(code.labels) == 1 else "", result)
    ways: set[frozenset[str]] = set()
    for pool in (arguments, others):
        for offered in ([whole], found):
            named = [name for name in pool if any(names.refers_to(piece.label, name) for piece in offered)]
            if offered and len(named) == len(offered) and matching.by_name(offered, named):
                return list((kept | {name: pool[name] for name in named}).values())
    for pool in (arguments, others):
        values = {name: seen.before[name] for name in pool}
        ways = {
            frozenset(way) for offered in ([whole], found) if offered for way in matching.assignments(offered, values)
        }
        if len(ways) == 1:
            return list((kept | {name: place for name, place in pool.items() if name in next(iter(ways))}).values())
        if ways:
            break
    if not ways and len(found) == len(arguments) > 1:  # one for each argument, but some shape is wrong
        return list((kept | arguments).values())
    # Beside the gradients, there may be a state or a prediction.
    labelled = [piece for piece in found if names.STORED.search(piece.label)]
    named = [name for name in arguments if any(names.refers_to(piece.label, name) for piece in labelled)]
    if kept or (not ways and named and len(named) == len(labelled)):
        return list((kept | {name: arguments[name] for name in named}).values())
    if result is None:
        raise InputError(_not_found(code, result, []))
    options = [tuple(name for name in seen.before if name in way) for way in ways] or [
        (name,) for name in arguments or others
    ]
    shown = " or ".join(f"wrt={(way[0] if len(way) == 1 else way)!r}" for way in sorted(options)[:6]) or "wrt=NAME"
    raise InputError(f"The gradient's shape does not tell what it is taken with respect to. Pass {shown}.")


def _not_found(code: Code, result: Any, missing: list[Place]) -> str:
    wanted = ", ".join(place.name for place in missing) or "the parameters"
    if not code.gradients and result is None:
        return f"No gradient was given, and {calls.title(code.loss.function)} returns only a loss."
    if result is None:
        return (
            f"The gradient function returns None, and neither stores a gradient of {wanted} "
            "(as self.dW would be for self.W) nor updates it."
        )
    return f"Cannot tell which part of what is returned is the gradient of {wanted}. Return one for each, in order."


def unused(seen: Observation, wires: Sequence[Wire]) -> list[str]:
    """The things returned that were taken for no parameter's gradient, and are not the loss."""
    keys = [wire.key[0] if isinstance(wire, _Nested) else wire.key for wire in wires]
    if any(key is WHOLE for key in keys):
        return []
    found = matching.pieces(seen.result, seen.code.labels) or [matching.Piece(WHOLE, "what is returned", seen.result)]
    rest = [p for p in found if p.key not in keys and is_numeric(p.value) and not _is_the_loss(seen.code, p)]
    return [piece.label or f"item {piece.key} of what is returned" for piece in rest]


def rate_place(code: Code, around: dict[str, Place]) -> Place | None:
    """Where the gradient code finds a learning rate, if it has one."""
    for name in code.values:
        given_as = [
            p.name
            for call in code.gradients
            for p, source in zip(calls.parameters(call.function), call.positional, strict=False)
            if source == name
        ]
        if name not in code.loss.sources and {name, *given_as} & set(names.RATES):
            return Place(name, code.values, (name,), True)
    return next(
        (
            place
            for rate in names.RATES
            for name, place in around.items()
            if name.split(".")[-1] == rate and np.isscalar(place.get())
        ),
        None,
    )
