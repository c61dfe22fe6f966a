"""One run of the gradient code at the user's point, to see what it returns, stores and updates."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import optree

from gradparity.checking.intake import calls, matching, names, places
from gradparity.checking.intake.layout import is_array, is_numeric, to_numpy
from gradparity.checking.intake.passes import Code
from gradparity.checking.intake.places import Place

STEPS = 3  # of an update: from zero weights, the first may move only the last layer


class Observation:
    def __init__(self, code: Code) -> None:
        self.code = code
        self._around = partial(places.around, code.owner, [call.function for call in (code.loss, *code.gradients)])
        self.arguments = {name: Place(name, code.values, (name,), True) for name in code.loss.sources}
        self.others = {name: place for name, place in self._distinct().items() if name not in self.arguments}
        self.before = {name: place.get() for name, place in (self.others | self.arguments).items()}
        self.cached: set[str] = set()  # replaced by the forward pass, and so no parameter
        self._prints: dict[str, Any] = {}
        try:
            result = self._run(lambda value: value)
        except Exception as error:
            code.snapshot.restore()
            try:  # an integer start such as 0 may refuse w -= lr * dw, and that is not what is being asked
                result = self._run(_as_floats)
            except Exception:
                raise calls.users_error("The gradient", error) from None
        self.result: Any = copy.deepcopy(result)
        after = self._distinct()
        changed = self._changed(after)
        self.stored = self._pair(after, changed)
        for _ in range(STEPS - 1 if changed & self.candidates().keys() - {p.name for p in self.stored.values()} else 0):
            code.first("The gradient", lambda: code.backward(partial(self._renew, _as_floats)))
            changed |= self._changed(after)
        self._renew(lambda value: value)
        self.leaves_state = code.snapshot.restore()
        # An optimiser's own memory changes too, but the loss does not read it.
        self.moved = {name for name in changed & self.before.keys() if name in self.arguments or self.matters(name)}

    def _distinct(self) -> dict[str, Place]:
        """One array under two names is one place, known by the later name."""
        found = {id(p.get()) if isinstance(p.get(), np.ndarray | dict | list) else p.name: p for p in self._around()}
        return {place.name: place for place in found.values()}

    def _renew(self, convert: Callable[[Any], Any]) -> None:
        for name, place in self.arguments.items():
            place.set(convert(self.before[name]))

    def _run(self, convert: Callable[[Any], Any]) -> Any:
        def between() -> None:
            now = {name: place.get() for name, place in (self._distinct() | self.arguments).items()}
            self.cached = {name for name in now if now[name] is not self.before.get(name)}
            self._prints = {name: _fingerprint(value) for name, value in now.items()}

        return self.code.backward(partial(self._renew, convert), between)

    def _changed(self, after: dict[str, Place]) -> set[str]:
        """The arguments, and the single numbers and arrays, that the backward pass made or changed."""
        watched = {name: p for name, p in after.items() if is_array(p.get())} | self.arguments
        return {n for n, p in watched.items() if self.code.gradients and self._prints.get(n) != _fingerprint(p.get())}

    def candidates(self) -> dict[str, Place]:
        """What could be a parameter, besides the arguments."""
        return {name: place for name, place in self.others.items() if name not in self.cached}

    def _pair(self, after: dict[str, Place], changed: set[str]) -> dict[str, Place]:
        """For each parameter, where the code left its gradient: by name (self.dW for self.W), and else by shape."""
        owners = self.candidates() | self.arguments
        pairs: dict[str, Place] = {}
        for label, gradient in after.items():
            meanings = names.differentiated(label)
            options = [p for name, p in owners.items() if name != label and names.plain(name) in meanings]
            # self.db belongs to self.b, not to a global B.
            options.sort(
                key=lambda p: (not (p.is_argument or p.root is gradient.root), p.name.split(".")[-1] not in label)
            )
            if options and is_numeric(self.before[options[0].name]):
                pairs.setdefault(options[0].name, gradient)
        for label, gradient in after.items():
            taken = {*pairs, *(place.name for place in pairs.values())}
            inside = tuple(f"{name}." for name in taken)
            if label in changed and names.STORED.search(label) and label not in taken and not label.startswith(inside):
                options = [
                    place
                    for name, place in self.candidates().items()
                    if place.root is gradient.root and name not in {*taken, *changed} and not name.startswith(inside)
                    if isinstance(self.before[name], np.ndarray | float) and not names.STORED.search(name)
                    if matching.fits(gradient.get(), self.before[name])
                    and (np.ndim(self.before[name]) or names.plain(name)[-1:] in (("b",), ("bias",)))
                ]
                options = [place for place in options if place.path[:-1] == gradient.path[:-1]] or options
                if len(options) == 1:
                    pairs[options[0].name] = gradient
        return pairs

    def matters(self, name: str) -> bool:
        """Does the loss read this number or array? NaN shows that even where its slope is zero."""
        code, place = self.code, self.others[name]
        try:
            value = place.get()
            if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.flags.writeable:
                value[...] = np.nan
            else:
                place.set(value * np.nan)
            self._renew(copy.copy)
            return not np.array_equal(to_numpy(code.output(code.loss(code.values))), code.sample)
        except Exception:  # it is a count or an index
            return False
        finally:
            self._renew(lambda value: value)
            code.snapshot.restore()

    def overlooked(self, checked: list[str]) -> list[str]:
        """The object's own real arrays that the loss reads and that got no gradient."""
        arrays = [
            name
            for name, place in self.candidates().items()
            if place.root is self.code.owner and isinstance(self.before[name], np.ndarray)
            if self.before[name].dtype.kind == "f" and not any(f"{name}.".startswith(f"{c}.") for c in checked)
        ]
        return [name for name in arrays if self.matters(name)]


def _as_floats(value: Any) -> Any:
    return optree.tree_map(lambda leaf: leaf * 1.0, value) if is_numeric(value) else value


def _fingerprint(value: Any) -> list[bytes]:
    """Enough of a value to tell whether a step moved it, without copying a large table."""
    leaves = optree.tree_leaves(value) if is_numeric(value) else []
    arrays = [np.ravel(np.asarray(leaf)) for leaf in leaves if isinstance(leaf, np.ndarray | int | float | np.number)]
    return [array[:: 1 + array.size // 4096].tobytes() for array in arrays]
