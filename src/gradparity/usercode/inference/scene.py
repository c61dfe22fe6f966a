"""The function at the user's point: what it returns, what it reads, and what it leaves behind."""

import zlib
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gradparity.shared import trees
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.failures import shown_to_user
from gradparity.shared.types import Array, Function
from gradparity.usercode import calls, places
from gradparity.usercode.claim import Claim
from gradparity.usercode.inference import names
from gradparity.usercode.places import Place
from gradparity.usercode.sandbox import Sandbox

State = dict[str, tuple[object, int]]  # for each place, its value and a checksum
LOOP = (
    "A whole training loop cannot be checked. Move its loss into one function, and its gradient or one update step "
    "into another, and pass those: gp.check(loss, gradient, w, b, X, y)."
)


class Scene:
    def __init__(self, draft: Claim, derivatives: dict[str, Function], sandbox: Sandbox) -> None:
        """`draft` has the function, its arguments and its owner. The rest of a claim is still to be found."""
        self.draft, self.derivatives, self.sandbox = draft, list(derivatives.values()), sandbox
        self.result_labels = names.returned(draft.function.function)
        self.labels = names.returned(self.derivatives[0]) if derivatives else self.result_labels
        if len(derivatives) > 1:  # their results come as a tuple, and each is known by its function's name
            self.labels = {(i,): label for i, label in enumerate(derivatives)}
        self.arguments = {name: Place(name, draft.values, (name,), True) for name in draft.function.names}
        self.matters = cache(self._matters)
        self._take_stock()
        self.draft = draft = replace(draft, part_names=self._part_names())
        start = sandbox.draws()
        if shown_to_user("The loss", draft.forward) is None:
            self.draft = replace(draft, stored_output=self._stored_output())
        self.draws = sandbox.draws() != start
        self.leaves_state = sandbox.reset()
        if self.leaves_state and self._makes_weights():
            sandbox.keep_what_lasts(self._forward)
            self._take_stock()
        sandbox.rewind()
        # Checksums take time, and a plain function that left nothing behind needs none.
        before = self.state() if self.has_state else {}
        self.result = detached(shown_to_user("The loss", self._forward))
        self.numbers = _numbers(self.result)
        written = changes(before, self.state()) if self.has_state else {}
        self.cached = written.keys() - self.arguments.keys()  # and so no parameters
        self.leaves_state |= bool(self.cached)
        self.inputs = {id(leaf) for place in self.arguments.values() for leaf in trees.leaves(place.get()).values()}
        sandbox.reset()

    def _part_names(self) -> dict[str, list[str]]:
        """What the function calls the items of each argument that is a tuple or a list."""
        sequences = [name for name in self.arguments if isinstance(self.before[name], tuple | list)]
        return {name: names.unpacked(self.draft.function.function, name, len(self.before[name])) for name in sequences}

    @property
    def has_state(self) -> bool:
        return self.leaves_state or self.draft.owner is not None

    def around(self) -> dict[str, Place]:
        return places.around(self.draft.owner, [self.draft.function.function, *self.derivatives]) | self.arguments

    def _take_stock(self) -> None:
        self.places = self.around()
        self.before = {name: place.get() for name, place in self.places.items()}

    def admit(self, name: str) -> None:
        """Make sure of a name in wrt. It may be that of a part of an argument, such as params.W."""
        inner = {p.name: p for place in self.arguments.values() for p in places.inside(place)}
        known = {key: place for key, place in (inner | self.places).items() if place.get() is not None}
        self.places[name] = known[one_of("parameter in wrt:", name, known)]
        self.before[name] = known[name].get()
        trees.require_numeric(name, self.before[name])

    def state(self) -> State:
        return {name: (place.get(), _checksum(place.get())) for name, place in self.around().items()}

    def renew(self, convert: Function = lambda leaf: leaf) -> None:
        """Fresh arguments, so that one which is overwritten or stored shows as such."""
        for name, place in self.arguments.items():
            if trees.is_numeric(self.before[name]):
                place.set(trees.mapped(lambda leaf: convert(trees.own_copy(leaf)), self.before[name]))

    def _forward(self) -> object:
        if self.has_state:
            self.renew()
        return self.draft.forward()

    def _stored_output(self) -> str:
        for name in names.OUTPUTS:
            if trees.is_array(getattr(self.draft.owner, name, None)):
                return name
        function = self.draft.function.function
        raise InputError(f"{calls.title(function)} returns None. It must return the loss.{loop_advice(function)}")

    def _makes_weights(self) -> bool:
        """Does the first call make arrays that are not worked out from the others, as a cache would be?"""

        def made(nudge: float = 1.0, again: bool = False) -> dict[str, Array]:
            self.sandbox.reset()
            for value in self.before.values():
                if nudge != 1 and is_real_array(value) and value.flags.writeable:
                    value *= nudge
            self._forward()
            new = {name: p for name, p in self.around().items() if self.before.get(name) is None}
            found = {name: p.get() for name, p in new.items() if is_real_array(p.get())}
            if again and found:
                self._forward()
            return {name: value for name, value in found.items() if new[name].get() is value}

        try:
            lasting = made(again=True)
            repeated, nudged = (made(), made(1.001)) if lasting else ({}, {})
        except Exception:  # it does not run twice, or on nudged data
            return False
        finally:
            self.sandbox.reset()
        is_random = any(not np.array_equal(value, repeated.get(name, ())) for name, value in lasting.items())
        return is_random or any(np.array_equal(value, nudged.get(name, ())) for name, value in lasting.items())

    def _matters(self, name: str) -> bool:
        """Does the function read this number or array? NaN shows that even where its slope is zero."""
        if name in self.cached or not trees.is_numeric(self.before.get(name)):
            return False
        place = self.places[name]
        value = place.get()
        try:
            self.sandbox.rewind()
            if is_real_array(value) and value.flags.writeable:
                value[...] = np.nan
            else:
                place.set(trees.mapped(lambda leaf: np.multiply(leaf, np.nan), value))
            return _numbers(self.sandbox.watchdog.limited(self.draft.forward, 5)) != self.numbers
        except Exception:  # a count or an index cannot be NaN. Real numbers may be refused for it.
            return trees.is_real(value)
        finally:
            self.sandbox.reset()


def is_real_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def detached(result: object) -> Any:
    """`result` in containers of its own. It may be the object's own dict of gradients, which a reset empties."""
    if isinstance(result, dict | list):
        return trees.changed(result.copy(), {key: detached(item) for key, item in trees.items(result).items()})
    if isinstance(result, tuple):
        return trees.changed(result, dict(enumerate(map(detached, result))))
    return result


def changes(before: State, after: State) -> dict[str, bool]:
    """The places that were written to, and for each whether its numbers changed."""
    differ = {name: name not in before or before[name][1] != checksum for name, (_, checksum) in after.items()}
    return {name: differs for name, differs in differ.items() if differs or before[name][0] is not after[name][0]}


def _checksum(value: object) -> int:
    checksum = 0
    for leaf in trees.leaves(value).values():
        if isinstance(leaf, np.ndarray | np.number | list | int | float):
            checksum = zlib.crc32(np.ascontiguousarray(leaf, float).data, checksum)
    return checksum


def _numbers(result: object) -> list[int]:
    """Checksums of the arrays that could be outputs. A cache in its own container is left out."""
    parts = list(trees.items(result).values()) or [result]
    outputs = [part for i, part in enumerate(parts) if trees.is_array(part) or (i == 0 and trees.is_numeric(part))]
    return list(map(_checksum, outputs))


def loop_advice(*functions: object) -> str:
    is_loop = any(names.TRAINING.search(calls.title(function)) or hasattr(function, "fit") for function in functions)
    return f" {LOOP}" if is_loop else ""
